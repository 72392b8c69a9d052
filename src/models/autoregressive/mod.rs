//! A sampler with a known density: each spin is drawn given those before it, coarse to fine.

mod order;
mod von_mises;

use std::f32::consts::TAU;

use burn::prelude::*;
use rand::RngExt;
use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backend::TrainingBackend;
use super::family::{Draw, Drawn};
use super::network::{Blueprint, Networks};
use super::stack::{Activation, Extent, Layer, Output, Side, Stack, StackBackend, rows, values};
use super::training::Step;
use super::{Dataset, Family, Preset, Schedule};
use crate::random::Stream;
use crate::simd;
use order::{Context, Rule, feature_count, order};
use von_mises::{Mixture, log_normaliser};

const DEEP: &str = "conditional.deep";
const LINEAR: &str = "conditional.linear";
const HIDDEN_LAYERS: usize = 4;
const COMPONENTS: usize = 3;
/// The logits of the components, then their fields along x, then along y.
const OUTPUTS: usize = 3 * COMPONENTS;
/// A training step looks at no more sites of each configuration, so that its cost does not grow with the lattice.
const MOST_SITES: usize = 128;
/// Most of the error inside a gap is inherited from the two temperatures that border it.
const EMPHASIS: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Autoregressive {
    /// Autoregressive: units in each layer.
    #[schemars(range(min = 1, max = 1024))]
    pub width: usize,
}

pub const AUTOREGRESSIVE: Preset<Autoregressive> = Preset {
    name: "autoregressive",
    defaults: |_| (Autoregressive { width: 64 }, Schedule { steps: 12_000, batch: 32, learning_rate: 1e-3 }),
};

impl Family for Autoregressive {
    const NAME: &'static str = "autoregressive";
    const DENSITY: bool = true;
    // It calls its networks once for each site, which takes many samples to repay.
    const LEAST_BATCH: usize = 256;

    fn effort(size: usize) -> f64 {
        1.1 * size.pow(2).min(2 * MOST_SITES) as f64
    }

    fn blueprints(&self, _: usize) -> Vec<Blueprint> {
        let (input, last) = (Extent::vector(feature_count()), Layer::dense(OUTPUTS, Activation::None));
        let hidden = |index| Layer { skip: index > 0, ..Layer::dense(self.width, Activation::Silu) };
        let deep = Stack::new(input, (0..HIDDEN_LAYERS).map(hidden).chain([last.clone()]), Output::Lattice);
        vec![
            Blueprint { orthogonal: true, ..Blueprint::new(DEEP, deep) },
            Blueprint::new(LINEAR, Stack::new(input, [last], Output::Lattice)),
        ]
    }

    fn step<B: TrainingBackend>(&self, data: Dataset, batch: usize, _: &B::Device) -> Step<'_, B> {
        let (size, width, data) = (data.size, feature_count(), data.emphasised(EMPHASIS));
        let learned = |(site, rule)| if let Rule::Learned(context) = rule { Some((site, context)) } else { None };
        let sites: Vec<(usize, Context)> = order(size).into_iter().filter_map(learned).collect();
        Box::new(move |learner, rng| {
            let (numbers, temperatures) = data.pick(batch, rng);
            let chosen: Vec<_> = sites.sample(rng, MOST_SITES).collect();
            let count = batch * chosen.len();
            let (mut features, mut targets, mut gains) =
                (vec![0.0; count * width], Vec::with_capacity(count), Vec::with_capacity(count));
            let mut slots = features.chunks_exact_mut(width);
            for (number, temperature) in numbers.into_iter().zip(temperatures) {
                let spins = simd::unit_vectors(&random_symmetry(
                    &data.angles[number * size * size..][..size * size],
                    size,
                    rng,
                ));
                let (spins, condition, gain) = (spins.as_chunks().0, condition(temperature), gain(temperature));
                for ((site, context), slot) in chosen.iter().zip(&mut slots) {
                    targets.push(order::seen_from(context.describe(spins, condition, slot), spins[*site]));
                    gains.push(gain);
                }
            }
            let networks = learner.networks(|_| true);
            let output = conditional(&networks, features, count);
            // The polynomial fits are evaluated off the graph, and lend it their exact derivative.
            let normaliser = |kappa: Tensor<B, 2>| {
                let [value, slope] = log_normaliser(kappa.clone().inner());
                kappa.clone() * Tensor::from_inner(slope.clone()) + Tensor::from_inner(value - kappa.inner() * slope)
            };
            let loss = -log_density(output, gains, &targets, normaliser).mean();
            learner.descend(loss.clone(), &networks);
            vec![("surprise", loss)]
        })
    }

    fn draw<B: StackBackend>(&self, networks: &Networks<B>, request: Draw, rng: &mut Stream) -> Drawn {
        let Draw { size, temperature, count } = request;
        let (sites, width, coldness) = (size * size, feature_count(), temperature.recip() as f32);
        let (condition, gain) = (condition(temperature as f32), gain(temperature as f32));
        let mut spins = vec![[0.0f32; 2]; count * sites];
        let mut totals = vec![-f64::from(TAU).ln(); count];
        for (site, rule) in order(size) {
            let samples = spins.chunks_exact_mut(sites);
            let log_densities = match rule {
                Rule::Uniform => {
                    samples.for_each(|spins| spins[site] = von_mises::draw([0.0; 2], rng));
                    continue;
                }
                Rule::Exact(neighbours) => {
                    let draw = |spins: &mut [[f32; 2]]| {
                        let field = order::field(spins, &neighbours).map(|part| part * coldness);
                        spins[site] = von_mises::draw(field, rng);
                        (
                            (field[0].powi(2) + field[1].powi(2)).sqrt(),
                            field[0] * spins[site][0] + field[1] * spins[site][1],
                        )
                    };
                    let (kappas, along): (Vec<f32>, Vec<f32>) = samples.map(draw).unzip();
                    let [normaliser, _] = log_normaliser(rows::<B>(kappas, 1, &networks.device()));
                    rows(along, 1, &networks.device()) - normaliser
                }
                Rule::Learned(context) => {
                    let mut features = vec![0.0; count * width];
                    let described = spins.chunks_exact(sites).zip(features.chunks_exact_mut(width));
                    let frames: Vec<_> =
                        described.map(|(spins, slot)| context.describe(spins, condition, slot)).collect();
                    let output = conditional(networks, features, count);
                    let drawn: Vec<_> = values(output.clone())
                        .as_chunks()
                        .0
                        .iter()
                        .map(|output| draw_from_mixture(output, gain, rng))
                        .collect();
                    for ((spins, [x, y]), &spin) in spins.chunks_exact_mut(sites).zip(frames).zip(&drawn) {
                        spins[site] = order::seen_from([x, -y], spin);
                    }
                    log_density(output, vec![gain; count], &drawn, |kappa| log_normaliser(kappa)[0].clone())
                }
            };
            totals.iter_mut().zip(values(log_densities)).for_each(|(total, part)| *total += f64::from(part));
        }
        Drawn { angles: simd::angles(spins.as_flattened()), log_density: totals }
    }
}

/// The temperature as the networks see it. Order falls slowly and then fast, so a convex form interpolates best;
/// with lower powers, samples inside a gap come out too hot. The asinh tames it at high T.
fn condition(temperature: f32) -> f32 {
    ((temperature.powi(5) - 1.0) / 5.0).asinh()
}

/// What the networks' fields are multiplied by. It goes as 1/T when cold, which is their right form there.
fn gain(temperature: f32) -> f32 {
    (2.0 / (1.0 + temperature * temperature)).sqrt() / temperature
}

/// The networks' output for each row of features.
fn conditional<B: StackBackend>(networks: &Networks<B>, features: Vec<f32>, count: usize) -> Tensor<B, 2> {
    let features = rows(features, count, &networks.device());
    networks.get(DEEP).apply(features.clone(), Side::default()) + networks.get(LINEAR).apply(features, Side::default())
}

/// The log density of each row's spin.
fn log_density<B: Backend>(
    output: Tensor<B, 2>,
    gains: Vec<f32>,
    spins: &[[f32; 2]],
    normaliser: impl Fn(Tensor<B, 2>) -> Tensor<B, 2>,
) -> Tensor<B, 2> {
    let (device, columns) = (output.device(), output.transpose());
    // Rows side by side make every later operation run along contiguous memory.
    let columns = columns.clone().reshape([1, OUTPUTS * spins.len()]).reshape(columns.dims());
    let [logits, x, y] = [0, 1, 2].map(|part| columns.clone().narrow(0, part * COMPONENTS, COMPONENTS));
    let gains = rows::<B>(gains, 1, &device);
    let spins = [0, 1].map(|axis| rows(spins.iter().map(|spin| spin[axis]).collect(), 1, &device));
    Mixture { logits, field: [x * gains.clone(), y * gains] }.log_density(spins, normaliser)
}

fn draw_from_mixture(output: &[f32; OUTPUTS], gain: f32, rng: &mut Stream) -> [f32; 2] {
    let largest = output[..COMPONENTS].iter().copied().fold(f32::MIN, f32::max);
    let weights: [f32; COMPONENTS] = std::array::from_fn(|component| (output[component] - largest).exp());
    let mut left = rng.random::<f32>() * weights.iter().sum::<f32>();
    let passed = weights[..COMPONENTS - 1].iter().take_while(|&weight| {
        left -= weight;
        left >= 0.0
    });
    let component = passed.count();
    von_mises::draw([1, 2].map(|part| output[part * COMPONENTS + component] * gain), rng)
}

/// The configuration shifted, mirrored and transposed at random, none of which changes its energy.
fn random_symmetry(angles: &[f32], size: usize, rng: &mut Stream) -> Vec<f32> {
    let mut strides = [size, 1];
    strides.rotate_left(rng.random_range(0..2));
    let [rows, columns] = strides.map(|stride| {
        let (start, step) = (rng.random_range(0..size), if rng.random() { 1 } else { size - 1 });
        (0..size).map(|index| (start + index * step) % size * stride).collect::<Vec<_>>()
    });
    let sense = if rng.random() { 1.0 } else { -1.0 };
    itertools::iproduct!(&rows, &columns).map(|(row, column)| sense * angles[row + column]).collect()
}
