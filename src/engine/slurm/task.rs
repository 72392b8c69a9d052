//! One task of an array, on a compute node.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use signal_hook::consts::SIGUSR1;

use super::pace::{Polling, patience};
use super::queue;
use super::submission::{Frozen, Submission, TaskJob, own_hash};
use super::verdict::{self, Ending, Verdict};
use crate::engine::executor::{Executor, RunContext, Work};
use crate::engine::outcome::{Outcome, Status};
use crate::engine::plan::current;
use crate::engine::schedule::Local;
use crate::engine::slots::Gpus;
use crate::experiment::{Experiment, JobId};
use crate::store::{CheckpointContent, Hash, Store};

/// A job that never ends must not go round for ever.
const MOST_REQUEUES: usize = 200;

fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// What a task needs from the program that it is part of.
pub trait Host {
    fn load(&self, frozen: &Frozen) -> Result<Experiment>;

    /// The GPUs that this task was given. Fails if one of `jobs` needs one that is not there.
    fn gpus(&self, experiment: &Experiment, jobs: &[JobId]) -> Result<Box<dyn Gpus>>;
}

/// Runs this task's jobs of the array `name`, and leaves a verdict on each for whoever waits.
pub fn run(folder: &Path, name: &str, host: &dyn Host, stop: &Arc<AtomicBool>) -> Result<()> {
    // Slurm sends this shortly before the time limit.
    let out_of_time = Arc::new(AtomicBool::new(false));
    for flag in [stop, &out_of_time] {
        signal_hook::flag::register(SIGUSR1, Arc::clone(flag))?;
    }
    let submission = Submission::read(folder)?;
    let index = number("SLURM_ARRAY_TASK_ID").context("this is no Slurm task")?;
    let array =
        submission.arrays.iter().find(|array| array.name == name).context("the submission has no such array")?;
    let jobs = array.tasks.get(index).context("the submission has no such task")?;
    let place = submission.place(array, index);
    let store = Store::open(folder.ancestors().nth(2).context("the submission is not in a store")?)?.without_index();

    // What an earlier turn has computed is not forced again, and does not pass for cached.
    let mut ran_earlier = verdict::read(&place);
    ran_earlier.retain(|_, verdict| verdict.ending == Ending::Ran);
    let jobs = jobs.iter().map(|&job| TaskJob { forced: job.forced && !ran_earlier.contains_key(&job.lineage), ..job });
    let jobs = jobs.collect_vec();

    let turn = take_turn(&submission, &jobs, &store, host, stop);
    let stop = match &turn {
        Ok(turn) if out_of_time.load(Ordering::Relaxed) => Stop::at_time_limit(turn, &store),
        _ => Stop::Signal,
    };
    let mut verdicts = Vec::new();
    for TaskJob { job, lineage, .. } in jobs {
        verdicts.push(match (ran_earlier.get(&lineage), &turn) {
            (Some(verdict), _) => verdict.clone(),
            (None, Ok(turn)) => verdict_on(&turn.outcomes[&job], lineage, stop),
            (None, Err(error)) => Verdict { lineage, ending: Ending::Failed, reason: format!("{error:#}") },
        });
    }
    verdict::write(&place, &verdicts)?;

    if turn?.outcomes.values().all(|outcome| outcome.record.is_some()) {
        return Ok(());
    }
    ensure!(stop == Stop::ToBeContinued, "not every job of this task has a result");
    queue::requeue_self()
}

/// What a task did with its own jobs, from one start by Slurm to its end.
struct Turn {
    outcomes: HashMap<JobId, Outcome>,
    /// The checkpoints that it began with, by key.
    checkpoints_before: HashMap<Hash, CheckpointContent>,
}

impl Turn {
    /// Whether it finished a job, or left one further on than it found it. If not, another turn would do the same.
    fn has_progressed(&self, store: &Store) -> bool {
        let none = CheckpointContent::default();
        self.outcomes.values().any(|outcome| match (outcome.status, outcome.key) {
            (Status::Ran, _) => true,
            (Status::Skipped, Some(key)) => {
                store.checkpoint_has_changed(key, self.checkpoints_before.get(&key).unwrap_or(&none))
            }
            _ => false,
        })
    }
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
    fn at_time_limit(turn: &Turn, store: &Store) -> Self {
        if turn.has_progressed(store) && number("SLURM_RESTART_COUNT").unwrap_or(0) < MOST_REQUEUES {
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
            Self::TooLittleTime => {
                "its task's time limit is too short for it to finish, or to save a new checkpoint; raise `resources.time`"
            }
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

fn take_turn(
    submission: &Submission,
    jobs: &[TaskJob],
    store: &Store,
    host: &dyn Host,
    stop: &AtomicBool,
) -> Result<Turn> {
    ensure!(own_hash()? == submission.binary, "the xyexp binary has changed since this job was submitted; run again");
    let mut experiment = host.load(&submission.frozen).context(
        "the experiment does not load in the task: a plugin or an import has changed since it was submitted, or the \
         task's environment lacks something",
    )?;
    let own: HashSet<JobId> = jobs.iter().map(|job| job.job).collect();
    let forced: HashSet<JobId> = jobs.iter().filter(|job| job.forced).map(|job| job.job).collect();
    *store.seen_outside() = submission.outside.clone();
    submission.fingerprints.impose(&mut experiment, &own)?;
    let local = Local {
        cores: number("SLURM_CPUS_PER_TASK").unwrap_or(1).max(1),
        keep_going: true,
        computes_only: Some(own.clone()),
        gpus: host.gpus(&experiment, &own.iter().copied().sorted().collect_vec())?,
    };
    let work = Work { experiment: &experiment, jobs: &experiment.with_ancestors(own.iter().copied()), forced: &forced };

    let before = await_inputs(work, &own, store, stop)?;
    let own_keys = before.iter().filter(|outcome| own.contains(&outcome.job)).filter_map(|outcome| outcome.key);
    let checkpoints_before = own_keys.map(|key| (key, store.checkpoint_content(key))).collect();

    let live = &store.start_run(&submission.folder)?;
    let outcomes = local.execute(work, RunContext { store, live, stop })?.into_iter();
    let outcomes =
        outcomes.filter(|outcome| own.contains(&outcome.job)).map(|outcome| (outcome.job, outcome)).collect();
    Ok(Turn { outcomes, checkpoints_before })
}

/// How the jobs stand, once the results of other tasks have had the time to become visible here.
fn await_inputs(work: Work, own: &HashSet<JobId>, store: &Store, stop: &AtomicBool) -> Result<Vec<Outcome>> {
    let (deadline, mut polling) = (Instant::now() + patience(store), Polling::new(stop));
    loop {
        let outcomes = current(work.experiment, store, work.jobs)?;
        let lacks_input = outcomes.iter().any(|outcome| outcome.record.is_none() && !own.contains(&outcome.job));
        if !lacks_input || Instant::now() >= deadline || !polling.pause() {
            return Ok(outcomes);
        }
    }
}
