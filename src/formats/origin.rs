//! `origin.json`: what is known of the model behind a result. It travels from stage to stage.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const ORIGIN: &str = "origin.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The open interval of temperatures that the model's training left out.
    pub exclude: Option<[f64; 2]>,
    /// A fingerprint of its training data at each temperature.
    pub trained_on: Vec<String>,
}

impl Origin {
    /// The origin among `files`, a map from name to path, if there is one.
    pub fn read(files: &BTreeMap<String, PathBuf>) -> Result<Option<Self>> {
        let read = |path| serde_json::from_slice(&fs::read(path)?).with_context(|| format!("cannot read {ORIGIN}"));
        files.get(ORIGIN).map(read).transpose()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        Ok(fs::write(folder.join(ORIGIN), serde_json::to_vec_pretty(self)?)?)
    }

    /// Copies the origin among `files`, if there is one, into `folder`.
    pub fn pass_on(files: &BTreeMap<String, PathBuf>, folder: &Path) -> Result<()> {
        Self::read(files)?.map_or(Ok(()), |origin| origin.write(folder))
    }
}
