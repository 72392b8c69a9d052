//! Single-site updates of all lanes at once: Metropolis and over-relaxation.

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::batch::{Batch, Spin};
use super::{after, before};
use crate::simd::{self, LaneRng, LaneSeeds};

/// Replaces each spin by `update(spin, sum of its neighbours)`.
#[inline(always)]
fn update_sites<S: Simd>(simd: S, batch: &mut Batch, mut update: impl FnMut(Spin<S>, Spin<S>) -> Spin<S>) {
    let size = batch.size;
    for row in 0..size {
        let ranges = [before(row, size), row, after(row, size)].map(|row| row * size..(row + 1) * size);
        let [above, here, below] = batch.sites.get_disjoint_mut(ranges).expect("a lattice has three rows");
        let (above, here, below) = (&above[..size], &mut here[..size], &below[..size]);
        // Every other site first, so that an update does not wait for the one before it.
        for parity in 0..2 {
            for column in (parity..size).step_by(2) {
                let vertical = above[column].load(simd).plus(below[column].load(simd));
                let horizontal = here[before(column, size)].load(simd).plus(here[after(column, size)].load(simd));
                here[column] = update(here[column].load(simd), vertical.plus(horizontal)).store();
            }
        }
    }
}

/// Offers each spin a random rotation, and returns the share that was accepted.
pub(super) fn metropolis(batch: &mut Batch, temperature: f32, seeds: &mut LaneSeeds) -> f64 {
    // tan(angle / 2) is uniform within this reach, which accepts about half at low temperature.
    let reach = (0.75 * temperature.sqrt() + 0.6 * temperature).min(2.5);
    let beta = temperature.recip();
    let accepted = dispatch!(simd::level(), simd => {
        let mut rng = LaneRng::load(simd, seeds);
        let mut accepted = f32x16::splat(simd, 0.0);
        update_sites(simd, batch, #[inline(always)] |spin, field| {
            let tangent = (rng.uniform() - 0.5) * (2.0 * reach);
            let square = tangent * tangent;
            // The numerator is one Newton step toward unit length, against rounding drift.
            let scale = spin.dot(spin).mul_add(-0.5, 1.5) / (square + 1.0);
            let (cos, sin) = ((-square + 1.0) * scale, (tangent + tangent) * scale);
            let turned = Spin { x: spin.x.mul_sub(cos, spin.y * sin), y: spin.x.mul_add(sin, spin.y * cos) };
            let gain = (turned.dot(field) - spin.dot(field)) * beta;
            let accept = rng.uniform().simd_lt(simd::exp_capped(gain));
            accepted = accept.select(accepted + 1.0, accepted);
            Spin { x: accept.select(turned.x, spin.x), y: accept.select(turned.y, spin.y) }
        });
        *seeds = rng.store();
        accepted.reduce_sum()
    });
    f64::from(accepted) / (batch.sites.len() * simd::LANES) as f64
}

/// Mirrors each spin in its neighbours' field, which moves it far at no cost in energy.
pub(super) fn over_relax(batch: &mut Batch, passes: usize) {
    dispatch!(simd::level(), simd => for _ in 0..passes {
        update_sites(simd, batch, #[inline(always)] |spin, field| {
            let along = spin.dot(field);
            let factor = (along + along) / field.dot(field).max(f32::MIN_POSITIVE);
            Spin { x: field.x.mul_sub(factor, spin.x), y: field.y.mul_sub(factor, spin.y) }
        });
    });
}
