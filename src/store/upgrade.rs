//! Stores of format 1, which know each experiment's latest run but not its file.
//!
//! Their runs are shown as named runs. The upgrade writes just that into a history and changes
//! nothing else, so a store reads the same before it, after it, and if it is killed halfway.

use std::collections::HashSet;
use std::fs;
use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use super::history::entry_path;
use super::live::read_keys;
use super::{
    Ending, HISTORY, Hash, LOGS, RECORDS, RUNS, Record, Run, RunJob, Store, WORK, sealed, temporary_name,
    unless_missing,
};
use crate::stage::Axes;
use crate::text;

/// The only version that wrote format 1.
const VERSION: &str = "0.1.0";

pub(super) struct OldRun {
    pub run: Run,
    pub jobs: Vec<RunJob>,
}

impl Store {
    /// The history appears whole, as the last step of the upgrade.
    pub(super) fn has_history(&self) -> bool {
        self.root.join(HISTORY).is_dir()
    }

    /// Call this once `FORMAT` keeps the old version out, so that the old runs no longer change.
    pub(super) fn start_history(&self) -> Result<()> {
        let draft = self.root.join(WORK).join(temporary_name());
        fs::create_dir(&draft)?;
        let written = self.runs_of_format_1().into_iter().try_for_each(|OldRun { mut run, jobs }| {
            run.jobs = Some(self.attach(&serde_json::to_vec(&jobs)?, true)?);
            let mut entry = fs::File::create(entry_path(&draft, run.number))?;
            entry.write_all(&sealed::encode(&run)?)?;
            anyhow::Ok(entry.sync_all()?)
        });
        let moved = written
            .and_then(|()| if self.has_history() { Ok(()) } else { Ok(fs::rename(&draft, self.root.join(HISTORY))?) });
        let _ = fs::remove_dir_all(&draft);
        // Another process may have made the same history first.
        if self.has_history() { Ok(()) } else { moved }
    }

    /// Each experiment's latest run, and one more with all else that format 1 holds, if there is any.
    pub(super) fn runs_of_format_1(&self) -> Vec<OldRun> {
        let (mut runs, mut used) = (Vec::new(), HashSet::new());
        for (file_id, usage) in self.usages_in(RUNS) {
            used.extend(usage.keys());
            let jobs = usage.jobs.into_iter().map(|job| self.old_job(job.stage, job.axes, job.key)).collect();
            let ending = if usage.unfinished.is_empty() { Ending::Done } else { Ending::Interrupted };
            runs.push(self.old_run(usage.name, Some(file_id), ending, jobs));
        }
        runs.sort_by_key(|old| (old.run.started.clone(), old.run.file_id.map(String::from)));

        let keys = [RECORDS, LOGS, WORK].into_iter().flat_map(|folder| self.entries(folder)).map(|entry| entry.hash);
        let keys = keys.filter(|key| !used.contains(key)).unique().sorted_by_key(|key| *key.0.as_bytes());
        let others = keys.filter_map(|key| self.job_of_no_run(key)).collect_vec();
        if !others.is_empty() {
            runs.push(self.old_run("earlier".to_owned(), None, Ending::Done, others));
        }

        let mut names = HashSet::new();
        for (old, number) in runs.iter_mut().zip(1..) {
            let name = format!("{VERSION}-{}", text::printable(&old.run.experiment));
            old.run.name = Some(if names.insert(name.clone()) { name } else { format!("{name}-{number}") });
            old.run.number = number;
        }
        runs
    }

    fn old_job(&self, stage: String, axes: Axes, key: Hash) -> RunJob {
        RunJob { stage, axes, key: Some(key), content: self.record(key).as_ref().map(Record::content), log: None }
    }

    /// Its stage's name is lost, so it goes by its kind and its key.
    fn job_of_no_run(&self, key: Hash) -> Option<RunJob> {
        let stage = match self.record(key) {
            Some(record) if record.provenance.version != VERSION => return None,
            Some(record) => record.kind().to_owned(),
            None => "unfinished".to_owned(),
        };
        Some(self.old_job(stage, Axes::from([("key".to_owned(), key.short())]), key))
    }

    fn old_run(&self, experiment: String, file_id: Option<Hash>, ending: Ending, jobs: Vec<RunJob>) -> OldRun {
        let made = jobs.iter().filter_map(|job| self.record(job.key?)).map(|record| record.provenance);
        let last = made.max_by(|a, b| a.finished.cmp(&b.finished));
        let run = Run {
            number: 0,
            name: None,
            experiment,
            file_id,
            place: None,
            overrides: Vec::new(),
            stages: Vec::new(),
            forced: Vec::new(),
            version: VERSION.to_owned(),
            commit: None,
            host: last.as_ref().map(|last| last.host.clone()).unwrap_or_default(),
            started: last.map(|last| last.finished).unwrap_or_default(),
            seconds: None,
            ending,
            token: None,
            sources: None,
            jobs: None,
        };
        OldRun { run, jobs }
    }

    /// The keys that the files of format 1 name. They also cover a run of the old version that outlives the upgrade.
    pub(super) fn keys_of_format_1(&self) -> Result<Vec<Hash>> {
        let mut keys = Vec::new();
        for usage in self.usages_in(RUNS).values() {
            keys.extend(usage.keys());
        }
        for list in self.old_key_lists() {
            keys.extend(read_keys(&list)?);
        }
        Ok(keys)
    }

    fn old_key_lists(&self) -> impl Iterator<Item = std::path::PathBuf> {
        self.entries(RUNS)
            .map(|entry| entry.path)
            .filter(|path| path.extension().is_some_and(|ending| ending == "live"))
    }

    pub(super) fn forget_run_of_format_1(&self, run: &Run) -> Result<()> {
        let files = match run.file_id {
            Some(file_id) => vec![self.usage_path(RUNS, file_id)],
            None => self.old_key_lists().collect(),
        };
        Ok(files.into_iter().try_for_each(|file| unless_missing(fs::remove_file(file)))?)
    }
}
