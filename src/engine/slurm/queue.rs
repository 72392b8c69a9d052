//! What Slurm has queued and running. None of this needs accounting.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use itertools::Itertools;

use super::cluster::{Cluster, output};
use super::place::TaskPlace;

/// A task's state, as far as any decision depends on it.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Pending,
    /// Running, or in any other state from which it may still run, known to us or not.
    Underway,
    /// Its script has ended by itself, well or badly.
    Exited,
    OutOfMemory,
    OutOfTime,
    /// Slurm has ended it for another reason.
    Aborted,
}

impl State {
    fn named(name: &str) -> Self {
        match name {
            "PENDING" => Self::Pending,
            "COMPLETED" | "FAILED" => Self::Exited,
            "OUT_OF_MEMORY" => Self::OutOfMemory,
            "TIMEOUT" => Self::OutOfTime,
            "CANCELLED" | "NODE_FAIL" | "PREEMPTED" | "BOOT_FAIL" | "DEADLINE" | "REVOKED" => Self::Aborted,
            _ => Self::Underway,
        }
    }
}

/// How Slurm's commands refer to an array.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArrayId {
    pub cluster: Cluster,
    pub number: String,
}

/// One line of squeue.
pub struct Task {
    pub array: ArrayId,
    /// A job that is no array has none. Nor has the one line that is left of tasks cancelled together while pending.
    pub index: Option<usize>,
    pub state: State,
    /// Slurm's word for the state.
    pub state_name: String,
    /// Slurm's word for why it waits, or why it failed.
    pub reason: String,
}

impl Task {
    pub fn is_active(&self) -> bool {
        matches!(self.state, State::Pending | State::Underway)
    }

    /// `1234_5`, as squeue and scontrol write it.
    pub fn id(&self) -> String {
        let index = self.index.map(|index| format!("_{index}")).unwrap_or_default();
        match &self.array.cluster {
            Cluster::Local => format!("{}{index}", self.array.number),
            Cluster::Named(name) => format!("{}{index} on {name}", self.array.number),
        }
    }

    /// What the user has to do about a task that will not start by itself.
    pub fn cure(&self) -> Option<String> {
        const RESUBMIT: &str = "`xyexp cancel` the experiment, and run it again";
        let cure = match self.reason.as_str() {
            _ if self.state != State::Pending => return None,
            "JobHeldUser" => match &self.array.cluster {
                Cluster::Local => format!("`scontrol release {}` lets it start", self.array.number),
                Cluster::Named(name) => format!("`scontrol -M {name} release {}` lets it start", self.array.number),
            },
            "JobHeldAdmin" => "only the cluster's administrators can release it".to_owned(),
            "PartitionTimeLimit" | "QOSMaxWallDurationPerJobLimit" | "AssocMaxWallDurationPerJobLimit" => {
                format!("it asks for more time than is allowed: lower `resources.time`, {RESUBMIT}")
            }
            "PartitionConfig" | "PartitionNodeLimit" | "BadConstraints" | "InvalidAccount" | "InvalidQOS" => {
                format!("it cannot start as it was submitted: mend `resources` or slurm.yaml, {RESUBMIT}")
            }
            _ => return None,
        };
        Some(format!("Slurm job {} waits with {}; {cure}", self.array.number, self.reason))
    }
}

/// The user's tasks on some clusters, by the name of their array. A name is chosen before sbatch is called, so a
/// submitter that is killed just after leaves nothing unaccounted for.
#[derive(Default)]
pub struct Queue {
    clusters: BTreeSet<Cluster>,
    by_name: HashMap<String, Vec<Task>>,
}

impl Queue {
    pub fn read(clusters: impl IntoIterator<Item = Cluster>) -> Result<Self> {
        let mut queue = Self::default();
        queue.include(clusters)?;
        Ok(queue)
    }

    /// Adds those of `clusters` that have not been read yet.
    pub fn include(&mut self, clusters: impl IntoIterator<Item = Cluster>) -> Result<()> {
        for cluster in clusters {
            if self.clusters.insert(cluster.clone()) {
                self.add(&cluster)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, cluster: &Cluster) -> Result<()> {
        let mut squeue = cluster.command("squeue");
        squeue.args(["--noheader", "--array", "--all", "--states=all", "--format=%F|%K|%T|%r|%j"]);
        squeue.arg(format!("--user={}", rustix::process::getuid().as_raw()));
        for line in output(&mut squeue)?.lines() {
            // A line of another shape is a heading, such as `CLUSTER: name`.
            let Some([number, index, state, reason, name]) = line.trim().splitn(5, '|').collect_array() else {
                continue;
            };
            self.by_name.entry(name.to_owned()).or_default().push(Task {
                array: ArrayId { cluster: cluster.clone(), number: number.to_owned() },
                index: index.parse().ok(),
                state: State::named(state),
                state_name: state.to_owned(),
                reason: reason.to_owned(),
            });
        }
        Ok(())
    }

    fn tasks(&self, array: &str) -> &[Task] {
        self.by_name.get(array).map_or(&[], Vec::as_slice)
    }

    pub fn active(&self, array: &str) -> impl Iterator<Item = &Task> {
        self.tasks(array).iter().filter(|task| task.is_active())
    }

    /// The line that speaks for a task. Slurm keeps none for a pending task that was cancelled by itself.
    pub fn task(&self, place: &TaskPlace) -> Option<&Task> {
        let tasks = self.tasks(&place.array);
        let own = tasks.iter().find(|task| task.index == Some(place.task));
        own.or_else(|| tasks.iter().find(|task| task.index.is_none()))
    }

    /// How many tasks and jobs are active on `clusters` under a name that begins with `prefix`.
    pub fn count_active(&self, clusters: &[Cluster], prefix: &str) -> usize {
        let tasks = self.by_name.keys().filter(|name| name.starts_with(prefix)).flat_map(|name| self.active(name));
        tasks.filter(|task| clusters.contains(&task.array.cluster)).count()
    }

    /// The state of those of `places` that are active, with Slurm's reasons. Lines of advice may follow.
    pub fn describe<'a>(&self, places: impl Iterator<Item = &'a TaskPlace>) -> Option<String> {
        let tasks = places.filter_map(|place| self.task(place)).filter(|task| task.is_active()).collect_vec();
        let doing = |task: &&Task| match task.state {
            State::Pending if task.reason != "None" => format!("pending ({})", task.reason),
            _ => task.state_name.to_lowercase(),
        };
        let counts = tasks.iter().map(doing).counts();
        let counts = counts.iter().sorted().map(|(doing, count)| format!("{count} {doing}")).join(", ");
        let cures: BTreeSet<_> = tasks.iter().filter_map(|task| task.cure()).collect();
        let cures = cures.iter().map(|cure| format!("\n  {cure}")).join("");
        (!tasks.is_empty()).then(|| format!("Slurm tasks: {counts}{cures}"))
    }
}

/// Cancels these arrays, in this order on each cluster.
pub fn cancel<'a>(arrays: impl Iterator<Item = &'a ArrayId>) -> Result<()> {
    for (cluster, arrays) in arrays.unique().into_group_map_by(|array| &array.cluster) {
        output(cluster.command("scancel").args(arrays.iter().map(|array| &array.number)))?;
    }
    Ok(())
}

/// Puts the task that this process runs in back into the queue.
pub fn requeue_self() -> Result<()> {
    let task = format!("{}_{}", std::env::var("SLURM_ARRAY_JOB_ID")?, std::env::var("SLURM_ARRAY_TASK_ID")?);
    output(Cluster::Local.command("scontrol").args(["requeue", &task])).map(drop)
}
