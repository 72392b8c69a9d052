//! The GAN's two critics: the discriminator, which is told T, and the auxiliary network, which guesses it.

use std::f32::consts::TAU;

use burn::prelude::*;
use rand::RngExt;

use super::gan::{Design, Gan};
use super::network::{Blueprint, Networks};
use super::noise::Normals;
use super::operations::{NetworkBackend, Operations};
use super::paper;
use super::stack::{Activation, Extent, Layer, Output, Padding, Side, Stack};
use super::temperatures::Temperatures;
use crate::random::Stream;

pub struct Critic {
    /// The names of the network that reads a lattice, and of the dense one that follows it.
    trunk: &'static str,
    head: &'static str,
    is_told_temperature: bool,
    outputs: usize,
}

/// It gives the logit that a configuration is real at its temperature.
pub const DISCRIMINATOR: Critic =
    Critic { trunk: "discriminator.trunk", head: "discriminator.head", is_told_temperature: true, outputs: 1 };
/// It gives the mean, less a constant, and the log width of a Gaussian over the temperature.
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

    /// Its output for each configuration. Only the discriminator is given `temperatures`.
    ///
    /// Aligned data have no magnetisation along y at all, which would tell them from any generated sample. So with
    /// `jitter`, each configuration is first turned at random.
    pub fn judge<B: NetworkBackend>(
        &self,
        gan: &Gan,
        networks: &Networks<B>,
        mut spins: Tensor<B, 2>,
        temperatures: Option<&Temperatures<B::Plain>>,
        rng: &mut Stream,
    ) -> Tensor<B, 2> {
        let (trunk, head, [samples, _]) = (networks.get(self.trunk), networks.get(self.head), spins.dims());
        let (size, mut side) = (trunk.stack.input.size, Side::default());
        if gan.jitter > 0.0 {
            let turns = Normals { width: gan.jitter as f32, ..Normals::draw(rng, samples, 1) };
            let turns = B::Plain::normals(turns, None, &networks.device());
            if gan.vectors {
                side.turns = Some(turns);
            } else {
                spins = spins + B::constant(turns / TAU);
            }
        }
        if gan.networks == Design::Paper {
            side.noise = temperatures.map(|temperatures| temperatures.channel(size));
            return head.apply(trunk.apply(spins, side), Side::default());
        }

        let told = temperatures.map(Temperatures::as_side).unwrap_or_default();
        side.conditions = told.conditions.clone();
        if gan.periodic {
            side.shift = [0; 2].map(|_| rng.random_range(0..size));
        }
        let means = trunk.apply(spins, side);
        head.apply(if gan.vectors { B::append_order_logit(means) } else { means }, told)
    }
}
