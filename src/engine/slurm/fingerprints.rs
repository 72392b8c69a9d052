//! Keeps a task's keys equal to the submitter's, although each runs the plugins' `fingerprint` commands itself.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::experiment::Experiment;

/// The fingerprint of each stage that has one, by the stage's name, as the submitter saw it.
#[derive(Default, Serialize, Deserialize)]
pub struct Fingerprints(BTreeMap<String, String>);

impl Fingerprints {
    pub fn of(experiment: &Experiment) -> Self {
        let mut by_stage = BTreeMap::new();
        for job in &experiment.jobs {
            if let Some(fingerprint) = &job.outlook.fingerprint {
                by_stage.insert(experiment.stages[job.stage].name.clone(), fingerprint.clone());
            }
        }
        Self(by_stage)
    }

    /// Gives a task's `experiment` the submitter's fingerprints, unless a job that it `computes` has another here.
    ///
    /// The task only looks the other jobs up, and their results were made under the submitter's fingerprints.
    /// For a job of its own, the submitter's key would claim an environment that the job did not run in, and
    /// under its own key the submitter would never find the result.
    pub fn impose(&self, experiment: &mut Experiment, computes: impl Fn(usize) -> bool) -> Result<()> {
        for (index, job) in experiment.jobs.iter_mut().enumerate() {
            let stage = &experiment.stages[job.stage];
            let submitted = self.0.get(&stage.name);
            if computes(index) && submitted != job.outlook.fingerprint.as_ref() {
                bail!(
                    "the `fingerprint` of the plugin `{}` prints something else in the task than at submission, so \
                     nothing was computed\n  \
                     help: if `setup` or `--export` in slurm.yaml changes it, run the `setup` lines in your own shell \
                     before xyexp; if the node changes it, choose a fingerprint that is the same on all nodes; if \
                     you have changed the environment since, run again",
                    stage.kind.about().name
                );
            }
            job.outlook.fingerprint = submitted.cloned();
        }
        Ok(())
    }
}
