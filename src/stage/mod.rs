//! What a stage kind is: experiments read this, the engine calls it, and stages implement it.

mod capabilities;
mod checkpoint;
mod contents;
mod device;
mod job;
pub(crate) mod parameters;
pub(crate) mod summary;

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::figures::Results;
use crate::formats::Manifest;

pub use capabilities::{Capabilities, GpuUse};
pub use contents::{Contents, ListedJob, ListedStage, Listing, SweepLabels};
pub use device::{Device, DeviceChoice};
pub use job::{
    Artifact, Axes, Cost, Input, Interrupted, Job, NOTES, Order, Predecessor, Progress, SEED, SUMMARY, Summary,
    job_name,
};
pub(crate) use job::{Asides, RESUMED};

/// Parameters by name.
pub type Params = serde_json::Map<String, Value>;

/// What an input must be.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// `angles.npy` with `temperatures.npy`.
    Configurations,
    /// A trained model.
    Model,
    /// At least one CSV file.
    Table,
    /// The output of any stage.
    Any,
}

impl fmt::Display for Sort {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Configurations => "configurations",
            Self::Model => "a model",
            Self::Table => "a table",
            Self::Any => "anything",
        })
    }
}

/// One named input of a kind.
#[derive(Clone)]
pub struct Port {
    /// Its key under `inputs`.
    pub name: String,
    /// What it takes.
    pub sort: Sort,
    /// Whether it may be left out.
    pub optional: bool,
    /// Whether it takes several jobs at once: a list of stages, or a gathered one.
    pub many: bool,
}

impl Port {
    /// A required input that takes one job.
    pub fn one(name: &str, sort: Sort) -> Self {
        Self { name: name.to_owned(), sort, optional: false, many: false }
    }

    /// A required input that takes any number of jobs.
    pub fn many(name: &str, sort: Sort) -> Self {
        Self { many: true, ..Self::one(name, sort) }
    }
}

/// A kind's description of itself.
#[derive(Clone, Default)]
pub struct About {
    /// What `kind:` says in an experiment file.
    pub name: String,
    /// Raised whenever the same parameters and inputs would give other output.
    pub version: u32,
    /// One sentence for `xyexp kinds`.
    pub description: String,
    /// Its inputs.
    pub inputs: Vec<Port>,
    /// The files that it writes, in words.
    pub files: String,
    /// What its numbers mean, and how the report draws them.
    pub results: Results,
    /// What its jobs need and can do.
    pub capabilities: Capabilities,
}

/// Why a stage cannot run as written.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {advice}")]
pub struct Problem {
    /// The key at fault, as a dotted path below the stage; empty for the whole stage.
    pub field: String,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub advice: String,
}

impl Problem {
    /// A problem with `field`.
    pub fn new(field: &str, cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { field: field.to_owned(), cause: cause.into(), advice: advice.into() }
    }
}

/// A file or folder outside the store that a job reads.
#[derive(Clone)]
pub struct Outside {
    /// Where it is.
    pub path: PathBuf,
    /// The files and folders below it that the job never sees, by their relative names.
    pub without: Vec<PathBuf>,
}

impl Outside {
    /// All of a file or folder.
    pub fn whole(path: PathBuf) -> Self {
        Self { path, without: Vec::new() }
    }

    /// Where the path that a file has `written` leads. If nothing is there, an archive's copy stands in.
    pub fn locate(project: &Path, written: &Path) -> PathBuf {
        let (original, archived) = (project.join(written), project.join(Self::place_in_archive(written)));
        if !original.exists() && archived.exists() { archived } else { original }
    }

    /// A path within the project keeps its place. Any other gets one, since the file's text is archived unchanged.
    pub(crate) fn place_in_archive(written: &Path) -> PathBuf {
        if written.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
            return written.to_owned();
        }
        let folder = blake3::hash(written.as_os_str().as_encoded_bytes()).to_hex();
        Path::new("imported").join(&folder[..12]).join(written.file_name().unwrap_or_default())
    }

    /// Of the files below it by their relative names, those that the job sees.
    pub fn seen<T>(&self, mut files: BTreeMap<String, T>) -> BTreeMap<String, T> {
        files.retain(|name, _| !self.without.iter().any(|hidden| Path::new(name).starts_with(hidden)));
        files
    }
}

/// A sort of output that a job has been told not to store.
#[derive(Clone, Copy)]
pub struct Withheld {
    /// What is not stored.
    pub sort: Sort,
    /// The setting to remove, as the experiment file has it.
    pub setting: &'static str,
}

/// What is known of a job before it runs.
#[derive(Default)]
pub struct Outlook {
    /// The sorts of input that its output can serve as.
    pub provides: Vec<Sort>,
    /// What its configurations or its model will be, where that is known. It is stored with the result.
    pub manifest: Option<Arc<Manifest>>,
    /// For a model, the name of each that it may turn out to be: one, unless it is still to be picked.
    pub possible_models: Vec<String>,
    /// Parameters that have no effect here, and so stay out of the key.
    pub unused: Vec<String>,
    /// Files or folders that it reads. Their content is in the key, in place of any parameter of that name.
    pub outside: BTreeMap<String, Outside>,
    /// What it needs and can do, where that is not what its kind says.
    pub capabilities: Option<Capabilities>,
    /// Anything else that decides its output, such as library versions.
    pub fingerprint: Option<String>,
    /// Roughly how much it will store, where that is much.
    pub bytes: u64,
    /// How it would store less, such as "ask for fewer samples". This is the advice when the disk is too small.
    pub to_store_less: Option<&'static str>,
    /// What it would provide but for one of its settings. A stage that needs this is told so.
    pub withheld: Option<Withheld>,
    /// Roughly how many core-seconds it takes. Long jobs start first, and get more of the free cores.
    pub work: f64,
    /// Whether `--device auto` keeps it on the cores, although it could use a GPU.
    pub too_small_for_gpu: bool,
}

/// What a stage can see while it is checked.
pub struct Surroundings<'a> {
    /// The folder that relative paths start from.
    pub project: &'a Path,
    /// The outlooks of the jobs behind each input.
    pub inputs: BTreeMap<&'a str, Vec<&'a Outlook>>,
    /// Only for a kind that surveys the experiment, and only before any job starts.
    pub listing: Option<Listing<'a>>,
}

impl Surroundings<'_> {
    /// The manifest of the single job behind `input`. Before a plugin has run, it may be unknown.
    pub fn manifest(&self, input: &str) -> Option<&Manifest> {
        self.inputs.get(input)?.first()?.manifest.as_deref()
    }
}

/// A stage kind written in Rust. The implementing struct holds its parameters, and is the single
/// source of their defaults (`serde`), ranges (`schemars`), help text (doc comments) and cache key.
pub trait Stage: Serialize + DeserializeOwned + JsonSchema + 'static {
    /// Its name, version and inputs.
    fn about() -> About;

    /// Refuses what cannot work, before any job starts, and fills in defaults that depend on other values.
    ///
    /// It is called again just before [`Self::run`], with the manifests that the inputs turned out to have.
    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem>;

    /// Every name in the summary and the tables of the job that [`Self::check`] gave this outlook, if it can tell.
    /// A report that asks for any other is refused before the run.
    fn contents(&self, _: &Outlook) -> Option<Contents> {
        None
    }

    /// Writes the job's files into [`Job::folder`].
    fn run(&self, job: &Job) -> anyhow::Result<()>;
}

/// A stage kind as the engine sees it. Implement [`Stage`] unless the kind is only known at run time.
pub trait Kind: Send + Sync {
    /// Its name, version and inputs.
    fn about(&self) -> &About;

    /// The JSON Schema of its parameters.
    fn schema(&self) -> &Value;

    /// Turns parameters that conform to the schema into their complete, canonical form.
    fn check(&self, params: Params, surroundings: &Surroundings) -> Result<(Params, Outlook), Problem>;

    /// As [`Stage::contents`], for the parameters and the outlook that [`Self::check`] gave.
    fn contents(&self, _: &Value, _: &Outlook) -> Option<Contents> {
        None
    }

    /// Writes the job's files into [`Job::folder`].
    fn run(&self, job: &Job) -> anyhow::Result<()>;
}

struct Typed<S> {
    about: About,
    schema: std::sync::OnceLock<Value>,
    stage: PhantomData<fn() -> S>,
}

impl<S: Stage> Kind for Typed<S> {
    fn about(&self) -> &About {
        &self.about
    }

    fn schema(&self) -> &Value {
        self.schema.get_or_init(parameters::schema_of::<S>)
    }

    fn check(&self, params: Params, surroundings: &Surroundings) -> Result<(Params, Outlook), Problem> {
        let mut stage: S = parameters::parse(params, self.schema())?;
        let outlook = stage.check(surroundings)?;
        Ok((parameters::canonical(&stage), outlook))
    }

    fn contents(&self, params: &Value, outlook: &Outlook) -> Option<Contents> {
        S::deserialize(params).ok()?.contents(outlook)
    }

    fn run(&self, job: &Job) -> anyhow::Result<()> {
        let mut stage = S::deserialize(&job.order.params)?;
        let ((), outlook) = job.check_again(&self.about, |surroundings| Ok(((), stage.check(surroundings)?)))?;
        stage.run(job)?;
        job.store_manifest(&outlook)
    }
}

/// The kinds that experiments can use.
#[derive(Clone, Default)]
pub struct Registry {
    kinds: IndexMap<String, Arc<dyn Kind>>,
    broken: BTreeMap<String, String>,
}

impl Registry {
    /// Adds the kind `S`.
    pub fn with<S: Stage>(mut self) -> Self {
        self.add(Arc::new(Typed::<S> { about: S::about(), schema: Default::default(), stage: PhantomData }));
        self
    }

    /// Adds a kind that is only known at run time, in place of any of its name.
    pub fn add(&mut self, kind: Arc<dyn Kind>) {
        self.kinds.insert(kind.about().name.clone(), kind);
    }

    /// Notes a kind that could not be loaded. Only an experiment that uses it is refused.
    pub fn add_broken(&mut self, name: String, cause: String) {
        self.broken.insert(name, cause);
    }

    /// The kinds that could not be loaded, each with the cause.
    pub fn broken(&self) -> &BTreeMap<String, String> {
        &self.broken
    }

    /// The kind of this name.
    pub fn get(&self, name: &str) -> Result<&Arc<dyn Kind>, Problem> {
        if let Some(cause) = self.broken.get(name) {
            return Err(Problem::new(
                "kind",
                format!("the plugin `{name}` cannot be used: {cause}"),
                "mend the plugin, or use another kind",
            ));
        }
        let unknown =
            || Problem::new("kind", format!("unknown kind `{name}`"), crate::text::suggest(name, self.kinds.keys()));
        self.kinds.get(name).ok_or_else(unknown)
    }

    /// All kinds, in the order of their registration.
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<dyn Kind>> {
        self.kinds.values()
    }
}
