//! The two matrix products behind every convolution, on register-sized tiles.
//!
//! A convolution reads its padded input in place: the window of a site is a few runs of
//! consecutive values, so no copy of the windows is ever made.

use fearless_simd::{dispatch, f32x16, prelude::*};

use crate::simd::{self, LANES, Lanes};

/// How a site's window lies in memory: `count` runs of `length` values, `step` apart.
#[derive(Clone, Copy, Debug)]
pub struct Runs {
    pub count: usize,
    pub length: usize,
    pub step: usize,
}

/// How far past a run of fewer values than this [`accumulate_outer`] may read.
pub const SLACK: usize = LANES;

#[inline(always)]
fn has_wide_registers<S: Simd>(_: S) -> bool {
    S::f32s::LEN == LANES
}

/// A matrix whose columns are cut into panels, each as wide as the registers allow.
pub struct Panels {
    rows: usize,
    vectors: usize,
    width: usize,
    values: Vec<Lanes>,
}

pub const CONVOLUTION_PANELS: &[usize] = &[3, 2];
pub const DENSE_PANELS: &[usize] = &[3, 4, 2];

impl Panels {
    /// `vector(row, column)` gives the matrix, with columns counted in vectors. `widths` are the panels to try, best first.
    pub fn new(widths: &[usize], rows: usize, vectors: usize, vector: impl Fn(usize, usize) -> Lanes) -> Self {
        let widths = if dispatch!(simd::level(), simd => has_wide_registers(simd)) { widths } else { &[] };
        let width = widths.iter().copied().find(|width| vectors.is_multiple_of(*width)).unwrap_or(1);
        let mut values = Vec::with_capacity(rows * vectors);
        for first in (0..vectors).step_by(width) {
            for row in 0..rows {
                for column in first..first + width {
                    values.push(vector(row, column));
                }
            }
        }
        Self { rows, vectors, width, values }
    }
}

/// Multiplies the window at each of `starts` by `matrix`, and hands each vector of the result to
/// `sink` with its site and column.
#[inline(always)]
pub fn product<S: Simd>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    runs: Runs,
    matrix: &Panels,
    sink: impl FnMut(usize, usize, f32x16<S>),
) {
    match (has_wide_registers(simd), matrix.width) {
        (false, _) => product_tiles::<S, 6, 1>(simd, values, starts, runs, matrix, sink),
        (true, 4) => product_tiles::<S, 6, 4>(simd, values, starts, runs, matrix, sink),
        (true, 3) => product_tiles::<S, 8, 3>(simd, values, starts, runs, matrix, sink),
        (true, 2) => product_tiles::<S, 8, 2>(simd, values, starts, runs, matrix, sink),
        (true, _) => product_tiles::<S, 8, 1>(simd, values, starts, runs, matrix, sink),
    }
}

#[inline(always)]
fn product_tiles<S: Simd, const SITES: usize, const WIDTH: usize>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    runs: Runs,
    matrix: &Panels,
    mut sink: impl FnMut(usize, usize, f32x16<S>),
) {
    for (panel, rows) in matrix.values.as_chunks::<WIDTH>().0.chunks_exact(matrix.rows).enumerate() {
        for (tile, starts) in starts.chunks(SITES).enumerate() {
            let sums = product_tile::<S, SITES, WIDTH>(simd, values, starts, runs, rows);
            for (site, sums) in sums[..starts.len()].iter().enumerate() {
                for (column, sum) in sums.iter().enumerate() {
                    sink(tile * SITES + site, panel * WIDTH + column, sum.load(simd));
                }
            }
        }
    }
}

/// The products of up to `SITES` windows with one panel.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds are what keeps the tile in registers")]
fn product_tile<S: Simd, const SITES: usize, const WIDTH: usize>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    runs: Runs,
    panel: &[[Lanes; WIDTH]],
) -> [[Lanes; WIDTH]; SITES] {
    // All windows have one length, so that one check of bounds serves them all.
    let span = (runs.count - 1) * runs.step + runs.length;
    let mut windows = [&values[..span]; SITES];
    for site in 0..SITES {
        // A short last tile repeats its last site.
        windows[site] = &values[starts[site.min(starts.len() - 1)]..][..span];
    }
    let mut sums = [[f32x16::splat(simd, 0.0); WIDTH]; SITES];
    for run in 0..runs.count {
        let rows = &panel[run * runs.length..][..runs.length];
        for (row, index) in rows.iter().zip(run * runs.step..span) {
            for site in 0..SITES {
                let value = f32x16::splat(simd, windows[site][index]);
                for column in 0..WIDTH {
                    sums[site][column] = row[column].load(simd).mul_add(value, sums[site][column]);
                }
            }
        }
    }
    stored(sums)
}

/// A copy of a tile that may be indexed freely. One variable index into the tile itself would move it out of the
/// registers, which halves the speed of the loop that sums it.
#[inline(always)]
fn stored<S: Simd, const ROWS: usize, const WIDTH: usize>(tile: [[f32x16<S>; WIDTH]; ROWS]) -> [[Lanes; WIDTH]; ROWS] {
    let mut copy = [[Lanes::default(); WIDTH]; ROWS];
    for row in 0..ROWS {
        for column in 0..WIDTH {
            copy[row][column] = tile[row][column].into();
        }
    }
    copy
}

/// Adds to `total`, a row for each value of a window, every site's window times its row of `factors`.
#[inline(always)]
pub fn accumulate_outer<S: Simd>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    runs: Runs,
    factors: &[Lanes],
    total: &mut [Lanes],
) {
    /// So many sites stay in the first-level cache while all rows pass over them.
    const SITES: usize = 128;
    let vectors = factors.len() / starts.len();
    for (starts, factors) in starts.chunks(SITES).zip(factors.chunks(SITES * vectors)) {
        if !has_wide_registers(simd) || runs.length <= 6 {
            outer_tiles::<S, 6, 1>(simd, values, starts, runs, factors, total);
        } else if vectors.is_multiple_of(4) {
            outer_tiles::<S, 6, 4>(simd, values, starts, runs, factors, total);
        } else if vectors.is_multiple_of(3) {
            outer_tiles::<S, 8, 3>(simd, values, starts, runs, factors, total);
        } else if vectors.is_multiple_of(2) {
            outer_tiles::<S, 8, 2>(simd, values, starts, runs, factors, total);
        } else if runs.length.is_multiple_of(16) {
            outer_tiles::<S, 16, 1>(simd, values, starts, runs, factors, total);
        } else {
            outer_tiles::<S, 12, 1>(simd, values, starts, runs, factors, total);
        }
    }
}

#[inline(always)]
fn outer_tiles<S: Simd, const ROWS: usize, const WIDTH: usize>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    runs: Runs,
    factors: &[Lanes],
    total: &mut [Lanes],
) {
    let vectors = factors.len() / starts.len();
    for run in 0..runs.count {
        for fresh in (0..runs.length).step_by(ROWS) {
            // A short last tile overlaps the one before, so that only a run shorter than a tile is read past.
            let first = fresh.min(runs.length.saturating_sub(ROWS));
            let values = &values[run * runs.step + first..];
            for panel in (0..vectors).step_by(WIDTH) {
                let mut sums = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
                for (&start, factors) in starts.iter().zip(factors.chunks_exact(vectors)) {
                    let (window, factors) = (&values[start..start + ROWS], &factors[panel..panel + WIDTH]);
                    for row in 0..ROWS {
                        let value = f32x16::splat(simd, window[row]);
                        for column in 0..WIDTH {
                            sums[row][column] = factors[column].load(simd).mul_add(value, sums[row][column]);
                        }
                    }
                }
                for row in 0..ROWS {
                    if (fresh..runs.length).contains(&(first + row)) {
                        for column in 0..WIDTH {
                            total[(run * runs.length + first + row) * vectors + panel + column].add(sums[row][column]);
                        }
                    }
                }
            }
        }
    }
}
