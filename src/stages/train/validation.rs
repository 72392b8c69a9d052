//! Scores of a model against held-out configurations while it trains.

use anyhow::Result;
use itertools::Itertools;

use crate::figures::{Column, Mark, Plot, Reference, TableDescription};
use crate::formats::Manifest;
use crate::models::Reading;
use crate::stage::{Job, Problem};
use crate::stages::metrics::headline_scores;

const VALIDATION: &str = "validation.csv";
/// What the last scores are called in the summary starts with this.
const PREFIX: &str = "validation_";

/// How often a training is scored, and with at most how many samples at each temperature.
const SCORINGS: usize = 10;
pub const MOST_SAMPLES: usize = 500;

pub fn is_due(step: usize, steps: usize) -> bool {
    step > 0 && (step == steps || step.is_multiple_of(steps.div_ceil(SCORINGS)))
}

pub fn repeats_training_data() -> Problem {
    let cause = "the validation set repeats the training data, so its scores would flatter the model";
    Problem::new("inputs.validation", cause, "give its stage another `seed`, or import other samples")
}

/// Refuses a validation set that does not suit the model, or that it is known to learn from.
pub(super) fn check(validation: &Manifest, model: &Manifest) -> Result<(), Problem> {
    if (&validation.system, validation.size) != (&model.system, model.size) {
        let [ours, theirs] = [model, validation].map(|side| format!("{} at L = {}", side.system, side.size));
        let cause = format!("the validation set is of {theirs}, but the data are of {ours}");
        return Err(Problem::new("inputs.validation", cause, "give both the same `system` and `size`"));
    }
    if validation.temperatures.iter().any(|&temperature| model.lineage.has_seen(&validation.source, temperature)) {
        return Err(repeats_training_data());
    }
    Ok(())
}

/// The headline scores, for the progress line.
pub fn remark(reading: &Reading) -> String {
    let shown = |column: &Column| {
        let (_, value) = reading.values.iter().find(|(name, _)| *name == column.name)?;
        Some(format!("{} {value:.*}", column.label, if *value < 10.0 { 2 } else { 1 }))
    };
    headline_scores().iter().filter_map(shown).join(", ")
}

/// Writes all scores as a table, and the last as the summary.
pub fn write(job: &Job, scores: &[Reading]) -> Result<()> {
    let Some(last) = scores.last() else { return Ok(()) };
    Reading::table(scores).write(&job.folder().join(VALIDATION))?;
    job.write_summary(last.values.iter().map(|(name, value)| (format!("{PREFIX}{name}"), *value)).collect())
}

pub(super) fn description() -> TableDescription {
    let plot = |score: Column| {
        let ceiling =
            Reference { label: "ceiling".into(), y: format!("ceiling_{}", score.name), rows: None, mark: Mark::Dashed };
        Plot { mark: Mark::Band, references: vec![ceiling], ..Plot::new(Column::new("step", "step"), score) }
    };
    TableDescription {
        file: VALIDATION.into(),
        title: "Validation during training".into(),
        caption: "Means over the validation set's temperatures; bands are one standard error over seeds.".into(),
        rank: 75,
        plots: headline_scores().into_iter().map(plot).collect(),
        ..TableDescription::default()
    }
}
