//! A run on the cluster, from the submitter's side.

use anyhow::Result;

use super::draft::SubmitRequest;
use super::site::Site;
use super::submission::Frozen;
use super::{submit, watch};
use crate::engine::executor::{Executor, RunContext, Work};
use crate::engine::outcome::{Outcome, Status};
use crate::engine::progress::say;
use crate::stage::DeviceChoice;
use crate::store::Store;

/// Submits jobs to Slurm, and waits for them.
pub struct Slurm {
    pub frozen: Frozen,
    pub site: Site,
    pub device: DeviceChoice,
    /// Whether to return once every job is in the queue.
    pub detach: bool,
}

impl Slurm {
    /// The scripts and commands that a run would use. This also works where there is no Slurm.
    pub fn preview(&self, work: Work, store: &Store) -> Result<String> {
        submit::preview(&self.request(work), store)
    }

    fn request<'a>(&'a self, work: Work<'a>) -> SubmitRequest<'a> {
        SubmitRequest { work, frozen: &self.frozen, device: self.device, site: &self.site }
    }
}

impl Executor for Slurm {
    /// Each submission registers its keys by itself, since it may outlive the run.
    fn execute(&self, work: Work, RunContext { store, stop, .. }: RunContext) -> Result<Vec<Outcome>> {
        let submitted = submit::submit(&self.request(work), store, stop)?;
        let adopted = submitted.adopted;
        let new = count_queued(&submitted.outcomes) - adopted;
        say(format!("submitted {new} jobs to Slurm, and adopted {adopted} that were queued already"));
        let outcomes =
            if self.detach { submitted.outcomes } else { watch::wait(work.experiment, store, submitted, stop)? };
        if count_queued(&outcomes) > 0 {
            say("the jobs stay in the queue: `xyexp plan` shows them, this command without --detach waits for them, \
                 and `xyexp cancel` ends them");
        }
        Ok(outcomes)
    }
}

fn count_queued(outcomes: &[Outcome]) -> usize {
    outcomes.iter().filter(|outcome| outcome.status == Status::Submitted).count()
}
