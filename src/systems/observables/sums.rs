//! Sums over a lattice that many systems need.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;

use super::{Role, Term};
use crate::simd::{LANES, Lanes, PerLane, parts, splat};
use crate::systems::Model;
use crate::systems::batch::{Batch, Stored, Vector, after};

pub(super) const STRUCTURE_FACTOR: &str = "structure_factor";

/// The energy per site.
#[inline(always)]
pub fn energy<M: Model, S: Simd>(model: &M, simd: S, batch: &Batch) -> PerLane {
    let (size, mut total) = (batch.size, [0.0; LANES]);
    for row in 0..size {
        let (here, below) = (batch.row::<S, M::Spin<S>>(row), batch.row::<S, M::Spin<S>>(after(row, size)));
        for part in parts(simd) {
            let (mut strain, mut left) = (splat(simd, 0.0), M::Spin::<S>::load(part, here, size - 1));
            for column in 0..size {
                let spin = Stored::load(part, here, column);
                strain += model.strain(simd, spin, left) + model.strain(simd, spin, Stored::load(part, below, column));
                left = spin;
            }
            part.add(strain, &mut total);
        }
    }
    total.map(|strain| model.ground_energy() + strain / batch.sites() as f64)
}

/// What follows from adding spins up as unit vectors.
pub struct SpinSums {
    /// The length of the mean spin.
    pub magnetization: PerLane,
    /// |Σ s exp(ikr)|²/N at the smallest momentum, averaged over both directions.
    pub structure_factor: PerLane,
}

impl SpinSums {
    /// The term for [`Self::structure_factor`], from which the correlation length follows.
    pub fn term() -> Term {
        Term::new(STRUCTURE_FACTOR, Role::Ingredient)
    }

    /// The sums are of each spin's difference from the first, so that those of an ordered lattice are exact.
    #[inline(always)]
    pub fn of<S: Simd, T: Stored<S>>(simd: S, batch: &Batch, direction: impl Fn(T) -> Vector<S>) -> Self {
        let (size, sites) = (batch.size, batch.sites() as f64);
        let mut scratch = Lanes::zeros(2 * size * Vector::<S>::WIDTH);
        let (row_sums, column_sums) = scratch.split_at_mut(size * Vector::<S>::WIDTH);
        let [mut first_x, mut first_y, mut sum_x, mut sum_y, mut waves] = [[0.0; LANES]; 5];
        for row in 0..size {
            let here = batch.row::<S, T>(row);
            for part in parts(simd) {
                let (first, mut sum) = (direction(T::load(part, &batch.numbers, 0)), Vector::zero(simd));
                for column in 0..size {
                    let spin = direction(T::load(part, here, column)).minus(first);
                    sum = sum.plus(spin);
                    spin.plus(Vector::load(part, column_sums, column)).store(part, column_sums, column);
                }
                sum.store(part, row_sums, row);
                part.add(sum.x, &mut sum_x);
                part.add(sum.y, &mut sum_y);
            }
        }
        let (step_sin, step_cos) = (TAU / size as f64).sin_cos();
        for part in parts(simd) {
            let first = direction(T::load(part, &batch.numbers, 0));
            part.add(first.x, &mut first_x);
            part.add(first.y, &mut first_y);
            for sums in [&*row_sums, &*column_sums] {
                let (mut even, mut odd, mut cos, mut sin) = (Vector::zero(simd), Vector::zero(simd), 1.0, 0.0);
                for place in 0..size {
                    let sum = Vector::load(part, sums, place);
                    even = even.plus(sum.scaled(splat(simd, cos as f32)));
                    odd = odd.plus(sum.scaled(splat(simd, sin as f32)));
                    (cos, sin) = (cos * step_cos - sin * step_sin, sin * step_cos + cos * step_sin);
                }
                part.add(even.dot(even) + odd.dot(odd), &mut waves);
            }
        }
        let magnetization = std::array::from_fn(|lane| {
            let (x, y) = (first_x[lane] + sum_x[lane] / sites, first_y[lane] + sum_y[lane] / sites);
            ((x * x + y * y) / (first_x[lane] * first_x[lane] + first_y[lane] * first_y[lane])).sqrt()
        });
        Self { magnetization, structure_factor: waves.map(|sum| sum / (2.0 * sites)) }
    }
}
