//! A reference that is measured once, to score many sets of samples against.

use anyhow::Result;

use super::means;
use super::scores::Scoring;
use crate::formats::Table;
use crate::formats::marks::Marks;
use crate::stage::{Artifact, Summary};
use crate::stages::counter::Counter;
use crate::stages::equilibrium;
use crate::stages::survey::{Survey, Weighted};
use crate::system::System;

pub struct Yardstick {
    system: System,
    size: usize,
    /// One for each temperature, in the order of the file.
    surveys: Vec<Survey>,
    pub marks: Marks,
}

impl Yardstick {
    /// `role` is what a message calls the reference.
    pub fn measure(reference: &Artifact, role: &str, counter: &Counter) -> Result<Self> {
        let (samples, claims_equilibrium) =
            (Weighted::open(reference)?, equilibrium::is_claimed(reference.manifest()?.as_ref()));
        let (mut surveys, mut marks) = (Vec::new(), Vec::new());
        for index in 0..samples.data.temperatures.len() {
            let (survey, its_marks) = samples.survey_and_mark(index, counter)?;
            if claims_equilibrium {
                equilibrium::verify(&survey, role)?;
            }
            surveys.push(survey);
            marks.push(its_marks);
        }
        Ok(Self {
            system: samples.data.system.clone(),
            size: samples.data.size(),
            surveys,
            marks: Marks::joined(marks),
        })
    }

    /// The summary that `metrics` would give for samples at the reference's temperatures, in their order.
    /// They are taken to be of the reference's system.
    pub fn score(&self, samples: &Artifact, counter: &Counter) -> Result<Summary> {
        let (mut samples, mut rows) = (Weighted::open(samples)?, Vec::new());
        samples.data.system = self.system.clone();
        for (index, reference) in self.surveys.iter().enumerate() {
            rows.push(Scoring { size: self.size, samples: &samples.survey(index, counter)?, reference }.score(0).row);
        }
        means(&Table::from_iter(rows), "")
    }
}
