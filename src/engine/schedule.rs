//! Runs the stale jobs of an experiment side by side, each as soon as its inputs are there.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;

use super::execute::Execution;
use super::explain::Explainer;
use super::progress::Progress;
use super::resolve::{Resolved, Resolver};
use super::slots::{Slot, Slots, Wish};
use super::{Outcome, Status};
use crate::experiment::Experiment;
use crate::stage::{Device, DeviceChoice, GpuUse, Interrupted};
use crate::store::{Asked, Claim, ClaimLost, Damaged, Hash, LiveRun, Record, Store};
use crate::text;

/// How often a job that another process is computing is looked at.
const POLL: Duration = Duration::from_millis(50);

pub struct Settings<'a> {
    pub cores: usize,
    pub keep_going: bool,
    /// Whether a job is to run even though it has a result.
    pub forces: &'a dyn Fn(usize) -> bool,
    /// Whether a job without a result may be computed here.
    pub computes: &'a dyn Fn(usize) -> bool,
    /// The GPUs for a network job that asks for this device; none means the CPU.
    pub gpus: &'a dyn Fn(DeviceChoice) -> Vec<Device>,
    pub stop: &'a AtomicBool,
}

/// Brings `jobs`, which include all that they read, up to date.
pub fn run(
    experiment: &Experiment,
    store: &Store,
    live: &LiveRun,
    jobs: &[usize],
    settings: &Settings,
) -> Result<Vec<Outcome>> {
    let mut ran = HashMap::new();
    let mut passes_left = experiment.stages.len();
    loop {
        let progress = Progress::new(jobs.len());
        let mut scheduler = Scheduler::new(experiment, store, live, settings, &progress, &mut ran);
        scheduler.run(jobs)?;
        // A damaged input has been evicted, so another pass computes it again.
        if !scheduler.met_damage || passes_left == 0 || settings.stop.load(Ordering::Relaxed) {
            return Ok(scheduler.outcomes.into_iter().flatten().collect());
        }
        passes_left -= 1;
    }
}

struct Finished {
    resolved: Resolved,
    slot: Slot,
    result: Result<Arc<Record>>,
}

struct Scheduler<'a, 'p> {
    experiment: &'a Experiment,
    store: &'a Store,
    live: &'a LiveRun,
    settings: &'a Settings<'a>,
    progress: &'p Progress,
    resolver: Resolver<'a>,
    explainer: LazyCell<Explainer<'a>, Box<dyn FnOnce() -> Explainer<'a> + 'a>>,
    slots: Slots,
    outcomes: Vec<Option<Outcome>>,
    children: Vec<Vec<usize>>,
    /// How many inputs of each job are not over yet.
    pending: Vec<usize>,
    /// Jobs whose inputs are over, and that have not been looked up.
    unblocked: Vec<usize>,
    /// Stale jobs, longest first.
    ready: BTreeMap<(Reverse<u64>, usize), Resolved>,
    ready_work: u64,
    /// Stale jobs that another process has claimed.
    claimed_elsewhere: Vec<Resolved>,
    /// The jobs of which the user has been told that.
    said_to_wait: HashSet<usize>,
    /// For each key that is ready or running, the other jobs that have it too.
    twins: HashMap<Hash, Vec<usize>>,
    /// The job that ran each key, with its reason, over all passes.
    ran: &'p mut HashMap<Hash, (usize, String)>,
    work_left: u64,
    /// The estimated and the real core-microseconds of the jobs that ran.
    work_done: [f64; 2],
    halted: bool,
    met_damage: bool,
}

impl<'a, 'p> Scheduler<'a, 'p> {
    fn new(
        experiment: &'a Experiment,
        store: &'a Store,
        live: &'a LiveRun,
        settings: &'a Settings<'a>,
        progress: &'p Progress,
        ran: &'p mut HashMap<Hash, (usize, String)>,
    ) -> Self {
        let count = experiment.jobs.len();
        Self {
            experiment,
            store,
            live,
            settings,
            progress,
            resolver: Resolver::new(experiment, store),
            explainer: LazyCell::new(Box::new(|| Explainer::new(experiment, store))),
            slots: Slots::new(settings.cores, physical_memory()),
            outcomes: vec![None; count],
            children: vec![Vec::new(); count],
            pending: vec![0; count],
            unblocked: Vec::new(),
            ready: BTreeMap::new(),
            ready_work: 0,
            claimed_elsewhere: Vec::new(),
            said_to_wait: HashSet::new(),
            twins: HashMap::new(),
            ran,
            work_left: 0,
            work_done: [0.0; 2],
            halted: false,
            met_damage: false,
        }
    }

    fn run(&mut self, jobs: &[usize]) -> Result<()> {
        for &job in jobs {
            for parent in self.experiment.jobs[job].parents() {
                self.children[parent].push(job);
                self.pending[job] += 1;
            }
            self.work_left += self.work(job);
        }
        self.unblocked.extend(jobs.iter().filter(|&&job| self.pending[job] == 0));
        let (sender, receiver) = mpsc::channel();
        std::thread::scope(|scope| {
            let mut running = 0;
            loop {
                self.look_up()?;
                while let Some((resolved, claim, slot)) = self.next_start() {
                    let (experiment, store, stop, progress) =
                        (self.experiment, self.store, self.settings.stop, self.progress);
                    let (forced, sender) = (self.is_forced(&resolved), sender.clone());
                    running += 1;
                    scope.spawn(move || {
                        let bar = progress.start(experiment.job_name(resolved.job));
                        let execution = Execution { experiment, store, resolved: &resolved, claim, slot, forced, stop };
                        let result = execution.run(&|progress| bar.update(progress));
                        let _ = sender.send(Finished { resolved, slot, result });
                    });
                }
                if !self.unblocked.is_empty() {
                    continue;
                }
                if running == 0 && self.ready.is_empty() && self.claimed_elsewhere.is_empty() {
                    return Ok(());
                }
                if let Ok(finished) = receiver.recv_timeout(POLL) {
                    running -= 1;
                    self.finish(finished);
                }
                for resolved in std::mem::take(&mut self.claimed_elsewhere) {
                    self.make_ready(resolved);
                }
            }
        })
    }

    /// A job's estimated core-microseconds.
    fn work(&self, job: usize) -> u64 {
        (self.experiment.jobs[job].outlook.work.min(1e7) * 1e6) as u64 + 1000
    }

    fn is_forced(&self, resolved: &Resolved) -> bool {
        (self.settings.forces)(resolved.job) && !self.ran.contains_key(&resolved.key)
    }

    /// Derives the keys of unblocked jobs, and settles those that are stored.
    fn look_up(&mut self) -> Result<()> {
        let _gc = (!self.unblocked.is_empty()).then(|| self.store.hold_off_gc());
        let mut keys = Vec::new();
        while !self.unblocked.is_empty() {
            for job in std::mem::take(&mut self.unblocked) {
                match self.resolver.resolve(job) {
                    Ok(Some(resolved)) => {
                        keys.push(resolved.key);
                        self.admit(resolved);
                    }
                    Ok(None) => {
                        let reason = format!("needs {}", self.resolver.missing(job));
                        self.conclude(Outcome::without_result(job, None, Status::Skipped, reason));
                    }
                    Err(error) => self.fail(job, None, &error),
                }
            }
        }
        self.live.register(&keys)
    }

    fn admit(&mut self, resolved: Resolved) {
        if let Some(twins) = self.twins.get_mut(&resolved.key) {
            twins.push(resolved.job);
        } else if let Some(stored) = self.stored(&resolved) {
            self.conclude(stored);
        } else if (self.settings.computes)(resolved.job) {
            self.twins.insert(resolved.key, Vec::new());
            self.make_ready(resolved);
        } else {
            self.conclude(Outcome::without_result(resolved.job, Some(resolved.key), Status::Stale, "has no result"));
        }
    }

    fn stored(&self, resolved: &Resolved) -> Option<Outcome> {
        let record = (!self.is_forced(resolved)).then(|| self.store.lookup(resolved.key))??;
        Some(match self.ran.get(&resolved.key) {
            Some((job, reason)) if *job == resolved.job => Outcome::with_result(*job, Status::Ran, reason, record),
            _ => Outcome::with_result(resolved.job, Status::Cached, "", record),
        })
    }

    fn make_ready(&mut self, resolved: Resolved) {
        self.ready_work += self.work(resolved.job);
        self.ready.insert((Reverse(self.work(resolved.job)), resolved.job), resolved);
    }

    /// The next job to start, claimed and with its slot.
    fn next_start(&mut self) -> Option<(Resolved, Claim<'a>, Slot)> {
        loop {
            let interrupted = self.settings.stop.load(Ordering::Relaxed);
            if interrupted || self.halted {
                let (place, resolved) = self.ready.pop_first()?;
                self.ready_work -= place.0.0;
                let reason = if interrupted { "interrupted" } else { "not started, since another job failed" };
                self.conclude(Outcome::without_result(resolved.job, Some(resolved.key), Status::Skipped, reason));
                continue;
            }
            let (resolved, slot) = self.next_that_fits()?;
            match self.store.claim(resolved.key) {
                // Another process may have finished it since it was looked up.
                Ok(Asked::Granted(claim)) => match self.stored(&resolved) {
                    Some(stored) => self.conclude(stored),
                    None => return Some((resolved, claim, slot)),
                },
                Ok(Asked::HeldBy(holder)) => self.wait_for(resolved, holder),
                Err(error) => self.fail(resolved.job, Some(resolved.key), &error),
            }
            self.slots.release(slot);
        }
    }

    fn wait_for(&mut self, resolved: Resolved, holder: impl std::fmt::Display) {
        if self.said_to_wait.insert(resolved.job) {
            let name = text::printable(&self.experiment.job_name(resolved.job));
            self.progress.say(&format!("{name}: waiting for another run that computes it ({holder})"));
        }
        self.claimed_elsewhere.push(resolved);
    }

    fn next_that_fits(&mut self) -> Option<(Resolved, Slot)> {
        if self.slots.free_cores() == 0 {
            return None;
        }
        let (place, slot) = self.ready.keys().find_map(|&place @ (Reverse(work), job)| {
            let (resources, capabilities) = (self.experiment.jobs[job].resources, self.experiment.capabilities(job));
            let gpus =
                if capabilities.gpu == GpuUse::Preferred { (self.settings.gpus)(resources.device) } else { Vec::new() };
            let share = if capabilities.external { 0.0 } else { work as f64 / self.ready_work as f64 };
            Some((place, self.slots.take(&Wish { resources, gpus: &gpus, share })?))
        })?;
        self.ready_work -= place.0.0;
        Some((self.ready.remove(&place)?, slot))
    }

    fn finish(&mut self, Finished { resolved, slot, result }: Finished) {
        self.slots.release(slot);
        let (job, key) = (resolved.job, resolved.key);
        match result {
            Ok(record) => {
                let reason = if self.is_forced(&resolved) {
                    "forced".to_owned()
                } else {
                    self.explainer.reason(job, &resolved.recipe)
                };
                let (seconds, core_seconds) = (record.provenance.seconds, record.provenance.core_seconds());
                self.ran.insert(key, (job, reason.clone()));
                self.conclude(Outcome::with_result(job, Status::Ran, reason, record));
                self.work_done = [self.work_done[0] + self.work(job) as f64, self.work_done[1] + core_seconds];
                self.progress
                    .expect(self.work_left as f64 * self.work_done[1] / self.work_done[0] / self.settings.cores as f64);
                self.progress.announce(&format!(
                    "{} ran in {}",
                    self.experiment.job_name(job),
                    text::duration(seconds)
                ));
            }
            // The other run's result serves, and if there is none the job is claimed again.
            Err(error) if error.is::<ClaimLost>() => {
                self.progress.say(&format!("{}: {error}", text::printable(&self.experiment.job_name(job))));
                self.claimed_elsewhere.push(resolved);
            }
            Err(error) if error.is::<Interrupted>() || error.is::<Damaged>() => {
                self.met_damage |= error.is::<Damaged>();
                self.conclude(Outcome::without_result(job, Some(key), Status::Skipped, error.to_string()));
            }
            Err(error) => self.fail(job, Some(key), &error),
        }
    }

    fn fail(&mut self, job: usize, key: Option<Hash>, error: &anyhow::Error) {
        self.halted |= !self.settings.keep_going;
        self.conclude(Outcome::without_result(job, key, Status::Failed, format!("{error:#}")));
        let log = key.map(|key| format!("\n  log: {}", self.store.log_path(key).display())).unwrap_or_default();
        self.progress.announce(&format!("{} failed: {error:#}{log}", self.experiment.job_name(job)));
    }

    /// Gives a job, and those with the same key, their outcome.
    fn conclude(&mut self, outcome: Outcome) {
        for twin in outcome.key.and_then(|key| self.twins.remove(&key)).unwrap_or_default() {
            let status = if outcome.status == Status::Ran { Status::Cached } else { outcome.status };
            let reason = format!("the same job as {}", self.experiment.job_name(outcome.job));
            self.conclude(Outcome { job: twin, status, reason, ..outcome.clone() });
        }
        let job = outcome.job;
        if let Some(record) = &outcome.record {
            self.resolver.settle(job, record.clone());
        }
        for child in std::mem::take(&mut self.children[job]) {
            self.pending[child] -= 1;
            if self.pending[child] == 0 {
                self.unblocked.push(child);
            }
        }
        self.work_left -= self.work(job);
        self.outcomes[job] = Some(outcome);
        self.progress.count();
    }
}

#[cfg(target_os = "linux")]
fn physical_memory() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}

#[cfg(not(target_os = "linux"))]
fn physical_memory() -> u64 {
    u64::MAX
}
