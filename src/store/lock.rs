//! A lock for one process at a time, on any file system with an atomic rename.
//!
//! The lock is a folder with its holder's mark in it. It is taken by renaming such a folder into
//! place, which succeeds only onto nothing or onto an empty folder. It is broken by taking out the
//! mark, whose name is unique: so of two that break a lock, neither can break the other's.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::mark::{self, Mark, SeenMark, Standing};
use super::owner::Owner;
use super::{temporary_name, unless_missing};

/// Held until it is dropped, or until its process has ended or fallen silent.
pub struct Lock {
    path: PathBuf,
    mark: Mark,
}

/// What came of asking for something that only one process can have.
pub enum Asked<T> {
    Granted(T),
    HeldBy(SeenMark),
}

impl Lock {
    /// Takes the lock `path`, whose parent folder must exist, unless a live process has it.
    pub fn try_take(path: &Path) -> io::Result<Asked<Self>> {
        loop {
            if let Some(holder) = Self::break_if_abandoned(path)? {
                return Ok(Asked::HeldBy(holder));
            }
            if let Some(lock) = Self::move_in(path)? {
                return Ok(Asked::Granted(lock));
            }
        }
    }

    /// Waits for the lock `path`.
    pub fn take(path: &Path) -> io::Result<Self> {
        loop {
            match Self::try_take(path)? {
                Asked::Granted(lock) => return Ok(lock),
                Asked::HeldBy(_) => pause(),
            }
        }
    }

    /// `None` if another process was quicker.
    fn move_in(path: &Path) -> io::Result<Option<Self>> {
        let (candidate, name) = (path.with_file_name(temporary_name()), Owner::this_process().fresh_name());
        fs::create_dir(&candidate)?;
        let Err(error) = mark::create_file(&candidate.join(&name)).and_then(|()| fs::rename(&candidate, path)) else {
            return Ok(Some(Self { path: path.to_owned(), mark: Mark::adopt(path.join(name)) }));
        };
        let _ = fs::remove_dir_all(&candidate);
        match error.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => Ok(None),
            _ => Err(error),
        }
    }

    /// Frees the lock unless its holder is live, and returns that one.
    pub(super) fn break_if_abandoned(path: &Path) -> io::Result<Option<SeenMark>> {
        for mark in SeenMark::all_in(path)? {
            match mark.standing {
                Standing::Live => return Ok(Some(mark)),
                Standing::Dead => {}
                // One step both breaks the lock and warns whoever takes it next.
                Standing::Silent => unless_missing(fs::rename(&mark.path, lapse_note(path)))?,
            }
            // Also after a rename, which does nothing if the note is a link to the same file.
            unless_missing(fs::remove_file(&mark.path))?;
            let _ = fs::remove_dir(path);
        }
        Ok(None)
    }

    /// Frees the lock if its holder is known to have ended, and says whether it is free. Silence is not enough here.
    pub(super) fn clear_if_ended(path: &Path) -> bool {
        let has_ended =
            SeenMark::all_in(path).is_ok_and(|marks| marks.iter().all(|mark| mark.standing == Standing::Dead));
        has_ended && matches!(Self::break_if_abandoned(path), Ok(None))
    }

    /// Whether a live process has the lock `path`. This needs no right to write.
    pub fn is_taken(path: &Path) -> bool {
        SeenMark::all_in(path).is_ok_and(|marks| marks.iter().any(|mark| mark.standing == Standing::Live))
    }

    /// False once another process has taken this one for dead.
    pub fn is_held(&self) -> bool {
        self.mark.stands()
    }

    /// Whether an earlier holder fell silent, and so may yet write to what the lock guards.
    pub fn follows_lapse(&self) -> bool {
        lapse_note(&self.path).exists()
    }

    /// Call this when what the lock guards is out of the silent holder's reach.
    pub fn forget_lapse(&self) {
        let _ = fs::remove_file(lapse_note(&self.path));
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.mark.remove();
        // This fails, as it should, if the next holder has moved in.
        let _ = fs::remove_dir(&self.path);
    }
}

pub(super) fn lapse_note(lock: &Path) -> PathBuf {
    lock.with_added_extension("lapsed")
}

/// Sleeps between two tries, unevenly, so that two waiting processes do not stay in step.
pub(super) fn pause() {
    std::thread::sleep(Duration::from_millis(rand::random_range(10..50)));
}
