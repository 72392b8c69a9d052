//! Work on a whole store: its size, verification and copying.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::record::StoredFile;
use super::{ATTACHMENTS, Damaged, Hash, INDEX, KERNELS, LOCKS, LOGS, OBJECTS, RECORDS, RUNS, Record, Store, WORK};

/// What `verify` found.
#[derive(Default)]
pub struct Verdict {
    pub objects: usize,
    pub records: usize,
    pub damaged_objects: usize,
    pub evicted_records: usize,
    /// Entries and attachments of the history, which cannot be computed again.
    pub damaged_in_history: usize,
}

/// The space that the disk gives to a file or a folder. For small files it is many times their length.
pub(super) fn disk_space(path: &Path) -> u64 {
    const BLOCK: u64 = 512;
    let entries = WalkDir::new(path).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|data| data.blocks() * BLOCK).sum()
}

impl Store {
    /// The disk space of these jobs' records, logs and files, each distinct file counted once.
    pub fn space_of(&self, keys: impl IntoIterator<Item = Hash>) -> u64 {
        let mut paths = HashSet::new();
        for record in keys.into_iter().filter_map(|key| self.record(key)) {
            paths.extend([self.record_path(record.key), self.log_path(record.key)]);
            paths.extend(record.files.values().map(|file| self.object_path(file.hash)));
        }
        paths.iter().map(|path| disk_space(path)).sum()
    }

    /// The disk space of the whole store.
    pub fn space(&self) -> u64 {
        let folders = [OBJECTS, RECORDS, LOGS, WORK, RUNS, LOCKS, INDEX, KERNELS, "slurm"];
        folders.iter().map(|folder| disk_space(&self.root.join(folder))).sum()
    }

    /// How many jobs have a result.
    pub fn job_count(&self) -> usize {
        self.entries(RECORDS).count()
    }

    /// Hashes every object, and evicts those that are damaged with the records that need them.
    pub fn verify(&self) -> Result<Verdict> {
        let _gc = self.hold_off_gc();
        let mut verdict = Verdict::default();
        for object in self.entries(OBJECTS) {
            verdict.objects += 1;
            match self.verified_path(&StoredFile { hash: object.hash, size: 0 }) {
                Err(error) if error.is::<Damaged>() => verdict.damaged_objects += 1,
                other => drop(other?),
            }
        }
        for entry in self.entries(RECORDS) {
            let key = entry.hash;
            verdict.records += 1;
            if Record::decode(&fs::read(&entry.path)?, key).is_none() || self.lookup(key).is_none() {
                fs::remove_file(entry.path)?;
                self.index.forget_record(key);
                verdict.evicted_records += 1;
            }
        }
        let attachments = self.entries(ATTACHMENTS).filter(|entry| self.attached(entry.hash).is_err());
        let replaced =
            self.all_set_aside().filter(|file| file.is_record && self.replaced_record(file.edition).is_none());
        verdict.damaged_in_history = self.history()?.damaged.len() + attachments.count() + replaced.count();
        Ok(verdict)
    }

    /// Adds a job of `source` to this store, and returns the result that its key then has here.
    pub fn copy_from(&self, source: &Self, record: &Record) -> Result<Arc<Record>> {
        let _gc = self.hold_off_gc();
        let sync = record.provenance.is_worth_syncing();
        for file in record.files.values() {
            let mut copy = self.temporary_file(&[], false)?;
            std::io::copy(&mut File::open(source.verified_path(file)?)?, copy.as_file_mut())?;
            if sync {
                copy.as_file().sync_all()?;
            }
            self.adopt(copy.path(), file)?;
        }
        let _ = fs::copy(source.log_of(record.edition()), self.log_path(record.key));
        self.write_record(record.clone(), false, sync)
    }
}
