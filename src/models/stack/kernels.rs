//! The two matrix products behind every convolution, on register-sized tiles.
//!
//! A convolution reads its padded input in place: the window of a site is a few runs of
//! consecutive values, so no copy of the windows is ever made.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};

use crate::simd::{self, LANES, Lanes, Pack};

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
pub fn has_wide_registers<S: Simd>(_: S) -> bool {
    S::f32s::LEN == LANES
}

/// Whether all that counts of a row's last vector fits one narrow register, as with 8 or 24 columns on AVX2.
#[inline(always)]
fn ends_in_one_register<S: Simd>(simd: S, columns: usize) -> bool {
    !has_wide_registers(simd) && (1..=Pack::<S>::LEN).contains(&(columns % LANES))
}

/// What a tile sums in: whole vectors, or only the first register of each.
pub trait Accumulator<S: Simd>: SimdFloat<S, Element = f32> {
    #[inline(always)]
    fn first_of(simd: S, vector: &Lanes) -> Self {
        Self::from_slice(simd, &vector.0[..Self::LEN])
    }

    /// With zeros in the other lanes.
    #[inline(always)]
    fn whole(self) -> Lanes {
        let mut vector = Lanes::default();
        self.store_slice(&mut vector.0[..Self::LEN]);
        vector
    }
}

impl<S: Simd, V: SimdFloat<S, Element = f32>> Accumulator<S> for V {}

/// A matrix whose columns are cut into panels, each as wide as the registers allow.
pub struct Panels {
    rows: usize,
    /// Without the spare lanes of a row's last vector.
    columns: usize,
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
        Self { rows, columns: vectors * LANES, vectors, width, values }
    }

    /// `widths` are the panels to try, best first.
    fn width(widths: &[usize], vectors: usize) -> usize {
        let widths = if dispatch!(simd::level(), simd => has_wide_registers(simd)) { widths } else { &[] };
        widths.iter().copied().find(|width| vectors.is_multiple_of(*width)).unwrap_or(1)
    }

    /// From dense rows of this length. A row's spare lanes hold the start of the next, and are not zero.
    pub fn from_dense(dense: &[f32], length: usize) -> Self {
        let mut matrix = Self::zeros(dense.len() / length, length);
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

    pub fn zeros(rows: usize, columns: usize) -> Self {
        let vectors = columns.div_ceil(LANES);
        let width = Self::width(CONVOLUTION_PANELS, vectors);
        Self { rows, columns, vectors, width, values: Lanes::zeros(rows * vectors) }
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

    /// The matrix whose columns are these of its rows, and zero for `None` and in the spare lanes.
    pub fn transposed(&self, rows: &[Option<usize>]) -> Self {
        let mut transposed = Self::zeros(self.vectors * LANES, rows.len());
        dispatch!(simd::level(), simd => for (column, rows) in rows.chunks(LANES).enumerate() {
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
pub fn add_outer(values: &[f32], starts: &[usize], runs: Runs, factors: Factors, total: &mut [Lanes]) {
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
    mut sink: impl FnMut(usize, usize, f32x16<S>),
) {
    let (windows, all) = (Windows { values, starts, runs }, 0..matrix.vectors / matrix.width);
    match (has_wide_registers(simd), matrix.width) {
        (false, _) => {
            let whole = all.end - usize::from(ends_in_one_register(simd, matrix.columns));
            product_tiles::<S, f32x16<S>, 6, 1>(simd, windows, matrix, 0..whole, &mut sink);
            product_tiles::<S, Pack<S>, 8, 1>(simd, windows, matrix, whole..all.end, &mut sink);
        }
        (true, 4) => product_tiles::<S, f32x16<S>, 6, 4>(simd, windows, matrix, all, &mut sink),
        (true, 3) => product_tiles::<S, f32x16<S>, 8, 3>(simd, windows, matrix, all, &mut sink),
        (true, 2) => product_tiles::<S, f32x16<S>, 8, 2>(simd, windows, matrix, all, &mut sink),
        (true, _) => product_tiles::<S, f32x16<S>, 8, 1>(simd, windows, matrix, all, &mut sink),
    }
}

/// The windows that begin at each of `starts` in `values`.
#[derive(Clone, Copy)]
struct Windows<'a> {
    values: &'a [f32],
    starts: &'a [usize],
    runs: Runs,
}

#[inline(always)]
fn product_tiles<S: Simd, V: Accumulator<S>, const SITES: usize, const WIDTH: usize>(
    simd: S,
    Windows { values, starts, runs }: Windows,
    matrix: &Panels,
    panels: Range<usize>,
    sink: &mut impl FnMut(usize, usize, f32x16<S>),
) {
    for panel in panels {
        let rows = &matrix.values.as_chunks::<WIDTH>().0[panel * matrix.rows..][..matrix.rows];
        for (tile, starts) in starts.chunks(SITES).enumerate() {
            let sums = product_tile::<S, V, SITES, WIDTH>(simd, values, starts, runs, rows);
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
fn product_tile<S: Simd, V: Accumulator<S>, const SITES: usize, const WIDTH: usize>(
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
    let mut sums = [[V::splat(simd, 0.0); WIDTH]; SITES];
    for run in 0..runs.count {
        let rows = &panel[run * runs.length..][..runs.length];
        // Said once here, this spares the loop its checks.
        let first = run * runs.step;
        assert!(runs.length > 0 && first <= span && runs.length <= span - first);
        for (row, index) in rows.iter().zip(first..) {
            for site in 0..SITES {
                let value = V::splat(simd, windows[site][index]);
                for column in 0..WIDTH {
                    sums[site][column] = V::first_of(simd, &row[column]).mul_add(value, sums[site][column]);
                }
            }
        }
    }
    stored(sums)
}

/// A copy of a tile that may be indexed freely. One variable index into the tile itself would move it out of the
/// registers, which halves the speed of the loop that sums it.
#[inline(always)]
pub fn stored<S: Simd, V: Accumulator<S>, const ROWS: usize, const WIDTH: usize>(
    tile: [[V; WIDTH]; ROWS],
) -> [[Lanes; WIDTH]; ROWS] {
    let mut copy = [[Lanes::default(); WIDTH]; ROWS];
    for row in 0..ROWS {
        for column in 0..WIDTH {
            copy[row][column] = tile[row][column].whole();
        }
    }
    copy
}

/// A row of whole vectors for each site, of which so many columns count.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    pub rows: &'a [Lanes],
    pub columns: usize,
}

/// Adds to `total`, a row for each value of a window, every site's window times its row of `factors`.
#[inline(always)]
pub fn accumulate_outer<S: Simd>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    runs: Runs,
    Factors { rows, columns }: Factors,
    total: &mut [Lanes],
) {
    /// So many sites stay in the first-level cache while all rows pass over them.
    const SITES: usize = 128;
    let vectors = columns.div_ceil(LANES);
    for (starts, factors) in starts.chunks(SITES).zip(rows.chunks(SITES * vectors)) {
        let (windows, all) = (Windows { values, starts, runs }, 0..vectors);
        if !has_wide_registers(simd) || runs.length <= 6 {
            let whole = vectors - usize::from(ends_in_one_register(simd, columns));
            outer_tiles::<S, f32x16<S>, 6, 1>(simd, windows, factors, 0..whole, total);
            outer_tiles::<S, Pack<S>, 10, 1>(simd, windows, factors, whole..vectors, total);
        } else if vectors.is_multiple_of(4) {
            outer_tiles::<S, f32x16<S>, 6, 4>(simd, windows, factors, all, total);
        } else if vectors.is_multiple_of(3) {
            outer_tiles::<S, f32x16<S>, 8, 3>(simd, windows, factors, all, total);
        } else if vectors.is_multiple_of(2) {
            outer_tiles::<S, f32x16<S>, 8, 2>(simd, windows, factors, all, total);
        } else if runs.length.is_multiple_of(16) {
            outer_tiles::<S, f32x16<S>, 16, 1>(simd, windows, factors, all, total);
        } else if runs.length.next_multiple_of(10) < runs.length.next_multiple_of(12) {
            outer_tiles::<S, f32x16<S>, 10, 1>(simd, windows, factors, all, total);
        } else {
            outer_tiles::<S, f32x16<S>, 12, 1>(simd, windows, factors, all, total);
        }
    }
}

/// For the vectors `part` of each row.
#[inline(always)]
fn outer_tiles<S: Simd, V: Accumulator<S>, const ROWS: usize, const WIDTH: usize>(
    simd: S,
    Windows { values, starts, runs }: Windows,
    factors: &[Lanes],
    part: Range<usize>,
    total: &mut [Lanes],
) {
    if part.is_empty() {
        return;
    }
    let vectors = factors.len() / starts.len();
    for run in 0..runs.count {
        for fresh in (0..runs.length).step_by(ROWS) {
            // A short last tile overlaps the one before, so that only a run shorter than a tile is read past.
            let first = fresh.min(runs.length.saturating_sub(ROWS));
            let values = &values[run * runs.step + first..];
            for panel in part.clone().step_by(WIDTH) {
                let mut sums = [[V::splat(simd, 0.0); WIDTH]; ROWS];
                for (&start, factors) in starts.iter().zip(factors.chunks_exact(vectors)) {
                    let (window, factors) = (&values[start..start + ROWS], &factors[panel..panel + WIDTH]);
                    for row in 0..ROWS {
                        let value = V::splat(simd, window[row]);
                        for column in 0..WIDTH {
                            sums[row][column] = V::first_of(simd, &factors[column]).mul_add(value, sums[row][column]);
                        }
                    }
                }
                for row in 0..ROWS {
                    if (fresh..runs.length).contains(&(first + row)) {
                        for column in 0..WIDTH {
                            let total = &mut total[(run * runs.length + first + row) * vectors + panel + column];
                            (V::first_of(simd, total) + sums[row][column]).store_slice(&mut total.0[..V::LEN]);
                        }
                    }
                }
            }
        }
    }
}
