//! How a job stands, or what became of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::experiment::JobId;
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
    pub job: JobId,
    /// Unknown while an input is still to come.
    pub key: Option<Hash>,
    pub status: Status,
    /// For people only: nothing is decided from it.
    pub reason: String,
    pub record: Option<Arc<Record>>,
}

impl Outcome {
    pub(super) fn without_result(job: JobId, key: Option<Hash>, status: Status, reason: impl Into<String>) -> Self {
        Self { job, key, status, reason: reason.into(), record: None }
    }

    pub(super) fn with_result(job: JobId, status: Status, reason: impl Into<String>, record: Arc<Record>) -> Self {
        Self { job, key: Some(record.key), status, reason: reason.into(), record: Some(record) }
    }
}
