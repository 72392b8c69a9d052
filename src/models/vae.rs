//! The baseline `c-hg-vae`: a conditional VAE on angles, with a Gaussian per site and an energy term.

use std::f32::consts::TAU;

use anyhow::Result;
use burn::backend::Autodiff;
use burn::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backend::ModelBackend;
use super::gan::Design;
use super::generator::{Generator, gaussian, gaussian_surprise};
use super::network::Blueprint;
use super::sampling::{Request, Take, in_batches};
use super::stack::{Activation, Extent, Layer, Output, Padding, Stack};
use super::training::Step;
use super::{Dataset, Family, Preset, Schedule, Trained};
use crate::system::System;

const TRUNK: &str = "encoder.trunk";
const HEAD: &str = "encoder.head";
const USUAL_WIDTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vae {
    /// VAE: channels of the encoder and the decoder.
    #[schemars(range(min = 1, max = 1024))]
    pub width: usize,
    /// VAE: the length of the latent vector.
    #[schemars(range(min = 1, max = 4096))]
    pub latent: usize,
}

pub const C_HG_VAE: Preset<Vae> = Preset {
    name: "c-hg-vae",
    defaults: |_, _| (Vae { width: USUAL_WIDTH, latent: 32 }, Schedule { steps: 5000, batch: 32, learning_rate: 2e-3 }),
    from_energy: None,
};

impl Vae {
    pub(super) fn decoder(&self, size: usize) -> Generator {
        Generator {
            design: Design::Xyexp,
            size,
            width: self.width,
            latent: Some(self.latent),
            periodic: false,
            vectors: false,
            gaussian: true,
        }
    }
}

impl Family for Vae {
    const NAME: &'static str = "vae";
    type Memory = ();

    fn effort(&self, size: usize) -> f64 {
        0.55 * size.pow(2) as f64
    }

    fn bulk(&self) -> f64 {
        (self.width as f64 / USUAL_WIDTH as f64).powi(2)
    }

    fn blueprints(&self, _: &System, size: usize) -> Vec<Blueprint> {
        let layer = |size, outputs| Layer { conditions: 1, ..Layer::convolution(size, outputs) };
        let halving = |size| Layer { stride: 2, padding: Padding::Zeros, ..layer(size, 2 * self.width) };
        let layers = [layer(size, self.width), halving(size), halving(size.div_ceil(2))];
        let trunk = Stack::new(Extent { size, channels: 1 }, layers, Output::Lattice);
        let to_latent = Layer { conditions: 1, ..Layer::dense(2 * self.latent, Activation::None) };
        let head = Stack::new(Extent::vector(trunk.output_count()), [to_latent], Output::Lattice);
        [vec![Blueprint::new(TRUNK, trunk), Blueprint::new(HEAD, head)], self.decoder(size).blueprints()].concat()
    }

    fn step<B: ModelBackend>(&self, data: Dataset, batch: usize, device: &B::Device) -> Step<'_, B, ()> {
        let (size, decoder) = (data.size, self.decoder(data.size));
        let data = data.upload::<B>(false, device);
        Box::new(move |learner, (), rng| {
            let (angles, temperatures) = data.batch(batch, rng);
            let (turns, networks) = (Tensor::<Autodiff<B>, 2>::from_inner(angles / TAU), learner.learning(|_| true));
            let side = temperatures.as_side();
            let encoded = networks.get(HEAD).apply(networks.get(TRUNK).apply(turns.clone(), side.clone()), side);
            let [mean, log_width] = [0, self.latent].map(|first| encoded.clone().narrow(1, first, self.latent));
            let decoded = decoder.decode(&networks, gaussian(mean.clone(), log_width.clone(), rng), &temperatures);

            let divergence =
                ((mean.square() + (log_width.clone() * 2.0).exp() - 1.0) * 0.5 - log_width).sum_dim(1).mean();
            let [mean, log_width] = decoder.split(decoded);
            let reconstruction = gaussian_surprise(turns.clone(), mean.clone(), log_width.clone()).sum_dim(1).mean();
            let energy = (energy(turns, size) - energy(gaussian(mean, log_width, rng), size)).square().mean();
            learner.descend(reconstruction.clone() + divergence.clone() + energy.clone(), networks);
            vec![
                ("reconstruction".into(), reconstruction.inner()),
                ("divergence".into(), divergence.inner()),
                ("energy".into(), energy.inner()),
            ]
        })
    }

    fn sample<B: ModelBackend>(model: &Trained<Self>, request: &Request, device: &B::Device, take: Take) -> Result<()> {
        let (decoder, networks) = (model.family.decoder(request.size), model.networks::<B>(device));
        in_batches(request, take, |temperature, count, rng| decoder.draw(&networks, temperature, count, false, rng))
    }
}

/// The energy per site of each configuration, differentiably.
fn energy<B: Backend>(turns: Tensor<B, 2>, size: usize) -> Tensor<B, 2> {
    let angles = (turns.clone() * TAU).reshape([turns.dims()[0], size, size]);
    let bonds = |dimension: usize| (angles.clone() - angles.clone().roll_dim(1, dimension)).cos();
    -(bonds(1) + bonds(2)).flatten::<2>(1, 2).mean_dim(1)
}
