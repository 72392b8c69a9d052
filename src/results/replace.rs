//! Moves new files into a results folder and old ones out, without harm to anybody else's and safe against a kill.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::inventory::Inventory;
use super::{ELSEWHERE, hash_of};
use crate::store::Hash;

const STAGING: &str = ".xyexp-staging";
/// No run takes this long to publish.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Creates `folder`, and holds it against other runs where the file system has locks.
pub fn lock(folder: &Path) -> Result<Option<File>> {
    fs::create_dir_all(folder)?;
    let handle = File::open(folder)?;
    Ok(handle.lock().is_ok().then_some(handle))
}

pub fn not_ours(path: &Path) -> String {
    format!("{} is in the way, and xyexp has no record of writing it", path.display())
}

/// A file of xyexp's that somebody had edited, and the name under which it is kept.
pub struct SetAside {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// A hidden folder within the results folder, in which one run prepares its files.
pub struct Staging<'a> {
    folder: &'a Path,
    own: TempDir,
}

impl<'a> Staging<'a> {
    /// Also clears away what killed runs have left. A lock may hold on this host only, and so vouches for no other.
    pub fn create(folder: &'a Path, is_locked: bool) -> Result<Self> {
        let prefix = format!("{STAGING}-{}.", rustix::system::uname().nodename().to_string_lossy());
        for entry in fs::read_dir(folder)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let age = entry.metadata().and_then(|data| data.modified()).ok().and_then(|time| time.elapsed().ok());
            if name.starts_with(STAGING) && ((is_locked && name.starts_with(&prefix)) || age > Some(ABANDONED_AFTER)) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(Self { folder, own: tempfile::Builder::new().prefix(&prefix).tempdir_in(folder)? })
    }

    pub fn path(&self) -> &Path {
        self.own.path()
    }

    /// Moves the files `staged` in, removes those that `next` has no more, and makes `next` the inventory.
    pub fn move_in(self, staged: &[String], mut next: Inventory) -> Result<Vec<SetAside>> {
        let mut arriving = BTreeMap::new();
        for name in staged {
            let hash = hash_of(&self.path().join(name)).with_context(|| format!("cannot read the new {name}"))?;
            arriving.insert(name.clone(), hash);
        }
        // Read again: without locks, another run may have published meanwhile.
        let earlier = Inventory::read(self.folder);
        for (name, hash) in &arriving {
            if let Some(path) = self.obstacle(name, *hash, &earlier) {
                bail!("{}; {ELSEWHERE}. The jobs' results are in the cache", not_ours(&path));
            }
        }
        let wanted = next.wanted();
        let meanwhile = while_replacing(&earlier, &next, &arriving);
        meanwhile.save(self.folder, self.path())?;

        let mut set_aside = Vec::new();
        for name in earlier.hashes.keys().filter(|name| !wanted.contains(name.as_str())) {
            set_aside.extend(self.keep_if_edited(name, &meanwhile)?);
            self.remove(name)?;
        }
        for name in arriving.keys() {
            set_aside.extend(self.keep_if_edited(name, &meanwhile)?);
            let path = self.folder.join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(self.path().join(name), &path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        next.hashes.retain(|name, _| wanted.contains(name.as_str()));
        next.hashes.extend(arriving.into_iter().map(|(name, hash)| (name, vec![hash])));
        next.save(self.folder, self.path())?;
        Ok(set_aside)
    }

    /// Somebody else's file that stands where `name` or one of its folders must go. The very same bytes are no loss.
    fn obstacle(&self, name: &str, hash: Hash, inventory: &Inventory) -> Option<PathBuf> {
        let steps = Path::new(name).ancestors().filter_map(Path::to_str).filter(|step| !step.is_empty());
        steps.filter(|step| !inventory.lists(step)).find_map(|step| {
            let path = self.folder.join(step);
            path.symlink_metadata().ok()?;
            let is_harmless = if step == name { hash_of(&path) == Some(hash) } else { path.is_dir() };
            (!is_harmless).then_some(path)
        })
    }

    /// Renames an edited `figure.svg` to `figure.edited.svg`, or `figure.edited-2.svg` if that is taken.
    fn keep_if_edited(&self, name: &str, inventory: &Inventory) -> Result<Option<SetAside>> {
        let from = self.folder.join(name);
        if from.symlink_metadata().is_err() || inventory.is_intact(self.folder, name) {
            return Ok(None);
        }
        let ending = from.extension().map(|ending| format!(".{}", ending.display())).unwrap_or_default();
        let (mut to, mut number) = (from.with_extension(format!("edited{ending}")), 1);
        while to.symlink_metadata().is_ok() {
            number += 1;
            to = from.with_extension(format!("edited-{number}{ending}"));
        }
        fs::rename(&from, &to).with_context(|| format!("cannot rename {}", from.display()))?;
        Ok(Some(SetAside { from, to }))
    }

    /// Removes a file, and the folders that it leaves empty.
    fn remove(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if path.symlink_metadata().is_ok() {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        for parent in Path::new(name).ancestors().skip(1).filter(|parent| parent.file_name().is_some()) {
            let _ = fs::remove_dir(self.folder.join(parent));
        }
        Ok(())
    }
}

/// The inventory that is true at every moment of the move: it knows the old files and the new, and calls no part
/// current that is changing.
fn while_replacing(earlier: &Inventory, next: &Inventory, arriving: &BTreeMap<String, Hash>) -> Inventory {
    let mut meanwhile = Inventory { hashes: earlier.hashes.clone(), ..next.clone() };
    for (name, hash) in arriving {
        meanwhile.hashes.entry(name.clone()).or_default().push(*hash);
    }
    for part in meanwhile.parts.values_mut().filter(|part| part.files.iter().any(|name| arriving.contains_key(name))) {
        part.digest = None;
    }
    meanwhile
}
