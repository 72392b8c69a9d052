//! One job in this process, be that the running command or a worker.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::Mutex;

use anyhow::{Result, anyhow};

use crate::stage::{Job, Kind, Order, Progress};

/// Receives a job's progress.
pub type OnProgress<'a> = &'a (dyn Fn(&Progress) + Sync);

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
