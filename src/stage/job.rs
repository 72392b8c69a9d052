//! What a running job is handed: its inputs, its folder, and ways to report and to checkpoint.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkpoint::Checkpoints;
use super::{About, Device, Outlook, Params, Problem, Sort, Surroundings};
use crate::formats::Manifest;
use crate::formats::files::{copy_out, files_under};
use crate::formats::marks::{Marks, TRAINING_MARKS};

/// The file whose lines say why some of a job's numbers are unknown. The run and the report show them.
pub const NOTES: &str = "xyexp-notes.txt";

/// The file whose numbers become the columns of `compare`.
pub const SUMMARY: &str = "summary.json";

/// Named numbers that sum a job up.
pub type Summary = IndexMap<String, f64>;

/// The axis whose jobs are repeats of one another.
pub const SEED: &str = "seed";

/// A label for each axis of a job.
pub type Axes = IndexMap<String, String>;

/// A job as users see it: `model[gamma=10,seed=0]`.
pub fn job_name(stage: &str, axes: &Axes) -> String {
    if axes.is_empty() {
        return stage.to_owned();
    }
    format!("{stage}[{}]", axes.iter().map(|(axis, label)| format!("{axis}={label}")).join(","))
}

/// The stored result of an earlier job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Artifact {
    /// Its files by name. They belong to the store and must not be changed.
    pub files: BTreeMap<String, PathBuf>,
    /// Its `summary.json`.
    pub summary: Summary,
    /// Its labels on the gathered axes.
    pub axes: Axes,
    /// Its stage's name. Only a report is told this and what follows, since all that is told is in the key.
    pub stage: String,
    /// What it cost together with the jobs that it came from.
    pub cost: Cost,
}

/// A job that a report comes from, directly or not.
#[derive(Clone, Serialize, Deserialize)]
pub struct Predecessor {
    /// Its stage's name.
    pub stage: String,
    /// Its labels.
    pub axes: Axes,
    /// The parameters that had an effect, with long lists cut to their ends.
    pub params: BTreeMap<String, String>,
    /// Its key.
    pub key: String,
    /// How long it took.
    pub seconds: f64,
    /// The same, times the cores that it had.
    pub core_seconds: f64,
    /// Where it ran.
    pub device: String,
    /// Whether its result is a trained model.
    pub is_model: bool,
    /// The places among the predecessors of the jobs that it read, in the order of its kind's inputs.
    pub parents: Vec<usize>,
    /// Its log, which may be gone.
    pub log: PathBuf,
    /// Its files, if it is the set of configurations in equilibrium that stands for its system and size.
    pub true_samples: Option<BTreeMap<String, PathBuf>>,
}

/// The core-seconds behind a result.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    /// Of the job itself, and of all that made the configurations it works on.
    pub sampling: f64,
    /// Of the models behind those jobs, without their training data.
    pub training: f64,
}

impl Artifact {
    /// The path of one of its files.
    pub fn file(&self, name: &str) -> Result<&Path> {
        Ok(self.files.get(name).with_context(|| format!("the input has no {name}"))?)
    }

    /// What is known of its configurations or its model.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        Manifest::stored(&self.files)
    }
}

/// The jobs behind one input.
#[derive(Serialize, Deserialize)]
pub struct Input {
    /// Whether the experiment hands over a list, even one of a single job.
    pub gathered: bool,
    /// The jobs' results.
    pub artifacts: Vec<Artifact>,
}

/// All that a job is told, in a form that can pass to another process.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The name of the kind.
    pub kind: String,
    /// The complete parameters.
    pub params: Value,
    /// The inputs by name.
    pub inputs: BTreeMap<String, Input>,
    /// For a report: the resolved experiment.
    pub experiment: Option<Value>,
    /// For a report: every job that it comes from, by stage and then by labels.
    pub predecessors: Vec<Predecessor>,
    /// The folder that relative paths start from.
    pub project: PathBuf,
    /// The empty folder whose files become the artifact. After a resume it holds what the job left there.
    pub output: PathBuf,
    /// A private folder that is thrown away.
    pub scratch: PathBuf,
    /// Where the job's checkpoint is kept.
    pub checkpoint: PathBuf,
    /// Whether its device is a GPU that this program drives, and not another.
    pub runs_network_on_gpu: bool,
    /// Where compiled GPU kernels are kept between jobs.
    pub kernels: PathBuf,
    /// The job's log, to which `tracing` events go.
    pub log: PathBuf,
    /// The number of threads in the job's rayon pool.
    pub cpus: usize,
    /// Where networks run.
    pub device: Device,
}

/// What a job says of itself beside its files. No key depends on it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Asides {
    /// The versions of other programs and libraries, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub software: BTreeMap<String, String>,
    /// What every run that uses the result tells its user.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

impl Order {
    fn asides_file(&self) -> PathBuf {
        self.scratch.join("asides.json")
    }

    /// Those of the job, in whichever process it ran.
    pub(crate) fn asides(&self) -> Asides {
        serde_json::from_slice(&fs::read(self.asides_file()).unwrap_or_default()).unwrap_or_default()
    }
}

/// What a job logs when it has accepted its checkpoint. The log is the one trace of that which outlives a kill.
pub(crate) const RESUMED: &str = "resuming from a checkpoint";

/// The error with which a job gives way to Ctrl-C or SIGTERM.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// How far a job has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    /// The work done, in any unit.
    pub done: u64,
    /// All the work, in the same unit.
    pub total: u64,
    /// Something to show beside the bar, or nothing.
    #[serde(default)]
    pub remark: String,
}

/// A running job.
pub struct Job<'a> {
    /// What it was told.
    pub order: &'a Order,
    stop: &'a AtomicBool,
    progress: &'a (dyn Fn(&Progress) + Sync),
    checkpoints: Checkpoints,
    manifest: OnceLock<Arc<Manifest>>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(order: &'a Order, stop: &'a AtomicBool, progress: &'a (dyn Fn(&Progress) + Sync)) -> Self {
        Self { order, stop, progress, checkpoints: Checkpoints::new(), manifest: OnceLock::new() }
    }

    /// Calls a kind's `check` with the manifests that its inputs turned out to have.
    pub(crate) fn check_again<T>(
        &self,
        about: &About,
        check: impl FnOnce(&Surroundings) -> Result<(T, Outlook), Problem>,
    ) -> Result<(T, Outlook)> {
        let mut stored = BTreeMap::<&str, Vec<Outlook>>::new();
        for port in &about.inputs {
            for input in self.inputs(&port.name) {
                let manifest = match port.sort {
                    Sort::Configurations | Sort::Model => input.manifest()?,
                    Sort::Table | Sort::Any => None,
                };
                let outlook =
                    Outlook { provides: vec![port.sort], manifest: manifest.map(Arc::new), ..Outlook::default() };
                stored.entry(&port.name).or_default().push(outlook);
            }
        }
        let inputs = stored.iter().map(|(&name, outlooks)| (name, outlooks.iter().collect())).collect();
        let (checked, outlook) = check(&Surroundings { project: &self.order.project, inputs, listing: None })?;
        if let Some(manifest) = &outlook.manifest {
            self.manifest.get_or_init(|| manifest.clone());
        }
        Ok((checked, outlook))
    }

    /// Stores the manifest of a finished job. The marks of a model's training data go on with all its samples.
    pub(crate) fn store_manifest(&self, outlook: &Outlook) -> Result<()> {
        let Some(manifest) = &outlook.manifest else { return Ok(()) };
        if !outlook.provides.contains(&Sort::Configurations) {
            return manifest.write(self.folder());
        }
        self.pass_on_marks()?;
        Manifest::clone(manifest).shown_by(&files_under(self.folder())?)?.write(self.folder())
    }

    /// Gives the result the marks of all training data behind the inputs.
    pub(crate) fn pass_on_marks(&self) -> Result<()> {
        let inputs = self.order.inputs.values().flat_map(|input| &input.artifacts);
        let marked: Vec<_> = inputs.filter(|input| input.files.contains_key(TRAINING_MARKS)).collect();
        match marked.as_slice() {
            [] => Ok(()),
            [only] => copy_out(&only.files[TRAINING_MARKS], &self.folder().join(TRAINING_MARKS)),
            _ => {
                let sets = marked.iter().map(|input| Marks::of_training(&input.files)).collect::<Result<Vec<_>>>()?;
                Marks::joined(sets).write_as_training(self.folder())
            }
        }
    }

    /// The complete parameters.
    pub(crate) fn params(&self) -> Params {
        self.order.params.as_object().cloned().unwrap_or_default()
    }

    /// The manifest that the kind's `check` gave for this job.
    pub fn manifest(&self) -> Result<&Manifest> {
        Ok(self.manifest.get().context("the inputs are neither configurations nor a model")?)
    }

    /// The folder whose files become the artifact.
    pub fn folder(&self) -> &Path {
        &self.order.output
    }

    /// The single job behind the input `name`.
    pub fn input(&self, name: &str) -> Result<&Artifact> {
        self.inputs(name).first().with_context(|| format!("the input `{name}` is missing"))
    }

    /// All jobs behind the input `name`.
    pub fn inputs(&self, name: &str) -> &[Artifact] {
        self.order.inputs.get(name).map_or(&[], |input| &input.artifacts)
    }

    /// Writes `summary.json`, without any number that is unknown.
    pub fn write_summary(&self, mut summary: Summary) -> Result<()> {
        summary.retain(|_, value| value.is_finite());
        Ok(fs::write(self.folder().join(SUMMARY), serde_json::to_vec_pretty(&summary)?)?)
    }

    /// Says why some numbers are unknown, in a line for each reason.
    pub fn write_notes(&self, lines: &[String]) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        Ok(fs::write(self.folder().join(NOTES), lines.join("\n") + "\n")?)
    }

    /// Adds the versions of other programs and libraries, by name, to the result's provenance.
    pub fn record_software(&self, versions: BTreeMap<String, String>) -> Result<()> {
        self.change_asides(|asides| asides.software.extend(versions))
    }

    /// Tells the user something after each run, without adding to the result's files.
    pub fn remark(&self, text: &str) -> Result<()> {
        tracing::info!("{text}");
        self.change_asides(|asides| asides.remarks.push(text.to_owned()))
    }

    fn change_asides(&self, change: impl FnOnce(&mut Asides)) -> Result<()> {
        let mut asides = self.order.asides();
        change(&mut asides);
        Ok(fs::write(self.order.asides_file(), serde_json::to_vec(&asides)?)?)
    }

    /// Moves the job's progress bar.
    pub fn progress(&self, done: usize, total: usize) {
        self.progress_with(done, total, "");
    }

    /// Moves the bar, and shows a short remark beside it until there is another.
    pub fn progress_with(&self, done: usize, total: usize, remark: &str) {
        (self.progress)(&Progress { done: done as u64, total: total as u64, remark: remark.to_owned() });
    }

    /// Fails with [`Interrupted`] once the job has been asked to stop.
    pub fn continue_or_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Interrupted.into()) } else { Ok(()) }
    }

    /// Whether it is time for [`Self::save_checkpoint`].
    pub fn checkpoint_due(&self) -> bool {
        self.stop.load(Ordering::Relaxed) || self.checkpoints.is_due()
    }

    /// Stores `state` for a later attempt at this job, and then gives way if asked to stop.
    ///
    /// Files in [`Self::folder`] stay for that attempt, but anything may have happened to them by then. A state that
    /// relies on one must hold its hash.
    pub fn save_checkpoint(&self, state: &impl Serialize) -> Result<()> {
        self.checkpoints.save(state, &self.order.scratch, &self.order.checkpoint)?;
        self.continue_or_stop()
    }

    /// The state that an earlier attempt stored, if it is whole. Without one, [`Self::folder`] is emptied.
    pub fn load_checkpoint<T: DeserializeOwned>(&self) -> Option<T> {
        let state = Checkpoints::load(&self.order.checkpoint);
        if state.is_some() {
            tracing::info!("{RESUMED}");
        } else {
            self.empty_folder();
        }
        state
    }

    /// Removes what an earlier attempt left in [`Self::folder`].
    pub(crate) fn empty_folder(&self) {
        for left in fs::read_dir(self.folder()).into_iter().flatten().flatten() {
            let _ = fs::remove_file(left.path()).or_else(|_| fs::remove_dir_all(left.path()));
        }
    }
}
