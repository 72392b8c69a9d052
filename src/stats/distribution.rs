//! The raw values of one observable, and how far they lie from another set's, without bins.

use std::f64::consts::FRAC_2_PI;

use itertools::Itertools;

use super::{Bins, Estimate, Histogram};

/// With more effective samples than this, they show their law well enough without smoothing.
const SMOOTH_ENOUGH: f64 = 2000.0;

#[derive(Clone, Copy)]
struct Point {
    value: f64,
    /// Its share of the total weight.
    share: f64,
}

/// Weighted values in rising order, each once.
pub struct Distribution {
    points: Vec<Point>,
    /// The number of independent values that they are worth.
    effective: f64,
    /// Whether the law behind them allows only certain values.
    is_discrete: bool,
    pub mean: f64,
    /// The standard deviation.
    pub spread: f64,
}

impl Distribution {
    pub fn new(values: &[f64], weights: &[f64], effective: f64, is_discrete: bool) -> Self {
        let total: f64 = weights.iter().sum();
        let mut points =
            values.iter().zip(weights).map(|(&value, weight)| Point { value, share: weight / total }).collect_vec();
        points.sort_by(|a, b| a.value.total_cmp(&b.value));
        points.dedup_by(|later, earlier| {
            let is_same = later.value == earlier.value;
            earlier.share += if is_same { later.share } else { 0.0 };
            is_same
        });
        let mean: f64 = points.iter().map(|point| point.share * point.value).sum();
        let variance: f64 = points.iter().map(|point| point.share * (point.value - mean).powi(2)).sum();
        Self { points, effective, is_discrete, mean, spread: variance.sqrt() }
    }

    pub fn histogram(&self, bins: Bins) -> Histogram {
        bins.histogram(self.points.iter().map(|point| (point.value, point.share)))
    }

    /// Whether the values vary by more than the rounding of single-precision angles.
    pub fn varies(&self) -> bool {
        self.spread > 1e-6
    }

    /// The Wasserstein-1 distance from `reference`, in units of its standard deviation.
    ///
    /// The distance is the area between the two cumulative distributions. Its error follows from how far a single
    /// sample of either side moves that area and, for the reference, the unit too.
    pub fn distance_from(&self, reference: &Self) -> Estimate {
        if !reference.varies() {
            return Estimate::UNKNOWN;
        }
        let ours = self.points.iter().map(|&point| (point, true));
        let theirs = reference.points.iter().map(|&point| (point, false));
        // The area so far, and the length of the way so far with the sign of our lead.
        let (mut area, mut signed_way) = (0.0, 0.0);
        let (mut lead, mut position) = (0.0f64, self.points[0].value.min(reference.points[0].value));
        let (mut our_pulls, mut their_pulls) = (Vec::new(), Vec::new());
        for (point, is_ours) in ours.merge_by(theirs, |a, b| a.0.value <= b.0.value) {
            area += lead.abs() * (point.value - position);
            signed_way += lead.signum() * (point.value - position);
            position = point.value;
            lead += if is_ours { point.share } else { -point.share };
            if is_ours { our_pulls.push(signed_way) } else { their_pulls.push(signed_way) }
        }
        for (pull, point) in their_pulls.iter_mut().zip(&reference.points) {
            *pull -= area / 2.0 * ((point.value - reference.mean) / reference.spread).powi(2);
        }
        let variance = self.variance_of_mean(&our_pulls) + reference.variance_of_mean(&their_pulls);
        Estimate { value: area / reference.spread, error: variance.sqrt() / reference.spread }
    }

    /// The variance of the weighted mean of a quantity that is given for each point.
    fn variance_of_mean(&self, quantity: &[f64]) -> f64 {
        let weighted = || self.points.iter().map(|point| point.share).zip(quantity);
        let mean: f64 = weighted().map(|(share, value)| share * value).sum();
        weighted().map(|(share, value)| share * (value - mean).powi(2)).sum::<f64>() / (self.effective - 1.0)
    }

    /// The best guess of the law behind the values.
    ///
    /// A small set leaves bins empty that the law does not, so its own resamples resemble one another too much.
    /// Each value is therefore spread out, and drawn toward the mean by as much as keeps the variance.
    /// Discrete values are left alone, since spreading would fill bins that their law cannot reach.
    pub fn law(&self) -> Law<'_> {
        let is_discrete = self.is_discrete || (self.points.len() as f64) < 0.8 * self.effective;
        if is_discrete || self.effective > SMOOTH_ENOUGH || !self.varies() {
            return Law { values: self, reach: 0.0, shrinkage: 1.0 };
        }
        // Silverman's rule, a little wider: on Monte Carlo data, that leaves the ceiling with the least bias.
        let robust_spread = self.spread.min((self.quantile(0.75) - self.quantile(0.25)) / 1.34);
        let width = 1.1 * robust_spread * self.effective.powf(-0.2);
        let unbiased_variance = self.spread.powi(2) * self.effective / (self.effective - 1.0);
        let shrinkage = (unbiased_variance - width * width).sqrt() / self.spread;
        Law { values: self, reach: width * 5f64.sqrt(), shrinkage }
    }

    fn quantile(&self, share: f64) -> f64 {
        let mut below = 0.0;
        let found = self.points.iter().find(|point| {
            below += point.share;
            below >= share
        });
        found.map_or(self.mean, |point| point.value)
    }
}

/// Values that are each spread over a parabola, Epanechnikov's kernel.
pub struct Law<'a> {
    values: &'a Distribution,
    /// The half-width of the kernel; zero leaves the values as they are.
    reach: f64,
    shrinkage: f64,
}

impl Law<'_> {
    fn centre_of(&self, point: &Point) -> f64 {
        self.values.mean + self.shrinkage * (point.value - self.values.mean)
    }

    /// The chance of a value below `limit`. It needs a kernel.
    fn share_below(&self, limit: f64) -> f64 {
        let part_below = |point: &Point| {
            let place = ((limit - self.centre_of(point)) / self.reach).clamp(-1.0, 1.0);
            point.share * (0.5 + 0.75 * place - 0.25 * place.powi(3))
        };
        self.values.points.iter().map(part_below).sum()
    }

    pub fn histogram(&self, bins: Bins) -> Histogram {
        if self.reach == 0.0 { self.values.histogram(bins) } else { bins.of_law(|limit| self.share_below(limit)) }
    }

    /// The mean [`Distribution::distance_from`] between two sets of these sizes that both follow this law.
    ///
    /// Where the law's cumulative share is F, theirs differ by a Gaussian of variance F (1 - F) (1/n + 1/m).
    pub fn distance_ceiling(&self, counts: [f64; 2]) -> f64 {
        const STEPS: usize = 200;
        let Distribution { points, spread, .. } = self.values;
        if !self.values.varies() {
            return f64::NAN;
        }
        let scatter = |below: f64| (below * (1.0 - below)).max(0.0).sqrt();
        let mut area = 0.0;
        if self.reach == 0.0 {
            let mut below = 0.0;
            for (point, next) in points.iter().tuple_windows() {
                below += point.share;
                area += scatter(below) * (next.value - point.value);
            }
        } else {
            let low = self.centre_of(&points[0]) - self.reach;
            let step = (self.centre_of(&points[points.len() - 1]) + self.reach - low) / STEPS as f64;
            area = (0..STEPS).map(|index| scatter(self.share_below(low + (index as f64 + 0.5) * step)) * step).sum();
        }
        (FRAC_2_PI * (counts[0].recip() + counts[1].recip())).sqrt() * area / spread
    }
}
