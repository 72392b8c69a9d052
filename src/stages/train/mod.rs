//! `train`: a generative model, from configurations at all temperatures or with an interval left out.
//!
//! What holds for every model is here: the excluded interval, the lineage, the guards on the data.

mod schema;
pub mod validation;

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::counter::Counter;
use super::metrics::{Yardstick, headline_scores};
use super::model::{Design, Lesson, Model, Models};
use super::survey::Weighted;
use super::temperatures::{Interval, Temperatures};
use super::{equilibrium, outlook};
use crate::figures::{Column, Mark, Plot, Results, TableDescription};
use crate::formats::marks::{Fingerprint, Marks};
use crate::formats::{Configurations, Lineage, Manifest, ModelIdentity, TrainingData};
use crate::stage::{
    About, Artifact, Capabilities, Job, Kind, Outlook, Params, Port, Problem, Sort, Surroundings, parameters,
};

pub const LOSSES: &str = "losses.csv";

/// The parameters that `train` keeps for itself.
pub const OWN_PARAMETERS: [&str; 3] = ["model", "exclude", "seed"];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Shared {
    /// `implicit-gan` and `c-gan` are presets of one GAN; `autoregressive` has a density, so `correct` can make it exact. A model plugin goes by its folder's name.
    model: String,
    /// An open interval [low, high] of temperatures that training never sees, or null.
    exclude: Option<Interval>,
    /// Training draws from this alone, so an ablation compares like with like.
    seed: u64,
}

impl Default for Shared {
    fn default() -> Self {
        Self { model: crate::models::IMPLICIT_GAN.name.to_owned(), exclude: None, seed: 0 }
    }
}

impl Shared {
    fn excludes(&self, temperature: f64) -> bool {
        self.exclude.is_some_and(|interval| interval.contains(temperature))
    }

    /// The places of the temperatures that it trains at.
    fn allowed(&self, temperatures: &[f64]) -> Vec<usize> {
        temperatures.iter().positions(|&temperature| !self.excludes(temperature)).collect()
    }

    /// What the model will be, and what it will have seen of these data.
    fn manifest(&self, design: &Design, data: &Manifest) -> Result<Manifest, Problem> {
        let mut used = Temperatures(data.temperatures.iter().copied().filter(|&one| !self.excludes(one)).collect());
        if used.0.is_empty() {
            let cause = "`exclude` leaves no temperature of the data to train on";
            return Err(Problem::new("exclude", cause, "narrow the interval, or add temperatures outside it"));
        }
        let teachers_data = &data.lineage.trained_on;
        if let Some(seen) = teachers_data.iter().flat_map(|data| &*data.temperatures).find(|&&one| self.excludes(one)) {
            let cause = format!(
                "the data come from a model that was trained at T = {seen}, inside `exclude`, so this model would not be limited"
            );
            return Err(Problem::new("inputs.data", cause, "give that model the same `exclude`, or remove this one"));
        }
        let allowed_part = |origin: TrainingData| TrainingData {
            temperatures: origin.temperatures.iter().copied().filter(|&one| !self.excludes(one)).collect(),
            ..origin
        };
        let trained_on = data.origins().map(allowed_part).chain(teachers_data.iter().cloned()).collect();
        used.sort();
        Ok(Manifest {
            system: data.system.clone(),
            size: data.size,
            temperatures: used.0.into(),
            density: design.density,
            lineage: Lineage { exclude: self.exclude.map(|interval| interval.0), trained_on, made_from: Vec::new() },
            model: Some(ModelIdentity { name: self.model.clone(), architecture: design.architecture.clone() }),
            ..Manifest::default()
        })
    }

    /// Adds what the start model has seen, unless it cannot be this model's start.
    fn inherit(&self, model: &dyn Model, own: &mut Manifest, parent: &Manifest) -> Result<(), Problem> {
        let refuse = |cause: String, advice: &str| Err(Problem::new("inputs.start", cause, advice));
        if own.system != parent.system {
            return refuse(
                format!("the start model is for {}, but the data are of {}", parent.system, own.system),
                "use one system for both",
            );
        }
        if own.size != parent.size {
            let cause = format!("the start model is for L = {}, but the data have L = {}", parent.size, own.size);
            return refuse(cause, "use one size for both");
        }
        if let Some((ours, theirs)) = own.model.as_ref().zip(parent.model.as_ref())
            && let Some(conflict) = model.conflict(&ours.architecture, &theirs.architecture)
        {
            let cause = format!("the start model has other networks: {conflict}");
            return refuse(cause, "give both stages the same `model`, widths and switches");
        }
        if let Some(seen) = parent.temperatures.iter().find(|&&temperature| self.excludes(temperature)) {
            let cause = format!(
                "the start model was trained at T = {seen}, inside `exclude`, so this model would not be limited"
            );
            return refuse(cause, "start from a model that left the interval out, or remove `exclude`");
        }
        let mut temperatures = Temperatures([&own.temperatures[..], &parent.temperatures].concat());
        temperatures.sort();
        own.temperatures = temperatures.0.into();
        own.lineage.trained_on.extend(parent.lineage.trained_on.iter().cloned());
        Ok(())
    }
}

pub struct Train {
    about: About,
    models: Models,
    schema: OnceLock<Value>,
}

/// One job of `train`, checked.
struct Checked<'a> {
    shared: Shared,
    model: &'a dyn Model,
    /// The model's own parameters, complete.
    params: Params,
    /// Those that were given, but that this model has no use for.
    unused: Params,
}

impl Train {
    pub fn new(models: Models) -> Self {
        let optional = |name, sort| Port { optional: true, ..Port::one(name, sort) };
        let about = About {
            name: "train".into(),
            version: 2,
            description: "Trains a generative model, conditioned on the temperature".into(),
            inputs: vec![
                Port::one("data", Sort::Configurations),
                optional("start", Sort::Model),
                optional("validation", Sort::Configurations),
            ],
            files: "model.safetensors, model.json, losses.csv; validation.csv and summary.json with `validation`"
                .into(),
            results: Results {
                summary: headline_scores(),
                tables: vec![losses_description(), validation::description()],
            },
            capabilities: Capabilities::NETWORK,
        };
        Self { about, models, schema: OnceLock::new() }
    }

    fn checked(&self, given: Params, surroundings: &Surroundings) -> Result<(Checked<'_>, Outlook), Problem> {
        let (shared, others): (Params, Params) =
            given.into_iter().partition(|(name, _)| OWN_PARAMETERS.contains(&name.as_str()));
        let shared: Shared = parameters::parse(shared, self.schema())?;
        let model = self.models.get(&shared.model)?;
        let (mut own, unused): (Params, Params) =
            others.into_iter().partition(|(name, _)| model.schema()["properties"].get(name).is_some());
        // Null asks a built-in model for its default. A plugin is handed it, except in `steps` and the like, so
        // that one stage can sweep over both.
        own.retain(|name, value| !value.is_null() || (model.is_plugin() && !self.models.is_common_parameter(name)));
        if !model.is_plugin() {
            parameters::conform(&mut own, model.schema())?;
        }

        let data = surroundings.manifest("data");
        outlook::refuse_weights(data, "train", "data")?;
        let design = model.design(own, data)?;
        let mut manifest = data.map(|data| shared.manifest(&design, data)).transpose()?;
        if let Some((own, parent)) = manifest.as_mut().zip(surroundings.manifest("start")) {
            shared.inherit(model, own, parent)?;
        }
        if let Some((own, held_out)) = manifest.as_ref().zip(surroundings.manifest("validation")) {
            validation::check(held_out, own)?;
        }
        let outlook = Outlook {
            provides: vec![Sort::Model, Sort::Table],
            manifest: manifest.map(Arc::new),
            possible_models: vec![shared.model.clone()],
            unused: unused.keys().cloned().collect(),
            ..design.outlook
        };
        Ok((Checked { shared, model, params: design.params, unused }, outlook))
    }
}

impl Kind for Train {
    fn about(&self) -> &About {
        &self.about
    }

    fn schema(&self) -> &Value {
        self.schema.get_or_init(|| schema::with_models(parameters::schema_of::<Shared>(), &self.models))
    }

    fn check(&self, given: Params, surroundings: &Surroundings) -> Result<(Params, Outlook), Problem> {
        let (checked, outlook) = self.checked(given, surroundings)?;
        let params = parameters::canonical(&checked.shared).into_iter().chain(checked.params).chain(checked.unused);
        Ok((params.collect(), outlook))
    }

    fn run(&self, job: &Job) -> Result<()> {
        self.models.all().for_each(Model::about_to_run);
        let (Checked { shared, model, params, .. }, outlook) =
            job.check_again(&self.about, |surroundings| self.checked(job.params(), surroundings))?;
        let (data, counter) = (Weighted::open(job.input("data")?)?, Counter::unseen(job));
        let allowed = shared.allowed(&data.data.temperatures);
        if equilibrium::is_claimed(job.input("data")?.manifest()?.as_ref()) {
            for &index in &allowed {
                equilibrium::verify(&data.survey(index, &counter)?, "training data")?;
            }
        }
        let marks = training_marks(job, &data.data, &allowed)?;
        let held_out = job.inputs("validation").first();
        let yardstick = held_out.map(|set| Yardstick::measure(set, "validation samples", &counter)).transpose()?;
        ensure!(!yardstick.as_ref().is_some_and(|set| set.marks.meets(&marks)), validation::repeats_training_data());

        let validation = held_out.map(Artifact::manifest).transpose()?.flatten();
        if validation.is_some_and(|set| set.temperatures.iter().any(|&temperature| shared.excludes(temperature))) {
            job.remark(match model.is_plugin() {
                true => "the plugin was not handed the validation samples inside `exclude`",
                false => {
                    "its validation scores include T inside `exclude`; a model chosen by them has used that interval"
                }
            })?;
        }

        let lesson = Lesson {
            params: &params,
            seed: shared.seed,
            data: &data,
            allowed: &allowed,
            validation: yardstick.as_ref(),
        };
        model.train(job, &lesson)?;
        marks.write_as_training(job.folder())?;
        job.store_manifest(&outlook)
    }
}

/// The marks of all samples that the model learns from, and that its start or the model behind its data did.
fn training_marks(job: &Job, data: &Configurations, allowed: &[usize]) -> Result<Marks> {
    let at_one_temperature = |&index: &usize| {
        let mut fingerprints = Vec::new();
        for stretch in data.stretches() {
            job.continue_or_stop()?;
            fingerprints.extend(data.read(index, stretch)?.chunks(data.size().pow(2)).map(Fingerprint::of));
        }
        Ok(Marks::of(fingerprints))
    };
    let mut sets: Vec<Marks> = allowed.par_iter().map(at_one_temperature).collect::<Result<_>>()?;
    for parent in job.inputs("start").iter().chain(job.inputs("data")) {
        sets.push(Marks::of_training(&parent.files)?);
    }
    Ok(Marks::joined(sets))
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
