//! Results that `--force` has replaced. They stay, with their logs, for the runs that used them.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::{Hash, RECORD_ENDING, REPLACED, Record, Store, unless_missing};

const LOG_ENDING: &str = ".log";

/// One result of a job. A key alone stands for whichever result it has now.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edition {
    pub key: Hash,
    pub content: Hash,
}

impl Record {
    pub fn edition(&self) -> Edition {
        Edition { key: self.key, content: self.content() }
    }
}

/// A file that was set aside: a record or a log.
pub(super) struct SetAside {
    pub edition: Edition,
    pub path: PathBuf,
    pub is_record: bool,
}

impl Store {
    fn replaced_path(&self, Edition { key, content }: Edition, ending: &str) -> PathBuf {
        self.root.join(format!("{REPLACED}/{key}.{content}{ending}"))
    }

    /// The record of exactly this result, whether or not it is still its key's.
    pub fn record_of(&self, edition: Edition) -> Option<Record> {
        let current = self.record(edition.key).filter(|record| record.content() == edition.content);
        current.or_else(|| self.replaced_record(edition))
    }

    pub(super) fn replaced_record(&self, edition: Edition) -> Option<Record> {
        Record::decode(&fs::read(self.replaced_path(edition, RECORD_ENDING)).ok()?, edition.key)
    }

    /// The log of the job that made this result.
    pub fn log_of(&self, edition: Edition) -> PathBuf {
        let set_aside = self.replaced_path(edition, LOG_ENDING);
        if set_aside.exists() { set_aside } else { self.log_path(edition.key) }
    }

    /// Saves the log of a key's result, before a new attempt overwrites it.
    pub(super) fn set_log_aside(&self, key: Hash) -> Result<()> {
        let Some(record) = self.record(key) else { return Ok(()) };
        let place = self.replaced_path(record.edition(), LOG_ENDING);
        if !place.exists() {
            unless_missing(fs::rename(self.log_path(key), place))?;
        }
        Ok(())
    }

    /// Saves the record that `new` is about to replace.
    pub(super) fn set_record_aside(&self, new: &Record) -> Result<()> {
        // The same bytes again are the same result, and the newer log serves for both.
        unless_missing(fs::remove_file(self.replaced_path(new.edition(), LOG_ENDING)))?;
        if let Some(old) = self.record(new.key).filter(|old| old.content() != new.content()) {
            self.temporary_file(&old.encode()?, true)?.persist(self.replaced_path(old.edition(), RECORD_ENDING))?;
        }
        Ok(())
    }

    pub(super) fn all_set_aside(&self) -> impl Iterator<Item = SetAside> {
        self.entries(REPLACED).filter_map(|entry| {
            let content = entry.path.file_name()?.to_str()?.split('.').nth(1)?.parse().ok()?;
            let edition = Edition { key: entry.hash, content };
            let is_record = entry.path == self.replaced_path(edition, RECORD_ENDING);
            let is_log = entry.path == self.replaced_path(edition, LOG_ENDING);
            (is_record || is_log).then_some(SetAside { edition, path: entry.path, is_record })
        })
    }
}
