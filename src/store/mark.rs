//! A mark is an empty file that says "this process is here". Every lock of the store is made of marks.
//!
//! File locks are not used, since cluster file systems may lack them or hold them on one node only.
//! A mark is named for its owner, so on the owner's machine its end is seen at once. For other
//! machines the owner keeps touching the mark, and one that has been silent for long is given up.
//! A silent owner may only be suspended, so whoever holds a mark checks it before any step that counts.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::owner::{Life, Owner};

const HEARTBEAT: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// A mark of this process. It is removed when dropped.
pub struct Mark {
    path: PathBuf,
}

impl Mark {
    pub(super) fn leave_in(folder: &Path) -> io::Result<Self> {
        let path = folder.join(Owner::this_process().fresh_name());
        create_file(&path)?;
        Ok(Self::adopt(path))
    }

    /// Takes charge of a file that was named by [`Owner::fresh_name`].
    pub(super) fn adopt(path: PathBuf) -> Self {
        static STARTED: Once = Once::new();
        STARTED.call_once(|| drop(std::thread::spawn(beat)));
        held_marks().insert(path.clone());
        Self { path }
    }

    /// Whether nobody has given this mark up. It is opened, since NFS answers a mere look from its cache.
    pub(super) fn stands(&self) -> bool {
        File::open(&self.path).is_ok()
    }

    pub(super) fn is(&self, seen: &SeenMark) -> bool {
        self.path == seen.path
    }

    pub(super) fn remove(&self) {
        if held_marks().remove(&self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Makes the file of a mark. A link to a mark that is already held is much cheaper than a new file, and as good.
pub(super) fn create_file(path: &Path) -> io::Result<()> {
    let held = held_marks().last().cloned();
    if held.is_some_and(|held| fs::hard_link(held, path).is_ok()) {
        return touch(path);
    }
    File::create_new(path).map(drop)
}

fn held_marks() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    HELD.lock().expect("no code panics while it holds the marks")
}

fn beat() {
    loop {
        std::thread::sleep(HEARTBEAT);
        let paths = held_marks().clone();
        for path in paths {
            let _ = touch(&path);
        }
    }
}

/// Sets a file's time by the file system's own clock.
fn touch(path: &Path) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(utimensat(CWD, path, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty())?)
}

fn modified(path: &Path) -> io::Result<SystemTime> {
    File::open(path)?.metadata()?.modified()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Live,
    /// Its owner is taken for dead, but might still write.
    Silent,
    /// Its owner is known to have ended.
    Dead,
}

/// Any process's mark, as it stood when it was looked at.
pub struct SeenMark {
    pub(super) path: PathBuf,
    pub(super) standing: Standing,
    owner: Option<Owner>,
}

impl SeenMark {
    /// The marks in a folder; none if there is no such folder.
    pub(super) fn all_in(folder: &Path) -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        entries.map(|entry| Ok(Self::at(entry?.path(), folder))).collect()
    }

    fn at(path: PathBuf, folder: &Path) -> Self {
        let owner = path.file_name().and_then(|name| Owner::from_name(name.to_str()?));
        let standing = match owner.as_ref().map_or(Life::Unknown, Owner::life) {
            Life::Alive => Standing::Live,
            Life::Ended => Standing::Dead,
            Life::Requeued => Standing::Silent,
            Life::Unknown if silence(&path, folder) > LONGEST_SILENCE => Standing::Silent,
            Life::Unknown => Standing::Live,
        };
        Self { path, standing, owner }
    }
}

/// The time since a mark was touched. The present is read off the file system too, since hosts' clocks differ.
fn silence(mark: &Path, folder: &Path) -> Duration {
    let now = touch(folder).and_then(|()| modified(folder)).unwrap_or_else(|_| SystemTime::now());
    let touched = modified(mark).or_else(|_| mark.symlink_metadata()?.modified());
    touched.ok().and_then(|touched| now.duration_since(touched).ok()).unwrap_or_default()
}

impl fmt::Display for SeenMark {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.owner {
            Some(owner) => owner.fmt(formatter),
            None => formatter.write_str("an unknown process"),
        }
    }
}
