//! Normalised histograms, their overlap and their earth mover's distance.

use itertools::Itertools;
use rand_distr::{Binomial, Distribution};

use super::Estimate;

/// Discrete spins give values that lie exactly on the edges of bins. One that is below an edge by less than this, as
/// rounding may leave it, counts as on it.
const ROUNDING: f64 = 1e-6;

/// Equal bins on an interval. A value on an edge counts in the upper bin, and one outside in the nearer end bin.
#[derive(Clone, Copy)]
pub struct Bins {
    pub from: f64,
    pub to: f64,
    pub count: usize,
}

impl Bins {
    pub fn width(&self) -> f64 {
        (self.to - self.from) / self.count as f64
    }

    pub fn centre(&self, bin: usize) -> f64 {
        self.from + (bin as f64 + 0.5) * self.width()
    }

    /// From values, each with its share of the weight.
    pub(super) fn histogram(&self, values: impl IntoIterator<Item = (f64, f64)>) -> Histogram {
        let mut shares = vec![0.0; self.count];
        for (value, share) in values {
            shares[(((value + ROUNDING - self.from) / self.width()) as usize).min(self.count - 1)] += share;
        }
        Histogram { width: self.width(), shares }
    }

    /// From a law's chance of a value below each limit.
    pub(super) fn of_law(&self, share_below: impl Fn(f64) -> f64) -> Histogram {
        let inner_edges = (1..self.count).map(|bin| share_below(self.from + bin as f64 * self.width()));
        let cumulative = [0.0].into_iter().chain(inner_edges).chain([1.0]);
        let shares = cumulative.tuple_windows().map(|(lower, upper)| upper - lower);
        // Outside the law's range, only rounding is left.
        Histogram { width: self.width(), shares: shares.map(|share| if share < 1e-12 { 0.0 } else { share }).collect() }
    }
}

/// The share of the weight in each bin.
pub struct Histogram {
    width: f64,
    pub shares: Vec<f64>,
}

/// How alike two histograms are.
#[derive(Clone, Copy, Default)]
pub struct Score {
    /// %OL: the shared area, from 0 to 100.
    pub overlap: f64,
    /// Earth mover's distance, in the observable's units.
    pub emd: f64,
}

/// The mean and the standard deviation of a score over resamples.
pub struct Scatter {
    pub mean: Score,
    pub spread: Score,
}

impl Histogram {
    pub fn score(&self, other: &Self) -> Score {
        let (mut score, mut surplus) = (Score::default(), 0.0);
        for (ours, theirs) in self.shares.iter().zip(&other.shares) {
            surplus += ours - theirs;
            score.overlap += 100.0 * ours.min(*theirs);
            score.emd += self.width * f64::abs(surplus);
        }
        score
    }

    /// The score between resamples of both sides with these counts.
    ///
    /// For a law against itself, the mean is the ceiling: what a perfect sampler would score.
    pub fn resampled_score(&self, other: &Self, counts: [f64; 2], rng: &mut impl rand::Rng) -> Scatter {
        const PAIRS: usize = 200;
        let counts = counts.map(|count| (count.round() as usize).max(1));
        let scores = (0..PAIRS).map(|_| self.resample(counts[0], rng).score(&other.resample(counts[1], rng)));
        let (overlaps, emds): (Vec<_>, Vec<_>) = scores.map(|score| (score.overlap, score.emd)).unzip();
        let (overlap, emd, root) = (Estimate::mean_of(&overlaps), Estimate::mean_of(&emds), (PAIRS as f64).sqrt());
        Scatter {
            mean: Score { overlap: overlap.value, emd: emd.value },
            spread: Score { overlap: overlap.error * root, emd: emd.error * root },
        }
    }

    /// A multinomial draw as a chain of binomials, whose cost does not grow with `count`.
    fn resample(&self, count: usize, rng: &mut impl rand::Rng) -> Self {
        let (mut left, mut share_left) = (count as u64, 1.0);
        let draw = |&share: &f64| {
            if share == 0.0 {
                return 0.0;
            }
            let chance = if share < share_left { share / share_left } else { 1.0 };
            let drawn = Binomial::new(left, chance).map_or(0, |law| law.sample(rng));
            left -= drawn;
            share_left -= share;
            drawn as f64 / count as f64
        };
        Self { width: self.width, shares: self.shares.iter().map(draw).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_follow_their_definitions() {
        let bins = Bins { from: 0.0, to: 1.0, count: 4 };
        let ours = bins.histogram([(-3.0, 0.5), (0.3, 0.5)]);
        let theirs = bins.histogram([(0.3, 0.25), (7.0, 0.75)]);
        let score = ours.score(&theirs);
        assert_eq!((score.overlap, score.emd), (25.0, 0.25 * (0.5 + 0.75 + 0.75)));
    }
}
