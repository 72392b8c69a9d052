//! The sled index: copies of records and hashes of outside files, each valid while its file is unchanged.
//!
//! sled is for one process at a time. Its own file lock may hold on one node only, so the store's lock
//! stands in front of it. Whoever finds it locked or damaged reads the files instead.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Asked, Hash, INDEX, LOCKS, Lock, remove_whatever};

/// The state of a file, which no change to it can leave the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    inode: u64,
    modified: [i64; 2],
    changed: [i64; 2],
}

impl Stamp {
    pub fn at(path: &Path) -> std::io::Result<Self> {
        let data: Metadata = fs::metadata(path)?;
        Ok(Self {
            size: data.len(),
            inode: data.ino(),
            modified: [data.mtime(), data.mtime_nsec()],
            changed: [data.ctime(), data.ctime_nsec()],
        })
    }

    pub fn changed_after(&self, other: &Self) -> bool {
        self.changed > other.changed
    }

    /// Whether a further change would get a later stamp, even from a clock that ticks in seconds.
    pub fn has_settled(&self) -> bool {
        UNIX_EPOCH + Duration::from_secs(self.changed[0].max(0) as u64 + 3) < SystemTime::now()
    }

    fn bytes(&self) -> Vec<u8> {
        let words = [[self.size as i64, self.inode as i64], self.modified, self.changed];
        words.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

pub struct Index {
    /// The store's root; `None` for an index that is not to be used.
    root: Option<PathBuf>,
    opened: OnceLock<Option<Opened>>,
}

/// The database is closed before the lock is given up, since fields are dropped in this order.
struct Opened {
    database: sled::Db,
    _lock: Lock,
}

const RECORD: &[u8] = b"r";
const FILE_HASH: &[u8] = b"f";

impl Index {
    pub fn of(root: &Path) -> Self {
        Self { root: Some(root.to_owned()), opened: OnceLock::new() }
    }

    pub fn none() -> Self {
        Self { root: None, opened: OnceLock::new() }
    }

    fn database(&self) -> Option<&sled::Db> {
        let opened = self.opened.get_or_init(|| Opened::at(self.root.as_ref()?));
        opened.as_ref().map(|opened| &opened.database)
    }

    fn get(&self, key: &[&[u8]], stamp: &Stamp) -> Option<Vec<u8>> {
        let stored = self.database()?.get(key.concat()).ok()??;
        Some(stored.strip_prefix(&stamp.bytes()[..])?.to_vec())
    }

    /// An entry that cannot be written is only a lookup that will read the file again.
    fn note(&self, key: &[&[u8]], stamp: &Stamp, value: &[u8]) {
        let _ = self.database().map(|database| database.insert(key.concat(), [&stamp.bytes(), value].concat()));
    }

    pub fn record(&self, key: Hash, stamp: &Stamp) -> Option<Vec<u8>> {
        self.get(&[RECORD, key.0.as_bytes()], stamp)
    }

    pub fn note_record(&self, key: Hash, stamp: &Stamp, record: &[u8]) {
        // sled stores large values badly, and the file serves as well.
        if record.len() < 1 << 14 {
            self.note(&[RECORD, key.0.as_bytes()], stamp, record);
        }
    }

    pub fn forget_record(&self, key: Hash) {
        let _ = self.database().map(|database| database.remove([RECORD, key.0.as_bytes()].concat()));
    }

    pub fn file_hash(&self, stamp: &Stamp) -> Option<Hash> {
        let bytes = self.get(&[FILE_HASH, &stamp.inode.to_le_bytes()], stamp)?;
        blake3::Hash::from_slice(&bytes).ok().map(Hash)
    }

    pub fn note_file_hash(&self, stamp: &Stamp, hash: Hash) {
        self.note(&[FILE_HASH, &stamp.inode.to_le_bytes()], stamp, hash.0.as_bytes());
    }
}

impl Opened {
    fn at(root: &Path) -> Option<Self> {
        let Asked::Granted(lock) = Lock::try_take(&root.join(LOCKS).join(INDEX)).ok()? else { return None };
        let path = root.join(INDEX);
        // A silent holder may write on, so it is left with the old files.
        if lock.follows_lapse() {
            remove_whatever(&path).ok()?;
            lock.forget_lapse();
        }
        Some(Self { database: open(&path)?, _lock: lock })
    }
}

fn open(path: &Path) -> Option<sled::Db> {
    let attempt = || {
        std::panic::catch_unwind(|| sled::Config::new().path(path).cache_capacity(64 << 20).flush_every_ms(None).open())
    };
    match attempt() {
        Ok(Ok(database)) => Some(database),
        // sled reports a lock that it cannot take as an error of this kind.
        Ok(Err(sled::Error::Io(error))) if error.kind() == std::io::ErrorKind::Other => None,
        _ => fs::remove_dir_all(path).ok().and_then(|()| attempt().ok()?.ok()),
    }
}
