//! One job in this process, be that the running command or a worker.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::stage::{Device, Job, Kind, Order, Progress};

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
    let spent_on_gpu = if order.runs_network_on_gpu { Device::GPU_THREADS } else { 0 };
    let threads = order.cpus.saturating_sub(spent_on_gpu).max(1);
    let pool = pool_of(threads)?;
    let result = catch_unwind(AssertUnwindSafe(|| pool.install(work)));
    if threads == 1 {
        spare_pools().push(pool);
    }
    result.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("the job crashed: {}", message.unwrap_or("no message")))
    })
}

fn pool_of(cpus: usize) -> Result<ThreadPool> {
    let spare = if cpus == 1 { spare_pools().pop() } else { None };
    Ok(spare.map_or_else(|| ThreadPoolBuilder::new().num_threads(cpus).build(), Ok)?)
}

/// Idle pools of one thread. For a tiny job, starting a thread and warming its memory is much of the cost.
fn spare_pools() -> MutexGuard<'static, Vec<ThreadPool>> {
    static POOLS: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());
    POOLS.lock().expect("no code panics while it holds the pools")
}
