//! One observable of one lattice size against the temperature, and its values in between.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::random::Stream;
use crate::stats::Estimate;

#[derive(Clone, Copy)]
pub struct Point {
    pub temperature: f64,
    pub estimate: Estimate,
}

/// To be interpolated, it needs three points or more.
#[derive(Clone)]
pub struct Curve {
    pub size: usize,
    /// At rising temperatures.
    pub points: Vec<Point>,
}

/// The polynomial through `points`, at this temperature.
fn polynomial(points: &[Point], temperature: f64) -> f64 {
    let basis = |node: f64| {
        let others = points.iter().map(|other| other.temperature).filter(|&other| other != node);
        others.map(|other| (temperature - other) / (node - other)).product::<f64>()
    };
    points.iter().map(|point| point.estimate.value * basis(point.temperature)).sum()
}

impl Curve {
    /// The lowest and the highest temperature that all of `curves` reach.
    pub fn shared_range<'a>(curves: impl IntoIterator<Item = &'a Self>) -> [f64; 2] {
        curves.into_iter().fold([f64::MIN, f64::MAX], |[from, to], Self { points, .. }| {
            [from.max(points[0].temperature), to.min(points[points.len() - 1].temperature)]
        })
    }

    /// The place of the upper of the two points round this temperature.
    fn above(&self, temperature: f64) -> usize {
        self.points.partition_point(|point| point.temperature < temperature).clamp(1, self.points.len() - 1)
    }

    /// The two points round this temperature.
    pub fn bracket(&self, temperature: f64) -> [Point; 2] {
        let above = self.above(temperature);
        [self.points[above - 1], self.points[above]]
    }

    /// The four nearest points, or all three.
    fn nearest(&self, temperature: f64) -> &[Point] {
        let first = self.above(temperature).saturating_sub(2).min(self.points.len().saturating_sub(4));
        &self.points[first..self.points.len().min(first + 4)]
    }

    /// The cubic through the nearest points, with the error of the two nearest.
    pub fn at(&self, temperature: f64) -> Estimate {
        let [low, high] = self.bracket(temperature);
        let along = (temperature - low.temperature) / (high.temperature - low.temperature);
        let error = low.estimate.error + (high.estimate.error - low.estimate.error) * along;
        Estimate { value: polynomial(self.nearest(temperature), temperature), error }
    }

    /// How far [`Self::at`] may be off for want of points: by as much as it moves when an outer one is left out.
    fn interpolation_error(&self, temperature: f64) -> f64 {
        let nearest = self.nearest(temperature);
        let shift = |fewer: &[Point]| (polynomial(fewer, temperature) - polynomial(nearest, temperature)).abs();
        shift(&nearest[1..]).max(shift(&nearest[..nearest.len() - 1]))
    }

    /// The curve as it might have come out: each point within its error, and all shifted by `shift` and within what
    /// is not known about the interpolation at `fitted`.
    pub fn replica(&self, fitted: f64, shift: f64, rng: &mut Stream) -> Self {
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let shift = shift + self.interpolation_error(fitted) * normal();
        let mut replica = self.clone();
        for point in &mut replica.points {
            point.estimate.value += shift + point.estimate.error * normal();
        }
        replica
    }
}
