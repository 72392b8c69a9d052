//! Running sums over the samples at one temperature, and the observables that follow from them.

use std::f64::consts::PI;

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Site, Spin};
use super::measure::Measurement;
use crate::simd::{self, LANES, Lanes};
use crate::stats::{BLOCKS, Doubt, Estimate, Worth, block_of};

const ENERGY: usize = 1;
const ENERGY_SQUARED: usize = 2;
const MAGNETIZATION: usize = 3;
const MAGNETIZATION_SQUARED: usize = 4;
const CURRENT_SQUARED: usize = 5;
const STRUCTURE_FACTOR: usize = 6;
const VORTEX_DENSITY: usize = 7;
const VORTICITY: usize = 8;
const MAGNETIZATION_FOURTH: usize = 9;
const TORQUE_SQUARED: usize = 10;
/// The total weight, and the sums above.
const TERMS: usize = 11;

/// Batches that are summed in single precision before the sums move to double.
const SINGLE_PRECISION_RUN: usize = 64;

/// Weighted sums of measurements, in memory that does not grow with the number of samples.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    size: usize,
    samples: usize,
    blocks: Vec<[f64; TERMS]>,
    squared_weights: f64,
    /// For kappa: the sum of each site's spin, taken from its sample's mean direction.
    aligned: Vec<[f64; 2]>,
    recent_aligned: Vec<Site>,
    recent_batches: usize,
}

/// The observables at one temperature.
pub struct Observables {
    /// Each by its column name.
    pub estimates: [(&'static str, Estimate); 10],
    pub measured_temperature: Estimate,
    pub kappa: f64,
    /// Why some of them are NaN.
    pub doubt: Option<Doubt>,
}

impl Tally {
    /// An empty tally for samples numbered below `samples`.
    pub fn new(size: usize, samples: usize) -> Self {
        Self {
            size,
            samples,
            blocks: vec![[0.0; TERMS]; BLOCKS],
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
                one.magnetization.powi(4),
                one.torque_squared,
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

    /// `worth` is that of the samples that were added.
    pub fn observables(mut self, temperature: f64, worth: &Worth) -> Observables {
        self.settle();
        let sites = self.sites();
        let mean = |term: usize| worth.jackknife(&self.blocks, |means| means[term]);
        // A count that has not been seen to vary may still do so by one event: a vortex pair, which marks two sites.
        let mean_count = |term: usize| {
            let count = mean(term);
            Estimate { error: count.error.hypot(2.0 / (sites * worth.effective)), ..count }
        };
        let chi = worth.jackknife(&self.blocks, |means| sites * means[MAGNETIZATION_SQUARED]);
        let measured_temperature = self.measured_temperature(worth);
        Observables {
            estimates: [
                ("energy", mean(ENERGY)),
                ("magnetization", mean(MAGNETIZATION)),
                ("specific_heat", self.specific_heat(temperature, worth)),
                ("chi", chi),
                ("helicity", self.helicity(temperature, worth)),
                ("vortex_density", mean_count(VORTEX_DENSITY)),
                ("vorticity", mean_count(VORTICITY)),
                ("correlation_length", self.correlation_length(worth)),
                ("binder", self.binder(worth)),
                ("measured_temperature", measured_temperature),
            ],
            measured_temperature,
            doubt: worth.doubt,
            kappa: if worth.doubt == Some(Doubt::RuledByFew) { f64::NAN } else { self.kappa() },
        }
    }

    fn sites(&self) -> f64 {
        (self.size * self.size) as f64
    }

    fn specific_heat(&self, temperature: f64, worth: &Worth) -> Estimate {
        let variance = |means: &[f64; TERMS]| means[ENERGY_SQUARED] - means[ENERGY].powi(2);
        let heat = worth.jackknife(&self.blocks, |means| self.sites() * variance(means) / temperature.powi(2));
        if self.samples == 1 { Estimate::UNKNOWN } else { like_a_variance(heat, 1.0, worth) }
    }

    fn helicity(&self, temperature: f64, worth: &Worth) -> Estimate {
        let helicity =
            worth.jackknife(&self.blocks, |means| -means[ENERGY] / 2.0 - means[CURRENT_SQUARED] / temperature);
        // Its second term is the variance of the current, which needs more room than the jackknife gives it.
        let current = worth.jackknife(&self.blocks, |means| means[CURRENT_SQUARED] / temperature);
        Estimate { error: helicity.error + like_a_variance(current, 2.0, worth).error - current.error, ..helicity }
    }

    fn binder(&self, worth: &Worth) -> Estimate {
        let excess = |means: &[f64; TERMS]| means[MAGNETIZATION_FOURTH] / means[MAGNETIZATION_SQUARED].powi(2) - 1.0;
        let relative_variance = like_a_variance(worth.jackknife(&self.blocks, excess), 1.0, worth);
        let binder = Estimate { value: (2.0 - relative_variance.value) / 3.0, error: relative_variance.error / 3.0 };
        if self.samples == 1 { Estimate::UNKNOWN } else { binder }
    }

    fn correlation_length(&self, worth: &Worth) -> Estimate {
        let excess = worth.jackknife(&self.blocks, |means| {
            self.sites() * means[MAGNETIZATION_SQUARED] / means[STRUCTURE_FACTOR] - 1.0
        });
        // Noise takes the excess below zero where the length is far under the lattice spacing. The root is steep
        // there, so the error is the longer of its two sides.
        let length = |excess: f64| excess.clamp(0.0, f64::INFINITY).sqrt() / (2.0 * (PI / self.size as f64).sin());
        let (value, upper) = (length(excess.value), length(excess.value.clamp(0.0, f64::INFINITY) + excess.error));
        Estimate { value, error: (upper - value).max(value - length(excess.value - excess.error)) }
    }

    /// In equilibrium, T = ⟨Σ (∂E/∂θ)²⟩ / ⟨Σ ∂²E/∂θ²⟩, and the second sum is -2E.
    fn measured_temperature(&self, worth: &Worth) -> Estimate {
        let energy = worth.jackknife(&self.blocks, |means| means[ENERGY]);
        // A ratio has no error worth the name while its denominator may be zero.
        if energy.value.abs() < 5.0 * energy.error {
            return Estimate::UNKNOWN;
        }
        worth.jackknife(&self.blocks, |means| means[TORQUE_SQUARED] / (-2.0 * means[ENERGY]))
    }

    fn kappa(&self) -> f64 {
        let pairs = self.blocks.iter().map(|block| block[0]).sum::<f64>().powi(2) - self.squared_weights;
        let between_samples = |&[x, y]: &[f64; 2]| ((x * x + y * y - self.squared_weights) / pairs).abs();
        if pairs > 0.0 { self.aligned.iter().map(between_samples).sum::<f64>() / self.sites() } else { f64::NAN }
    }
}

/// A variance that comes out too low also gets too small an error. So the error is at least that of Gaussian values,
/// and reaches as far as the upper side of an interval that is even in the logarithm.
fn like_a_variance(variance: Estimate, values_per_sample: f64, worth: &Worth) -> Estimate {
    if variance.error.is_nan() || variance.value <= 0.0 {
        return variance;
    }
    let relative = (variance.error / variance.value).max((2.0 / (values_per_sample * worth.effective)).sqrt());
    Estimate { error: variance.value * (2.0 * relative).exp_m1() / 2.0, ..variance }
}
