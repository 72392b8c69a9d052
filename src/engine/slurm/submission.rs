//! What a submission leaves in the store: the frozen experiment and its arrays.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::fingerprints::Fingerprints;
use super::place::TaskPlace;
use super::queue::{Queue, Task};
use super::script;
use crate::engine::worker::own_program;
use crate::experiment::{JobId, Overrides};
use crate::source::Source;
use crate::store::{Hash, Lock, OutsideHashes, Store, hash_file};

const OPEN: &str = "submission.json";
const PREFIX: &str = "submission-";

/// All that a task needs to rebuild the experiment as it was submitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frozen {
    pub source: Source,
    pub project: PathBuf,
    pub overrides: Overrides,
}

/// The hash of this very program.
pub fn own_hash() -> Result<Hash> {
    Ok(hash_file(&own_program()?)?.hash)
}

/// A job in a task.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TaskJob {
    pub job: JobId,
    /// What tells the same job in another submission, before its key is known.
    pub lineage: Hash,
    pub forced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Array {
    /// Its name in the queue, which no other array has.
    pub name: String,
    pub tasks: Vec<Vec<TaskJob>>,
    /// The clusters that it may be sent to. Version 0.1.0 wrote none.
    #[serde(default)]
    pub clusters: Vec<Cluster>,
}

/// It is written before the first sbatch, and never changes.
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
    #[serde(default)]
    pub fingerprints: Fingerprints,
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
    ///
    /// There is none if the cache cannot be written. Submitting then fails anyway, and cancelling must not.
    pub fn lock(store: &Store) -> Option<Lock> {
        store.lock("slurm").ok()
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

    pub fn place(&self, array: &Array, task: usize) -> TaskPlace {
        TaskPlace { folder: self.folder.clone(), array: array.name.clone(), task }
    }

    fn file_of(&self, array: &Array, ending: &str) -> PathBuf {
        self.folder.join(format!("{}.{ending}", array.name))
    }

    /// Notes where sbatch has sent an array, so that only that cluster is asked about it.
    pub fn note_cluster(&self, array: &Array, cluster: &Cluster) -> Result<()> {
        Ok(fs::write(self.file_of(array, "cluster"), serde_json::to_vec(cluster)?)?)
    }

    /// Every cluster on which one of its arrays may be.
    pub fn clusters(&self) -> BTreeSet<Cluster> {
        self.arrays.iter().flat_map(|array| self.clusters_of(array)).collect()
    }

    fn clusters_of(&self, array: &Array) -> Vec<Cluster> {
        let noted = fs::read(self.file_of(array, "cluster")).unwrap_or_default();
        if let Ok(cluster) = serde_json::from_slice(&noted) {
            return vec![cluster];
        }
        if !array.clusters.is_empty() {
            return array.clusters.clone();
        }
        let script = fs::read_to_string(self.file_of(array, "sh")).unwrap_or_default();
        Cluster::choices(script::clusters_of(&script).as_deref())
    }

    /// The queue of every cluster that one of `submissions` may be on.
    pub fn read_queue(submissions: &[Self]) -> Result<Queue> {
        Queue::read(submissions.iter().flat_map(Self::clusters))
    }

    fn cancel_note(store: &Store, file: &Path) -> PathBuf {
        let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        Self::folder_of_all(store).join(format!("cancelled-{}", Hash::of(&file.to_string_lossy())))
    }

    /// Tells a submitter of the experiment in `file` that waits for room not to fill the room that a cancel makes.
    pub fn note_cancel(store: &Store, file: &Path) -> std::io::Result<()> {
        fs::write(Self::cancel_note(store, file), rand::random::<u64>().to_string())
    }

    /// A value that each [`Self::note_cancel`] changes.
    pub fn last_cancel(store: &Store, file: &Path) -> Option<String> {
        fs::read_to_string(Self::cancel_note(store, file)).ok()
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

/// The task that has a job, and its line in the queue.
pub struct QueuedJob<'a> {
    pub place: TaskPlace,
    pub task: &'a Task,
}

/// Every job that is queued or running, by its lineage.
pub fn queued_jobs<'a>(store: &Store, queue: &'a Queue) -> HashMap<Hash, QueuedJob<'a>> {
    let mut found = HashMap::new();
    for submission in Submission::all(store) {
        for array in &submission.arrays {
            for task in queue.active(&array.name) {
                let Some(index) = task.index else { continue };
                for entry in array.tasks.get(index).into_iter().flatten() {
                    found.insert(entry.lineage, QueuedJob { place: submission.place(array, index), task });
                }
            }
        }
    }
    found
}
