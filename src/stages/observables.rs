//! `observables`: thermal averages of any configurations, with jackknife errors.

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outline::Outline;
use super::survey::{Counter, Weighted, is_too_few};
use crate::formats::{Origin, Row, Table};
use crate::stage::{About, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};
use crate::stats::Estimate;
use crate::xy;

pub const OBSERVABLES: &str = "observables.csv";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Observables {}

impl Stage for Observables {
    fn about() -> About {
        About {
            name: "observables".into(),
            version: 1,
            description: "Thermal averages at each temperature, with jackknife errors".into(),
            inputs: vec![Port::one("samples", Sort::Configurations)],
            files: OBSERVABLES.into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        Ok(Outline::table_outlook(surroundings.facts("samples")))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let samples = Weighted::open(job.input("samples")?)?;
        let counter = Counter::new(job, samples.total_samples());
        let at = |(index, &temperature): (usize, &f64)| {
            let survey = samples.survey(index, &counter, |_| Ok(()))?;
            let too_few = is_too_few(survey.effective_samples(), samples.data.samples());
            let mut observables = survey.tally.observables(temperature);
            if too_few {
                observables.estimates.iter_mut().for_each(|(_, estimate)| *estimate = Estimate::UNKNOWN);
                observables.kappa = f64::NAN;
            }
            Ok((row(samples.data.size(), temperature, &observables), too_few.then_some(temperature)))
        };
        let (table, unknown): (Vec<Row>, Vec<_>) =
            samples.data.temperatures.par_iter().enumerate().map(at).collect::<Result<_>>()?;
        for temperature in unknown.into_iter().flatten() {
            tracing::warn!(
                "too few effective samples at T = {temperature}, so its row is NaN; draw more or train longer"
            );
        }
        Origin::pass_on(&job.input("samples")?.files, job.folder())?;
        Table::from_iter(table).write(&job.folder().join(OBSERVABLES))
    }
}

/// One row of `observables.csv`.
pub fn row(size: usize, temperature: f64, observables: &xy::Observables) -> Row {
    let start = Row::default().count("size", size).number("temperature", temperature);
    let estimates = observables.estimates.iter();
    estimates
        .fold(start, |row, (name, estimate)| row.with_error(name, estimate.value, estimate.error))
        .number("kappa", observables.kappa)
}
