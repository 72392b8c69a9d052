//! The linear part of a layer on the CPU, and the choice among the ways to compute it.

use super::buffer::Buffer;
use super::direct::Direct;
use super::kernels::{Panels, Runs};
use super::narrow::Narrow;
use super::winograd::{FourByFour, Strided, Winograd};
use super::{Layer, Parameters};
use crate::simd::{LANES, Lanes};

/// What a kernel gets its gradient from, and where that is added.
pub struct Learning<'a> {
    pub padded: &'a [f32],
    pub gradient: &'a mut [Lanes],
}

/// A kernel in the layout of one method. It reads a tile's dense, padded input, and gives whole vectors for each site.
pub trait Convolution: Send + Sync {
    fn apply(&self, padded: &[f32], samples: usize) -> Buffer;

    /// The matrices that send a gradient back to the input.
    fn transposed(&self) -> Vec<Panels>;

    /// The length of the kernel's gradient in this method's layout.
    fn gradient_len(&self) -> usize;

    /// Puts such a gradient into the layout of the flat weights.
    fn unpack_gradient(&self, packed: &[Lanes], kernel: &mut [f32]);

    /// Given the gradient at its output, adds to the kernel's if it learns. With `transposed`, it also returns the
    /// padded input's: dense, without the noise channels, and with a vector to spare.
    fn backward(&self, of_output: &[Lanes], learning: Option<Learning>, transposed: Option<&[Panels]>) -> Buffer;
}

/// The fastest method for a layer, by its shape alone, so that a sample's result does not depend on its batch.
pub fn fastest(shape: Shape, kernel: &[f32]) -> Box<dyn Convolution> {
    if Narrow::suits(&shape) {
        Box::new(Narrow::new(shape, kernel))
    } else if FourByFour::suits(&shape) {
        Box::new(Winograd::<FourByFour, _, _>::new(shape, kernel))
    } else if Strided::suits(&shape) {
        Box::new(Winograd::<Strided, _, _>::new(shape, kernel))
    } else {
        Box::new(Direct::new(shape, kernel))
    }
}

/// The sizes of one layer's convolution.
#[derive(Clone)]
pub struct Shape {
    pub layer: Layer,
    /// The input's channels, which get a gradient.
    pub inputs: usize,
    /// Those and the noise's: the values of a padded site.
    pub channels: usize,
    /// Vectors in a site of the output.
    pub vectors: usize,
    pub padded_size: usize,
    pub output_size: usize,
    /// The most samples that it is given at once.
    pub tile: usize,
}

impl Shape {
    pub fn new(layer: &Layer, parameters: &Parameters, tile: usize) -> Self {
        Self {
            layer: layer.clone(),
            inputs: parameters.takes.channels,
            channels: parameters.takes.channels + layer.noise,
            vectors: layer.outputs.div_ceil(LANES),
            padded_size: layer.padded_size(),
            output_size: layer.gives().size,
            tile,
        }
    }

    pub fn output_sites(&self) -> usize {
        self.output_size.pow(2)
    }

    pub fn window(&self) -> Runs {
        self.layer.window(self.channels)
    }

    /// The padded site at which the window of an output site starts.
    pub fn corner(&self, sample: usize, row: usize, column: usize) -> usize {
        (sample * self.padded_size + row * self.layer.stride) * self.padded_size + column * self.layer.stride
    }

    /// Where the window of each output site of a full tile starts, if a padded site has this many values.
    pub fn starts(&self, values: usize) -> Vec<usize> {
        let mut starts = Vec::with_capacity(self.tile * self.output_sites());
        for (sample, row) in itertools::iproduct!(0..self.tile, 0..self.output_size) {
            starts.extend((0..self.output_size).map(|column| self.corner(sample, row, column) * values));
        }
        starts
    }

    /// Room for the padded input's gradient, for the samples of this gradient at the output.
    pub fn zero_input_gradient(&self, of_output: &[Lanes]) -> Buffer {
        Buffer::zeros((self.samples_in(of_output) * self.padded_size.pow(2) * self.inputs).div_ceil(LANES) + 1)
    }

    pub fn samples_in(&self, output: &[Lanes]) -> usize {
        output.len() / (self.output_sites() * self.vectors)
    }
}
