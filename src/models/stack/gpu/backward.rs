//! The gradient on its way down a stack. One kernel takes it back through a convolution, and on through the
//! activation of the layer below.

use burn::cubecl::std::FastDivmod;
use burn::cubecl::{self, prelude::*};

use super::forward::Weights;
use super::wiring::NO_SITE;
use crate::models::gpu::card::Matrix;
use crate::models::gpu::functions::{sigmoid, tanh};
use crate::models::gpu::product::{Place, Product, ProductExpand, Tiles, multiply};
use crate::models::stack::{Activation, LEAK};

/// A lattice that the gradient arrives at: the stack's input, or the output of a layer.
#[derive(CubeLaunch, CubeType)]
pub struct Arrival {
    pub sites: FastDivmod<usize>,
    pub channels: usize,
    /// The gradient of the stack's means, where this lattice's start among them, and one over its sites. That share
    /// is zero if the stack gives no means.
    pub of_means: Matrix,
    pub first_mean: usize,
    pub share_of_mean: f32,
    /// Whether the lattice's own gradient is needed: by a skip, or as the result. It is 0 or 1.
    pub is_kept: u32,
    /// The rest is of the layer that gave the lattice, if there is one.
    #[cube(comptime)]
    pub activation: Option<Activation>,
    pub weights: Weights,
    pub convolved: Array<f32>,
    /// How far apart the planes of [`Gradients::of_layer`] lie, or zero if there is only one.
    pub plane: usize,
}

#[derive(CubeLaunch, CubeType)]
pub struct Gradients {
    pub of_lattice: Array<f32>,
    /// At the output of the layer's convolution. If its conditioning learns, two planes follow: at the offset that is
    /// added to that output, and at the factor that it is multiplied by.
    pub of_layer: Array<f32>,
}

#[cube]
impl Arrival {
    fn linear(&self, row: usize, output: usize) -> f32 {
        self.weights.linear(self.sites.div(row), output, self.convolved[row * self.weights.outputs + output])
    }

    /// Stores the gradient at what the activation was given.
    fn store(&self, gradients: &mut Gradients, row: usize, output: usize, slope: f32) {
        let index = row * self.weights.outputs + output;
        gradients.of_layer[index] = slope * self.weights.factor(self.sites.div(row), output);
        if self.plane != 0 {
            gradients.of_layer[self.plane + index] = slope;
            gradients.of_layer[2 * self.plane + index] = slope * self.convolved[index];
        }
    }

    /// The whole gradient of one channel, given what came through the layers above.
    fn complete(&self, gradients: &mut Gradients, row: usize, channel: usize, from_above: f32) -> f32 {
        let mut total = from_above;
        if self.share_of_mean != 0.0 {
            total += self.share_of_mean * self.of_means.at(self.sites.div(row), self.first_mean + channel);
        }
        if self.is_kept != 0 {
            gradients.of_lattice[row * self.channels + channel] = total;
        }
        total
    }

    /// For any activation whose channels are independent.
    fn receive_one(&self, gradients: &mut Gradients, row: usize, channel: usize, from_above: f32) {
        let upstream = self.complete(gradients, row, channel, from_above);
        if comptime![self.activation == Some(Activation::None)] {
            self.store(gradients, row, channel, upstream);
        } else if comptime![self.activation == Some(Activation::Leaky)] {
            self.store(gradients, row, channel, select(self.linear(row, channel) < 0.0, upstream * LEAK, upstream));
        } else if comptime![self.activation == Some(Activation::Tanh)] {
            let value = tanh(self.linear(row, channel));
            self.store(gradients, row, channel, upstream * (1.0 - value * value));
        } else if comptime![self.activation == Some(Activation::Gated)] {
            let (gate, signal) = (self.linear(row, channel), self.linear(row, self.channels + channel));
            let opening = sigmoid(gate);
            self.store(gradients, row, channel, upstream * signal * opening * (1.0 + gate * (1.0 - opening)));
            self.store(gradients, row, self.channels + channel, upstream * gate * opening);
        }
    }

    fn partner(&self, pair: usize) -> usize {
        pair + self.channels.div_ceil(2)
    }

    fn receive(&self, gradients: &mut Gradients, row: usize, pair: usize, first: f32, second: f32) {
        let partner = self.partner(pair);
        if comptime![self.activation == Some(Activation::LeakyAndSquare)] {
            let of_value = self.complete(gradients, row, pair, first);
            let of_square = self.complete(gradients, row, partner, second);
            let linear = self.linear(row, pair);
            self.store(
                gradients,
                row,
                pair,
                select(linear < 0.0, of_value * LEAK, of_value) + 2.0 * linear * of_square,
            );
        } else {
            self.receive_one(gradients, row, pair, first);
            if partner < self.channels {
                self.receive_one(gradients, row, partner, second);
            }
        }
    }
}

/// Starts at the last lattice, with a unit for each pair of channels. `upstream` is its gradient, unless the stack
/// gives means.
#[cube(launch)]
pub fn enter_gradient(last: &Arrival, upstream: &Matrix, gradients: &mut Gradients, rows: usize) {
    let pairs = last.channels.div_ceil(2);
    let (row, pair) = (ABSOLUTE_POS / pairs, ABSOLUTE_POS % pairs);
    if row < rows {
        let (sample, site) = last.sites.div_mod(row);
        let mut first = 0.0f32;
        let mut second = 0.0f32;
        if last.share_of_mean == 0.0 {
            first = upstream.at(sample, site * last.channels + pair);
            second = upstream.at(sample, site * last.channels + usize::min(last.partner(pair), last.channels - 1));
        }
        last.receive(gradients, row, pair, first, second);
    }
}

/// The way back through a layer's convolution and its skip. A row is one site of the layer's input, and a term is one
/// output at one tap.
#[derive(CubeLaunch, CubeType)]
pub struct Backward {
    /// What has arrived at the layer's output.
    pub above: Gradients,
    pub readers: Array<u32>,
    pub repeats: usize,
    pub taps: usize,
    pub output_sites: usize,
    /// The layer's outputs, as a divisor and as a number.
    pub outputs: FastDivmod<usize>,
    pub output_count: usize,
    pub kernel_start: usize,
    /// The kernel's channels: those of the input, and then those of the noise.
    pub kernel_channels: usize,
    #[cube(comptime)]
    pub skip: bool,
    pub below: Arrival,
}

#[cube]
impl Backward {
    /// The sum of one column of `values` over the output sites that read an input site at this tap.
    fn gathered(&self, values: &Array<f32>, width: usize, row: usize, tap: usize, column: usize) -> f32 {
        let (sample, site) = self.below.sites.div_mod(row);
        let mut sum = 0.0f32;
        for repeat in 0..self.repeats {
            let reader = self.readers[(site * self.taps + tap) * self.repeats + repeat];
            if reader != NO_SITE {
                sum += values[(sample * self.output_sites + reader as usize) * width + column];
            }
        }
        sum
    }

    fn with_skip(&self, row: usize, channel: usize, through_kernel: f32) -> f32 {
        let mut total = through_kernel;
        if comptime![self.skip] {
            // The partner of the last of an odd number of channels is never used, but must not be read past the end.
            let channel = usize::min(channel, self.below.channels - 1);
            total += self.gathered(&self.above.of_lattice, self.below.channels, row, self.taps / 2, channel);
        }
        total
    }
}

#[cube]
impl Product<Gradients> for Backward {
    fn left(&self, row: usize, term: usize) -> f32 {
        let (tap, output) = self.outputs.div_mod(term);
        self.gathered(&self.above.of_layer, self.output_count, row, tap, output)
    }

    fn right(&self, _first_row: usize, term: usize, column: usize) -> f32 {
        let (tap, output) = self.outputs.div_mod(term);
        self.below.weights.flat[self.kernel_start + (tap * self.kernel_channels + column) * self.output_count + output]
    }

    fn put(&self, target: &mut Gradients, place: Place, first: f32, second: f32) {
        let (row, pair) = (place.row, place.pair);
        let (first, second) = (self.with_skip(row, pair, first), self.with_skip(row, self.below.partner(pair), second));
        self.below.receive(target, row, pair, first, second);
    }
}

#[cube(launch)]
pub fn layer_backward(layer: &Backward, gradients: &mut Gradients, tiles: &Tiles) {
    multiply::<Gradients, Backward>(layer, gradients, tiles);
}
