//! The jobs that `compare`, `export` and `logs` read: those of the file as it is now, or those of a run.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::past::{self, KnownFile};
use super::say;
use super::target::{Target, project_for};
use crate::engine;
use crate::source::Invalid;
use crate::stage::{Axes, Registry, job_name};
use crate::store::{Hash, Record, Run, RunJob, Store};
use crate::text;

pub enum JobResult {
    Stored(Arc<Record>),
    NotComputed,
    /// The run had it, and `gc` or `verify` has removed it since.
    Deleted,
}

pub struct ViewedJob {
    pub stage: String,
    pub axes: Axes,
    pub key: Option<Hash>,
    pub result: JobResult,
    /// Where its log is, if it has started.
    pub log: Option<PathBuf>,
}

impl ViewedJob {
    pub fn name(&self) -> String {
        job_name(&self.stage, &self.axes)
    }

    pub fn record(&self) -> Option<&Record> {
        match &self.result {
            JobResult::Stored(record) => Some(record),
            JobResult::NotComputed | JobResult::Deleted => None,
        }
    }

    fn of_run(store: &Store, job: RunJob) -> Self {
        let (result, log) = match job.edition() {
            Some(edition) => {
                let stored = store.record_of(edition).map(Arc::new);
                (stored.map_or(JobResult::Deleted, JobResult::Stored), Some(store.log_of(edition)))
            }
            None => {
                let saved = job.log.map(|log| store.attachment_path(log));
                (JobResult::NotComputed, saved.or(job.key.map(|key| store.log_path(key))))
            }
        };
        Self { stage: job.stage, axes: job.axes, key: job.key, result, log }
    }
}

pub struct View {
    /// `None` for the file as it is now.
    pub run: Option<Run>,
    /// Those of the stages that were asked for, and at least all that they read.
    pub jobs: Vec<ViewedJob>,
}

/// A view of each of `runs`, or without any, one of the file. No stages means all.
pub fn open(target: &Target, runs: &[String], stages: &[String], kinds: Registry) -> Result<(Store, Vec<View>)> {
    if runs.is_empty() {
        return of_file(target, stages, kinds);
    }
    let file = &target.experiment.file;
    let project = project_for(file)?;
    let store = Store::open(&target.cache.folder(&project))?;
    let (history, known) = (store.history()?, KnownFile::new(&store, &project, file));
    let runs: Vec<&Run> = runs.iter().map(|wanted| past::find(&history, wanted, Some(&known))).try_collect()?;
    let mut views = Vec::new();
    for run in runs.into_iter().unique_by(|run| run.number) {
        if !known.has(run) {
            say(format_args!("note: {} is not a run of {}", past::describe(run), file.display()));
        }
        let jobs = past::jobs_of(&store, run, &kinds)?.into_iter().map(|job| ViewedJob::of_run(&store, job));
        views.push(View { run: Some(run.clone()), jobs: jobs.collect() });
    }
    let known_stages = views.iter().flat_map(|view| &view.jobs).map(|job| &job.stage).unique().collect_vec();
    if let Some(stage) = stages.iter().find(|stage| !known_stages.contains(stage)) {
        let runs = views.iter().filter_map(|view| view.run.as_ref()).map(past::describe).join(" or ");
        bail!(Invalid::new(format!("there is no stage `{stage}` in {runs}"), text::suggest(stage, known_stages)));
    }
    Ok((store, views))
}

fn of_file(target: &Target, stages: &[String], kinds: Registry) -> Result<(Store, Vec<View>)> {
    let (experiment, store) = target.open(kinds)?;
    let outcomes = engine::current(&experiment, &store, &experiment.select(stages)?)?;
    let jobs = outcomes.into_iter().map(|outcome| ViewedJob {
        stage: experiment.stage_of(outcome.job).name.clone(),
        axes: experiment.jobs[outcome.job].axes.clone(),
        key: outcome.key,
        result: outcome.record.map_or(JobResult::NotComputed, JobResult::Stored),
        log: outcome.key.map(|key| store.log_path(key)),
    });
    let view = View { run: None, jobs: jobs.collect() };
    Ok((store, vec![view]))
}

/// The jobs of one stage, in `run` or else in the file.
pub fn of_stage(
    target: &Target,
    run: &Option<String>,
    stage: &String,
    kinds: Registry,
) -> Result<(Store, Vec<ViewedJob>)> {
    let (store, views) = open(target, run.as_slice(), std::slice::from_ref(stage), kinds)?;
    Ok((store, views.into_iter().flat_map(|view| view.jobs).filter(|job| job.stage == *stage).collect()))
}
