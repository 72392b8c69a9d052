//! Ctrl-C and SIGTERM.
//!
//! Either asks the jobs to stop, and they checkpoint and give way. After Ctrl-C a person is waiting, so a job that
//! cannot give way in time is not waited for. The store takes that as it takes a kill: finished jobs and the last
//! checkpoint stay, and workers end with this process.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{INTERRUPTED, STOPPED, say};
use crate::engine::worker;

/// How long built-in jobs have to give way after Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(1700);
/// How long the run has to wind up after the last plugin has ended.
const WINDING_UP: Duration = Duration::from_millis(500);
/// Programs such as `timeout` send one interrupt twice, to the process and to its group.
const ECHO: Duration = Duration::from_millis(10);

/// A flag that Ctrl-C and SIGTERM raise, for a worker. Its parent ends it if it does not give way.
pub fn plain_stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
}

/// The same for a command, which ends soon after Ctrl-C in any case.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = plain_stop_flag()?;
    let interrupts = Signals::new([SIGINT])?;
    std::thread::spawn(move || end_after_interrupt(interrupts));
    Ok(stop)
}

fn end_after_interrupt(mut interrupts: Signals) {
    interrupts.forever().next();
    let mut deadline = Instant::now() + PATIENCE;
    std::thread::sleep(ECHO);
    interrupts.pending().for_each(drop);
    if worker::plugins_are_running() {
        say(format_args!("\nplugins have {} s to stop; a second Ctrl-C ends them at once", worker::GRACE.as_secs()));
    }
    while Instant::now() < deadline && interrupts.pending().next().is_none() {
        if worker::plugins_are_running() {
            deadline = deadline.max(Instant::now() + WINDING_UP);
        }
        std::thread::sleep(ECHO);
    }
    say(format_args!("\n{STOPPED}"));
    signal_hook::low_level::exit(INTERRUPTED.into());
}
