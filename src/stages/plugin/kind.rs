//! A plugin with one command, as a stage kind.

use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use super::Plugin;
use super::inputs::LaidOut;
use super::launch::Launch;
use super::outputs::{Shape, verify_configurations};
use crate::formats::files::files_under;
use crate::formats::{ANGLES, Configurations, Lineage, MANIFEST, Manifest, Source};
use crate::stage::{About, Job, Kind, Outlook, Params, Port, Problem, Sort, Surroundings};
use crate::stages::outlook;

pub struct PluginKind {
    about: About,
    plugin: Plugin,
    /// What the experiment's values are first held to. It lets null and ranges through, which `check` then settles.
    schema: Value,
}

/// What a job's inputs and the declaration say of the configurations that it may leave.
struct Expected {
    shape: Option<Shape>,
    /// The manifest of the first input that has one, with the lineage of all.
    inherited: Option<Manifest>,
}

impl PluginKind {
    pub(super) fn new(plugin: Plugin) -> Self {
        let declaration = &plugin.declaration;
        let files = declaration.outputs.as_ref().map(|outputs| {
            let configurations = outputs.provides().contains(&Sort::Configurations).then_some("configurations");
            configurations.into_iter().chain(outputs.files.iter().map(String::as_str)).join(", ")
        });
        let about = About {
            name: plugin.name.clone(),
            version: 1,
            description: declaration.description.trim().to_owned(),
            inputs: declaration.inputs.iter().flatten().map(|(name, &sort)| Port::many(name, sort)).collect(),
            files: files.filter(|files| !files.is_empty()).unwrap_or_else(|| "whatever its command leaves".to_owned()),
            capabilities: plugin.capabilities(),
            ..About::default()
        };
        let mut schema = plugin.schema.clone();
        for property in schema["properties"].as_object_mut().into_iter().flat_map(Params::values_mut) {
            match property.as_object_mut().and_then(|property| property.shift_remove("type")) {
                Some(sort) if sort != "array" && sort != "object" => property["type"] = json!([sort, "null"]),
                _ => {}
            }
        }
        Self { about, plugin, schema }
    }

    fn checked(&self, params: &Params, surroundings: &Surroundings) -> Result<(Expected, Outlook), Problem> {
        let outputs = self.plugin.declaration.outputs.as_ref();
        // What an undeclared plugin leaves is only known once it has run; its readers check it then.
        let provides =
            outputs.map_or(vec![Sort::Configurations, Sort::Model, Sort::Table], |outputs| outputs.provides());
        let shape = outputs.map(|outputs| outputs.shape(params)).transpose()?.flatten();

        let ports = self.about.inputs.iter().filter(|port| matches!(port.sort, Sort::Configurations | Sort::Model));
        let inputs = ports.flat_map(|port| surroundings.inputs.get(port.name.as_str())).flatten().collect_vec();
        let known = inputs.iter().filter_map(|input| input.manifest.as_deref()).collect_vec();
        let inherits_system =
            provides.contains(&Sort::Configurations) && shape.as_ref().is_none_or(|shape| shape.system.is_none());
        if let Some(other) = known.iter().find(|other| inherits_system && other.system != known[0].system) {
            let cause = format!("its inputs are of different systems, {} and {}", known[0].system, other.system);
            return Err(Problem::new(
                "inputs",
                cause,
                "give all one `system`, or declare `outputs` in its plugin.yaml",
            ));
        }
        let inherited =
            known.first().map(|&first| Manifest { lineage: Lineage::after(known.iter().copied()), ..first.clone() });
        let manifest =
            shape.as_ref().filter(|_| known.len() == inputs.len()).and_then(|shape| shape.manifest(inherited.as_ref()));
        let Outlook { manifest, bytes, .. } = outlook::storing(manifest, 0.0);
        Ok((Expected { shape, inherited }, Outlook { provides, manifest, bytes, ..self.plugin.outlook(&[])? }))
    }

    /// Configurations of a shape that nobody declared still have their system, and the lineage of their inputs.
    fn carry_on(job: &Job, Expected { shape, inherited }: Expected) -> Result<()> {
        let (inherited, files) = (inherited.unwrap_or_default(), files_under(job.folder())?);
        if !files.contains_key(ANGLES) {
            return Self::carry_on_model(job, Manifest::stored(&files).ok().flatten(), inherited.lineage);
        }
        let written = files.contains_key(MANIFEST).then(|| Configurations::open(&files).ok()).flatten();
        let system =
            shape.and_then(|shape| shape.system).or(written.map(|data| data.system)).unwrap_or(inherited.system);
        let carried = Manifest { system, lineage: inherited.lineage, source: Source::Derived, ..Manifest::default() };
        let has_lineage = !carried.lineage.trained_on.is_empty() || !carried.lineage.made_from.is_empty();
        let has_news = has_lineage || !carried.system.is_plain_xy() || files.contains_key(MANIFEST);
        // Files that are no configurations are left to whoever reads them.
        match carried.shown_by(&files).ok().filter(|_| has_news) {
            Some(manifest) => store_own_manifest(job, Arc::new(manifest)),
            None => Ok(()),
        }
    }

    /// A model that the plugin hands on, whole or changed, has seen all that its inputs have.
    fn carry_on_model(job: &Job, left: Option<Manifest>, inherited: Lineage) -> Result<()> {
        let Some(mut manifest) = left.filter(|manifest| manifest.model.is_some()) else { return Ok(()) };
        let news =
            inherited.trained_on.into_iter().filter(|data| !manifest.lineage.trained_on.contains(data)).collect_vec();
        manifest.lineage.trained_on.extend(news);
        job.pass_on_marks()?;
        manifest.write(job.folder())
    }
}

/// Replaces the manifest that the plugin may have copied or linked from an input, which describes other samples.
fn store_own_manifest(job: &Job, manifest: Arc<Manifest>) -> Result<()> {
    job.store_manifest(&Outlook {
        provides: vec![Sort::Configurations],
        manifest: Some(manifest),
        ..Outlook::default()
    })
}

impl Kind for PluginKind {
    fn about(&self) -> &About {
        &self.about
    }

    fn schema(&self) -> &Value {
        &self.schema
    }

    fn check(&self, given: Params, surroundings: &Surroundings) -> Result<(Params, Outlook), Problem> {
        let params = self.plugin.complete(given)?;
        let (_, outlook) = self.checked(&params, surroundings)?;
        Ok((params, outlook))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let (plugin, declaration, params) = (&self.plugin, &self.plugin.declaration, &job.params());
        plugin.skip_fingerprint();
        let (expected, outlook) = job.check_again(&self.about, |surroundings| self.checked(params, surroundings))?;
        let mut inputs = LaidOut::new(job, declaration.modifies_inputs == Some(false));
        for (name, input) in &job.order.inputs {
            inputs.add(name, input)?;
        }
        let extra = expected.inherited.as_ref().map_or(json!({}), |manifest| json!({"system": manifest.system}));
        let words = declaration.command.as_deref().unwrap_or_default();
        Launch { plugin, job, words, without: &[], params, inputs, extra }.run()?;

        for name in declaration.outputs.iter().flat_map(|outputs| &outputs.files) {
            ensure!(
                job.folder().join(name).exists(),
                "the plugin left no {name}, although its plugin.yaml declares it"
            );
        }
        match outlook.manifest {
            Some(manifest) => verify_configurations(job, &manifest).and_then(|()| store_own_manifest(job, manifest)),
            None => Self::carry_on(job, expected),
        }
    }
}
