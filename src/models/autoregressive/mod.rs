//! A sampler with a known density: each spin is drawn given those before it, coarse to fine.
//!
//! [`order`] says which spins a site sees, [`stencil`] what the network makes of them, and [`law`] how the spin is
//! drawn. [`density`] puts these together. It learns from data by [`likelihood`], or by [`from_energy`].

mod block;
mod bond;
mod density;
mod from_energy;
#[cfg(feature = "gpu")]
mod gpu;
mod lattice;
mod law;
mod likelihood;
mod order;
mod pool;
mod residuals;
mod sampler;
mod shards;
mod spin_waves;
mod stencil;
#[cfg(test)]
mod tests;
mod tile;

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backend::ModelBackend;
use super::learner::Learner;
use super::network::Blueprint;
use super::operations::Operations;
use super::sampling::{Request, Take};
use super::soap::Soap;
use super::stack::{Activation, Extent, Layer, Output, Stack};
use super::training::Step;
use super::{Dataset, Domain, Family, Preset, Schedule, Trained, Weigher};
use crate::stage::Device;
use crate::system::System;
use bond::Bond;
pub use density::DensityBackend;
pub use from_energy::sites_in_step;
use pool::Pool;
pub use sampler::Response;
use stencil::Stencil;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Autoregressive {
    /// Autoregressive: units in each layer.
    #[schemars(range(min = 1, max = 1024))]
    pub width: usize,
    /// Autoregressive: hidden layers.
    #[schemars(range(min = 1, max = 16))]
    pub layers: usize,
}

const NETWORK: Autoregressive = Autoregressive { width: 64, layers: 4 };

pub const AUTOREGRESSIVE: Preset<Autoregressive> = Preset {
    name: "autoregressive",
    defaults: |_, _| (NETWORK, Schedule { steps: 8000, batch: 32, learning_rate: 1e-3 }),
    from_energy: Some(|domain| (NETWORK, from_energy::default_schedule(domain))),
};

/// All that shapes the conditionals of one system, at any size.
pub struct Conditionals {
    bond: Bond,
    stencil: Stencil,
    stack: Arc<Stack>,
}

impl Autoregressive {
    fn conditionals(&self, system: &System) -> Conditionals {
        let bond = Bond::of(system);
        let stencil = Stencil::new(&bond);
        let hidden = |index| Layer { skip: index > 0, ..Layer::dense(2 * self.width, Activation::Gated) };
        let layers = (0..self.layers).map(hidden).chain([Layer::dense(stencil.outputs, Activation::None)]);
        let stack = Stack::new(Extent::vector(stencil.inputs()), layers, Output::Lattice);
        Conditionals { bond, stencil, stack }
    }
}

/// What training carries from step to step besides the weights.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    optimiser: Soap,
    /// Its own samples, when it learns from the energy.
    pools: Vec<Pool>,
}

impl Memory {
    fn descend<B: Operations>(&mut self, learner: &mut Learner<B>, model: &Conditionals, gradient: &[f32]) {
        learner.step_against(self.optimiser.direction(&model.stack, gradient));
    }
}

impl Family for Autoregressive {
    const NAME: &'static str = "autoregressive";
    const DENSITY: bool = true;
    const ANY_SYSTEM: bool = true;
    const ANY_SIZE: bool = true;
    type Memory = Memory;

    fn effort(&self, size: usize) -> f64 {
        2.0 * (size.pow(2) / 2).min(likelihood::MOST_SITES) as f64
    }

    fn bulk(&self) -> f64 {
        (self.layers * self.width.pow(2)) as f64 / (NETWORK.layers * NETWORK.width.pow(2)) as f64
    }

    fn blueprints(&self, system: &System, _: usize) -> Vec<Blueprint> {
        vec![Blueprint { starts_at_zero: true, ..Blueprint::new("couplings", self.conditionals(system).stack) }]
    }

    fn step<B: ModelBackend>(&self, data: Dataset, batch: usize, _: &B::Device) -> Step<'_, B, Memory> {
        likelihood::step(self.conditionals(&data.system), data, batch)
    }

    fn step_from_energy<B: ModelBackend>(&self, domain: Domain, batch: usize) -> Option<Step<'_, B, Memory>> {
        Some(from_energy::step(self.conditionals(&domain.system), domain, batch))
    }

    fn sample<B: ModelBackend>(model: &Trained<Self>, request: &Request, device: &B::Device, take: Take) -> Result<()> {
        sampler::Sampler::new::<B>(model, request.size, device).sample(request, take)
    }

    fn log_weights(model: &Trained<Self>, size: usize, device: Device) -> Result<Option<Weigher>> {
        let sampler = sampler::Sampler::on(model, size, device)?;
        Ok(Some(Box::new(move |angles, temperature| sampler.log_weights(angles, temperature))))
    }
}
