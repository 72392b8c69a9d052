//! What a submission leaves in the store: the frozen experiment, its arrays, and what became of each task.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::engine::Status;
use crate::experiment::Overrides;
use crate::source::Source;
use crate::store::{Hash, OutsideHashes, Store};

const OPEN: &str = "submission.json";
const PREFIX: &str = "submission-";

/// All that a task needs to rebuild the experiment as it was submitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frozen {
    pub source: Source,
    pub project: PathBuf,
    pub overrides: Overrides,
}

/// A job in a task.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub job: usize,
    /// What tells the same job in another submission, before its key is known.
    pub lineage: Hash,
    pub forced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Array {
    /// Its name in the queue, which no other array has.
    pub name: String,
    pub tasks: Vec<Vec<Entry>>,
}

/// What a task says of one of its jobs.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub lineage: Hash,
    pub status: Status,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct Submission {
    #[serde(skip)]
    pub folder: PathBuf,
    pub file: PathBuf,
    pub frozen: Frozen,
    /// The hash of the binary that submitted it.
    pub binary: Hash,
    /// The hashes of the plugins and imports at that time.
    pub outside: OutsideHashes,
    pub arrays: Vec<Array>,
}

impl Submission {
    pub fn folder_of_all(store: &Store) -> PathBuf {
        store.root().join("slurm")
    }

    pub fn new_folder(store: &Store, id: &str) -> PathBuf {
        Self::folder_of_all(store).join(format!("{PREFIX}{id}"))
    }

    /// Keeps other submitters out between a look at the queue and the last sbatch.
    pub fn lock(store: &Store) -> Option<File> {
        File::create(Self::folder_of_all(store).join("lock")).ok().filter(|file| file.lock().is_ok())
    }

    fn folders(store: &Store) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(Self::folder_of_all(store)).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).map(|entry| entry.path())
    }

    /// The submissions that are not retired.
    pub fn all(store: &Store) -> Vec<Self> {
        Self::folders(store).filter_map(|folder| Self::read(&folder).ok()).collect()
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let bytes = fs::read(folder.join(OPEN))
            .with_context(|| format!("cannot read {}; is the cache on a shared file system?", folder.display()))?;
        Ok(Self { folder: folder.to_owned(), ..serde_json::from_slice(&bytes)? })
    }

    pub fn write(&self) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        Ok(fs::write(self.folder.join(OPEN), serde_json::to_vec(self)?)?)
    }

    pub fn is_of(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| file == self.file)
    }

    /// Its keys are registered under its own folder, so that no other run of the experiment releases them.
    pub fn retire(&self, store: &Store) {
        if store.hand_over(&self.folder, &self.file).is_ok() {
            let _ = fs::remove_file(self.folder.join(OPEN));
        }
    }

    /// Deletes the scripts and logs of submissions that were retired over a day ago.
    pub fn sweep(store: &Store) {
        let age = |folder: &PathBuf| fs::metadata(folder).and_then(|data| data.modified()).ok()?.elapsed().ok();
        for folder in Self::folders(store)
            .filter(|folder| !folder.join(OPEN).exists() && age(folder) > Some(Duration::from_secs(86_400)))
        {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

/// One task of one array of one submission.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub folder: PathBuf,
    pub array: String,
    pub task: usize,
}

impl Place {
    pub fn log(&self) -> PathBuf {
        self.folder.join(format!("{}_{}.log", self.array, self.task))
    }

    pub fn verdicts(&self) -> Vec<Verdict> {
        fs::read(self.log().with_extension("json"))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn write_verdicts(&self, verdicts: &[Verdict]) -> Result<()> {
        Ok(fs::write(self.log().with_extension("json"), serde_json::to_vec(verdicts)?)?)
    }
}

/// How long a record that another machine has written may stay invisible here.
pub fn patience(store: &Store) -> Duration {
    let on_nfs = cfg!(target_os = "linux") && rustix::fs::statfs(store.root()).is_ok_and(|disk| disk.f_type == 0x6969);
    Duration::from_secs(if on_nfs { 90 } else { 0 })
}
