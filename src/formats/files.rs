//! Plain folders of files: listing them, and copying out of the store.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// What interpreters, editors and file managers leave beside code.
fn is_litter(name: &str) -> bool {
    ["__pycache__", ".git", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".ipynb_checkpoints", ".DS_Store"]
        .contains(&name)
        || name.ends_with('~')
        || (name.starts_with('.') && name.ends_with(".swp"))
}

/// The files below `folder` by their relative names, without litter. Links are followed.
pub fn files_under(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let walk = |follows_links| -> Result<Vec<_>, walkdir::Error> {
        let entries = WalkDir::new(folder).follow_links(follows_links).into_iter();
        entries.filter_entry(|entry| entry.depth() == 0 || !is_litter(&entry.file_name().to_string_lossy())).collect()
    };
    // To follow links safely, the walk opens every folder up to the root. That is much of a tiny job's cost.
    let mut entries = walk(false)?;
    if entries.iter().any(|entry| entry.path_is_symlink() || entry.file_type().is_symlink()) {
        entries = walk(true)?;
    }
    let mut files = BTreeMap::new();
    for entry in entries {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder)?;
            let name = name.to_str().with_context(|| format!("the file name {} is not Unicode", name.display()))?;
            files.insert(name.to_owned(), entry.into_path());
        }
    }
    Ok(files)
}

/// Where a file of [`files_under`] lies, given its name. A single file has no name relative to itself.
pub fn path_under(folder: &Path, name: &str) -> PathBuf {
    if name.is_empty() { folder.to_owned() } else { folder.join(name) }
}

/// The last `most` bytes of a file, but nothing before `start`.
pub fn end_of(path: &Path, most: u64, start: u64) -> std::io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most).max(start)))?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Copies a file so that its user can change the copy. It appears whole or not at all.
pub fn copy_out(from: &Path, to: &Path) -> Result<()> {
    let copy = || -> std::io::Result<()> {
        let (mut source, folder) = (File::open(from)?, to.parent().unwrap_or(Path::new(".")));
        fs::create_dir_all(folder)?;
        let mode = Permissions::from_mode(0o666 | (source.metadata()?.permissions().mode() & 0o111));
        let mut copy = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        std::io::copy(&mut source, copy.as_file_mut())?;
        copy.persist(to)?;
        Ok(())
    };
    copy().with_context(|| format!("cannot write {}", to.display()))
}
