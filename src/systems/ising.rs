//! The Ising model: E = -Σ s s', with s = ±1.

use fearless_simd::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Number, Vector};
use super::{Model, Transition};
use crate::systems::observables::{Averages, Measured, Named, SpinSums, Term, energy};
use crate::systems::updates::{Dice, Tuning, offer_moves};
use crate::simd::{LaneRng, Pack, splat};

/// Onsager's 2/ln(1 + √2). It steers speed, never the result.
const CRITICAL: f64 = 2.269_185;

/// Spins of +1 and -1, stored as the angles 0 and π.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ising {}

impl Model for Ising {
    const NAME: &str = "ising";
    const ONLY_STRAIN: Option<f32> = Some(2.0);

    type Spin<S: Simd> = Number<S>;
    /// The factor -1.
    type Mirror<S: Simd> = Number<S>;

    fn states(&self) -> Option<usize> {
        Some(2)
    }

    #[inline(always)]
    fn spin<S: Simd>(&self, _: S, state: Pack<S>) -> Number<S> {
        Number { value: state.mul_add(-2.0, 1.0) }
    }

    #[inline(always)]
    fn coordinate<S: Simd>(&self, _: S, spin: Number<S>) -> Pack<S> {
        spin.value.mul_add(-0.5, 0.5)
    }

    #[inline(always)]
    fn strain<S: Simd>(&self, _: S, one: Number<S>, other: Number<S>) -> Pack<S> {
        (one.value - other.value).abs()
    }

    #[inline(always)]
    fn mirror<S: Simd>(&self, simd: S, _: Number<S>, _: &mut LaneRng<S>) -> Number<S> {
        Number { value: splat(simd, -1.0) }
    }

    #[inline(always)]
    fn image<S: Simd>(&self, _: S, mirror: Number<S>, spin: Number<S>) -> Number<S> {
        Number { value: spin.value * mirror.value }
    }

    /// Metropolis flips, of which a few are not offered. If every free flip were made, a sweep could turn some
    /// patterns into one another for ever, and at high T would only reverse the lattice.
    #[inline(always)]
    fn local_sweep<S: Simd>(&self, simd: S, batch: &mut Batch, temperature: f32, dice: &mut Dice) -> f64 {
        let boltzmann = |cost: f32| (-cost / temperature).exp();
        let offered = (1.0 + boltzmann(8.0).max(0.05)).recip();
        let free = splat(simd, offered);
        let against_three = splat(simd, offered * boltzmann(4.0));
        let against_four = splat(simd, offered * boltzmann(8.0));
        offer_moves(
            simd,
            batch,
            dice,
            #[inline(always)]
            |spin: Number<S>, [a, b, c, d], rng| {
                let agreement = spin.value * ((a.value + b.value) + (c.value + d.value));
                let uphill = agreement.simd_gt(3.0).select(against_four, against_three);
                let chance = agreement.simd_gt(1.0).select(uphill, free);
                (Number { value: -spin.value }, rng.chance().simd_le(chance))
            },
        )
    }

    fn tuning(&self, _: usize, temperature: f64) -> Tuning {
        Tuning::around_critical_point(temperature / CRITICAL)
    }

    fn transition(&self) -> Transition {
        Transition::Continuous
    }

    fn terms(&self) -> Vec<Term> {
        vec![SpinSums::term()]
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, batch: &Batch) -> Measured {
        let sums = SpinSums::of(
            simd,
            batch,
            #[inline(always)]
            |spin: Number<S>| Vector { x: spin.value, y: splat(simd, 0.0) },
        );
        Measured::new(energy(self, simd, batch), sums.magnetization, [sums.structure_factor])
    }

    fn observables(&self, averages: &Averages) -> Vec<Named> {
        vec![averages.correlation_length()]
    }
}
