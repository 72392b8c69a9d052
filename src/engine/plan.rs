//! How the jobs of an experiment stand, without running any.

use std::collections::HashSet;

use anyhow::Result;
use bytesize::ByteSize;

use super::explain::Explainer;
use super::outcome::{Outcome, Status};
use super::resolve::Resolver;
use crate::experiment::{Experiment, JobId};
use crate::source::Invalid;
use crate::stage::job_name;
use crate::store::{Store, Usage, UsedJob};

/// The key and stored result of each of `jobs`, where there is one. Stale jobs get no reason.
pub fn current(experiment: &Experiment, store: &Store, jobs: &[JobId]) -> Result<Vec<Outcome>> {
    survey(experiment, store, jobs, false)
}

/// Like [`current`], with the reason why each job is stale.
pub fn plan(experiment: &Experiment, store: &Store, jobs: &[JobId]) -> Result<Vec<Outcome>> {
    survey(experiment, store, jobs, true)
}

fn survey(experiment: &Experiment, store: &Store, jobs: &[JobId], explain: bool) -> Result<Vec<Outcome>> {
    let mut resolver = Resolver::new(experiment, store);
    let explainer = std::cell::LazyCell::new(|| Explainer::new(experiment, store));
    let mut outcomes = Vec::new();
    for &job in jobs {
        let Some(resolved) = resolver.resolve(job)? else {
            let mut reasons = vec![format!("waits for {}", resolver.missing(job))];
            if explain && experiment.jobs[job].inputs.values().all(|feed| !feed.gathered) {
                reasons.extend(explainer.changes(job, &resolver.own_recipe(job)?).into_iter().flatten());
            }
            outcomes.push(Outcome::without_result(job, None, Status::Stale, reasons.join("; ")));
            continue;
        };
        let key = Some(resolved.key);
        outcomes.push(match store.lookup(resolved.key) {
            Some(record) => {
                resolver.settle(job, record.clone());
                Outcome::with_result(job, Status::Cached, "", record)
            }
            None if store.is_running(resolved.key) => Outcome::without_result(job, key, Status::Running, "running now"),
            None if explain => {
                Outcome::without_result(job, key, Status::Stale, explainer.reason(job, &resolved.recipe))
            }
            None => Outcome::without_result(job, key, Status::Stale, ""),
        });
    }
    Ok(outcomes)
}

/// Refuses to start when a stale job is known to need more than the free disk.
pub fn refuse_oversized(experiment: &Experiment, store: &Store, jobs: &[JobId]) -> Result<()> {
    let free = store.free_space()?;
    let needs = |job: JobId| experiment.jobs[job].outlook.bytes;
    if jobs.iter().all(|&job| needs(job) <= free) {
        return Ok(());
    }
    // A job that was interrupted already holds part of its space.
    let is_new = |outcome: &Outcome| {
        outcome.status == Status::Stale && !outcome.key.is_some_and(|key| store.has_checkpoint(key))
    };
    let Some(outcome) =
        current(experiment, store, jobs)?.into_iter().find(|outcome| is_new(outcome) && needs(outcome.job) > free)
    else {
        return Ok(());
    };
    let (name, needed, root) = (experiment.job_name(outcome.job), ByteSize(needs(outcome.job)), store.root().display());
    let cause =
        format!("{name} would store {needed}, but the disk of {root} has only {} of free space", ByteSize(free));
    let to_store_less = experiment.jobs[outcome.job].outlook.to_store_less.unwrap_or("store less");
    Err(Invalid::new(cause, format!("{to_store_less}, run `xyexp cache gc`, or use --cache on a larger disk")).into())
}

/// What the experiment uses after a run with these outcomes, if that differs from before.
///
/// A job that the run did not finish keeps its earlier result, for `plan` to explain from and `gc` to spare.
pub fn usage_after(experiment: &Experiment, store: &Store, outcomes: &[Outcome]) -> Option<Usage> {
    let earlier = store.usage(&experiment.file);
    let used = |outcome: &Outcome| {
        let (stage, axes) = (experiment.stage_of(outcome.job).name.clone(), experiment.jobs[outcome.job].axes.clone());
        outcome.record.as_ref().map(|record| UsedJob { stage, axes, key: record.key })
    };
    let mut jobs: Vec<UsedJob> = outcomes.iter().filter_map(used).collect();
    let mut unfinished: Vec<_> =
        outcomes.iter().filter(|outcome| outcome.record.is_none()).filter_map(|outcome| outcome.key).collect();
    if jobs.len() < experiment.jobs.len() {
        let finished: HashSet<String> = jobs.iter().map(|job| job_name(&job.stage, &job.axes)).collect();
        jobs.extend(earlier.jobs.iter().filter(|job| !finished.contains(&job_name(&job.stage, &job.axes))).cloned());
        let resumable: Vec<_> =
            earlier.unfinished.iter().filter(|key| store.has_checkpoint(**key) && !unfinished.contains(key)).collect();
        unfinished.extend(resumable);
    }
    Some(Usage { name: experiment.name.clone(), jobs, unfinished }).filter(|usage| *usage != earlier)
}
