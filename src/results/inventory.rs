//! The record of what xyexp has written into a results folder.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::owner::{FileId, Owner};
use super::{COMPARISON, hash_of};
use crate::store::Hash;

pub const FILE: &str = ".xyexp-results.json";
/// The place of an experiment's only report: the folder itself.
pub const TOP: &str = "";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// The experiment file whose own folder this is. Runs with `--out` leave it as it is.
    pub owner: Option<Owner>,
    /// Each stage's part by its place: the name of its folder, or [`TOP`].
    pub parts: BTreeMap<String, Part>,
    /// The hashes that each file may have without anybody having edited it: one, or the old and the new while it is
    /// being replaced. The inventory is saved before a file appears and after one goes, so a kill leaves none unlisted.
    pub hashes: BTreeMap<String, Vec<Hash>>,
    /// The text of the comparison, from which a run takes the rows of stages that are not its own.
    pub comparison: String,
}

/// What one stage has in the folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub stage: String,
    /// Unknown for what 0.1.0 wrote.
    pub experiment: Option<FileId>,
    /// The hash of all that its files were made from, once they are all in place.
    pub digest: Option<Hash>,
    pub files: Vec<String>,
}

/// The inventory as 0.1.0 writes it.
#[derive(Deserialize)]
struct PlainList {
    files: Vec<String>,
}

impl Inventory {
    /// Empty if the folder has none that can be read: nothing in it is then xyexp's to replace.
    pub fn read(folder: &Path) -> Self {
        let bytes = fs::read(folder.join(FILE)).unwrap_or_default();
        let mut inventory: Self = serde_json::from_slice(&bytes)
            .or_else(|_| serde_json::from_slice(&bytes).map(|list| Self::from_plain_list(list, folder)))
            .unwrap_or_default();
        inventory.hashes.retain(|name, _| is_inside(name));
        inventory
    }

    /// Without hashes, a file counts as edited if it is newer than the list, which was written last.
    fn from_plain_list(list: PlainList, folder: &Path) -> Self {
        let modified = |name: &str| fs::metadata(folder.join(name)).and_then(|data| data.modified()).ok();
        let mut inventory = Self::default();
        for name in list.files.into_iter().filter(|name| is_inside(name)) {
            let unedited = hash_of(&folder.join(&name)).filter(|_| modified(&name) <= modified(FILE));
            inventory.hashes.insert(name.clone(), unedited.into_iter().collect());
            if name == COMPARISON {
                inventory.comparison = fs::read_to_string(folder.join(name)).unwrap_or_default();
            } else {
                let place = name.split_once('/').map_or(TOP, |(first, _)| first);
                inventory.parts.entry(place.to_owned()).or_default().files.push(name);
            }
        }
        inventory
    }

    /// Replaces the folder's inventory in one step, by way of the folder `staging`.
    pub fn save(&self, folder: &Path, staging: &Path) -> Result<()> {
        let mut file = File::create(staging.join(FILE))?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_data()?;
        Ok(fs::rename(staging.join(FILE), folder.join(FILE))?)
    }

    /// The files that its parts and its comparison consist of.
    pub fn wanted(&self) -> HashSet<String> {
        let comparison = (!self.comparison.is_empty()).then(|| COMPARISON.to_owned());
        self.parts.values().flat_map(|part| &part.files).cloned().chain(comparison).collect()
    }

    /// Whether the last run got to the end of replacing and removing files.
    pub fn is_settled(&self) -> bool {
        let wanted = self.wanted();
        self.hashes.iter().all(|(name, hashes)| hashes.len() == 1 && wanted.contains(name))
    }

    pub fn lists(&self, name: &str) -> bool {
        self.hashes.contains_key(name)
    }

    /// Whether the file `name` is there, and as xyexp wrote it.
    pub fn is_intact(&self, folder: &Path, name: &str) -> bool {
        self.hashes.get(name).is_some_and(|known| hash_of(&folder.join(name)).is_some_and(|hash| known.contains(&hash)))
    }
}

fn is_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}
