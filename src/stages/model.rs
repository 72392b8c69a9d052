//! What `train` and `sample` need of a model, be it built in or a plugin.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::Value;

use crate::formats::{Configurations, Manifest};
use crate::models::Domain;
use crate::stage::{Job, Outlook, Params, Problem};
use crate::text;

pub trait Model: Send + Sync {
    /// What `model:` says.
    fn name(&self) -> &str;

    /// The JSON Schema of its own parameters, with their defaults.
    fn schema(&self) -> &Value;

    /// Completes parameters that conform to the schema, and refuses data that it cannot learn.
    fn design(&self, params: Params, input: PlannedInput) -> Result<Design, Problem>;

    /// Whether it can do without data. No other is ever given a [`Domain`].
    fn learns_from_energy(&self) -> bool {
        false
    }

    /// Whether it can sample, and be trained further, at another size than its own.
    fn serves_any_size(&self) -> bool {
        false
    }

    /// Whether it runs code from the project, which must then be in the key of every job that uses it.
    fn is_plugin(&self) -> bool {
        false
    }

    /// Hears that this process is about to run a job, whose key has been made elsewhere.
    fn about_to_run(&self) {}

    /// What keeps weights of the architecture `parent` from serving as the start of `own`, in words.
    fn conflict(&self, own: &Value, parent: &Value) -> Option<String>;

    /// Writes the trained model into the job's folder.
    fn train(&self, job: &Job, lesson: &Lesson) -> Result<()>;

    /// What a job that samples it reads from outside the store, and what it needs to run.
    fn sampling_outlook(&self) -> Result<Outlook, Problem>;

    /// Writes the configurations that [`Job::manifest`] describes, from the job's input `model`.
    fn sample(&self, job: &Job, seed: u64) -> Result<()>;
}

/// What is known beforehand of what a model will learn from.
#[derive(Clone, Copy)]
pub enum PlannedInput<'a> {
    /// They are unknown while a plugin that does not declare its outputs has yet to make them.
    Data(Option<&'a Manifest>),
    Energy(&'a Domain),
}

impl<'a> PlannedInput<'a> {
    pub fn data(self) -> Option<&'a Manifest> {
        match self {
            Self::Data(data) => data,
            Self::Energy(_) => None,
        }
    }
}

/// What it learns from when it runs.
pub enum OpenedInput {
    Data {
        data: Configurations,
        /// The places of the temperatures outside `exclude`. No other may be read.
        allowed: Vec<usize>,
    },
    Energy(Domain),
}

/// A model as one job will train it.
pub struct Design {
    /// Its own parameters, complete.
    pub params: Params,
    /// All that is needed to rebuild it round its weights.
    pub architecture: Value,
    pub density: bool,
    /// What the training reads from outside the store, what it needs to run, and how long it takes.
    pub outlook: Outlook,
}

/// One training.
pub struct Lesson<'a> {
    /// The model's own parameters.
    pub params: &'a Params,
    pub seed: u64,
    pub input: OpenedInput,
    pub validation: Option<&'a super::metrics::Yardstick>,
}

/// The models that `model:` can name. The first is the default.
#[derive(Clone, Default)]
pub struct Models(IndexMap<String, Arc<dyn Model>>);

impl Models {
    pub fn with(mut self, model: impl Model + 'static) -> Self {
        self.0.insert(model.name().to_owned(), Arc::new(model));
        self
    }

    pub fn get(&self, name: &str) -> Result<&dyn Model, Problem> {
        let unknown = || Problem::new("model", format!("unknown model `{name}`"), text::suggest(name, self.0.keys()));
        self.0.get(name).map(|model| &**model).ok_or_else(unknown)
    }

    /// Whether every built-in model has a parameter of this name.
    pub fn is_common_parameter(&self, name: &str) -> bool {
        self.all().all(|model| model.is_plugin() || model.schema()["properties"].get(name).is_some())
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Model> {
        self.0.values().map(|model| &**model)
    }
}
