//! Scores of a model against held-out configurations while it trains.

use anyhow::Result;
use itertools::Itertools;

use crate::figures::{Better, Column, Mark, Plot, Reference, TableDescription};
use crate::formats::Manifest;
use crate::models::Reading;
use crate::stage::{Job, Problem};
use crate::stages::metrics::{all_scores, headline_scores};
use crate::stages::model::Model;
use crate::stats::relative_weights;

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
pub(super) fn check(validation: &Manifest, own: &Manifest, model: &dyn Model) -> Result<(), Problem> {
    if validation.system != own.system || (validation.size != own.size && !model.serves_any_size()) {
        let [ours, theirs] = [own, validation].map(|side| format!("{} at L = {}", side.system, side.size));
        let cause = format!("the validation set is of {theirs}, but the model is for {ours}");
        let advice =
            if validation.system == own.system { "give both the same `size`" } else { "give both the same `system`" };
        return Err(Problem::new("inputs.validation", cause, advice));
    }
    if validation.temperatures.iter().any(|&temperature| own.lineage.has_seen(&validation.source, temperature)) {
        return Err(repeats_training_data());
    }
    Ok(())
}

/// The effective share of true samples, for a model with a density.
pub const TRUE_ESS: &str = "ess";

fn ess() -> Column {
    Column::new(TRUE_ESS, "ESS on true samples")
        .defined("ESS", "The effective share of the model's samples, as the validation set shows it.")
        .better(Better::Higher)
}

/// The scores that the progress line and the figures show.
fn scores() -> Vec<Column> {
    [headline_scores(), vec![ess()]].concat()
}

pub fn summary() -> Vec<Column> {
    [all_scores(), vec![ess()]].concat()
}

/// ln ⟨w⟩ over samples that have weights of their own.
pub fn log_mean_weight(log_weights: &[f64], sample_weights: &[f64]) -> f64 {
    let (weights, log_scale) = relative_weights(log_weights);
    let sum: f64 = weights.iter().zip(sample_weights).map(|(weight, own)| weight * own).sum();
    (sum / sample_weights[..weights.len()].iter().sum::<f64>()).ln() + log_scale
}

/// The ESS is ⟨w⟩²/⟨w²⟩ over the model's samples, which equals ⟨w⟩ over those divided by ⟨w⟩ over true ones. The first
/// mean shows what the model wastes, and the second what it misses.
pub fn true_ess(log_mean_of_own: f64, log_mean_of_true: f64) -> f64 {
    (log_mean_of_own - log_mean_of_true).exp().clamp(0.0, 1.0)
}

/// The headline scores, for the progress line.
pub fn remark(reading: &Reading) -> String {
    let shown = |column: &Column| {
        let (_, value) = reading.values.iter().find(|(name, _)| *name == column.name)?;
        Some(format!("{} {value:.*}", column.label, if *value < 10.0 { 2 } else { 1 }))
    };
    scores().iter().filter_map(shown).join(", ")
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
        caption: "Means over the validation set's temperatures.".into(),
        rank: 75,
        plots: scores().into_iter().map(plot).collect(),
        ..TableDescription::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn true_samples_show_a_missed_mode() {
        // Of two equally likely modes, the model gives one only a thousandth. Its own samples all lie in the other, and
        // have equal weights.
        let [common, missed] = [0.999, 0.001].map(|chance: f64| (0.5 / chance).ln() + 700.0);
        let ess = true_ess(log_mean_weight(&[common; 2], &[1.0; 2]), log_mean_weight(&[common, missed], &[1.0; 2]));
        assert!((ess - 0.002).abs() < 1e-5, "{ess}");
    }
}
