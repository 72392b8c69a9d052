//! What a running job is handed: its inputs, its folder, and ways to report and to checkpoint.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Device;

/// The file whose numbers become the columns of `compare`.
pub const SUMMARY: &str = "summary.json";

/// Named numbers that sum a job up.
pub type Summary = IndexMap<String, f64>;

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
    /// How long it took.
    pub seconds: f64,
    /// The cores that it had.
    pub cpus: usize,
    /// Where it ran.
    pub device: String,
}

impl Artifact {
    /// The path of one of its files.
    pub fn file(&self, name: &str) -> Result<&Path> {
        Ok(self.files.get(name).with_context(|| format!("the input has no {name}"))?)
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
    /// The folder that relative paths start from.
    pub project: PathBuf,
    /// The empty folder whose files become the artifact. After a resume it holds what the job left there.
    pub output: PathBuf,
    /// A private folder that is thrown away.
    pub scratch: PathBuf,
    /// Where the job's checkpoint is kept.
    pub checkpoint: PathBuf,
    /// Where compiled GPU kernels are kept between jobs.
    pub kernels: PathBuf,
    /// The job's log, to which `tracing` events go.
    pub log: PathBuf,
    /// The number of threads in the job's rayon pool.
    pub cpus: usize,
    /// Where networks run.
    pub device: Device,
}

/// The error with which a job gives way to Ctrl-C or SIGTERM.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A running job.
pub struct Job<'a> {
    /// What it was told.
    pub order: &'a Order,
    stop: &'a AtomicBool,
    progress: &'a (dyn Fn(u64, u64) + Sync),
    checkpoint_interval: Duration,
    last_checkpoint: Mutex<Instant>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(order: &'a Order, stop: &'a AtomicBool, progress: &'a (dyn Fn(u64, u64) + Sync)) -> Self {
        let chosen = std::env::var("XYEXP_CHECKPOINT_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
        let checkpoint_interval =
            chosen.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::from_secs(20));
        Self { order, stop, progress, checkpoint_interval, last_checkpoint: Mutex::new(Instant::now()) }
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

    /// Moves the job's progress bar.
    pub fn progress(&self, done: usize, total: usize) {
        (self.progress)(done as u64, total as u64);
    }

    /// Fails with [`Interrupted`] once the job has been asked to stop.
    pub fn continue_or_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Interrupted.into()) } else { Ok(()) }
    }

    /// Whether it is time for [`Self::save_checkpoint`].
    pub fn checkpoint_due(&self) -> bool {
        self.stop.load(Ordering::Relaxed) || self.last_checkpoint().elapsed() >= self.checkpoint_interval
    }

    /// Stores `state` for a later attempt at this job, and then gives way if asked to stop.
    pub fn save_checkpoint(&self, state: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_stdvec(state)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.order.scratch)?;
        file.write_all(checksum(&bytes).as_bytes())
            .and_then(|()| file.write_all(&bytes))
            .context("cannot write a checkpoint")?;
        file.as_file().sync_data()?;
        file.persist(&self.order.checkpoint)?;
        *self.last_checkpoint() = Instant::now();
        self.continue_or_stop()
    }

    /// The state that an earlier attempt stored, if it is whole.
    pub fn load_checkpoint<T: DeserializeOwned>(&self) -> Option<T> {
        let stored = fs::read(&self.order.checkpoint).ok()?;
        let (sum, bytes) = stored.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        let state = (checksum(bytes) == *sum).then(|| postcard::from_bytes(bytes).ok())??;
        tracing::info!("resuming from a checkpoint");
        Some(state)
    }

    fn last_checkpoint(&self) -> std::sync::MutexGuard<'_, Instant> {
        self.last_checkpoint.lock().expect("no code panics while it holds the clock")
    }
}

/// Covers the version too, since another one may lay its state out differently.
fn checksum(bytes: &[u8]) -> blake3::Hash {
    blake3::Hasher::new_derive_key(env!("CARGO_PKG_VERSION")).update(bytes).finalize()
}
