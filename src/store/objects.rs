//! Files named by their hash: putting them in, and handing them out only when they are whole.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::index::Stamp;
use super::record::StoredFile;
use super::{Hash, OBJECTS, Record, Store, create_parent};

/// A stored file was not what its name says. It has been evicted, so its job is stale again.
#[derive(Debug, thiserror::Error)]
#[error("a stored file was damaged or missing; `xyexp run` will compute it again")]
pub struct Damaged;

pub fn hash_file(path: &Path) -> std::io::Result<StoredFile> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(File::open(path)?)?;
    Ok(StoredFile { hash: Hash(hasher.finalize()), size: hasher.count() })
}

impl Store {
    pub(super) fn object_path(&self, hash: Hash) -> PathBuf {
        self.path_in(OBJECTS, hash, "")
    }

    /// The path of an object, once its content has been checked against its name.
    pub(super) fn verified_path(&self, file: &StoredFile) -> Result<PathBuf> {
        let path = self.object_path(file.hash);
        let stamp = Stamp::at(&path).map_err(|_| Damaged)?;
        let verified = || self.verified.lock().expect("no code panics while it holds the set");
        if !verified().contains(&stamp) {
            if hash_file(&path)?.hash != file.hash {
                let _ = fs::remove_file(&path);
                return Err(Damaged.into());
            }
            verified().insert(stamp);
        }
        Ok(path)
    }

    /// The paths of a record's files, each checked; fails with [`Damaged`].
    pub fn files(&self, record: &Record) -> Result<BTreeMap<String, PathBuf>> {
        record.files.iter().map(|(name, file)| Ok((name.clone(), self.verified_path(file)?))).collect()
    }

    /// The path of one of a record's files, checked; fails with [`Damaged`].
    pub fn file(&self, record: &Record, name: &str) -> Result<PathBuf> {
        self.verified_path(&record.files[name])
    }

    /// Moves the file at `path` into the store, unless a whole copy is there.
    pub(super) fn adopt(&self, path: &Path, file: &StoredFile) -> Result<()> {
        if self.verified_path(file).is_err() {
            let object = self.object_path(file.hash);
            fs::set_permissions(path, Permissions::from_mode(fs::metadata(path)?.permissions().mode() & 0o444))?;
            // Its folder is nearly always there, so that is not checked first.
            fs::rename(path, &object).or_else(|_| create_parent(&object).and_then(|()| fs::rename(path, &object)))?;
        }
        Ok(())
    }
}
