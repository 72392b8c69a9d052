//! What every way of running jobs has in common.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::outcome::Outcome;
use crate::experiment::{Experiment, JobId};
use crate::store::{LiveRun, Store};

/// The jobs that a run is to bring up to date.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub experiment: &'a Experiment,
    /// In the experiment's order, and with all that they read.
    pub jobs: &'a [JobId],
    /// The jobs that are to run even if they have a result.
    pub forced: &'a HashSet<JobId>,
}

/// The reason that is given for a job that ran because it was forced.
pub const FORCED: &str = "forced";

/// Where a run keeps its results, and how it is told to stop.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub store: &'a Store,
    /// Keys that are registered here are safe from `gc`.
    pub live: &'a LiveRun,
    /// Raised by Ctrl-C and SIGTERM.
    pub stop: &'a AtomicBool,
}

impl RunContext<'_> {
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

/// A place where jobs run: this machine, or a cluster.
pub trait Executor {
    /// Gets the stale and the forced jobs computed, and returns an outcome for each of `work.jobs`, in their order.
    ///
    /// An outcome has a record only if that is in the store. A job that fails is an outcome, and an error means that
    /// the executor itself could not go on. Once the run is told to stop, this returns soon and keeps what is finished.
    fn execute(&self, work: Work, run: RunContext) -> Result<Vec<Outcome>>;
}
