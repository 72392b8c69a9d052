//! The law of one spin, whose log density is a Fourier series in its angle, on a grid of angles.
//!
//! A series is one [`Vector`] for each harmonic k: its log density at θ is Σ series_k · (cos kθ, sin kθ).
//!
//! A discrete spin's grid is its states. A continuous spin is drawn as a grid point plus triangular noise of one step,
//! so its density is exactly the straight line between the grid's values, however sharp the series is. That is the
//! density that a draw reports. Training uses the smooth series itself, which the line follows closely.

use std::f32::consts::{PI, TAU};

use fearless_simd::{prelude::*, u32x16};

use super::bond::{Bond, Spin};
use crate::models::noise::uniform;
use crate::simd::{self, LANES, Lanes, Pack, Part, splat};
use crate::system::angle_of;
use crate::systems::batch::{Stored, Vector, after, before};

/// The most that curvature × step² may be. The noise then adds under 3e-6 a site to the variance of the log weights.
const MOST_BEND: f32 = 0.015;
const POINTS: std::ops::RangeInclusive<usize> = 64..=8192;
/// Sums over a smooth periodic function converge so fast that a few of the points give all digits.
const SUM_STRIDE: usize = 4;

/// Points that share each load of a coefficient, and hide each other's latency.
const TOGETHER: usize = 8;

pub struct Grid {
    is_discrete: bool,
    pub for_draws: Waves,
    pub for_sums: Waves,
}

/// (cos kθ, sin kθ) at evenly spaced points.
pub struct Waves {
    pub points: usize,
    harmonics: usize,
    /// For each few points, each harmonic in turn.
    values: Vec<[Spin; TOGETHER]>,
}

impl Waves {
    fn new(points: usize, harmonics: usize) -> Self {
        let wave = |point: usize, k: usize| {
            let (sin, cos) = (std::f64::consts::TAU * (point * k) as f64 / points as f64).sin_cos();
            [cos as f32, sin as f32]
        };
        let places = itertools::iproduct!((0..points).step_by(TOGETHER), 1..=harmonics);
        Self {
            points,
            harmonics,
            values: places.map(|(first, k)| std::array::from_fn(|index| wave(first + index, k))).collect(),
        }
    }

    /// Each harmonic of each point in turn.
    #[cfg(feature = "gpu")]
    pub fn point_by_point(&self) -> Vec<Spin> {
        let places = itertools::iproduct!(0..self.points, 0..self.harmonics);
        places.map(|(point, index)| self.values[point / TOGETHER * self.harmonics + index][point % TOGETHER]).collect()
    }

    /// Fills `heights` with the exponential of the series at each point, over the largest of these. Returns the
    /// logarithm of that largest, and the sum of the heights.
    #[inline(always)]
    fn exponentiate<S: Simd>(&self, part: Part<S>, series: &[Lanes], heights: &mut [Lanes]) -> [Pack<S>; 2] {
        let mut peak = splat(part.simd, f32::MIN);
        for (heights, waves) in heights.chunks_mut(TOGETHER).zip(self.values.chunks_exact(self.harmonics)) {
            let mut sums = [splat(part.simd, 0.0); TOGETHER];
            for (coefficient, waves) in series.chunks_exact(2).zip(waves) {
                let coefficient = Vector::load(part, coefficient, 0);
                for (sum, &[cos, sin]) in sums.iter_mut().zip(waves) {
                    *sum = coefficient.x.mul_add(cos, coefficient.y.mul_add(sin, *sum));
                }
            }
            for (index, sum) in sums.into_iter().enumerate() {
                if let Some(height) = heights.get_mut(index) {
                    peak = peak.max(sum);
                    part.store(sum, height);
                }
            }
        }
        let mut total = splat(part.simd, 0.0);
        for stored in heights {
            let height = simd::exp_capped(part.load(stored) - peak);
            total += height;
            part.store(height, stored);
        }
        [peak, total]
    }

    /// Σ height × (cos kθ, sin kθ) over the points, for the harmonic with this index.
    #[inline(always)]
    fn moment<S: Simd>(&self, part: Part<S>, heights: &[Lanes], harmonic: usize) -> Vector<S> {
        let mut sum = Vector::zero(part.simd);
        for (heights, waves) in heights.chunks(TOGETHER).zip(self.values.chunks_exact(self.harmonics)) {
            for (height, &[cos, sin]) in heights.iter().zip(&waves[harmonic]) {
                let height = part.load(height);
                sum = Vector { x: height.mul_add(cos, sum.x), y: height.mul_add(sin, sum.y) };
            }
        }
        sum
    }
}

/// A spin that has been drawn.
#[derive(Clone, Copy, Default)]
pub struct DrawnSpin {
    pub angle: f32,
    pub log_density: f32,
}

impl Grid {
    /// The number of points that serves this temperature and all above it.
    pub fn points_for(bond: &Bond, temperature: f32) -> usize {
        // No conditional is sharper than that of a spin whose four neighbours agree.
        let needed = TAU * (4.0 * bond.stiffness() / temperature / MOST_BEND).sqrt();
        let resolved = (needed as usize).max(SUM_STRIDE * 8 * bond.coefficients.len());
        bond.states.unwrap_or(resolved.next_multiple_of(*POINTS.start()).min(*POINTS.end()))
    }

    pub fn new(bond: &Bond, harmonics: usize, coldest: f32) -> Self {
        let points = Self::points_for(bond, coldest);
        let is_discrete = bond.states.is_some();
        let for_sums = Waves::new(if is_discrete { points } else { points / SUM_STRIDE }, harmonics);
        Self { is_discrete, for_draws: Waves::new(points, harmonics), for_sums }
    }

    pub fn points(&self) -> usize {
        self.for_draws.points
    }

    /// The measure that each of these points stands for.
    pub fn measure(&self, waves: &Waves) -> f32 {
        if self.is_discrete { 1.0 } else { TAU / waves.points as f32 }
    }

    /// The smooth log density of each lane's `spin`. Its gradient by the series goes into `of_series`.
    #[inline(always)]
    pub fn log_density<S: Simd>(
        &self,
        simd: S,
        series: &[Lanes],
        spin: &[Lanes; 2],
        of_series: &mut [Lanes],
        room: &mut [Lanes],
    ) -> Lanes {
        let heights = &mut room[..self.for_sums.points];
        let (mut exponents, mut normalisers) = (Lanes::default(), Lanes::default());
        for part in simd::parts(simd) {
            let [peak, total] = self.for_sums.exponentiate(part, series, heights);
            let spin = Vector::load(part, spin, 0);
            let (mut exponent, mut harmonic) = (-peak, spin);
            for k in 0..series.len() / 2 {
                let sum = self.for_sums.moment(part, heights, k);
                harmonic.minus(sum.scaled(splat(simd, 1.0) / total)).store(part, of_series, k);
                exponent += Vector::load(part, series, k).dot(harmonic);
                harmonic = harmonic.times(spin);
            }
            part.store(exponent, &mut exponents);
            part.store(total * self.measure(&self.for_sums), &mut normalisers);
        }
        (exponents.load(simd) - simd::ln(normalisers.load(simd))).into()
    }

    /// A spin for each lane, from its two random words. A series that is not finite gives a NaN angle.
    #[inline(always)]
    pub fn draw<S: Simd>(
        &self,
        simd: S,
        series: &[Lanes],
        [for_point, for_shift]: [u32x16<S>; 2],
        room: &mut [Lanes],
    ) -> [DrawnSpin; LANES] {
        let (heights, shares) = (&mut room[..self.points()], Lanes::from(uniform(for_point)));
        // Triangular from -1 to 1, by the inverse of its distribution function.
        let centred = uniform(for_shift).mul_sub(2.0, 1.0);
        let shifts = Lanes::from((-(-centred.abs() + 1.0).sqrt() + 1.0).copysign(centred));
        let (mut points, mut totals) = (Lanes::default(), Lanes::default());
        for part in simd::parts(simd) {
            let [_, total] = self.for_draws.exponentiate(part, series, heights);
            let (target, mut below, mut passed) = (part.load(&shares) * total, splat(simd, 0.0), splat(simd, 0.0));
            for height in &heights[..self.points() - 1] {
                below += part.load(height);
                passed = below.simd_lt(target).select(passed + 1.0, passed);
            }
            part.store(passed, &mut points);
            // The capped exponential hides a NaN, so it is carried over by hand.
            part.store(part.load(&series[0]).mul_add(0.0, total), &mut totals);
        }
        let (mut draws, mut densities) = ([DrawnSpin::default(); LANES], Lanes::default());
        for (lane, draw) in draws.iter_mut().enumerate() {
            let point = points.0[lane] as usize;
            let mut height = heights[point].0[lane];
            draw.angle = angle_of(point as f32, self.points() as f32);
            if !self.is_discrete {
                let shift = shifts.0[lane];
                let beside = if shift < 0.0 { before(point, self.points()) } else { after(point, self.points()) };
                height += shift.abs() * (heights[beside].0[lane] - height);
                draw.angle += shift * self.measure(&self.for_draws);
                draw.angle -= if draw.angle >= PI { TAU } else { 0.0 };
            }
            draw.angle += 0.0 * totals.0[lane];
            densities.0[lane] = height / (totals.0[lane] * self.measure(&self.for_draws));
        }
        for (draw, log_density) in draws.iter_mut().zip(simd::ln(densities.load(simd)).to_array()) {
            draw.log_density = log_density;
        }
        draws
    }
}
