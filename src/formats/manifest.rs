//! What is known of a set of configurations or of a model. It travels with them from stage to stage.
//!
//! A kind's `check` predicts the manifest from those of its inputs. When the job runs, the same `check` sees the stored
//! manifests, and its answer is stored in turn. A manifest holds no keys, times or code hashes, so a job that is run
//! again and gives the same bytes makes nothing after it stale.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ANGLES, Configurations, LOG_DENSITY, LOG_WEIGHT, position_of};
use crate::system::System;

/// The manifest's file.
pub const MANIFEST: &str = "xyexp-manifest.json";
/// What a built-in model says of itself, beside its weights.
pub(crate) const MODEL_CARD: &str = "model.json";

/// A set of configurations, a model, or the configurations that a table was measured on.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// The spin system.
    pub system: System,
    /// The side of the lattice.
    pub size: usize,
    /// The temperatures in the order of the file; for a model, all that it and its parents were trained at.
    pub temperatures: Arc<[f64]>,
    /// The number of samples at each temperature; none for a model.
    pub samples: usize,
    /// Whether the samples, or those of the model, come with their log density.
    pub density: bool,
    /// Whether the samples come with log weights.
    pub weights: bool,
    /// Where the configurations come from.
    pub source: Source,
    /// What the model, or the model behind the samples, has seen.
    pub lineage: Lineage,
    /// For a model, which one it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelIdentity>,
}

/// Where configurations come from.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// Our own Monte Carlo. Two sets with the same text here hold the same samples wherever size and T agree.
    MonteCarlo(String),
    /// A user's file.
    Import {
        /// Whether it claims to be in equilibrium at its temperatures.
        equilibrium: bool,
    },
    /// A model's own draws, at every temperature between the two that are given with it.
    Energy,
    /// A model, a plugin, or work on other configurations.
    #[default]
    Derived,
}

/// What a model has seen, its parents included.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// The open interval of temperatures that its training left out.
    pub exclude: Option<[f64; 2]>,
    /// Its training data.
    pub trained_on: Vec<TrainingData>,
    /// For configurations: the Monte Carlo samples or imports that they were made from, other than by a model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub made_from: Vec<TrainingData>,
}

/// The part of a set of configurations that a model was trained on, or that others were made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TrainingData {
    /// Where the set comes from.
    pub source: Source,
    /// The temperatures that were used.
    pub temperatures: Arc<[f64]>,
}

/// Which model some weights belong to.
#[derive(Clone, Serialize, Deserialize)]
pub struct ModelIdentity {
    /// What `model:` said.
    pub name: String,
    /// The parameters that shape it.
    pub architecture: Value,
}

impl Source {
    /// Whether two sets of one size are known to hold the same samples at any temperature that they share.
    pub fn repeats(&self, other: &Self) -> bool {
        matches!(self, Self::MonteCarlo(_)) && self == other
    }
}

impl Lineage {
    /// The lineage of what is made from these configurations or models.
    pub fn after<'a>(inputs: impl IntoIterator<Item = &'a Manifest>) -> Self {
        fn add(list: &mut Vec<TrainingData>, more: impl IntoIterator<Item = TrainingData>) {
            for data in more {
                if !list.contains(&data) {
                    list.push(data);
                }
            }
        }
        let mut lineage = Self::default();
        for input in inputs {
            lineage.exclude = lineage.exclude.or(input.lineage.exclude);
            add(&mut lineage.trained_on, input.lineage.trained_on.iter().cloned());
            add(&mut lineage.made_from, input.origins().filter(|data| data.source != Source::Derived));
        }
        lineage
    }

    /// Whether the model is known to have been trained on the samples of `source` at this temperature.
    pub fn has_seen(&self, source: &Source, temperature: f64) -> bool {
        let mut same_source = self.trained_on.iter().filter(|data| data.source.repeats(source));
        same_source.any(|data| position_of(temperature, &data.temperatures).is_some())
    }
}

fn read_json<T: DeserializeOwned>(files: &BTreeMap<String, PathBuf>, name: &str) -> Result<Option<T>> {
    let Some(path) = files.get(name) else { return Ok(None) };
    serde_json::from_slice(&fs::read(path)?).with_context(|| format!("cannot read {name}"))
}

impl Manifest {
    /// The manifest of a stored result, whose files are given by name. The files are the truth: whatever they show of
    /// themselves is taken from them, so a result needs no manifest of its own to be read.
    pub fn stored(files: &BTreeMap<String, PathBuf>) -> Result<Option<Self>> {
        let written: Option<Self> = read_json(files, MANIFEST)?;
        // A plugin may keep configurations among the files of its model.
        if !files.contains_key(ANGLES) || written.as_ref().is_some_and(|manifest| manifest.model.is_some()) {
            return Ok(written.or_else(|| Self::of_model_card(files)));
        }
        written.unwrap_or_default().shown_by(files).map(Some)
    }

    /// The same, with all that the configurations among `files` show of themselves.
    pub(crate) fn shown_by(self, files: &BTreeMap<String, PathBuf>) -> Result<Self> {
        let data = Configurations::open(files)?;
        Ok(Self {
            size: data.size(),
            samples: data.samples(),
            temperatures: data.temperatures.into(),
            density: files.contains_key(LOG_DENSITY),
            weights: files.contains_key(LOG_WEIGHT),
            ..self
        })
    }

    /// For a built-in model that a plugin hands on with only its card and its weights.
    fn of_model_card(files: &BTreeMap<String, PathBuf>) -> Option<Self> {
        #[derive(Deserialize)]
        struct Card {
            model: String,
            #[serde(default)]
            system: System,
            size: usize,
            architecture: Value,
            temperatures: Arc<[f64]>,
            exclude: Option<[f64; 2]>,
        }
        let Card { model, system, size, architecture, temperatures, exclude } = read_json(files, MODEL_CARD).ok()??;
        let (lineage, model) = (Lineage { exclude, ..Lineage::default() }, ModelIdentity { name: model, architecture });
        Some(Self { system, size, temperatures, lineage, model: Some(model), ..Self::default() })
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        // A plugin may have left a link of this name, which must not be written through.
        let _ = fs::remove_file(folder.join(MANIFEST));
        Ok(fs::write(folder.join(MANIFEST), serde_json::to_vec_pretty(self)?)?)
    }

    /// These configurations themselves, and all that they were made from.
    pub fn origins(&self) -> impl Iterator<Item = TrainingData> {
        let own = TrainingData { source: self.source.clone(), temperatures: self.temperatures.clone() };
        [own].into_iter().chain(self.lineage.made_from.iter().cloned())
    }

    /// The number of angles.
    pub fn spins(&self) -> f64 {
        self.temperatures.len() as f64 * self.samples as f64 * self.size.pow(2) as f64
    }
}
