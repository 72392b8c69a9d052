//! One pass over stored configurations at one temperature, for the stages that measure them.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;

use super::counter::Counter;
use crate::formats::marks::{Fingerprint, Marks};
use crate::formats::{Configurations, LOG_WEIGHT};
use crate::simd::LANES;
use crate::stage::Artifact;
use crate::stats::{Worth, relative_weights};
use crate::xy::{Batch, Meter, Observables, Tally};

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
    pub temperature: f64,
    pub observables: Observables,
    pub worth: Worth,
    pub energy: Vec<f64>,
    pub magnetization: Vec<f64>,
    pub vorticity: Vec<f64>,
    pub weights: Vec<f64>,
}

/// What one group of stretches adds to a survey.
struct Part {
    tally: Tally,
    energy: Vec<f64>,
    magnetization: Vec<f64>,
    vorticity: Vec<f64>,
    fingerprints: Vec<Fingerprint>,
}

impl Part {
    fn new(size: usize, samples: usize) -> Self {
        let (energy, magnetization, vorticity, fingerprints) = Default::default();
        Self { tally: Tally::new(size, samples), energy, magnetization, vorticity, fingerprints }
    }
}

impl Weighted {
    pub fn open(artifact: &Artifact) -> Result<Self> {
        let data = Configurations::open(&artifact.files)?;
        Ok(Self { log_weights: data.per_sample(LOG_WEIGHT)?, data })
    }

    pub fn total_samples(&self) -> usize {
        self.data.temperatures.len() * self.data.samples()
    }

    /// Measures the temperature with this index.
    pub fn survey(&self, index: usize, counter: &Counter) -> Result<Survey> {
        Ok(self.pass(index, counter, false)?.0)
    }

    /// Like [`Self::survey`], with the marks of the samples.
    pub fn survey_and_mark(&self, index: usize, counter: &Counter) -> Result<(Survey, Marks)> {
        self.pass(index, counter, true)
    }

    fn pass(&self, index: usize, counter: &Counter, marks: bool) -> Result<(Survey, Marks)> {
        let (size, sites, samples) = (self.data.size(), self.data.size().pow(2), self.data.samples());
        let weights = match &self.log_weights {
            Some(all) => relative_weights(&all[index * samples..][..samples]).0,
            None => vec![1.0; samples],
        };
        let parts = over_stretches(&self.data, |stretches| {
            let (mut meter, mut part) = (Meter::new(size), Part::new(size, samples));
            for stretch in stretches {
                let angles = self.data.read(index, stretch.clone())?;
                if marks {
                    part.fingerprints.extend(angles.chunks(sites).map(Fingerprint::of));
                }
                for (first, angles) in stretch.clone().step_by(LANES).zip(angles.chunks(LANES * sites)) {
                    let (batch, count) = (Batch::from_angles(size, angles), angles.len() / sites);
                    let measured = meter.measure(&batch);
                    part.tally
                        .add(&batch, &measured, |lane| (lane < count).then(|| (first + lane, weights[first + lane])));
                    part.energy.extend(measured[..count].iter().map(|one| one.energy));
                    part.magnetization.extend(measured[..count].iter().map(|one| one.magnetization));
                    part.vorticity.extend(measured[..count].iter().map(|one| one.vorticity));
                }
                counter.add(stretch.len())?;
            }
            part.tally.settle();
            Ok(part)
        })?;
        let mut whole = Part::new(size, samples);
        for part in parts {
            whole.tally.merge(part.tally);
            whole.energy.extend(part.energy);
            whole.magnetization.extend(part.magnetization);
            whole.vorticity.extend(part.vorticity);
            whole.fingerprints.extend(part.fingerprints);
        }
        let Part { tally, energy, magnetization, vorticity, fingerprints } = whole;
        let (temperature, worth) =
            (self.data.temperatures[index], Worth::of_series([&energy, &magnetization], &weights));
        let observables = tally.observables(temperature, &worth);
        let survey = Survey { temperature, observables, worth, energy, magnetization, vorticity, weights };
        Ok((survey, Marks::of(fingerprints)))
    }
}
