//! All that a job is handed. Its key is the hash of this, as JSON.
//!
//! So every name and the order of every field here are part of all keys. Fields stand in alphabetical order, and
//! whoever fills in a [`Value`] sorts its maps.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hash::Hash;

/// `Input` is what stands for the jobs behind one input.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe<Input = InputContent> {
    /// For a job that surveys the experiment: its description.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experiment: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Hash>,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, Input>,
    pub kind: String,
    /// For each file or folder that it reads from outside the store, the hash of each file by its relative name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outside: BTreeMap<String, BTreeMap<String, Hash>>,
    /// The parameters that have an effect.
    pub params: Value,
    /// The kind's version.
    pub version: u32,
}

impl<Input: Serialize> Recipe<Input> {
    pub fn hash(&self) -> Hash {
        Hash::of(self)
    }
}

/// The results behind one input.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum InputContent {
    One(Hash),
    Gathered(Vec<GatheredJob>),
}

/// One result in a gathered input.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct GatheredJob {
    /// Its labels on the gathered axes.
    pub axes: BTreeMap<String, String>,
    pub content: Hash,
    /// Only a job that surveys the experiment is told the stage, and what the result cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// A list that is only hashed and compared. Records of earlier versions have other items in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub took: Option<Value>,
}
