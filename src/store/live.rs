//! The keys of runs that have not finished: those in progress, and those that were killed or are queued.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Hash, LIVE, LOCKS, Lock, Store, WORK, nonce, unless_missing};

pub(super) const RUN_LOCK: &str = "run-";

/// A run in progress. If it is killed, its keys stay safe until its file next finishes a run, and
/// beyond that for as long as one of its jobs has a checkpoint.
pub struct LiveRun {
    pub(super) list: KeyList,
    _lock: Lock,
}

impl LiveRun {
    /// Call this under the same [`Store::hold_off_gc`] as the lookups of these keys.
    pub fn register(&self, keys: &[Hash]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let lines: String = keys.iter().map(|key| format!("{key}\n")).collect();
        // Opened each time, since NFS shows other hosts what was written only once the file is closed.
        let list = File::options().append(true).create(true).open(&self.list.path);
        list.and_then(|mut list| list.write_all(lines.as_bytes())).context("cannot write to the cache")
    }

    /// What tells this run from all others.
    pub fn token(&self) -> &str {
        &self.list.token
    }
}

/// The file in which a run registers its keys.
pub(super) struct KeyList {
    pub file_id: Hash,
    pub token: String,
    pub path: PathBuf,
}

pub(super) fn read_keys(path: &Path) -> Result<Vec<Hash>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(|line| line.parse().ok()).collect())
}

impl Store {
    fn new_key_list(&self, file_id: Hash) -> KeyList {
        let token = nonce();
        KeyList { file_id, path: self.root.join(format!("{LIVE}/{file_id}.{token}")), token }
    }

    pub(super) fn key_lists(&self) -> impl Iterator<Item = KeyList> {
        self.entries(LIVE).filter_map(|entry| {
            let token = entry.path.extension()?.to_str()?.to_owned();
            Some(KeyList { file_id: entry.hash, token, path: entry.path })
        })
    }

    fn run_lock(&self, token: &str) -> PathBuf {
        self.root.join(format!("{LOCKS}/{RUN_LOCK}{token}"))
    }

    pub(super) fn is_in_progress(&self, token: &str) -> bool {
        Lock::is_taken(&self.run_lock(token))
    }

    pub fn start_run(&self, file: &Path) -> Result<LiveRun> {
        let list = self.new_key_list(self.file_id(file));
        let lock = Lock::take(&self.run_lock(&list.token)).context("cannot write to the cache")?;
        Ok(LiveRun { list, _lock: lock })
    }

    /// Lets go of the keys of this run and of its file's killed runs, but for those with work to resume.
    pub(super) fn release(&self, run: &LiveRun) -> Result<()> {
        let resumable: HashSet<Hash> =
            self.entries(WORK).map(|entry| entry.hash).filter(|&key| self.has_checkpoint(key)).collect();
        for list in self.key_lists().filter(|list| list.file_id == run.list.file_id) {
            let is_over = list.token == run.list.token || Lock::clear_if_ended(&self.run_lock(&list.token));
            if is_over && (resumable.is_empty() || !read_keys(&list.path)?.iter().any(|key| resumable.contains(key))) {
                unless_missing(fs::remove_file(&list.path))?;
            }
        }
        Ok(())
    }

    /// Makes the unfinished runs of the experiment in `from` count as killed runs of the one in `to`.
    pub fn hand_over(&self, from: &Path, to: &Path) -> Result<()> {
        let (_gc, from, to) = (self.hold_off_gc(), self.file_id(from), self.file_id(to));
        let lists: Vec<_> = self.key_lists().filter(|list| list.file_id == from).collect();
        for list in lists {
            unless_missing(fs::rename(list.path, self.new_key_list(to).path))?;
        }
        Ok(())
    }
}
