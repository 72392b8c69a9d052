//! `transition`: signs of a phase transition in a GAN's own critics.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::temperatures::Temperatures;
use super::whole;
use crate::figures::{Column, Mark, Plot, Results, TableDescription};
use crate::formats::{Manifest, Row, Table};
use crate::models::{self, Differences, Family, Gan, Trained};
use crate::stage::{About, Capabilities, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};
use crate::stats::{BLOCKS, Worth};

const TRANSITION: &str = "transition.csv";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Transition {
    /// Where to measure: a number, a range {from, to, count} or a list of these.
    #[serde(default = "default_temperatures")]
    temperatures: Temperatures,
    /// The step in temperature of both finite differences.
    #[serde(default = "default_delta")]
    #[schemars(range(min = 0.0001, max = 10))]
    delta: f64,
    /// Generated samples at each temperature.
    #[serde(default = "whole::<500>")]
    #[schemars(range(min = 2, max = 10_000_000))]
    samples: usize,
    /// Each temperature draws from this and T.
    #[serde(default)]
    seed: u64,
}

fn default_temperatures() -> Temperatures {
    Temperatures::range(0.05, 2.05, 32)
}

fn default_delta() -> f64 {
    0.0625
}

fn description() -> TableDescription {
    let drawn = [
        Column::new("divergence", "divergence of the guessed T"),
        Column::new("fidelity", "GAN fidelity"),
        Column::new("discriminator", "mean D of generated samples"),
    ];
    TableDescription {
        file: TRANSITION.into(),
        title: "Transition measures".into(),
        caption: "Bands are one standard error over seeds or, for one seed, over samples.".into(),
        rank: 40,
        plots: drawn.map(|column| Plot::against_temperature(column, Mark::Band)).into(),
        ..TableDescription::default()
    }
}

impl Stage for Transition {
    fn about() -> About {
        About {
            name: "transition".into(),
            version: 2,
            description: "The GAN fidelity and the divergence of the guessed temperature, against T".into(),
            inputs: vec![Port::one("model", Sort::Model)],
            files: TRANSITION.into(),
            results: Results::of_table(description()),
            capabilities: Capabilities::NETWORK,
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        self.temperatures.sort();
        let model = surroundings.manifest("model");
        let identity = model.and_then(|model| model.model.as_ref());
        if identity.is_some_and(|identity| Gan::from_description(&identity.architecture).is_none()) {
            let cause = "`transition` reads a GAN's discriminator and auxiliary network, and this model has none";
            return Err(Problem::new(
                "inputs.model",
                cause,
                "use `implicit-gan` or `c-gan`, or keep the stage to them with `only`",
            ));
        }
        let sites = model.map_or(16, |model| model.size).pow(2);
        let work = 5e-7 * (self.temperatures.0.len() * self.samples * sites) as f64;
        let manifest = model.map(|model| Arc::new(Manifest { model: None, ..model.clone() }));
        Ok(Outlook { provides: vec![Sort::Table], manifest, work, ..Outlook::default() })
    }

    fn run(&self, job: &Job) -> Result<()> {
        let ((model, _), temperatures) = (Trained::<Gan>::read(&job.input("model")?.files)?, &self.temperatures.0);
        let counter = Counter::new(job, temperatures.len() * self.samples);
        let settings = Differences { delta: self.delta, samples: self.samples, seed: self.seed };
        let measures =
            models::measure_transition(&model, temperatures, settings, job.order.device, &|count| counter.add(count))?;
        let worth = Worth::of_runs(self.samples, BLOCKS);
        let rows = temperatures.iter().zip(&measures).map(|(&temperature, at)| {
            let estimates =
                [("fidelity", at.fidelity), ("divergence", at.divergence), ("discriminator", at.discriminator)];
            let start = Row::default().number("temperature", temperature);
            estimates.into_iter().fold(start, |row, (name, estimate)| {
                row.with_error(name, estimate.value, estimate.error * worth.widening())
            })
        });
        Notes::everywhere(worth.doubt, temperatures).write(job)?;
        Table::from_iter(rows).write(&job.folder().join(TRANSITION))
    }
}
