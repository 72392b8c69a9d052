//! One pass of single-site updates over all lanes.

use fearless_simd::prelude::*;

use super::Dice;
use crate::simd::{LANES, LaneRng, Mask, parts};
use crate::systems::batch::{Batch, Stored, after, before};

/// Replaces each spin by `update(spin, its neighbours, random numbers)`.
#[inline(always)]
pub fn update_sites<S: Simd, T: Stored<S>>(
    simd: S,
    batch: &mut Batch,
    dice: &mut Dice,
    mut update: impl FnMut(T, [T; 4], &mut LaneRng<S>) -> T,
) {
    let (size, length) = (batch.size, batch.size * T::WIDTH);
    // The two colours of a chessboard in turn, so that an update does not wait for the one before it. The second
    // follows one row behind the first, while that row is still in the cache.
    for step in 0..2 * size {
        let (row, colour) = match step {
            0 | 1 => (step, 0),
            _ if step >= 2 * size - 2 => ((step + 1) % size, 1),
            _ if step.is_multiple_of(2) => (step / 2 + 1, 0),
            _ => (step / 2, 1),
        };
        let (row_above, row_below) = (before(row, size) * length, after(row, size) * length);
        let ranges = [row_above..row_above + length, row * length..(row + 1) * length, row_below..row_below + length];
        let [above, here, below] = batch.numbers.get_disjoint_mut(ranges).expect("a lattice has three rows");
        let (above, here, below) = (&above[..length], &mut here[..length], &below[..length]);
        for part in parts(simd) {
            let mut rng = LaneRng::load(part, &dice.lanes);
            let mut column = (row + colour) % 2;
            let mut left = T::load(part, here, before(column, size));
            while column < size {
                let right = T::load(part, here, after(column, size));
                let neighbours = [T::load(part, above, column), T::load(part, below, column), left, right];
                update(T::load(part, here, column), neighbours, &mut rng).store(part, here, column);
                (left, column) = (right, column + 2);
            }
            rng.store(&mut dice.lanes);
        }
    }
}

/// Like [`update_sites`], for an `offer` of a new spin and the lanes that accept it. Returns the share accepted.
#[inline(always)]
pub fn offer_moves<S: Simd, T: Stored<S>>(
    simd: S,
    batch: &mut Batch,
    dice: &mut Dice,
    offer: impl Fn(T, [T; 4], &mut LaneRng<S>) -> (T, Mask<S>),
) -> f64 {
    let mut accepted = 0;
    update_sites(
        simd,
        batch,
        dice,
        #[inline(always)]
        |spin: T, neighbours, rng| {
            let (offered, accepts) = offer(spin, neighbours, rng);
            accepted += accepts.to_bitmask().count_ones();
            offered.where_true(accepts, spin)
        },
    );
    f64::from(accepted) / (batch.sites() * LANES) as f64
}
