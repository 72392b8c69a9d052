//! Generative models on Burn: their networks, losses, training loop and devices.

mod adam;
mod autodiff;
mod autoregressive;
mod backend;
mod cpu;
mod critic;
mod dataset;
mod devices;
mod domain;
mod family;
mod gan;
mod generator;
#[cfg(feature = "gpu")]
mod gpu;
mod learner;
mod network;
mod noise;
mod operations;
mod paper;
#[cfg(all(test, feature = "gpu"))]
mod parity;
mod penalty;
mod sampling;
mod saved;
mod soap;
mod stack;
mod temperatures;
mod training;
mod transition;
mod vae;

pub use autoregressive::{AUTOREGRESSIVE, Autoregressive, Response, sites_in_step};
pub use dataset::Dataset;
pub use devices::{Hardware, gains_from_gpu, prepare_worker};
pub use domain::Domain;
pub use family::{Family, Preset, Weigher};
pub use gan::{C_GAN, Gan, IMPLICIT_GAN};
pub use sampling::{Request, Samples};
pub use saved::{Card, Trained};
pub use training::{Checkpoint, Course, Material, Reading, Schedule, Supervisor, train};
pub use transition::{Differences, measure_transition};
pub use vae::C_HG_VAE;

/// What the estimates of work are multiplied by for a model that a manifest describes. Narrow networks save little.
pub fn cost_factor(architecture: &serde_json::Value) -> f64 {
    fn bulk<F: Family>(architecture: &serde_json::Value) -> Option<f64> {
        F::from_description(architecture).map(|family| family.bulk())
    }
    let known = [bulk::<Gan>, bulk::<vae::Vae>, bulk::<Autoregressive>].iter().find_map(|bulk| bulk(architecture));
    known.map_or(1.0, |bulk| bulk.max(1.0))
}
