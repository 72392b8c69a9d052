//! sbatch's options from all their sources, and which of them holds.
//!
//! sbatch lets the environment beat a script, and refuses two options that exclude each other. So the contest is
//! decided here, and sbatch sees only the winners: a loser is left out of the script, or its variable is unset.

use itertools::Itertools;

/// Each option on the left cannot stand beside any on its right, by sbatch's manual.
const EXCLUSIVE: [(&str, &[&str]); 8] = [
    ("mem", &["mem-per-cpu", "mem-per-gpu"]),
    ("mem-per-cpu", &["mem-per-gpu"]),
    ("cpus-per-task", &["cpus-per-gpu"]),
    ("requeue", &["no-requeue"]),
    ("exclusive", &["oversubscribe"]),
    ("core-spec", &["thread-spec"]),
    ("hint", &["ntasks-per-core", "threads-per-core", "extra-node-info"]),
    ("ntasks-per-gpu", &["gpus-per-task", "gpus-per-socket", "ntasks-per-node"]),
];

/// These would keep sbatch from answering at once with a job's number, split or move the log, or stop a job early.
const RESERVED: [&str; 11] =
    ["wait", "quiet", "test-only", "wrap", "help", "usage", "version", "chdir", "output", "error", "signal"];

const GPU_COUNTS: [&str; 4] = ["gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"];

/// These mean nothing without a GPU, and sbatch refuses most of them then.
const PER_GPU: [&str; 5] = ["cpus-per-gpu", "mem-per-gpu", "ntasks-per-gpu", "gpu-bind", "gpu-freq"];

/// The options that are looked up by name, and that no other list here has.
const OTHER_NAMES: [&str; 5] = ["time-min", "gres", "open-mode", "export", "export-file"];

const LETTERS_WITH_VALUE: [(char, &str); 25] = [
    ('A', "account"),
    ('a', "array"),
    ('B', "extra-node-info"),
    ('b', "begin"),
    ('C', "constraint"),
    ('c', "cpus-per-task"),
    ('D', "chdir"),
    ('d', "dependency"),
    ('e', "error"),
    ('F', "nodefile"),
    ('G', "gpus"),
    ('i', "input"),
    ('J', "job-name"),
    ('L', "licenses"),
    ('M', "clusters"),
    ('m', "distribution"),
    ('N', "nodes"),
    ('n', "ntasks"),
    ('o', "output"),
    ('p', "partition"),
    ('q', "qos"),
    ('S', "core-spec"),
    ('t', "time"),
    ('w', "nodelist"),
    ('x', "exclude"),
];

const LETTERS_ALONE: [(char, &str); 9] = [
    ('H', "hold"),
    ('h', "help"),
    ('k', "no-kill"),
    ('O', "overcommit"),
    ('Q', "quiet"),
    ('s', "oversubscribe"),
    ('V', "version"),
    ('v', "verbose"),
    ('W', "wait"),
];

/// `SBATCH_SOME_NAME` stands for `--some-name`, except for these.
const IRREGULAR_VARIABLES: [(&str, &str); 10] = [
    ("SBATCH_ARRAY_INX", "array"),
    ("SBATCH_BURST_BUFFER", "bb"),
    ("SBATCH_CPU_FREQ_REQ", "cpu-freq"),
    ("SBATCH_DEBUG", "verbose"),
    ("SBATCH_MEM_PER_NODE", "mem"),
    ("SBATCH_REQ_SWITCH", "switches"),
    ("SBATCH_TIMELIMIT", "time"),
    ("SBATCH_WAIT4SWITCH", "switches"),
    ("SLURM_CLUSTERS", "clusters"),
    ("SLURM_HINT", "hint"),
];

#[derive(Clone)]
pub struct SbatchOption {
    /// The long name, without its dashes.
    name: String,
    value: Option<String>,
    /// The variable that it comes from. Such an option stays in the environment, and out of the script.
    variable: Option<String>,
}

impl SbatchOption {
    pub fn new(name: &str, value: impl ToString) -> Self {
        Self { value: Some(value.to_string()), ..Self::flag(name) }
    }

    pub fn flag(name: &str) -> Self {
        Self { name: name.to_owned(), value: None, variable: None }
    }

    /// The options in what may follow `#SBATCH`, in any of their spellings. `None` if it is something else.
    pub fn parse(line: &str) -> Option<Vec<Self>> {
        if line.contains(['\n', '\r', '\0']) {
            return None;
        }
        let mut options = Vec::new();
        for word in shlex::split(line)? {
            if let Some(long) = word.strip_prefix("--") {
                options.push(Self::from_long(long)?);
            } else if let Some(letters) = word.strip_prefix('-') {
                options.extend(Self::from_letters(letters)?);
            } else {
                options.last_mut().filter(|option| option.value.is_none())?.value = Some(word);
            }
        }
        (!options.is_empty()).then_some(options)
    }

    fn from_long(word: &str) -> Option<Self> {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value.to_owned())));
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_name.then(|| Self { value, ..Self::flag(full_name(name)) })
    }

    /// `-Hpshort` is `--hold --partition=short`.
    fn from_letters(word: &str) -> Option<Vec<Self>> {
        let mut options = Vec::new();
        let mut letters = word.chars();
        while let Some(letter) = letters.next() {
            if let Some((_, name)) = LETTERS_WITH_VALUE.iter().find(|(known, _)| *known == letter) {
                let value = Some(letters.as_str().to_owned()).filter(|value| !value.is_empty());
                options.push(Self { value, ..Self::flag(name) });
                break;
            }
            let (_, name) = LETTERS_ALONE.iter().find(|(known, _)| *known == letter)?;
            options.push(Self::flag(name));
        }
        Some(options)
    }

    fn from_variable(variable: &str, value: &str) -> Option<Self> {
        let name = match IRREGULAR_VARIABLES.iter().find(|(irregular, _)| *irregular == variable) {
            Some((_, name)) => (*name).to_owned(),
            None => variable.strip_prefix("SBATCH_")?.to_lowercase().replace('_', "-"),
        };
        Some(Self { variable: Some(variable.to_owned()), ..Self::new(&name, value) })
    }

    fn asks_for_gpus(&self) -> bool {
        let value = self.value.as_deref().unwrap_or_default();
        let names_resources = ["gres", "tres-per-task"].contains(&self.name.as_str());
        GPU_COUNTS.contains(&self.name.as_str()) || (names_resources && value.contains("gpu"))
    }

    fn displaces(&self, earlier: &Self) -> bool {
        let excludes = |a: &Self, b: &Self| {
            EXCLUSIVE.iter().any(|(left, right)| *left == a.name && right.contains(&b.name.as_str()))
        };
        // Two variables can give the two halves of one option, so between them sbatch decides.
        let repeats = self.name == earlier.name && (self.variable.is_none() || self.name == "clusters");
        repeats || excludes(self, earlier) || excludes(earlier, self)
    }

    /// Its line in a script. sbatch reads quotes, backslashes and `#` there much as a shell does.
    fn line(&self) -> String {
        let is_special = |c: char| c.is_whitespace() || "\"'\\#".contains(c);
        match &self.value {
            None => format!("#SBATCH --{}\n", self.name),
            Some(value) if value.contains(is_special) => {
                format!("#SBATCH --{}=\"{}\"\n", self.name, value.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Some(value) => format!("#SBATCH --{}={value}\n", self.name),
        }
    }
}

/// sbatch takes any beginning of a name that fits only one.
fn full_name(written: &str) -> &str {
    let exclusive = EXCLUSIVE.iter().flat_map(|(left, right)| right.iter().chain([left]));
    let with_letters = LETTERS_WITH_VALUE.iter().chain(&LETTERS_ALONE).map(|(_, name)| name);
    let known = exclusive.chain(with_letters).chain(&RESERVED).chain(&GPU_COUNTS).chain(&PER_GPU).chain(&OTHER_NAMES);
    known.filter(|name| name.starts_with(written)).unique().exactly_one().map_or(written, |name| name)
}

/// Options of which no two contradict each other.
#[derive(Clone, Default)]
pub struct Options {
    holding: Vec<SbatchOption>,
    /// The variables whose options have lost.
    unset: Vec<String>,
}

impl Options {
    /// The user's defaults. As in sbatch, a `SLURM_` variable beats its `SBATCH_` twin.
    pub fn from_environment() -> Self {
        let mut options = Self::default();
        for (variable, value) in std::env::vars_os().sorted() {
            let option = SbatchOption::from_variable(&variable.to_string_lossy(), &value.to_string_lossy());
            option.into_iter().for_each(|option| options.set(option));
        }
        options
    }

    /// Adds an option, in place of all that it contradicts.
    pub fn set(&mut self, option: SbatchOption) {
        self.remove_where(|earlier| option.displaces(earlier));
        self.holding.push(option);
    }

    /// Adds the options of a source that outranks those so far.
    pub fn overlay(&mut self, options: &[SbatchOption]) {
        // One source may combine several ways of asking for GPUs, but two sources would add up or clash.
        if options.iter().any(SbatchOption::asks_for_gpus) {
            self.remove_where(SbatchOption::asks_for_gpus);
        }
        options.iter().for_each(|option| self.set(option.clone()));
    }

    /// Drops what would break a task, once all of the user's sources are in.
    pub fn drop_unusable(&mut self) {
        let has_gpu = self.holding.iter().any(SbatchOption::asks_for_gpus);
        self.remove_where(|option| {
            RESERVED.contains(&option.name.as_str()) || (!has_gpu && PER_GPU.contains(&option.name.as_str()))
        });
    }

    pub fn remove(&mut self, name: &str) {
        self.remove_where(|option| option.name == name);
    }

    fn remove_where(&mut self, loses: impl Fn(&SbatchOption) -> bool) {
        let losers = self.holding.extract_if(.., |option| loses(option));
        self.unset.extend(losers.filter_map(|option| option.variable));
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.holding.iter().rfind(|option| option.name == name)?.value.as_deref()
    }

    /// The `#SBATCH` lines of a script.
    pub fn header(&self) -> String {
        self.holding.iter().filter(|option| option.variable.is_none()).map(SbatchOption::line).collect()
    }

    /// The variables that sbatch must not see.
    pub fn unset(&self) -> &[String] {
        &self.unset
    }
}
