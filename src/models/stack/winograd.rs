//! Winograd's convolution, which spends additions to save multiplications.
//!
//! As in a convolution by Fourier transform, a block of the input and the kernel are each taken to a few *points*,
//! multiplied there point by point, and taken back. The sum over channels is done at the points, as one matrix product
//! for each, so with many channels the transforms cost little. All steps are linear, and so the gradients are the same
//! steps transposed. A *block* is the square of outputs that one transform gives.

use std::cell::RefCell;
use std::marker::PhantomData;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::WEIGHTS_PER_THREAD;
use super::buffer::Buffer;
use super::convolution::{Convolution, Learning, Shape};
use super::kernels::{self, Factors, Panels, Runs};
use super::square::{Square, registers, transform, transposed};
use crate::simd::{self, LANES, Lanes};

/// The side of the kernels.
const SIDE: usize = 3;
/// A smaller output has too few blocks to repay the fetching of a matrix for each point.
const LEAST_SIZE: usize = 8;

/// In one dimension, `OUTPUTS` outputs from `POINTS` inputs: `BACK × ((INPUT × inputs) * (KERNEL × kernel))`,
/// where × is the matrix product and * is point by point.
pub trait Scheme<const POINTS: usize, const OUTPUTS: usize>: Send + Sync {
    const INPUT: [[f32; POINTS]; POINTS];
    const KERNEL: [[f32; SIDE]; POINTS];
    const BACK: [[f32; POINTS]; OUTPUTS];
}

/// 4 x 4 outputs at stride 1 for 36 multiplications instead of 144. The points are 0, ±1, ±2 and infinity.
pub struct FourByFour;

impl FourByFour {
    /// Whether it is faster than the direct way, as measured. Beyond 256 channels its matrices take too much memory.
    pub fn suits(shape: &Shape) -> bool {
        let Shape { ref layer, inputs, output_size, .. } = *shape;
        // Blocks overlap unless they divide the lattice, and only more channels make up for that.
        let computed_sites = output_size.next_multiple_of(4).pow(2);
        (layer.kernel, layer.stride) == (SIDE, 1)
            && output_size >= LEAST_SIZE
            && [inputs, layer.outputs].iter().all(|channels| (16..=256).contains(channels))
            && inputs * layer.outputs * shape.output_sites() >= 220 * computed_sites
    }
}

impl Scheme<6, 4> for FourByFour {
    const INPUT: [[f32; 6]; 6] = [
        [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
        [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
        [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
        [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
        [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
        [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
    ];
    const KERNEL: [[f32; 3]; 6] = [
        [1.0 / 4.0, 0.0, 0.0],
        [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
        [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
        [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
        [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
        [0.0, 0.0, 1.0],
    ];
    const BACK: [[f32; 6]; 4] = [
        [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
        [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
        [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
        [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
    ];
}

/// 2 x 2 outputs at stride 2 for 25 multiplications instead of 36: both outputs share the product of the middle input.
pub struct Strided;

impl Strided {
    /// Whether it is faster than the direct way, as measured. It saves too little to wait for larger matrices.
    pub fn suits(shape: &Shape) -> bool {
        (shape.layer.kernel, shape.layer.stride) == (SIDE, 2)
            && shape.output_size >= LEAST_SIZE
            && [shape.inputs, shape.layer.outputs].iter().all(|channels| (64..=128).contains(channels))
    }
}

impl Scheme<5, 2> for Strided {
    const INPUT: [[f32; 5]; 5] = [
        [1.0, 0.0, -1.0, 0.0, 0.0],
        [0.0, 1.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 1.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 1.0, 0.0],
        [0.0, 0.0, -1.0, 0.0, 1.0],
    ];
    const KERNEL: [[f32; 3]; 5] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    const BACK: [[f32; 5]; 2] = [[1.0, 1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0, 1.0]];
}

struct Block {
    /// The padded site at which its input starts.
    corner: usize,
    /// Its first output site.
    site: usize,
    /// The last block of a row or column moves back to stay inside the lattice, and so overlaps the one before.
    repeated_rows: usize,
    repeated_columns: usize,
}

/// A convolution of 3 x 3 whose output is at least one block wide.
pub struct Winograd<T, const POINTS: usize, const OUTPUTS: usize> {
    scheme: PhantomData<T>,
    shape: Shape,
    /// At each point, `[channels, outputs]`.
    kernel: Vec<Panels>,
    /// Those of a full tile.
    blocks: Vec<Block>,
}

/// A tile's blocks at the points: for each point a matrix, with a row of whole vectors for each block.
struct AtPoints<'a> {
    values: &'a mut [Lanes],
    blocks: usize,
    vectors: usize,
}

impl AtPoints<'_> {
    /// From one point's matrix to the next. It is odd, so that a block's points do not share one set of the cache.
    #[inline(always)]
    fn step(blocks: usize, vectors: usize) -> usize {
        (blocks * vectors) | 1
    }

    /// Where a block has its `side` x `side` points for the register that starts at this channel.
    #[inline(always)]
    fn square(&self, side: usize, block: usize, channel: usize) -> Square {
        let step = Self::step(self.blocks, self.vectors) * LANES;
        Square { first: block * self.vectors * LANES + channel, down: side * step, across: step }
    }

    fn matrix(&mut self, point: usize) -> &mut [Lanes] {
        &mut self.values[point * Self::step(self.blocks, self.vectors)..][..self.blocks * self.vectors]
    }

    /// Where each row starts in a matrix's values.
    fn row_starts(&self) -> Vec<usize> {
        (0..self.blocks).map(|block| block * self.vectors * LANES).collect()
    }
}

thread_local! {
    /// Room for the values at the points. It is never cleared: a lane that is not written first is a spare one.
    static ROOM: RefCell<Vec<Lanes>> = const { RefCell::new(Vec::new()) };
}

impl<T: Scheme<POINTS, OUTPUTS>, const POINTS: usize, const OUTPUTS: usize> Winograd<T, POINTS, OUTPUTS> {
    pub fn new(shape: Shape, kernel: &[f32]) -> Self {
        let (size, mut blocks) = (shape.output_size, Vec::new());
        let fresh = (0..size).step_by(OUTPUTS);
        for (sample, fresh_row, fresh_column) in itertools::iproduct!(0..shape.tile, fresh.clone(), fresh) {
            let (row, column) = (fresh_row.min(size - OUTPUTS), fresh_column.min(size - OUTPUTS));
            blocks.push(Block {
                corner: shape.corner(sample, row, column),
                site: (sample * size + row) * size + column,
                repeated_rows: fresh_row - row,
                repeated_columns: fresh_column - column,
            });
        }
        let kernel = dispatch!(simd::level(), simd => Self::kernel_at_points(simd, &shape, kernel));
        Self { scheme: PhantomData, shape, kernel, blocks }
    }

    #[inline(always)]
    fn kernel_at_points<S: Simd>(simd: S, shape: &Shape, kernel: &[f32]) -> Vec<Panels> {
        let zeros = |_| Panels::zeros(shape.channels, shape.layer.outputs);
        let mut at_points: Vec<Panels> = (0..POINTS * POINTS).map(zeros).collect();
        for channel in 0..shape.channels {
            for vector in 0..shape.vectors {
                let place = at_points[0].place(channel, vector);
                transform(
                    simd,
                    &T::KERNEL,
                    #[inline(always)]
                    |row, column| {
                        let row = (row * SIDE + column) * shape.channels + channel;
                        kernels::load_first(simd, &kernel[row * shape.layer.outputs + vector * LANES..])
                    },
                    #[inline(always)]
                    |row, column, value| at_points[row * POINTS + column].put(place, value),
                );
            }
        }
        at_points
    }

    fn blocks(&self, samples: usize) -> &[Block] {
        &self.blocks[..samples * self.blocks.len() / self.shape.tile]
    }

    /// Lends `work` room for the input's side of the products, and for the output's.
    fn with_room<R>(&self, blocks: usize, work: impl FnOnce(AtPoints, AtPoints) -> R) -> R {
        let (takes, gives) = (self.shape.channels.div_ceil(LANES), self.shape.vectors);
        let len = |vectors| POINTS * POINTS * AtPoints::step(blocks, vectors);
        ROOM.with_borrow_mut(|room| {
            room.resize(room.len().max(len(takes) + len(gives)), Lanes::default());
            let (inputs, outputs) = room.split_at_mut(len(takes));
            work(
                AtPoints { values: inputs, blocks, vectors: takes },
                AtPoints { values: outputs, blocks, vectors: gives },
            )
        })
    }

    /// A site's last register runs on into the next site. The products do not read those lanes.
    fn input_to_points(&self, padded: &[f32], points: &mut AtPoints) {
        let Shape { channels, padded_size, .. } = self.shape;
        dispatch!(simd::level(), simd => for (index, block) in self.blocks[..points.blocks].iter().enumerate() {
            for channel in registers(simd, channels) {
                let from = Square::in_lattice(padded_size, channels, block.corner, channel);
                let (to, values) = (points.square(POINTS, index, channel), Lanes::flat_mut(points.values));
                transform(
                    simd,
                    &T::INPUT,
                    #[inline(always)]
                    |row, column| from.load(simd, padded, row, column),
                    #[inline(always)]
                    |row, column, value| to.store(values, row, column, value),
                );
            }
        });
    }

    /// The transpose of [`Self::input_to_points`], without the noise. Spare lanes must be zero.
    fn add_input_gradient(&self, points: &AtPoints, of_padded: &mut [f32]) {
        let Shape { inputs, padded_size, .. } = self.shape;
        let values = Lanes::flat(points.values);
        dispatch!(simd::level(), simd => for (index, block) in self.blocks[..points.blocks].iter().enumerate() {
            for channel in registers(simd, inputs) {
                let from = points.square(POINTS, index, channel);
                let to = Square::in_lattice(padded_size, inputs, block.corner, channel);
                transform(
                    simd,
                    &const { transposed(T::INPUT) },
                    #[inline(always)]
                    |row, column| from.load(simd, values, row, column),
                    #[inline(always)]
                    |row, column, value| to.store(of_padded, row, column, to.load(simd, of_padded, row, column) + value),
                );
            }
        });
    }

    fn output_from_points(&self, points: &AtPoints, output: &mut [f32]) {
        let (lanes, values) = (self.shape.vectors * LANES, Lanes::flat(points.values));
        dispatch!(simd::level(), simd => for (index, block) in self.blocks[..points.blocks].iter().enumerate() {
            for channel in registers(simd, lanes) {
                let from = points.square(POINTS, index, channel);
                let to = Square::in_lattice(self.shape.output_size, lanes, block.site, channel);
                transform(
                    simd,
                    &T::BACK,
                    #[inline(always)]
                    |row, column| from.load(simd, values, row, column),
                    #[inline(always)]
                    |row, column, value| to.store(output, row, column, value),
                );
            }
        });
    }

    /// The transpose of [`Self::output_from_points`]. A site that two blocks hold counts in the first.
    fn output_gradient_to_points(&self, of_output: &[f32], points: &mut AtPoints) {
        let Shape { ref layer, vectors, output_size, .. } = self.shape;
        dispatch!(simd::level(), simd => for (index, block) in self.blocks[..points.blocks].iter().enumerate() {
            for channel in registers(simd, layer.outputs) {
                let from = Square::in_lattice(output_size, vectors * LANES, block.site, channel);
                let (to, values) = (points.square(POINTS, index, channel), Lanes::flat_mut(points.values));
                transform(
                    simd,
                    &const { transposed(T::BACK) },
                    #[inline(always)]
                    |row, column| match row < block.repeated_rows || column < block.repeated_columns {
                        true => simd::splat(simd, 0.0),
                        false => from.load(simd, of_output, row, column),
                    },
                    #[inline(always)]
                    |row, column, value| to.store(values, row, column, value),
                );
            }
        });
    }
}

/// At each point, `to` = `from` × that point's matrix, of which the first `rows` count.
fn multiply(from: &mut AtPoints, matrices: &[Panels], rows: usize, to: &mut AtPoints) {
    let starts = from.row_starts();
    for (point, matrix) in matrices.iter().enumerate() {
        kernels::write_product(Lanes::flat(from.matrix(point)), &starts, Runs::single(rows), matrix, to.matrix(point));
    }
}

impl<T: Scheme<POINTS, OUTPUTS>, const POINTS: usize, const OUTPUTS: usize> Convolution
    for Winograd<T, POINTS, OUTPUTS>
{
    fn apply(&self, padded: &[f32], samples: usize) -> Buffer {
        self.with_room(self.blocks(samples).len(), |mut inputs, mut outputs| {
            self.input_to_points(padded, &mut inputs);
            multiply(&mut inputs, &self.kernel, self.shape.channels, &mut outputs);
            let mut output = Buffer::uncleared(samples * self.shape.output_sites() * self.shape.vectors);
            self.output_from_points(&outputs, Lanes::flat_mut(&mut output));
            output
        })
    }

    fn transposed(&self) -> Vec<Panels> {
        let rows: Vec<_> = (0..self.shape.inputs).map(Some).collect();
        let least_points = WEIGHTS_PER_THREAD.div_ceil(self.shape.channels * self.shape.layer.outputs);
        self.kernel.par_iter().with_min_len(least_points).map(|matrix| matrix.transposed(&rows)).collect()
    }

    /// The gradient is summed at the points, and taken back once.
    fn gradient_len(&self) -> usize {
        POINTS * POINTS * self.shape.channels * self.shape.vectors
    }

    fn unpack_gradient(&self, packed: &[Lanes], kernel: &mut [f32]) {
        let per_point = self.shape.channels * self.shape.vectors;
        let mut rows = Lanes::zeros(SIDE * SIDE * per_point);
        dispatch!(simd::level(), simd => for place in 0..per_point {
            transform(
                simd,
                &const { transposed(T::KERNEL) },
                #[inline(always)]
                |row, column| packed[(row * POINTS + column) * per_point + place].load(simd),
                #[inline(always)]
                |row, column, value| rows[(row * SIDE + column) * per_point + place] = value.into(),
            );
        });
        kernels::unpack_rows(&rows, self.shape.layer.outputs, kernel);
    }

    fn backward(&self, of_output: &[Lanes], learning: Option<Learning>, transposed: Option<&[Panels]>) -> Buffer {
        let Shape { ref layer, inputs, channels, vectors, .. } = self.shape;
        self.with_room(self.blocks(self.shape.samples_in(of_output)).len(), |mut at_input, mut at_output| {
            self.output_gradient_to_points(Lanes::flat(of_output), &mut at_output);
            if let Some(Learning { padded, gradient }) = learning {
                self.input_to_points(padded, &mut at_input);
                let starts = at_input.row_starts();
                for (point, total) in gradient.chunks_exact_mut(channels * vectors).enumerate() {
                    let values = Lanes::flat(at_input.matrix(point));
                    let factors = Factors { rows: at_output.matrix(point), columns: layer.outputs };
                    kernels::add_outer(values, &starts, Runs::single(channels), factors, total);
                }
            }
            let Some(transposed) = transposed else { return Buffer::default() };
            let mut at_input = AtPoints { vectors: inputs.div_ceil(LANES), ..at_input };
            multiply(&mut at_output, transposed, layer.outputs, &mut at_input);
            let mut of_padded = self.shape.zero_input_gradient(of_output);
            self.add_input_gradient(&at_input, Lanes::flat_mut(&mut of_padded));
            of_padded
        })
    }
}
