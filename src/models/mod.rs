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

    /// Whether weights trained for `other` mean the same here.
    pub fn can_start_from(&self, other: &Self, size: usize) -> bool {
        let shapes = |architecture: &Self| -> Vec<_> {
            architecture
                .blueprints(size)
                .iter()
                .map(|blueprint| (blueprint.name, blueprint.stack.weight_count()))
                .collect()
        };
        shapes(self) == shapes(other)
    }
}
