//! Failures that the engine tells apart. It goes by their type, and never by their words.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

/// A job's error, in a form that can pass from its worker to the run.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub struct WorkerFailure {
    pub cause: String,
    pub is_disk_full: bool,
}

impl WorkerFailure {
    pub fn of(error: &anyhow::Error) -> Self {
        Self { cause: format!("{error:#}"), is_disk_full: is_disk_full(error) }
    }
}

/// Whether a write failed for lack of space, in this process or in a worker.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    error.downcast_ref::<WorkerFailure>().is_some_and(|failure| failure.is_disk_full)
        || error.chain().any(|cause| io_kind(cause) == Some(ErrorKind::StorageFull))
}

/// The errors of the CSV and JSON writers hold an I/O error without giving it as their source.
fn io_kind(cause: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
    if let Some(csv::ErrorKind::Io(error)) = cause.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        return Some(error.kind());
    }
    if let Some(error) = cause.downcast_ref::<serde_json::Error>() {
        return error.io_error_kind();
    }
    cause.downcast_ref::<io::Error>().map(io::Error::kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_known_by_its_type_on_both_sides_of_a_worker() {
        let full = || io::Error::from(ErrorKind::StorageFull);
        let cases = [
            (anyhow::Error::from(full()).context("cannot write a checkpoint"), true),
            (csv::Error::from(full()).into(), true),
            (serde_json::Error::io(full()).into(), true),
            (anyhow::anyhow!("a plugin printed: No space left on device"), false),
        ];
        for (error, expected) in cases {
            let sent = serde_json::to_string(&WorkerFailure::of(&error)).unwrap();
            let received: WorkerFailure = serde_json::from_str(&sent).unwrap();
            assert_eq!([is_disk_full(&error), is_disk_full(&received.into())], [expected; 2], "{error:#}");
        }
    }
}
