//! Following submitted jobs: for `plan`, and for a run that waits.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;

use super::draft::Ledger;
use super::pace::{Polling, patience};
use super::place::TaskPlace;
use super::queue::{Queue, State, Task};
use super::submission::{self, Submission};
use super::submit::Submitted;
use super::verdict::{self, Ending, Verdict};
use crate::engine::outcome::{Outcome, Status};
use crate::engine::plan::current;
use crate::engine::progress::RunProgress;
use crate::engine::resolve::Resolver;
use crate::experiment::{Experiment, JobId};
use crate::store::Store;

/// Marks the jobs of a plan that are in the queue. Fails, and changes nothing, if that cannot be read.
pub fn mark_queued(experiment: &Experiment, store: &Store, outcomes: &mut [Outcome]) -> Result<()> {
    let open = Submission::all(store);
    if outcomes.iter().all(|outcome| outcome.record.is_some()) || open.is_empty() {
        return Ok(());
    }
    let queue = Submission::read_queue(&open)?;
    let in_queue = submission::queued_jobs(store, &queue);
    let jobs = outcomes.iter().map(|outcome| outcome.job).collect_vec();
    let lineages = Resolver::new(experiment, store).lineages(&jobs)?;
    for outcome in outcomes.iter_mut().filter(|outcome| outcome.record.is_none()) {
        let Some(task) = in_queue.get(&lineages[&outcome.job]).map(|queued| queued.task) else { continue };
        let doing = match task.state {
            State::Pending => format!("queued ({})", task.reason),
            _ => task.state_name.to_lowercase(),
        };
        (outcome.status, outcome.reason) = (Status::Running, format!("{doing} as Slurm job {}", task.id()));
    }
    Ok(())
}

/// Waits until the submitted jobs have left the queue, or until `stop`, and says what became of each.
pub fn wait(experiment: &Experiment, store: &Store, submitted: Submitted, stop: &AtomicBool) -> Result<Vec<Outcome>> {
    let mut watch = Watch::new(experiment, &submitted, patience(store));
    let (clusters, mut polling) = (submitted.ledger.clusters(), Polling::new(stop));
    while !watch.open.is_empty() && polling.pause() {
        match Queue::read(clusters.iter().cloned()) {
            Ok(queue) => watch.update(&queue),
            Err(error) => watch.progress.say(&format!("the state of the jobs is unknown for now: {error:#}")),
        }
    }
    settle(experiment, store, &submitted, &watch.verdicts, stop)
}

/// A task whose jobs have no verdict yet.
#[derive(Default)]
struct OpenTask {
    jobs: Vec<JobId>,
    /// When it was first seen to have ended.
    over_since: Option<Instant>,
}

struct Watch<'a> {
    experiment: &'a Experiment,
    ledger: &'a Ledger,
    patience: Duration,
    open: HashMap<&'a TaskPlace, OpenTask>,
    verdicts: HashMap<JobId, Verdict>,
    progress: RunProgress,
    shown: String,
}

impl<'a> Watch<'a> {
    fn new(experiment: &'a Experiment, Submitted { outcomes, ledger, .. }: &'a Submitted, patience: Duration) -> Self {
        let progress = RunProgress::new(outcomes.len());
        let mut open = HashMap::<_, OpenTask>::new();
        for outcome in outcomes {
            match ledger.of(outcome.job).filter(|_| outcome.record.is_none()) {
                Some(assignment) => open.entry(&assignment.place).or_default().jobs.push(outcome.job),
                None => progress.count(),
            }
        }
        Self { experiment, ledger, patience, open, verdicts: HashMap::new(), progress, shown: String::new() }
    }

    fn update(&mut self, queue: &Queue) {
        for (place, mut task) in std::mem::take(&mut self.open) {
            let last = queue.task(place);
            if last.is_some_and(Task::is_active) || !self.conclude(place, &mut task, last) {
                self.open.insert(place, task);
            }
        }
        if let Some(tasks) = queue.describe(self.open.keys().copied()).filter(|tasks| *tasks != self.shown) {
            self.progress.announce(&tasks);
            self.shown = tasks;
        }
    }

    /// Judges the jobs of a task that has ended, and says whether it did: the task's own word may not be visible yet.
    fn conclude(&mut self, place: &TaskPlace, task: &mut OpenTask, last: Option<&Task>) -> bool {
        let said = verdict::read(place);
        let may_have_spoken = last.is_none_or(|last| last.state == State::Exited);
        let waited = task.over_since.get_or_insert_with(Instant::now).elapsed();
        if said.is_empty() && may_have_spoken && waited < self.patience {
            return false;
        }
        for &job in &task.jobs {
            let lineage = self.ledger.lineages[&job];
            let verdict = verdict::judge(lineage, place, said.get(&lineage), last);
            self.progress.count();
            if verdict.ending == Ending::Failed {
                self.progress.announce(&format!("{} failed: {}", self.experiment.job_name(job), verdict.reason));
            }
            self.verdicts.insert(job, verdict);
        }
        true
    }
}

/// The final outcomes. A result counts only if its record is in the store.
fn settle(
    experiment: &Experiment,
    store: &Store,
    submitted: &Submitted,
    verdicts: &HashMap<JobId, Verdict>,
    stop: &AtomicBool,
) -> Result<Vec<Outcome>> {
    let jobs = submitted.outcomes.iter().map(|outcome| outcome.job).collect_vec();
    let is_unseen = |outcome: &Outcome| {
        outcome.record.is_none() && verdicts.get(&outcome.job).is_some_and(|verdict| verdict.ending.has_result())
    };
    let (deadline, mut polling) = (Instant::now() + patience(store), Polling::new(stop));
    let mut outcomes = current(experiment, store, &jobs)?;
    while outcomes.iter().any(is_unseen) && Instant::now() < deadline && polling.pause() {
        outcomes = current(experiment, store, &jobs)?;
    }

    // Of jobs with the same key, one has run and the others count as cached.
    let mut ran = HashSet::new();
    for outcome in &mut outcomes {
        let Some(need) = submitted.ledger.of(outcome.job).map(|assignment| &assignment.need) else { continue };
        let is_stored = outcome.record.is_some();
        let Some(Verdict { ending, reason, .. }) = verdicts.get(&outcome.job) else {
            if !is_stored {
                (outcome.status, outcome.reason) = (Status::Submitted, "still in the queue".to_owned());
            }
            continue;
        };
        (outcome.status, outcome.reason) = match ending {
            Ending::Ran if is_stored && ran.insert(outcome.key) => (Status::Ran, need.reason.clone()),
            // A forced job that failed still has its old result.
            Ending::Failed if need.had_result => (Status::Failed, reason.clone()),
            _ if is_stored => continue,
            Ending::Ran | Ending::Cached => {
                (Status::Failed, "its task finished, but its result is not in the cache".to_owned())
            }
            Ending::Failed | Ending::Stopped => (Status::Failed, reason.clone()),
            Ending::Skipped => (Status::Skipped, reason.clone()),
        };
        if outcome.status == Status::Failed {
            outcome.record = None;
        }
    }
    Ok(outcomes)
}
