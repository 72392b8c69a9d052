//! What a task says of its jobs, and what is concluded when it has said nothing.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::place::TaskPlace;
use super::queue::{State, Task};
use crate::formats::files::end_of;
use crate::store::Hash;
use crate::text;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Ran,
    Cached,
    Failed,
    /// An input has no result.
    Skipped,
    /// A signal came first.
    Stopped,
}

impl Ending {
    pub fn has_result(self) -> bool {
        matches!(self, Self::Ran | Self::Cached)
    }
}

/// What became of one job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub lineage: Hash,
    #[serde(rename = "status")]
    pub ending: Ending,
    pub reason: String,
}

/// A task's verdicts by lineage; none if it has not come that far.
pub fn read(place: &TaskPlace) -> HashMap<Hash, Verdict> {
    let bytes = fs::read(place.log().with_extension("json")).unwrap_or_default();
    let verdicts: Vec<Verdict> = serde_json::from_slice(&bytes).unwrap_or_default();
    verdicts.into_iter().map(|verdict| (verdict.lineage, verdict)).collect()
}

pub fn write(place: &TaskPlace, verdicts: &[Verdict]) -> Result<()> {
    Ok(fs::write(place.log().with_extension("json"), serde_json::to_vec(verdicts)?)?)
}

/// What a task that has ended did for one job, from what it `said` and from Slurm's `last` line on it, if any is left.
pub fn judge(lineage: Hash, place: &TaskPlace, said: Option<&Verdict>, last: Option<&Task>) -> Verdict {
    let log = place.log();
    // Slurm makes the log as it starts a task.
    let has_started = said.is_some() || log.exists();
    let cause = match (said, last) {
        (Some(verdict), _) if verdict.ending.has_result() => return verdict.clone(),
        (_, Some(task)) if task.state != State::Exited => ended_by_slurm(task, has_started),
        (Some(verdict), _) if verdict.ending == Ending::Skipped => return verdict.clone(),
        (Some(verdict), _) => verdict.reason.clone(),
        (None, _) if has_started => {
            format!("its task ended early: a line of `setup` failed, or it was killed{}", last_lines(&log))
        }
        (None, Some(task)) => format!(
            "Slurm could not start its task ({}); can the compute nodes write to {}?",
            task.reason,
            place.folder.display()
        ),
        (None, None) => "its task was cancelled before it started".to_owned(),
    };
    let reason = if has_started { format!("{cause}\n  log: {}", log.display()) } else { cause };
    Verdict { lineage, ending: Ending::Failed, reason }
}

fn ended_by_slurm(task: &Task, has_started: bool) -> String {
    match task.state {
        State::OutOfMemory => "it ran out of memory (OUT_OF_MEMORY); raise `resources.memory`".to_owned(),
        State::OutOfTime => "it hit its time limit (TIMEOUT); raise `resources.time`".to_owned(),
        _ if has_started => format!("Slurm ended its task as {}", task.state_name),
        _ => format!("Slurm ended its task as {} before it started", task.state_name),
    }
}

fn last_lines(log: &Path) -> String {
    let end = end_of(log, 2000, 0).unwrap_or_default();
    String::from_utf8_lossy(&end).lines().tail(5).map(|line| format!("\n  | {}", text::printable(line))).collect()
}
