//! One pass over stored configurations at one temperature, for the stages that measure them.

use std::ops::Range;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::counter::Counter;
use crate::formats::marks::{Fingerprint, Marks};
use crate::formats::{Configurations, LOG_WEIGHT};
use crate::measure::{Counted, Meter, Observables, Tally};
use crate::simd::LANES;
use crate::stage::Artifact;
use crate::stats::{Repetition, Worth, relative_weights};
use crate::system::System;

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

/// The terms that are kept sample by sample, where the system has them.
const FOLLOWED: [&str; 3] = ["magnetization", "energy", "vorticity"];

/// The samples at one temperature, measured.
pub struct Survey {
    pub system: System,
    pub temperature: f64,
    pub observables: Observables,
    pub worth: Worth,
    /// The values of each followed term, by its name.
    pub series: IndexMap<&'static str, Vec<f64>>,
    pub weights: Vec<f64>,
}

impl Survey {
    /// The names of a system's series.
    pub fn followed(system: &System) -> Vec<&'static str> {
        let meter = Meter::new(system);
        FOLLOWED.into_iter().filter(|name| meter.shown().any(|(_, term)| term == *name)).collect()
    }

    /// The energy per site of each sample.
    pub fn energy(&self) -> &[f64] {
        &self.series["energy"]
    }
}

/// What one group of stretches adds to a survey.
struct Part {
    tally: Tally,
    series: IndexMap<&'static str, Vec<f64>>,
    fingerprints: Vec<Fingerprint>,
}

impl Part {
    fn new(data: &Configurations) -> Self {
        Self { tally: Tally::new(data.size(), data.samples()), series: IndexMap::new(), fingerprints: Vec::new() }
    }

    /// Adds up to [`LANES`] samples, from number `first` on.
    fn add(&mut self, meter: &Meter, size: usize, angles: &[f32], first: usize, weights: &[f64]) {
        let (batch, count) = (meter.system.batch(size, angles), angles.len() / (size * size));
        let measured = meter.measure(&batch);
        let counted = std::array::from_fn(|lane| {
            (lane < count).then(|| Counted { number: first + lane, weight: weights[first + lane] })
        });
        self.tally.add(&measured, &counted);
        self.tally.add_patterns(meter.system, &batch, &measured, &counted);
        for name in FOLLOWED {
            if let Some((place, _)) = meter.shown().find(|&(_, term)| term == name) {
                self.series.entry(name).or_default().extend(&measured.0[place][..count]);
            }
        }
    }

    /// Adds the samples that follow its own.
    fn merge(&mut self, other: Self) {
        self.tally.merge(other.tally);
        for (name, values) in other.series {
            self.series.entry(name).or_default().extend(values);
        }
        self.fingerprints.extend(other.fingerprints);
    }

    fn worth(&self, system: &System, weights: &[f64]) -> Worth {
        let (energy, magnetization) = (&self.series["energy"], &self.series["magnetization"]);
        // Only the ground state can fill a whole set by chance. Any other that does is a stuck chain.
        let is_stuck = energy.iter().all_equal() && magnetization.iter().all_equal() && magnetization[0] < 1.0;
        let repeats = if system.states().is_some() && !is_stuck { Repetition::ByChance } else { Repetition::Never };
        let worth = Worth::of_series([energy, magnetization], weights, repeats);
        if system.has_level_below(energy) { worth.with_unseen_level(weights) } else { worth }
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

    /// The weights of the samples at the temperature with this index.
    pub fn weights(&self, index: usize) -> Vec<f64> {
        let samples = self.data.samples();
        match &self.log_weights {
            Some(all) => relative_weights(&all[index * samples..][..samples]).0,
            None => vec![1.0; samples],
        }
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
        let (size, sites, weights) = (self.data.size(), self.data.size().pow(2), self.weights(index));
        let (system, temperature) = (self.data.system.clone(), self.data.temperatures[index]);
        let meter = Meter::new(&system);
        let parts = over_stretches(&self.data, |stretches| {
            let mut part = Part::new(&self.data);
            for stretch in stretches {
                let angles = self.data.read(index, stretch.clone())?;
                if marks {
                    part.fingerprints.extend(angles.chunks(sites).map(Fingerprint::of));
                }
                for (first, angles) in stretch.clone().step_by(LANES).zip(angles.chunks(LANES * sites)) {
                    part.add(&meter, size, angles, first, &weights);
                }
                counter.add(stretch.len())?;
            }
            part.tally.settle();
            Ok(part)
        })?;
        let mut whole = Part::new(&self.data);
        parts.into_iter().for_each(|part| whole.merge(part));
        let worth = whole.worth(&system, &weights);
        let observables = whole.tally.observables(&system, temperature, &worth);
        let survey = Survey { system, temperature, observables, worth, series: whole.series, weights };
        Ok((survey, Marks::of(whole.fingerprints)))
    }
}
