//! The result that each job of an experiment file had last, which is what `plan` explains from.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Hash, LATEST, LiveRun, RUNS, Store};
use crate::stage::Axes;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UsedJob {
    pub stage: String,
    pub axes: Axes,
    pub key: Hash,
}

/// The jobs of a file's latest run, and the earlier results of those that it left out or did not finish.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub name: String,
    pub jobs: Vec<UsedJob>,
    /// Keys that have no result yet, but may have a log and a checkpoint.
    pub unfinished: Vec<Hash>,
}

impl Usage {
    pub(super) fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Hash> {
        self.jobs.iter().map(|job| job.key).chain(self.unfinished.iter().copied())
    }
}

impl Store {
    /// Format 1 kept these files in [`RUNS`], where they stay as they are. Newer ones are in [`LATEST`].
    pub(super) fn usage_path(&self, folder: &str, file_id: Hash) -> PathBuf {
        self.root.join(format!("{folder}/{file_id}.json"))
    }

    pub(super) fn usages_in(&self, folder: &str) -> HashMap<Hash, Usage> {
        let read = |file_id| Some((file_id, Usage::read(&self.usage_path(folder, file_id))?));
        self.entries(folder).filter_map(|entry| read(entry.hash)).collect()
    }

    /// That of the experiment in `file`; empty if it has not run.
    pub fn usage(&self, file: &Path) -> Usage {
        let file_id = self.file_id(file);
        [LATEST, RUNS].iter().find_map(|folder| Usage::read(&self.usage_path(folder, file_id))).unwrap_or_default()
    }

    /// That of every experiment file.
    pub fn usages(&self) -> Vec<Usage> {
        let mut usages = self.usages_in(RUNS);
        usages.extend(self.usages_in(LATEST));
        usages.into_values().collect()
    }

    /// Ends a run, whose results the history must hold by now. `usage` replaces its file's; `None` leaves that as it is.
    pub fn finish_run(&self, run: LiveRun, usage: Option<&Usage>) -> Result<()> {
        let _gc = self.hold_off_gc();
        if let Some(usage) = usage {
            let path = self.usage_path(LATEST, run.list.file_id);
            self.temporary_file(&serde_json::to_vec(usage)?, false)?.persist(path)?;
        }
        self.release(&run)
    }
}
