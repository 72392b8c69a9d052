//! One pass over stored configurations at one temperature, for the stages that measure them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;

use crate::formats::{Configurations, LOG_WEIGHT};
use crate::simd::LANES;
use crate::stage::{Artifact, Job};
use crate::stats::{effective_count, relative_weights};
use crate::xy::{Batch, Meter, Tally};

/// With fewer effective samples than this, weights and repeats leave errors that cannot be trusted.
const FEWEST_EFFECTIVE: f64 = 100.0;

/// Whether weights or repeats have left too few of `samples` for a confident number.
pub fn is_too_few(effective: f64, samples: usize) -> bool {
    effective.is_nan() || effective < FEWEST_EFFECTIVE.min(samples as f64 / 2.0)
}

/// Counts finished samples toward a job's progress, and gives way when the job is told to stop.
pub struct Counter<'a> {
    job: &'a Job<'a>,
    done: AtomicUsize,
    total: usize,
}

impl<'a> Counter<'a> {
    pub fn new(job: &'a Job<'a>, total: usize) -> Self {
        Self { job, done: AtomicUsize::new(0), total }
    }

    pub fn add(&self, count: usize) -> Result<()> {
        self.job.progress(self.done.fetch_add(count, Ordering::Relaxed) + count, self.total);
        self.job.continue_or_stop()
    }
}

/// Maps a few groups of stretches side by side. The groups, and so all sums, do not depend on the threads.
pub fn over_stretches<T: Send>(
    data: &Configurations,
    work: impl Fn(&[Range<usize>]) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    const GROUPS: usize = 16;
    let stretches = data.stretches().collect_vec();
    stretches.par_chunks(stretches.len().div_ceil(GROUPS)).map(work).collect()
}

/// Stored configurations with their weights.
pub struct Weighted {
    pub data: Configurations,
    log_weights: Option<Vec<f64>>,
}

/// The samples at one temperature, measured.
pub struct Survey {
    pub tally: Tally,
    pub energy: Vec<f64>,
    pub magnetization: Vec<f64>,
    pub vorticity: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Weighted {
    pub fn open(artifact: &Artifact) -> Result<Self> {
        let data = Configurations::open(&artifact.files)?;
        Ok(Self { log_weights: data.per_sample(LOG_WEIGHT)?, data })
    }

    pub fn total_samples(&self) -> usize {
        self.data.temperatures.len() * self.data.samples()
    }

    /// Measures the temperature with this index. `inspect` sees every configuration.
    pub fn survey(
        &self,
        index: usize,
        counter: &Counter,
        inspect: impl Fn(&[f32]) -> Result<()> + Sync + Send,
    ) -> Result<Survey> {
        let (size, samples) = (self.data.size(), self.data.samples());
        let weights = match &self.log_weights {
            Some(all) => relative_weights(&all[index * samples..][..samples]).0,
            None => vec![1.0; samples],
        };
        let parts = over_stretches(&self.data, |stretches| {
            let (mut meter, mut tally, mut series) = (Meter::new(size), Tally::new(size, samples), Vec::new());
            for stretch in stretches {
                let angles = self.data.read(index, stretch.clone())?;
                angles.chunks(size * size).try_for_each(&inspect)?;
                for (first, angles) in stretch.clone().step_by(LANES).zip(angles.chunks(LANES * size * size)) {
                    let (batch, count) = (Batch::from_angles(size, angles), angles.len() / (size * size));
                    let measured = meter.measure(&batch);
                    tally.add(&batch, &measured, |lane| (lane < count).then(|| (first + lane, weights[first + lane])));
                    series.extend(measured[..count].iter().map(|one| (one.energy, one.magnetization, one.vorticity)));
                }
                counter.add(stretch.len())?;
            }
            tally.settle();
            Ok((tally, series))
        })?;
        let mut tally = Tally::new(size, samples);
        let merge = |(part, series)| {
            tally.merge(part);
            series
        };
        let (energy, magnetization, vorticity) = parts.into_iter().flat_map(merge).multiunzip();
        Ok(Survey { tally, energy, magnetization, vorticity, weights })
    }
}

impl Survey {
    /// How many independent samples these are worth. A run of repeats counts as one heavy sample.
    pub fn effective_samples(&self) -> f64 {
        let samples = self.energy.iter().zip(&self.magnetization).zip(self.weights.iter().copied());
        let runs = samples.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        effective_count(&runs.map(|(_, weight)| weight).collect_vec())
    }
}
