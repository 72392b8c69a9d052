//! The Potts model: each bond has the energy -1 if its spins are in the same state, and 0 if not.

use fearless_simd::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Number, wrapped};
use super::{MOST_STATES, Model, Transition, check_states};
use crate::systems::observables::{Measured, energy};
use crate::systems::updates::{Dice, Start, Tuning, offer_moves};
use crate::simd::{self, LaneRng, Lanes, Pack, parts, splat};

/// Spins that gain only from being in the same state.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Potts {
    /// The number of states q.
    #[schemars(range(min = 2, max = MOST_STATES))]
    states: usize,
}

impl Potts {
    fn critical_temperature(&self) -> f64 {
        (self.states as f64).sqrt().ln_1p().recip()
    }

    /// Baxter's jump of the energy per site, for more than four states.
    fn latent_heat(&self) -> f64 {
        let root = (self.states as f64).sqrt();
        let angle = (root / 2.0).acosh();
        let product: f64 = (1..50).map(|n| (f64::from(n) * angle).tanh().powi(2)).product();
        2.0 * (1.0 + root.recip()) * (angle / 2.0).tanh() * product
    }

    /// At a first-order transition a chain can stay in the wrong phase for ever. So chains start in the right one
    /// where the other's weight is beneath notice, and in both where it is not.
    fn first_order_start(&self, size: usize, temperature: f64) -> Start {
        let (sites, beyond) = ((size * size) as f64, temperature.recip() - self.critical_temperature().recip());
        let log_odds_of_order = (self.states as f64).ln() + sites * self.latent_heat() * beyond;
        // The specific heat feels the rarer phase N times as much as the energy does.
        let decisive = 10.0 + sites.ln();
        if log_odds_of_order > decisive || temperature < 0.8 * self.critical_temperature() {
            Start::Ordered
        } else if log_odds_of_order < -decisive {
            Start::Disordered
        } else {
            Start::BothPhases
        }
    }
}

impl Model for Potts {
    const NAME: &str = "potts";
    const ONLY_STRAIN: Option<f32> = Some(1.0);

    type Spin<S: Simd> = Number<S>;
    /// The sum of any state and its image, modulo q.
    type Mirror<S: Simd> = Number<S>;

    fn settle(&mut self) -> Result<(), String> {
        check_states(self.states)
    }

    fn states(&self) -> Option<usize> {
        Some(self.states)
    }

    #[inline(always)]
    fn spin<S: Simd>(&self, _: S, value: Pack<S>) -> Number<S> {
        Number { value }
    }

    #[inline(always)]
    fn coordinate<S: Simd>(&self, _: S, spin: Number<S>) -> Pack<S> {
        spin.value
    }

    #[inline(always)]
    fn strain<S: Simd>(&self, _: S, one: Number<S>, other: Number<S>) -> Pack<S> {
        (one.value - other.value).abs().min(1.0)
    }

    #[inline(always)]
    fn mirror<S: Simd>(&self, simd: S, seed: Number<S>, rng: &mut LaneRng<S>) -> Number<S> {
        Number::mirror_of_state(simd, seed.value, self.states as f32, rng)
    }

    #[inline(always)]
    fn image<S: Simd>(&self, simd: S, mirror: Number<S>, spin: Number<S>) -> Number<S> {
        Number { value: wrapped(simd, mirror.value - spin.value, self.states as f32) }
    }

    /// The exact heat bath, at a cost that does not grow with q. Every state has the weight 1, and one that n
    /// neighbours hold has exp(n/T) - 1 more, which those neighbours share.
    #[inline(always)]
    fn local_sweep<S: Simd>(&self, simd: S, batch: &mut Batch, temperature: f32, dice: &mut Dice) -> f64 {
        // Colder than this, the weights would overflow, and no random number is small enough to tell.
        let beta = temperature.recip().min(21.0);
        let share = |holders: f32| (holders * beta).exp_m1() / holders;
        let (alone, of_two) = (splat(simd, share(1.0)), splat(simd, share(2.0)));
        let (of_three, of_four) = (splat(simd, share(3.0)), splat(simd, share(4.0)));
        let states = self.states as f32;
        offer_moves(
            simd,
            batch,
            dice,
            #[inline(always)]
            |spin: Number<S>, neighbours, rng| {
                let mut dissent = [splat(simd, 0.0); 4];
                for (one, other) in [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)] {
                    let differs = self.strain(simd, neighbours[one], neighbours[other]);
                    dissent[one] += differs;
                    dissent[other] += differs;
                }
                let (mut starts, mut total) = (dissent, splat(simd, states));
                for (neighbour, start) in starts.iter_mut().enumerate() {
                    let dissent = dissent[neighbour];
                    *start = total;
                    let in_majority = dissent.simd_lt(0.5).select(of_four, of_three);
                    total += dissent.simd_lt(1.5).select(in_majority, dissent.simd_lt(2.5).select(of_two, alone));
                }
                let drawn = rng.chance() * total;
                let mut value = simd::nearest(drawn - 0.5).min(states - 1.0);
                for (place, neighbour) in neighbours.iter().enumerate() {
                    value = drawn.simd_ge(starts[place]).select(neighbour.value, value);
                }
                (Number { value }, value.simd_ne(spin.value))
            },
        )
    }

    fn tuning(&self, size: usize, temperature: f64) -> Tuning {
        let reduced = temperature / self.critical_temperature();
        if self.transition() == Transition::Continuous {
            return Tuning::around_critical_point(reduced);
        }
        let start = self.first_order_start(size, temperature);
        Tuning { start, clusters: usize::from(start.is_two_sided() || (0.95..1.05).contains(&reduced)) }
    }

    fn transition(&self) -> Transition {
        if self.states > 4 { Transition::FirstOrder } else { Transition::Continuous }
    }

    /// m = (q n/N - 1)/(q - 1), where n spins are in the commonest state.
    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, batch: &Batch) -> Measured {
        let mut counts = Lanes::zeros(self.states);
        // A stretch stays in the nearest cache while every state is counted.
        for stretch in batch.numbers.chunks(64) {
            for (state, stored) in counts.iter_mut().enumerate() {
                for part in parts(simd) {
                    let mut count = part.load(stored);
                    for site in stretch {
                        count += part.load(site).simd_eq(state as f32).select(splat(simd, 1.0), splat(simd, 0.0));
                    }
                    part.store(count, stored);
                }
            }
        }
        let (states, sites) = (self.states as f64, batch.sites() as f64);
        let magnetization = std::array::from_fn(|lane| {
            let commonest = counts.iter().map(|count| count.0[lane]).fold(0.0, f32::max);
            (states * f64::from(commonest) / sites - 1.0) / (states - 1.0)
        });
        Measured::new(energy(self, simd, batch), magnetization, [])
    }
}
