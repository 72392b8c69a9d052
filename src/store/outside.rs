//! Hashes of files that jobs read from outside the store: imports and plugin code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;

use anyhow::{Context, Result};

use super::index::Stamp;
use super::objects::hash_file;
use super::{Hash, Store};
use crate::formats::files::files_under;

/// For each file or folder, the hash of each file at or below it.
pub type OutsideHashes = BTreeMap<PathBuf, BTreeMap<String, Hash>>;

impl Store {
    /// [`Self::hash_outside`] as this process first saw it, so that all its keys come from one state of the files.
    pub fn outside_as_first_seen(&self, path: &Path) -> Result<BTreeMap<String, Hash>> {
        let mut seen = self.seen_outside();
        if !seen.contains_key(path) {
            seen.insert(path.to_owned(), self.hash_outside(path)?);
        }
        Ok(seen[path].clone())
    }

    /// All that this process has seen. Another can take it over, and so derive the same keys.
    pub fn seen_outside(&self) -> MutexGuard<'_, OutsideHashes> {
        self.outside.lock().expect("no code panics while it holds the hashes")
    }

    /// The hash of each file at or below `path`, by its relative name.
    pub fn hash_outside(&self, path: &Path) -> Result<BTreeMap<String, Hash>> {
        let hash = |(name, path): (String, PathBuf)| Ok((name, self.hash_remembered(&path)?));
        files_under(path)
            .and_then(|files| files.into_iter().map(hash).collect())
            .with_context(|| format!("cannot read {}", path.display()))
    }

    fn hash_remembered(&self, path: &Path) -> Result<Hash> {
        let stamp = Stamp::at(path)?;
        if let Some(hash) = self.index.file_hash(&stamp) {
            return Ok(hash);
        }
        let settled = stamp.has_settled();
        let hash = hash_file(path)?.hash;
        if settled && Stamp::at(path)? == stamp {
            self.index.note_file_hash(&stamp, hash);
        }
        Ok(hash)
    }
}
