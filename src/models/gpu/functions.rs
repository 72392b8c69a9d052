//! Functions that stay finite for any argument.

use burn::cubecl::{self, prelude::*};

/// The cap keeps the exponential finite, since shaders need not handle infinities.
#[cube]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + f32::exp(f32::min(-x, 80.0)))
}

/// The cap keeps the exponentials inside some GPUs' own `tanh` finite.
#[cube]
pub fn tanh(x: f32) -> f32 {
    f32::tanh(clamp(x, -20.0f32, 20.0f32))
}
