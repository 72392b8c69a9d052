//! `xyexp compare`.

use anyhow::Result;

use super::target::Target;
use super::{outcomes, print, say};
use crate::engine;
use crate::report::Format;
use crate::source::Invalid;
use crate::stage::Registry;

/// Print the summaries of the current jobs, with mean and standard error over a `seed` axis
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp compare limited.yaml --sort overlap_energy --format markdown")]
pub struct Compare {
    #[command(flatten)]
    target: Target,
    /// Compare only these stages
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
    /// Sort by a column (highest first), or by an axis or `stage` (rising); a leading - reverses that
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    sort: Option<String>,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Compare {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (experiment, store) = self.target.open(kinds)?;
        let mut outcomes = engine::current(&experiment, &store, &experiment.select(&self.stages)?)?;
        outcomes
            .retain(|outcome| self.stages.is_empty() || self.stages.contains(&experiment.stage_of(outcome.job).name));
        let mut comparison = outcomes::comparison(&experiment, &outcomes);
        if let Some(by) = self.sort.as_ref().filter(|_| !comparison.entries.is_empty()) {
            comparison
                .sort(by)
                .map_err(|advice| Invalid::new(format!("--sort {by}: the table has no such column"), advice))?;
        }
        match outcomes.iter().filter(|outcome| outcome.record.is_none()).count() {
            0 if comparison.entries.is_empty() => {
                say("note: no stage writes a summary, so there is nothing to compare")
            }
            0 => {}
            stale => say(format_args!(
                "note: {stale} of {} jobs have no result yet and are left out; `xyexp run` computes them",
                outcomes.len()
            )),
        }
        print(comparison.render(if self.json { Format::Json } else { self.format })?)
    }
}
