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

impl Runs {
    /// One run: the row of a matrix.
    pub fn single(length: usize) -> Self {
        Self { count: 1, length, step: 0 }
    }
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

const CONVOLUTION_PANELS: &[usize] = &[3, 2];
pub const DENSE_PANELS: &[usize] = &[3, 4, 2];

impl Panels {
    /// `vector(row, column)` gives the matrix, with columns counted in vectors.
    pub fn new(widths: &[usize], rows: usize, vectors: usize, vector: impl Fn(usize, usize) -> Lanes) -> Self {
        let width = Self::width(widths, vectors);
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

    /// `widths` are the panels to try, best first.
    fn width(widths: &[usize], vectors: usize) -> usize {
        let widths = if dispatch!(simd::level(), simd => has_wide_registers(simd)) { widths } else { &[] };
        widths.iter().copied().find(|width| vectors.is_multiple_of(*width)).unwrap_or(1)
    }

    /// From dense rows of this length. A row's spare lanes hold the start of the next, and are not zero.
    pub fn from_dense(dense: &[f32], length: usize) -> Self {
        let mut matrix = Self::zeros(dense.len() / length, length.div_ceil(LANES));
        let Self { rows, width, .. } = matrix;
        dispatch!(simd::level(), simd => for (panel, values) in matrix.values.chunks_exact_mut(rows * width).enumerate() {
            for (row, values) in values.chunks_exact_mut(width).enumerate() {
                for (column, value) in values.iter_mut().enumerate() {
                    *value = load_first(simd, &dense[row * length + (panel * width + column) * LANES..]).into();
                }
            }
        });
        matrix
    }

    pub fn zeros(rows: usize, vectors: usize) -> Self {
        Self { rows, vectors, width: Self::width(CONVOLUTION_PANELS, vectors), values: Lanes::zeros(rows * vectors) }
    }

    /// Where a vector lies in every matrix of this shape.
    #[inline(always)]
    pub fn place(&self, row: usize, column: usize) -> usize {
        (column / self.width * self.rows + row) * self.width + column % self.width
    }

    #[inline(always)]
    pub fn put<S: Simd>(&mut self, place: usize, vector: f32x16<S>) {
        self.values[place] = vector.into();
    }

    /// The matrix whose columns are these of its rows, and zero for `None`. Their number is a multiple of [`LANES`].
    pub fn transposed(&self, rows: &[Option<usize>]) -> Self {
        let mut transposed = Self::zeros(self.vectors * LANES, rows.len() / LANES);
        dispatch!(simd::level(), simd => for (column, rows) in rows.as_chunks::<LANES>().0.iter().enumerate() {
            let mut square = [Lanes::default(); LANES];
            for vector in 0..self.vectors {
                let (from, to) = (self.place(0, vector), transposed.place(vector * LANES, column));
                for (stored, row) in square.iter_mut().zip(rows) {
                    if let Some(row) = row {
                        *stored = self.values[from + row * self.width];
                    }
                }
                simd::transpose(simd, &square, 1, &mut transposed.values[to..], transposed.width);
            }
        });
        transposed
    }
}

/// The first vector of `values`, with zeros past their end.
#[inline(always)]
pub fn load_first<S: Simd>(simd: S, values: &[f32]) -> f32x16<S> {
    /// Inlined, this would have whole vectors loaded lane by lane too.
    #[inline(never)]
    fn short(values: &[f32]) -> Lanes {
        Lanes::padded(values)
    }
    match values.first_chunk() {
        Some(whole) => f32x16::load_array_ref(simd, whole),
        None => short(values).load(simd),
    }
}

#[inline(always)]
pub fn load_at<S: Simd>(simd: S, values: &[f32], start: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[start..start + LANES])
}

#[inline(always)]
pub fn add_at<S: Simd>(values: &mut [f32], start: usize, vector: f32x16<S>) {
    (load_at(vector.simd, values, start) + vector).store_slice(&mut values[start..start + LANES]);
}

/// Copies rows of whole vectors into dense rows of this length.
pub fn unpack_rows(packed: &[Lanes], length: usize, dense: &mut [f32]) {
    for (row, vectors) in dense.chunks_exact_mut(length).zip(packed.chunks_exact(length.div_ceil(LANES))) {
        row.copy_from_slice(&Lanes::flat(vectors)[..length]);
    }
}

/// [`product`], into a row of `output` for each site.
pub fn write_product(values: &[f32], starts: &[usize], runs: Runs, matrix: &Panels, output: &mut [Lanes]) {
    let vectors = matrix.vectors;
    dispatch!(simd::level(), simd => {
        product(simd, values, starts, runs, matrix, #[inline(always)] move |site, column, sum| {
            output[site * vectors + column] = sum.into();
        });
    });
}

/// [`accumulate_outer`], compiled once for all convolutions.
pub fn add_outer(values: &[f32], starts: &[usize], runs: Runs, factors: &[Lanes], total: &mut [Lanes]) {
    dispatch!(simd::level(), simd => accumulate_outer(simd, values, starts, runs, factors, total));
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
    // Constant bounds are what keeps the tile in registers.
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
pub fn stored<S: Simd, const ROWS: usize, const WIDTH: usize>(
    tile: [[f32x16<S>; WIDTH]; ROWS],
) -> [[Lanes; WIDTH]; ROWS] {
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
        } else if runs.length.next_multiple_of(10) < runs.length.next_multiple_of(12) {
            outer_tiles::<S, 10, 1>(simd, values, starts, runs, factors, total);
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
