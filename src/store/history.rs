//! The history: a small numbered file for each run.
//!
//! What is large or comes up again, such as a run's sources and its list of jobs, lies beside it
//! under its hash. So a run that repeats an earlier one adds only its own small file.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{ATTACHMENTS, Edition, HISTORY, Hash, LATEST, Place, Store, sealed, unless_missing};
use crate::stage::Axes;

const ENDING: &str = ".jsonl";

/// How a run ended.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Running,
    Done,
    Failed,
    Interrupted,
    /// It was recorded as running, and its process is gone.
    Killed,
    /// It left jobs in Slurm's queue.
    Submitted,
    /// It is a `cache copy` into this store.
    Copied,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub number: u64,
    pub name: Option<String>,
    /// The experiment's `name`.
    pub experiment: String,
    pub file_id: Option<Hash>,
    /// Unknown for a run of format 1, as are its overrides and sources.
    pub place: Option<Place>,
    pub overrides: Vec<String>,
    /// The stages that it was asked for; none means all.
    pub stages: Vec<String>,
    pub forced: Vec<String>,
    pub version: String,
    pub commit: Option<String>,
    pub host: String,
    pub started: String,
    pub seconds: Option<f64>,
    pub ending: Ending,
    /// That of its [`super::LiveRun`].
    pub token: Option<String>,
    /// The attachment with its [`Sources`].
    pub sources: Option<Hash>,
    /// The attachment with its [`RunJob`]s, which is written when it ends.
    pub jobs: Option<Hash>,
}

/// All that a run's jobs were derived from.
#[derive(Serialize, Deserialize)]
pub struct Sources {
    /// The experiment file.
    pub text: String,
    /// The arguments of `--set`, as typed.
    pub set: Vec<String>,
    /// The arguments of `--sweep`, as typed.
    pub sweep: Vec<String>,
    /// The files of its plugins, by their path from the project. Each is an attachment, unless it is large.
    pub plugins: BTreeMap<String, Hash>,
    /// The hashes of all that its jobs read from outside the store.
    pub outside: BTreeMap<String, BTreeMap<String, Hash>>,
}

/// A job of a run. It does not say whether the job ran or was cached, so that equal runs have equal lists.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunJob {
    pub stage: String,
    pub axes: Axes,
    pub key: Option<Hash>,
    /// The content of its result, if it had one.
    pub content: Option<Hash>,
    /// For a job that failed, the attachment with its log, which the next attempt overwrites.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<Hash>,
}

impl RunJob {
    pub fn edition(&self) -> Option<Edition> {
        Some(Edition { key: self.key?, content: self.content? })
    }
}

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub runs: Vec<Run>,
    /// The numbers of the runs whose entries cannot be read.
    pub damaged: Vec<u64>,
}

pub(super) fn entry_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number}{ENDING}"))
}

impl Store {
    fn run_path(&self, number: u64) -> PathBuf {
        entry_path(&self.root.join(HISTORY), number)
    }

    fn run_numbers(&self) -> Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(self.root.join(HISTORY)).context("cannot read the history")? {
            let name = entry?.file_name();
            numbers.extend(name.to_str().and_then(|name| name.strip_suffix(ENDING)?.parse::<u64>().ok()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The outer `None` is damage. The inner is a forgotten run, which leaves an entry so that its number is not used again.
    fn read_entry(&self, number: u64) -> Option<Option<Run>> {
        sealed::decode(&fs::read(self.run_path(number)).ok()?)
    }

    pub fn history(&self) -> Result<History> {
        if !self.has_history() {
            let runs = self.runs_of_format_1().into_iter().map(|old| old.run).collect();
            return Ok(History { runs, damaged: Vec::new() });
        }
        let mut history = History::default();
        for number in self.run_numbers()? {
            match self.read_entry(number) {
                Some(run) => history.runs.extend(run.map(|run| self.as_it_stands(run))),
                None => history.damaged.push(number),
            }
        }
        Ok(history)
    }

    fn as_it_stands(&self, run: Run) -> Run {
        if run.ending != Ending::Running || run.token.as_ref().is_some_and(|token| self.is_in_progress(token)) {
            return run;
        }
        // It may have ended in good order since it was read.
        let again = self.read_entry(run.number).flatten().filter(|again| again.ending != Ending::Running);
        again.unwrap_or(Run { ending: Ending::Killed, ..run })
    }

    /// Gives `run` the next number, and adds it to the history.
    pub fn add_run(&self, run: &mut Run) -> Result<()> {
        run.number = self.run_numbers()?.last().copied().unwrap_or(0);
        loop {
            run.number = run.number.checked_add(1).context("the history has no number left")?;
            match self.temporary_file(&sealed::encode(run)?, false)?.persist_noclobber(self.run_path(run.number)) {
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {}
                written => return Ok(written.map(drop)?),
            }
        }
    }

    /// Rewrites the entry of a run, with these jobs. Only a named run is worth syncing.
    pub fn update_run(&self, run: &mut Run, jobs: Option<&[RunJob]>) -> Result<()> {
        let sync = run.name.is_some();
        if let Some(jobs) = jobs {
            run.jobs = Some(self.attach(&serde_json::to_vec(jobs)?, sync)?);
        }
        let _gc = self.hold_off_gc();
        self.temporary_file(&sealed::encode(run)?, sync)?.persist(self.run_path(run.number))?;
        Ok(())
    }

    /// Takes a run out of the history, so that it keeps nothing from `gc`. Its entry may be damaged.
    pub fn forget_run(&self, number: u64) -> Result<()> {
        let runs = self.history()?.runs;
        if let Some(run) = runs.iter().find(|run| run.number == number) {
            ensure!(run.ending != Ending::Running, "run {number} is still in progress");
            if run.place.is_none() {
                self.forget_run_of_format_1(run)?;
            }
            let is_latest = !runs.iter().any(|other| other.file_id == run.file_id && other.number > number);
            if let Some(file_id) = run.file_id.filter(|_| is_latest) {
                unless_missing(fs::remove_file(self.usage_path(LATEST, file_id)))?;
            }
            for list in self.key_lists().filter(|list| run.token.as_ref() == Some(&list.token)) {
                unless_missing(fs::remove_file(list.path))?;
            }
        }
        self.temporary_file(&sealed::encode(&None::<Run>)?, true)?.persist(self.run_path(number))?;
        Ok(())
    }

    /// The jobs of a run as they were when it ended; none if it never did.
    pub fn jobs_of(&self, run: &Run) -> Result<Vec<RunJob>> {
        if !self.has_history() {
            let old = self.runs_of_format_1().into_iter().find(|old| old.run.number == run.number);
            return Ok(old.map(|old| old.jobs).unwrap_or_default());
        }
        let jobs = run.jobs.map(|list| self.attached_value(list)).transpose();
        Ok(jobs.with_context(|| format!("cannot read the jobs of run {}", run.number))?.unwrap_or_default())
    }

    pub fn sources_of(&self, run: &Run) -> Result<Option<Sources>> {
        let sources = run.sources.map(|sources| self.attached_value(sources)).transpose();
        sources.with_context(|| format!("cannot read the sources of run {}", run.number))
    }

    pub fn attachment_path(&self, hash: Hash) -> PathBuf {
        self.root.join(format!("{ATTACHMENTS}/{hash}"))
    }

    /// Keeps `bytes` with the history, unless a whole copy is there.
    pub fn attach(&self, bytes: &[u8], sync: bool) -> Result<Hash> {
        let hash = Hash(blake3::hash(bytes));
        let path = self.attachment_path(hash);
        if !fs::read(&path).is_ok_and(|stored| stored == bytes) {
            self.temporary_file(bytes, sync)?.persist(path)?;
        }
        Ok(hash)
    }

    /// An attachment, checked against its hash.
    pub fn attached(&self, hash: Hash) -> Result<Vec<u8>> {
        let path = self.attachment_path(hash);
        let whole = fs::read(&path).ok().filter(|bytes| blake3::hash(bytes) == hash.0);
        whole.with_context(|| format!("{} is damaged or missing", path.display()))
    }

    fn attached_value<T: DeserializeOwned>(&self, hash: Hash) -> Result<T> {
        Ok(serde_json::from_slice(&self.attached(hash)?)?)
    }
}
