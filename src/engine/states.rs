//! The state of every job in one pass of the scheduler.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::outcome::Outcome;
use super::resolve::Resolved;
use crate::experiment::{ById, Experiment, JobId};
use crate::store::Hash;

/// Where a job stands. Only [`JobStates::set`] changes it, and only in these ways:
///
/// ```text
/// Unwanted -> Blocked -> Unblocked -> Ready -> Running
///                            |         ^  |       |
///                            v         |  v       |
///                           Twin     Elsewhere <--+
/// ```
///
/// An unblocked, twin, ready or running job can also become `Over`, which it then stays.
pub enum JobState {
    /// It is no part of this run.
    Unwanted,
    /// Some of the jobs that it reads are not over.
    Blocked {
        inputs_left: usize,
    },
    /// All that it reads is over, so its key can be derived and looked up.
    Unblocked,
    /// It has the key of a job that is to be computed, and will share that one's outcome.
    Twin {
        key: Hash,
    },
    /// It has no result, and waits for a slot.
    Ready(Arc<Resolved>),
    /// Another process has claimed it. It is made ready again at each poll, to see whether that still holds.
    Elsewhere(Arc<Resolved>),
    /// A thread of this process has its claim and a slot.
    Running,
    Over(Outcome),
}

impl JobState {
    fn may_become(&self, next: &Self) -> bool {
        use JobState::*;
        matches!(
            (self, next),
            (Unwanted | Blocked { .. }, Blocked { .. } | Unblocked)
                | (Unblocked, Twin { .. } | Ready(_))
                | (Ready(_), Running | Elsewhere(_))
                | (Running, Elsewhere(_))
                | (Elsewhere(_), Ready(_))
                | (Unblocked | Twin { .. } | Ready(_) | Running, Over(_))
        )
    }

    fn waiting_for(inputs_left: usize) -> Self {
        if inputs_left == 0 { Self::Unblocked } else { Self::Blocked { inputs_left } }
    }
}

/// A job's estimated core-microseconds. Whole numbers can be ordered, and summed without drift.
pub fn estimated_work(experiment: &Experiment, job: JobId) -> u64 {
    (experiment.jobs[job].outlook.work.min(1e7) * 1e6) as u64 + 1000
}

/// Orders the ready jobs, longest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Priority {
    work: Reverse<u64>,
    job: JobId,
}

/// The states, and lists of the jobs in each, so that no step has to look through all jobs.
pub struct JobStates<'a> {
    experiment: &'a Experiment,
    states: ById<JobId, JobState>,
    /// The wanted jobs that read each job, once for each input by which they do.
    readers: ById<JobId, Vec<JobId>>,
    unblocked: BTreeSet<JobId>,
    ready: BTreeSet<Priority>,
    elsewhere: BTreeSet<JobId>,
    /// For the key of each job that is ready, elsewhere or running: its twins.
    twins: HashMap<Hash, Vec<JobId>>,
    ready_work: u64,
    /// Of the wanted jobs that are not over. No job has none.
    work_left: u64,
}

impl<'a> JobStates<'a> {
    /// `wanted` includes all that its jobs read.
    pub fn new(experiment: &'a Experiment, wanted: &[JobId]) -> Self {
        let mut this = Self {
            experiment,
            states: experiment.jobs.map(|_| JobState::Unwanted),
            readers: experiment.jobs.map(|_| Vec::new()),
            unblocked: BTreeSet::new(),
            ready: BTreeSet::new(),
            elsewhere: BTreeSet::new(),
            twins: HashMap::new(),
            ready_work: 0,
            work_left: 0,
        };
        for &job in wanted {
            experiment.jobs[job].parents().for_each(|parent| this.readers[parent].push(job));
            this.set(job, JobState::waiting_for(experiment.jobs[job].parents().count()));
        }
        this
    }

    /// Moves a job on, and keeps the lists in step. A job that is over unblocks those that waited only for it.
    pub fn set(&mut self, job: JobId, next: JobState) {
        assert!(self.states[job].may_become(&next), "{} cannot take this step", self.experiment.job_name(job));
        let work = estimated_work(self.experiment, job);
        let priority = Priority { work: Reverse(work), job };
        match self.states[job] {
            JobState::Unwanted => self.work_left += work,
            JobState::Unblocked => _ = self.unblocked.remove(&job),
            JobState::Ready(_) => {
                self.ready.remove(&priority);
                self.ready_work -= work;
            }
            JobState::Elsewhere(_) => _ = self.elsewhere.remove(&job),
            JobState::Blocked { .. } | JobState::Twin { .. } | JobState::Running | JobState::Over(_) => {}
        }
        match &next {
            JobState::Unblocked => _ = self.unblocked.insert(job),
            JobState::Twin { key } => self.twins.entry(*key).or_default().push(job),
            JobState::Ready(resolved) => {
                self.ready.insert(priority);
                self.ready_work += work;
                self.twins.entry(resolved.key).or_default();
            }
            JobState::Elsewhere(_) => _ = self.elsewhere.insert(job),
            JobState::Over(_) => {
                self.work_left -= work;
                for reader in std::mem::take(&mut self.readers[job]) {
                    if let JobState::Blocked { inputs_left } = self.states[reader] {
                        self.set(reader, JobState::waiting_for(inputs_left - 1));
                    }
                }
            }
            JobState::Unwanted | JobState::Blocked { .. } | JobState::Running => {}
        }
        self.states[job] = next;
    }

    pub fn next_unblocked(&self) -> Option<JobId> {
        self.unblocked.first().copied()
    }

    /// The ready jobs, longest first.
    pub fn ready(&self) -> impl Iterator<Item = &Arc<Resolved>> {
        self.ready.iter().filter_map(|priority| self.resolved(priority.job))
    }

    pub fn elsewhere(&self) -> Vec<Arc<Resolved>> {
        self.elsewhere.iter().filter_map(|&job| self.resolved(job)).cloned().collect()
    }

    fn resolved(&self, job: JobId) -> Option<&Arc<Resolved>> {
        match &self.states[job] {
            JobState::Ready(resolved) | JobState::Elsewhere(resolved) => Some(resolved),
            _ => None,
        }
    }

    /// Whether a job with this key is ready, elsewhere or running.
    pub fn is_under_way(&self, key: Hash) -> bool {
        self.twins.contains_key(&key)
    }

    /// The twins of the job with this key, which is coming to its end. The caller must end them too.
    pub fn take_twins(&mut self, key: Hash) -> Vec<JobId> {
        self.twins.remove(&key).unwrap_or_default()
    }

    /// A ready job's part of the work of all ready jobs.
    pub fn share(&self, job: JobId) -> f64 {
        estimated_work(self.experiment, job) as f64 / self.ready_work as f64
    }

    pub fn work_left(&self) -> u64 {
        self.work_left
    }

    pub fn are_all_over(&self) -> bool {
        self.work_left == 0
    }

    /// The outcomes of the jobs that are over, in the experiment's order.
    pub fn into_outcomes(self) -> Vec<Outcome> {
        let states = self.states.into_items().into_iter();
        states.filter_map(|state| if let JobState::Over(outcome) = state { Some(outcome) } else { None }).collect()
    }
}
