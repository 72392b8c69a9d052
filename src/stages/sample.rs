//! `sample`: configurations from a trained model.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::model::Models;
use super::temperatures::Temperatures;
use super::{outlook, whole};
use crate::formats::Manifest;
use crate::models::{cost_factor, gains_from_gpu};
use crate::stage::{
    About, Capabilities, Contents, Job, Kind, Outlook, Params, Port, Problem, Sort, Surroundings, parameters,
};
use crate::system::SIZES;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Wanted {
    /// A number, a range {from, to, count} or a list of these; the model need not have seen them.
    temperatures: Temperatures,
    /// Samples at each temperature.
    #[serde(default = "whole::<500>")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    samples: usize,
    /// The side L of the lattice, for an autoregressive model. By default, the largest that the model was trained at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = *SIZES.start(), max = *SIZES.end()))]
    size: Option<usize>,
    /// Each temperature draws from this and T.
    #[serde(default)]
    seed: u64,
    /// The model plugins whose code is in the job's key. No other may draw its samples.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    plugins: Vec<String>,
}

pub struct Sample {
    about: About,
    models: Models,
    schema: OnceLock<Value>,
}

impl Sample {
    pub fn new(models: Models) -> Self {
        let about = About {
            name: "sample".into(),
            version: 3,
            description: "Draws configurations from a trained model".into(),
            inputs: vec![Port::one("model", Sort::Model)],
            files: "configurations; log_density.npy where the model has a density".into(),
            capabilities: Capabilities::NETWORK,
            ..About::default()
        };
        Self { about, models, schema: OnceLock::new() }
    }

    fn checked(&self, params: Params, surroundings: &Surroundings) -> Result<(Wanted, Outlook), Problem> {
        let mut wanted: Wanted = parameters::parse(params, self.schema())?;
        wanted.temperatures.sort();
        let model = surroundings.manifest("model");
        if let Some(model) = model
            && let Some(identity) = &model.model
            && self.models.get(&identity.name).is_ok_and(|model| !model.serves_any_size())
        {
            outlook::refuse_other_size(wanted.size, model)?;
        }
        let manifest = model.map(|model| Manifest {
            size: wanted.size.unwrap_or(model.size),
            temperatures: wanted.temperatures.0.as_slice().into(),
            samples: wanted.samples,
            model: None,
            ..model.clone()
        });
        let factor = model.and_then(|model| model.model.as_ref()).map_or(1.0, |own| cost_factor(&own.architecture));
        let mut outlook = outlook::storing(manifest, 5e-7 * factor);
        // A narrow GAN's or VAE's samples cost so little that finishing and writing them would keep a card waiting.
        let is_costly = model.is_some_and(|model| model.density) || factor >= 4.0;
        outlook.too_small_for_gpu = !(is_costly && gains_from_gpu(outlook.work, 1));

        // After a `pick` among several models, the job must be ready for any of them.
        let mut capabilities = Vec::new();
        for name in surroundings.inputs.get("model").into_iter().flatten().flat_map(|model| &model.possible_models) {
            let needs = self.models.get(name)?.sampling_outlook()?;
            wanted.plugins.extend((!needs.outside.is_empty()).then(|| name.clone()));
            outlook.outside.extend(needs.outside);
            outlook.fingerprint = outlook.fingerprint.into_iter().chain(needs.fingerprint).reduce(|a, b| a + &b);
            capabilities.push(needs.capabilities);
        }
        outlook.capabilities = capabilities.into_iter().all_equal_value().ok().flatten();
        Ok((wanted, outlook))
    }
}

impl Kind for Sample {
    fn about(&self) -> &About {
        &self.about
    }

    fn schema(&self) -> &Value {
        self.schema.get_or_init(parameters::schema_of::<Wanted>)
    }

    fn check(&self, params: Params, surroundings: &Surroundings) -> Result<(Params, Outlook), Problem> {
        let (wanted, outlook) = self.checked(params, surroundings)?;
        Ok((parameters::canonical(&wanted), outlook))
    }

    fn contents(&self, params: &Value, _: &Outlook) -> Option<Contents> {
        // Only a model plugin can write a table beside its samples.
        params.get("plugins").is_none().then(Contents::default)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let (wanted, outlook) =
            job.check_again(&self.about, |surroundings| self.checked(job.params(), surroundings))?;
        let identity = job.input("model")?.manifest()?.and_then(|manifest| manifest.model);
        let name = identity.context("the input is not a model that `train` has made")?.name;
        let model = self.models.get(&name)?;
        ensure!(
            wanted.plugins.contains(&name) || !model.is_plugin(),
            "the model `{name}` came through another plugin; sample it straight from `train` or `pick`"
        );
        model.sample(job, wanted.seed)?;
        job.store_manifest(&outlook)
    }
}
