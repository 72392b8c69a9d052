//! A plugin with commands to train and to sample, as a model.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Plugin;
use super::declaration::ModelCommands;
use super::inputs::LaidOut;
use super::launch::Launch;
use super::outputs::verify_configurations;
use crate::formats::Manifest;
use crate::stage::{Artifact, Job, Outlook, Params, Problem};
use crate::stages::model::{Design, Lesson, Model, PlannedInput};
use crate::stages::train::lineage::Exclusion;

/// Nothing is known of how long a plugin trains, but it should start before the short jobs.
const GUESSED_SECONDS: f64 = 60.0;

pub struct PluginModel {
    pub(super) plugin: Plugin,
    pub(super) commands: ModelCommands,
}

impl PluginModel {
    fn inputs<'a>(&self, job: &'a Job) -> LaidOut<'a> {
        LaidOut::new(job, self.plugin.declaration.modifies_inputs != Some(true))
    }
}

impl Model for PluginModel {
    fn name(&self) -> &str {
        &self.plugin.name
    }

    fn schema(&self) -> &Value {
        &self.plugin.schema
    }

    fn is_plugin(&self) -> bool {
        true
    }

    fn about_to_run(&self) {
        self.plugin.skip_fingerprint();
    }

    fn design(&self, given: Params, input: PlannedInput) -> Result<Design, Problem> {
        let systems = &self.commands.systems;
        let is_served =
            |data: &&Manifest| systems.is_empty() || systems.iter().any(|name| json!(data.system)["model"] == *name);
        if let Some(data) = input.data().filter(|data| !is_served(data)) {
            let cause =
                format!("`{}` learns only {}, but the data are of {}", self.name(), systems.join(", "), data.system);
            return Err(Problem::new(
                "inputs.data",
                cause,
                "use another model, or add to `systems` in its plugin.yaml",
            ));
        }
        let params = self.plugin.complete(given)?;
        let outlook = Outlook { work: GUESSED_SECONDS, ..self.plugin.outlook(&self.commands.sample_only)? };
        let mut architecture = json!({"family": self.name(), "params": params});
        architecture.sort_all_objects();
        Ok(Design { params, architecture, density: self.commands.density, outlook })
    }

    /// Only the plugin knows which of its parameters shape its weights.
    fn conflict(&self, own: &Value, parent: &Value) -> Option<String> {
        (own["family"] != parent["family"]).then(|| format!("it is not a `{}`", self.name()))
    }

    fn train(&self, job: &Job, lesson: &Lesson) -> Result<()> {
        let (manifest, mut inputs) = (job.manifest()?, self.inputs(job));
        let allowed = |set: &Artifact| {
            anyhow::Ok(Exclusion::of(manifest).allowed(&set.manifest()?.unwrap_or_default().temperatures))
        };
        inputs.add_temperatures("data", job.input("data")?, &allowed(job.input("data")?)?)?;
        if let Some(start) = job.order.inputs.get("start") {
            inputs.add("start", start)?;
        }
        // A plugin may stop early or choose its checkpoint by these, so the excluded interval must not reach it here either.
        for held_out in job.inputs("validation") {
            let allowed = allowed(held_out)?;
            if !allowed.is_empty() {
                inputs.add_temperatures("validation", held_out, &allowed)?;
            }
        }
        let extra = json!({"seed": lesson.seed, "system": manifest.system, "size": manifest.size});
        let (words, without) = (&self.commands.train, &self.commands.sample_only);
        Launch { plugin: &self.plugin, job, words, without, params: lesson.params, inputs, extra }.run()?;
        ensure!(
            fs::read_dir(job.folder())?.next().is_some(),
            "the plugin's `train` left no file; expected its weights"
        );
        Ok(())
    }

    fn sampling_outlook(&self) -> Result<Outlook, Problem> {
        self.plugin.outlook(&[])
    }

    fn sample(&self, job: &Job, seed: u64) -> Result<()> {
        let (wanted, mut inputs) = (job.manifest()?, self.inputs(job));
        inputs.add("model", &job.order.inputs["model"])?;
        let trained = job.input("model")?.manifest()?.and_then(|manifest| manifest.model);
        let params = &trained.and_then(|model| model.architecture["params"].as_object().cloned()).unwrap_or_default();
        let Manifest { system, size, temperatures, samples, .. } = wanted;
        let extra =
            json!({"seed": seed, "system": system, "size": size, "temperatures": temperatures, "samples": samples});
        Launch { plugin: &self.plugin, job, words: &self.commands.sample, without: &[], params, inputs, extra }
            .run()?;
        verify_configurations(job, wanted)
    }
}
