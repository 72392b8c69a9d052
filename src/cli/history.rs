//! `xyexp history`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::past::{self, KnownFile};
use super::target::{self, CacheChoice, local_project};
use super::{print, say};
use crate::source::Invalid;
use crate::store::{Ending, Run, Store};
use crate::text;

/// List the runs, oldest first; `compare`, `export` and `logs` read any of them with --run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xyexp history limited.yaml
  xyexp history --run 12
  xyexp history --forget draft")]
pub struct History {
    /// List only the runs of this experiment file, which need not exist any more
    file: Option<PathBuf>,
    /// Show this run, with the file and the plugins as they were
    #[arg(long, value_name = "NUMBER|NAME")]
    run: Option<String>,
    /// Take this run out of the history, so that `cache gc` may delete what only it kept
    #[arg(long, value_name = "NUMBER|NAME", conflicts_with_all = ["run", "json"])]
    forget: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cache: CacheChoice,
}

#[derive(Serialize)]
struct Listed<'a> {
    number: u64,
    name: Option<&'a str>,
    experiment: &'a str,
    /// Its path from the project folder.
    file: Option<&'a str>,
    /// Where the file lay then.
    path: Option<PathBuf>,
    time: &'a str,
    seconds: Option<f64>,
    overrides: &'a [String],
    stages: &'a [String],
    forced: &'a [String],
    outcome: Ending,
    commit: Option<&'a str>,
    version: &'a str,
    host: &'a str,
}

impl<'a> Listed<'a> {
    fn of(run: &'a Run) -> Self {
        Self {
            number: run.number,
            name: run.name.as_deref(),
            experiment: &run.experiment,
            file: run.place.as_ref().map(|place| place.file.as_str()),
            path: run.place.as_ref().map(|place| place.path()),
            time: &run.started,
            seconds: run.seconds,
            overrides: &run.overrides,
            stages: &run.stages,
            forced: &run.forced,
            outcome: run.ending,
            commit: run.commit.as_deref(),
            version: &run.version,
            host: &run.host,
        }
    }
}

impl History {
    pub fn run(self) -> Result<()> {
        let project = self.file.as_deref().map_or_else(|| Ok(local_project()), target::project_for)?;
        let store = Store::open(&self.cache.folder(&project))?.without_index();
        let known = self.file.as_ref().map(|file| KnownFile::new(&store, &project, file));
        let history = store.history()?;
        if !self.forget.is_empty() {
            return self.forget(&store, &history, known.as_ref());
        }
        if let Some(wanted) = &self.run {
            return self.show(&store, past::find(&history, wanted, known.as_ref())?);
        }
        let runs = history.runs.iter().filter(|run| known.as_ref().is_none_or(|known| known.has(run))).collect_vec();
        if !history.damaged.is_empty() {
            say(format_args!("note: the entries of these runs are damaged: {}", history.damaged.iter().join(", ")));
        }
        if let Some(file) = self.file.as_deref().filter(|_| runs.is_empty()) {
            // With neither a run nor a file, the name is mistyped.
            target::find(file)?;
        }
        if self.json {
            let listed = runs.into_iter().map(Listed::of).collect_vec();
            return print(format!("{{\"runs\":{}}}\n", serde_json::to_string(&listed)?));
        }
        print(if runs.is_empty() { "no runs yet\n".to_owned() } else { table(&runs) })
    }

    fn forget(&self, store: &Store, history: &crate::store::History, file: Option<&KnownFile>) -> Result<()> {
        let find = |wanted: &str| -> Result<&Run> {
            let run = past::find(history, wanted, file)?;
            let cause = || format!("{} is a run of another file", past::describe(run));
            ensure!(file.is_none_or(|file| file.has(run)), Invalid::new(cause(), "to forget it, name no file"));
            Ok(run)
        };
        let mut numbers = Vec::new();
        for wanted in &self.forget {
            match wanted.parse::<u64>() {
                Ok(number) if history.damaged.contains(&number) => numbers.push(number),
                Ok(_) => numbers.push(find(wanted)?.number),
                Err(_) => {
                    // Each try at a named run has the name.
                    let run = find(wanted)?;
                    let tries =
                        history.runs.iter().filter(|other| other.name == run.name && other.file_id == run.file_id);
                    numbers.extend(tries.map(|run| run.number));
                }
            }
        }
        let store = Store::create(store.root())?.without_index();
        for number in numbers.into_iter().unique() {
            store.forget_run(number)?;
            print(format!("forgot run {number}\n"))?;
        }
        Ok(())
    }

    fn show(&self, store: &Store, run: &Run) -> Result<()> {
        let (mut text, mut plugins) = (Value::Null, Map::new());
        if let Some(sources) = store.sources_of(run)? {
            text = sources.text.into();
            for (path, hash) in sources.plugins {
                let source = store.attached(hash).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                plugins.insert(path, json!({"hash": hash, "text": source}));
            }
        }
        let software = software(store, run)?;
        if self.json {
            let mut shown = json!(Listed::of(run));
            shown["text"] = text;
            shown["plugins"] = plugins.into();
            shown["software"] = json!(software);
            return print(format!("{shown}\n"));
        }
        let mut shown =
            format!("{}\nxyexp {} on {}\n", table(&[run]), text::printable(&run.version), text::printable(&run.host));
        for (stage, versions) in &software {
            let list = versions.iter().map(|(name, all)| format!("{name} {}", all.iter().join(" or "))).join(", ");
            shown += &format!("\n{}\n", text::printable(&format!("{stage} ran with {list}")));
        }
        if let Some((place, text)) = run.place.as_ref().zip(text.as_str()) {
            shown += &quoted(&place.file, text);
        }
        for (path, file) in &plugins {
            let absent = format!("(no text is kept; its hash is {})", text::label(&file["hash"]));
            shown += &quoted(path, file["text"].as_str().unwrap_or(&absent));
        }
        print(shown)
    }
}

/// For each program or library, the versions that the jobs of one stage were computed with.
type Versions = BTreeMap<String, BTreeSet<String>>;

/// The software behind a run's results by stage, also where an earlier run has computed them.
fn software(store: &Store, run: &Run) -> Result<BTreeMap<String, Versions>> {
    let mut stages = BTreeMap::<String, Versions>::new();
    for job in store.jobs_of(run)? {
        let Some(record) = job.edition().and_then(|edition| store.record_of(edition)) else { continue };
        for (name, version) in record.provenance.asides.software {
            stages.entry(job.stage.clone()).or_default().entry(name).or_default().insert(version);
        }
    }
    Ok(stages)
}

/// A file under its name, without anything that a terminal would act on.
fn quoted(name: &str, content: &str) -> String {
    let lines = content.lines().map(|line| line.split('\t').map(text::printable).join("\t") + "\n");
    format!("\n==> {} <==\n{}", text::printable(name), lines.collect::<String>())
}

const COLUMNS: [&str; 7] = ["run", "name", "time", "outcome", "commit", "file", "overrides"];

fn row(run: &Run) -> [String; COLUMNS.len()] {
    let forced = run.forced.iter().map(|stage| format!("--force {stage}"));
    [
        run.number.to_string(),
        run.name.clone().unwrap_or_default(),
        run.started.clone(),
        text::label(&json!(run.ending)),
        run.commit.iter().flat_map(|commit| commit.chars().take(7)).collect(),
        run.place.as_ref().map(|place| place.file.clone()).unwrap_or_default(),
        run.stages.iter().chain(&run.overrides).cloned().chain(forced).join(" "),
    ]
}

fn table(runs: &[&Run]) -> String {
    let rows = [COLUMNS.map(str::to_owned)].into_iter().chain(runs.iter().map(|run| row(run))).collect_vec();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = (0..COLUMNS.len() - 1).map(width).chain([0]).collect_vec();
    let mut table = String::new();
    for row in &rows {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| text::printable(cell) + &" ".repeat(width.saturating_sub(cell.chars().count())));
        table += cells.collect_vec().join("  ").trim_end();
        table.push('\n');
    }
    table
}
