//! One layer on the CPU: its weights in the kernels' layout, and its two passes over a few samples.
//!
//! Between layers each site holds whole vectors, whose spare lanes carry nothing. Only the padded
//! input of a convolution is dense; it is filled by vector stores that overwrite each other's spare lanes.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::kernels::{self, CONVOLUTION_PANELS, Panels, Runs, SLACK};
use super::narrow::{self, NarrowKernel};
use super::{Activation, LEAK, Layer, Parameters};
use crate::simd::{self, LANES, Lanes};

/// The channels that each vector of a site holds.
pub type Chunks = Vec<Range<usize>>;

pub fn chunks(channels: Range<usize>) -> Chunks {
    channels.clone().step_by(LANES).map(|first| first..channels.end.min(first + LANES)).collect()
}

/// The conditions and the noise of a few samples.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub samples: usize,
    pub conditions: &'a [f32],
    /// With [`SLACK`] after it.
    pub noise: &'a [f32],
    pub noise_count: usize,
}

/// What a layer's weights get their gradient from, and where it goes.
pub struct Learning<'a> {
    pub padded: &'a [f32],
    /// In the layout of [`PackedLayer::zero_gradient`].
    pub gradient: &'a mut [Lanes],
}

enum Kernel {
    Wide(Panels),
    Narrow(NarrowKernel),
}

pub struct PackedLayer {
    layer: Layer,
    parameters: Parameters,
    pub takes: Chunks,
    pub gives: Chunks,
    /// Vectors in a row of the convolution's output.
    vectors: usize,
    kernel: Kernel,
    /// The bias, then the gains, then the shifts.
    affine: Vec<Lanes>,
    /// For each padded site, the input site and the noise site that it shows.
    sources: Vec<Option<(usize, usize)>>,
    /// For each output site of a full tile, the padded site at which its window starts.
    corners: Vec<usize>,
    /// The same, counted in values.
    starts: Vec<usize>,
}

impl PackedLayer {
    pub fn new(
        layer: &Layer,
        parameters: &Parameters,
        takes: Chunks,
        weights: &[f32],
        shift: [usize; 2],
        tile: usize,
    ) -> Self {
        let outputs = chunks(0..layer.outputs);
        let vector = |start: usize, row: usize, column: usize| {
            Lanes::padded(&weights[start + row * layer.outputs..][outputs[column].clone()])
        };
        let (rows, vectors) = (parameters.kernel.len() / layer.outputs, outputs.len());
        let kernel = if layer.outputs <= narrow::MOST_OUTPUTS {
            let window = layer.window(parameters.takes.channels + layer.noise);
            Kernel::Narrow(NarrowKernel::new(&weights[parameters.kernel.clone()], layer.outputs, window))
        } else {
            Kernel::Wide(Panels::new(CONVOLUTION_PANELS, rows, vectors, |row, column| {
                vector(parameters.kernel.start, row, column)
            }))
        };
        let affine = (0..(1 + 2 * layer.conditions) * vectors)
            .map(|index| vector(parameters.bias.start, index / vectors, index % vectors))
            .collect();

        let from = parameters.takes.size;
        let [rows, columns] = shift
            .map(|shift| layer.sources(from, shift).into_iter().zip(layer.sources(layer.size, 0)).collect::<Vec<_>>());
        let sources = itertools::iproduct!(&rows, &columns)
            .map(|(row, column)| Some((row.0? * from + column.0?, row.1? * layer.size + column.1?)));
        let (padded, given) = (layer.padded_size(), layer.gives().size);
        let corners: Vec<usize> = itertools::iproduct!(0..tile, 0..given, 0..given)
            .map(|(sample, row, column)| (sample * padded + row * layer.stride) * padded + column * layer.stride)
            .collect();
        Self {
            gives: [outputs, chunks(layer.outputs..layer.gives().channels)].concat(),
            sources: sources.collect(),
            starts: corners.iter().map(|corner| corner * (parameters.takes.channels + layer.noise)).collect(),
            layer: layer.clone(),
            parameters: parameters.clone(),
            takes,
            vectors,
            kernel,
            affine,
            corners,
        }
    }

    fn channels(&self) -> usize {
        self.parameters.takes.channels + self.layer.noise
    }

    fn output_sites(&self) -> usize {
        self.layer.gives().size.pow(2)
    }

    fn window(&self) -> Runs {
        self.layer.window(self.channels())
    }

    /// How many padded sites lie between a window's corner and its centre.
    fn centre(&self) -> usize {
        self.layer.kernel / 2 * (self.layer.padded_size() + 1)
    }

    /// The factor and the offset that one sample's conditions put on one output vector.
    #[inline(always)]
    fn modulation<S: Simd>(&self, simd: S, conditions: &[f32], column: usize) -> (f32x16<S>, f32x16<S>) {
        let row = |row: usize| &self.affine[row * self.vectors + column];
        let (mut factor, mut offset) = (f32x16::splat(simd, 1.0), row(0).load(simd));
        for (index, &condition) in conditions.iter().enumerate() {
            factor = row(1 + index).load(simd).mul_add(condition, factor);
            offset = row(1 + conditions.len() + index).load(simd).mul_add(condition, offset);
        }
        (factor, offset)
    }

    fn conditions<'a>(&self, given: Given<'a>, sample: usize) -> &'a [f32] {
        &given.conditions[sample * self.layer.conditions..][..self.layer.conditions]
    }

    /// The input and the noise, dense and with their margin.
    pub fn padded(&self, input: &[Lanes], given: Given) -> Vec<f32> {
        dispatch!(simd::level(), simd => self.pad(simd, input, given))
    }

    pub fn convolved(&self, padded: &[f32], given: Given) -> Vec<Lanes> {
        let starts = &self.starts[..given.samples * self.output_sites()];
        let mut convolved = Lanes::zeros(starts.len() * self.vectors);
        let (sums, vectors, window) = (&mut convolved[..], self.vectors, self.window());
        match &self.kernel {
            Kernel::Narrow(kernel) => dispatch!(simd::level(), simd => kernel.apply(simd, padded, starts, sums)),
            Kernel::Wide(kernel) => dispatch!(simd::level(), simd => {
                kernels::product(simd, padded, starts, window, kernel, #[inline(always)] |site, column, sum| {
                    sums[site * vectors + column] = sum.into();
                });
            }),
        }
        convolved
    }

    /// The layer's output.
    pub fn activated(&self, padded: &[f32], convolved: &[Lanes], given: Given) -> Vec<Lanes> {
        dispatch!(simd::level(), simd => self.activate(simd, padded, convolved, given))
    }

    #[inline(always)]
    fn pad<S: Simd>(&self, simd: S, input: &[Lanes], given: Given) -> Vec<f32> {
        let (channels, inputs, noise) = (self.channels(), self.parameters.takes.channels, self.layer.noise);
        let mut padded = vec![0.0; given.samples * self.sources.len() * channels + 2 * SLACK];
        let (mut at, takes) = (0, &self.takes[..]);
        for (sample, input) in input.chunks_exact(input.len() / given.samples).enumerate() {
            let noises = &given.noise[sample * given.noise_count + self.layer.noise_start..];
            for source in &self.sources {
                let site = &mut padded[at..at + channels + LANES];
                at += channels;
                let Some((input_site, noise_site)) = *source else {
                    site.fill(0.0);
                    continue;
                };
                for (vector, chunk) in input[input_site * takes.len()..][..takes.len()].iter().zip(takes) {
                    vector.load(simd).store_slice(&mut site[chunk.start..chunk.start + LANES]);
                }
                if noise > 0 {
                    site[inputs..inputs + LANES].copy_from_slice(&noises[noise_site * noise..][..LANES]);
                }
            }
        }
        padded
    }

    #[inline(always)]
    fn activate<S: Simd>(&self, simd: S, padded: &[f32], convolved: &[Lanes], given: Given) -> Vec<Lanes> {
        let (sites, width, vectors) = (self.output_sites(), self.gives.len(), self.vectors);
        let (activation, skip, centre) = (self.layer.activation, self.layer.skip, self.centre() * self.channels());
        let mut output = Lanes::zeros(given.samples * sites * width);
        for (sample, output) in output.chunks_exact_mut(sites * width).enumerate() {
            let convolved = &convolved[sample * sites * vectors..][..sites * vectors];
            for column in 0..vectors {
                let (factor, offset) = self.modulation(simd, self.conditions(given, sample), column);
                for (site, &start) in self.starts[sample * sites..][..sites].iter().enumerate() {
                    let linear = convolved[site * vectors + column].load(simd).mul_add(factor, offset);
                    let mut value = match activation {
                        Activation::None => linear,
                        Activation::Leaky | Activation::LeakyAndSquare => linear.max(linear * LEAK),
                        Activation::Tanh => tanh(linear),
                        Activation::Gated => unreachable!("gated layers run in a perceptron"),
                    };
                    if skip {
                        value += f32x16::from_slice(simd, &padded[start + centre + column * LANES..][..LANES]);
                    }
                    output[site * width + column] = value.into();
                    if activation == Activation::LeakyAndSquare {
                        output[site * width + vectors + column] = (linear * linear).into();
                    }
                }
            }
        }
        output
    }

    /// The kernel transposed: for each output, what it sends back along each run of a window, noise left out.
    pub fn transposed(&self, weights: &[f32]) -> Panels {
        let (inputs, outputs, kernel) = (self.parameters.takes.channels, self.layer.outputs, self.layer.kernel);
        let per_run = (kernel * inputs).div_ceil(LANES);
        let (columns, weights) = (kernel * per_run, &weights[self.parameters.kernel.clone()]);
        let mut matrix = Lanes::zeros(self.vectors * LANES * columns);
        dispatch!(simd::level(), simd => for column in 0..columns {
            let (run, first) = (column / per_run, column % per_run * LANES);
            let row_of = |place: usize| (run * kernel + place / inputs) * self.channels() + place % inputs;
            let rows: Vec<usize> = (first..(first + LANES).min(kernel * inputs)).map(row_of).collect();
            let mut block = [Lanes::default(); LANES];
            for (vector, chunk) in self.gives[..self.vectors].iter().enumerate() {
                for (stored, row) in block.iter_mut().zip(&rows) {
                    *stored = Lanes::padded(&weights[row * outputs..][chunk.clone()]);
                }
                simd::transpose(simd, &block, 1, &mut matrix[vector * LANES * columns + column..], columns);
            }
        });
        Panels::new(CONVOLUTION_PANELS, outputs, columns, |row, column| matrix[row * columns + column])
    }

    /// Room for the gradient of this layer's weights: its kernel's rows, then its affine rows.
    pub fn zero_gradient(&self) -> Vec<Lanes> {
        Lanes::zeros((self.parameters.shift.end - self.parameters.kernel.start) / self.layer.outputs * self.vectors)
    }

    /// Puts a gradient in the layout of [`Self::zero_gradient`] into the stack's flat one.
    pub fn unpack_gradient(&self, packed: &[Lanes], flat: &mut [f32]) {
        let rows = flat[self.parameters.kernel.start..self.parameters.shift.end].chunks_exact_mut(self.layer.outputs);
        for (row, vectors) in rows.zip(packed.chunks_exact(self.vectors)) {
            row.copy_from_slice(&Lanes::flat(vectors)[..row.len()]);
        }
    }

    /// Adds to the weights' gradient if the layer learns, and returns the input's gradient if `transposed` is given.
    pub fn backward(
        &self,
        convolved: &[Lanes],
        upstream: &[Lanes],
        given: Given,
        learning: Option<Learning>,
        transposed: Option<&Panels>,
    ) -> Vec<Lanes> {
        let (padded, gradient) = learning.map(|learning| (learning.padded, learning.gradient)).unzip();
        let (kernel, affine) =
            gradient.map(|gradient| gradient.split_at_mut(gradient.len() - self.affine.len())).unzip();
        let local = dispatch!(simd::level(), simd => self.through_activation(simd, convolved, upstream, given, affine));
        let sites = given.samples * self.output_sites();
        if let Some((padded, kernel)) = padded.zip(kernel) {
            let (starts, window) = (&self.starts[..sites], self.window());
            dispatch!(simd::level(), simd => kernels::accumulate_outer(simd, padded, starts, window, &local, kernel));
        }
        let Some(transposed) = transposed else { return Vec::new() };

        let (inputs, run_step) =
            (self.parameters.takes.channels, self.layer.padded_size() * self.parameters.takes.channels);
        let offsets: Vec<usize> =
            itertools::iproduct!(0..self.layer.kernel, (0..self.layer.kernel * inputs).step_by(LANES))
                .map(|(run, first)| run * run_step + first)
                .collect();
        let rows: Vec<usize> = (0..sites).map(|site| site * self.vectors * LANES).collect();
        let row = Runs { count: 1, length: self.layer.outputs, step: 0 };
        let mut padded = Lanes::zeros((given.samples * self.sources.len() * inputs).div_ceil(LANES) + 1);
        let (values, corners) = (Lanes::flat_mut(&mut padded), &self.corners[..sites]);
        let local = Lanes::flat(&local);
        dispatch!(simd::level(), simd => {
            kernels::product(simd, local, &rows, row, transposed, #[inline(always)] |site, column, sum| {
                add_at(values, corners[site] * inputs + offsets[column], sum);
            });
        });
        dispatch!(simd::level(), simd => self.unpad(simd, values, upstream, given.samples))
    }

    /// The gradient at the convolution's output.
    #[inline(always)]
    fn through_activation<S: Simd>(
        &self,
        simd: S,
        convolved: &[Lanes],
        upstream: &[Lanes],
        given: Given,
        mut affine: Option<&mut [Lanes]>,
    ) -> Vec<Lanes> {
        let (sites, width, vectors, activation) =
            (self.output_sites(), self.gives.len(), self.vectors, self.layer.activation);
        let mut local = Lanes::zeros(convolved.len());
        for (sample, local) in local.chunks_exact_mut(sites * vectors).enumerate() {
            let convolved = &convolved[sample * sites * vectors..][..sites * vectors];
            let (upstream, conditions) =
                (&upstream[sample * sites * width..][..sites * width], self.conditions(given, sample));
            for column in 0..vectors {
                let (factor, offset) = self.modulation(simd, conditions, column);
                let (mut of_offset, mut of_factor) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
                for site in 0..sites {
                    let convolved = convolved[site * vectors + column].load(simd);
                    let (linear, mut slope) =
                        (convolved.mul_add(factor, offset), upstream[site * width + column].load(simd));
                    if activation == Activation::Tanh {
                        let value = tanh(linear);
                        slope *= value.mul_add(-value, 1.0);
                    } else if activation != Activation::None {
                        slope = linear.simd_lt(0.0).select(slope * LEAK, slope);
                    }
                    if activation == Activation::LeakyAndSquare {
                        slope = upstream[site * width + vectors + column].load(simd).mul_add(linear + linear, slope);
                    }
                    of_offset += slope;
                    of_factor = slope.mul_add(convolved, of_factor);
                    local[site * vectors + column] = (slope * factor).into();
                }
                let Some(affine) = &mut affine else { continue };
                affine[column].add(of_offset);
                for (index, &condition) in conditions.iter().enumerate() {
                    affine[(1 + index) * vectors + column].add(of_factor * condition);
                    affine[(1 + conditions.len() + index) * vectors + column].add(of_offset * condition);
                }
            }
        }
        local
    }

    /// Sends the gradient of each padded site, and that of the skip, to the input site behind it.
    #[inline(always)]
    fn unpad<S: Simd>(&self, simd: S, padded: &[f32], upstream: &[Lanes], samples: usize) -> Vec<Lanes> {
        let (inputs, takes) = (self.parameters.takes.channels, &self.takes[..]);
        let per_sample = self.parameters.takes.size.pow(2) * takes.len();
        let mut input = Lanes::zeros(samples * per_sample);
        for (sample, input) in input.chunks_exact_mut(per_sample).enumerate() {
            for (site, source) in self.sources.iter().enumerate() {
                let Some((source, _)) = source else { continue };
                let site = &padded[(sample * self.sources.len() + site) * inputs..];
                for (vector, chunk) in input[source * takes.len()..][..takes.len()].iter_mut().zip(takes) {
                    vector.add(f32x16::from_slice(simd, &site[chunk.start..chunk.start + LANES]));
                }
            }
            if self.layer.skip {
                let upstream = upstream[sample * self.output_sites() * takes.len()..].chunks_exact(takes.len());
                for (corner, upstream) in self.corners[..self.output_sites()].iter().zip(upstream) {
                    let Some((source, _)) = self.sources[corner + self.centre()] else { continue };
                    for (vector, upstream) in input[source * takes.len()..].iter_mut().zip(upstream) {
                        vector.add(upstream.load(simd));
                    }
                }
            }
        }
        input
    }
}

#[inline(always)]
fn tanh<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let decay = simd::exp_capped(x.abs() * -2.0);
    ((-decay + 1.0) / (decay + 1.0)).copysign(x)
}

#[inline(always)]
fn add_at<S: Simd>(values: &mut [f32], start: usize, vector: f32x16<S>) {
    let values = &mut values[start..start + LANES];
    (f32x16::from_slice(vector.simd, values) + vector).store_slice(values);
}
