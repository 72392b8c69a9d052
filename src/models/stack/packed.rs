//! One layer on the CPU: its weights in the kernels' layout, and its two passes over a few samples.
//!
//! Between layers each site holds whole vectors, whose spare lanes carry nothing. Only the padded
//! input of a convolution is dense; it is filled by vector stores that overwrite each other's spare lanes.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::buffer::Buffer;
use super::convolution::{self, Convolution, Learning, Shape};
use super::kernels::{self, Panels, SLACK};
use super::{Activation, LEAK, Layer, Parameters};
use crate::simd::{self, LANES, Lanes};

/// The channels that each vector of a site holds.
pub type Chunks = Vec<Range<usize>>;

pub fn chunks(channels: Range<usize>) -> Chunks {
    channels.clone().step_by(LANES).map(|first| first..channels.end.min(first + LANES)).collect()
}

/// Those of a layer's output. Its squares, if it gives any, start on a new vector.
pub fn output_chunks(layer: &Layer) -> Chunks {
    [chunks(0..layer.outputs), chunks(layer.outputs..layer.gives().channels)].concat()
}

/// Calls `work` with a site's `chunks`. It is compiled apart for one and for two, where a loop over them would cost
/// more than its body.
#[inline(always)]
pub fn unrolled<R>(chunks: &[Range<usize>], work: impl FnOnce(&[Range<usize>]) -> R) -> R {
    match chunks {
        [only] => work(std::slice::from_ref(&(0..only.end))),
        [first, second] => work(&[0..first.end, second.clone()]),
        _ => work(chunks),
    }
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

pub struct PackedLayer {
    layer: Layer,
    parameters: Parameters,
    pub takes: Chunks,
    pub gives: Chunks,
    /// Vectors in a row of the convolution's output.
    vectors: usize,
    pub convolution: Box<dyn Convolution>,
    /// The bias, then the gains, then the shifts.
    affine: Vec<Lanes>,
    /// For each padded site, the input site and the noise site that it shows.
    sources: Vec<Option<(usize, usize)>>,
    /// For each output site of a sample, the padded site at which its window starts.
    corners: Vec<usize>,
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
        let shape = Shape::new(layer, parameters, tile);
        let (vectors, affine) = (shape.vectors, &weights[parameters.bias.start..parameters.shift.end]);
        let affine = affine.chunks(layer.outputs).flat_map(|row| row.chunks(LANES)).map(Lanes::padded).collect();

        let from = parameters.takes.size;
        let [rows, columns] = shift
            .map(|shift| layer.sources(from, shift).into_iter().zip(layer.sources(layer.size, 0)).collect::<Vec<_>>());
        let sources = itertools::iproduct!(&rows, &columns)
            .map(|(row, column)| Some((row.0? * from + column.0?, row.1? * layer.size + column.1?)));
        Self {
            gives: output_chunks(layer),
            sources: sources.collect(),
            corners: Shape { tile: 1, ..shape.clone() }.starts(1),
            convolution: convolution::fastest(shape, &weights[parameters.kernel.clone()]),
            layer: layer.clone(),
            parameters: parameters.clone(),
            takes,
            vectors,
            affine,
        }
    }

    /// A tanh is slow to compute again. If it has only a bias before it, all gradients follow from its output.
    fn core_is_output(&self) -> bool {
        self.layer.activation == Activation::Tanh && !self.layer.skip && self.layer.conditions == 0
    }

    fn channels(&self) -> usize {
        self.parameters.takes.channels + self.layer.noise
    }

    fn output_sites(&self) -> usize {
        self.layer.gives().size.pow(2)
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
    pub fn padded(&self, input: &[Lanes], given: Given) -> Buffer {
        dispatch!(simd::level(), simd => {
            unrolled(&self.takes, #[inline(always)] |takes| self.pad(simd, takes, input, given))
        })
    }

    /// What the backward pass is given: the convolution's output, or the layer's if [`Self::core_is_output`].
    pub fn core(&self, padded: &[f32], given: Given) -> Buffer {
        let mut core = self.convolution.apply(padded, given.samples);
        if self.core_is_output() {
            dispatch!(simd::level(), simd => for (vector, bias) in core.iter_mut().zip(self.affine.iter().cycle()) {
                *vector = tanh(vector.load(simd) + bias.load(simd)).into();
            });
        }
        core
    }

    /// The layer's output, unless that is `core` itself.
    pub fn activated(&self, padded: &[f32], core: &[Lanes], given: Given) -> Option<Buffer> {
        (!self.core_is_output()).then(|| dispatch!(simd::level(), simd => self.activate(simd, padded, core, given)))
    }

    #[inline(always)]
    fn pad<S: Simd>(&self, simd: S, takes: &[Range<usize>], input: &[Lanes], given: Given) -> Buffer {
        let (channels, inputs, noise) = (self.channels(), self.parameters.takes.channels, self.layer.noise);
        let mut buffer = Buffer::uncleared((given.samples * self.sources.len() * channels + 2 * SLACK).div_ceil(LANES));
        let (padded, mut at) = (Lanes::flat_mut(&mut buffer), 0);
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
        padded[at..].fill(0.0);
        buffer
    }

    #[inline(always)]
    fn activate<S: Simd>(&self, simd: S, padded: &[f32], convolved: &[Lanes], given: Given) -> Buffer {
        let (sites, width, vectors) = (self.output_sites(), self.gives.len(), self.vectors);
        let (activation, skip, centre) = (self.layer.activation, self.layer.skip, self.centre());
        let (channels, padded_sites) = (self.channels(), self.sources.len());
        let mut output = Buffer::uncleared(given.samples * sites * width);
        for (sample, output) in output.chunks_exact_mut(sites * width).enumerate() {
            let convolved = &convolved[sample * sites * vectors..][..sites * vectors];
            for column in 0..vectors {
                let (factor, offset) = self.modulation(simd, self.conditions(given, sample), column);
                for (site, corner) in self.corners.iter().enumerate() {
                    let linear = convolved[site * vectors + column].load(simd).mul_add(factor, offset);
                    let mut value = match activation {
                        Activation::None => linear,
                        Activation::Leaky | Activation::LeakyAndSquare => linear.max(linear * LEAK),
                        Activation::Tanh => tanh(linear),
                        Activation::Gated => unreachable!("gated layers run in a perceptron"),
                    };
                    if skip {
                        let start = (sample * padded_sites + corner + centre) * channels;
                        value += kernels::load_at(simd, padded, start + column * LANES);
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

    /// Room for the gradient of this layer's weights: its kernel's, then its affine rows.
    pub fn zero_gradient(&self) -> Vec<Lanes> {
        Lanes::zeros(self.convolution.gradient_len() + self.affine.len())
    }

    /// Puts a gradient in the layout of [`Self::zero_gradient`] into this layer's part of the stack's flat one.
    pub fn unpack_gradient(&self, packed: &[Lanes], part: &mut [f32]) {
        let (kernel, affine) = packed.split_at(self.convolution.gradient_len());
        let (of_kernel, of_affine) = part.split_at_mut(self.parameters.kernel.len());
        self.convolution.unpack_gradient(kernel, of_kernel);
        kernels::unpack_rows(affine, self.layer.outputs, of_affine);
    }

    /// Adds to the weights' gradient if the layer learns, and returns the input's gradient if `transposed` is given.
    pub fn backward(
        &self,
        core: &[Lanes],
        upstream: &[Lanes],
        given: Given,
        learning: Option<Learning>,
        transposed: Option<&[Panels]>,
    ) -> Buffer {
        let (padded, gradient) = learning.map(|learning| (learning.padded, learning.gradient)).unzip();
        let (kernel, affine) =
            gradient.map(|gradient| gradient.split_at_mut(gradient.len() - self.affine.len())).unzip();
        let local = dispatch!(simd::level(), simd => self.through_activation(simd, core, upstream, given, affine));
        let learning = padded.zip(kernel).map(|(padded, gradient)| Learning { padded, gradient });
        let of_padded = self.convolution.backward(&local, learning, transposed);
        if transposed.is_none() {
            return Buffer::default();
        }
        let (of_padded, samples) = (Lanes::flat(&of_padded), given.samples);
        dispatch!(simd::level(), simd => {
            unrolled(&self.takes, #[inline(always)] |takes| self.unpad(simd, takes, of_padded, upstream, samples))
        })
    }

    /// The gradient at the convolution's output.
    #[inline(always)]
    fn through_activation<S: Simd>(
        &self,
        simd: S,
        core: &[Lanes],
        upstream: &[Lanes],
        given: Given,
        mut affine: Option<&mut [Lanes]>,
    ) -> Buffer {
        let (sites, width, vectors, activation) =
            (self.output_sites(), self.gives.len(), self.vectors, self.layer.activation);
        let core_is_output = self.core_is_output();
        let mut local = Buffer::uncleared(core.len());
        for (sample, local) in local.chunks_exact_mut(sites * vectors).enumerate() {
            let core = &core[sample * sites * vectors..][..sites * vectors];
            let (upstream, conditions) =
                (&upstream[sample * sites * width..][..sites * width], self.conditions(given, sample));
            for column in 0..vectors {
                let (factor, offset) = self.modulation(simd, conditions, column);
                let (mut of_offset, mut of_factor) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
                for site in 0..sites {
                    let core = core[site * vectors + column].load(simd);
                    let (linear, mut slope) =
                        (core.mul_add(factor, offset), upstream[site * width + column].load(simd));
                    if activation == Activation::Tanh {
                        let value = if core_is_output { core } else { tanh(linear) };
                        slope *= value.mul_add(-value, 1.0);
                    } else if activation != Activation::None {
                        slope = linear.simd_lt(0.0).select(slope * LEAK, slope);
                    }
                    if activation == Activation::LeakyAndSquare {
                        slope = upstream[site * width + vectors + column].load(simd).mul_add(linear + linear, slope);
                    }
                    of_offset += slope;
                    of_factor = slope.mul_add(core, of_factor);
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
    fn unpad<S: Simd>(
        &self,
        simd: S,
        takes: &[Range<usize>],
        padded: &[f32],
        upstream: &[Lanes],
        samples: usize,
    ) -> Buffer {
        let inputs = self.parameters.takes.channels;
        let per_sample = self.parameters.takes.size.pow(2) * takes.len();
        let mut input = Buffer::zeros(samples * per_sample);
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
                for (corner, upstream) in self.corners.iter().zip(upstream) {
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
