//! `train`: a generative model, from configurations at all temperatures or with an interval left out, or from
//! the energy alone.
//!
//! What holds for every model is here: the excluded interval, the lineage, the guards on the data.

pub mod lineage;
mod schema;
mod scope;
pub mod validation;
pub mod watch;

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::counter::Counter;
use super::metrics::Yardstick;
use super::model::{Lesson, Model, Models, OpenedInput, PlannedInput};
use super::survey::Weighted;
use super::temperatures::Interval;
use super::{equilibrium, outlook};
use crate::figures::{Column, Mark, Plot, Results, TableDescription};
use crate::formats::ModelIdentity;
use crate::formats::marks::{Fingerprint, Marks};
use crate::stage::{
    About, Artifact, Capabilities, Job, Kind, Outlook, Params, Port, Problem, Sort, Surroundings, parameters,
};
use lineage::Exclusion;
use scope::Scope;

pub const LOSSES: &str = "losses.csv";

/// The parameters that `train` keeps for itself.
pub const OWN_PARAMETERS: [&str; 3] = ["model", "exclude", "seed"];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Shared {
    /// `implicit-gan` and `c-gan` are presets of one GAN; `autoregressive` has a density, so `correct` can make it exact, and it needs no data. A model plugin goes by its folder's name.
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
    /// What it learns from the energy, if it has no data.
    scope: Option<Scope>,
    /// Those that were given, but that this model has no use for.
    unused: Params,
}

impl Train {
    pub fn new(models: Models) -> Self {
        let optional = |name, sort| Port { optional: true, ..Port::one(name, sort) };
        let about = About {
            name: "train".into(),
            version: 3,
            description:
                "Trains a generative model, conditioned on the temperature, from data or from the energy alone".into(),
            inputs: vec![
                optional("data", Sort::Configurations),
                optional("start", Sort::Model),
                optional("validation", Sort::Configurations),
            ],
            files: "model.safetensors, model.json, losses.csv; validation.csv and summary.json with `validation`"
                .into(),
            results: Results {
                summary: validation::summary(),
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
        let (mut own, mut unused): (Params, Params) =
            others.into_iter().partition(|(name, _)| model.schema()["properties"].get(name).is_some());
        // Null asks a built-in model for its default. A plugin is handed it, except in `steps` and the like, so
        // that one stage can sweep over both.
        own.retain(|name, value| !value.is_null() || (model.is_plugin() && !self.models.is_common_parameter(name)));
        if !model.is_plugin() {
            parameters::conform(&mut own, model.schema())?;
        }

        let has_data = surroundings.inputs.get("data").is_some_and(|jobs| !jobs.is_empty());
        let scope = scope_unless_data(has_data, Scope::take_from(&mut unused), model)?;
        let domain = scope.as_ref().map(|scope| scope.domain(shared.exclude)).transpose()?;
        let data = surroundings.manifest("data");
        outlook::refuse_weights(data, "train", "data")?;
        let design = model.design(own, domain.as_ref().map_or(PlannedInput::Data(data), PlannedInput::Energy))?;
        let after_data = data.map(|data| Exclusion(shared.exclude).manifest_after(data)).transpose()?;
        let mut manifest = after_data.or(domain.as_ref().map(scope::manifest));
        if let Some(own) = &mut manifest {
            own.density = design.density;
            own.lineage.exclude = shared.exclude.map(|interval| interval.0);
            own.model = Some(ModelIdentity { name: shared.model.clone(), architecture: design.architecture });
            if let Some(parent) = surroundings.manifest("start") {
                lineage::inherit(model, own, parent)?;
            }
            if let Some(held_out) = surroundings.manifest("validation") {
                validation::check(held_out, own, model)?;
            }
        }
        let outlook = Outlook {
            provides: vec![Sort::Model, Sort::Table],
            manifest: manifest.map(Arc::new),
            possible_models: vec![shared.model.clone()],
            unused: unused.keys().cloned().collect(),
            ..design.outlook
        };
        Ok((Checked { shared, model, params: design.params, scope, unused }, outlook))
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
        let params = [
            parameters::canonical(&checked.shared),
            parameters::canonical(&checked.scope),
            checked.params,
            checked.unused,
        ];
        Ok((params.into_iter().flatten().collect(), outlook))
    }

    fn run(&self, job: &Job) -> Result<()> {
        self.models.all().for_each(Model::about_to_run);
        let (Checked { shared, model, params, scope, .. }, outlook) =
            job.check_again(&self.about, |surroundings| self.checked(job.params(), surroundings))?;
        let (exclusion, counter) = (Exclusion(shared.exclude), Counter::unseen(job));
        let input = match scope {
            Some(scope) => OpenedInput::Energy(scope.domain(shared.exclude)?),
            None => open_data(job, exclusion, &counter)?,
        };
        let marks = training_marks(job, &input)?;
        let held_out = job.inputs("validation").first();
        let yardstick = held_out.map(|set| Yardstick::measure(set, "validation samples", &counter)).transpose()?;
        ensure!(!yardstick.as_ref().is_some_and(|set| set.marks.meets(&marks)), validation::repeats_training_data());

        let validation = held_out.map(Artifact::manifest).transpose()?.flatten();
        if validation.is_some_and(|set| set.temperatures.iter().any(|&temperature| exclusion.contains(temperature))) {
            job.remark(match model.is_plugin() {
                true => "the plugin was not handed the validation samples inside `exclude`",
                false => {
                    "its validation scores include T inside `exclude`; a model chosen by them has used that interval"
                }
            })?;
        }

        model.train(job, &Lesson { params: &params, seed: shared.seed, input, validation: yardstick.as_ref() })?;
        marks.write_as_training(job.folder())?;
        job.store_manifest(&outlook)
    }
}

/// What the model is to learn from the energy, or none if it has data.
fn scope_unless_data(has_data: bool, given: Params, model: &dyn Model) -> Result<Option<Scope>, Problem> {
    if has_data {
        let Some(name) = given.keys().next() else { return Ok(None) };
        let cause = format!("`{name}` is for training without `data`, which bring their own");
        return Err(Problem::new(
            name,
            cause,
            format!("remove `{name}`, or remove `data` to learn from the energy alone"),
        ));
    }
    if !model.learns_from_energy() {
        let advice = "add `inputs: {data: STAGE}`, with a stage that gives configurations; \
                      only `model: autoregressive` learns from the energy alone";
        return Err(Problem::new("inputs", format!("`train` needs the input `data` for `{}`", model.name()), advice));
    }
    Scope::parse(given).map(Some)
}

/// The job's data, once they have shown to be at the temperatures that they claim.
fn open_data(job: &Job, exclusion: Exclusion, counter: &Counter) -> Result<OpenedInput> {
    let samples = Weighted::open(job.input("data")?)?;
    let allowed = exclusion.allowed(&samples.data.temperatures);
    if equilibrium::is_claimed(job.input("data")?.manifest()?.as_ref()) {
        for &index in &allowed {
            equilibrium::verify(&samples.survey(index, counter)?, "training data")?;
        }
    }
    Ok(OpenedInput::Data { data: samples.data, allowed })
}

/// The marks of all samples that the model learns from, and that its start or the model behind its data did.
fn training_marks(job: &Job, input: &OpenedInput) -> Result<Marks> {
    let mut sets = Vec::new();
    if let OpenedInput::Data { data, allowed } = input {
        let at_one_temperature = |&index: &usize| {
            let mut fingerprints = Vec::new();
            for stretch in data.stretches() {
                job.continue_or_stop()?;
                fingerprints.extend(data.read(index, stretch)?.chunks(data.size().pow(2)).map(Fingerprint::of));
            }
            Ok(Marks::of(fingerprints))
        };
        sets = allowed.par_iter().map(at_one_temperature).collect::<Result<_>>()?;
    }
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
        caption: "Means over runs of steps.".into(),
        rank: 80,
        other_columns: Some(each_loss),
        ..TableDescription::default()
    }
}
