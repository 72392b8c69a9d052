//! The local executor: it runs stale jobs side by side, each as soon as its inputs are there.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::execute::Execution;
use super::executor::{Executor, FORCED, RunContext, Work};
use super::explain::Explainer;
use super::outcome::{Outcome, Status};
use super::progress::RunProgress;
use super::resolve::{Resolved, Resolver};
use super::slots::{Gpus, Slot, Slots, Wish, physical_memory};
use super::states::{JobState, JobStates, estimated_work};
use crate::experiment::JobId;
use crate::stage::{Device, Interrupted};
use crate::store::{Asked, Claim, ClaimLost, Damaged, Hash, Record};
use crate::text;

/// How often a job that another process is computing is looked at.
const POLL: Duration = Duration::from_millis(50);

/// Runs jobs on this machine.
pub struct Local {
    pub cores: usize,
    /// Whether jobs still start after one has failed.
    pub keep_going: bool,
    /// If there is a set, all other jobs are only looked up. A Slurm task computes only its own.
    pub computes_only: Option<HashSet<JobId>>,
    pub gpus: Box<dyn Gpus>,
}

impl Executor for Local {
    fn execute(&self, work: Work, run: RunContext) -> Result<Vec<Outcome>> {
        let mut ran = HashMap::new();
        let mut passes_left = work.experiment.stages.len();
        loop {
            let mut pass = Pass::new(self, work, run, ran);
            pass.run_to_end()?;
            // A damaged input has been evicted, so another pass computes it again.
            if !pass.met_damage || passes_left == 0 || run.is_stopped() {
                return Ok(pass.states.into_outcomes());
            }
            ran = pass.ran;
            passes_left -= 1;
        }
    }
}

/// The job that computed a key, and why.
struct RanJob {
    job: JobId,
    reason: String,
}

/// A job that has all it needs to start.
struct Starting<'a> {
    resolved: Arc<Resolved>,
    claim: Claim<'a>,
    slot: Slot,
}

/// What a job's thread sends back.
struct Finished {
    resolved: Arc<Resolved>,
    slot: Slot,
    result: Result<Arc<Record>>,
}

/// How the estimates have compared with the truth, over the jobs that ran.
#[derive(Default)]
struct Pace {
    estimated_work: u64,
    core_seconds: f64,
}

impl Pace {
    fn core_seconds_for(&self, work: u64) -> f64 {
        work as f64 * self.core_seconds / self.estimated_work as f64
    }
}

/// Takes each job to an outcome, once.
struct Pass<'a> {
    local: &'a Local,
    work: Work<'a>,
    run: RunContext<'a>,
    states: JobStates<'a>,
    resolver: Resolver<'a>,
    slots: Slots,
    /// What has been computed, in this pass or an earlier one.
    ran: HashMap<Hash, RanJob>,
    /// No further job starts, since one has failed.
    halted: bool,
    met_damage: bool,

    progress: Arc<RunProgress>,
    pace: Pace,
    /// It reads the last run, so it is only made once a job has run.
    explainer: OnceCell<Explainer<'a>>,
    /// The jobs of which the user has been told that another run computes them.
    said_to_wait: HashSet<JobId>,
}

impl<'a> Pass<'a> {
    fn new(local: &'a Local, work: Work<'a>, run: RunContext<'a>, ran: HashMap<Hash, RanJob>) -> Self {
        Self {
            local,
            work,
            run,
            states: JobStates::new(work.experiment, work.jobs),
            resolver: Resolver::new(work.experiment, run.store),
            slots: Slots::new(local.cores, physical_memory()),
            ran,
            halted: false,
            met_damage: false,
            progress: Arc::new(RunProgress::new(work.jobs.len())),
            pace: Pace::default(),
            explainer: OnceCell::new(),
            said_to_wait: HashSet::new(),
        }
    }

    fn run_to_end(&mut self) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        std::thread::scope(|scope| {
            loop {
                self.look_up()?;
                while let Some(starting) = self.next_start() {
                    let (compute, sender) = (self.start(starting), sender.clone());
                    scope.spawn(move || _ = sender.send(compute()));
                }
                if self.states.are_all_over() {
                    return Ok(());
                }
                if self.states.next_unblocked().is_some() {
                    continue;
                }
                if let Ok(finished) = receiver.recv_timeout(POLL) {
                    self.finish(finished);
                }
                for resolved in self.states.elsewhere() {
                    self.states.set(resolved.job, JobState::Ready(resolved));
                }
            }
        })
    }

    fn name(&self, job: JobId) -> String {
        self.work.experiment.job_name(job)
    }

    fn is_forced(&self, resolved: &Resolved) -> bool {
        self.work.forced.contains(&resolved.job) && !self.ran.contains_key(&resolved.key)
    }

    /// Derives the keys of unblocked jobs, and settles those that are stored.
    fn look_up(&mut self) -> Result<()> {
        if self.states.next_unblocked().is_none() {
            return Ok(());
        }
        let _gc = self.run.store.hold_off_gc();
        let mut keys = Vec::new();
        while let Some(job) = self.states.next_unblocked() {
            match self.resolver.resolve(job) {
                Ok(Some(resolved)) => {
                    keys.push(resolved.key);
                    self.admit(resolved);
                }
                Ok(None) => self.skip(job, None, format!("needs {}", self.resolver.missing(job))),
                Err(error) => self.fail(job, None, &error),
            }
        }
        self.run.live.register(&keys)
    }

    fn admit(&mut self, resolved: Resolved) {
        let Resolved { job, key, .. } = resolved;
        if self.states.is_under_way(key) {
            self.states.set(job, JobState::Twin { key });
        } else if let Some(stored) = self.stored(&resolved) {
            self.conclude(stored);
        } else if self.local.computes_only.as_ref().is_none_or(|own| own.contains(&job)) {
            self.states.set(job, JobState::Ready(Arc::new(resolved)));
        } else {
            self.conclude(Outcome::without_result(job, Some(key), Status::Stale, "has no result"));
        }
    }

    /// The outcome of a job whose stored result serves.
    fn stored(&self, resolved: &Resolved) -> Option<Outcome> {
        if self.is_forced(resolved) {
            return None;
        }
        let record = self.run.store.lookup(resolved.key)?;
        Some(match self.ran.get(&resolved.key) {
            Some(ran) if ran.job == resolved.job => Outcome::with_result(ran.job, Status::Ran, &ran.reason, record),
            _ => Outcome::with_result(resolved.job, Status::Cached, "", record),
        })
    }

    /// The next job to start. Ready jobs that turn out not to need a start are dealt with on the way.
    fn next_start(&mut self) -> Option<Starting<'a>> {
        loop {
            let interrupted = self.run.is_stopped();
            if interrupted || self.halted {
                let resolved = self.states.ready().next()?;
                let reason = if interrupted { "interrupted" } else { "not started, since another job failed" };
                self.skip(resolved.job, Some(resolved.key), reason.to_owned());
                continue;
            }
            let (resolved, slot) = self.next_that_fits()?;
            match self.run.store.claim(resolved.key) {
                // Another process may have finished it since it was looked up.
                Ok(Asked::Granted(claim)) => match self.stored(&resolved) {
                    Some(stored) => self.conclude(stored),
                    None => return Some(Starting { resolved, claim, slot }),
                },
                Ok(Asked::HeldBy(holder)) => self.wait_for(resolved, holder),
                Err(error) => self.fail(resolved.job, Some(resolved.key), &error),
            }
            self.slots.release(slot);
        }
    }

    /// The longest ready job for which there is a slot, and that slot.
    fn next_that_fits(&mut self) -> Option<(Arc<Resolved>, Slot)> {
        if self.slots.free_cores() == 0 {
            return None;
        }
        let experiment = self.work.experiment;
        for resolved in self.states.ready() {
            let job = resolved.job;
            let wish = Wish {
                resources: experiment.jobs[job].resources,
                gpus: &self.local.gpus.for_job(experiment, job),
                share: self.states.share(job),
                is_external: experiment.capabilities(job).external,
            };
            if let Some(slot) = self.slots.take(&wish) {
                return Some((resolved.clone(), slot));
            }
            // Smaller jobs would take each core as it comes free, and leave the card idle until they are all done.
            if self.slots.free_gpu(wish.gpus).is_some() {
                return None;
            }
        }
        None
    }

    fn wait_for(&mut self, resolved: Arc<Resolved>, holder: impl std::fmt::Display) {
        if self.said_to_wait.insert(resolved.job) {
            let name = text::printable(&self.name(resolved.job));
            self.progress.say(&format!("{name}: waiting for another run that computes it ({holder})"));
        }
        self.states.set(resolved.job, JobState::Elsewhere(resolved));
    }

    /// Marks a job as running, and returns what its thread has to do.
    fn start(&mut self, Starting { resolved, claim, slot }: Starting<'a>) -> impl FnOnce() -> Finished + use<'a> {
        self.states.set(resolved.job, JobState::Running);
        let (experiment, RunContext { store, stop, .. }) = (self.work.experiment, self.run);
        let (forced, progress) = (self.is_forced(&resolved), self.progress.clone());
        move || {
            let bar = progress.start(experiment.job_name(resolved.job));
            let execution = Execution { experiment, store, resolved: &resolved, claim, slot, forced, stop };
            let result = execution.run(&|reached| bar.update(reached));
            Finished { resolved, slot, result }
        }
    }

    fn finish(&mut self, Finished { resolved, slot, result }: Finished) {
        self.slots.release(slot);
        let (job, key) = (resolved.job, resolved.key);
        match result {
            Ok(record) => self.succeed(&resolved, record),
            // The other run's result serves, and if there is none the job is claimed again.
            Err(error) if error.is::<ClaimLost>() => {
                self.progress.say(&format!("{}: {error}", text::printable(&self.name(job))));
                self.states.set(job, JobState::Elsewhere(resolved));
            }
            Err(error) if error.is::<Interrupted>() || error.is::<Damaged>() => {
                self.met_damage |= error.is::<Damaged>();
                self.skip(job, Some(key), error.to_string());
            }
            Err(error) => self.fail(job, Some(key), &self.with_advice(error, job, slot.device)),
        }
    }

    fn with_advice(&self, error: anyhow::Error, job: JobId, device: Device) -> anyhow::Error {
        if self.work.experiment.capabilities(job).external {
            return error;
        }
        match self.local.gpus.advice(device, &format!("{error:#}")) {
            Some(advice) => anyhow!("{advice} ({error:#})"),
            None => error,
        }
    }

    fn succeed(&mut self, resolved: &Resolved, record: Arc<Record>) {
        let (job, experiment) = (resolved.job, self.work.experiment);
        let reason = if self.is_forced(resolved) {
            FORCED.to_owned()
        } else {
            self.explainer.get_or_init(|| Explainer::new(experiment, self.run.store)).reason(job, &resolved.recipe)
        };
        let took = text::duration(record.provenance.seconds);
        self.pace.estimated_work += estimated_work(experiment, job);
        self.pace.core_seconds += record.provenance.core_seconds();
        self.ran.insert(resolved.key, RanJob { job, reason: reason.clone() });
        self.conclude(Outcome::with_result(job, Status::Ran, reason, record));
        self.progress.expect(self.pace.core_seconds_for(self.states.work_left()) / self.local.cores as f64);
        self.progress.announce(&format!("{} ran in {took}", self.name(job)));
    }

    fn skip(&mut self, job: JobId, key: Option<Hash>, reason: String) {
        self.conclude(Outcome::without_result(job, key, Status::Skipped, reason));
    }

    fn fail(&mut self, job: JobId, key: Option<Hash>, error: &anyhow::Error) {
        self.halted |= !self.local.keep_going;
        self.conclude(Outcome::without_result(job, key, Status::Failed, format!("{error:#}")));
        let log = key.map(|key| format!("\n  log: {}", self.run.store.log_path(key).display())).unwrap_or_default();
        self.progress.announce(&format!("{} failed: {error:#}{log}", self.name(job)));
    }

    /// Gives a job, and its twins, their outcome.
    fn conclude(&mut self, outcome: Outcome) {
        for twin in outcome.key.map(|key| self.states.take_twins(key)).unwrap_or_default() {
            let status = if outcome.status == Status::Ran { Status::Cached } else { outcome.status };
            let reason = format!("the same job as {}", self.name(outcome.job));
            self.conclude(Outcome { job: twin, status, reason, ..outcome.clone() });
        }
        if let Some(record) = &outcome.record {
            self.resolver.settle(outcome.job, record.clone());
        }
        self.states.set(outcome.job, JobState::Over(outcome));
        self.progress.count();
    }
}
