//! The BKT temperature: where the helicity modulus falls with the size as theory says it does there.

use anyhow::{Result, ensure};
use rand_distr::{Distribution, StandardNormal};

use crate::random;
use crate::stats::Estimate;

/// Hasenbusch's constants (cond-mat/0502556): 2/π and 1/π, corrected for configurations that wind round the torus.
const LIMIT: f64 = 0.636_508_18;
const AMPLITUDE: f64 = 0.318_899_45;
const REPLICAS: usize = 200;

/// The helicity modulus of one size, at rising temperatures.
#[derive(Clone)]
pub struct HelicityCurve {
    pub size: usize,
    pub points: Vec<(f64, Estimate)>,
}

impl HelicityCurve {
    /// The cubic through the four nearest points, with the error of the two nearest.
    fn at(&self, temperature: f64) -> Estimate {
        let above = self.points.partition_point(|point| point.0 < temperature).clamp(1, self.points.len() - 1);
        let first = above.saturating_sub(2).min(self.points.len().saturating_sub(4));
        let near = &self.points[first..self.points.len().min(first + 4)];
        let basis = |node: f64| {
            near.iter()
                .filter(|other| other.0 != node)
                .map(|other| (temperature - other.0) / (node - other.0))
                .product::<f64>()
        };
        let (low, high) = (self.points[above - 1], self.points[above]);
        let error = low.1.error + (high.1.error - low.1.error) * (temperature - low.0) / (high.0 - low.0);
        Estimate { value: near.iter().map(|(node, helicity)| helicity.value * basis(*node)).sum(), error }
    }
}

pub struct Fit {
    pub temperature: Estimate,
    pub chi_squared_per_degree: f64,
}

/// Fits helicity/T = LIMIT + AMPLITUDE / (w + ln(w)/2), with w = ln L + C, over T and C.
/// The error comes from refitting replicas of the data, drawn within their errors.
pub fn fit_transition(curves: &[HelicityCurve]) -> Result<Fit> {
    ensure!(curves.len() >= 3, "the fit needs at least three lattice sizes, but has {}", curves.len());
    ensure!(
        curves.iter().all(|curve| curve.points.len() >= 3),
        "the fit needs the helicity at three temperatures or more for each size"
    );
    let from = curves.iter().map(|curve| curve.points[0].0).fold(f64::MIN, f64::max);
    let to = curves.iter().map(|curve| curve.points[curve.points.len() - 1].0).fold(f64::MAX, f64::min);
    ensure!(from < to, "the sizes share no range of temperatures");
    let best = |curves: &[HelicityCurve]| minimise(from, to, 60, |temperature| misfit(curves, temperature));
    let (temperature, chi_squared) = best(curves);

    let mut rng = random::stream("bkt", &[]);
    let mut replica = || {
        let mut curves = curves.to_vec();
        for (_, helicity) in curves.iter_mut().flat_map(|curve| &mut curve.points) {
            helicity.value += helicity.error * Distribution::<f64>::sample(&StandardNormal, &mut rng);
        }
        best(&curves).0
    };
    let replicas: Vec<f64> = (0..REPLICAS).map(|_| replica()).collect();
    let is_at_edge = |temperature: f64| (temperature - from).min(to - temperature) < 1e-4 * (to - from);
    ensure!(
        !is_at_edge(temperature) && replicas.iter().filter(|&&replica| is_at_edge(replica)).count() < REPLICAS / 6,
        "the temperatures from {from} to {to} do not bracket the transition: the fit is best at their edge; widen the range or take more samples"
    );
    let error = Estimate::mean_of(&replicas).error * (REPLICAS as f64).sqrt();
    Ok(Fit {
        temperature: Estimate { value: temperature, error },
        chi_squared_per_degree: chi_squared / (curves.len() - 2) as f64,
    })
}

/// χ² at this temperature, for the best C.
fn misfit(curves: &[HelicityCurve], temperature: f64) -> f64 {
    let smallest = curves.iter().map(|curve| curve.size).min().unwrap_or(1) as f64;
    let data: Vec<_> =
        curves.iter().map(|curve| ((curve.size as f64 / smallest).ln(), curve.at(temperature))).collect();
    // The variable is 1/w at the smallest size, in which the form is nearly linear.
    let chi_squared = |inverse: f64| {
        let deviation = |(growth, helicity): &(f64, Estimate)| {
            let w = inverse.recip() + growth;
            (helicity.value - temperature * (LIMIT + AMPLITUDE / (w + 0.5 * w.ln()))) / helicity.error
        };
        data.iter().map(|point| deviation(point).powi(2)).sum()
    };
    minimise(1e-3, 1.5, 4, chi_squared).1
}

/// The place and the value of the minimum: the best of a grid, then a ternary search round it.
fn minimise(from: f64, to: f64, steps: usize, function: impl Fn(f64) -> f64) -> (f64, f64) {
    let step = (to - from) / steps as f64;
    let grid = (0..=steps).map(|index| from + index as f64 * step).map(|place| (place, function(place)));
    let best = grid.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(from, |best| best.0);
    let (mut low, mut high) = ((best - step).max(from), (best + step).min(to));
    for _ in 0..30 {
        let (left, right) = (0.55 * low + 0.45 * high, 0.45 * low + 0.55 * high);
        if function(left) < function(right) { high = right } else { low = left }
    }
    (low, function(low))
}
