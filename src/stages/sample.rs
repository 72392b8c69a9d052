//! `sample`: configurations from a trained model.

use std::sync::Mutex;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::temperatures::Temperatures;
use super::{outlook, whole};
use crate::formats::{ConfigurationsWriter, LOG_DENSITY, Manifest, npy};
use crate::models::{self, Model, Samples};
use crate::stage::{About, Capabilities, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// A number, a range {from, to, count} or a list of these; the model need not have seen them.
    temperatures: Temperatures,
    /// Samples at each temperature.
    #[serde(default = "whole::<500>")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    samples: usize,
    /// Each temperature draws from this and T.
    #[serde(default)]
    seed: u64,
}

impl Stage for Sample {
    fn about() -> About {
        About {
            name: "sample".into(),
            version: 2,
            description: "Draws configurations from a trained model".into(),
            inputs: vec![Port::one("model", Sort::Model)],
            files: "configurations; log_density.npy where the model has a density".into(),
            capabilities: Capabilities::NETWORK,
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        self.temperatures.sort();
        let manifest = surroundings.manifest("model").map(|model| Manifest {
            temperatures: self.temperatures.0.as_slice().into(),
            samples: self.samples,
            model: None,
            ..model.clone()
        });
        Ok(outlook::storing(manifest, 1.5e-7))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let (model, temperatures) = (Model::read(&job.input("model")?.files)?, &self.temperatures.0);
        let writer = ConfigurationsWriter::create(job.folder(), temperatures, self.samples, model.card.size)?;
        let total = temperatures.len() * self.samples;
        let (counter, densities) = (Counter::new(job, total), Mutex::new(Vec::new()));
        models::draw(
            &model,
            temperatures,
            self.samples,
            self.seed,
            job.order.device,
            &|Samples { temperature, first, angles, log_density }| {
                writer.write(temperature, first, &angles)?;
                if !log_density.is_empty() {
                    let mut all = densities.lock().expect("no code panics while it holds the densities");
                    all.resize(total, 0.0);
                    all[temperature * self.samples + first..][..log_density.len()].copy_from_slice(&log_density);
                }
                counter.add(angles.len() / model.card.size.pow(2))
            },
        )?;
        let densities = densities.into_inner()?;
        if !densities.is_empty() {
            npy::write(&job.folder().join(LOG_DENSITY), &[temperatures.len(), self.samples], &densities)?;
        }
        Ok(())
    }
}
