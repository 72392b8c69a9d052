//! The networks that the paper's group has published for L = 8: plain convolutions with tanh, told T as a channel.
//!
//! At the default widths and L = 8, the generator has 8,842 weights and the discriminator 9,131. Only a critic's dense
//! layer grows with L.

use std::sync::Arc;

use super::stack::{Activation, Extent, Layer, Output, Padding, Stack};

/// The smallest lattice that they are meant for. The critics' unpadded layers take six rows off it.
pub const SMALLEST_SIZE: usize = 8;
/// The inputs of a critic's head there, at the default width.
pub const FLAT_AT_SMALLEST: usize = 128;

fn convolution(size: usize, outputs: usize, padding: Padding) -> Layer {
    Layer { activation: Activation::Tanh, padding, ..Layer::convolution(size, outputs) }
}

/// From one channel of noise.
pub fn generator(size: usize, width: usize, padding: Padding, outputs: usize, output: Output) -> Arc<Stack> {
    let layers = [
        Layer { kernel: 5, noise: 1, ..convolution(size, width.div_ceil(2), padding) },
        Layer { kernel: 5, ..convolution(size, width, padding) },
        convolution(size, 2 * width, padding),
        Layer { activation: Activation::None, ..convolution(size, outputs, padding) },
    ];
    Stack::new(Extent { size, channels: 1 }, layers, output)
}

/// A critic's convolutions. Their last lattice goes to the head as one flat vector.
pub fn trunk(input: Extent, width: usize, padding: Padding, is_told_temperature: bool) -> Arc<Stack> {
    let size = input.size;
    let layers = [
        Layer { noise: is_told_temperature.into(), ..convolution(size, width.div_ceil(2), padding) },
        convolution(size, (5 * width).div_ceil(8), Padding::None),
        convolution(size - 2, width, Padding::None),
        convolution(size - 4, 2 * width, Padding::None),
    ];
    Stack::new(input, layers, Output::Lattice)
}

pub fn head(inputs: usize, width: usize, outputs: usize) -> Arc<Stack> {
    let layers = [Layer::dense(width, Activation::Tanh), Layer::dense(outputs, Activation::None)];
    Stack::new(Extent::vector(inputs), layers, Output::Lattice)
}
