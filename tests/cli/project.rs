//! A temporary project, and what the binary does in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use xyexp::formats::Table;

/// The experiment file of every project.
pub const FILE: &str = "e.yaml";

/// A whole study that takes a fraction of a second.
pub const STUDY: &str = "\
name: study
params:
  size: 4
  critical: {from: 0.8, to: 1.2, count: 3}
sweep:
  gamma: [0, 0.1]
  training:
    full: {exclude: null}
    limited: {exclude: [0.75, 1.25]}
stages:
  data: {kind: mcmc, size: $size, temperatures: {from: 0.2, to: 2, count: 4}, samples: 64}
  truth: {kind: mcmc, size: $size, temperatures: $critical, samples: 50}
  model:
    kind: train
    inputs: {data: data}
    exclude: $training.exclude
    gamma: $gamma
    steps: 10
  generated: {kind: sample, inputs: {model: model}, temperatures: $critical, samples: 50}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  report: {kind: report, inputs: {results: [scores, generated]}}
";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub struct Project {
    pub folder: tempfile::TempDir,
    pub environment: Vec<(&'static str, String)>,
}

/// A finished command.
pub struct Finished {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Finished {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.out, self.err);
        self
    }

    /// Asserts that standard error holds each of `words`.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        assert!(words.iter().all(|word| self.err.contains(word)), "expected {words:?} in:\n{}", self.err);
        self
    }

    pub fn jobs(&self) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.out).unwrap()["jobs"].as_array().unwrap().clone()
    }

    /// The sorted names of the jobs with this status, as `stage` or `stage[label,label]`.
    pub fn with_status(&self, status: &str) -> Vec<String> {
        let name = |job: &Value| {
            let labels: Vec<_> =
                job["axes"].as_object().unwrap().values().map(|label| label.as_str().unwrap()).collect();
            let stage = job["stage"].as_str().unwrap();
            if labels.is_empty() { stage.to_owned() } else { format!("{stage}[{}]", labels.join(",")) }
        };
        let mut names: Vec<_> = self.jobs().iter().filter(|job| job["status"] == status).map(name).collect();
        names.sort();
        names
    }
}

impl Project {
    pub fn new(experiment: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("étude d'xy ").tempdir().unwrap();
        let project = Self { folder, environment: Vec::new() };
        project.write(FILE, experiment);
        project
    }

    pub fn with(mut self, variable: &'static str, value: &str) -> Self {
        self.environment.push((variable, value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Adds a plugin that runs a shell script. `manifest` holds the rest of its plugin.yaml.
    pub fn plugin(&self, kind: &str, manifest: &str, script: &str) {
        self.write(&format!("plugins/{kind}/plugin.yaml"), format!("command: [sh, main.sh]\n{manifest}"));
        self.write(&format!("plugins/{kind}/main.sh"), script);
    }

    /// Any program, started in the project. `$PROJECT` lets plugins find it.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env_remove("XYEXP_CACHE").env("PROJECT", self.folder.path());
        command
            .envs(self.environment.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Starts `xyexp` with a line of arguments, quoted as in a shell.
    pub fn start(&self, line: &str) -> Child {
        self.program(env!("CARGO_BIN_EXE_xyexp")).args(shlex::split(line).unwrap()).spawn().unwrap()
    }

    pub fn xyexp(&self, line: &str) -> Finished {
        Finished::of(self.start(line))
    }

    /// Runs the experiment with these further arguments, and returns the jobs that ran.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Vec<String> {
        self.xyexp(&format!("run {FILE} --json {arguments}")).exits(0).with_status("ran")
    }

    /// Exports a stage into a fresh folder. Further arguments may follow its name.
    #[track_caller]
    pub fn export(&self, stage: &str) -> PathBuf {
        let folder = tempfile::tempdir_in(self.folder.path()).unwrap().keep();
        let name = folder.file_name().unwrap().to_str().unwrap();
        self.xyexp(&format!("export {FILE} {stage} --to {name}")).exits(0);
        folder
    }

    /// The hash of each file of a stage.
    #[track_caller]
    pub fn bytes(&self, stage: &str) -> BTreeMap<PathBuf, String> {
        let folder = self.export(stage);
        let hash = |path: PathBuf| {
            (path.strip_prefix(&folder).unwrap().to_owned(), blake3::hash(&fs::read(&path).unwrap()).to_string())
        };
        files_in(&folder).into_iter().map(hash).collect()
    }

    /// A table of a stage, joined over its axes, as the last run published it.
    #[track_caller]
    pub fn table(&self, stage: &str, file: &str) -> Table {
        let results = fs::read_dir(self.path("results")).unwrap().next().unwrap().unwrap().path();
        Table::read(&results.join(stage).join(file)).unwrap()
    }

    /// The rows of `xyexp compare`.
    #[track_caller]
    pub fn comparison(&self, arguments: &str) -> Vec<Value> {
        serde_json::from_str(&self.xyexp(&format!("compare {FILE} --format json {arguments}")).exits(0).out).unwrap()
    }
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub fn copy_tree(from: &Path, to: &Path) {
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
}

/// A NumPy array's shape and values.
pub fn read_npy<T: npyz::Deserialize>(path: &Path) -> (Vec<u64>, Vec<T>) {
    let array = npyz::NpyFile::new(std::io::BufReader::new(fs::File::open(path).unwrap())).unwrap();
    (array.shape().to_vec(), array.into_vec().unwrap())
}

/// The bytes of a float32 NumPy array.
pub fn npy(shape: &[u64], values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    use npyz::WriterBuilder;
    let mut bytes = Vec::new();
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(&mut bytes).begin_nd().unwrap();
    writer.extend(values).unwrap();
    writer.finish().unwrap();
    bytes
}

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

/// Says, past the test harness's capture, that a test could not run here.
pub fn skip(what: &str, why: &str) {
    use std::io::Write;
    assert!(std::env::var_os("XYEXP_TEST_EVERYTHING").is_none(), "{what} cannot run: {why}");
    std::io::stderr().write_all(format!("skipped {what}: {why}\n").as_bytes()).unwrap();
}

/// A column and its errors.
pub fn estimates(table: &Table, column: &str) -> Vec<(f64, f64)> {
    table.numbers(column).unwrap().into_iter().zip(table.numbers(&format!("{column}_error")).unwrap()).collect()
}

#[track_caller]
pub fn assert_within_4_sigma(what: &str, (ours, our_error): (f64, f64), (theirs, their_error): (f64, f64)) {
    assert!(
        (ours - theirs).abs() <= 4.0 * our_error.hypot(their_error),
        "{what}: {ours} ± {our_error} against {theirs} ± {their_error}"
    );
}

/// The observables of a separate float64 Wolff and Metropolis program, 200,000 samples a row.
pub fn reference_observables() -> Table {
    Table::read(&repository().join("tests/data/xy-observables.csv")).unwrap()
}

/// The reference value of a column at one size and temperature.
pub fn reference(column: &str, size: f64, temperature: f64) -> (f64, f64) {
    let rows = reference_observables().filtered("size", |cell| cell.number() == size).unwrap();
    estimates(&rows.filtered("temperature", |cell| cell.number() == temperature).unwrap(), column)[0]
}
