//! The convolution to one or two channels that ends a generator.
//!
//! With outputs in the lanes most lanes would idle, so here the lanes run along the window.

use fearless_simd::{f32x16, prelude::*};

use super::kernels::Runs;
use crate::simd::{LANES, Lanes};

pub const MOST_OUTPUTS: usize = 2;

/// A kernel cut into vectors along the window: for each, where it starts in the window, and each output's weights.
pub struct NarrowKernel(Vec<(usize, [Lanes; MOST_OUTPUTS])>);

impl NarrowKernel {
    /// From `[values of a window, outputs]`.
    pub fn new(kernel: &[f32], outputs: usize, runs: Runs) -> Self {
        let vector = |(run, first): (usize, usize)| {
            let mut weights = [Lanes::default(); MOST_OUTPUTS];
            for (output, lane) in itertools::iproduct!(0..outputs, 0..LANES.min(runs.length - first)) {
                weights[output].0[lane] = kernel[(run * runs.length + first + lane) * outputs + output];
            }
            (run * runs.step + first, weights)
        };
        Self(itertools::iproduct!(0..runs.count, (0..runs.length).step_by(LANES)).map(vector).collect())
    }

    /// Multiplies the window at each of `starts` by the kernel. It reads up to a vector past each run.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, values: &[f32], starts: &[usize], sums: &mut [Lanes]) {
        const SITES: usize = 4;
        for (starts, sums) in starts.chunks(SITES).zip(sums.chunks_mut(SITES)) {
            // A short last tile repeats its last site.
            let starts: [usize; SITES] = std::array::from_fn(|site| starts[site.min(starts.len() - 1)]);
            let mut parts = [[f32x16::splat(simd, 0.0); MOST_OUTPUTS]; SITES];
            for (offset, [first, second]) in &self.0 {
                let (first, second) = (first.load(simd), second.load(simd));
                for (parts, start) in parts.iter_mut().zip(starts) {
                    let window = f32x16::from_slice(simd, &values[start + offset..][..LANES]);
                    *parts = [window.mul_add(first, parts[0]), window.mul_add(second, parts[1])];
                }
            }
            for (sum, [first, second]) in sums.iter_mut().zip(parts) {
                (sum.0[0], sum.0[1]) = (first.reduce_sum(), second.reduce_sum());
            }
        }
    }
}
