//! The convolution to one or two channels that ends a generator.
//!
//! With outputs in the lanes most lanes would idle, so here the lanes run along the window.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::buffer::Buffer;
use super::convolution::{Convolution, Learning, Shape};
use super::kernels::{self, Panels, Runs};
use crate::simd::{self, LANES, Lanes};

const MOST_OUTPUTS: usize = 2;

/// A vector's worth of a window.
struct Piece {
    /// Where it starts in the padded input, from the window's corner.
    offset: usize,
    /// The kernel's rows that it meets.
    rows: Range<usize>,
    /// For each output. Lanes past the end of a run are zero.
    weights: [Lanes; MOST_OUTPUTS],
}

/// It reads up to a vector past each run of a window.
pub struct Narrow {
    shape: Shape,
    kernel: Vec<f32>,
    pieces: Vec<Piece>,
    starts: Vec<usize>,
}

impl Narrow {
    pub fn suits(shape: &Shape) -> bool {
        shape.layer.outputs <= MOST_OUTPUTS && shape.layer.stride == 1
    }

    pub fn new(shape: Shape, kernel: &[f32]) -> Self {
        let (runs, outputs) = (shape.window(), shape.layer.outputs);
        let piece = |(run, first): (usize, usize)| {
            let rows = run * runs.length + first..run * runs.length + runs.length.min(first + LANES);
            let mut weights = [Lanes::default(); MOST_OUTPUTS];
            for (output, (lane, row)) in itertools::iproduct!(0..outputs, rows.clone().enumerate()) {
                weights[output].0[lane] = kernel[row * outputs + output];
            }
            Piece { offset: run * runs.step + first, rows, weights }
        };
        let pieces = itertools::iproduct!(0..runs.count, (0..runs.length).step_by(LANES)).map(piece).collect();
        Self { starts: shape.starts(shape.channels), kernel: kernel.to_vec(), pieces, shape }
    }

    #[inline(always)]
    fn multiply<S: Simd, const SITES: usize>(&self, simd: S, padded: &[f32], sums: &mut [Lanes]) {
        for (starts, sums) in self.starts.chunks(SITES).zip(sums.chunks_mut(SITES)) {
            // A short last tile repeats its last site.
            let starts: [usize; SITES] = std::array::from_fn(|site| starts[site.min(sums.len() - 1)]);
            let mut parts = [[f32x16::splat(simd, 0.0); MOST_OUTPUTS]; SITES];
            for Piece { offset, weights: [first, second], .. } in &self.pieces {
                let (first, second) = (first.load(simd), second.load(simd));
                for (parts, start) in parts.iter_mut().zip(&starts) {
                    let window = kernels::load_at(simd, padded, start + offset);
                    *parts = [window.mul_add(first, parts[0]), window.mul_add(second, parts[1])];
                }
            }
            for (sum, [first, second]) in sums.iter_mut().zip(&kernels::stored(parts)) {
                *sum = Lanes::default();
                (sum.0[0], sum.0[1]) = (first.load(simd).reduce_sum(), second.load(simd).reduce_sum());
            }
        }
    }

    #[inline(always)]
    fn learn<S: Simd>(&self, simd: S, of_output: &[Lanes], learning: Learning) {
        /// So many sums at once hide the latency of each.
        const PIECES: usize = 3;
        let totals = learning.gradient.as_chunks_mut::<MOST_OUTPUTS>().0;
        for (pieces, totals) in self.pieces.chunks(PIECES).zip(totals.chunks_mut(PIECES)) {
            let offsets: [usize; PIECES] = std::array::from_fn(|piece| pieces[piece.min(pieces.len() - 1)].offset);
            let mut sums = [[f32x16::splat(simd, 0.0); MOST_OUTPUTS]; PIECES];
            for (start, Lanes([first, second, ..])) in self.starts.iter().zip(of_output) {
                for (sums, offset) in sums.iter_mut().zip(&offsets) {
                    let window = kernels::load_at(simd, learning.padded, start + offset);
                    *sums = [window.mul_add(*first, sums[0]), window.mul_add(*second, sums[1])];
                }
            }
            for (total, sum) in totals.as_flattened_mut().iter_mut().zip(kernels::stored(sums).as_flattened()) {
                total.add(sum.load(simd));
            }
        }
    }

    /// Each padded site gathers from the outputs that saw it, as a convolution with the kernel turned round.
    fn send_back(&self, of_output: &[Lanes], turned: &Panels) -> Buffer {
        let Shape { ref layer, inputs, padded_size, output_size, .. } = self.shape;
        let (samples, margin) = (self.shape.samples_in(of_output), layer.kernel - 1);
        let framed_size = output_size + 2 * margin;
        let mut framed = vec![[0.0; MOST_OUTPUTS]; samples * framed_size.pow(2)];
        for (index, sites) in of_output.chunks_exact(output_size).enumerate() {
            let row = index / output_size * framed_size + index % output_size + margin;
            for (pair, Lanes([first, second, ..])) in framed[row * framed_size + margin..].iter_mut().zip(sites) {
                *pair = [*first, *second];
            }
        }
        let mut starts = Vec::with_capacity(samples * padded_size.pow(2));
        for (sample, row) in itertools::iproduct!(0..samples, 0..padded_size) {
            let first = (sample * framed_size + row) * framed_size;
            starts.extend((first..first + padded_size).map(|site| site * MOST_OUTPUTS));
        }
        let window =
            Runs { count: layer.kernel, length: layer.kernel * MOST_OUTPUTS, step: framed_size * MOST_OUTPUTS };
        let mut of_padded = self.shape.zero_input_gradient(of_output);
        let values = Lanes::flat_mut(&mut of_padded);
        dispatch!(simd::level(), simd => {
            kernels::product(simd, framed.as_flattened(), &starts, window, turned, #[inline(always)] move |site, column, sum| {
                kernels::add_at(values, site * inputs + column * LANES, sum);
            });
        });
        of_padded
    }
}

impl Convolution for Narrow {
    fn apply(&self, padded: &[f32], samples: usize) -> Buffer {
        let mut output = Buffer::uncleared(samples * self.shape.output_sites());
        // As many sites at once as leave room in the registers.
        dispatch!(simd::level(), simd => match kernels::has_wide_registers(simd) {
            true => self.multiply::<_, 4>(simd, padded, &mut output),
            false => self.multiply::<_, 2>(simd, padded, &mut output),
        });
        output
    }

    fn transposed(&self) -> Vec<Panels> {
        let Shape { ref layer, inputs, channels, .. } = self.shape;
        let mut turned = Vec::new();
        for (site, output) in itertools::iproduct!((0..layer.kernel.pow(2)).rev(), 0..MOST_OUTPUTS) {
            let weight =
                |row: usize| if output < layer.outputs { self.kernel[row * layer.outputs + output] } else { 0.0 };
            turned.extend((site * channels..site * channels + inputs).map(weight));
            // Spare lanes are added to the next site, so they must be zero.
            turned.resize(turned.len().next_multiple_of(LANES), 0.0);
        }
        vec![Panels::from_dense(&turned, inputs.next_multiple_of(LANES))]
    }

    fn gradient_len(&self) -> usize {
        self.pieces.len() * MOST_OUTPUTS
    }

    fn unpack_gradient(&self, packed: &[Lanes], kernel: &mut [f32]) {
        let outputs = self.shape.layer.outputs;
        for (piece, sums) in self.pieces.iter().zip(packed.chunks_exact(MOST_OUTPUTS)) {
            for (output, (lane, row)) in itertools::iproduct!(0..outputs, piece.rows.clone().enumerate()) {
                kernel[row * outputs + output] = sums[output].0[lane];
            }
        }
    }

    fn backward(&self, of_output: &[Lanes], learning: Option<Learning>, transposed: Option<&[Panels]>) -> Buffer {
        if let Some(learning) = learning {
            dispatch!(simd::level(), simd => self.learn(simd, of_output, learning));
        }
        transposed.map_or_else(Buffer::default, |transposed| self.send_back(of_output, &transposed[0]))
    }
}
