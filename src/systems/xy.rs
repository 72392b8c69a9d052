//! The XY model, E = -Σ cos Δθ, and its generalisation E = -Σ Σ_k c_k cos kΔθ.

mod bonds;
mod moves;
mod vortices;

use std::f32::consts::TAU;

use fearless_simd::{dispatch, prelude::*};
use rand::seq::IteratorRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Vector, stored};
use super::{Model, Transition};
use crate::systems::observables::{Averages, Measured, Named, Role, SpinSums, Term};
use crate::systems::updates::{Dice, Start, Tuning, costly_over_relaxations, over_relaxations};
use crate::simd::{self, LaneRng, Pack, splat};
use crate::figures::{Column, Picture};
use crate::stats::Estimate;
use bonds::{Bond, BondSums};
use vortices::Vortices;

const MOST_HARMONICS: usize = 32;
/// Only c/T matters, and single precision cannot follow a stiffer bond at the lowest T.
const LARGEST_COEFFICIENT: f64 = 100.0;

/// Planar spins of any angle.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Xy {
    /// The coefficients of -cos Δθ, -cos 2Δθ and so on. None is negative.
    #[serde(default = "plain", skip_serializing_if = "is_plain")]
    harmonics: Vec<f64>,
}

fn plain() -> Vec<f64> {
    vec![1.0]
}

fn is_plain(harmonics: &[f64]) -> bool {
    harmonics == [1.0]
}

stored! {
    /// A symmetric matrix: a reflection, or the turn by π.
    Involution { xx, xy, yy }
}

impl Xy {
    /// The coupling, if there is no harmonic but the first. Such a model has a heat bath and exact over-relaxation.
    fn lone_coupling(&self) -> Option<f32> {
        (self.harmonics.len() == 1).then(|| self.harmonics[0] as f32)
    }

    /// The numbers k of the harmonics after the first.
    fn higher(&self) -> std::ops::RangeInclusive<usize> {
        2..=self.harmonics.len()
    }

    #[inline(always)]
    fn bond<S: Simd>(&self, simd: S, one: Vector<S>, other: Vector<S>) -> Bond<S> {
        let first = one.toward(other);
        let zero = splat(simd, 0.0);
        let (mut bond, mut harmonic) = (Bond::<S> { binding: zero, force: zero, stiffness: zero }, first);
        for (index, &coefficient) in self.harmonics.iter().enumerate() {
            let (k, coefficient) = (index as f32 + 1.0, coefficient as f32);
            bond.binding = harmonic.x.mul_add(coefficient, bond.binding);
            bond.force = harmonic.y.mul_add(coefficient * k, bond.force);
            bond.stiffness = harmonic.x.mul_add(coefficient * k * k, bond.stiffness);
            harmonic = harmonic.times(first);
        }
        bond
    }
}

fn order_name(harmonic: usize) -> String {
    format!("magnetization_{harmonic}")
}

impl Model for Xy {
    const NAME: &str = "xy";

    type Spin<S: Simd> = Vector<S>;
    type Mirror<S: Simd> = Involution<S>;

    fn settle(&mut self) -> Result<(), String> {
        if let Some(wrong) = self.harmonics.iter().find(|one| !(0.0..=LARGEST_COEFFICIENT).contains(*one)) {
            return Err(format!("`harmonics` holds {wrong}, but none may be negative or above {LARGEST_COEFFICIENT}"));
        }
        let last = self.harmonics.iter().rposition(|&one| one > 0.0).ok_or("`harmonics` needs a positive number")?;
        if last >= MOST_HARMONICS {
            return Err(format!("`harmonics` has {} numbers, but may have at most {MOST_HARMONICS}", last + 1));
        }
        self.harmonics.truncate(last + 1);
        Ok(())
    }

    fn states(&self) -> Option<usize> {
        None
    }

    #[inline(always)]
    fn spin<S: Simd>(&self, _: S, angle: Pack<S>) -> Vector<S> {
        Vector::at(angle)
    }

    #[inline(always)]
    fn coordinate<S: Simd>(&self, _: S, spin: Vector<S>) -> Pack<S> {
        simd::atan2(spin.y, spin.x)
    }

    fn ground_energy(&self) -> f64 {
        -2.0 * self.harmonics.iter().sum::<f64>()
    }

    #[inline(always)]
    fn strain<S: Simd>(&self, simd: S, one: Vector<S>, other: Vector<S>) -> Pack<S> {
        // Chebyshev's recurrence gives cos kΔθ from the cosine alone.
        let cosine = one.dot(other);
        let (mut strain, mut earlier, mut harmonic) = (splat(simd, 0.0), splat(simd, 1.0), cosine);
        for &coefficient in &self.harmonics {
            strain = (harmonic - 1.0).mul_add(-coefficient as f32, strain);
            (earlier, harmonic) = (harmonic, (cosine + cosine).mul_sub(harmonic, earlier));
        }
        strain
    }

    /// A reflection. With an even harmonic it is often the turn by π instead, whose clusters are the domains that
    /// a nematic leaves free to point either way.
    #[inline(always)]
    fn mirror<S: Simd>(&self, simd: S, _: Vector<S>, rng: &mut LaneRng<S>) -> Involution<S> {
        use super::batch::Stored;
        let Vector::<S> { x, y } = Vector::at(rng.uniform() * TAU);
        let half_turn = Involution { xx: splat(simd, -1.0), xy: splat(simd, 0.0), yy: splat(simd, -1.0) };
        let has_even = self.harmonics.iter().skip(1).step_by(2).any(|&one| one > 0.0);
        let is_turn = rng.uniform().simd_lt(if has_even { 0.4f32 } else { 0.0 });
        half_turn.where_true(is_turn, Involution { xx: x, xy: y, yy: -x })
    }

    #[inline(always)]
    fn image<S: Simd>(&self, _: S, mirror: Involution<S>, spin: Vector<S>) -> Vector<S> {
        let x = mirror.xx.mul_add(spin.x, mirror.xy * spin.y);
        Vector::<S> { x, y: mirror.xy.mul_add(spin.x, mirror.yy * spin.y) }.renormalised()
    }

    #[inline(always)]
    fn local_sweep<S: Simd>(&self, simd: S, batch: &mut Batch, temperature: f32, dice: &mut Dice) -> f64 {
        if let Some(coupling) = self.lone_coupling() {
            for _ in 0..over_relaxations(batch.size, f64::from(temperature / coupling)) {
                moves::over_relax(simd, batch, dice);
            }
            return moves::heat_bath(simd, batch, coupling / temperature, dice);
        }
        if let Some(wells) = self.higher().filter(|k| self.harmonics[k - 1] > 0.0).choose(&mut dice.stream) {
            moves::jump(self, simd, batch, temperature, wells as f32, dice);
        }
        let stiffness_of = |k: usize| self.harmonics[k - 1] * (k * k) as f64;
        let all = 1..=self.harmonics.len();
        let stiffest = all.clone().max_by(|&a, &b| stiffness_of(a).total_cmp(&stiffness_of(b))).unwrap_or(1);
        for _ in 0..costly_over_relaxations(batch.size, f64::from(temperature) / self.harmonics.iter().sum::<f64>()) {
            moves::swing(self, simd, batch, temperature, stiffest, dice);
        }
        moves::nudge(self, simd, batch, temperature, all.map(stiffness_of).sum::<f64>() as f32, dice)
    }

    fn tuning(&self, _: usize, temperature: f64) -> Tuning {
        // Over-relaxation beats clusters. And with no other phase to stick in, a random start could only add the
        // risk of a twist round the torus.
        if self.lone_coupling().is_some() {
            return Tuning { start: Start::Ordered, clusters: 0 };
        }
        // Many harmonics can make a well so narrow that the transition is of first order.
        let start = if self.harmonics.len() > 3 { Start::BothPhases } else { Start::HotAndCold };
        Tuning::with_vortices(start, temperature / self.harmonics.iter().sum::<f64>())
    }

    fn transition(&self) -> Transition {
        Transition::Bkt
    }

    fn terms(&self) -> Vec<Term> {
        let mut terms = vec![
            SpinSums::term(),
            Term::new("stiffness", Role::Ingredient),
            Term::new("current_squared", Role::Ingredient),
            Term::new("torque_squared", Role::Ingredient),
            Term::new("vortex_density", Role::Defects),
            Term::new("vorticity", Role::Defects),
        ];
        terms.extend(self.higher().map(|k| Term::new(&order_name(k), Role::Order)));
        terms
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, batch: &Batch) -> Measured {
        let bonds = if is_plain(&self.harmonics) {
            BondSums::of(simd, batch, Bond::plain)
        } else {
            BondSums::of(
                simd,
                batch,
                #[inline(always)]
                |one, other| self.bond(simd, one, other),
            )
        };
        let sums = SpinSums::of(
            simd,
            batch,
            #[inline(always)]
            |spin: Vector<S>| spin,
        );
        let vortices = Vortices::of(simd, batch, None);
        let mut own = vec![
            sums.structure_factor,
            bonds.stiffness,
            bonds.current_squared,
            bonds.torque_squared,
            vortices.density,
            vortices.vorticity,
        ];
        for k in self.higher() {
            let sums = SpinSums::of(
                simd,
                batch,
                #[inline(always)]
                |spin: Vector<S>| spin.power(k),
            );
            own.push(sums.magnetization);
        }
        Measured::new(bonds.energy, sums.magnetization, own)
    }

    fn observables(&self, averages: &Averages) -> Vec<Named> {
        // A count that has not been seen to vary may still do so by one event: a vortex pair, which marks two sites.
        let count = |name: &str| Named::new(name, averages.or_one_event(averages.mean(name), 2.0));
        let mut own = vec![
            Named::new("helicity", helicity(averages)),
            count("vortex_density"),
            count("vorticity"),
            averages.correlation_length(),
        ];
        own.extend(self.higher().map(order_name).map(|name| Named::new(&name, averages.mean(&name))));
        own
    }

    /// In equilibrium, T = ⟨Σ (∂E/∂θ)²⟩ / ⟨Σ ∂²E/∂θ²⟩, and each bond's stiffness enters the second sum twice.
    fn measured_temperature(&self, averages: &Averages) -> Estimate {
        // A ratio has no error worth the name while its denominator may be zero.
        let denominator = averages.mean("stiffness");
        if denominator.value.abs() < 5.0 * denominator.error {
            return Estimate::UNKNOWN;
        }
        averages.of(["torque_squared", "stiffness"], |[torque_squared, stiffness]| torque_squared / (2.0 * stiffness))
    }

    fn drawn() -> Vec<Column> {
        let mut columns = vec![
            Column::new("helicity", "helicity modulus"),
            Column::new("vortex_density", "vortex density"),
            Column::new("vorticity", "vorticity"),
        ];
        columns.extend((2..=4).map(|k| Column::new(&order_name(k), &format!("order of harmonic {k}"))));
        columns
    }

    fn picture(&self, batch: &Batch) -> Picture {
        let mut windings = simd::Lanes::zeros(batch.sites());
        dispatch!(simd::level(), simd => Vortices::of(simd, batch, Some(&mut windings)));
        Picture::Arrows { marks: windings.iter().map(|winding| winding.0[0] as i8).collect() }
    }
}

fn helicity(averages: &Averages) -> Estimate {
    let temperature = averages.temperature;
    let helicity =
        averages.of(["stiffness", "current_squared"], |[stiffness, current]| stiffness / 2.0 - current / temperature);
    // Its second term is the variance of the current, which needs more room than the jackknife gives it.
    let current = averages.of(["current_squared"], |[current]| current / temperature);
    Estimate { error: helicity.error + averages.like_a_variance(current, 2.0).error - current.error, ..helicity }
}
