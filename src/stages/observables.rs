//! `observables`: thermal averages of any configurations, with jackknife errors.

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::outlook;
use super::survey::Weighted;
use crate::formats::{Row, Table};
use crate::stage::figures::{Mark, Plot, Results, TableDescription};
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
            results: Results::of_table(description()),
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

/// How the report draws `observables.csv`.
pub fn description() -> TableDescription {
    let drawn = [
        "energy",
        "magnetization",
        "specific_heat",
        "helicity",
        "vortex_density",
        "vorticity",
        "binder",
        "measured_temperature",
    ];
    TableDescription {
        file: OBSERVABLES.into(),
        title: "Observables".into(),
        caption: "Bars are one standard error.".into(),
        rank: 30,
        plots: drawn.map(|name| Plot::against_temperature(xy::column(name), Mark::Bars)).into(),
        ..TableDescription::default()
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
