//! What one stage tells the next about its configurations or its model, before either has run and after.

use std::sync::Arc;

use anyhow::Result;

use crate::formats::Configurations;
use crate::models::Architecture;
use crate::stage::{Outlook, Sort};

/// A set of configurations.
#[derive(Clone, Default)]
pub struct Outline {
    pub size: usize,
    pub temperatures: Vec<f64>,
    pub samples: usize,
    /// For each temperature, a mark that a repeat of these samples would have too. Empty if unknown.
    pub marks: Vec<String>,
    /// The marks of the data that their model was trained on.
    pub trained_on: Vec<String>,
    pub has_density: bool,
    pub is_weighted: bool,
}

impl Outline {
    /// The outline of stored configurations, whose marks are the fingerprints of their first samples.
    pub fn of(data: &Configurations) -> Result<Self> {
        let first = |index| Ok(fingerprint(&data.read(index, 0..1)?));
        let marks = (0..data.temperatures.len()).map(first).collect::<Result<_>>()?;
        Ok(Self {
            size: data.size(),
            temperatures: data.temperatures.clone(),
            samples: data.samples(),
            marks,
            ..Self::default()
        })
    }

    /// The number of angles.
    pub fn spins(&self) -> f64 {
        self.temperatures.len() as f64 * self.samples as f64 * self.size.pow(2) as f64
    }

    /// The outlook of a job that stores these configurations, at this cost in seconds for each spin.
    pub fn outlook(outline: Option<Self>, seconds_per_spin: f64) -> Outlook {
        let spins = outline.as_ref().map_or(0.0, Self::spins);
        let facts = outline.map(|outline| Arc::new(outline) as _);
        Outlook {
            provides: vec![Sort::Configurations],
            facts,
            bytes: 4 * spins.min(1e18) as u64,
            work: spins * seconds_per_spin,
            ..Outlook::default()
        }
    }

    /// The outlook of a job that reads these configurations and stores a table.
    pub fn table_outlook(outline: Option<&Self>) -> Outlook {
        Outlook {
            provides: vec![Sort::Table],
            work: outline.map_or(0.1, |outline| outline.spins() * 3e-9),
            ..Outlook::default()
        }
    }
}

pub fn fingerprint(configuration: &[f32]) -> String {
    blake3::hash(bytemuck::cast_slice(configuration)).to_hex()[..16].to_owned()
}

/// A model that is still to be trained.
pub struct ModelOutline {
    pub architecture: Architecture,
    /// Unknown when its data come from a plugin.
    pub size: Option<usize>,
    pub temperatures: Vec<f64>,
    pub trained_on: Vec<String>,
}
