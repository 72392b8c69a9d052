//! The GAN's two critics: the discriminator, which is told T, and the auxiliary network, which guesses it.

use std::f32::consts::TAU;

use burn::prelude::*;
use rand::RngExt;

use super::gan::{Design, Gan};
use super::generator::conditions;
use super::network::{Blueprint, Networks};
use super::paper;
use super::stack::{Activation, Extent, Layer, Output, Padding, Side, Stack, StackBackend, rows};
use crate::random::Stream;
use crate::simd::normals;

pub struct Critic {
    /// The names of the network that reads a lattice, and of the dense one that follows it.
    trunk: &'static str,
    head: &'static str,
    is_told_temperature: bool,
    outputs: usize,
}

pub const DISCRIMINATOR: Critic =
    Critic { trunk: "discriminator.trunk", head: "discriminator.head", is_told_temperature: true, outputs: 1 };
pub const AUXILIARY: Critic =
    Critic { trunk: "auxiliary.trunk", head: "auxiliary.head", is_told_temperature: false, outputs: 2 };

impl Critic {
    /// `pace` is its learning rate as a multiple of the generator's.
    pub fn blueprints(&self, gan: &Gan, input: Extent, pace: f64) -> [Blueprint; 2] {
        let (padding, width) = (Padding::periodic_if(gan.periodic), gan.discriminator_width);
        let (trunk, head) = match gan.networks {
            Design::Paper => {
                let trunk = paper::trunk(input, width, padding, self.is_told_temperature);
                (trunk.clone(), paper::head(trunk.output_count(), gan.head_width, self.outputs))
            }
            Design::Xyexp => {
                let (size, conditions) = (input.size, self.is_told_temperature.into());
                let layer = |size, outputs| Layer { padding, conditions, ..Layer::convolution(size, outputs) };
                let halving = |size| Layer { stride: 2, ..layer(size, 2 * width) };
                let first = Layer { activation: Activation::LeakyAndSquare, ..layer(size, width) };
                let trunk = Stack::new(input, [first, halving(size), halving(size.div_ceil(2))], Output::Means);
                let hidden = Layer { conditions, ..Layer::dense(gan.head_width, Activation::LeakyAndSquare) };
                let pooled = Extent::vector(trunk.output_count() + usize::from(gan.vectors));
                (trunk, Stack::new(pooled, [hidden, Layer::dense(self.outputs, Activation::None)], Output::Lattice))
            }
        };
        // Adam moves every weight alike, so a dense layer over a whole large lattice would saturate at once.
        let head_pace = match gan.networks {
            Design::Paper => pace * (paper::FLAT_AT_SMALLEST as f64 / head.input.len() as f64).sqrt().min(1.0),
            Design::Xyexp => pace,
        };
        [(self.trunk, trunk, pace), (self.head, head, head_pace)].map(|(name, stack, pace)| Blueprint {
            pace,
            averaged: false,
            ..Blueprint::new(name, stack)
        })
    }

    /// Its output for each configuration. `temperatures` is empty unless it is told them.
    ///
    /// Aligned data have no magnetisation along y at all, which would tell them from any generated sample. So with
    /// `jitter`, each configuration is first turned at random.
    pub fn judge<B: StackBackend>(
        &self,
        gan: &Gan,
        networks: &Networks<B>,
        mut spins: Tensor<B, 2>,
        temperatures: &[f32],
        rng: &mut Stream,
    ) -> Tensor<B, 2> {
        let (trunk, head, [samples, _]) = (networks.get(self.trunk), networks.get(self.head), spins.dims());
        let (size, mut side) = (trunk.stack.input.size, Side::default());
        if gan.jitter > 0.0 {
            let turns = normals(rng, samples).into_iter().map(|normal| normal * gan.jitter as f32).collect();
            if gan.vectors {
                side.turns = turns;
            } else {
                spins = spins + rows(turns, samples, &networks.device()) / TAU;
            }
        }
        if gan.networks == Design::Paper {
            side.noise = paper::temperature_channel(temperatures, size);
            return head.apply(trunk.apply(spins, side), Side::default());
        }

        let conditions = conditions(temperatures);
        side.conditions = conditions.clone();
        if gan.periodic {
            side.shift = [0; 2].map(|_| rng.random_range(0..size));
        }
        let mut means = trunk.apply(spins, side);
        if gan.vectors {
            // The logit of the mean spin's length varies alike at all T. Without it, hot samples spread too little in m.
            let length = (means.clone().narrow(1, 0, 2).square().sum_dim(1) + 1e-6).sqrt();
            means = Tensor::cat(vec![means, ((length.clone() + 0.01) / (-length + 1.01)).log()], 1);
        }
        head.apply(means, Side { conditions, ..Side::default() })
    }
}
