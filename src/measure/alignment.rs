//! The paper's κ: how alike different samples of continuous spins are, once each is turned along its mean spin.

use fearless_simd::{dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use crate::simd::{self, Lanes, parts};
use crate::systems::batch::{Batch, Stored, Vector};

/// Batches that are summed in single precision before the sums move to double.
const SINGLE_PRECISION_RUN: usize = 64;

/// The weighted sum of each site's spin, taken from its sample's mean direction.
#[derive(Default, Serialize, Deserialize)]
pub struct Alignment {
    /// The two components of each site in turn.
    sums: Vec<f64>,
    recent: Vec<Lanes>,
    recent_batches: usize,
    weights: f64,
    squared_weights: f64,
}

impl Alignment {
    pub fn add(&mut self, batch: &Batch, weights: &[f64; simd::LANES]) {
        self.weights += weights.iter().sum::<f64>();
        self.squared_weights += weights.iter().map(|weight| weight * weight).sum::<f64>();
        self.recent.resize(batch.numbers.len(), Lanes::default());
        let weights = Lanes(weights.map(|weight| weight as f32));
        dispatch!(simd::level(), simd => add_aligned(simd, batch, &weights, &mut self.recent));
        self.recent_batches += 1;
        if self.recent_batches == SINGLE_PRECISION_RUN {
            self.settle();
        }
    }

    /// Moves the single-precision sums into the double-precision ones, and frees them.
    pub fn settle(&mut self) {
        let recent = std::mem::take(&mut self.recent);
        self.add_sums(recent.iter().map(|lanes| lanes.0.iter().copied().map(f64::from).sum()));
        self.recent_batches = 0;
    }

    fn add_sums(&mut self, sums: impl ExactSizeIterator<Item = f64>) {
        self.sums.resize(self.sums.len().max(sums.len()), 0.0);
        self.sums.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
    }

    pub fn merge(&mut self, mut other: Self) {
        other.settle();
        self.weights += other.weights;
        self.squared_weights += other.squared_weights;
        self.add_sums(other.sums.into_iter());
    }

    pub fn kappa(&mut self) -> f64 {
        self.settle();
        let (pairs, sites) = (self.weights.powi(2) - self.squared_weights, self.sums.as_chunks().0);
        let between_samples = |&[x, y]: &[f64; 2]| ((x * x + y * y - self.squared_weights) / pairs).abs();
        if pairs > 0.0 { sites.iter().map(between_samples).sum::<f64>() / sites.len() as f64 } else { f64::NAN }
    }
}

#[inline(always)]
fn add_aligned<S: Simd>(simd: S, batch: &Batch, weights: &Lanes, sums: &mut [Lanes]) {
    let mut direction = [Lanes::default(); 2];
    for row in 0..batch.size {
        for part in parts(simd) {
            let mut sum = Vector::zero(simd);
            for column in 0..batch.size {
                sum = sum.plus(Vector::load(part, batch.row::<S, Vector<S>>(row), column));
            }
            sum.plus(Vector::load(part, &direction, 0)).store(part, &mut direction, 0);
        }
    }
    for part in parts(simd) {
        let sum = Vector::load(part, &direction, 0);
        sum.scaled(part.load(weights) / sum.dot(sum).sqrt().max(1e-18)).store(part, &mut direction, 0);
    }
    for site in 0..batch.sites() {
        for part in parts(simd) {
            let aligned = Vector::load(part, &direction, 0).toward(Vector::load(part, &batch.numbers, site));
            aligned.plus(Vector::load(part, sums, site)).store(part, sums, site);
        }
    }
}
