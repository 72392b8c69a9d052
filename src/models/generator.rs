//! From noise and a temperature to a lattice: the GAN's generator and the VAE's decoder.

use std::f32::consts::TAU;
use std::sync::Arc;

use burn::prelude::*;
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::dataset::wrapped;
use super::family::{Draw, Drawn};
use super::gan::Design;
use super::network::{Blueprint, Networks};
use super::paper;
use super::stack::{Activation, Extent, Layer, Output, Padding, Side, Stack, StackBackend, rows, values};
use crate::random::Stream;
use crate::simd::normals;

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

/// How a temperature enters every network: as one number, on which scales and shifts depend linearly.
/// Anything richer interpolates worse; of the powers tried, 3/2 did best.
pub fn conditions(temperatures: &[f32]) -> Vec<f32> {
    /// Above this, spins tend to independence in powers of 1/T, and so does the condition, from the same slope.
    /// A power that went on growing would overflow the networks.
    const HOT: f32 = 2.25;
    let power = |temperature: f32| temperature * temperature.sqrt();
    let condition = |&temperature: &f32| match temperature <= HOT {
        true => (power(temperature) - 1.0) / 1.5,
        false => (power(HOT) - 1.0) / 1.5 + power(HOT) * (1.0 - HOT / temperature),
    };
    temperatures.iter().map(condition).collect()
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
    pub fn generate<B: StackBackend>(
        &self,
        networks: &Networks<B>,
        temperatures: &[f32],
        rng: &mut Stream,
    ) -> Tensor<B, 2> {
        let (samples, device) = (temperatures.len(), networks.device());
        if let Some(latent) = self.latent {
            return self.decode(networks, rows(normals(rng, samples * latent), samples, &device), temperatures);
        }
        let body = networks.get(BODY);
        if self.design == Design::Paper {
            let side = Side { noise: paper::temperature_channel(temperatures, self.size), ..Side::default() };
            return body.apply(rows(normals(rng, samples * self.size.pow(2)), samples, &device), side);
        }
        // Thermal fluctuations grow as the root of the temperature.
        let mut thermal = |count: usize| {
            let mut noise = normals(rng, samples * count);
            for (noise, temperature) in noise.chunks_mut(count).zip(temperatures) {
                let scale = temperature.sqrt();
                noise.iter_mut().for_each(|value| *value *= scale);
            }
            noise
        };
        let input = rows(thermal(body.stack.input.len()), samples, &device);
        body.apply(
            input,
            Side { conditions: conditions(temperatures), noise: thermal(body.stack.noise_count()), ..Side::default() },
        )
    }

    /// The networks' output for given noise vectors.
    pub fn decode<B: StackBackend>(
        &self,
        networks: &Networks<B>,
        latent: Tensor<B, 2>,
        temperatures: &[f32],
    ) -> Tensor<B, 2> {
        let side = Side { conditions: conditions(temperatures), ..Side::default() };
        networks.get(BODY).apply(networks.get(SEED).apply(latent, side.clone()), side)
    }

    /// The means and log widths in a Gaussian output.
    pub fn split<B: Backend>(&self, output: Tensor<B, 2>) -> [Tensor<B, 2>; 2] {
        let sites = output.clone().reshape([output.dims()[0], self.size.pow(2), 2 * self.channels()]);
        [0, self.channels()].map(|first| sites.clone().narrow(2, first, self.channels()).flatten(1, 2))
    }

    /// Configurations from the networks' output: a Gaussian one is sampled, differentiably.
    pub fn configurations<B: Backend>(&self, output: Tensor<B, 2>, rng: &mut Stream) -> Tensor<B, 2> {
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

    /// Samples, with the symmetries given back that the coarse grid and any alignment of the data took away.
    pub fn draw<B: StackBackend>(
        &self,
        networks: &Networks<B>,
        request: Draw,
        aligned: bool,
        rng: &mut Stream,
    ) -> Drawn {
        let Draw { size, temperature, count } = request;
        let output = self.generate(networks, &vec![temperature as f32; count], rng);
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
        Drawn { angles, log_density: Vec::new() }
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
pub fn gaussian<B: Backend>(mean: Tensor<B, 2>, log_width: Tensor<B, 2>, rng: &mut Stream) -> Tensor<B, 2> {
    let [samples, count] = mean.dims();
    let noise = rows(normals(rng, samples * count), samples, &mean.device());
    mean + log_width.exp() * noise
}

/// Minus the log density of `value`, up to a constant.
pub fn gaussian_surprise<B: Backend>(value: Tensor<B, 2>, mean: Tensor<B, 2>, log_width: Tensor<B, 2>) -> Tensor<B, 2> {
    ((value - mean) * log_width.clone().neg().exp()).square() * 0.5 + log_width
}
