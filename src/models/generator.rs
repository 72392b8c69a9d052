//! From noise and a temperature to a lattice: the GAN's generator and the VAE's decoder.

use std::f32::consts::TAU;
use std::sync::Arc;

use burn::prelude::*;
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::dataset::wrapped;
use super::gan::Design;
use super::network::{Blueprint, Networks};
use super::noise::Normals;
use super::operations::{NetworkBackend, Operations, values};
use super::paper;
use super::stack::{Activation, Extent, Layer, Output, Padding, Side, Stack};
use super::temperatures::Temperatures;
use crate::random::Stream;

const SEED: &str = "generator.seed";
const BODY: &str = "generator.body";
const NOISE_CHANNELS: usize = 4;

/// Where a generator's randomness enters.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Noise {
    Vector,
    Lattice,
}

pub fn is_generator(name: &str) -> bool {
    [SEED, BODY].contains(&name)
}

/// A generator's shape.
pub struct Generator {
    pub design: Design,
    pub size: usize,
    pub width: usize,
    /// The length of the noise vector, or none for fresh noise at every scale.
    pub latent: Option<usize>,
    pub periodic: bool,
    /// Whether a site is a unit vector, or an angle in turns.
    pub vectors: bool,
    /// Whether it gives the mean and log width of a Gaussian for each value.
    pub gaussian: bool,
}

impl Generator {
    pub fn channels(&self) -> usize {
        if self.vectors { 2 } else { 1 }
    }

    fn outputs(&self) -> usize {
        self.channels() * if self.gaussian { 2 } else { 1 }
    }

    fn output(&self) -> Output {
        if self.vectors && !self.gaussian { Output::UnitVectors } else { Output::Lattice }
    }

    fn body(&self, stack: Arc<Stack>) -> Blueprint {
        // Spins start along x, and widths small.
        let mean: &[f32] = if self.vectors { &[1.0, 0.0] } else { &[0.0] };
        let last_bias = mean.iter().copied().chain(std::iter::repeat(-2.0)).take(self.outputs()).collect();
        Blueprint { last_bias, ..Blueprint::new(BODY, stack) }
    }

    pub fn blueprints(&self) -> Vec<Blueprint> {
        let padding = Padding::periodic_if(self.periodic);
        match self.design {
            Design::Xyexp => self.coarse_to_fine(padding),
            Design::Paper => {
                vec![self.body(paper::generator(self.size, self.width, padding, self.outputs(), self.output()))]
            }
        }
    }

    fn coarse_to_fine(&self, padding: Padding) -> Vec<Blueprint> {
        // A noise vector enters only at the coarsest lattice, which must have room for it.
        let coarsest = if self.latent.is_some() { 4 } else { 2 };
        let mut sizes: Vec<usize> =
            std::iter::successors(Some(self.size), |&size| (size > coarsest).then(|| size.div_ceil(2))).collect();
        sizes.reverse();
        let noise = if self.latent.is_none() { NOISE_CHANNELS } else { 0 };
        let block = |size| Layer { padding, conditions: 1, skip: true, ..Layer::convolution(size, self.width) };
        let input = Extent { size: sizes[0], channels: if self.latent.is_none() { noise } else { self.width } };
        let mut layers = vec![Layer { skip: self.latent.is_some(), ..block(sizes[0]) }];
        let (mut noise_start, mut noise_end) = (0, 0);
        for &size in &sizes[1..] {
            (noise_start, noise_end) = (noise_end, noise_end + noise * size * size);
            layers.push(Layer { noise, noise_start, ..block(size) });
        }
        layers.push(block(self.size));
        layers.push(Layer {
            outputs: self.outputs(),
            noise,
            noise_start,
            activation: Activation::None,
            skip: false,
            conditions: 0,
            ..block(self.size)
        });

        let seed = self.latent.map(|latent| {
            let layer = Layer { conditions: 1, ..Layer::dense(input.len(), Activation::Leaky) };
            Blueprint::new(SEED, Stack::new(Extent::vector(latent), [layer], Output::Lattice))
        });
        seed.into_iter().chain([self.body(Stack::new(input, layers, self.output()))]).collect()
    }

    /// The networks' output for fresh noise.
    pub fn generate<B: NetworkBackend>(
        &self,
        networks: &Networks<B>,
        temperatures: &Temperatures<B::Plain>,
        rng: &mut Stream,
    ) -> Tensor<B, 2> {
        let (samples, device) = (temperatures.samples(), networks.device());
        let mut normals = |count, variances| B::Plain::normals(Normals::draw(rng, samples, count), variances, &device);
        if let Some(latent) = self.latent {
            return self.decode(networks, B::constant(normals(latent, None)), temperatures);
        }
        let body = networks.get(BODY);
        if self.design == Design::Paper {
            let side = Side { noise: Some(temperatures.channel(self.size)), ..Side::default() };
            return body.apply(B::constant(normals(self.size.pow(2), None)), side);
        }
        // Thermal fluctuations grow as the root of the temperature.
        let [input, noise] =
            [body.stack.input.len(), body.stack.noise_count()].map(|count| normals(count, Some(&temperatures.values)));
        body.apply(B::constant(input), Side { noise: Some(noise), ..temperatures.as_side() })
    }

    /// The networks' output for given noise vectors.
    pub fn decode<B: NetworkBackend>(
        &self,
        networks: &Networks<B>,
        latent: Tensor<B, 2>,
        temperatures: &Temperatures<B::Plain>,
    ) -> Tensor<B, 2> {
        networks.get(BODY).apply(networks.get(SEED).apply(latent, temperatures.as_side()), temperatures.as_side())
    }

    /// The means and log widths in a Gaussian output.
    pub fn split<B: Backend>(&self, output: Tensor<B, 2>) -> [Tensor<B, 2>; 2] {
        let sites = output.clone().reshape([output.dims()[0], self.size.pow(2), 2 * self.channels()]);
        [0, self.channels()].map(|first| sites.clone().narrow(2, first, self.channels()).flatten(1, 2))
    }

    /// Configurations from the networks' output: a Gaussian one is sampled, differentiably.
    pub fn configurations<B: NetworkBackend>(&self, output: Tensor<B, 2>, rng: &mut Stream) -> Tensor<B, 2> {
        if !self.gaussian {
            return output;
        }
        let [mean, log_width] = self.split(output);
        let drawn = gaussian(mean, log_width, rng);
        if !self.vectors {
            return drawn;
        }
        let pairs = drawn.clone().reshape([drawn.dims()[0], self.size.pow(2), 2]);
        (pairs.clone() / (pairs.square().sum_dim(2) + 1e-12).sqrt()).flatten(1, 2)
    }

    /// The angles of samples, with the symmetries given back that the coarse grid and any alignment of the data took away.
    pub fn draw<B: Operations>(
        &self,
        networks: &Networks<B>,
        temperature: f64,
        count: usize,
        aligned: bool,
        rng: &mut Stream,
    ) -> Vec<f32> {
        let size = self.size;
        let output = self.generate(networks, &Temperatures::all_at(temperature, count, &networks.device()), rng);
        let mut angles = self.angles(values(self.configurations(output, rng)));
        for sample in angles.chunks_mut(size * size) {
            let turn = if aligned { rng.random_range(0.0..TAU) } else { 0.0 };
            sample.iter_mut().for_each(|angle| *angle = wrapped(*angle + turn));
            if self.periodic {
                sample.rotate_left(size * rng.random_range(0..size));
                let columns = rng.random_range(0..size);
                sample.chunks_mut(size).for_each(|row| row.rotate_left(columns));
            }
        }
        angles
    }

    /// Configurations as radians.
    fn angles(&self, configurations: Vec<f32>) -> Vec<f32> {
        if self.vectors {
            crate::simd::angles(&configurations)
        } else {
            configurations.into_iter().map(|turns| turns * TAU).collect()
        }
    }
}

/// A draw by reparametrisation, so that gradients reach both arguments.
pub fn gaussian<B: NetworkBackend>(mean: Tensor<B, 2>, log_width: Tensor<B, 2>, rng: &mut Stream) -> Tensor<B, 2> {
    let [samples, count] = mean.dims();
    let noise = B::Plain::normals(Normals::draw(rng, samples, count), None, &mean.device());
    mean + log_width.exp() * B::constant(noise)
}

/// Minus the log density of `value`, up to a constant.
pub fn gaussian_surprise<B: Backend>(value: Tensor<B, 2>, mean: Tensor<B, 2>, log_width: Tensor<B, 2>) -> Tensor<B, 2> {
    ((value - mean) * log_width.clone().neg().exp()).square() * 0.5 + log_width
}
