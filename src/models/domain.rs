//! What a model is to learn from the energy alone.

use crate::system::System;

/// Each end of an interval takes this share of it again, since the ends have neighbours on one side only.
const MARGIN: f64 = 0.04;

#[derive(Clone)]
pub struct Domain {
    pub system: System,
    /// Rising, and not empty.
    pub sizes: Vec<usize>,
    /// Closed intervals of T in rising order: one, or two round an excluded one. An interval may be a single point.
    pub intervals: Vec<[f64; 2]>,
}

impl Domain {
    pub fn largest_size(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    /// The temperature that a uniform `share` from 0 to 1 stands for. They are spread evenly in ln T.
    pub fn temperature_at(&self, share: f64) -> f64 {
        let length = |&[low, high]: &[f64; 2]| (high / low).ln();
        let total: f64 = self.intervals.iter().map(length).sum();
        let margin = (MARGIN * total).max(1e-9);
        let mut left = share * (total + 2.0 * margin * self.intervals.len() as f64);
        let mut temperature = self.intervals[0][0];
        for interval in &self.intervals {
            if left >= 0.0 {
                temperature = (interval[0] * (left - margin).exp()).clamp(interval[0], interval[1]);
            }
            left -= length(interval) + 2.0 * margin;
        }
        temperature
    }
}
