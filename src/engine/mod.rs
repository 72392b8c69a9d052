//! From checked jobs to stored results: keys, plans, scheduling and executors. It knows no physics.

mod execute;
mod explain;
mod plan;
mod progress;
mod resolve;
mod schedule;
mod slots;
pub mod slurm;
pub mod worker;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use plan::{current, plan, refuse_oversized, usage_after};
pub use schedule::{Settings, run};

use crate::store::{Hash, Record};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ran,
    Cached,
    Failed,
    Skipped,
    Submitted,
    Running,
    Stale,
}

/// How a job stands, or what became of it.
#[derive(Clone)]
pub struct Outcome {
    pub job: usize,
    /// Unknown while an input is still to come.
    pub key: Option<Hash>,
    pub status: Status,
    pub reason: String,
    pub record: Option<Arc<Record>>,
}

impl Outcome {
    fn without_result(job: usize, key: Option<Hash>, status: Status, reason: impl Into<String>) -> Self {
        Self { job, key, status, reason: reason.into(), record: None }
    }

    fn with_result(job: usize, status: Status, reason: impl Into<String>, record: Arc<Record>) -> Self {
        Self { job, key: Some(record.key), status, reason: reason.into(), record: Some(record) }
    }
}
