//! Generative models on Burn: their networks, losses, training loop and devices.

mod autoregressive;
mod backend;
mod dataset;
mod devices;
mod gan;
mod generator;
mod learner;
mod network;
#[cfg(all(test, feature = "gpu"))]
mod parity;
mod sampling;
mod saved;
mod stack;
mod training;
mod transition;
mod vae;

use serde::{Deserialize, Serialize};

pub use autoregressive::Autoregressive;
pub use backend::keep_kernels_in;
pub use dataset::Dataset;
pub use devices::Hardware;
pub use gan::{AuxiliaryData, Gan};
pub use generator::Noise;
pub use sampling::{Samples, draw};
pub use saved::{Card, Model};
pub use training::{Checkpoint, Schedule, Supervisor, train};
pub use transition::measure_transition;
pub use vae::Vae;

use crate::formats::Manifest;
use network::Blueprint;

/// A model family with all that shapes its networks and its loss.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "family", rename_all = "lowercase")]
pub enum Architecture {
    Gan(Gan),
    Vae(Vae),
    Autoregressive(Autoregressive),
}

impl Architecture {
    /// Its networks for a lattice of this side.
    fn blueprints(&self, size: usize) -> Vec<Blueprint> {
        match self {
            Self::Gan(gan) => gan.blueprints(size),
            Self::Vae(vae) => vae.blueprints(size),
            Self::Autoregressive(model) => model.blueprints(),
        }
    }

    /// Adam's two decay rates.
    fn decay_rates(&self) -> [f32; 2] {
        // Momentum makes two adversaries overshoot each other.
        if matches!(self, Self::Gan(_)) { [0.0, 0.99] } else { [0.9, 0.99] }
    }

    /// That of a built-in model.
    pub fn of(manifest: &Manifest) -> Option<Self> {
        Self::deserialize(&manifest.model.as_ref()?.architecture).ok()
    }

    /// The first setting by which weights trained for `parent` would mean something else here, with both its values.
    pub fn conflict_with(&self, parent: &Self) -> Option<String> {
        /// These shape only the loss, and a further training may change them.
        const FREE: [&str; 4] = ["lambda", "gamma", "jitter", "auxiliary_data"];
        let [ours, theirs] = [self, parent].map(|architecture| serde_json::json!(architecture));
        let mut settings = ours.as_object()?.iter().filter(|(name, _)| !FREE.contains(&name.as_str()));
        let (name, value) = settings.find(|&(name, value)| theirs[name] != *value)?;
        Some(format!("its `{name}` is {}, not {}", crate::text::label(&theirs[name]), crate::text::label(value)))
    }
}
