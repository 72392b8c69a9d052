//! The training set, and random batches of it.

use std::f32::consts::TAU;

use anyhow::Result;
use burn::prelude::*;
use itertools::Itertools;
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;

use super::operations::{Operations, rows};
use super::temperatures::Temperatures;
use crate::formats::Configurations;
use crate::random::Stream;
use crate::simd;
use crate::system::System;

/// Training keeps at most this many angles (1 GiB), taking every n-th sample of a larger set.
const MOST_ANGLES: usize = 1 << 28;

/// The same number of configurations at each training temperature.
pub struct Dataset<Angles = Vec<f32>> {
    pub system: System,
    pub size: usize,
    pub temperatures: Vec<f64>,
    samples: usize,
    emphasis: WeightedIndex<f64>,
    pub(super) angles: Angles,
}

impl Dataset {
    /// Reads the temperatures with these indices, and no others.
    pub fn read(data: &Configurations, chosen: &[usize]) -> Result<Self> {
        let sites = data.size().pow(2);
        let every = (chosen.len() * data.samples() * sites).div_ceil(MOST_ANGLES);
        let samples = data.samples().div_ceil(every);
        let mut angles = vec![0.0; chosen.len() * samples * sites];
        angles.par_chunks_mut(samples * sites).zip(chosen).try_for_each(|(angles, &temperature)| {
            for stretch in data.stretches() {
                let read = data.read(temperature, stretch.clone())?;
                for (sample, configuration) in
                    stretch.zip(read.chunks(sites)).filter(|(sample, _)| sample.is_multiple_of(every))
                {
                    angles[sample / every * sites..][..sites].copy_from_slice(configuration);
                }
            }
            anyhow::Ok(())
        })?;
        Ok(Self::new(
            data.system.clone(),
            data.size(),
            chosen.iter().map(|&index| data.temperatures[index]).collect(),
            angles,
        ))
    }

    /// From the configurations of each temperature in turn.
    pub(super) fn new(system: System, size: usize, temperatures: Vec<f64>, angles: Vec<f32>) -> Self {
        let samples = angles.len() / (temperatures.len() * size * size);
        Self { system, size, samples, emphasis: emphasis(&temperatures, 1.0), temperatures, angles }
    }

    /// Draws each temperature by this power of the stretch that it stands for.
    pub(super) fn emphasised(self, power: f64) -> Self {
        Self { emphasis: emphasis(&self.temperatures, power), ..self }
    }

    /// Moves the set to the device, with angles in [-π, π], and measured from each sample's mean direction if `align`.
    pub(super) fn upload<B: Backend>(mut self, align: bool, device: &B::Device) -> Dataset<Tensor<B, 2>> {
        self.angles.par_chunks_mut(self.size.pow(2)).for_each(|angles| {
            let mut origin = 0.0;
            if align {
                let [x, y] = simd::unit_vectors(angles)
                    .as_chunks()
                    .0
                    .iter()
                    .fold([0.0, 0.0], |sum, [x, y]| [sum[0] + x, sum[1] + y]);
                origin = f32::atan2(y, x);
            }
            angles.iter_mut().for_each(|angle| *angle = wrapped(*angle - origin));
        });
        let angles = rows(self.angles, self.temperatures.len() * self.samples, device);
        Dataset {
            system: self.system,
            size: self.size,
            temperatures: self.temperatures,
            samples: self.samples,
            emphasis: self.emphasis,
            angles,
        }
    }
}

/// Each temperature is drawn in proportion to the stretch of T that it stands for, so the two that border a gap
/// count for more. The cap keeps a lone far temperature from taking over.
fn emphasis(temperatures: &[f64], power: f64) -> WeightedIndex<f64> {
    let rising = temperatures.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let stretch = |temperature: &f64| {
        let place = rising.partition_point(|other| other < temperature);
        rising[(place + 1).min(rising.len() - 1)] - rising[place.saturating_sub(1)] + 1e-9
    };
    let stretches = temperatures.iter().map(stretch).collect_vec();
    let median = stretches.iter().copied().sorted_by(f64::total_cmp).collect_vec()[stretches.len() / 2];
    WeightedIndex::new(stretches.iter().map(|stretch| stretch.min(6.0 * median).powf(power)))
        .expect("the stretches are positive")
}

/// The same direction in [-π, π].
pub fn wrapped(angle: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to a whole number, in a way that every instruction set vectorises.
    angle - TAU * ((angle / TAU + 12_582_912.0) - 12_582_912.0)
}

impl<Angles> Dataset<Angles> {
    /// The numbers of `count` random configurations, and their temperatures.
    pub(super) fn pick(&self, count: usize, rng: &mut Stream) -> (Vec<usize>, Vec<f32>) {
        let one = |_| rng.sample(&self.emphasis) * self.samples + rng.random_range(0..self.samples);
        (0..count).map(one).map(|number| (number, self.temperatures[number / self.samples] as f32)).unzip()
    }
}

impl<B: Operations> Dataset<Tensor<B, 2>> {
    /// The angles and temperatures of `count` random configurations.
    pub(super) fn batch(&self, count: usize, rng: &mut Stream) -> (Tensor<B, 2>, Temperatures<B>) {
        let (numbers, temperatures) = self.pick(count, rng);
        (B::choose_rows(&self.angles, &numbers), Temperatures::upload(&temperatures, &self.angles.device()))
    }
}
