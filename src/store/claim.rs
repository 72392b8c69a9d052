//! The right to compute one key, its private folder, and turning that folder into a record.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;

use super::objects::hash_file;
use super::{Hash, LOGS, Provenance, Record, Store, WORK, is_locked};
use crate::formats::files::files_under;
use crate::stage::{SUMMARY, Summary};

/// A job quicker than this is cheaper to run again than to sync. A power cut cannot make it wrong,
/// since records carry a checksum and objects are hashed before they are read.
const WORTH_SYNCING_SECONDS: f64 = 0.25;

const CHECKPOINT: &str = "checkpoint";

/// Held while a job runs. The lock is on the job's log, and dies with its owner.
pub struct Claim {
    key: Hash,
    log: File,
    folder: PathBuf,
}

impl Claim {
    pub fn output(&self) -> PathBuf {
        self.folder.join("output")
    }

    pub fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.folder.join(CHECKPOINT)
    }

    /// Clears what an earlier attempt left, unless it left a checkpoint to go on from.
    pub fn prepare(&self) -> Result<()> {
        if self.checkpoint().exists() && self.output().exists() {
            let _ = fs::remove_dir_all(self.scratch());
        } else {
            let _ = fs::remove_dir_all(&self.folder);
            self.log.set_len(0)?;
        }
        [self.output(), self.scratch()].iter().try_for_each(fs::create_dir_all).context("cannot make the job's folder")
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.checkpoint().exists() {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

impl Store {
    pub fn log_path(&self, key: Hash) -> PathBuf {
        self.root.join(format!("{LOGS}/{key}.log"))
    }

    /// Whether some process is computing this key now.
    pub fn is_running(&self, key: Hash) -> bool {
        is_locked(&self.log_path(key))
    }

    /// Whether an interrupted attempt at this key can be resumed.
    pub fn has_checkpoint(&self, key: Hash) -> bool {
        self.root.join(format!("{WORK}/{key}/{CHECKPOINT}")).exists()
    }

    /// Claims `key`, unless another process has.
    pub fn claim(&self, key: Hash) -> Result<Option<Claim>> {
        let path = self.log_path(key);
        let log = File::options()
            .append(true)
            .create(true)
            .open(&path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        let folder = match log.try_lock() {
            Ok(()) => key.to_string(),
            Err(TryLockError::WouldBlock) => return Ok(None),
            // A file system without locks: everyone computes, each in their own folder.
            Err(TryLockError::Error(_)) => format!("{key}.{:x}", rand::random::<u64>()),
        };
        Ok(Some(Claim { key, log, folder: self.root.join(WORK).join(folder) }))
    }

    /// Stores the claim's output as the result of its key.
    pub fn commit(&self, claim: &Claim, recipe: Value, provenance: Provenance, replace: bool) -> Result<Arc<Record>> {
        let sync = provenance.seconds > WORTH_SYNCING_SECONDS;
        let summary = read_summary(&claim.output().join(SUMMARY))?;
        let mut outputs = BTreeMap::new();
        for (name, path) in files_under(&claim.output())? {
            let path = own_copy(path, claim, outputs.len())?;
            if sync {
                File::open(&path)?.sync_all()?;
            }
            outputs.insert(name, (hash_file(&path)?, path));
        }
        // From here on files leave the folder, so it can no longer be resumed.
        let _ = fs::remove_file(claim.checkpoint());
        let _gc = self.hold_off_gc();
        outputs.values().try_for_each(|(file, path)| self.adopt(path, file))?;
        let files = outputs.into_iter().map(|(name, (file, _))| (name, file)).collect();
        self.write_record(Record { key: claim.key, recipe, files, summary, provenance }, replace, sync)
    }
}

/// A file that is, or is reached through, a link has another owner: it is copied, never moved.
fn own_copy(path: PathBuf, claim: &Claim, number: usize) -> Result<PathBuf> {
    let output = claim.output();
    let mut route = path.ancestors().take_while(|step| *step != output);
    if fs::metadata(&path)?.nlink() == 1 && !route.any(Path::is_symlink) {
        return Ok(path);
    }
    let copy = claim.scratch().join(format!("linked-{number}"));
    fs::copy(&path, &copy)?;
    Ok(copy)
}

fn read_summary(path: &Path) -> Result<Summary> {
    let Ok(bytes) = fs::read(path) else { return Ok(Summary::new()) };
    let summary: IndexMap<String, Option<f64>> =
        serde_json::from_slice(&bytes).with_context(|| format!("{SUMMARY} must be a flat map from name to number"))?;
    Ok(summary.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}
