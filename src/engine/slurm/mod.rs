//! The Slurm executor.
//!
//! Keys downstream are unknown at submission, so a frozen copy of the experiment is submitted, as job
//! arrays that wait for those of their inputs. Each task derives its keys and stores its own results.
//! The store's records say what is done; the queue only says what may still come.

mod cluster;
mod destination;
mod draft;
mod executor;
mod fingerprints;
mod options;
mod pace;
mod packing;
mod place;
mod queue;
mod sbatch;
mod script;
mod site;
mod submission;
mod submit;
pub mod task;
mod time_limit;
mod verdict;
mod watch;

use std::path::Path;

use anyhow::Result;

pub use executor::Slurm;
pub use script::TASK_COMMAND;
pub use site::Site;
pub use submission::Frozen;
pub use watch::mark_queued;

use crate::source::Invalid;
use crate::store::Store;
use submission::Submission;

/// Refuses a machine without Slurm's commands, before anything is written.
pub fn require() -> Result<(), Invalid> {
    let advice =
        "run this on a cluster's login node, or leave out `--executor slurm`; --dry-run shows the scripts anywhere";
    let found = std::process::Command::new("sbatch").arg("--version").output();
    found.map(drop).map_err(|error| Invalid::new(format!("cannot start Slurm's `sbatch`: {error}"), advice))
}

/// Cancels what is queued or running for the experiment in `file`, and returns how many tasks that was.
pub fn cancel(store: &Store, file: &Path) -> Result<usize> {
    if !Submission::folder_of_all(store).exists() {
        return Ok(0);
    }
    let _lock = Submission::lock(store);
    // A disk that is full must not keep anyone from cancelling.
    let _ = Submission::note_cancel(store, file);
    let ours: Vec<_> = Submission::all(store).into_iter().filter(|submission| submission.is_of(file)).collect();
    let queue = Submission::read_queue(&ours)?;
    // Last first, so that no dependent starts in between.
    let tasks: Vec<_> = ours
        .iter()
        .flat_map(|submission| submission.arrays.iter().rev())
        .flat_map(|array| queue.active(&array.name))
        .collect();
    queue::cancel(tasks.iter().map(|task| &task.array))?;
    Ok(tasks.len())
}

/// Lets go of submissions that have left the queue. With `sweep`, their old folders are deleted too.
///
/// Their results then count as their experiment's, until it next finishes a run. If the queue cannot be read, all stay.
pub fn retire(store: &Store, sweep: bool) {
    if !Submission::folder_of_all(store).exists() {
        return;
    }
    let _lock = Submission::lock(store);
    let open = Submission::all(store);
    if let Ok(queue) = Submission::read_queue(&open) {
        let is_over =
            |submission: &&Submission| submission.arrays.iter().all(|array| queue.active(&array.name).next().is_none());
        open.iter().filter(is_over).for_each(|submission| submission.retire(store));
    }
    if sweep {
        Submission::sweep(store);
    }
}
