//! The right to compute one key, and its private folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::lock::{Asked, Lock};
use super::objects::hash_file;
use super::{Hash, LOCKS, LOGS, Store, WORK, nonce, remove_whatever};

const OUTPUT: &str = "output";
const SCRATCH: &str = "scratch";
const CHECKPOINT: &str = "checkpoint";
/// An empty file, which says that the last attempt failed.
const FAILED: &str = "failed";

/// Another process took this one for dead, and has claimed its job.
#[derive(Debug, thiserror::Error)]
#[error("another run has taken the job over")]
pub struct ClaimLost;

/// Held while a job runs.
pub struct Claim<'a> {
    pub(super) store: &'a Store,
    pub(super) key: Hash,
    pub(super) folder: PathBuf,
    lock: Lock,
    /// Whether the folder stays even without a checkpoint.
    is_kept: bool,
}

impl Claim<'_> {
    pub fn output(&self) -> PathBuf {
        self.folder.join(OUTPUT)
    }

    pub fn scratch(&self) -> PathBuf {
        self.folder.join(SCRATCH)
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.folder.join(CHECKPOINT)
    }

    /// Fails with [`ClaimLost`]. Until it does, no other process has touched the folder.
    pub fn check(&self) -> Result<()> {
        ensure!(self.lock.is_held(), ClaimLost);
        Ok(())
    }

    /// Leaves the folder for the user to look at, until the next attempt.
    pub fn keep_folder(&mut self) {
        self.is_kept = true;
    }

    pub fn has_checkpoint(&self) -> bool {
        is_checkpoint(&self.checkpoint())
    }

    /// Notes that this attempt has failed, perhaps because of its checkpoint.
    pub fn note_failure(&self) {
        if self.has_checkpoint() {
            let _ = File::create(self.folder.join(FAILED));
        }
    }

    /// Clears what an earlier attempt left, unless it left a checkpoint to go on from.
    ///
    /// A `forced` job does not go on from an attempt that failed. It does from one that was interrupted, or it could
    /// never outlast a time limit.
    pub fn prepare(&mut self, forced: bool) -> Result<()> {
        if self.lock.follows_lapse() {
            self.move_out_of_reach().context("cannot take over the folder of a run that fell silent")?;
        }
        let log = self.store.log_path(self.key);
        let failure_note = self.folder.join(FAILED);
        let resumes = self.is_resumable() && !(forced && failure_note.exists());
        if resumes {
            remove_whatever(&self.scratch())?;
            remove_whatever(&failure_note)?;
        } else {
            remove_whatever(&self.folder).with_context(|| format!("cannot clear {}", self.folder.display()))?;
            self.store.set_log_aside(self.key)?;
        }
        let opened = if resumes { File::options().append(true).create(true).open(&log) } else { File::create(&log) };
        opened.with_context(|| format!("cannot write {}", log.display()))?;
        for folder in [self.output(), self.scratch()] {
            fs::create_dir_all(folder).context("cannot make the job's folder")?;
        }
        Ok(())
    }

    fn is_resumable(&self) -> bool {
        self.has_checkpoint() && self.output().is_dir()
    }

    /// A silent owner may wake up and write on, by path and through the files that it has open. So the
    /// work is copied, not moved, to a folder with a new name, which is this key's from then on.
    fn move_out_of_reach(&mut self) -> Result<()> {
        let name = format!("{}.{}", self.key, nonce());
        let fresh = self.store.root.join(WORK).join(&name);
        if self.is_resumable() {
            match copy_work(&self.folder, &fresh) {
                Ok(()) => {}
                // The owner has woken up and changed the folder, so the copy is of no single moment.
                Err(error) if error.kind() == io::ErrorKind::NotFound => remove_whatever(&fresh)?,
                Err(error) => {
                    remove_whatever(&fresh)?;
                    return Err(error.into());
                }
            }
        }
        let others: Vec<_> =
            self.store.entries(WORK).filter(|entry| entry.hash == self.key && entry.path != fresh).collect();
        self.check()?;
        self.store.temporary_file(name.as_bytes(), true)?.persist(self.store.folder_note(self.key))?;
        self.folder = fresh;
        self.lock.forget_lapse();
        for other in others {
            let _ = remove_whatever(&other.path);
        }
        Ok(())
    }

    pub(super) fn remove_checkpoint(&self) -> io::Result<()> {
        remove_whatever(&self.checkpoint())
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let is_useless = if self.lock.is_held() {
            !self.is_kept && !self.has_checkpoint()
        } else {
            self.folder != self.store.work_folder(self.key)
        };
        if is_useless {
            let _ = remove_whatever(&self.folder);
        }
    }
}

/// A checkpoint is a file, or a folder with something in it. A plugin is handed its folder whether it saves or not.
fn is_checkpoint(path: &Path) -> bool {
    path.is_file() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
}

/// What a job's checkpoint held at one moment: the hash of each file, by its path within the checkpoint.
#[derive(Default)]
pub struct CheckpointContent(BTreeMap<PathBuf, Hash>);

/// Copies a job's folder without its scratch. The checkpoint comes before the output, which is then
/// at least as far as it says. Times are kept, since they tell how long the attempt had worked.
fn copy_work(from: &Path, to: &Path) -> io::Result<()> {
    let walk = WalkDir::new(from).sort_by_key(|entry| entry.file_name() == OUTPUT).into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() != 1 || entry.file_name() != SCRATCH) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(copy)?;
        } else if entry.file_type().is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &copy)?;
            let file = File::open(copy)?;
            file.set_modified(entry.metadata()?.modified()?)?;
            file.sync_all()?;
        }
    }
    Ok(())
}

impl Store {
    pub fn log_path(&self, key: Hash) -> PathBuf {
        self.root.join(format!("{LOGS}/{key}.log"))
    }

    fn claim_path(&self, key: Hash) -> PathBuf {
        self.root.join(format!("{LOCKS}/{key}"))
    }

    /// Names the key's folder, once that has had to move. It stays for good, as does the silent owner's knowledge of the old one.
    fn folder_note(&self, key: Hash) -> PathBuf {
        self.claim_path(key).with_extension("folder")
    }

    pub(super) fn work_folder(&self, key: Hash) -> PathBuf {
        let is_own = |name: &String| {
            let nonce = name.strip_prefix(&format!("{key}."));
            nonce.is_some_and(|nonce| nonce.chars().all(|digit| digit.is_ascii_hexdigit()))
        };
        let moved = fs::read_to_string(self.folder_note(key)).ok().filter(is_own);
        self.root.join(WORK).join(moved.unwrap_or_else(|| key.to_string()))
    }

    /// Whether some process is computing this key now.
    pub fn is_running(&self, key: Hash) -> bool {
        Lock::is_taken(&self.claim_path(key))
    }

    /// Whether an interrupted attempt at this key can be resumed.
    pub fn has_checkpoint(&self, key: Hash) -> bool {
        is_checkpoint(&self.work_folder(key).join(CHECKPOINT))
    }

    /// Where each file of a checkpoint lies, by its path within the checkpoint.
    fn checkpoint_files(&self, key: Hash) -> BTreeMap<PathBuf, PathBuf> {
        let checkpoint = self.work_folder(key).join(CHECKPOINT);
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(&checkpoint).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            if let Ok(name) = entry.path().strip_prefix(&checkpoint) {
                files.insert(name.to_owned(), entry.path().to_owned());
            }
        }
        files
    }

    pub fn checkpoint_content(&self, key: Hash) -> CheckpointContent {
        let files = self.checkpoint_files(key).into_iter();
        CheckpointContent(files.filter_map(|(name, path)| Some((name, hash_file(&path).ok()?.hash))).collect())
    }

    /// Whether the checkpoint holds something that it did not hold `before`. Saving the same state again is no change.
    pub fn checkpoint_has_changed(&self, key: Hash, before: &CheckpointContent) -> bool {
        self.checkpoint_files(key).iter().any(|(name, path)| match before.0.get(name) {
            Some(&hash) => hash_file(path).is_ok_and(|file| file.hash != hash),
            None => true,
        })
    }

    /// Claims `key`, unless another process has. The caller's run must have registered the key, or `gc` could take its folder.
    pub fn claim(&self, key: Hash) -> Result<Asked<Claim<'_>>> {
        let path = self.claim_path(key);
        Ok(match Lock::try_take(&path).with_context(|| format!("cannot write {}", path.display()))? {
            Asked::Granted(lock) => {
                Asked::Granted(Claim { store: self, key, folder: self.work_folder(key), lock, is_kept: false })
            }
            Asked::HeldBy(holder) => Asked::HeldBy(holder),
        })
    }
}
