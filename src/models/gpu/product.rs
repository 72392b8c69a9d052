//! The matrix product behind every layer and both its gradients.
//!
//! A cube computes one tile of the result, staging slices of both factors in shared memory, and each unit keeps a few
//! sums in registers. Neither factor need exist as a matrix: a [`Product`] says what stands at each place.
//!
//! Columns come in pairs that lie half the width apart, because a gate and its signal, or a value and its square,
//! must meet in one unit.

use burn::cubecl::{self, prelude::*};

use super::card::{UNITS, cubes};

/// How a cube's units are laid over its tile.
const UNITS_ACROSS: usize = 8;
const UNITS_DOWN: usize = UNITS / UNITS_ACROSS;
/// The terms of each sum that are staged at once.
const SLICE: usize = 32;
/// Added to each staged row, so that a column's values lie in different banks and rows still start on whole vectors.
const STAGGER: usize = 4;
/// The rows of a tile, unless it is [`Tiling::tall`].
pub const TILE_ROWS: usize = 4 * UNITS_DOWN;
/// Tall tiles must still leave a few cubes for each multiprocessor of a large card.
const LEAST_TALL_TILES: usize = 256;

#[cube]
pub trait Product<Target: CubeType>: CubeType {
    fn left(&self, row: usize, term: usize) -> f32;

    /// `first_row` is where the tile starts.
    fn right(&self, first_row: usize, term: usize, column: usize) -> f32;

    /// Takes the sums in the columns `pair` and `pair + half`. Where the columns are odd, the last second one is zero.
    fn put(&self, target: &mut Target, place: Place, first: f32, second: f32);
}

#[derive(CubeType, Clone, Copy)]
pub struct Place {
    /// Which run of the terms was summed.
    pub share: usize,
    pub row: usize,
    pub pair: usize,
}

/// What is fixed when a kernel is compiled. It changes no bit of a result, since terms are always added in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    unit_rows: usize,
    unit_pairs: usize,
    /// For each factor, whether the terms of one sum lie side by side in memory. Neighbouring units read so.
    pub left_along_terms: bool,
    pub right_along_terms: bool,
}

impl Tiling {
    pub fn for_columns(columns: usize) -> Self {
        let unit_pairs = columns.div_ceil(2 * UNITS_ACROSS).next_power_of_two().min(4);
        Self { unit_rows: TILE_ROWS / UNITS_DOWN, unit_pairs, left_along_terms: true, right_along_terms: false }
    }

    /// Twice the rows, which halves the loads for each multiplication, if the product is large enough to gain.
    pub fn tall(self, rows: usize) -> Self {
        let gains = self.unit_pairs == 4 && rows >= LEAST_TALL_TILES * 2 * TILE_ROWS;
        Self { unit_rows: if gains { 2 * self.unit_rows } else { self.unit_rows }, ..self }
    }

    fn rows(self) -> usize {
        self.unit_rows * UNITS_DOWN
    }

    fn pairs(self) -> usize {
        self.unit_pairs * UNITS_ACROSS
    }
}

#[derive(CubeLaunch, CubeType)]
pub struct Tiles {
    rows: usize,
    columns: usize,
    terms: usize,
    shares: usize,
    terms_per_share: usize,
    down: usize,
    across: usize,
    #[cube(comptime)]
    tiling: Tiling,
}

/// The shape of a product.
pub struct Extents {
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
    /// Into how many runs each sum is cut, for different cubes to work on.
    pub shares: usize,
}

impl Extents {
    pub fn tiles<R: Runtime>(self, tiling: Tiling) -> (CubeCount, TilesLaunch<R>) {
        let Self { rows, columns, terms, shares } = self;
        let (down, across) = (rows.div_ceil(tiling.rows()), columns.div_ceil(2 * tiling.pairs()));
        let terms_per_share = terms.div_ceil(shares).next_multiple_of(SLICE);
        let tiles = TilesLaunch::new(rows, columns, terms, shares, terms_per_share, down, across, tiling);
        (cubes(down * across * shares), tiles)
    }
}

/// The term and the line that a unit stages in one of its rounds.
#[cube]
fn staged_place(#[comptime] round: usize, #[comptime] lines: usize, #[comptime] along_terms: bool) -> (usize, usize) {
    let index = UNIT_POS as usize + comptime![round * UNITS];
    if along_terms { (index % SLICE, index / SLICE) } else { (index / lines, index % lines) }
}

#[cube]
pub fn multiply<Target: CubeType, P: Product<Target>>(product: &P, target: &mut Target, tiles: &Tiles) {
    let tiling = comptime![tiles.tiling];
    let (tile_rows, tile_pairs) = comptime![(tiling.rows(), tiling.pairs())];
    let (left_stride, right_stride) = comptime![(tile_rows + STAGGER, 2 * tile_pairs + STAGGER)];
    let mut left = SharedMemory::<f32>::new_aligned(comptime![SLICE * left_stride], 16usize);
    let mut right = SharedMemory::<f32>::new_aligned(comptime![SLICE * right_stride], 16usize);

    let share = CUBE_POS / (tiles.across * tiles.down);
    let first_row = CUBE_POS / tiles.across % tiles.down * tile_rows;
    let first_pair = CUBE_POS % tiles.across * tile_pairs;
    let half = tiles.columns.div_ceil(2);
    let unit_row = UNIT_POS as usize / UNITS_ACROSS * tiling.unit_rows;
    let unit_pair = UNIT_POS as usize % UNITS_ACROSS * tiling.unit_pairs;
    let unit_columns = comptime![2 * tiling.unit_pairs];

    let mut sums = Array::<f32>::new(comptime![tiling.unit_rows * unit_columns]);
    #[unroll]
    for index in 0..comptime![tiling.unit_rows * unit_columns] {
        sums[index] = 0.0;
    }
    let end = usize::min((share + 1) * tiles.terms_per_share, tiles.terms);
    for first_term in range_stepped(share * tiles.terms_per_share, end, SLICE) {
        #[unroll]
        for round in 0..comptime![tile_rows * SLICE / UNITS] {
            let (term, row) = staged_place(round, tile_rows, tiling.left_along_terms);
            let mut value = 0.0f32;
            if first_term + term < end && first_row + row < tiles.rows {
                value = product.left(first_row + row, first_term + term);
            }
            left[term * left_stride + row] = value;
        }
        #[unroll]
        for round in 0..comptime![2 * tile_pairs * SLICE / UNITS] {
            let (term, line) = staged_place(round, comptime![2 * tile_pairs], tiling.right_along_terms);
            let (pair, member) = (line % tile_pairs, line / tile_pairs);
            let column = first_pair + pair + member * half;
            let mut value = 0.0f32;
            if first_term + term < end && column < tiles.columns {
                value = product.right(first_row, first_term + term, column);
            }
            right[term * right_stride + 2 * pair + member] = value;
        }
        sync_cube();
        for term in 0..SLICE {
            let mut across = Array::<f32>::new(unit_columns);
            #[unroll]
            for column in 0..unit_columns {
                across[column] = right[term * right_stride + 2 * unit_pair + column];
            }
            #[unroll]
            for row in 0..tiling.unit_rows {
                let factor = left[term * left_stride + unit_row + row];
                #[unroll]
                for column in 0..unit_columns {
                    let index = comptime![row * unit_columns + column];
                    sums[index] = fma(factor, across[column], sums[index]);
                }
            }
        }
        sync_cube();
    }

    // Not unrolled: an epilogue is long, and a copy for each sum would take seconds to compile.
    let mut finished = Array::<f32>::new(comptime![tiling.unit_rows * unit_columns]);
    #[unroll]
    for index in 0..comptime![tiling.unit_rows * unit_columns] {
        finished[index] = sums[index];
    }
    for index in 0..comptime![tiling.unit_rows * tiling.unit_pairs] {
        let row = first_row + unit_row + index / tiling.unit_pairs;
        let pair = first_pair + unit_pair + index % tiling.unit_pairs;
        if share < tiles.shares && row < tiles.rows && pair < half {
            product.put(target, Place { share, row, pair }, finished[2 * index], finished[2 * index + 1]);
        }
    }
}
