//! One claimed job, from its inputs to its record.

use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::json;

use super::resolve::Resolved;
use super::slots::Slot;
use super::worker;
use crate::experiment::Experiment;
use crate::stage::{Interrupted, Job, Kind, Order, Progress};
use crate::store::{Claim, Damaged, Provenance, Record, Resumption, Stopwatch, Store, host};

/// Receives a job's progress.
pub type OnProgress<'a> = &'a (dyn Fn(&Progress) + Sync);

pub struct Execution<'a> {
    pub experiment: &'a Experiment,
    pub store: &'a Store,
    pub resolved: &'a Resolved,
    pub claim: Claim<'a>,
    pub slot: Slot,
    /// Whether the result replaces a stored one.
    pub forced: bool,
    pub stop: &'a AtomicBool,
}

impl Execution<'_> {
    /// Runs the job and stores its result. A failure is also written to its log.
    pub fn run(mut self, progress: OnProgress) -> Result<Arc<Record>> {
        let error = match self.claim.prepare().and_then(|()| self.attempt(progress)) {
            Ok(record) => return Ok(record),
            Err(error) => error,
        };
        // Whatever went wrong, it says nothing about the job if the folder was taken away.
        self.claim.check()?;
        let log = File::options().append(true).open(self.store.log_path(self.resolved.key));
        let _ = log.and_then(|mut log| writeln!(log, "stopped: {error:#}"));
        if format!("{error:#}").contains("No space left on device") {
            return Err(
                error.context("the cache's disk is full; finished jobs are safe, so free some space and run again")
            );
        }
        let has_failed = !error.is::<Interrupted>() && !error.is::<Damaged>();
        if has_failed && self.is_plugin() && self.claim.output().is_dir() {
            self.claim.keep_folder();
            bail!("{error:#}\n  its files, until the next attempt: {}", self.claim.output().display());
        }
        Err(error)
    }

    fn kind(&self) -> &dyn Kind {
        &*self.experiment.stage_of(self.resolved.job).kind
    }

    fn is_plugin(&self) -> bool {
        self.experiment.capabilities(self.resolved.job).external
    }

    fn order(&self) -> Result<Order> {
        let Self { experiment, store, resolved, claim, slot, .. } = self;
        Ok(Order {
            kind: self.kind().about().name.clone(),
            params: experiment.jobs[resolved.job].params.clone(),
            inputs: resolved.inputs(store)?,
            experiment: resolved.recipe.get("experiment").cloned(),
            project: experiment.project.clone(),
            output: claim.output(),
            scratch: claim.scratch(),
            checkpoint: claim.checkpoint(),
            kernels: store.kernels(),
            log: store.log_path(resolved.key),
            cpus: slot.cpus,
            device: slot.device,
        })
    }

    fn attempt(&self, progress: OnProgress) -> Result<Arc<Record>> {
        self.check_outside()?;
        let order = self.order()?;
        let resumption = if self.is_plugin() { Resumption::Assumed } else { Resumption::Logged };
        let stopwatch = Stopwatch::start(&self.claim, order.cpus, resumption)?;
        let _plugin = self.is_plugin().then(worker::RunningPlugin::count);
        let ran = match self.experiment.capabilities(self.resolved.job).isolated {
            true => worker::delegate(&order, self.stop, progress),
            false => run_here(self.kind(), &order, self.stop, progress),
        };
        if let Err(error) = ran {
            stopwatch.stop();
            return Err(error);
        }
        let spent = stopwatch.finish();
        let provenance = Provenance {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            device: order.device.to_string(),
            cpus: order.cpus,
            host: host(),
            finished: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            seconds: spent.seconds,
            core_seconds: Some(spent.core_seconds),
        };
        self.check_outside()?;
        self.claim.commit(self.resolved.recipe.clone(), provenance, self.forced)
    }

    /// Files outside the store must be those that the key was made from, before the job and after it.
    fn check_outside(&self) -> Result<()> {
        for (name, outside) in &self.experiment.jobs[self.resolved.job].outlook.outside {
            let path = &outside.path;
            let unchanged =
                json!(outside.seen(self.store.hash_outside(path)?)) == self.resolved.recipe["outside"][name];
            ensure!(unchanged, "{} changed during the run, so nothing was stored; run again", path.display());
        }
        Ok(())
    }
}

/// Runs a job in this process, on its own threads and with its own log.
pub fn run_here(kind: &dyn Kind, order: &Order, stop: &AtomicBool, progress: OnProgress) -> Result<()> {
    let log = Mutex::new(File::options().append(true).open(&order.log)?);
    let subscriber = tracing_subscriber::fmt().with_writer(log).with_target(false).log_internal_errors(false).finish();
    let work = || {
        tracing::subscriber::with_default(subscriber, || {
            tracing::info!(cpus = order.cpus, device = %order.device, "{} {}", order.kind, order.params);
            kind.run(&Job::new(order, stop, progress)).inspect(|()| tracing::info!("done"))
        })
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(order.cpus).build()?;
    catch_unwind(AssertUnwindSafe(|| pool.install(work))).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("the job crashed: {}", message.unwrap_or("no message")))
    })
}
