//! Hashes of files that jobs read from outside the store: imports and plugin code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::index::Stamp;
use super::objects::hash_file;
use super::{Hash, Store};
use crate::formats::files::files_under;

impl Store {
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
