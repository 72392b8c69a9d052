//! A job in a process of its own, seen from both sides.
//!
//! Burn's autodiff has one lock per process, and a GPU driver or a plugin can crash. The worker leads a
//! process group and watches its standard input: when the parent dies in any way, it kills the group.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_current_process_group, kill_process_group};
use serde::{Deserialize, Serialize};

use super::failure::WorkerFailure;
use super::in_process::{OnProgress, run_here};
use crate::stage::{Interrupted, Kind, Order, Progress};

/// The hidden command that a worker is started with.
pub const COMMAND: &str = "worker";

/// How long a worker has to checkpoint after it is asked to stop.
pub const GRACE: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(100);

/// The number of plugins that this process is waiting for.
static PLUGINS: AtomicUsize = AtomicUsize::new(0);

pub fn plugins_are_running() -> bool {
    PLUGINS.load(Ordering::Relaxed) > 0
}

/// Counts a plugin as running for as long as it is held.
pub(super) struct RunningPlugin;

impl RunningPlugin {
    pub fn count() -> Self {
        PLUGINS.fetch_add(1, Ordering::Relaxed);
        Self
    }
}

impl Drop for RunningPlugin {
    fn drop(&mut self) {
        PLUGINS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A line on the worker's standard output.
#[derive(Serialize, Deserialize)]
enum Message {
    Progress(Progress),
    Done,
    Interrupted,
    Failed(WorkerFailure),
}

impl Message {
    fn send(&self) {
        let _ = serde_json::to_string(self).map(|line| writeln!(std::io::stdout(), "\n{line}"));
    }
}

/// This very program, even if its file has been replaced since it started.
pub fn own_program() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Runs the order in a worker, and waits for it.
pub(super) fn delegate(order: &Order, stop: &AtomicBool, progress: OnProgress) -> Result<()> {
    let order_line = serde_json::to_string(order)? + "\n";
    let mut log = File::options().append(true).open(&order.log)?;
    let mut command = Command::new(own_program()?);
    command.arg0("xyexp").arg(COMMAND).process_group(0);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(log.try_clone()?)
        .spawn()
        .context("cannot start a worker")?;
    let (group, output) = (Pid::from_child(&child), child.stdout.take().context("the worker has no output")?);
    // A worker that cannot take its order has died, which is found out below.
    let _ = child.stdin.as_mut().map(|input| input.write_all(order_line.as_bytes()));

    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let mut asked_to_stop = None;
    let verdict = loop {
        if stop.load(Ordering::Relaxed) && asked_to_stop.is_none() {
            let _ = kill_process_group(group, Signal::TERM);
            asked_to_stop = Some(Instant::now());
        }
        match lines.recv_timeout(TICK) {
            Ok(line) => match serde_json::from_str(&line) {
                Ok(Message::Progress(reached)) => progress(&reached),
                Ok(verdict) => break Some(verdict),
                Err(_) if line.is_empty() => {}
                Err(_) => _ = writeln!(log, "{line}"),
            },
            Err(RecvTimeoutError::Timeout) if asked_to_stop.is_none_or(|asked| asked.elapsed() < GRACE) => {}
            Err(_) => break None,
        }
    };
    // Also ends whatever a plugin left running. The group's number is ours until the worker is reaped.
    let _ = kill_process_group(group, Signal::KILL);
    let status = child.wait()?;
    match verdict {
        Some(Message::Done) if asked_to_stop.is_none() => Ok(()),
        // A plugin may exit 0 on SIGTERM with half its output.
        _ if asked_to_stop.is_some() => Err(Interrupted.into()),
        Some(Message::Failed(failure)) => Err(failure.into()),
        Some(Message::Interrupted) => Err(anyhow!("its worker was told to stop; run again to resume it")),
        _ => Err(anyhow!("its worker died ({status}); if it was killed, the machine may have run out of memory")),
    }
}

/// A worker's order, which is the one line of its standard input.
pub fn read_order() -> Result<Order> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// The worker's side: runs the order and reports on standard output.
pub fn serve(order: &Order, kind: Result<&dyn Kind>, stop: &AtomicBool) {
    let _ = fs::write("/proc/self/comm", "xyexp");
    std::thread::spawn(|| {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        let _ = kill_current_process_group(Signal::KILL);
    });
    // A GPU runtime panics on a thread of its own, and then leaves the job waiting or drops a launch unseen. The job's
    // own threads are left alone: what they do not catch ends it anyway.
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match rayon::current_thread_index() {
        Some(_) => usual_hook(panic),
        None => Message::Failed(WorkerFailure::of(&anyhow!("the job crashed: {panic}"))).send(),
    }));
    let last_sent = Mutex::new(Instant::now());
    let progress = |reached: &Progress| {
        if let Ok(mut last) = last_sent.try_lock()
            && last.elapsed() > TICK
        {
            *last = Instant::now();
            Message::Progress(reached.clone()).send();
        }
    };
    match kind.and_then(|kind| run_here(kind, order, stop, &progress)) {
        Ok(()) if !stop.load(Ordering::Relaxed) => Message::Done.send(),
        Err(error) if !error.is::<Interrupted>() => Message::Failed(WorkerFailure::of(&error)).send(),
        _ => Message::Interrupted.send(),
    }
}
