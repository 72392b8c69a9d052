//! A system's bond energy as a cosine series. It is all that the sampler knows of the system.

use std::f64::consts::TAU;

use crate::system::System;

/// Enough angles to resolve every harmonic that a continuous system may have.
const ANGLES: usize = 128;
/// A coefficient below this share of the largest is rounding.
const NEGLIGIBLE: f64 = 1e-5;

/// A unit vector. The zero vector stands for a spin that is not known.
pub type Spin = [f32; 2];

/// V(Δθ) = −Σ c_k cos kΔθ, but for a constant.
pub struct Bond {
    /// c_1, c_2 and so on, up to the last that is not zero.
    pub coefficients: Vec<f32>,
    /// The number of states of a discrete spin.
    pub states: Option<usize>,
    /// Whether it tells only if two spins agree, so that angles between states mean nothing.
    pub is_match: bool,
}

/// What one bond contributes.
pub struct Pull {
    /// −V.
    pub binding: f32,
    /// The derivative of the binding by the angle of the first spin.
    pub torque: f32,
}

impl Bond {
    pub fn of(system: &System) -> Self {
        let (states, points) = (system.states(), system.states().unwrap_or(ANGLES));
        let coordinate_step = if states.is_some() { 1.0 } else { (TAU / ANGLES as f64) as f32 };
        let strains = system.physics().strains_round_ring(points, coordinate_step);
        let coefficient = |k: usize| {
            let wave = |point: usize| (TAU * (k * point) as f64 / points as f64).cos();
            let overlap: f64 = strains.iter().enumerate().map(|(point, strain)| strain * wave(point)).sum();
            -overlap / points as f64 * if 2 * k == points { 1.0 } else { 2.0 }
        };
        let all: Vec<f64> = (1..=points / 2).map(coefficient).collect();
        let least = NEGLIGIBLE * all.iter().fold(0.0, |largest: f64, one| largest.max(one.abs()));
        let mut coefficients: Vec<f32> =
            all.iter().map(|&one| if one.abs() < least { 0.0 } else { one as f32 }).collect();
        while coefficients.last() == Some(&0.0) {
            coefficients.pop();
        }
        let is_match = states.is_some() && strains[1..].iter().all(|strain| (strain - strains[1]).abs() < least);
        Self { coefficients, states, is_match }
    }

    /// The binding of two spins that agree: the system's unit of energy.
    pub fn depth(&self) -> f32 {
        self.coefficients.iter().sum()
    }

    /// The curvature of V at its minimum, which no other angle exceeds.
    pub fn stiffness(&self) -> f32 {
        self.coefficients.iter().zip(1..).map(|(coefficient, k)| coefficient * (k * k) as f32).sum()
    }

    pub fn between(&self, [x, y]: Spin, other: Spin) -> Pull {
        let (cos, sin) = (x * other[0] + y * other[1], x * other[1] - y * other[0]);
        let (mut pull, mut harmonic) = (Pull { binding: 0.0, torque: 0.0 }, [cos, sin]);
        for (coefficient, k) in self.coefficients.iter().zip(1..) {
            pull.binding += coefficient * harmonic[0];
            pull.torque += coefficient * k as f32 * harmonic[1];
            harmonic = [harmonic[0] * cos - harmonic[1] * sin, harmonic[0] * sin + harmonic[1] * cos];
        }
        pull
    }
}
