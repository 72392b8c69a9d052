//! What a plugin says that it leaves, and the check that it did.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::formats::files::files_under;
use crate::formats::{ANGLES, Configurations, LOG_DENSITY, LOG_WEIGHT, Manifest, TEMPERATURES, npy, position_of};
use crate::source::Fault;
use crate::stage::{Job, Params, Problem, Sort, parameters};
use crate::stages::temperatures::Temperatures;
use crate::system::System;
use crate::text;

/// Angles need not be wrapped, but no sampler strays by sixteen turns.
const LARGEST_ANGLE: f32 = 100.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outputs {
    /// Files that must be there. A CSV file among them makes the result a table.
    #[serde(default)]
    pub files: Vec<String>,
    /// The fields of [`Shape`], each a value or `$parameter`.
    configurations: Option<Params>,
    /// Whether later stages may take the result for a model.
    #[serde(default)]
    model: bool,
}

/// Declared configurations. What is left out is that of the plugin's inputs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub system: Option<System>,
    size: Option<usize>,
    temperatures: Option<Temperatures>,
    samples: Option<usize>,
    #[serde(default)]
    density: bool,
    #[serde(default)]
    weights: bool,
}

fn parameter_named_by(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix('$')
}

impl Outputs {
    pub(super) fn check_references(&self, params: &Params) -> Result<(), Fault> {
        for (field, value) in self.configurations.iter().flatten() {
            if let Some(name) = parameter_named_by(value).filter(|name| !params.contains_key(*name)) {
                let cause = format!("`${name}` is none of the plugin's parameters");
                return Err(Fault::at(
                    &["outputs", "configurations", field],
                    cause,
                    text::suggest(name, params.keys()),
                ));
            }
        }
        Ok(())
    }

    pub fn provides(&self) -> Vec<Sort> {
        let has_table = self.files.iter().any(|name| name.ends_with(".csv"));
        let sorts = [
            (self.configurations.is_some(), Sort::Configurations),
            (self.model, Sort::Model),
            (has_table, Sort::Table),
        ];
        sorts.into_iter().filter_map(|(is_declared, sort)| is_declared.then_some(sort)).collect()
    }

    /// The declared configurations of a job with these parameters.
    pub fn shape(&self, params: &Params) -> Result<Option<Shape>, Problem> {
        let Some(mut fields) = self.configurations.clone() else { return Ok(None) };
        for value in fields.values_mut() {
            if let Some(name) = parameter_named_by(value) {
                *value = params[name].clone();
            }
        }
        let advice = "`outputs.configurations` in its plugin.yaml has `system`, `size`, `temperatures`, `samples`, `density` and `weights`";
        let shape = parameters::parse(fields, &Value::Null);
        shape
            .map(Some)
            .map_err(|problem| Problem::new("kind", format!("the plugin's declared {}", problem.cause), advice))
    }
}

impl Shape {
    /// The manifest of the configurations, if the declaration and that of the inputs say all of it.
    pub fn manifest(&self, inherited: Option<&Manifest>) -> Option<Manifest> {
        let like = inherited.filter(|manifest| manifest.samples > 0);
        let temperatures = self.temperatures.as_ref().map(|temperatures| temperatures.0.as_slice().into());
        Some(Manifest {
            system: self.system.clone().or(inherited.map(|manifest| manifest.system.clone())).unwrap_or_default(),
            size: self.size.or(inherited.map(|manifest| manifest.size))?,
            temperatures: temperatures.or(like.map(|manifest| manifest.temperatures.clone()))?,
            samples: self.samples.or(like.map(|manifest| manifest.samples))?,
            density: self.density,
            weights: self.weights,
            lineage: inherited.map(|manifest| manifest.lineage.clone()).unwrap_or_default(),
            ..Manifest::default()
        })
    }
}

/// Fails unless the job's folder holds the configurations that `expected` describes. It writes their temperatures.
pub fn verify_configurations(job: &Job, expected: &Manifest) -> Result<()> {
    let Manifest { size, temperatures, samples, .. } = expected;
    let (path, shape) = (|name: &str| job.folder().join(name), [temperatures.len(), *samples, *size, *size]);
    let wanted = format!("float32 radians of the shape {shape:?}, which is [temperatures, samples, size, size]");
    let mut file =
        fs::File::open(path(ANGLES)).with_context(|| format!("the plugin left no {ANGLES}; expected {wanted}"))?;
    let header =
        npy::header(&mut file).with_context(|| format!("cannot read the plugin's {ANGLES}; expected {wanted}"))?;
    let found = npy::shape_of(&header);
    ensure!(found == shape, "the plugin's {ANGLES} has the shape {found:?}; expected {wanted}");

    if path(TEMPERATURES).exists() {
        let stated =
            npy::read(&path(TEMPERATURES), &shape[..1]).with_context(|| format!("cannot read {TEMPERATURES}"))?;
        // Single precision is near enough.
        let agrees =
            |(stated, asked): (&f64, &f64)| position_of(*stated, &[*asked, f64::from(*asked as f32)]).is_some();
        ensure!(
            stated.iter().zip(temperatures.iter()).all(agrees),
            "the plugin's {TEMPERATURES} holds {stated:?}; expected {temperatures:?}"
        );
        fs::remove_file(path(TEMPERATURES))?;
    }
    npy::write(&path(TEMPERATURES), &shape[..1], temperatures)?;

    let mut data = Configurations::open(&files_under(job.folder())?).with_context(|| format!("expected {wanted}"))?;
    // Their manifest is not written yet.
    data.system = expected.system.clone();
    for (index, stretch) in
        (0..temperatures.len()).flat_map(|index| data.stretches().map(move |stretch| (index, stretch)))
    {
        job.continue_or_stop()?;
        let angles = data.read(index, stretch).context("expected finite angles of its system from the plugin")?;
        let largest = angles.iter().fold(0.0f32, |most, angle| most.max(angle.abs()));
        ensure!(largest < LARGEST_ANGLE, "the plugin's {ANGLES} holds {largest}, as if in degrees; expected {wanted}");
    }
    for (name, is_declared) in [(LOG_DENSITY, expected.density), (LOG_WEIGHT, expected.weights)] {
        let wanted = || format!("expected a finite number for each sample, of the shape {:?}", &shape[..2]);
        match data.per_sample(name).with_context(wanted)? {
            None => {
                ensure!(!is_declared, "the plugin left no {name}, although its plugin.yaml declares one; {}", wanted())
            }
            Some(_) if name == LOG_WEIGHT && !is_declared => {
                bail!(
                    "the plugin left {name}, which would weigh its samples, although its plugin.yaml declares no weights"
                )
            }
            // A weight may be zero, but not the density of a sample that was drawn.
            Some(values) => ensure!(
                name == LOG_WEIGHT || values.iter().all(|value| value.is_finite()),
                "{name} holds -inf; {}",
                wanted()
            ),
        }
    }
    Ok(())
}
