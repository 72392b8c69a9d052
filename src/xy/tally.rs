//! Running sums over the samples at one temperature, and the observables that follow from them.

use std::f64::consts::PI;

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Site, Spin};
use super::measure::Measurement;
use crate::simd::{self, LANES, Lanes};
use crate::stats::{BLOCKS, Estimate, block_of, jackknife};

const ENERGY: usize = 1;
const ENERGY_SQUARED: usize = 2;
const MAGNETIZATION: usize = 3;
const MAGNETIZATION_SQUARED: usize = 4;
const CURRENT_SQUARED: usize = 5;
const STRUCTURE_FACTOR: usize = 6;
const VORTEX_DENSITY: usize = 7;
const VORTICITY: usize = 8;

/// Batches that are summed in single precision before the sums move to double.
const SINGLE_PRECISION_RUN: usize = 64;

/// Weighted sums of measurements, in memory that does not grow with the number of samples.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    size: usize,
    samples: usize,
    blocks: Vec<[f64; 9]>,
    squared_weights: f64,
    /// For kappa: the sum of each site's spin, taken from its sample's mean direction.
    aligned: Vec<[f64; 2]>,
    recent_aligned: Vec<Site>,
    recent_batches: usize,
}

/// The observables at one temperature.
pub struct Observables {
    /// Each by its column name.
    pub estimates: [(&'static str, Estimate); 8],
    pub kappa: f64,
}

impl Tally {
    /// An empty tally for samples numbered below `samples`.
    pub fn new(size: usize, samples: usize) -> Self {
        Self {
            size,
            samples,
            blocks: vec![[0.0; 9]; BLOCKS],
            squared_weights: 0.0,
            aligned: Vec::new(),
            recent_aligned: Vec::new(),
            recent_batches: 0,
        }
    }

    /// Adds each lane for which `sample` gives a number and a weight.
    pub fn add(
        &mut self,
        batch: &Batch,
        measured: &[Measurement; LANES],
        sample: impl Fn(usize) -> Option<(usize, f64)>,
    ) {
        let mut direction = Site::default();
        for (lane, one) in measured.iter().enumerate() {
            let Some((index, weight)) = sample(lane) else { continue };
            let terms = [
                1.0,
                one.energy,
                one.energy.powi(2),
                one.magnetization,
                one.magnetization.powi(2),
                one.current_squared,
                one.structure_factor,
                one.vortex_density,
                one.vorticity,
            ];
            for (sum, term) in self.blocks[block_of(index, self.samples)].iter_mut().zip(terms) {
                *sum += weight * term;
            }
            self.squared_weights += weight * weight;
            let scale = weight / one.magnetization.max(f64::MIN_POSITIVE);
            [direction.x.0[lane], direction.y.0[lane]] = one.mean_spin.map(|part| (part * scale) as f32);
        }
        self.recent_aligned.resize(batch.sites.len(), Site::default());
        dispatch!(simd::level(), simd => {
            let direction = direction.load(simd);
            for (sum, site) in self.recent_aligned.iter_mut().zip(&batch.sites) {
                let spin = site.load(simd);
                *sum = sum.load(simd).plus(Spin { x: direction.dot(spin), y: direction.cross(spin) }).store();
            }
        });
        self.recent_batches += 1;
        if self.recent_batches == SINGLE_PRECISION_RUN {
            self.settle();
        }
    }

    /// Moves the single-precision sums into the double-precision ones, and frees them.
    pub fn settle(&mut self) {
        let across = |lanes: Lanes| lanes.0.iter().map(|&value| f64::from(value)).sum::<f64>();
        let recent = std::mem::take(&mut self.recent_aligned);
        self.add_aligned(recent.into_iter().map(|site| [across(site.x), across(site.y)]));
        self.recent_batches = 0;
    }

    fn add_aligned(&mut self, sums: impl Iterator<Item = [f64; 2]>) {
        self.aligned.resize(self.size * self.size, [0.0; 2]);
        for (total, [x, y]) in self.aligned.iter_mut().zip(sums) {
            *total = [total[0] + x, total[1] + y];
        }
    }

    /// Adds a tally of other samples at the same temperature.
    pub fn merge(&mut self, mut other: Self) {
        other.settle();
        for (ours, theirs) in self.blocks.as_flattened_mut().iter_mut().zip(other.blocks.as_flattened()) {
            *ours += theirs;
        }
        self.squared_weights += other.squared_weights;
        self.add_aligned(other.aligned.into_iter());
    }

    pub fn observables(mut self, temperature: f64) -> Observables {
        self.settle();
        let sites = (self.size * self.size) as f64;
        let mean = |term: usize| jackknife(&self.blocks, |means| means[term]);
        let specific_heat = jackknife(&self.blocks, |means| {
            sites * (means[ENERGY_SQUARED] - means[ENERGY].powi(2)) / temperature.powi(2)
        });
        let chi = jackknife(&self.blocks, |means| sites * means[MAGNETIZATION_SQUARED]);
        let helicity = jackknife(&self.blocks, |means| -means[ENERGY] / 2.0 - means[CURRENT_SQUARED] / temperature);
        let correlation_length = jackknife(&self.blocks, |means| {
            // Noise takes the ratio below one where the length is far under the lattice spacing.
            let excess = (sites * means[MAGNETIZATION_SQUARED] / means[STRUCTURE_FACTOR] - 1.0).max(0.0);
            excess.sqrt() / (2.0 * (PI / self.size as f64).sin())
        });
        let pairs = self.blocks.iter().map(|block| block[0]).sum::<f64>().powi(2) - self.squared_weights;
        let between_samples = |&[x, y]: &[f64; 2]| ((x * x + y * y - self.squared_weights) / pairs).abs();
        Observables {
            estimates: [
                ("energy", mean(ENERGY)),
                ("magnetization", mean(MAGNETIZATION)),
                ("specific_heat", specific_heat),
                ("chi", chi),
                ("helicity", helicity),
                ("vortex_density", mean(VORTEX_DENSITY)),
                ("vorticity", mean(VORTICITY)),
                ("correlation_length", correlation_length),
            ],
            kappa: if pairs > 0.0 { self.aligned.iter().map(between_samples).sum::<f64>() / sites } else { f64::NAN },
        }
    }
}
