//! `train`: a generative model, from configurations at all temperatures or with an interval left out.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::survey::Weighted;
use super::temperatures::{Interval, Temperatures};
use super::{equilibrium, outlook};
use crate::formats::marks::Marks;
use crate::formats::{Lineage, Manifest, ModelIdentity, TrainingData};
use crate::models::{
    self, Architecture, Autoregressive, AuxiliaryData, Card, Checkpoint, Dataset, Gan, Model, Noise, Schedule,
    Supervisor, Vae,
};
use crate::stage::figures::{Column, Mark, Plot, Results, TableDescription};
use crate::stage::{About, Capabilities, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};

const LOSSES: &str = "losses.csv";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum ModelName {
    #[default]
    ImplicitGan,
    CGan,
    CHgVae,
    Autoregressive,
}

/// Where a default depends on the model, the field is an option that [`Train::complete`] fills in.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Train {
    /// `implicit-gan` and `c-gan` are presets of one GAN; `autoregressive` has a density, so `correct` can make it exact.
    model: ModelName,
    /// An open interval [low, high] of temperatures that training never sees, or null.
    exclude: Option<Interval>,
    /// Training steps. For `implicit-gan` the default is 500 L, but from 5000 to 8000.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    steps: Option<usize>,
    /// Configurations in a step.
    #[schemars(range(min = 1, max = 65_536))]
    batch: Option<usize>,
    /// Adam's rate, which falls to zero over the second half. A GAN's discriminator takes four times it.
    #[schemars(range(min = 0))]
    learning_rate: Option<f64>,
    /// Channels of the generator or the VAE, or units in each layer of the autoregressive network.
    #[schemars(range(min = 1, max = 1024))]
    width: Option<usize>,
    /// GAN: channels in the first layer of the discriminator and of the auxiliary network.
    #[schemars(range(min = 1, max = 512))]
    discriminator_width: Option<usize>,
    /// GAN: units in the dense layer of the discriminator and of the auxiliary network.
    #[schemars(range(min = 1, max = 4096))]
    head_width: Option<usize>,
    /// GAN: the weight of the penalty on magnetisation along y.
    #[schemars(range(min = 0))]
    lambda: Option<f64>,
    /// GAN: the weight of the auxiliary network's temperature loss in the generator's.
    #[schemars(range(min = 0))]
    gamma: Option<f64>,
    /// GAN: the generator gives a Gaussian for each site, which is then sampled.
    site_noise: Option<bool>,
    /// GAN: the networks work on (cos, sin), not on angles.
    vectors: Option<bool>,
    /// GAN: convolutions wrap round the torus, and are not padded with zeros.
    periodic: Option<bool>,
    /// GAN: each training sample is turned so that its magnetisation points along x.
    align: Option<bool>,
    /// GAN: one noise vector of length L, or fresh noise on the lattice at every scale.
    noise: Option<Noise>,
    /// GAN: the width, in radians, of a random turn of each sample that the critics see.
    #[schemars(range(min = 0, max = 100))]
    jitter: Option<f64>,
    /// GAN: what the auxiliary network learns temperatures from.
    auxiliary_data: Option<AuxiliaryData>,
    /// VAE: the length of the latent vector.
    #[schemars(range(min = 1, max = 4096))]
    latent: Option<usize>,
    /// Training draws from this alone, so an ablation compares like with like.
    seed: u64,
}

const GAN_ONLY: [&str; 11] = [
    "discriminator_width",
    "head_width",
    "lambda",
    "gamma",
    "site_noise",
    "vectors",
    "periodic",
    "align",
    "noise",
    "jitter",
    "auxiliary_data",
];

impl Train {
    /// Fills in the model's defaults for a lattice of this side.
    fn complete(&mut self, size: usize) -> (Architecture, Schedule) {
        let implicit = self.model == ModelName::ImplicitGan;
        let (steps, batch, learning_rate, width) = match self.model {
            ModelName::ImplicitGan => ((500 * size).clamp(5000, 8000), 32, 5e-4, 16),
            ModelName::CGan => (5000, 32, 1.5e-3, 16),
            ModelName::CHgVae => (5000, 32, 2e-3, 16),
            ModelName::Autoregressive => (12_000, 32, 1e-3, 64),
        };
        let width = *self.width.get_or_insert(width);
        let architecture = match self.model {
            ModelName::ImplicitGan | ModelName::CGan => Architecture::Gan(Gan {
                width,
                discriminator_width: *self.discriminator_width.get_or_insert(16),
                head_width: *self.head_width.get_or_insert(128),
                site_noise: *self.site_noise.get_or_insert(!implicit),
                vectors: *self.vectors.get_or_insert(implicit),
                periodic: *self.periodic.get_or_insert(implicit),
                align: *self.align.get_or_insert(implicit),
                noise: *self.noise.get_or_insert(if implicit { Noise::Lattice } else { Noise::Vector }),
                jitter: *self.jitter.get_or_insert(if implicit { 0.3 } else { 0.0 }),
                auxiliary_data: *self.auxiliary_data.get_or_insert(AuxiliaryData::Real),
                lambda: *self.lambda.get_or_insert(if implicit { 10.0 } else { 0.0 }),
                gamma: *self.gamma.get_or_insert(0.0),
            }),
            ModelName::CHgVae => Architecture::Vae(Vae { width, latent: *self.latent.get_or_insert(32) }),
            ModelName::Autoregressive => Architecture::Autoregressive(Autoregressive { width }),
        };
        let (steps, batch) = (*self.steps.get_or_insert(steps), *self.batch.get_or_insert(batch));
        (architecture, Schedule { steps, batch, learning_rate: *self.learning_rate.get_or_insert(learning_rate) })
    }

    fn excludes(&self, temperature: f64) -> bool {
        self.exclude.is_some_and(|interval| interval.contains(temperature))
    }

    /// The places of the temperatures that it trains at.
    fn chosen(&self, temperatures: &[f64]) -> Vec<usize> {
        temperatures.iter().positions(|&temperature| !self.excludes(temperature)).collect()
    }

    /// What the model will be and will have seen, its parent's data included.
    fn manifest(
        &self,
        architecture: &Architecture,
        data: &Manifest,
        parent: Option<&Manifest>,
    ) -> Result<Manifest, Problem> {
        let used = self.chosen(&data.temperatures).into_iter().map(|index| data.temperatures[index]).collect_vec();
        if used.is_empty() {
            let cause = "`exclude` leaves no temperature of the data to train on";
            return Err(Problem::new("exclude", cause, "narrow the interval, or add temperatures outside it"));
        }
        let mut trained_on = vec![TrainingData { source: data.source.clone(), temperatures: used.as_slice().into() }];
        let mut temperatures = Temperatures(used);
        if let Some(parent) = parent {
            self.check_parent(architecture, data.size, parent)?;
            temperatures.0.extend(parent.temperatures.iter());
            trained_on.extend(parent.lineage.trained_on.iter().cloned());
        }
        temperatures.sort();
        Ok(Manifest {
            system: data.system.clone(),
            size: data.size,
            temperatures: temperatures.0.into(),
            density: matches!(architecture, Architecture::Autoregressive(_)),
            lineage: Lineage { exclude: self.exclude.map(|interval| interval.0), trained_on },
            model: Some(ModelIdentity { name: self.model_name(), architecture: serde_json::json!(architecture) }),
            ..Manifest::default()
        })
    }

    fn check_parent(&self, architecture: &Architecture, size: usize, parent: &Manifest) -> Result<(), Problem> {
        let refuse = |cause: String, advice: &str| Err(Problem::new("inputs.start", cause, advice));
        if size != parent.size {
            let cause = format!("the start model is for L = {}, but the data have L = {size}", parent.size);
            return refuse(cause, "use one size for both");
        }
        if let Some(conflict) = Architecture::of(parent).and_then(|parent| architecture.conflict_with(&parent)) {
            let cause = format!("the start model has other networks: {conflict}");
            return refuse(cause, "give both stages the same `model`, widths and switches");
        }
        if let Some(seen) = parent.temperatures.iter().find(|&&temperature| self.excludes(temperature)) {
            let cause = format!(
                "the start model was trained at T = {seen}, inside `exclude`, so this model would not be limited"
            );
            return refuse(cause, "start from a model that left the interval out, or remove `exclude`");
        }
        Ok(())
    }

    fn model_name(&self) -> String {
        crate::text::label(&serde_json::json!(self.model))
    }
}

fn losses_description() -> TableDescription {
    let each_loss = Plot { mark: Mark::Band, ..Plot::new(Column::new("step", "step"), Column::new("", "loss")) };
    TableDescription {
        file: LOSSES.into(),
        title: "Training losses".into(),
        caption: "Means over runs of steps; bands are one standard error over seeds.".into(),
        rank: 80,
        other_columns: Some(each_loss),
        ..TableDescription::default()
    }
}

impl Stage for Train {
    fn about() -> About {
        About {
            name: "train".into(),
            version: 2,
            description: "Trains a generative model, conditioned on the temperature".into(),
            inputs: vec![
                Port::one("data", Sort::Configurations),
                Port { optional: true, ..Port::one("start", Sort::Model) },
            ],
            files: "model.safetensors, model.json, losses.csv".into(),
            results: Results::of_table(losses_description()),
            capabilities: Capabilities::NETWORK,
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        let data = surroundings.manifest("data");
        outlook::refuse_weights(data, "train", "data")?;
        // A plugin's lattice size is not known before it has run, and so neither are the default steps.
        let (size, given_steps) = (data.map_or(16, |data| data.size), self.steps);
        let (architecture, schedule) = self.complete(size);
        if data.is_none() {
            self.steps = given_steps;
        }
        let manifest =
            data.map(|data| self.manifest(&architecture, data, surroundings.manifest("start"))).transpose()?;
        let (unused, sites) = match architecture {
            Architecture::Gan(_) => (vec!["latent"], size.pow(2)),
            Architecture::Vae(_) => (GAN_ONLY.to_vec(), size.pow(2) / 2),
            Architecture::Autoregressive(_) => ([&GAN_ONLY[..], &["latent"]].concat(), size.pow(2).min(256)),
        };
        let work = 1.1e-6 * (schedule.steps * schedule.batch) as f64 * sites as f64;
        Ok(Outlook {
            provides: vec![Sort::Model, Sort::Table],
            manifest: manifest.map(Arc::new),
            unused: unused.into_iter().map(str::to_owned).collect(),
            work,
            ..Outlook::default()
        })
    }

    fn run(&self, job: &Job) -> Result<()> {
        let (manifest, samples) = (job.manifest()?, Weighted::open(job.input("data")?)?);
        let (size, chosen) = (manifest.size, self.chosen(&samples.data.temperatures));
        if equilibrium::is_claimed(job.input("data")?.manifest()?.as_ref()) {
            let counter = Counter::new(job, chosen.len() * samples.data.samples());
            for &index in &chosen {
                equilibrium::verify(&samples.survey(index, &counter)?, "training data")?;
            }
        }
        let (architecture, schedule) = self.clone().complete(size);
        let parent = job.inputs("start").first();
        let start = parent.map(|parent| Model::read(&parent.files)).transpose()?;
        let steps = schedule.steps + start.as_ref().map_or(0, |start| start.card.steps);

        let first = || Checkpoint::first(&architecture, size, self.seed, start.map(|start| start.weights));
        let from = job.load_checkpoint().unwrap_or_else(first);
        let dataset = Dataset::read(&samples.data, &chosen)?;
        let parents_marks = parent.map(|parent| Marks::of_training(&parent.files)).transpose()?;
        Marks::joined([dataset.marks()].into_iter().chain(parents_marks)).write_as_training(job.folder())?;
        let supervisor = Watch { job, steps: schedule.steps };
        let (weights, losses) = models::train(&architecture, dataset, schedule, from, job.order.device, &supervisor)?;

        let (temperatures, exclude) = (manifest.temperatures.to_vec(), manifest.lineage.exclude);
        let card = Card { model: self.model_name(), size, architecture, steps, temperatures, exclude };
        Model { card, weights }.write(job.folder())?;
        losses.write(&job.folder().join(LOSSES))
    }
}

struct Watch<'a> {
    job: &'a Job<'a>,
    steps: usize,
}

impl Supervisor for Watch<'_> {
    fn stepped(&self, step: usize) -> bool {
        self.job.progress(step, self.steps);
        self.job.checkpoint_due()
    }

    fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.job.save_checkpoint(checkpoint)
    }
}
