//! What is remembered of a finished job, and its form on disk.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::hash::Hash;
use super::recipe::Recipe;
use super::sealed;
use crate::stage::{Asides, Summary};

/// One file of an artifact.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StoredFile {
    pub hash: Hash,
    pub size: u64,
}

/// How a result came about. None of it is in a key, but for the part that a report shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Provenance {
    pub version: String,
    pub device: String,
    /// The cores of the last attempt.
    pub cpus: usize,
    pub host: String,
    pub finished: String,
    /// Summed over the attempts whose work the result holds.
    pub seconds: f64,
    /// The same, each attempt times its cores. Format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub core_seconds: Option<f64>,
    #[serde(flatten)]
    pub asides: Asides,
}

impl Provenance {
    /// A quick job is cheaper to run again than to sync. A power cut cannot make it wrong, since records carry a
    /// checksum and objects are hashed before they are read.
    pub(super) fn is_worth_syncing(&self) -> bool {
        self.seconds > 0.25
    }

    pub fn core_seconds(&self) -> f64 {
        self.core_seconds.unwrap_or(self.seconds * self.cpus as f64)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub key: Hash,
    /// All that the key was hashed from.
    pub recipe: Recipe,
    pub files: BTreeMap<String, StoredFile>,
    pub summary: Summary,
    pub provenance: Provenance,
    /// Worked out once, since keys, the history and the results folder all ask for it. `files` never changes.
    #[serde(skip)]
    pub(super) content: OnceLock<Hash>,
}

impl Record {
    /// The hash of the artifact's content, which is what later keys see of it.
    pub fn content(&self) -> Hash {
        *self.content.get_or_init(|| Hash::of(&self.files))
    }

    /// The name of its job's kind.
    pub fn kind(&self) -> &str {
        &self.recipe.kind
    }

    pub(super) fn encode(&self) -> serde_json::Result<Vec<u8>> {
        sealed::encode(self)
    }

    pub(super) fn decode(bytes: &[u8], key: Hash) -> Option<Self> {
        let record: Self = sealed::decode(bytes)?;
        // Names become paths when an artifact is copied out.
        let inside = |name: &String| {
            std::path::Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)))
        };
        (record.key == key && record.files.keys().all(inside)).then_some(record)
    }
}
