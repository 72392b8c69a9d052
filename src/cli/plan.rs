//! `xyexp plan`.

use anyhow::Result;
use itertools::Itertools;

use super::target::Target;
use super::{outcomes, print, say};
use crate::engine::{self, Status};
use crate::stage::Registry;
use crate::text;

/// Say which jobs are stale and why, and run nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp plan limited.yaml --set model.steps=8000")]
pub struct Plan {
    #[command(flatten)]
    target: Target,
    /// Plan only these stages and what they need
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
    /// Print one JSON object with every job's status
    #[arg(long)]
    json: bool,
}

impl Plan {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (experiment, store) = self.target.open(kinds)?;
        let mut outcomes = engine::plan(&experiment, &store, &experiment.select(&self.stages)?)?;
        if let Err(error) = engine::slurm::mark_queued(&experiment, &store, &mut outcomes) {
            say(format_args!("note: some stale jobs may be in Slurm's queue, which cannot be read: {error:#}"));
        }
        let notes = experiment.stages.iter().filter(|stage| !stage.unused.is_empty()).map(|stage| {
            format!(
                "note: {}: not used by the chosen model, and so not in the key: {}",
                stage.name,
                stage.unused.join(", ")
            )
        });
        if self.json {
            notes.for_each(say);
            return outcomes::print_json(&experiment, &outcomes);
        }
        let stale = outcomes.iter().filter(|outcome| outcome.status != Status::Cached);
        let lines = stale.map(|outcome| format!("{}: {}", experiment.job_name(outcome.job), outcome.reason));
        print(lines.chain(notes).chain([outcomes::tally(&outcomes)]).map(|line| text::printable(&line) + "\n").join(""))
    }
}
