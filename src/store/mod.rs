//! The cache: files named by their blake3 hash, a record for each job, and an index over the records.
//!
//! The files are the truth. Everything here works without the index, and from many processes at once.

mod claim;
mod index;
mod objects;
mod outside;
mod record;
mod upkeep;
mod usage;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};

pub use claim::Claim;
pub use objects::Damaged;
pub use outside::OutsideHashes;
pub use record::{Hash, Provenance, Record};
pub use usage::{LiveRun, Usage, UsedJob};

use index::{Index, Stamp};

/// The layout that this version writes. A store with a later one is refused, not misread.
const FORMAT: &str = "xyexp store 1";
const FORMAT_FILE: &str = "FORMAT";

const OBJECTS: &str = "objects";
const RECORDS: &str = "records";
const LOGS: &str = "logs";
const WORK: &str = "work";
const RUNS: &str = "runs";
const RECORD_ENDING: &str = ".jsonl";

pub struct Store {
    root: PathBuf,
    index: Index,
    /// Objects that this process has hashed, as they were then.
    verified: Mutex<HashSet<Stamp>>,
    outside: Mutex<OutsideHashes>,
}

impl Store {
    /// Opens the store at `root` without creating anything; a store that is not there is empty.
    pub fn open(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root)?;
        let format = fs::read_to_string(root.join(FORMAT_FILE)).unwrap_or_default();
        if !format.trim().is_empty() && format.trim() != FORMAT {
            bail!(
                "the cache {} is in the format `{}`, but this xyexp reads `{FORMAT}`; upgrade xyexp",
                root.display(),
                format.trim()
            );
        }
        let index = Index::at(root.join(FORMAT_FILE).exists().then(|| root.join("index.sled")));
        Ok(Self { root, index, verified: Mutex::default(), outside: Mutex::default() })
    }

    /// Opens the store at `root` for writing.
    pub fn create(root: &Path) -> Result<Self> {
        let prepare = || -> std::io::Result<()> {
            [OBJECTS, RECORDS, LOGS, WORK, RUNS].iter().try_for_each(|folder| fs::create_dir_all(root.join(folder)))?;
            // Written in place, because this file's lock is what keeps `gc` and runs apart.
            let mut file = File::options().write(true).create(true).truncate(false).open(root.join(FORMAT_FILE))?;
            if file.metadata()?.len() == 0 {
                file.write_all(format!("{FORMAT}\n").as_bytes())?;
            }
            Ok(())
        };
        Self::open(root)?;
        prepare().with_context(|| format!("cannot write to the cache {}", root.display()))?;
        Self::open(root)
    }

    /// The same store, for a process that should leave the index to others.
    pub fn without_index(self) -> Self {
        Self { index: Index::at(None), ..self }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The bytes that can still be written.
    pub fn free_space(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.root)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Keeps `gc` out for as long as the returned file is held.
    pub fn hold_off_gc(&self) -> Option<File> {
        File::open(self.root.join(FORMAT_FILE)).ok().filter(|file| file.lock_shared().is_ok())
    }

    /// Where an object or a record lies. The first letter spreads them over 16 folders.
    fn path_in(&self, folder: &str, name: Hash, ending: &str) -> PathBuf {
        let name = name.to_string();
        self.root.join(format!("{folder}/{}/{name}{ending}", &name[..1]))
    }

    fn record_path(&self, key: Hash) -> PathBuf {
        self.path_in(RECORDS, key, RECORD_ENDING)
    }

    /// The finished job with this key, if its record is whole and its files are as they were stored.
    pub fn lookup(&self, key: Hash) -> Option<Arc<Record>> {
        let (record, written) = self.stamped_record(key)?;
        let mut rechecked = false;
        for file in record.files.values() {
            let stamp = Stamp::at(&self.object_path(file.hash)).ok().filter(|stamp| stamp.size == file.size)?;
            // No program can change a file without moving its ctime, so only these need hashing.
            if stamp.changed_after(&written) {
                self.verified_path(file).ok()?;
                rechecked = true;
            }
        }
        if rechecked {
            let _ = File::open(self.record_path(key)).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        }
        Some(Arc::new(record))
    }

    /// The record with this key, whatever has become of its files.
    pub fn record(&self, key: Hash) -> Option<Record> {
        Some(self.stamped_record(key)?.0)
    }

    fn stamped_record(&self, key: Hash) -> Option<(Record, Stamp)> {
        let path = self.record_path(key);
        let stamp = Stamp::at(&path).ok()?;
        if let Some(record) = self.index.record(key, &stamp).and_then(|bytes| Record::decode(&bytes, key)) {
            return Some((record, stamp));
        }
        let bytes = fs::read(&path).ok()?;
        let record = Record::decode(&bytes, key)?;
        self.index.note_record(key, &stamp, &bytes);
        Some((record, stamp))
    }

    /// Writes a record whose objects are in place. The first for a key wins, unless `replace` is set.
    fn write_record(&self, record: Record, replace: bool, sync: bool) -> Result<Arc<Record>> {
        let (path, bytes) = (self.record_path(record.key), record.encode()?);
        let file = self.temporary_file(&bytes, sync)?;
        create_parent(&path)?;
        if let Err(taken) = file.persist_noclobber(&path) {
            match self.lookup(record.key) {
                Some(first) if !replace => return Ok(first),
                _ => taken.file.persist(&path)?,
            };
        }
        self.index.note_record(record.key, &Stamp::at(&path)?, &bytes);
        Ok(Arc::new(record))
    }

    /// A file to be renamed into place. Its name marks it as the store's own, should it be left behind.
    fn temporary_file(&self, bytes: &[u8], sync: bool) -> std::io::Result<tempfile::NamedTempFile> {
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .prefix(upkeep::TEMPORARY)
            .permissions(readable)
            .tempfile_in(self.root.join(WORK))?;
        file.write_all(bytes)?;
        if sync {
            file.as_file().sync_all()?;
        }
        Ok(file)
    }
}

fn create_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Whether a live process holds the lock on this file.
fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}
