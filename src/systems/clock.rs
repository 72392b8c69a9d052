//! The clock model: the XY model's energy, for spins that point in one of q directions.

use std::f32::consts::TAU;

use fearless_simd::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Number, Vector, stored, wrapped};
use super::{MOST_STATES, Model, Transition, check_states};
use crate::systems::observables::{Averages, Measured, Named, SpinSums, Term, energy};
use crate::systems::updates::{Dice, Start, Tuning, costly_over_relaxations, offer_moves};
use crate::simd::{self, LaneRng, Pack};
use crate::figures::Picture;

/// Spins at the angles 2πk/q, with the energy -cos Δθ on each bond.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clock {
    /// The number of states q.
    #[schemars(range(min = 2, max = MOST_STATES))]
    states: usize,
}

stored! {
    /// A state with its direction. That is always computed from the state, so it cannot drift.
    Hand { state, x, y }
}

impl<S: Simd> Hand<S> {
    #[inline(always)]
    fn direction(self) -> Vector<S> {
        Vector { x: self.x, y: self.y }
    }
}

impl Clock {
    /// Offers each spin the state that `offer` gives, from its own state and its neighbours' field.
    #[inline(always)]
    fn metropolis<S: Simd>(
        &self,
        simd: S,
        batch: &mut Batch,
        beta: f32,
        dice: &mut Dice,
        offer: impl Fn(Pack<S>, Vector<S>, &mut LaneRng<S>) -> Pack<S>,
    ) -> f64 {
        offer_moves(
            simd,
            batch,
            dice,
            #[inline(always)]
            |spin: Hand<S>, [a, b, c, d], rng| {
                let field = a.direction().plus(b.direction()).plus(c.direction().plus(d.direction()));
                let offered = self.spin(simd, wrapped(simd, offer(spin.state, field, rng), self.states as f32));
                let gain = offered.direction().minus(spin.direction()).dot(field) * beta;
                (offered, rng.chance().simd_le(simd::exp_capped(gain)))
            },
        )
    }
}

impl Model for Clock {
    const NAME: &str = "clock";

    type Spin<S: Simd> = Hand<S>;
    /// The sum of any state and its image, modulo q.
    type Mirror<S: Simd> = Number<S>;

    fn settle(&mut self) -> Result<(), String> {
        check_states(self.states)
    }

    fn states(&self) -> Option<usize> {
        Some(self.states)
    }

    #[inline(always)]
    fn spin<S: Simd>(&self, _: S, state: Pack<S>) -> Hand<S> {
        let Vector::<S> { x, y } = Vector::at(state * (TAU / self.states as f32));
        Hand { state, x, y }
    }

    #[inline(always)]
    fn coordinate<S: Simd>(&self, _: S, spin: Hand<S>) -> Pack<S> {
        spin.state
    }

    /// 1 - cos Δθ, in a form that is exactly zero for equal states.
    #[inline(always)]
    fn strain<S: Simd>(&self, _: S, one: Hand<S>, other: Hand<S>) -> Pack<S> {
        let chord = one.direction().minus(other.direction());
        chord.dot(chord) * 0.5
    }

    #[inline(always)]
    fn mirror<S: Simd>(&self, simd: S, seed: Hand<S>, rng: &mut LaneRng<S>) -> Number<S> {
        Number::mirror_of_state(simd, seed.state, self.states as f32, rng)
    }

    #[inline(always)]
    fn image<S: Simd>(&self, simd: S, mirror: Number<S>, spin: Hand<S>) -> Hand<S> {
        self.spin(simd, wrapped(simd, mirror.value - spin.state, self.states as f32))
    }

    /// Metropolis steps of up to `reach` states either way. Where that goes round the dial, any state is offered,
    /// the present one included, so that a hot lattice does not merely flip at each sweep.
    #[inline(always)]
    fn local_sweep<S: Simd>(&self, simd: S, batch: &mut Batch, temperature: f32, dice: &mut Dice) -> f64 {
        let (states, beta) = (self.states as f32, temperature.recip());
        let reach = (1.6 * temperature.sqrt() * states / TAU).round().max(1.0);
        let goes_round = 2.0 * reach >= states;
        // A dial that is fine beside the thermal motion has spin waves, which need over-relaxation: the reflection
        // of the dial whose axis is nearest to the field.
        let is_fine = temperature.sqrt() * states > 5.0;
        for _ in 0..if is_fine { costly_over_relaxations(batch.size, temperature.into()) } else { 0 } {
            self.metropolis(
                simd,
                batch,
                beta,
                dice,
                #[inline(always)]
                |state, field, _| {
                    wrapped(simd, simd::nearest(simd::atan2(field.y, field.x) * (2.0 * states / TAU)), states) - state
                },
            );
        }
        self.metropolis(
            simd,
            batch,
            beta,
            dice,
            #[inline(always)]
            |state, _, rng| {
                if goes_round {
                    return rng.below(states);
                }
                let step = rng.below(2.0 * reach) - reach;
                state + step.simd_lt(0.0).select(step, step + 1.0)
            },
        )
    }

    fn tuning(&self, _: usize, temperature: f64) -> Tuning {
        // Two states are the Ising model, three the Potts model, and four a pair of Ising models.
        match self.states {
            2 => Tuning::around_critical_point(temperature / 2.269),
            3 => Tuning::around_critical_point(temperature / 1.492),
            4 => Tuning::around_critical_point(temperature / 1.135),
            _ => Tuning::with_vortices(Start::HotAndCold, temperature),
        }
    }

    fn transition(&self) -> Transition {
        if self.states > 4 { Transition::Bkt } else { Transition::Continuous }
    }

    fn terms(&self) -> Vec<Term> {
        vec![SpinSums::term()]
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, batch: &Batch) -> Measured {
        let sums = SpinSums::of(simd, batch, Hand::direction);
        Measured::new(energy(self, simd, batch), sums.magnetization, [sums.structure_factor])
    }

    fn observables(&self, averages: &Averages) -> Vec<Named> {
        vec![averages.correlation_length()]
    }

    fn picture(&self, batch: &Batch) -> Picture {
        Picture::Arrows { marks: vec![0; batch.sites()] }
    }
}
