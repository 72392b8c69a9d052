//! One claimed job, from its inputs to its record.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};

use super::failure::is_disk_full;
use super::in_process::{OnProgress, run_here};
use super::resolve::Resolved;
use super::slots::Slot;
use super::worker;
use crate::experiment::Experiment;
use crate::stage::{Device, Interrupted, Kind, Order};
use crate::store::{Claim, Damaged, Provenance, Record, Resumption, Stopwatch, Store, host};

/// With less room than this the disk counts as full. Another program's failure does not say so by its type.
const LEAST_FREE_BYTES: u64 = 1 << 16;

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
        let error = match self.claim.prepare(self.forced).and_then(|()| self.attempt(progress)) {
            Ok(record) => return Ok(record),
            Err(error) => error,
        };
        // Whatever went wrong, it says nothing about the job if the folder was taken away.
        self.claim.check()?;
        let log = File::options().append(true).open(self.store.log_path(self.resolved.key));
        let _ = log.and_then(|mut log| writeln!(log, "stopped: {error:#}"));
        if error.is::<Interrupted>() || error.is::<Damaged>() {
            return Err(error);
        }
        if is_disk_full(&error) || self.store.free_space().is_ok_and(|free| free < LEAST_FREE_BYTES) {
            return Err(
                error.context("the cache's disk is full; finished jobs are safe, so free some space and run again")
            );
        }
        self.claim.note_failure();
        if self.is_plugin() && self.claim.output().is_dir() {
            self.claim.keep_folder();
            return Err(anyhow!("{error:#}{}", self.what_is_left()));
        }
        Err(error)
    }

    /// The lines that end the message of a failed plugin.
    fn what_is_left(&self) -> String {
        let mut lines = format!("\n  its files, until the next attempt: {}", self.claim.output().display());
        if self.claim.has_checkpoint() {
            let stage = &self.experiment.stage_of(self.resolved.job).name;
            lines += &format!(
                "\n  the next attempt goes on from its checkpoint; to start afresh, run with `--force {stage}` or delete {}",
                self.claim.checkpoint().display()
            );
        }
        lines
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
            experiment: resolved.recipe.experiment.clone(),
            predecessors: resolved.predecessors(store)?,
            project: experiment.project.clone(),
            output: claim.output(),
            scratch: claim.scratch(),
            checkpoint: claim.checkpoint(),
            runs_network_on_gpu: slot.device != Device::Cpu && !self.is_plugin(),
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
            asides: order.asides(),
        };
        self.check_outside()?;
        self.claim.commit(self.resolved.recipe.clone(), provenance, self.forced)
    }

    /// Files outside the store must be those that the key was made from, before the job and after it.
    fn check_outside(&self) -> Result<()> {
        for (name, outside) in &self.experiment.jobs[self.resolved.job].outlook.outside {
            let path = &outside.path;
            let unchanged = outside.seen(self.store.hash_outside(path)?) == self.resolved.recipe.outside[name];
            ensure!(unchanged, "{} changed during the run, so nothing was stored; run again", path.display());
        }
        Ok(())
    }
}
