//! Finding and deleting what nothing needs.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::live::{RUN_LOCK, read_keys};
use super::lock::lapse_note;
use super::upkeep::disk_space;
use super::{
    COLLECTING, Edition, Hash, LATEST, LOCKS, LOGS, Lock, OBJECTS, RECORDS, Record, Store, TEMPORARY, USING, WORK,
    remove_whatever,
};

/// No write takes this long, so a temporary file of this age has been left behind.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// What the experiment files and the history need. The store adds what is live, killed or queued.
#[derive(Default)]
pub struct Needs {
    /// Jobs, with whatever result, log or checkpoint they have now.
    pub keys: HashSet<Hash>,
    /// Exact results, even if they have been replaced.
    pub editions: HashSet<Edition>,
    /// The ids of the experiment files that are still there, or may be.
    pub present_files: HashSet<Hash>,
    /// The ids of those that have been deleted.
    pub deleted_files: HashSet<Hash>,
}

/// A result, or the folder of an unfinished job, that `gc` would delete.
pub struct Unused {
    pub key: Hash,
    /// `None` for unfinished work.
    pub content: Option<Hash>,
    pub kind: String,
    /// The disk space that it frees. A file that several share counts for the first.
    pub bytes: u64,
}

/// What `gc` would delete.
#[derive(Default)]
pub struct Garbage {
    pub jobs: Vec<Unused>,
    /// Records come before objects, so that no record ever lacks its files.
    paths: Vec<PathBuf>,
}

impl Garbage {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// The disk space that it holds.
    pub fn bytes(&self) -> u64 {
        self.paths.iter().map(|path| disk_space(path)).sum()
    }
}

/// A record file, current or replaced.
struct Stored {
    key: Hash,
    path: PathBuf,
    /// `None` if it is damaged.
    record: Option<Record>,
}

/// One pass over the store.
struct Search<'a> {
    store: &'a Store,
    needs: Needs,
    /// The keys of runs that have not finished, which may have seen any of a key's results.
    registered: HashSet<Hash>,
    /// Those of them whose run is in progress, and may claim them at any moment.
    in_progress: HashSet<Hash>,
    garbage: Garbage,
}

impl Search<'_> {
    fn add_runs(&mut self) -> Result<()> {
        for list in self.store.key_lists() {
            let is_in_progress = self.store.is_in_progress(&list.token);
            if !is_in_progress && self.needs.deleted_files.contains(&list.file_id) {
                self.garbage.paths.push(list.path);
                continue;
            }
            let keys = read_keys(&list.path)?;
            if is_in_progress {
                self.in_progress.extend(&keys);
            }
            self.registered.extend(keys);
        }
        self.needs.keys.extend(&self.registered);
        self.needs.keys.extend(self.store.keys_of_format_1()?);
        for (file_id, usage) in self.store.usages_in(LATEST) {
            if self.needs.present_files.contains(&file_id) {
                self.needs.keys.extend(usage.keys());
            } else {
                self.garbage.paths.push(self.store.usage_path(LATEST, file_id));
            }
        }
        Ok(())
    }

    fn sort_results(&mut self) {
        let (mut kept, mut unused) = (Vec::new(), Vec::new());
        for entry in self.store.entries(RECORDS) {
            let record = self.store.record(entry.hash);
            let is_needed = self.needs.keys.contains(&entry.hash)
                || record.as_ref().is_some_and(|record| self.needs.editions.contains(&record.edition()));
            if is_needed {
                self.needs.keys.insert(entry.hash);
                kept.extend(record);
            } else {
                unused.push(Stored { key: entry.hash, path: entry.path, record });
            }
        }
        let current: HashSet<_> = kept.iter().map(Record::edition).collect();
        for file in self.store.all_set_aside() {
            let edition = file.edition;
            let record = file.is_record.then(|| self.store.replaced_record(edition)).flatten();
            if self.needs.editions.contains(&edition)
                || self.registered.contains(&edition.key)
                || current.contains(&edition)
            {
                kept.extend(record);
            } else if file.is_record {
                unused.push(Stored { key: edition.key, path: file.path, record });
            } else {
                self.garbage.paths.push(file.path);
            }
        }

        let needed: HashSet<Hash> =
            kept.iter().flat_map(|record| record.files.values()).map(|file| file.hash).collect();
        let mut counted = needed.clone();
        for Stored { key, path, record } in unused {
            let mut bytes = disk_space(&path);
            for file in record.iter().flat_map(|record| record.files.values()).filter(|file| counted.insert(file.hash))
            {
                bytes += disk_space(&self.store.object_path(file.hash));
            }
            let kind = record.as_ref().map_or("unreadable", Record::kind).to_owned();
            self.garbage.jobs.push(Unused { key, content: record.as_ref().map(Record::content), kind, bytes });
            self.garbage.paths.push(path);
        }
        let objects = self.store.entries(OBJECTS).filter(|object| !needed.contains(&object.hash));
        self.garbage.paths.extend(objects.map(|object| object.path));
    }

    fn sort_work_and_logs(&mut self) {
        let store = self.store;
        for folder in store.entries(WORK) {
            let key = folder.hash;
            let is_needed = self.needs.keys.contains(&key)
                && folder.path == store.work_folder(key)
                && (store.has_checkpoint(key) || store.record(key).is_none());
            if !is_needed && !self.in_progress.contains(&key) && !store.is_running(key) {
                let bytes = disk_space(&folder.path);
                self.garbage.jobs.push(Unused { key, content: None, kind: "unfinished".to_owned(), bytes });
                self.garbage.paths.push(folder.path);
            }
        }
        let logs =
            store.entries(LOGS).filter(|log| !self.needs.keys.contains(&log.hash) && !store.is_running(log.hash));
        self.garbage.paths.extend(logs.map(|log| log.path));
    }

    fn find_abandoned_files(&mut self) {
        for folder in [WORK, LOCKS] {
            let entries = fs::read_dir(self.store.root.join(folder)).into_iter().flatten().flatten();
            self.garbage.paths.extend(entries.filter(is_abandoned).map(|entry| entry.path()));
        }
    }
}

fn is_abandoned(entry: &fs::DirEntry) -> bool {
    let age = entry.metadata().and_then(|data| data.modified()).ok().and_then(|time| time.elapsed().ok());
    entry.file_name().to_string_lossy().starts_with(TEMPORARY) && age > Some(ABANDONED_AFTER)
}

impl Store {
    /// All that neither `needs` nor an unfinished run has a use for.
    pub fn garbage(&self, needs: Needs) -> Result<Garbage> {
        let mut search = Search {
            store: self,
            needs,
            registered: HashSet::new(),
            in_progress: HashSet::new(),
            garbage: Garbage::default(),
        };
        search.add_runs()?;
        search.sort_results();
        search.sort_work_and_logs();
        search.find_abandoned_files();
        Ok(search.garbage)
    }

    /// Deletes what of `listed` is still garbage once no run can interfere, and returns the disk space that this freed.
    pub fn collect(&self, listed: &Garbage, needs: impl FnOnce() -> Result<Needs>) -> Result<u64> {
        for folder in [USING, COLLECTING] {
            fs::create_dir_all(self.root.join(folder)).context("cannot write to the cache")?;
        }
        let gate = self.shut_others_out().context("cannot write to the cache")?;
        self.break_abandoned_locks()?;
        let (garbage, listed) = (self.garbage(needs()?)?, listed.paths.iter().collect::<HashSet<_>>());
        let mut freed = 0;
        for path in garbage.paths.iter().filter(|path| listed.contains(path)) {
            ensure!(gate.stands(), "gc was suspended for so long that runs went on; run it again");
            freed += disk_space(path);
            remove_whatever(path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        for job in &garbage.jobs {
            self.index.forget_record(job.key);
        }
        Ok(freed)
    }

    /// A silent run must lose its claims before it loses their folders, or it could store what is left of one.
    fn break_abandoned_locks(&self) -> Result<()> {
        for entry in fs::read_dir(self.root.join(LOCKS))? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let is_run = name.starts_with(RUN_LOCK);
            if path.is_dir() && (is_run || name.parse::<Hash>().is_ok()) {
                Lock::break_if_abandoned(&path)?;
            }
            // A run's lock guards nothing, and is never taken again.
            if is_run {
                let _ = fs::remove_file(lapse_note(&path));
            }
        }
        Ok(())
    }
}
