//! Which process left a mark, and whether that process has ended.

use std::fmt;
use std::fs;
use std::sync::LazyLock;

use itertools::Itertools;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::Hash;

/// A process, told apart from every other on any machine at any time.
#[derive(Clone)]
pub struct Owner {
    host: String,
    /// Stands for the host, its boot and its PID namespace: all that gives `pid` its meaning.
    machine: String,
    pid: i32,
    /// Clock ticks from the boot to its start, since a PID is used again.
    started: u64,
    /// Stands for the Slurm job that it is part of.
    slurm_job: String,
    /// How often that job had been requeued.
    requeues: u64,
}

/// What can be told of an owner without its heartbeat.
pub(super) enum Life {
    Alive,
    Ended,
    /// Slurm has started its job again. A node that is only cut off may still run the old one.
    Requeued,
    Unknown,
}

/// The name of this host.
pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Owner {
    pub(super) fn this_process() -> &'static Self {
        static THIS: LazyLock<Owner> = LazyLock::new(|| {
            let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
            let namespace = fs::read_link("/proc/self/ns/pid").ok();
            let variable = |name| std::env::var(name).ok();
            let pid = rustix::process::getpid().as_raw_pid();
            Owner {
                host: host().replace(|letter: char| !letter.is_ascii_alphanumeric() && !".-".contains(letter), "-"),
                machine: Hash::of(&(host(), boot, namespace)).short(),
                pid,
                started: Process::with_pid(pid).map_or(0, |process| process.started),
                slurm_job: Hash::of(&[variable("SLURM_CLUSTER_NAME"), variable("SLURM_JOB_ID")]).short(),
                requeues: variable("SLURM_RESTART_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0),
            }
        });
        &THIS
    }

    /// A file name that holds this owner, and that is never given out again. A name, unlike a
    /// content, appears at once and needs no free space.
    pub(super) fn fresh_name(&self) -> String {
        let Self { host, machine, pid, started, slurm_job, requeues } = self;
        format!("{host}_{machine}_{pid}_{started}_{slurm_job}_{requeues}_{}", super::nonce())
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        let [host, machine, pid, started, slurm_job, requeues, _nonce] = name.split('_').collect_array()?;
        Some(Self {
            host: host.to_owned(),
            machine: machine.to_owned(),
            pid: pid.parse().ok().filter(|&pid| pid > 0)?,
            started: started.parse().ok()?,
            slurm_job: slurm_job.to_owned(),
            requeues: requeues.parse().ok()?,
        })
    }

    pub(super) fn life(&self) -> Life {
        let this = Self::this_process();
        if self.machine != this.machine {
            let is_earlier_try = self.slurm_job == this.slurm_job && self.requeues < this.requeues;
            return if is_earlier_try { Life::Requeued } else { Life::Unknown };
        }
        match Process::with_pid(self.pid) {
            Some(process) if process.started == self.started && !process.has_exited => Life::Alive,
            Some(_) => Life::Ended,
            // There may be no /proc, or one that hides other users' processes.
            None if Pid::from_raw(self.pid).map(test_kill_process) == Some(Err(Errno::SRCH)) => Life::Ended,
            None => Life::Unknown,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "process {} on {}", self.pid, crate::text::printable(&self.host))
    }
}

/// A process as /proc shows it.
struct Process {
    started: u64,
    /// It has ended, and its parent has not collected it yet.
    has_exited: bool,
}

impl Process {
    fn with_pid(pid: i32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        // The program's name may hold anything, so fields are counted from its end: the state is field 3, the start 22.
        let mut fields = line.rsplit_once(')')?.1.split_whitespace();
        let has_exited = ["Z", "X"].contains(&fields.next()?);
        Some(Self { started: fields.nth(18)?.parse().ok()?, has_exited })
    }
}
