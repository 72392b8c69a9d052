//! A whole stack on the CPU, tile by tile.
//!
//! How samples are cut into tiles and tiles into shards depends on the shapes alone, and shards are
//! summed in order, so the number of threads never changes a bit of the result.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use super::buffer::Buffer;
use super::convolution::Learning;
use super::kernels::{self, Panels, SLACK};
use super::packed::{Chunks, Given, PackedLayer, chunks, output_chunks, unrolled};
use super::{Output, SideValues, Stack, TINY, WEIGHTS_PER_THREAD};
use crate::simd::{self, LANES, Lanes};

/// A tile has about this many sites, so that it stays in the second-level cache.
const TILE_SITES: usize = 512;
const MOST_TILE_SAMPLES: usize = 32;
const MOST_SHARDS: usize = 8;
/// About so many weights' gradients fit the second-level cache.
const WEIGHTS_AT_ONCE: usize = 1 << 18;

/// How many of a stack's layers a thread packs or unpacks at least. Only many weights repay waking another thread.
fn least_layers(weights: &[f32]) -> usize {
    if weights.len() < WEIGHTS_PER_THREAD { usize::MAX } else { 1 }
}

/// One application of a stack to a batch.
pub struct Pass {
    stack: Arc<Stack>,
    side: SideValues,
    samples: usize,
    tile: usize,
    layers: Vec<PackedLayer>,
    tiles: Vec<Tile>,
}

/// What the backward pass needs of one tile. The rest is quicker to compute again than to fetch from memory.
struct Tile {
    input: Vec<f32>,
    /// For each layer, its [`PackedLayer::core`].
    cores: Vec<Buffer>,
    /// The output before it was scaled to unit length.
    unscaled: Vec<f32>,
}

/// The gradients that somebody wants.
#[derive(Clone, Copy)]
pub struct WantedGradients {
    pub weights: bool,
    pub input: bool,
}

/// Those of some consecutive samples; each empty unless wanted.
#[derive(Default)]
struct Gradients {
    /// Of each layer's weights, packed.
    layers: Vec<Vec<Lanes>>,
    input: Vec<f32>,
}

impl Gradients {
    /// Takes in those of the samples that follow.
    fn add(&mut self, next: Self) {
        self.input.extend(next.input);
        if self.layers.is_empty() {
            self.layers = next.layers;
            return;
        }
        let vectors = WEIGHTS_PER_THREAD / LANES;
        for (total, part) in self.layers.iter_mut().zip(&next.layers) {
            total.par_chunks_mut(vectors).zip(part.par_chunks(vectors)).for_each(|(total, part)| {
                dispatch!(simd::level(), simd => for (total, part) in total.iter_mut().zip(part) {
                    total.add(part.load(simd));
                });
            });
        }
    }
}

impl WantedGradients {
    pub const NOTHING: Self = Self { weights: false, input: false };

    pub fn is_any(self) -> bool {
        self.weights || self.input
    }
}

impl Pass {
    /// Returns the pass, which can go backward if `trace` is set, and its output.
    pub fn forward(
        stack: &Arc<Stack>,
        weights: &[f32],
        input: &[f32],
        mut side: SideValues,
        trace: bool,
    ) -> (Self, Vec<f32>) {
        let samples = input.len() / stack.input.len();
        let sites = stack.layers.iter().map(|(layer, _)| layer.size.pow(2)).max().unwrap_or(1);
        let tile = (TILE_SITES / sites).clamp(1, MOST_TILE_SAMPLES);
        let pack = |index: usize| {
            let (takes, shift) = match index.checked_sub(1) {
                Some(before) => (output_chunks(&stack.layers[before].0), [0, 0]),
                None => (chunks(0..stack.input.channels), side.shift),
            };
            let (layer, parameters) = &stack.layers[index];
            PackedLayer::new(layer, parameters, takes, weights, shift, tile)
        };
        let layers = (0..stack.layers.len()).into_par_iter().with_min_len(least_layers(weights)).map(pack).collect();
        side.noise.extend([0.0; SLACK]);
        let mut pass = Self { stack: stack.clone(), side, samples, tile, layers, tiles: Vec::new() };
        let mut output = vec![0.0; samples * stack.output_count()];
        let tiles = input.par_chunks(tile * stack.input.len()).zip(output.par_chunks_mut(tile * stack.output_count()));
        pass.tiles = tiles
            .enumerate()
            .filter_map(|(index, (input, output))| pass.forward_tile(index, input, output, trace))
            .collect();
        (pass, output)
    }

    fn samples_of(&self, tile: usize) -> Range<usize> {
        tile * self.tile..self.samples.min((tile + 1) * self.tile)
    }

    fn given(&self, tile: usize) -> Given<'_> {
        let (samples, noise_count) = (self.samples_of(tile), self.stack.noise_count());
        Given {
            samples: samples.len(),
            conditions: &self.side.conditions[samples.start * (self.side.conditions.len() / self.samples)..],
            noise: &self.side.noise[samples.start * noise_count..],
            noise_count,
        }
    }

    /// The chunks of the input and of each layer's output, with where their channels start among the means.
    fn stations(&self) -> Vec<(&Chunks, usize)> {
        let chunks = std::iter::once(&self.layers[0].takes).chain(self.layers.iter().map(|layer| &layer.gives));
        let starts =
            self.stack.extents().scan(0, |start, extent| Some(std::mem::replace(start, *start + extent.channels)));
        chunks.zip(starts).collect()
    }

    /// Turns each sample's pairs by its angle, times `sense`.
    fn turn(&self, tile: usize, values: &mut [f32], sense: f32) {
        for (sample, angle) in
            values.chunks_exact_mut(self.stack.input.len()).zip(&self.side.turns[self.samples_of(tile)])
        {
            let (sin, cos) = (sense * angle).sin_cos();
            for [x, y] in sample.as_chunks_mut().0 {
                (*x, *y) = (*x * cos - *y * sin, *x * sin + *y * cos);
            }
        }
    }

    fn forward_tile(&self, tile: usize, input: &[f32], output: &mut [f32], trace: bool) -> Option<Tile> {
        let (given, stations) = (self.given(tile), self.stations());
        let mut input = Cow::from(input);
        if !self.side.turns.is_empty() {
            self.turn(tile, input.to_mut(), 1.0);
        }
        // Adds what the output holds of a station's lattice, and returns the input of the next layer, if there is one.
        let mut hand_on = |station: usize, lattice: &[Lanes]| {
            let (chunks, start) = stations[station];
            if self.stack.output == Output::Means {
                let samples = lattice.chunks_exact(lattice.len() / given.samples);
                for (sample, means) in samples.zip(output.chunks_exact_mut(self.stack.output_count())) {
                    write_means(sample, chunks, &mut means[start..]);
                }
            } else if station == self.layers.len() {
                gather(lattice, chunks, output);
            }
            self.layers.get(station).map_or_else(Buffer::default, |layer| layer.padded(lattice, given))
        };
        let mut padded = hand_on(0, &spread(&input, stations[0].0));
        let mut cores = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            let core = layer.core(Lanes::flat(&padded), given);
            let activated = layer.activated(Lanes::flat(&padded), &core, given);
            padded = hand_on(index + 1, activated.as_ref().unwrap_or(&core));
            cores.extend(trace.then_some(core));
        }
        let unit = self.stack.output == Output::UnitVectors;
        let tile = trace.then(|| Tile {
            input: input.into_owned(),
            cores,
            unscaled: if unit { output.to_vec() } else { Vec::new() },
        });
        if unit {
            for [x, y] in output.as_chunks_mut().0 {
                let scale = (*x * *x + *y * *y + TINY).sqrt().recip();
                (*x, *y) = (*x * scale, *y * scale);
            }
        }
        tile
    }

    /// The gradients of the weights and of the input, given that of the output; each empty unless wanted.
    pub fn backward(&self, weights: &[f32], upstream: &[f32], wanted: WantedGradients) -> (Vec<f32>, Vec<f32>) {
        let transpose =
            |(index, layer): (usize, &PackedLayer)| (index > 0 || wanted.input).then(|| layer.convolution.transposed());
        let layers = self.layers.par_iter().with_min_len(least_layers(weights));
        let transposed: Vec<Option<Vec<Panels>>> = layers.clone().enumerate().map(transpose).collect();
        let per_shard = self.tiles.len().div_ceil(MOST_SHARDS).max(2);
        let shards: Vec<Range<usize>> = (0..self.tiles.len())
            .step_by(per_shard)
            .map(|first| first..self.tiles.len().min(first + per_shard))
            .collect();
        let run = |tiles: &Range<usize>| self.backward_shard(tiles.clone(), upstream, &transposed, wanted);
        // Each shard under way holds a gradient of all weights, so large ones take turns and stay in cache.
        let at_once = rayon::current_num_threads().max(WEIGHTS_AT_ONCE / weights.len());
        let mut total = Gradients::default();
        for shards in shards.chunks(at_once) {
            shards.par_iter().map(run).collect::<Vec<_>>().into_iter().for_each(|shard| total.add(shard));
        }
        if !wanted.weights {
            return (Vec::new(), total.input);
        }
        let mut of_weights = vec![0.0; weights.len()];
        let (mut rest, mut parts) = (&mut of_weights[..], Vec::new());
        for (_, parameters) in &self.stack.layers {
            parts.extend(rest.split_off_mut(..parameters.shift.end - parameters.kernel.start));
        }
        layers.zip(&total.layers).zip(parts).for_each(|((layer, packed), part)| layer.unpack_gradient(packed, part));
        (of_weights, total.input)
    }

    fn backward_shard(
        &self,
        tiles: Range<usize>,
        upstream: &[f32],
        transposed: &[Option<Vec<Panels>>],
        wanted: WantedGradients,
    ) -> Gradients {
        let mut layers: Vec<_> =
            self.layers.iter().filter(|_| wanted.weights).map(PackedLayer::zero_gradient).collect();
        let mut input = Vec::new();
        for tile in tiles {
            input.extend(self.backward_tile(tile, upstream, transposed, &mut layers));
        }
        Gradients { layers, input }
    }

    /// What each layer's convolution read in the forward pass.
    fn padded_inputs(&self, tile: usize) -> Vec<Buffer> {
        let (given, Tile { input, cores, .. }) = (self.given(tile), &self.tiles[tile]);
        let mut padded = vec![self.layers[0].padded(&spread(input, &self.layers[0].takes), given)];
        for (index, layer) in self.layers[1..].iter().enumerate() {
            let activated = self.layers[index].activated(Lanes::flat(&padded[index]), &cores[index], given);
            padded.push(layer.padded(activated.as_ref().unwrap_or(&cores[index]), given));
        }
        padded
    }

    fn backward_tile(
        &self,
        tile: usize,
        upstream: &[f32],
        transposed: &[Option<Vec<Panels>>],
        gradients: &mut [Vec<Lanes>],
    ) -> Vec<f32> {
        let (given, stations, count) = (self.given(tile), self.stations(), self.stack.output_count());
        let Tile { cores, unscaled, .. } = &self.tiles[tile];
        let mut padded = if gradients.is_empty() { Vec::new() } else { self.padded_inputs(tile) };
        let mut upstream = Cow::from(&upstream[self.samples_of(tile).start * count..][..given.samples * count]);
        if self.stack.output == Output::UnitVectors {
            for ([dx, dy], [x, y]) in upstream.to_mut().as_chunks_mut().0.iter_mut().zip(unscaled.as_chunks().0) {
                let square = x * x + y * y + TINY;
                let (along, scale) = ((*dx * x + *dy * y) / square, square.sqrt().recip());
                (*dx, *dy) = ((*dx - along * x) * scale, (*dy - along * y) * scale);
            }
        }
        let last = stations[self.layers.len()].0;
        let mut lattice = match self.stack.output {
            Output::Means => Buffer::zeros(
                given.samples * self.stack.extents().last().map_or(0, |extent| extent.size.pow(2)) * last.len(),
            ),
            Output::Lattice | Output::UnitVectors => spread(&upstream, last),
        };
        for (index, &(chunks, start)) in stations.iter().enumerate().rev() {
            if self.stack.output == Output::Means {
                let per_sample = lattice.len() / given.samples;
                for (lattice, means) in lattice.chunks_exact_mut(per_sample).zip(upstream.chunks_exact(count)) {
                    add_mean_gradient(lattice, chunks, &means[start..]);
                }
            }
            let Some(layer) = index.checked_sub(1) else { break };
            let padded = padded.pop();
            let learning = padded
                .as_deref()
                .map(Lanes::flat)
                .zip(gradients.get_mut(layer))
                .map(|(padded, gradient)| Learning { padded, gradient });
            lattice =
                self.layers[layer].backward(&cores[layer], &lattice, given, learning, transposed[layer].as_deref());
            if lattice.is_empty() {
                return Vec::new();
            }
        }
        let mut input = vec![0.0; given.samples * self.stack.input.len()];
        gather(&lattice, stations[0].0, &mut input);
        if !self.side.turns.is_empty() {
            self.turn(tile, &mut input, -1.0);
        }
        input
    }
}

/// Dense sites as whole vectors.
fn spread(dense: &[f32], chunks: &Chunks) -> Buffer {
    let channels = chunks[chunks.len() - 1].end;
    let mut lattice = Buffer::uncleared(dense.len() / channels * chunks.len());
    dispatch!(simd::level(), simd => unrolled(chunks, #[inline(always)] |chunks| {
        for (site, vectors) in lattice.chunks_exact_mut(chunks.len()).enumerate() {
            for (vector, chunk) in vectors.iter_mut().zip(chunks) {
                *vector = kernels::load_first(simd, &dense[site * channels + chunk.start..]).into();
            }
        }
    }));
    lattice
}

/// The inverse of [`spread`].
fn gather(lattice: &[Lanes], chunks: &Chunks, dense: &mut [f32]) {
    let channels = chunks[chunks.len() - 1].end;
    dispatch!(simd::level(), simd => for (site, vectors) in lattice.chunks_exact(chunks.len()).enumerate() {
        for (vector, chunk) in vectors.iter().zip(chunks) {
            let rest = &mut dense[site * channels + chunk.start..];
            match rest.first_chunk_mut::<LANES>() {
                Some(whole) => vector.load(simd).store_array(whole),
                None => rest[..chunk.len()].copy_from_slice(&vector.0[..chunk.len()]),
            }
        }
    });
}

fn write_means(sample: &[Lanes], chunks: &Chunks, means: &mut [f32]) {
    dispatch!(simd::level(), simd => for (column, chunk) in chunks.iter().enumerate() {
        let mut sum = f32x16::splat(simd, 0.0);
        for vector in sample[column..].iter().step_by(chunks.len()) {
            sum += vector.load(simd);
        }
        means[chunk.clone()].copy_from_slice(&(sum / (sample.len() / chunks.len()) as f32).as_slice()[..chunk.len()]);
    });
}

fn add_mean_gradient(sample: &mut [Lanes], chunks: &Chunks, of_means: &[f32]) {
    let sites = (sample.len() / chunks.len()) as f32;
    dispatch!(simd::level(), simd => for (column, chunk) in chunks.iter().enumerate() {
        let share = Lanes::padded(&of_means[chunk.clone()]).load(simd) / sites;
        for vector in sample[column..].iter_mut().step_by(chunks.len()) {
            vector.add(share);
        }
    });
}
