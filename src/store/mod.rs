//! The cache: files named by their blake3 hash, a record for each job, and an index over the records.
//!
//! The files are the truth. Everything here works without the index, and from many processes at once.

mod claim;
mod commit;
mod format;
mod garbage;
mod gate;
mod hash;
mod history;
mod index;
mod live;
mod lock;
mod mark;
mod objects;
mod outside;
mod owner;
mod place;
mod recipe;
mod record;
mod replaced;
mod sealed;
mod stopwatch;
mod upgrade;
mod upkeep;
mod usage;

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use walkdir::WalkDir;

pub use claim::{CheckpointContent, Claim, ClaimLost};
pub use garbage::{Garbage, Needs};
pub use hash::Hash;
pub use history::{Ending, History, Run, RunJob, Sources};
pub use live::LiveRun;
pub use lock::{Asked, Lock};
pub use objects::{Damaged, hash_file};
pub use outside::OutsideHashes;
pub use owner::host;
pub use place::{Place, Whereabouts};
pub use recipe::{GatheredJob, InputContent, Recipe};
pub use record::{Provenance, Record};
pub use replaced::Edition;
pub use stopwatch::{Resumption, Stopwatch};
pub use usage::{Usage, UsedJob};

use format::Format;
use index::{Index, Stamp};

const OBJECTS: &str = "objects";
const RECORDS: &str = "records";
const LOGS: &str = "logs";
const WORK: &str = "work";
const INDEX: &str = "index.sled";
const KERNELS: &str = "kernels";
const RUNS: &str = "runs";
const HISTORY: &str = "runs/history";
const ATTACHMENTS: &str = "runs/attachments";
const REPLACED: &str = "runs/replaced";
const LATEST: &str = "runs/latest";
const LIVE: &str = "runs/live";
const LOCKS: &str = "locks";
const USING: &str = "locks/using";
const COLLECTING: &str = "locks/collecting";
const RECORD_ENDING: &str = ".jsonl";

/// How the store's temporary files begin, which marks them as its own should they be left behind.
const TEMPORARY: &str = ".xyexp-partial-";

pub struct Store {
    root: PathBuf,
    /// As it was found.
    format: Format,
    index: Index,
    /// Objects that this process has hashed, as they were then.
    verified: Mutex<HashSet<Stamp>>,
    outside: Mutex<OutsideHashes>,
}

/// A file or folder that the store itself wrote.
struct OwnPath {
    /// The hash that its name starts with.
    hash: Hash,
    path: PathBuf,
}

impl Store {
    /// Opens the store at `root` without creating or upgrading anything; a store that is not there is empty.
    pub fn open(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root)?;
        let format = Format::of(&root)?;
        let index = if format == Format::Current { Index::of(&root) } else { Index::none() };
        Ok(Self { root, format, index, verified: Mutex::default(), outside: Mutex::default() })
    }

    /// Opens the store at `root` for writing, in the current format.
    pub fn create(root: &Path) -> Result<Self> {
        let store = Self::open(root)?;
        store.lay_out().with_context(|| format!("cannot write to the cache {}", root.display()))?;
        Ok(Self { index: Index::of(&store.root), ..store })
    }

    fn lay_out(&self) -> Result<()> {
        for folder in [OBJECTS, RECORDS, LOGS, WORK, ATTACHMENTS, REPLACED, LATEST, LIVE, USING, COLLECTING] {
            fs::create_dir_all(self.root.join(folder))?;
        }
        if self.format != Format::Current {
            self.write_format()?;
        }
        if !self.has_history() {
            self.start_history()?;
        }
        Ok(())
    }

    /// The same store, for a process that should leave the index to others.
    pub fn without_index(self) -> Self {
        Self { index: Index::none(), ..self }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The bytes that can still be written.
    pub fn free_space(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.root)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Waits for the store's lock of this name, which holds across hosts and on any file system.
    pub fn lock(&self, name: &str) -> io::Result<Lock> {
        Lock::take(&self.root.join(LOCKS).join(name))
    }

    /// Where compiled GPU kernels are kept between jobs.
    pub fn kernels(&self) -> PathBuf {
        self.root.join(KERNELS)
    }

    /// What the store itself wrote in one of its folders. A user's files there are never among it.
    fn entries(&self, folder: &str) -> impl Iterator<Item = OwnPath> {
        let depth = if [OBJECTS, RECORDS].contains(&folder) { 2 } else { 1 };
        let walk = WalkDir::new(self.root.join(folder)).min_depth(depth).max_depth(depth).into_iter();
        walk.flatten().filter_map(move |entry| {
            let (hash, path) = (entry.file_name().to_str()?.split('.').next()?.parse().ok()?, entry.into_path());
            let own = match folder {
                OBJECTS => path == self.object_path(hash),
                RECORDS => path == self.record_path(hash),
                LOGS => path == self.log_path(hash),
                WORK => path.is_dir(),
                _ => true,
            };
            own.then_some(OwnPath { hash, path })
        })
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
            if let Some(first) = self.lookup(record.key).filter(|_| !replace) {
                return Ok(first);
            }
            self.set_record_aside(&record)?;
            taken.file.persist(&path)?;
        }
        self.index.note_record(record.key, &Stamp::at(&path)?, &bytes);
        Ok(Arc::new(record))
    }

    /// A file to be renamed into place.
    fn temporary_file(&self, bytes: &[u8], sync: bool) -> io::Result<tempfile::NamedTempFile> {
        let readable = Permissions::from_mode(0o666);
        let mut file =
            tempfile::Builder::new().prefix(TEMPORARY).permissions(readable).tempfile_in(self.root.join(WORK))?;
        file.write_all(bytes)?;
        if sync {
            file.as_file().sync_all()?;
        }
        Ok(file)
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// A word that no other process comes up with.
fn nonce() -> String {
    format!("{:016x}", rand::random::<u64>())
}

fn temporary_name() -> String {
    format!("{TEMPORARY}{}", nonce())
}

/// For a removal or a move that another process may have done first.
fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Removes what is at `path`, be it a folder, a file or nothing.
fn remove_whatever(path: &Path) -> io::Result<()> {
    let remove = |data: fs::Metadata| if data.is_dir() { remove_folder(path) } else { fs::remove_file(path) };
    unless_missing(path.symlink_metadata().and_then(remove))
}

/// Also removes a folder in which a plugin has left read-only ones.
fn remove_folder(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path).or_else(|_| {
        for folder in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            let _ = fs::set_permissions(folder.path(), Permissions::from_mode(0o700));
        }
        fs::remove_dir_all(path)
    })
}
