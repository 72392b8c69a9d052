//! Which keys each experiment uses: the history that `plan` explains from, and what `gc` must keep.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Hash, RUNS, Store, is_locked};
use crate::stage::Axes;

const LATEST: &str = ".json";
const LIVE: &str = ".live";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UsedJob {
    pub stage: String,
    pub axes: Axes,
    pub key: Hash,
}

/// The jobs of an experiment's latest run.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub name: String,
    pub jobs: Vec<UsedJob>,
    /// Keys that have no result yet, but may have a log and a checkpoint.
    pub unfinished: Vec<Hash>,
}

/// The keys of a run in progress. If the run is killed they stay safe until its experiment next finishes one.
pub struct LiveRun {
    experiment: Hash,
    path: PathBuf,
    file: File,
}

impl LiveRun {
    /// Call this under the same [`Store::hold_off_gc`] as the lookups of these keys.
    pub fn register(&self, keys: &[Hash]) -> Result<()> {
        let lines: String = keys.iter().map(|key| format!("{key}\n")).collect();
        (&self.file).write_all(lines.as_bytes()).context("cannot write to the cache")
    }
}

impl Store {
    /// Names an experiment by its path from the store, so that the two can move together.
    fn experiment_id(&self, file: &Path) -> Hash {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (file, root) = (real(file), real(&self.root));
        let relative = root.parent().and_then(|project| file.strip_prefix(project).ok());
        Hash::of(&relative.unwrap_or(&file).to_string_lossy())
    }

    fn usage_path(&self, experiment: Hash) -> PathBuf {
        self.root.join(format!("{RUNS}/{experiment}{LATEST}"))
    }

    fn live_path(&self, experiment: Hash) -> PathBuf {
        self.root.join(format!("{RUNS}/{experiment}.{:x}{LIVE}", rand::random::<u64>()))
    }

    /// The latest run of the experiment in `file`; empty if there was none.
    pub fn usage(&self, file: &Path) -> Usage {
        read_usage(&self.usage_path(self.experiment_id(file))).unwrap_or_default()
    }

    pub fn start_run(&self, file: &Path) -> Result<LiveRun> {
        let experiment = self.experiment_id(file);
        let path = self.live_path(experiment);
        // Locked before it gets its name, so that nobody takes it for a dead run's.
        let file = self.temporary_file(&[], false).context("cannot write to the cache")?;
        let _ = file.as_file().try_lock();
        Ok(LiveRun { experiment, file: file.persist(&path)?, path })
    }

    /// Makes `usage` the experiment's latest run; `None` leaves the latest as it is.
    pub fn finish_run(&self, run: LiveRun, usage: Option<&Usage>) -> Result<()> {
        let _gc = self.hold_off_gc();
        if let Some(usage) = usage {
            self.temporary_file(&serde_json::to_vec(usage)?, false)?.persist(self.usage_path(run.experiment))?;
        }
        // Without locks there is no telling a dead run from a live one.
        let has_locks = is_locked(&run.path);
        for (experiment, path) in self.entries(RUNS) {
            let dead = || has_locks && path.to_string_lossy().ends_with(LIVE) && !is_locked(&path);
            if path == run.path || (experiment == run.experiment && dead()) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    /// Makes the unfinished runs of the experiment in `from` count as those of the one in `to`.
    pub fn hand_over(&self, from: &Path, to: &Path) -> Result<()> {
        let (_gc, from, to) = (self.hold_off_gc(), self.experiment_id(from), self.experiment_id(to));
        let runs = self.entries(RUNS).filter(|(experiment, _)| *experiment == from);
        Ok(runs.collect::<Vec<_>>().into_iter().try_for_each(|(_, path)| fs::rename(path, self.live_path(to)))?)
    }

    /// The latest run of every experiment.
    pub fn usages(&self) -> Result<Vec<Usage>> {
        let latest = self.entries(RUNS).filter(|(_, path)| path.to_string_lossy().ends_with(LATEST));
        latest
            .map(|(_, path)| {
                read_usage(&path).with_context(|| format!("cannot read {}; run its experiment again", path.display()))
            })
            .collect()
    }

    /// Every key that a latest, live or killed run uses.
    pub(super) fn keys_in_use(&self) -> Result<HashSet<Hash>> {
        let mut keys = HashSet::new();
        for usage in self.usages()? {
            keys.extend(usage.jobs.iter().map(|job| job.key).chain(usage.unfinished));
        }
        for (_, path) in self.entries(RUNS).filter(|(_, path)| path.to_string_lossy().ends_with(LIVE)) {
            keys.extend(fs::read_to_string(path)?.lines().filter_map(|line| line.parse::<Hash>().ok()));
        }
        Ok(keys)
    }
}

fn read_usage(path: &Path) -> Result<Usage> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
