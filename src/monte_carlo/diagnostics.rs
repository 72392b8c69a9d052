//! The evidence that samples are equilibrated and independent.

use serde::{Deserialize, Serialize};

use crate::simd::{LANES, PerLane};
use crate::stats::LagOne;

/// How one observable correlates from sample to sample.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Memory {
    /// Of the samples themselves.
    pub samples: LagOne,
    /// Of its means over all that was measured from one sample to the next.
    windows: LagOne,
}

impl Memory {
    /// How many independent samples the measurements up to each sample are worth.
    fn worth_of_a_sample(&self) -> f64 {
        if self.windows.variance() <= 0.0 || self.samples.variance() <= 0.0 {
            return 1.0;
        }
        // Beyond the first step, the correlation of the windows decays like that of the samples.
        let (first, decay) = (self.windows.correlation().max(0.0), self.samples.correlation().max(0.0));
        self.samples.variance() / self.windows.variance() * (1.0 - decay) / (1.0 - decay + 2.0 * first)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Diagnostics {
    pub chains: usize,
    /// Sweeps before the first sample.
    pub burn_in: usize,
    /// Sweeps between samples.
    pub thin: usize,
    /// For the energy, the magnetisation and any other order parameter.
    pub watched: Vec<Memory>,
    moved: f64,
    sweeps: f64,
}

impl Diagnostics {
    pub(super) fn new(burn_in: usize, thin: usize) -> Self {
        Self { chains: LANES, burn_in, thin, ..Self::default() }
    }

    pub(super) fn add_sweep(&mut self, moved: f64) {
        self.moved += moved;
        self.sweeps += 1.0;
    }

    pub(super) fn add_step(&mut self, previous: &Step, next: &Step) {
        self.watched.resize(next.sample.len(), Memory::default());
        for (place, memory) in self.watched.iter_mut().enumerate() {
            for lane in 0..LANES {
                memory.samples.add(previous.sample[place][lane], next.sample[place][lane]);
                memory.windows.add(previous.window[place][lane], next.window[place][lane]);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.chains += other.chains;
        self.burn_in = self.burn_in.max(other.burn_in);
        self.thin = self.thin.max(other.thin);
        for (ours, theirs) in self.watched.iter_mut().zip(&other.watched) {
            ours.samples.merge(&theirs.samples);
            ours.windows.merge(&theirs.windows);
        }
        self.moved += other.moved;
        self.sweeps += other.sweeps;
    }

    /// The mean local acceptance, or the mean share of the lattice in a Wolff cluster.
    pub fn acceptance(&self) -> f64 {
        self.moved / self.sweeps
    }

    pub(super) fn strongest_correlation(&self) -> f64 {
        self.watched.iter().map(|memory| memory.samples.correlation().abs()).fold(0.0, f64::max)
    }

    /// How many independent samples would give the slowest observable as precisely as the run does.
    pub fn independent(&self, samples: usize) -> f64 {
        samples as f64 * self.watched.iter().map(Memory::worth_of_a_sample).fold(f64::INFINITY, f64::min)
    }
}

/// The watched observables of all chains, at one sample.
#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub sample: Vec<PerLane>,
    /// Their means over all measurements since the sample before.
    pub window: Vec<PerLane>,
}

impl Step {
    /// From the measurements since the sample before, of which the last is the sample itself.
    pub fn of(mut measurements: Vec<Vec<PerLane>>) -> Self {
        let mean = |place: usize| -> PerLane {
            let sum = |lane: usize| measurements.iter().map(|watched| watched[place][lane]).sum::<f64>();
            std::array::from_fn(|lane| sum(lane) / measurements.len() as f64)
        };
        let window = (0..measurements.first().map_or(0, Vec::len)).map(mean).collect();
        Self { sample: measurements.pop().unwrap_or_default(), window }
    }
}
