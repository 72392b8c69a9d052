//! Single-site updates of planar spins.

use std::f32::consts::{LOG2_E, TAU};

use fearless_simd::prelude::*;

use super::Xy;
use crate::systems::updates::{Dice, offer_moves, update_sites};
use crate::simd::{self, LaneRng, splat};
use crate::systems::Model;
use crate::systems::batch::{Batch, Vector};

#[inline(always)]
fn field<S: Simd>([a, b, c, d]: [Vector<S>; 4]) -> Vector<S> {
    a.plus(b).plus(c.plus(d))
}

/// Offers each spin an angle from nearly its exact law given its neighbours, exp(κ cos φ), and corrects the
/// difference by Metropolis and Hastings. 85 to 90% are accepted up to T = 2.
///
/// The offer lies on the far side of the field, so that the pass also carries spin waves on as over-relaxation does.
/// With v uniform in (0, 1), the offer has tan²(φ/2) = v²/(a (1 - v²)), which needs no trigonometry. The square of
/// its density is proportional to (1 + cos φ)/z³, with z = (1 + cos φ) + a (1 - cos φ).
#[inline(always)]
pub fn heat_bath<S: Simd>(simd: S, batch: &mut Batch, beta: f32, dice: &mut Dice) -> f64 {
    /// a = (κ + 1/2)/WIDTH fits the law best.
    const WIDTH: f32 = 0.42;
    offer_moves(
        simd,
        batch,
        dice,
        #[inline(always)]
        |spin: Vector<S>, neighbours, rng| {
            let mut field = field(neighbours);
            // A field of exactly zero would have no direction.
            field.x += 1e-15;
            let strength = field.dot(field).sqrt();
            let a = strength.mul_add(beta / WIDTH, 0.5 / WIDTH);
            let v = rng.uniform().copysign(spin.cross(field));
            let (v_squared, rest) = (v * v, v.mul_add(-v, 1.0));
            let stretched = a * rest;
            let norm = stretched + v_squared;
            let scale = (strength * norm).recip();
            let turn = Vector::<S> { x: stretched - v_squared, y: (v + v) * stretched.sqrt() }.scaled(scale);
            let along = spin.dot(field);
            let cosine = along * (scale * norm);
            let z = a.mul_add(-cosine + 1.0, cosine + 1.0);
            let offered = field.times(turn);
            let doubled_gain = (offered.dot(field) - along) * (2.0 * beta * LOG2_E);
            // Both sides of the test are squared. The offer's own squared density is rest norm²/4a², and the least
            // value of 1 + cos φ lets go of a spin that is exactly opposite to its field.
            let present = (cosine + 1.0).max(1e-6) * simd::exp2(doubled_gain.max(-80.0).min(50.0));
            let drawn = rng.uniform() * norm * z;
            (offered, (drawn * drawn * rest * z).simd_lt(present * (a * a * 4.0)))
        },
    )
}

/// Mirrors each spin in its neighbours' field, which moves it far at no cost in energy.
#[inline(always)]
pub fn over_relax<S: Simd>(simd: S, batch: &mut Batch, dice: &mut Dice) {
    update_sites(
        simd,
        batch,
        dice,
        #[inline(always)]
        |spin: Vector<S>, neighbours, _| {
            let field = field(neighbours);
            let along = spin.dot(field);
            let factor = (along + along) / field.dot(field).max(f32::MIN_POSITIVE);
            Vector { x: field.x.mul_sub(factor, spin.x), y: field.y.mul_sub(factor, spin.y) }
        },
    );
}

/// Over-relaxation for several harmonics: offers each spin its image in the nearest well of the harmonic `k` alone.
/// Where the spins are nearly aligned, the other harmonics have their well in the same place, and it is accepted.
#[inline(always)]
pub fn swing<S: Simd>(model: &Xy, simd: S, batch: &mut Batch, temperature: f32, k: usize, dice: &mut Dice) {
    metropolis(
        model,
        simd,
        batch,
        temperature,
        dice,
        #[inline(always)]
        |spin, [a, b, c, d], _| {
            let to_well = spin.power(k).toward(field([a.power(k), b.power(k), c.power(k), d.power(k)]));
            Vector::at(simd::atan2(to_well.y, to_well.x) * (2.0 / k as f32))
        },
    );
}

/// Offers each spin a small turn, sized for bonds of this stiffness.
#[inline(always)]
pub fn nudge<S: Simd>(
    model: &Xy,
    simd: S,
    batch: &mut Batch,
    temperature: f32,
    stiffness: f32,
    dice: &mut Dice,
) -> f64 {
    // tan(angle / 2) is uniform within this reach, which accepts about half at low temperature.
    let softness = temperature / stiffness;
    let reach = (0.75 * softness.sqrt() + 0.6 * softness).min(2.5);
    metropolis(
        model,
        simd,
        batch,
        temperature,
        dice,
        #[inline(always)]
        |_, _, rng| {
            let tangent = (rng.uniform() - 0.5) * (2.0 * reach);
            let square = tangent * tangent;
            Vector::<S> { x: -square + 1.0, y: tangent + tangent }.scaled((square + 1.0).recip())
        },
    )
}

/// Offers each spin any of the wells of one harmonic, between which small turns could not carry it.
#[inline(always)]
pub fn jump<S: Simd>(model: &Xy, simd: S, batch: &mut Batch, temperature: f32, wells: f32, dice: &mut Dice) {
    metropolis(
        model,
        simd,
        batch,
        temperature,
        dice,
        #[inline(always)]
        |_, _, rng| Vector::at(rng.below(wells) * (TAU / wells)),
    );
}

/// `turn` gives the rotation that a spin is offered. The way back must be as likely.
#[inline(always)]
fn metropolis<S: Simd>(
    model: &Xy,
    simd: S,
    batch: &mut Batch,
    temperature: f32,
    dice: &mut Dice,
    turn: impl Fn(Vector<S>, [Vector<S>; 4], &mut LaneRng<S>) -> Vector<S>,
) -> f64 {
    offer_moves(
        simd,
        batch,
        dice,
        #[inline(always)]
        |spin: Vector<S>, neighbours, rng| {
            let offered = spin.times(turn(spin, neighbours, rng)).renormalised();
            let mut gain = splat(simd, 0.0);
            for neighbour in neighbours {
                gain += model.strain(simd, spin, neighbour) - model.strain(simd, offered, neighbour);
            }
            (offered, rng.chance().simd_le(simd::exp_capped(gain * temperature.recip())))
        },
    )
}
