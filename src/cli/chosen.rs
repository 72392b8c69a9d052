//! The arguments with which `export`, `files` and `table` name the results of one stage.

use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::target::Target;
use super::view::{self, JobResult, ViewedJob};
use crate::source::Invalid;
use crate::stage::{Axes, Registry};
use crate::store::{Record, Store};
use crate::text;

pub const NOT_COMPUTED: &str = "has no current result; `xyexp run` with the same options computes it";

#[derive(clap::Args)]
pub struct StageChoice {
    #[command(flatten)]
    target: Target,
    pub stage: String,
    /// Read this run of `xyexp history`, whatever the file says now
    #[arg(long, value_name = "NUMBER|NAME", conflicts_with_all = ["set", "sweep"])]
    run: Option<String>,
    /// Take only the jobs with this label
    #[arg(long = "where", value_name = "AXIS=LABEL")]
    conditions: Vec<String>,
}

pub struct ChosenJob {
    pub name: String,
    pub axes: Axes,
    pub record: Arc<Record>,
}

impl StageChoice {
    /// The chosen jobs: at least one, and each with its result.
    pub fn open(&self, kinds: Registry) -> Result<(Store, Vec<ChosenJob>)> {
        let (store, mut jobs) = view::of_stage(&self.target, &self.run, &self.stage, kinds)?;
        if jobs.is_empty() {
            bail!(Invalid::new(format!("stage `{}` has no jobs", self.stage), "check its `only`"));
        }
        for condition in &self.conditions {
            self.narrow(&mut jobs, condition)?;
        }
        Ok((store, jobs.into_iter().map(|job| self.with_result(job)).try_collect()?))
    }

    fn narrow(&self, jobs: &mut Vec<ViewedJob>, condition: &str) -> Result<(), Invalid> {
        let Some((axis, wanted)) = condition.split_once('=') else {
            return Err(Invalid::new(format!("--where {condition} names no label"), "write it as --where gamma=0"));
        };
        if !jobs[0].axes.contains_key(axis) {
            let cause = format!("stage `{}` has no axis `{axis}`", self.stage);
            return Err(Invalid::new(cause, text::suggest(axis, jobs[0].axes.keys())));
        }
        // A number is found however it is spelt.
        let (as_typed, as_number) = (wanted.to_owned(), text::label(&wanted.into()));
        let labels = jobs.iter().map(|job| job.axes[axis].clone()).unique().collect_vec();
        let Some(label) = [as_typed, as_number].into_iter().find(|label| labels.contains(label)) else {
            let cause = format!("stage `{}` has no job with {condition}", self.stage);
            return Err(Invalid::new(cause, format!("`{axis}` is one of {}", labels.join(", "))));
        };
        jobs.retain(|job| job.axes[axis] == label);
        Ok(())
    }

    fn with_result(&self, job: ViewedJob) -> Result<ChosenJob> {
        let name = job.name();
        match (job.result, &self.run) {
            (JobResult::Stored(record), _) => Ok(ChosenJob { name, axes: job.axes, record }),
            (JobResult::Deleted, _) => bail!("the result of {name} in that run has been deleted from the cache"),
            (JobResult::NotComputed, Some(_)) => bail!("{name} has no result in that run"),
            (JobResult::NotComputed, None) => {
                bail!("{name} {NOT_COMPUTED}")
            }
        }
    }
}
