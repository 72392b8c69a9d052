//! Work on a whole store: its size, verification, garbage collection and copying.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::record::StoredFile;
use super::{Damaged, FORMAT_FILE, Hash, LOGS, OBJECTS, RECORDS, Record, Store, WORK};

/// How the store's temporary files begin.
pub(super) const TEMPORARY: &str = ".xyexp-partial-";

/// What `gc` would delete.
#[derive(Default)]
pub struct Garbage {
    /// The kind of each unused job, with the size of its files.
    pub jobs: Vec<(String, u64)>,
    pub bytes: u64,
    keys: Vec<Hash>,
    /// Records come before objects, so that no record ever lacks its files.
    paths: Vec<PathBuf>,
}

impl Garbage {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}

/// What `verify` found.
#[derive(Default)]
pub struct Verdict {
    pub objects: usize,
    pub records: usize,
    pub damaged_objects: usize,
    pub evicted_records: usize,
}

impl Store {
    /// The entries of a folder that the store itself wrote, each with the hash that its name starts with.
    pub(super) fn entries(&self, folder: &str) -> impl Iterator<Item = (Hash, PathBuf)> {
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
            own.then_some((hash, path))
        })
    }

    /// The bytes of these jobs' files, each distinct file counted once.
    pub fn size_of(&self, keys: impl IntoIterator<Item = Hash>) -> u64 {
        let files = keys.into_iter().filter_map(|key| self.record(key)).flat_map(|record| record.files.into_values());
        files.map(|file| (file.hash, file.size)).collect::<HashMap<_, _>>().values().sum()
    }

    /// The keys of all records.
    pub fn keys(&self) -> Vec<Hash> {
        self.entries(RECORDS).map(|(key, _)| key).collect()
    }

    /// Hashes every object, and evicts those that are damaged with the records that need them.
    pub fn verify(&self) -> Result<Verdict> {
        let _gc = self.hold_off_gc();
        let mut verdict = Verdict::default();
        for (hash, _) in self.entries(OBJECTS) {
            verdict.objects += 1;
            match self.verified_path(&StoredFile { hash, size: 0 }) {
                Err(error) if error.is::<Damaged>() => verdict.damaged_objects += 1,
                other => drop(other?),
            }
        }
        for (key, path) in self.entries(RECORDS) {
            verdict.records += 1;
            if Record::decode(&fs::read(&path)?, key).is_none() || self.lookup(key).is_none() {
                fs::remove_file(path)?;
                self.index.forget_record(key);
                verdict.evicted_records += 1;
            }
        }
        Ok(verdict)
    }

    /// All that no experiment's latest run and no live run needs.
    pub fn garbage(&self) -> Result<Garbage> {
        let (used, mut needed) = (self.keys_in_use()?, HashSet::new());
        let mut garbage = Garbage::default();
        for (key, path) in self.entries(RECORDS) {
            let record = self.record(key);
            let files = record.iter().flat_map(|record| record.files.values());
            if used.contains(&key) {
                needed.extend(files.map(|file| file.hash));
            } else {
                let kind = record.as_ref().and_then(|record| record.recipe["kind"].as_str()).unwrap_or("unreadable");
                garbage.jobs.push((kind.to_owned(), files.map(|file| file.size).sum()));
                garbage.keys.push(key);
                garbage.paths.push(path);
            }
        }
        garbage.paths.extend(self.entries(OBJECTS).filter(|(hash, _)| !needed.contains(hash)).map(|(_, path)| path));
        let idle = |(key, _): &(Hash, PathBuf)| !used.contains(key) && !self.is_running(*key);
        garbage.paths.extend(self.entries(WORK).chain(self.entries(LOGS)).filter(idle).map(|(_, path)| path));
        let abandoned = |entry: &fs::DirEntry| {
            let age = entry.metadata().and_then(|data| data.modified()).ok().and_then(|time| time.elapsed().ok());
            entry.file_name().to_string_lossy().starts_with(TEMPORARY) && age > Some(Duration::from_secs(3600))
        };
        garbage.paths.extend(
            fs::read_dir(self.root.join(WORK))
                .into_iter()
                .flatten()
                .flatten()
                .filter(abandoned)
                .map(|entry| entry.path()),
        );
        let files = garbage.paths.iter().flat_map(WalkDir::new).flatten().filter(|entry| entry.file_type().is_file());
        garbage.bytes = files.filter_map(|entry| entry.metadata().ok()).map(|data| data.len()).sum();
        Ok(garbage)
    }

    /// Deletes what of `listed` is still garbage, and returns the bytes that were garbage then.
    pub fn collect(&self, listed: &Garbage) -> Result<u64> {
        let gate = File::options().write(true).open(self.root.join(FORMAT_FILE))?;
        gate.lock().context("gc needs file locks to be safe beside a run, and this file system has none")?;
        let (garbage, listed) = (self.garbage()?, listed.paths.iter().collect::<HashSet<_>>());
        for path in garbage.paths.iter().filter(|path| listed.contains(path)) {
            let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.with_context(|| format!("cannot delete {}", path.display()))?;
        }
        garbage.keys.iter().for_each(|&key| self.index.forget_record(key));
        Ok(garbage.bytes)
    }

    /// Adds a job of `source` to this store, and says whether it was new here.
    pub fn copy_from(&self, source: &Self, record: &Record) -> Result<bool> {
        let _gc = self.hold_off_gc();
        if self.lookup(record.key).is_some() {
            return Ok(false);
        }
        for file in record.files.values() {
            let mut copy = self.temporary_file(&[], false)?;
            std::io::copy(&mut File::open(source.verified_path(file)?)?, copy.as_file_mut())?;
            copy.as_file().sync_all()?;
            self.adopt(copy.path(), file)?;
        }
        let _ = fs::copy(source.log_path(record.key), self.log_path(record.key));
        self.write_record(record.clone(), false, true)?;
        Ok(true)
    }
}
