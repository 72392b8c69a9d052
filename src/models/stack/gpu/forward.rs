//! A layer's output in one kernel: convolution, conditioning, activation and skip.
//!
//! A row is one output site of one sample.

use burn::cubecl::std::FastDivmod;
use burn::cubecl::{self, prelude::*};

use super::wiring::NO_SITE;
use crate::models::gpu::card::Matrix;
use crate::models::gpu::functions::{sigmoid, tanh};
use crate::models::gpu::product::{Place, Product, ProductExpand, Tiles, multiply};
use crate::models::stack::{Activation, LEAK};

/// What a convolution reads: for each row, the input's and the noise's channels at each tap.
#[derive(CubeLaunch, CubeType)]
pub struct Windows {
    pub input: Matrix,
    pub noise: Matrix,
    pub sources: Array<u32>,
    pub sites: FastDivmod<usize>,
    pub taps: usize,
    /// Those of the input and of the noise together.
    pub channels: FastDivmod<usize>,
    pub input_channels: usize,
    pub noise_channels: usize,
    pub noise_start: usize,
}

#[cube]
impl Windows {
    pub fn at(&self, row: usize, place: usize) -> f32 {
        let (tap, channel) = self.channels.div_mod(place);
        self.at_tap(row, tap, channel)
    }

    fn at_tap(&self, row: usize, tap: usize, channel: usize) -> f32 {
        let (sample, site) = self.sites.div_mod(row);
        let is_noise = channel >= self.input_channels;
        let source = self.sources[2 * (site * self.taps + tap) + usize::cast_from(is_noise)];
        let mut value = 0.0f32;
        if source != NO_SITE {
            if is_noise {
                let first = self.noise_start + source as usize * self.noise_channels;
                value = self.noise.at(sample, first + channel - self.input_channels);
            } else {
                value = self.input.at(sample, source as usize * self.input_channels + channel);
            }
        }
        value
    }
}

/// Where a layer's parameters start in the stack's flat weights.
#[derive(CubeLaunch, CubeType)]
pub struct Starts {
    pub kernel: usize,
    pub bias: usize,
    pub gain: usize,
    pub shift: usize,
}

/// A layer's parameters, and the conditions that they meet.
#[derive(CubeLaunch, CubeType)]
pub struct Weights {
    pub flat: Array<f32>,
    pub starts: Starts,
    pub outputs: usize,
    pub conditions: Matrix,
    pub condition_count: usize,
}

#[cube]
impl Weights {
    fn conditioned(&self, start: usize, sample: usize, output: usize) -> f32 {
        let mut sum = 0.0f32;
        for index in 0..self.condition_count {
            sum += self.conditions.at(sample, index) * self.flat[start + index * self.outputs + output];
        }
        sum
    }

    /// What a convolution's output is multiplied by.
    pub fn factor(&self, sample: usize, output: usize) -> f32 {
        1.0 + self.conditioned(self.starts.gain, sample, output)
    }

    /// What the activation is given.
    pub fn linear(&self, sample: usize, output: usize, convolved: f32) -> f32 {
        let offset = self.flat[self.starts.bias + output] + self.conditioned(self.starts.shift, sample, output);
        convolved * self.factor(sample, output) + offset
    }
}

#[derive(CubeLaunch, CubeType)]
pub struct Forward {
    pub windows: Windows,
    pub weights: Weights,
    /// The channels that it gives.
    pub channels: usize,
    #[cube(comptime)]
    pub activation: Activation,
    #[cube(comptime)]
    pub skip: bool,
    /// Whether the convolution's own output is kept, for a backward pass. It is 0 or 1.
    pub is_traced: u32,
}

#[derive(CubeLaunch, CubeType)]
pub struct Outputs {
    pub activated: Array<f32>,
    pub convolved: Array<f32>,
}

#[cube]
impl Forward {
    fn linear(&self, outputs: &mut Outputs, row: usize, output: usize, convolved: f32) -> f32 {
        if self.is_traced != 0 {
            outputs.convolved[row * self.weights.outputs + output] = convolved;
        }
        self.weights.linear(self.windows.sites.div(row), output, convolved)
    }

    fn give(&self, outputs: &mut Outputs, row: usize, channel: usize, value: f32) {
        let mut total = value;
        if comptime![self.skip] {
            total += self.windows.at_tap(row, self.windows.taps / 2, channel);
        }
        outputs.activated[row * self.channels + channel] = total;
    }

    /// For any activation but the gated one.
    fn activate(&self, outputs: &mut Outputs, row: usize, output: usize, convolved: f32) {
        let linear = self.linear(outputs, row, output, convolved);
        let value = match comptime![self.activation] {
            Activation::None => linear,
            Activation::Tanh => tanh(linear),
            _ => select(linear < 0.0, linear * LEAK, linear),
        };
        self.give(outputs, row, output, value);
        if comptime![self.activation == Activation::LeakyAndSquare] {
            self.give(outputs, row, self.weights.outputs + output, linear * linear);
        }
    }
}

#[cube]
impl Product<Outputs> for Forward {
    fn left(&self, row: usize, term: usize) -> f32 {
        self.windows.at(row, term)
    }

    fn right(&self, _first_row: usize, term: usize, column: usize) -> f32 {
        self.weights.flat[self.weights.starts.kernel + term * self.weights.outputs + column]
    }

    fn put(&self, target: &mut Outputs, place: Place, first: f32, second: f32) {
        let partner = place.pair + self.weights.outputs.div_ceil(2);
        if comptime![self.activation == Activation::Gated] {
            let gate = self.linear(target, place.row, place.pair, first);
            let signal = self.linear(target, place.row, partner, second);
            self.give(target, place.row, place.pair, gate * sigmoid(gate) * signal);
        } else {
            self.activate(target, place.row, place.pair, first);
            if partner < self.weights.outputs {
                self.activate(target, place.row, partner, second);
            }
        }
    }
}

#[cube(launch)]
pub fn layer_forward(layer: &Forward, outputs: &mut Outputs, tiles: &Tiles) {
    multiply::<Outputs, Forward>(layer, outputs, tiles);
}
