//! Running sums over the samples at one temperature, in memory that does not grow with their number.

use serde::{Deserialize, Serialize};

use super::alignment::Alignment;
use crate::simd::LANES;
use crate::stats::{BLOCKS, Doubt, Estimate, Worth, block_of};
use crate::system::System;
use crate::systems::Transition;
use crate::systems::batch::Batch;
use crate::systems::observables::averages::{ENERGY_SQUARED, FIRST_TERM, MAGNETIZATION_FOURTH, MAGNETIZATION_SQUARED};
use crate::systems::observables::pseudo_likelihood::{Census, Entry};
use crate::systems::observables::{Averages, ENERGY, MAGNETIZATION, Measured, Named, Surroundings};

/// How one lane's configuration counts.
#[derive(Clone, Copy)]
pub struct Counted {
    /// The number of the sample that it is, or that it leads up to.
    pub number: usize,
    pub weight: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Tally {
    size: usize,
    samples: usize,
    /// Weighted sums for each of the [`BLOCKS`], laid out as [`Averages`] reads them.
    blocks: Vec<Vec<f64>>,
    /// For continuous spins.
    alignment: Alignment,
    /// For discrete spins.
    census: Census,
}

/// The observables at one temperature.
pub struct Observables {
    /// In the order of their columns.
    pub estimates: Vec<Named>,
    pub measured_temperature: Estimate,
    /// Only continuous spins have it.
    pub kappa: Option<f64>,
    /// Why some of them are NaN.
    pub doubt: Option<Doubt>,
}

impl Tally {
    /// An empty tally for samples numbered below `samples`.
    pub fn new(size: usize, samples: usize) -> Self {
        Self { size, samples, blocks: Vec::new(), alignment: Alignment::default(), census: Census::default() }
    }

    /// Adds the terms of each lane that counts.
    pub fn add(&mut self, measured: &Measured, counted: &[Option<Counted>; LANES]) {
        self.blocks.resize_with(BLOCKS, || vec![0.0; FIRST_TERM + measured.0.len()]);
        for (lane, counted) in counted.iter().enumerate() {
            let Some(Counted { number, weight }) = *counted else { continue };
            let block = &mut self.blocks[block_of(number, self.samples)];
            let (energy, magnetization) = (measured.0[ENERGY][lane], measured.0[MAGNETIZATION][lane]);
            block[0] += weight;
            block[ENERGY_SQUARED] += weight * energy.powi(2);
            block[MAGNETIZATION_SQUARED] += weight * magnetization.powi(2);
            block[MAGNETIZATION_FOURTH] += weight * magnetization.powi(4);
            block[FIRST_TERM..].iter_mut().zip(&measured.0).for_each(|(sum, term)| *sum += weight * term[lane]);
        }
    }

    /// Adds what needs the spins themselves. This is for independent samples only, since κ compares them in pairs.
    pub fn add_patterns(
        &mut self,
        system: &System,
        batch: &Batch,
        measured: &Measured,
        counted: &[Option<Counted>; LANES],
    ) {
        let Some(surroundings) = system.surroundings() else {
            return self.alignment.add(batch, &counted.map(|lane| lane.map_or(0.0, |lane| lane.weight)));
        };
        let entry = |Counted { number, weight }| Entry { block: block_of(number, self.samples), weight };
        let (physics, entries) = (system.physics(), counted.map(|lane| lane.map(entry)));
        let strains = measured.0[ENERGY].map(|energy| energy - physics.ground_energy());
        self.census.add(surroundings, &physics.coordinates(batch), strains, entries);
    }

    /// Frees the memory that only adding needs.
    pub fn settle(&mut self) {
        self.alignment.settle();
    }

    /// Adds a tally of other samples at the same temperature.
    pub fn merge(&mut self, other: Self) {
        if self.blocks.is_empty() {
            self.blocks = other.blocks;
        } else {
            let sums = self.blocks.iter_mut().flatten().zip(other.blocks.iter().flatten());
            sums.for_each(|(ours, theirs)| *ours += theirs);
        }
        self.alignment.merge(other.alignment);
        self.census.merge(&other.census);
    }

    /// `worth` is that of the samples that were added.
    pub fn observables(mut self, system: &System, temperature: f64, worth: &Worth) -> Observables {
        let (physics, surroundings) = (system.physics(), system.surroundings());
        let averages = Averages {
            temperature,
            size: self.size,
            terms: &physics.terms(),
            blocks: &self.blocks,
            worth,
            has_variance: self.samples > 1,
            gap: surroundings.map_or(0.0, Surroundings::gap),
            may_change_phase: physics.transition() == Transition::FirstOrder
                && physics.tuning(self.size, temperature).start.is_two_sided(),
        };
        let (measured_temperature, kappa) = match surroundings {
            Some(surroundings) => (self.census.temperature(surroundings, worth), None),
            None if worth.doubt == Some(Doubt::RuledByFew) => (Estimate::UNKNOWN, Some(f64::NAN)),
            None => (physics.measured_temperature(&averages), Some(self.alignment.kappa())),
        };
        let estimates = estimates(system, &averages, measured_temperature);
        Observables { estimates, measured_temperature, kappa, doubt: worth.doubt }
    }
}

fn estimates(system: &System, averages: &Averages, measured_temperature: Estimate) -> Vec<Named> {
    let mut estimates = averages.common();
    estimates.extend(system.physics().observables(averages));
    estimates.extend([averages.binder(), Named::new("measured_temperature", measured_temperature)]);
    estimates
}

impl Observables {
    /// The names of a system's estimates. They come from the code that computes them, fed with sums of ones, so that
    /// a system lists them only once.
    pub fn names(system: &System) -> Vec<String> {
        let terms = &system.physics().terms();
        let averages = Averages {
            temperature: 1.0,
            size: 4,
            terms,
            blocks: &vec![vec![1.0; FIRST_TERM + terms.len()]; 2],
            worth: &Worth::of_runs(2, 2),
            has_variance: false,
            gap: 0.0,
            may_change_phase: false,
        };
        estimates(system, &averages, Estimate::UNKNOWN).into_iter().map(|estimate| estimate.name).collect()
    }

    /// The observable of this column; unknown if the system lacks it.
    pub fn get(&self, name: &str) -> Estimate {
        self.estimates.iter().find(|one| one.name == name).map_or(Estimate::UNKNOWN, |one| one.estimate)
    }
}
