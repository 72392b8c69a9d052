//! Turning a job's folder into a record.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::objects::hash_file;
use super::{Claim, Provenance, Recipe, Record};
use crate::formats::files::files_under;
use crate::stage::{SUMMARY, Summary, summary};

impl Claim<'_> {
    /// Stores the output as the result of the claimed key.
    pub fn commit(&self, recipe: Recipe, provenance: Provenance, replace: bool) -> Result<Arc<Record>> {
        let sync = provenance.is_worth_syncing();
        let summary = read_summary(&self.output().join(SUMMARY))?;
        let (mut files, mut paths) = (BTreeMap::new(), Vec::new());
        for (name, path) in files_under(&self.output())? {
            let path = self.own_copy(path, paths.len())?;
            if sync {
                File::open(&path)?.sync_all()?;
            }
            files.insert(name, hash_file(&path)?);
            paths.push(path);
        }
        let _gc = self.store.hold_off_gc();
        // The files were listed and hashed before this, and so are whole. If the claim is lost later,
        // they can only vanish, which fails the move.
        self.check()?;
        // From here on files leave the folder, so it can no longer be resumed.
        self.remove_checkpoint()?;
        for (file, path) in files.values().zip(&paths) {
            self.store.adopt(path, file)?;
        }
        let record = Record { key: self.key, recipe, files, summary, provenance, content: OnceLock::new() };
        self.store.write_record(record, replace, sync)
    }

    /// A file that is, or is reached through, a link has another owner: it is copied, never moved.
    fn own_copy(&self, path: PathBuf, number: usize) -> Result<PathBuf> {
        let output = self.output();
        let mut route = path.ancestors().take_while(|step| *step != output);
        if fs::metadata(&path)?.nlink() == 1 && !route.any(Path::is_symlink) {
            return Ok(path);
        }
        let copy = self.scratch().join(format!("linked-{number}"));
        fs::copy(&path, &copy)?;
        Ok(copy)
    }
}

/// The numbers that are known.
fn read_summary(path: &Path) -> Result<Summary> {
    Ok(summary::read(path)?.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}
