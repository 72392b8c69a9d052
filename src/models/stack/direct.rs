//! A convolution as it is defined: each site's window times the kernel.

use fearless_simd::dispatch;

use super::buffer::Buffer;
use super::convolution::{Convolution, Learning, Shape};
use super::kernels::{self, Factors, Panels, Runs};
use crate::simd::{self, LANES, Lanes};

pub struct Direct {
    shape: Shape,
    kernel: Panels,
    starts: Vec<usize>,
}

impl Direct {
    pub fn new(shape: Shape, kernel: &[f32]) -> Self {
        let kernel = Panels::from_dense(kernel, shape.layer.outputs);
        Self { starts: shape.starts(shape.channels), kernel, shape }
    }

    /// Adds what each site sends back to its window.
    fn send_back(&self, of_output: &[Lanes], transposed: &Panels) -> Buffer {
        let Shape { ref layer, inputs, vectors, padded_size, output_size: size, .. } = self.shape;
        let offsets: Vec<usize> = itertools::iproduct!(0..layer.kernel, (0..layer.kernel * inputs).step_by(LANES))
            .map(|(run, first)| run * padded_size * inputs + first)
            .collect();
        // Down the columns: along a row, each addition would wait for the one before, whose vectors it partly overlaps.
        let (mut rows, mut starts) = (Vec::new(), Vec::new());
        for (sample, column) in itertools::iproduct!(0..self.shape.samples_in(of_output), 0..size) {
            rows.extend((0..size).map(|row| ((sample * size + row) * size + column) * vectors * LANES));
            starts.extend((0..size).map(|row| self.shape.corner(sample, row, column) * inputs));
        }
        let mut of_padded = self.shape.zero_input_gradient(of_output);
        let (values, row) = (Lanes::flat_mut(&mut of_padded), Runs::single(layer.outputs));
        let (starts, offsets) = (&starts[..], &offsets[..]);
        dispatch!(simd::level(), simd => {
            kernels::product(simd, Lanes::flat(of_output), &rows, row, transposed, #[inline(always)] move |site, column, sum| {
                kernels::add_at(values, starts[site] + offsets[column], sum);
            });
        });
        of_padded
    }
}

impl Convolution for Direct {
    fn apply(&self, padded: &[f32], samples: usize) -> Buffer {
        let starts = &self.starts[..samples * self.shape.output_sites()];
        let mut output = Buffer::uncleared(starts.len() * self.shape.vectors);
        kernels::write_product(padded, starts, self.shape.window(), &self.kernel, &mut output);
        output
    }

    /// For each output, what it sends back along each run of a window.
    fn transposed(&self) -> Vec<Panels> {
        let Shape { ref layer, inputs, channels, .. } = self.shape;
        let mut rows = Vec::new();
        for run in 0..layer.kernel {
            rows.resize(rows.len().next_multiple_of(LANES), None);
            for site in run * layer.kernel..(run + 1) * layer.kernel {
                rows.extend((site * channels..site * channels + inputs).map(Some));
            }
        }
        vec![self.kernel.transposed(&rows)]
    }

    fn gradient_len(&self) -> usize {
        self.shape.layer.kernel.pow(2) * self.shape.channels * self.shape.vectors
    }

    fn unpack_gradient(&self, packed: &[Lanes], kernel: &mut [f32]) {
        kernels::unpack_rows(packed, self.shape.layer.outputs, kernel);
    }

    fn backward(&self, of_output: &[Lanes], learning: Option<Learning>, transposed: Option<&[Panels]>) -> Buffer {
        if let Some(Learning { padded, gradient }) = learning {
            let starts = &self.starts[..of_output.len() / self.shape.vectors];
            let factors = Factors { rows: of_output, columns: self.shape.layer.outputs };
            kernels::add_outer(padded, starts, self.shape.window(), factors, gradient);
        }
        transposed.map_or_else(Buffer::default, |transposed| self.send_back(of_output, &transposed[0]))
    }
}
