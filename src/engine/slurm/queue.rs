//! Slurm's commands. None of them needs accounting.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

/// The states from which a task can no longer run. Any other, known or not, counts as active.
const OVER: [&str; 10] = [
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
    "REVOKED",
];

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    // These variables would narrow what squeue lists and what scancel reaches.
    let filters = std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| ["SQUEUE_", "SCANCEL_"].iter().any(|start| name.to_string_lossy().starts_with(start)));
    let output = filters.fold(command, |command, name| command.env_remove(name)).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start `{program}`; is this a machine with Slurm?"))?;
    ensure!(output.status.success(), "`{program}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// One task of an array, as squeue shows it.
pub struct Task {
    pub array_id: u64,
    pub index: usize,
    pub state: String,
    /// Why it waits.
    pub reason: String,
}

impl Task {
    pub fn is_active(&self) -> bool {
        !OVER.contains(&self.state.as_str())
    }
}

/// The user's tasks by the name of their array. A name is chosen before sbatch is called, so a
/// submitter that is killed just after leaves nothing unaccounted for.
#[derive(Default)]
pub struct Queue(HashMap<String, Vec<Task>>);

impl Queue {
    pub fn read() -> Result<Self> {
        let user = format!("--user={}", rustix::process::getuid().as_raw());
        let listed = output(Command::new("squeue").args([
            "--noheader",
            "--array",
            "--all",
            "--states=all",
            &user,
            "--format=%F|%K|%T|%r|%j",
        ]))?;
        let task = |line: &str| {
            let (array_id, index, state, reason, name) = line.trim().splitn(5, '|').collect_tuple()?;
            let (array_id, state, reason) = (array_id.parse().ok()?, state.to_owned(), reason.to_owned());
            Some((name.to_owned(), Task { array_id, index: index.parse().ok()?, state, reason }))
        };
        Ok(Self(listed.lines().filter_map(task).into_group_map()))
    }

    pub fn tasks(&self, array: &str) -> &[Task] {
        self.0.get(array).map_or(&[], Vec::as_slice)
    }

    pub fn active(&self, array: &str) -> impl Iterator<Item = &Task> {
        self.tasks(array).iter().filter(|task| task.is_active())
    }
}

/// The most tasks that this cluster allows in an array.
pub fn array_limit() -> Option<usize> {
    let config = output(Command::new("scontrol").args(["show", "config"])).ok()?;
    let words = config.split(['\n', ',']).filter_map(|setting| setting.rsplit_once('='));
    let limits =
        words.filter(|(name, _)| ["MaxArraySize", "max_array_tasks"].iter().any(|limit| name.trim().ends_with(limit)));
    limits.filter_map(|(_, value)| value.trim().parse().ok()).min()
}

/// Submits a script, and returns its job's number.
pub fn submit(arguments: &[String]) -> Result<u64> {
    let answer = output(Command::new("sbatch").arg("--parsable").args(arguments))?;
    // On a federation the answer is `number;cluster`.
    let number = answer.lines().last().and_then(|line| line.split(';').next()?.trim().parse().ok());
    number.with_context(|| format!("sbatch answered `{}`, not a job number", answer.trim()))
}

pub fn cancel(arrays: impl Iterator<Item = u64>) -> Result<()> {
    let numbers = arrays.unique().map(|number| number.to_string()).collect_vec();
    if numbers.is_empty() { Ok(()) } else { output(Command::new("scancel").args(numbers)).map(drop) }
}

/// Puts the task that this process runs in back into the queue.
pub fn requeue_self() -> Result<()> {
    let task = format!("{}_{}", std::env::var("SLURM_ARRAY_JOB_ID")?, std::env::var("SLURM_ARRAY_TASK_ID")?);
    output(Command::new("scontrol").args(["requeue", &task])).map(drop)
}
