//! The one operation that all networks are made of: a stack of convolutions, channels last.
//!
//! The CPU runs a whole stack, and its gradients, on a few samples at a time while they are in cache. A GPU runs a
//! kernel of ours for each layer. Tests hold both to `reference`, which defines a stack in Burn's own operations.

mod buffer;
mod convolution;
mod direct;
mod fused;
mod gated;
#[cfg(feature = "gpu")]
mod gpu;
mod kernels;
mod narrow;
mod packed;
#[cfg(test)]
mod reference;
mod square;
#[cfg(test)]
pub mod tests;
mod winograd;

use std::ops::Range;
use std::sync::Arc;

use burn::prelude::*;

pub use fused::{Pass, WantedGradients};
pub use gated::{GatedStack, Workspace};
#[cfg(feature = "gpu")]
pub use gpu::{GpuPass, GpuSide};

/// Work that passes once over the weights is shared among threads in pieces of about this many.
pub const WEIGHTS_PER_THREAD: usize = 1 << 16;

/// The slope of the leaky ReLU below zero.
const LEAK: f32 = 0.2;
/// Keeps the normalisation of a zero vector finite.
const TINY: f32 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activation {
    None,
    Leaky,
    /// The leaky ReLU of every channel, then its square, which lets a network see bond energies.
    LeakyAndSquare,
    Tanh,
    /// The first half of the channels through x / (1 + exp(-x)), times the second half. On the CPU, only in a [`GatedStack`].
    Gated,
}

/// What a convolution sees beyond the lattice's edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Padding {
    Periodic,
    Zeros,
    /// Nothing: only windows inside the lattice count, so it shrinks.
    None,
}

impl Padding {
    pub fn periodic_if(periodic: bool) -> Self {
        if periodic { Self::Periodic } else { Self::Zeros }
    }
}

/// `activation(conv(input and noise) * (1 + conditions · gain) + bias + conditions · shift)`, plus the input if `skip`.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The side that the incoming lattice is stretched to, by repeating sites.
    pub size: usize,
    pub outputs: usize,
    /// An odd number; 1 for a dense layer.
    pub kernel: usize,
    pub stride: usize,
    pub padding: Padding,
    /// How many noise channels join the input, and where they start in each sample's noise.
    pub noise: usize,
    pub noise_start: usize,
    pub conditions: usize,
    pub activation: Activation,
    pub skip: bool,
}

impl Layer {
    /// A periodic 3 x 3 convolution with a leaky ReLU.
    pub fn convolution(size: usize, outputs: usize) -> Self {
        let activation = Activation::Leaky;
        Self {
            size,
            outputs,
            kernel: 3,
            stride: 1,
            padding: Padding::Periodic,
            noise: 0,
            noise_start: 0,
            conditions: 0,
            activation,
            skip: false,
        }
    }

    pub fn dense(outputs: usize, activation: Activation) -> Self {
        Self { kernel: 1, activation, ..Self::convolution(1, outputs) }
    }

    /// The side and the channels of what it gives.
    pub fn gives(&self) -> Extent {
        let channels = match self.activation {
            Activation::None | Activation::Leaky | Activation::Tanh => self.outputs,
            Activation::LeakyAndSquare => 2 * self.outputs,
            Activation::Gated => self.outputs / 2,
        };
        Extent { size: (self.padded_size() - self.kernel) / self.stride + 1, channels }
    }

    /// How a site's window lies in a padded input of this many channels.
    fn window(&self, channels: usize) -> kernels::Runs {
        kernels::Runs { count: self.kernel, length: self.kernel * channels, step: self.padded_size() * channels }
    }

    fn margin(&self) -> usize {
        if self.padding == Padding::None { 0 } else { self.kernel / 2 }
    }

    fn padded_size(&self) -> usize {
        self.size + 2 * self.margin()
    }

    /// For each padded row or column, the one that it shows of a lattice of side `from` moved by `shift`.
    fn sources(&self, from: usize, shift: usize) -> Vec<Option<usize>> {
        let margin = self.margin();
        let source = |padded: usize| {
            let inside = (margin..margin + self.size).contains(&padded);
            (inside || self.padding == Padding::Periodic)
                .then(|| (padded + self.size - margin + shift) % self.size * from / self.size)
        };
        (0..self.padded_size()).map(source).collect()
    }
}

/// A square lattice of channels.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub size: usize,
    pub channels: usize,
}

impl Extent {
    pub fn vector(channels: usize) -> Self {
        Self { size: 1, channels }
    }

    pub fn len(self) -> usize {
        self.size * self.size * self.channels
    }
}

/// What a stack gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    /// The last layer's lattice.
    Lattice,
    /// That lattice, of two channels, scaled to unit length at each site.
    UnitVectors,
    /// The lattice means of the input and of every layer, side by side.
    Means,
}

/// Where one layer's parameters lie in the stack's flat weights.
#[derive(Clone, Debug)]
pub struct Parameters {
    pub takes: Extent,
    /// `[kernel, kernel, channels and noise, outputs]`.
    pub kernel: Range<usize>,
    pub bias: Range<usize>,
    /// `[conditions, outputs]` each.
    pub gain: Range<usize>,
    pub shift: Range<usize>,
}

/// Layers applied in turn. All their weights are one flat tensor, so an optimiser step is a handful of operations.
#[derive(Debug)]
pub struct Stack {
    pub input: Extent,
    pub layers: Vec<(Layer, Parameters)>,
    output: Output,
}

impl Stack {
    pub fn new(input: Extent, layers: impl IntoIterator<Item = Layer>, output: Output) -> Arc<Self> {
        let (mut takes, mut end) = (input, 0);
        let mut next = |length: usize| {
            end += length;
            end - length..end
        };
        let place = |layer: Layer| {
            let kernel = next(layer.kernel.pow(2) * (takes.channels + layer.noise) * layer.outputs);
            let [bias, gain, shift] = [1, layer.conditions, layer.conditions].map(|rows| next(rows * layer.outputs));
            let parameters =
                Parameters { takes: std::mem::replace(&mut takes, layer.gives()), kernel, bias, gain, shift };
            (layer, parameters)
        };
        Arc::new(Self { input, layers: layers.into_iter().map(place).collect(), output })
    }

    pub fn weight_count(&self) -> usize {
        self.layers.last().map_or(0, |(_, parameters)| parameters.shift.end)
    }

    /// The noise values that each sample needs.
    pub fn noise_count(&self) -> usize {
        self.layers.iter().map(|(layer, _)| layer.noise_start + layer.noise * layer.size.pow(2)).max().unwrap_or(0)
    }

    /// The input's extent, then each layer's.
    fn extents(&self) -> impl Iterator<Item = Extent> {
        std::iter::once(self.input).chain(self.layers.iter().map(|(layer, _)| layer.gives()))
    }

    /// The values that it gives for each sample.
    pub fn output_count(&self) -> usize {
        match self.output {
            Output::Means => self.extents().map(|extent| extent.channels).sum(),
            Output::Lattice | Output::UnitVectors => self.extents().last().map_or(0, Extent::len),
        }
    }
}

/// What a stack is given besides its input. None of it gets a gradient.
#[derive(Clone, Default)]
pub struct Side<B: Backend> {
    /// `[samples, conditions]`.
    pub conditions: Option<Tensor<B, 2>>,
    /// `[samples, noise_count]`.
    pub noise: Option<Tensor<B, 2>>,
    /// For each sample, the angle by which its two input channels are turned.
    pub turns: Option<Tensor<B, 2>>,
    /// How far the input is moved round the torus. The first layer must not then stretch it.
    pub shift: [usize; 2],
}

/// A [`Side`] as the CPU reads it. What is not given is empty.
pub struct SideValues {
    pub conditions: Vec<f32>,
    pub noise: Vec<f32>,
    pub turns: Vec<f32>,
    pub shift: [usize; 2],
}
