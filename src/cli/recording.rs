//! Writing a run into the history: what it was asked at its start, and what came of it at its end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};

use crate::engine::{self, Outcome, Status};
use crate::experiment::{Experiment, Overrides};
use crate::formats::files::{end_of, path_under};
use crate::source::Source;
use crate::stages::PLUGINS;
use crate::store::{Ending, Hash, LiveRun, Run, RunJob, Sources, Store, host};

/// Of a larger file in a plugin's folder, such as weights, only the hash is recorded; of a longer log, the end.
const LARGEST_ATTACHMENT: u64 = 1 << 20;

/// What the command line asked of a run.
pub struct Invocation<'a> {
    pub experiment: &'a Experiment,
    pub source: &'a Source,
    pub overrides: &'a Overrides,
    pub name: Option<&'a str>,
    pub stages: &'a [String],
    pub forced: &'a [String],
}

/// A run that is in the history as running.
pub struct Recording<'a> {
    experiment: &'a Experiment,
    /// It is dropped before `live`, so that the run never looks killed.
    entry: OpenEntry<'a>,
    pub live: LiveRun,
}

/// Dropped while the run is still running, it records the run as failed.
struct OpenEntry<'a> {
    store: &'a Store,
    run: Run,
    started: Instant,
}

impl<'a> Recording<'a> {
    pub fn start(store: &'a Store, invocation: &Invocation<'a>) -> Result<Self> {
        let Invocation { experiment, name, stages, forced, .. } = *invocation;
        let (started, live) = (Instant::now(), store.start_run(&experiment.file)?);
        let sources = serde_json::to_vec(&sources(store, invocation)?)?;
        let mut run = Run {
            number: 0,
            name: name.map(str::to_owned),
            experiment: experiment.name.clone(),
            file_id: Some(store.file_id(&experiment.file)),
            place: Some(store.place_of(&experiment.project, &experiment.file)),
            overrides: experiment.overrides.clone(),
            stages: stages.to_vec(),
            forced: forced.to_vec(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            commit: git_commit(&experiment.project),
            host: host(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            seconds: None,
            ending: Ending::Running,
            token: Some(live.token().to_owned()),
            sources: Some(store.attach(&sources, name.is_some()).context("cannot write to the cache")?),
            jobs: None,
        };
        store.add_run(&mut run).context("cannot write to the cache")?;
        Ok(Self { experiment, entry: OpenEntry { store, run, started }, live })
    }

    pub fn number(&self) -> u64 {
        self.entry.run.number
    }

    pub fn finish(mut self, outcomes: &[Outcome], ending: Ending) -> Result<()> {
        let store = self.entry.store;
        let jobs: Vec<RunJob> = outcomes.iter().map(|outcome| self.job_to_record(outcome)).collect();
        // A copy belongs to the project around its new cache, where there is one.
        if let Some(place) = self.entry.run.place.as_mut().filter(|_| ending == Ending::Copied) {
            place.beside_cache = true;
        }
        // The history takes over the keys before the live run lets go of them.
        self.entry.close(ending, Some(&jobs)).context("cannot add the run to the history")?;
        store.finish_run(self.live, engine::usage_after(self.experiment, store, outcomes).as_ref())
    }

    fn job_to_record(&self, outcome: &Outcome) -> RunJob {
        let (store, failed_key) = (self.entry.store, outcome.key.filter(|_| outcome.status == Status::Failed));
        let log = failed_key
            .and_then(|key| store.attach(&end_of(&store.log_path(key), LARGEST_ATTACHMENT, 0).ok()?, false).ok());
        RunJob { log, ..run_job(self.experiment, outcome) }
    }
}

impl OpenEntry<'_> {
    fn close(&mut self, ending: Ending, jobs: Option<&[RunJob]>) -> Result<()> {
        self.run.ending = ending;
        self.run.seconds = Some(self.started.elapsed().as_millis() as f64 / 1e3);
        self.store.update_run(&mut self.run, jobs)
    }
}

impl Drop for OpenEntry<'_> {
    fn drop(&mut self) {
        if self.run.ending == Ending::Running {
            let _ = self.close(Ending::Failed, None);
        }
    }
}

pub fn run_job(experiment: &Experiment, outcome: &Outcome) -> RunJob {
    RunJob {
        stage: experiment.stage_of(outcome.job).name.clone(),
        axes: experiment.jobs[outcome.job].axes.clone(),
        key: outcome.key,
        content: outcome.record.as_ref().map(|record| record.content()),
        log: None,
    }
}

fn sources(store: &Store, invocation: &Invocation) -> Result<Sources> {
    let experiment = invocation.experiment;
    let jobs = experiment.select(invocation.stages)?;
    let read: BTreeSet<_> = jobs
        .iter()
        .flat_map(|&job| experiment.jobs[job].outlook.outside.values())
        .map(|outside| &outside.path)
        .collect();
    let (mut outside, mut plugins) = (BTreeMap::new(), BTreeMap::new());
    for path in read {
        // What cannot be read fails the job that needs it, which says why.
        let Ok(hashes) = store.outside_as_first_seen(path) else { continue };
        if path.starts_with(experiment.project.join(PLUGINS)) {
            for (name, &hash) in &hashes {
                let file = path_under(path, name);
                attach_plugin_file(store, &file, hash)?;
                plugins.insert(file.strip_prefix(&experiment.project)?.to_string_lossy().into_owned(), hash);
            }
        }
        outside.insert(path.to_string_lossy().into_owned(), hashes);
    }
    let Overrides { set, sweep } = invocation.overrides.clone();
    Ok(Sources { text: invocation.source.text().to_owned(), set, sweep, plugins, outside })
}

fn attach_plugin_file(store: &Store, file: &Path, hash: Hash) -> Result<()> {
    let is_small = file.metadata().is_ok_and(|data| data.len() <= LARGEST_ATTACHMENT);
    if is_small
        && !store.attachment_path(hash).exists()
        && let Ok(bytes) = std::fs::read(file)
    {
        store.attach(&bytes, false).context("cannot write to the cache")?;
    }
    Ok(())
}

pub fn git_commit(project: &Path) -> Option<String> {
    // Starting git costs as much as a small run with nothing to do, so it is only asked where it can answer.
    project.ancestors().find(|folder| folder.join(".git").exists())?;
    let mut git = Command::new("git");
    git.args(["rev-parse", "--verify", "--quiet", "HEAD"]).current_dir(project).stdin(Stdio::null());
    let answer = git.output().ok().filter(|answer| answer.status.success())?;
    Some(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}
