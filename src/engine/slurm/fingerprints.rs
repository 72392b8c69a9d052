//! Keeps a task's keys equal to the submitter's, although each runs the plugins' `fingerprint` commands itself.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::experiment::{Experiment, JobId};

/// The fingerprint of each job that has one, by the job's name, as the submitter saw it.
#[derive(Default, Serialize, Deserialize)]
pub struct Fingerprints(BTreeMap<String, String>);

impl Fingerprints {
    pub fn of(experiment: &Experiment) -> Self {
        let mut by_job = BTreeMap::new();
        for job in experiment.jobs.ids() {
            if let Some(fingerprint) = &experiment.jobs[job].outlook.fingerprint {
                by_job.insert(experiment.job_name(job), fingerprint.clone());
            }
        }
        Self(by_job)
    }

    /// Gives a task's `experiment` the submitter's fingerprints, unless a job that it `computes` has another here.
    ///
    /// The task only looks the other jobs up, and their results were made under the submitter's fingerprints.
    /// For a job of its own, the submitter's key would claim an environment that the job did not run in, and
    /// under its own key the submitter would never find the result.
    pub fn impose(&self, experiment: &mut Experiment, computes: &HashSet<JobId>) -> Result<()> {
        for job in experiment.jobs.ids() {
            let submitted = self.0.get(&experiment.job_name(job));
            if computes.contains(&job) && submitted != experiment.jobs[job].outlook.fingerprint.as_ref() {
                bail!(
                    "the `fingerprint` of {} prints something else in the task than at submission, so \
                     nothing was computed\n  \
                     help: if `setup` or `--export` in slurm.yaml changes it, run the `setup` lines in your own shell \
                     before xyexp; if the node changes it, choose a fingerprint that is the same on all nodes; if \
                     you have changed the environment since, run again",
                    plugin_of(experiment, job)
                );
            }
            experiment.jobs[job].outlook.fingerprint = submitted.cloned();
        }
        Ok(())
    }
}

/// A plugin is either the job's kind, or something that a built-in kind runs for it.
fn plugin_of(experiment: &Experiment, job: JobId) -> String {
    let about = experiment.stage_of(job).kind.about();
    if about.capabilities.external {
        format!("the plugin `{}`", about.name)
    } else {
        format!("the plugin of {}", experiment.job_name(job))
    }
}
