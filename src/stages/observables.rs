//! `observables`: thermal averages of any configurations, with jackknife errors.

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::notes::Notes;
use super::outlook;
use super::survey::{Counter, Weighted};
use crate::formats::{Row, Table};
use crate::stage::{About, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};
use crate::xy;

pub const OBSERVABLES: &str = "observables.csv";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Observables {}

impl Stage for Observables {
    fn about() -> About {
        About {
            name: "observables".into(),
            version: 2,
            description: "Thermal averages at each temperature, with jackknife errors".into(),
            inputs: vec![Port::one("samples", Sort::Configurations)],
            files: OBSERVABLES.into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        Ok(outlook::measuring(surroundings.manifest("samples")))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let samples = Weighted::open(job.input("samples")?)?;
        let counter = Counter::new(job, samples.total_samples());
        let indices = (0..samples.data.temperatures.len()).into_par_iter();
        let measured: Vec<_> =
            indices.map(|index| Ok(samples.survey(index, &counter)?.observables)).collect::<Result<_>>()?;
        write(job, samples.data.size(), &samples.data.temperatures, &measured)
    }
}

/// Writes `observables.csv`, with the reason for whatever is NaN in it.
pub fn write(job: &Job, size: usize, temperatures: &[f64], measured: &[xy::Observables]) -> Result<()> {
    let (mut rows, mut notes) = (Vec::new(), Notes::default());
    for (&temperature, observables) in temperatures.iter().zip(measured) {
        let mut row = Row::default().count("size", size).number("temperature", temperature);
        for (name, estimate) in observables.estimates {
            row = row.with_error(name, estimate.value, estimate.error);
        }
        rows.push(row.number("kappa", observables.kappa));
        match observables.doubt {
            Some(doubt) => notes.add(doubt, temperature),
            None if observables.measured_temperature.value.is_nan() => {
                notes.add("the energy is too near zero to tell `measured_temperature`, so that is NaN", temperature);
            }
            None => {}
        }
    }
    notes.write(job)?;
    Table::from_iter(rows).write(&job.folder().join(OBSERVABLES))
}
