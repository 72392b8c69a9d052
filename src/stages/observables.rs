//! `observables`: thermal averages of any configurations, with jackknife errors.

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::outlook;
use super::survey::Weighted;
use crate::figures::{Mark, Plot, Results, TableDescription};
use crate::formats::{Row, Table};
use crate::measure;
use crate::stage::{About, Contents, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};
use crate::system::System;
use crate::systems;
use crate::systems::observables::Named;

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

    fn contents(&self, outlook: &Outlook) -> Option<Contents> {
        Some(contents(&outlook.manifest.as_ref()?.system))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let samples = Weighted::open(job.input("samples")?)?;
        let counter = Counter::new(job, samples.total_samples());
        let indices = (0..samples.data.temperatures.len()).into_par_iter();
        let measured: Vec<_> =
            indices.map(|index| Ok(samples.survey(index, &counter)?.observables)).collect::<Result<_>>()?;
        write(job, samples.data.size(), &samples.data.temperatures, &measured, Notes::default())
    }
}

/// How the report draws `observables.csv`.
pub fn description() -> TableDescription {
    let first = ["energy", "magnetization", "specific_heat"].map(systems::column);
    let last = ["binder", "measured_temperature"].map(systems::column);
    let drawn = first.into_iter().chain(systems::drawn()).chain(last);
    TableDescription {
        file: OBSERVABLES.into(),
        title: "Observables".into(),
        caption: "Thermal averages against T.".into(),
        rank: 30,
        plots: drawn.map(|column| Plot::against_temperature(column, Mark::Bars)).collect(),
        ..TableDescription::default()
    }
}

/// The columns that [`write`] gives a system.
pub fn contents(system: &System) -> Contents {
    Contents::default()
        .columns(OBSERVABLES, ["size", "temperature"])
        .estimates(OBSERVABLES, measure::Observables::names(system))
        .columns(OBSERVABLES, system.states().is_none().then_some("kappa"))
}

/// Writes `observables.csv`, and adds to `notes` the reason for whatever is NaN in it.
pub fn write(
    job: &Job,
    size: usize,
    temperatures: &[f64],
    measured: &[measure::Observables],
    mut notes: Notes,
) -> Result<()> {
    let mut rows = Vec::new();
    for (&temperature, observables) in temperatures.iter().zip(measured) {
        let mut row = Row::default().count("size", size).number("temperature", temperature);
        for Named { name, estimate } in &observables.estimates {
            row = row.with_error(name, estimate.value, estimate.error);
        }
        if let Some(kappa) = observables.kappa {
            row = row.number("kappa", kappa);
        }
        rows.push(row);
        match observables.doubt {
            Some(doubt) => notes.add(doubt, temperature),
            None if observables.measured_temperature.value.is_nan() => {
                notes.add("the spins are too disordered to tell `measured_temperature`, so that is NaN", temperature);
            }
            None if observables.measured_temperature.value == 0.0 => {
                let reason = "no spin was seen above its lowest energy, so `measured_temperature` is 0, and a \
                              correlation length only a lower bound";
                notes.add(reason, temperature);
            }
            None => {}
        }
    }
    notes.write(job)?;
    Table::from_iter(rows).write(&job.folder().join(OBSERVABLES))
}
