//! `transition`: signs of a phase transition in a model itself: a GAN's critics, or an autoregressive model's density.

mod fisher;

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::counter::Counter;
use super::notes::Notes;
use super::temperatures::Temperatures;
use super::{outlook, whole};
use crate::figures::{Column, Mark, Plot, Results, TableDescription};
use crate::formats::{Manifest, Row, Table};
use crate::models::{self, Autoregressive, Differences, Family, Gan, Request, Trained};
use crate::stage::{About, Capabilities, Contents, Job, Outlook, Port, Problem, Sort, Stage, Summary, Surroundings};
use crate::stats::{BLOCKS, Estimate, Worth};
use crate::system::SIZES;

const TRANSITION: &str = "transition.csv";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Transition {
    /// Where to measure: a number, a range {from, to, count} or a list of these.
    #[serde(default = "default_temperatures")]
    temperatures: Temperatures,
    /// For a GAN, the step in temperature of both finite differences.
    #[serde(default = "default_delta")]
    #[schemars(range(min = 0.0001, max = 10))]
    delta: f64,
    /// Generated samples at each temperature.
    #[serde(default = "whole::<500>")]
    #[schemars(range(min = 2, max = 10_000_000))]
    samples: usize,
    /// The side L of the lattice, for an autoregressive model. By default, the largest that the model was trained at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = *SIZES.start(), max = *SIZES.end()))]
    size: Option<usize>,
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

const PEAK: &str = "_peak";

/// The measures that the summary has the mean and the place of the peak of.
fn measures() -> [Column; 4] {
    [
        Column::new("divergence", "divergence of the guessed T"),
        Column::new("fidelity", "GAN fidelity"),
        Column::new("discriminator", "mean D of generated samples"),
        fisher::plot().y,
    ]
}

fn results() -> Results {
    let [divergence, fidelity, discriminator, _] =
        measures().map(|column| Plot::against_temperature(column, Mark::Band));
    let table = TableDescription {
        file: TRANSITION.into(),
        title: "Transition measures".into(),
        rank: 40,
        plots: vec![divergence, fidelity, discriminator, fisher::plot()],
        ..TableDescription::default()
    };
    let mut summary = Vec::new();
    for Column { name, label, .. } in measures() {
        let mean = Column::new(&name, &label).defined(&name, &format!("The {label}, averaged over temperatures."));
        let peak = Column::new(&format!("{name}{PEAK}"), &format!("T of the greatest {label}"))
            .defined(&format!("T of greatest {name}"), &format!("The temperature at which the {label} is greatest."));
        summary.extend([mean, peak].map(|column| Column { is_secondary: true, ..column }));
    }
    Results { summary, tables: vec![table] }
}

/// With a sweep over windows of temperatures, claims can test the means for a peak.
fn summary(table: &Table) -> Result<Summary> {
    let (temperatures, mut summary) = (table.numbers("temperature")?, Summary::new());
    for Column { name, .. } in measures() {
        let Ok(values) = table.numbers(&name) else { continue };
        let peak = values.iter().position_max_by(|one, other| one.total_cmp(other));
        summary.insert(name.clone(), Estimate::mean_of(&values).value);
        summary.insert(format!("{name}{PEAK}"), peak.map_or(f64::NAN, |place| temperatures[place]));
    }
    Ok(summary)
}

impl Stage for Transition {
    fn about() -> About {
        About {
            name: "transition".into(),
            version: 3,
            description: "Against T, a GAN's fidelity and divergence, or an autoregressive model's Fisher information"
                .into(),
            inputs: vec![Port::one("model", Sort::Model)],
            files: format!("{TRANSITION}, summary.json"),
            results: results(),
            capabilities: Capabilities::NETWORK,
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        self.temperatures.sort();
        let model = surroundings.manifest("model");
        let identity = model.and_then(|model| model.model.as_ref());
        let architecture = identity.map(|identity| &identity.architecture);
        if architecture.is_some_and(|own| Gan::from_description(own).is_none() && !is_autoregressive(own)) {
            let cause =
                "`transition` reads a GAN's critics or an autoregressive model's density, and this model has neither";
            let advice = "use `implicit-gan`, `c-gan` or `autoregressive`, or keep the stage to them with `only`";
            return Err(Problem::new("inputs.model", cause, advice));
        }
        if let Some(model) = model.filter(|_| architecture.is_some_and(|own| !is_autoregressive(own))) {
            outlook::refuse_other_size(self.size, model)?;
        }
        let manifest =
            model.map(|model| Manifest { model: None, size: self.size.unwrap_or(model.size), ..model.clone() });
        let sites = manifest.as_ref().map_or(16, |manifest| manifest.size).pow(2);
        let factor = architecture.map_or(1.0, crate::models::cost_factor);
        let work = 5e-7 * factor * (self.temperatures.0.len() * self.samples * sites) as f64;
        let (manifest, too_small_for_gpu) = (manifest.map(Arc::new), !crate::models::gains_from_gpu(work, 1));
        Ok(Outlook { provides: vec![Sort::Table], manifest, work, too_small_for_gpu, ..Outlook::default() })
    }

    fn contents(&self, outlook: &Outlook) -> Option<Contents> {
        let [of_critics @ .., fisher] = measures().map(|column| column.name);
        // Of the models that it reads, only the autoregressive one has a density.
        let (measured, contents) = match outlook.manifest.as_ref()?.density {
            true => (vec![fisher], fisher::contents()),
            false => (of_critics.to_vec(), Contents::default().columns(TRANSITION, ["temperature"])),
        };
        let numbers = measured.iter().flat_map(|name| [name.clone(), format!("{name}{PEAK}")]);
        Some(contents.numbers(numbers).estimates(TRANSITION, &measured))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let identity = job.input("model")?.manifest()?.and_then(|manifest| manifest.model);
        let table = if identity.is_some_and(|identity| is_autoregressive(&identity.architecture)) {
            let (size, temperatures) = (job.manifest()?.size, &self.temperatures.0);
            fisher::measure(job, &Request { size, temperatures, samples: self.samples, seed: self.seed })?
        } else {
            self.read_critics(job)?
        };
        job.write_summary(summary(&table)?)?;
        table.write(&job.folder().join(TRANSITION))
    }
}

fn is_autoregressive(architecture: &Value) -> bool {
    architecture["family"] == Autoregressive::NAME
}

impl Transition {
    fn read_critics(&self, job: &Job) -> Result<Table> {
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
        Ok(Table::from_iter(rows))
    }
}
