//! One task of an array, on a compute node.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use signal_hook::consts::SIGUSR1;

use super::pace::{Polling, patience};
use super::queue;
use super::submission::{Entry, Frozen, Submission};
use super::verdict::{self, Ending, Verdict};
use crate::engine::{self, Outcome, Settings, Status};
use crate::experiment::Experiment;
use crate::stage::{Device, GpuUse};
use crate::store::{Hash, Store};

/// The hidden command that a batch script runs.
pub const COMMAND: &str = "slurm-task";

/// A job that never ends must not go round for ever.
const MOST_REQUEUES: usize = 200;

pub(super) fn own_hash() -> Result<Hash> {
    let program = std::fs::File::open(crate::engine::worker::own_program()?)?;
    Ok(Hash(blake3::Hasher::new().update_reader(program)?.finalize()))
}

fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// What a task needs from the program that it is part of.
pub struct Host<'a> {
    pub load: &'a dyn Fn(&Frozen) -> Result<Experiment>,
    /// The GPUs that this task was given.
    pub gpus: &'a dyn Fn() -> Result<Vec<Device>>,
    pub stop: Arc<AtomicBool>,
}

/// Runs this task's jobs of the array `name`, and leaves a verdict on each for whoever waits.
pub fn run(folder: &Path, name: &str, host: &Host) -> Result<()> {
    // Slurm sends this shortly before the time limit.
    let out_of_time = Arc::new(AtomicBool::new(false));
    for flag in [&host.stop, &out_of_time] {
        signal_hook::flag::register(SIGUSR1, Arc::clone(flag))?;
    }
    let submission = Submission::read(folder)?;
    let index = number("SLURM_ARRAY_TASK_ID").context("this is no Slurm task")?;
    let array =
        submission.arrays.iter().find(|array| array.name == name).context("the submission has no such array")?;
    let entries = array.tasks.get(index).context("the submission has no such task")?;
    let place = submission.place(array, index);
    let store = Store::open(folder.ancestors().nth(2).context("the submission is not in a store")?)?.without_index();

    let outcomes = compute(&submission, entries, &store, host);
    let stop = match &outcomes {
        Ok(outcomes) if out_of_time.load(Ordering::Relaxed) => Stop::at_time_limit(outcomes, &store),
        _ => Stop::Signal,
    };
    let earlier = verdict::read(&place);
    let mut verdicts = Vec::new();
    for &Entry { job, lineage, .. } in entries {
        verdicts.push(match (earlier.get(&lineage), &outcomes) {
            // After a requeue, what the first turn has computed would pass for cached.
            (Some(verdict), _) if verdict.ending == Ending::Ran => verdict.clone(),
            (_, Ok(outcomes)) => verdict_on(&outcomes[&job], lineage, stop),
            (_, Err(error)) => Verdict { lineage, ending: Ending::Failed, reason: format!("{error:#}") },
        });
    }
    verdict::write(&place, &verdicts)?;

    if outcomes?.values().all(|outcome| outcome.record.is_some()) {
        return Ok(());
    }
    ensure!(stop == Stop::ToBeContinued, "not every job of this task has a result");
    queue::requeue_self()
}

/// Why a job was stopped, if one was.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Signal,
    /// The time is up, and another turn will get further.
    ToBeContinued,
    /// The time is up, and another turn would not help.
    TooLittleTime,
}

impl Stop {
    fn at_time_limit(outcomes: &HashMap<usize, Outcome>, store: &Store) -> Self {
        let has_progressed = |outcome: &Outcome| {
            outcome.status == Status::Ran || outcome.key.is_some_and(|key| store.has_checkpoint(key))
        };
        if outcomes.values().any(has_progressed) && number("SLURM_RESTART_COUNT").unwrap_or(0) < MOST_REQUEUES {
            Self::ToBeContinued
        } else {
            Self::TooLittleTime
        }
    }

    /// What a run says of the job, if this turn proves to be its task's last.
    fn reason(self) -> &'static str {
        match self {
            Self::Signal => "its task was stopped early by a signal",
            Self::ToBeContinued => "its task reached its time limit, and had no further turn; run again to go on",
            Self::TooLittleTime => "its task's time limit is too short for it to finish; raise `resources.time`",
        }
    }
}

fn verdict_on(outcome: &Outcome, lineage: Hash, stop: Stop) -> Verdict {
    let ending = match outcome.status {
        Status::Ran => Ending::Ran,
        Status::Cached => Ending::Cached,
        Status::Failed => Ending::Failed,
        // A job has a key once all its inputs are there.
        _ if outcome.key.is_none() => Ending::Skipped,
        _ => Ending::Stopped,
    };
    let reason = if ending == Ending::Stopped { stop.reason() } else { &outcome.reason };
    Verdict { lineage, ending, reason: reason.to_owned() }
}

fn compute(submission: &Submission, entries: &[Entry], store: &Store, host: &Host) -> Result<HashMap<usize, Outcome>> {
    ensure!(own_hash()? == submission.binary, "the xyexp binary has changed since this job was submitted; run again");
    let mut experiment = (host.load)(&submission.frozen).context(
        "the experiment does not load in the task: a plugin or an import has changed since it was submitted, or the \
         task's environment lacks something",
    )?;
    let own: HashMap<usize, bool> = entries.iter().map(|entry| (entry.job, entry.forced)).collect();
    *store.seen_outside() = submission.outside.clone();
    submission.fingerprints.impose(&mut experiment, |job| own.contains_key(&job))?;
    let jobs = experiment.with_ancestors(own.keys().copied());
    let is_network = |&job: &usize| experiment.capabilities(job).gpu == GpuUse::Preferred;
    let gpus = if own.keys().any(is_network) { (host.gpus)()? } else { Vec::new() };
    let settings = Settings {
        cores: number("SLURM_CPUS_PER_TASK").unwrap_or(1).max(1),
        keep_going: true,
        forces: &|job| own.get(&job) == Some(&true),
        computes: &|job| own.contains_key(&job),
        gpus: &|_| gpus.clone(),
        stop: &host.stop,
    };
    let (deadline, mut polling) = (Instant::now() + patience(store), Polling::new(&host.stop));
    let lacks_input = |outcome: &Outcome| outcome.record.is_none() && !own.contains_key(&outcome.job);
    while Instant::now() < deadline && engine::current(&experiment, store, &jobs)?.iter().any(lacks_input) {
        if !polling.pause() {
            break;
        }
    }
    let outcomes = engine::run(&experiment, store, &store.start_run(&submission.folder)?, &jobs, &settings)?;
    Ok(outcomes
        .into_iter()
        .filter(|outcome| own.contains_key(&outcome.job))
        .map(|outcome| (outcome.job, outcome))
        .collect())
}
