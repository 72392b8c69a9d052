//! Runs beside a built-in model's training: its progress, its checkpoints and its validation.

use anyhow::Result;
use itertools::Itertools;

use super::validation;
use crate::formats::files::files_under;
use crate::models::{Checkpoint, Course, Family, Request, Supervisor, Trained, Weigher};
use crate::stage::{Artifact, Job};
use crate::stages::counter::Counter;
use crate::stages::drawing::Drawing;
use crate::stages::metrics::Yardstick;
use crate::stages::survey::Weighted;
use crate::stats::Estimate;

pub struct Watch<'a> {
    pub job: &'a Job<'a>,
    pub steps: usize,
    pub validation: Option<&'a Yardstick>,
}

impl Watch<'_> {
    /// ln ⟨w⟩ at each temperature of a set of configurations.
    fn log_mean_weights(&self, set: &Artifact, weigher: &Weigher) -> Result<Vec<f64>> {
        let samples = Weighted::open(set)?;
        let (data, mut at_each) = (&samples.data, Vec::new());
        for (index, &temperature) in data.temperatures.iter().enumerate() {
            let mut log_weights = Vec::new();
            for stretch in data.stretches().take_while(|stretch| stretch.start < validation::MOST_SAMPLES) {
                self.job.continue_or_stop()?;
                let angles = data.read(index, stretch.start..stretch.end.min(validation::MOST_SAMPLES))?;
                log_weights.extend(weigher(&angles, temperature));
            }
            at_each.push(validation::log_mean_weight(&log_weights, &samples.weights(index)));
        }
        Ok(at_each)
    }

    /// As a mean over the temperatures of the validation set, at which the model has drawn `own`.
    fn true_ess(&self, own: &Artifact, weigher: &Weigher) -> Result<f64> {
        let of_own = self.log_mean_weights(own, weigher)?;
        let of_true = self.log_mean_weights(self.job.input("validation")?, weigher)?;
        let at_each = of_own.into_iter().zip(of_true).map(|(own, truth)| validation::true_ess(own, truth));
        Ok(Estimate::mean_of(&at_each.collect_vec()).value)
    }
}

impl<F: Family> Supervisor<F> for Watch<'_> {
    fn stepped(&self, step: usize, course: &Course) -> bool {
        let own_ess = course.own_ess().map(|(size, ess)| format!("ESS {ess:.2} at L = {size}"));
        self.job.progress_with(
            step,
            self.steps,
            &own_ess.chain(course.scores.last().map(validation::remark)).join(", "),
        );
        self.job.checkpoint_due()
    }

    fn save(&self, checkpoint: &Checkpoint<F>) -> Result<()> {
        self.job.save_checkpoint(checkpoint)
    }

    fn wants_to_score(&self, step: usize) -> bool {
        self.validation.is_some() && validation::is_due(step, self.steps)
    }

    fn score(&self, model: &Trained<F>) -> Result<Vec<(String, f64)>> {
        let (Some(yardstick), job) = (self.validation, self.job) else { return Ok(Vec::new()) };
        let (reference, counter) = (job.input("validation")?.manifest()?.unwrap_or_default(), &Counter::unseen(job));
        let (folder, samples) =
            (tempfile::tempdir_in(&job.order.scratch)?, reference.samples.min(validation::MOST_SAMPLES));
        // Always the same noise, so that the scores move with the weights alone.
        let request = Request { size: reference.size, temperatures: &reference.temperatures, samples, seed: 0 };
        Drawing { job, request, counter }.write(model, folder.path())?;
        let own = Artifact { files: files_under(folder.path())?, ..Artifact::default() };
        let mut scores = yardstick.score(&own, counter)?;
        if let Some(weigher) = F::log_weights(model, reference.size, job.order.device)? {
            scores.insert(validation::TRUE_ESS.to_owned(), self.true_ess(&own, &weigher)?);
        }
        tracing::info!("validation: {scores:.3?}");
        Ok(scores.into_iter().collect())
    }
}
