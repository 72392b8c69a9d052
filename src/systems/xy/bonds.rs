//! The energy of planar spins, and its derivatives by the angles.

use fearless_simd::prelude::*;

use crate::simd::{LANES, Pack, PerLane, parts, splat};
use crate::systems::batch::{Batch, Stored, Vector, after, before};

/// For a bond with the energy V(Δθ): -V, V' and V''.
#[derive(Clone, Copy)]
pub struct Bond<S: Simd> {
    pub binding: Pack<S>,
    pub force: Pack<S>,
    pub stiffness: Pack<S>,
}

impl<S: Simd> Bond<S> {
    /// For V = -cos.
    #[inline(always)]
    pub fn plain(one: Vector<S>, other: Vector<S>) -> Self {
        let cosine = one.dot(other);
        Self { binding: cosine, force: one.cross(other), stiffness: cosine }
    }
}

/// Sums over a lattice, each divided by the number of sites.
pub struct BondSums {
    pub energy: PerLane,
    /// Σ V'' over all bonds.
    pub stiffness: PerLane,
    /// (Σ V')² over the bonds of one direction, averaged over both directions.
    pub current_squared: PerLane,
    /// Σ (∂E/∂θ)² over the sites.
    pub torque_squared: PerLane,
}

impl BondSums {
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, batch: &Batch, bond: impl Fn(Vector<S>, Vector<S>) -> Bond<S>) -> Self {
        let size = batch.size;
        let mut totals = [[0.0; LANES]; 5];
        for row in 0..size {
            let above = batch.row::<S, Vector<S>>(before(row, size));
            let here = batch.row::<S, Vector<S>>(row);
            let below = batch.row::<S, Vector<S>>(after(row, size));
            for part in parts(simd) {
                let [mut binding, mut stiffness, mut current_x, mut current_y, mut torques] = [splat(simd, 0.0); 5];
                let mut spin = Vector::load(part, here, 0);
                let mut from_left = bond(Vector::load(part, here, size - 1), spin).force;
                for column in 0..size {
                    let next = Vector::load(part, here, after(column, size));
                    let (right, down) = (bond(spin, next), bond(spin, Vector::load(part, below, column)));
                    let up = bond(spin, Vector::load(part, above, column));
                    binding += right.binding + down.binding;
                    stiffness += right.stiffness + down.stiffness;
                    current_x += right.force;
                    current_y += down.force;
                    let torque = (right.force - from_left) + (down.force + up.force);
                    torques = torque.mul_add(torque, torques);
                    (spin, from_left) = (next, right.force);
                }
                for (place, &sum) in [binding, stiffness, current_x, current_y, torques].iter().enumerate() {
                    part.add(sum, &mut totals[place]);
                }
            }
        }
        let [binding, stiffness, current_x, current_y, torques] = totals;
        let sites = batch.sites() as f64;
        Self {
            energy: binding.map(|sum| -sum / sites),
            stiffness: stiffness.map(|sum| sum / sites),
            current_squared: std::array::from_fn(|lane| {
                (current_x[lane].powi(2) + current_y[lane].powi(2)) / (2.0 * sites)
            }),
            torque_squared: torques.map(|sum| sum / sites),
        }
    }
}
