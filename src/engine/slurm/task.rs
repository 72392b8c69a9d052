//! One task of an array, on a compute node.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::SIGUSR1;

use super::queue;
use super::submission::{Entry, Frozen, Place, Submission, Verdict, patience};
use crate::engine::{self, Outcome, Settings, Status};
use crate::experiment::Experiment;
use crate::stage::{Device, Nature};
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
    let place = Place {
        folder: folder.to_owned(),
        array: name.to_owned(),
        task: number("SLURM_ARRAY_TASK_ID").context("this is no Slurm task")?,
    };
    let array = submission.arrays.iter().find(|array| array.name == name);
    let entries = array.and_then(|array| array.tasks.get(place.task)).context("the submission has no such task")?;
    let store = Store::open(folder.ancestors().nth(2).context("the submission is not in a store")?)?.without_index();

    let outcomes = compute(&submission, entries, &store, host);
    let earlier: HashMap<_, _> = place.verdicts().into_iter().map(|verdict| (verdict.lineage, verdict)).collect();
    let verdict = |&Entry { job, lineage, .. }: &Entry| match (&outcomes, earlier.get(&lineage)) {
        (_, Some(Verdict { status: Status::Ran, reason, .. })) => {
            Verdict { lineage, status: Status::Ran, reason: reason.clone() }
        }
        (Ok(outcomes), _) => Verdict { lineage, status: outcomes[&job].status, reason: outcomes[&job].reason.clone() },
        (Err(error), _) => Verdict { lineage, status: Status::Failed, reason: format!("{error:#}") },
    };
    place.write_verdicts(&entries.iter().map(verdict).collect::<Vec<_>>())?;

    let outcomes = outcomes?;
    if outcomes.values().all(|outcome| outcome.record.is_some()) {
        return Ok(());
    }
    let has_progressed =
        |outcome: &Outcome| outcome.status == Status::Ran || outcome.key.is_some_and(|key| store.has_checkpoint(key));
    if out_of_time.load(Ordering::Relaxed) {
        if outcomes.values().any(has_progressed) && number("SLURM_RESTART_COUNT").unwrap_or(0) < MOST_REQUEUES {
            return queue::requeue_self();
        }
        bail!("the time limit is too short for any progress; raise `resources.time`");
    }
    bail!("not every job of this task has a result")
}

fn compute(submission: &Submission, entries: &[Entry], store: &Store, host: &Host) -> Result<HashMap<usize, Outcome>> {
    ensure!(own_hash()? == submission.binary, "the xyexp binary has changed since this job was submitted; run again");
    let experiment =
        (host.load)(&submission.frozen).context("a plugin or an import has changed since this job was submitted")?;
    *store.seen_outside() = submission.outside.clone();
    let own: HashMap<usize, bool> = entries.iter().map(|entry| (entry.job, entry.forced)).collect();
    let jobs = experiment.with_ancestors(own.keys().copied());
    let is_network = |&job: &usize| experiment.stage_of(job).kind.about().nature == Nature::Network;
    let gpus = if own.keys().any(is_network) { (host.gpus)()? } else { Vec::new() };
    let settings = Settings {
        cores: number("SLURM_CPUS_PER_TASK").unwrap_or(1).max(1),
        keep_going: true,
        forces: &|job| own.get(&job) == Some(&true),
        computes: &|job| own.contains_key(&job),
        gpus: &|_| gpus.clone(),
        stop: &host.stop,
    };
    let deadline = Instant::now() + patience(store);
    let lacks_input = |outcome: &Outcome| outcome.record.is_none() && !own.contains_key(&outcome.job);
    while Instant::now() < deadline
        && !host.stop.load(Ordering::Relaxed)
        && engine::current(&experiment, store, &jobs)?.iter().any(lacks_input)
    {
        std::thread::sleep(Duration::from_secs(3));
    }
    let outcomes = engine::run(&experiment, store, &store.start_run(&submission.folder)?, &jobs, &settings)?;
    Ok(outcomes
        .into_iter()
        .filter(|outcome| own.contains_key(&outcome.job))
        .map(|outcome| (outcome.job, outcome))
        .collect())
}
