//! A small constant matrix applied along both directions of a square of registers: the step that takes a block to
//! Winograd's points and back. One register's worth of channels goes at a time, so that a line of the square fits.

use fearless_simd::prelude::*;

use super::kernels::Accumulator;
use crate::simd::Pack;

/// Where a square lies among flat values: its first register, and the steps to the next row and column.
#[derive(Clone, Copy)]
pub struct Square {
    pub first: usize,
    pub down: usize,
    pub across: usize,
}

impl Square {
    /// From this site and channel on, in a lattice of `size` whose sites have so many `values`.
    #[inline(always)]
    pub fn in_lattice(size: usize, values: usize, site: usize, channel: usize) -> Self {
        Self { first: site * values + channel, down: size * values, across: values }
    }

    #[inline(always)]
    pub fn load<S: Simd>(self, simd: S, values: &[f32], row: usize, column: usize) -> Pack<S> {
        let start = self.first + row * self.down + column * self.across;
        Pack::<S>::from_slice(simd, &values[start..start + Pack::<S>::LEN])
    }

    #[inline(always)]
    pub fn store<S: Simd, V: Accumulator<S>>(self, values: &mut [f32], row: usize, column: usize, register: V) {
        let start = self.first + row * self.down + column * self.across;
        register.store_slice(&mut values[start..start + V::LEN]);
    }
}

/// The first channel of each register that so many channels take up.
#[inline(always)]
pub fn registers<S: Simd>(_: S, channels: usize) -> impl Iterator<Item = usize> {
    (0..channels).step_by(Pack::<S>::LEN)
}

pub const fn transposed<const ROWS: usize, const COLUMNS: usize>(
    matrix: [[f32; COLUMNS]; ROWS],
) -> [[f32; ROWS]; COLUMNS] {
    let (mut transposed, mut index) = ([[0.0; ROWS]; COLUMNS], 0);
    while index < ROWS * COLUMNS {
        transposed[index % COLUMNS][index / COLUMNS] = matrix[index / COLUMNS][index % COLUMNS];
        index += 1;
    }
    transposed
}

/// Applies `matrix` along both directions of a square of vectors, which is read and written by row and column.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds let the compiler unroll the loops")]
pub fn transform<S: Simd, V: Accumulator<S>, const FROM: usize, const TO: usize>(
    simd: S,
    matrix: &[[f32; FROM]; TO],
    mut read: impl FnMut(usize, usize) -> V,
    mut write: impl FnMut(usize, usize, V),
) {
    let mut line = [V::splat(simd, 0.0); FROM];
    let mut halfway = [[V::splat(simd, 0.0); TO]; FROM];
    for row in 0..FROM {
        for column in 0..FROM {
            line[column] = read(row, column);
        }
        halfway[row] = times(simd, matrix, line);
    }
    for column in 0..TO {
        for row in 0..FROM {
            line[row] = halfway[row][column];
        }
        let done = times(simd, matrix, line);
        for row in 0..TO {
            write(row, column, done[row]);
        }
    }
}

/// The matrix is a constant wherever this is inlined, so its zeros cost nothing.
#[inline(always)]
fn times<S: Simd, V: Accumulator<S>, const FROM: usize, const TO: usize>(
    simd: S,
    matrix: &[[f32; FROM]; TO],
    line: [V; FROM],
) -> [V; TO] {
    // Unlike 0, adding -0 changes no number, so the compiler leaves the first addition out.
    let mut sums = [V::splat(simd, -0.0); TO];
    for to in 0..TO {
        for from in 0..FROM {
            if matrix[to][from] != 0.0 {
                sums[to] = line[from].mul_add(matrix[to][from], sums[to]);
            }
        }
    }
    sums
}
