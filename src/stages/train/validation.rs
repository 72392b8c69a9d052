//! Scores of a model against held-out configurations while it trains.

use anyhow::Result;
use itertools::Itertools;

use crate::figures::{Better, Column, Mark, Plot, Reference, TableDescription};
use crate::formats::Manifest;
use crate::models::Reading;
use crate::stage::{Job, Problem};
use crate::stages::metrics::headline_scores;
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
        return Err(Problem::new("inputs.validation", cause, "give both the same `system` and `size`"));
    }
    if validation.temperatures.iter().any(|&temperature| own.lineage.has_seen(&validation.source, temperature)) {
        return Err(repeats_training_data());
    }
    Ok(())
}

/// The effective share of true samples, for a model with a density.
pub const TRUE_ESS: &str = "ess";

/// What the model is scored by.
pub fn scores() -> Vec<Column> {
    let ess = Column::new(TRUE_ESS, "ESS on true samples").better(Better::Higher);
    headline_scores().into_iter().chain([ess]).collect()
}

/// 1/(⟨w⟩⟨1/w⟩) over samples of the true distribution, which is what (Σw)²/(n Σw²) over the model's own tends to.
/// Unlike those, they hold the configurations that the model misses.
pub fn true_ess(log_weights: &[f64], sample_weights: &[f64]) -> f64 {
    let log_mean = |sign: f64| {
        let (weights, log_scale) = relative_weights(&log_weights.iter().map(|one| sign * one).collect_vec());
        let sum: f64 = weights.iter().zip(sample_weights).map(|(weight, own)| weight * own).sum();
        (sum / sample_weights.iter().sum::<f64>()).ln() + log_scale
    };
    (-log_mean(1.0) - log_mean(-1.0)).exp()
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
        caption: "Means over the validation set's temperatures; bands are one standard error over seeds.".into(),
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
        // Two modes of equal probability, of which the model gives one only a thousandth. Nearly all sets of its own
        // samples would lack that mode, and have equal weights.
        let (p, q) = ([0.5, 0.5], [0.999, 0.001]);
        let log_weights = [0, 1].map(|mode| f64::ln(p[mode] / q[mode]) + 700.0);
        let expected = 1.0 / (p[0] * p[0] / q[0] + p[1] * p[1] / q[1]);
        assert!((true_ess(&log_weights, &[1.0, 1.0]) / expected - 1.0).abs() < 1e-9);
    }
}
