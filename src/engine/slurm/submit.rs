//! Submits the stale jobs that are not in the queue already.
//!
//! A round drafts all that is left, and sends arrays until one cannot go. The next round packs differently, or comes
//! after a pause. Each is a submission of its own, so no file changes under a task, and nothing is locked in a pause.

use std::fs;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::draft::{Draft, Drafter, Ledger, Readiness, SubmitRequest};
use super::pace::Polling;
use super::queue::{ArrayId, Queue};
use super::sbatch::{Answer, Limit, Refusal};
use super::script::NAME_PREFIX;
use super::submission::Submission;
use crate::engine::outcome::Outcome;
use crate::engine::progress::say;
use crate::stage::Interrupted;
use crate::store::Store;

const PARTWAY: &str = "the submission stopped partway; a later run adopts what is queued, and submits the rest";

/// How each job stands after the submission, and which task has it.
pub struct Submitted {
    pub outcomes: Vec<Outcome>,
    /// How many of the submitted jobs were in the queue already.
    pub adopted: usize,
    pub(super) ledger: Ledger,
}

/// What follows a round.
enum Next {
    Finish(Vec<Outcome>),
    /// Another round at once, with tighter bounds.
    Repack,
    /// Another round after a pause, for this reason.
    Wait(String),
    /// The queue could not be read, so nothing was sent.
    Unknown(anyhow::Error),
}

/// The first array of a draft that could not go.
struct Blocked {
    number: usize,
    /// There is none if the array waits for another cluster.
    refusal: Option<Refusal>,
}

/// The scripts and commands that [`submit`] would use. It also works where there is no Slurm.
pub fn preview(request: &SubmitRequest, store: &Store) -> Result<String> {
    let queue = Submission::read_queue(&Submission::all(store)).unwrap_or_default();
    let mut drafter = Drafter::new(request, store)?;
    let draft = drafter.draft(&queue)?;
    let mut shown = String::new();
    for number in 0..draft.packed.len() {
        let (call, readiness) = drafter.call(&draft, number, &queue)?;
        if let Readiness::AfterOtherCluster = readiness {
            shown += "# Once the arrays before it on another cluster have ended:\n";
        }
        shown += &call.show()?;
        drafter.assign(&draft, number, &ArrayId { cluster: call.cluster, number: call.name });
    }
    Ok(shown)
}

/// Returns once every job has a result or a task. That can mean waiting for room in the queue.
pub fn submit(request: &SubmitRequest, store: &Store, stop: &AtomicBool) -> Result<Submitted> {
    fs::create_dir_all(Submission::folder_of_all(store))?;
    let file = &request.work.experiment.file;
    let earlier_cancel = Submission::last_cancel(store, file);
    let mut submitter = Submitter { request, store, drafter: Drafter::new(request, store)? };
    let (mut polling, mut shown) = (Polling::new(stop), None);
    loop {
        let lock = Submission::lock(store);
        ensure!(Submission::last_cancel(store, file) == earlier_cancel, "`xyexp cancel` has ended this submission");
        let next = submitter.round()?;
        drop(lock);
        let reason = match next {
            Next::Finish(outcomes) => return Ok(submitter.finish(outcomes)),
            Next::Repack => continue,
            Next::Wait(reason) => reason,
            Next::Unknown(error) if shown.is_some() => format!("the state of the jobs is unknown for now: {error:#}"),
            Next::Unknown(error) => return Err(error.context("the queue cannot be read, so nothing new is submitted")),
        };
        if shown.as_ref() != Some(&reason) {
            say(&reason);
        }
        shown = Some(reason);
        if !polling.pause() {
            return Err(Interrupted).context(PARTWAY);
        }
    }
}

struct Submitter<'a> {
    request: &'a SubmitRequest<'a>,
    store: &'a Store,
    drafter: Drafter<'a>,
}

impl Submitter<'_> {
    fn round(&mut self) -> Result<Next> {
        // The queue is read first: a job that ends in between is then adopted or cached, but never neither.
        let mut queue = match Submission::read_queue(&Submission::all(self.store)) {
            Ok(queue) => queue,
            Err(error) => return Ok(Next::Unknown(error)),
        };
        let gc = self.store.hold_off_gc();
        let draft = self.drafter.draft(&queue)?;
        if draft.packed.is_empty() {
            return Ok(Next::Finish(draft.outcomes));
        }
        // A submission on record for a cluster that does not exist would make every later look at the queue fail.
        if let Err(error) = queue.include(draft.submission.clusters()) {
            return Ok(Next::Unknown(error));
        }
        draft.submission.write()?;
        let live = self.store.start_run(&draft.submission.folder)?;
        live.register(&draft.outcomes.iter().filter_map(|outcome| outcome.key).collect_vec())?;
        drop(gc);

        let Some(blocked) = self.send(&draft, &queue).context(PARTWAY)? else {
            return Ok(Next::Finish(draft.outcomes));
        };
        if blocked.number == 0 {
            self.store.finish_run(live, None)?;
            fs::remove_dir_all(&draft.submission.folder)?;
        }
        self.get_past(blocked, &draft, &queue).context(PARTWAY)
    }

    fn send(&mut self, draft: &Draft, queue: &Queue) -> Result<Option<Blocked>> {
        for (number, array) in draft.submission.arrays.iter().enumerate() {
            let (call, Readiness::Ready) = self.drafter.call(draft, number, queue)? else {
                return Ok(Some(Blocked { number, refusal: None }));
            };
            match call.send()? {
                Answer::Accepted(id) => {
                    draft.submission.note_cluster(array, &id.cluster)?;
                    self.drafter.assign(draft, number, &id);
                }
                Answer::Refused(refusal) => return Ok(Some(Blocked { number, refusal: Some(refusal) })),
            }
        }
        Ok(None)
    }

    /// Tightens the bounds of the blocked stage, or chooses to wait. Fails if neither can help.
    fn get_past(&mut self, blocked: Blocked, draft: &Draft, queue: &Queue) -> Result<Next> {
        let array = &draft.packed[blocked.number];
        let stage = &self.request.work.experiment.stages[array.demands.stage].name;
        let Some(Refusal { limit, words }) = blocked.refusal else {
            return Ok(
                self.wait(format!("waiting to submit `{stage}` until its turn comes from another cluster"), queue)
            );
        };
        let bounds = self.drafter.bounds.entry(array.demands.stage).or_default();
        if limit == Limit::Time {
            if array.jobs_per_task() == 1 || array.time().is_none() {
                bail!("`{stage}` asks for more time than Slurm allows ({words}); lower `resources.time` or `--time`");
            }
            bounds.jobs_per_task = array.jobs_per_task() / 2;
            return Ok(Next::Repack);
        }

        let clusters = &draft.submission.arrays[blocked.number].clusters;
        let just_sent: usize = draft.packed[..blocked.number].iter().map(|sent| sent.tasks.len()).sum();
        // The limit has admitted xyexp's tasks, and they will end. So an array no larger than their number gets its
        // turn, and packing it any tighter would leave the cluster's nodes unused.
        let sure_to_fit = (just_sent + queue.count_active(clusters, NAME_PREFIX)).max(1);
        if array.tasks.len() > sure_to_fit {
            bounds.tasks_per_array = (array.tasks.len() / 2).max(sure_to_fit);
            return Ok(Next::Repack);
        }
        if limit == Limit::OwnJobs && just_sent + queue.count_active(clusters, "") == 0 {
            bail!(
                "Slurm refuses even one task of `{stage}` ({words}), though you have none in the queue; check the \
                 account, partition and QOS in slurm.yaml"
            );
        }
        Ok(self.wait(format!("waiting to submit `{stage}` until the queue has room ({words})"), queue))
    }

    fn wait(&self, reason: String, queue: &Queue) -> Next {
        match queue.describe(self.drafter.ledger.places()) {
            Some(tasks) => Next::Wait(format!("{reason}. {tasks}")),
            None => Next::Wait(reason),
        }
    }

    fn finish(self, outcomes: Vec<Outcome>) -> Submitted {
        let ledger = self.drafter.ledger;
        let assignments = outcomes.iter().filter_map(|outcome| ledger.of(outcome.job));
        Submitted { adopted: assignments.filter(|assignment| assignment.adopted).count(), outcomes, ledger }
    }
}
