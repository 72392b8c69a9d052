//! Which jobs go into which array and task.

use std::collections::BTreeSet;
use std::time::Duration;

use super::destination::Destination;
use crate::experiment::{Experiment, JobId, Resources, StageId};
use crate::source::Invalid;
use crate::stage::{Capabilities, DeviceChoice};
use crate::text;

/// Jobs are packed until a task is expected to take this long, which repays its wait in the queue.
const WORTH_A_TASK_SECONDS: f64 = 20.0;

/// What it costs to look up and store a job, however little it computes.
const OVERHEAD_SECONDS: f64 = 0.005;

/// What jobs must have in common to share an array. Those of one stage can differ in resources and in capabilities.
#[derive(Clone, Copy, PartialEq)]
pub struct Demands {
    pub stage: StageId,
    /// What each job asks for. Its device is `Cpu` unless a GPU is to be reserved.
    pub resources: Resources,
    pub capabilities: Capabilities,
}

impl Demands {
    fn of(experiment: &Experiment, job: JobId, chosen: DeviceChoice) -> Self {
        // A GPU is reserved only on request.
        let wanted = experiment.device_wanted(job, chosen);
        let device = if wanted.demands_gpu() { wanted } else { DeviceChoice::Cpu };
        let resources = Resources { device, ..experiment.jobs[job].resources };
        Self { stage: experiment.jobs[job].stage, resources, capabilities: experiment.capabilities(job) }
    }
}

/// Jobs with the same demands.
pub struct Group {
    pub demands: Demands,
    jobs: Vec<JobId>,
}

/// The part of a group that becomes one array.
pub struct PackedArray {
    pub demands: Demands,
    /// None is empty, and the first is the largest.
    pub tasks: Vec<Vec<JobId>>,
}

/// The limits on a stage's arrays that only sbatch's refusals have shown. Both are at least 1.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub tasks_per_array: usize,
    pub jobs_per_task: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { tasks_per_array: usize::MAX, jobs_per_task: usize::MAX }
    }
}

/// Groups jobs that are given in the experiment's order, and so each group comes after those that it reads.
pub fn group(experiment: &Experiment, jobs: &[JobId], device: DeviceChoice) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for &job in jobs {
        let demands = Demands::of(experiment, job, device);
        let mut of_stage = groups.iter_mut().rev().take_while(|group| group.demands.stage == demands.stage);
        match of_stage.find(|group| group.demands == demands) {
            Some(group) => group.jobs.push(job),
            None => groups.push(Group { demands, jobs: vec![job] }),
        }
    }
    groups
}

impl Group {
    /// One array, or several if tasks that keep within the time limit are too many for one.
    pub fn pack(&self, experiment: &Experiment, to: &Destination, bounds: Bounds) -> Result<Vec<PackedArray>, Invalid> {
        let most_tasks = to.most_tasks.min(bounds.tasks_per_array);
        let wanted = self.jobs.len().div_ceil(self.worthwhile_tasks(experiment).clamp(1, most_tasks));
        let per_task = wanted.min(self.jobs_within(experiment, to.longest)?).min(bounds.jobs_per_task);
        let mut arrays = Vec::new();
        for jobs in self.jobs.chunks(per_task.saturating_mul(most_tasks)) {
            arrays
                .push(PackedArray { demands: self.demands, tasks: jobs.chunks(per_task).map(<[_]>::to_vec).collect() });
        }
        Ok(arrays)
    }

    fn worthwhile_tasks(&self, experiment: &Experiment) -> usize {
        // Nothing is known of how long a plugin takes.
        if self.demands.capabilities.external {
            return self.jobs.len();
        }
        let seconds: f64 = self.jobs.iter().map(|&job| experiment.jobs[job].outlook.work + OVERHEAD_SECONDS).sum();
        (seconds / WORTH_A_TASK_SECONDS).ceil() as usize
    }

    /// How many jobs fit into one task's time. A job that is longer by itself takes several turns, if it can.
    fn jobs_within(&self, experiment: &Experiment, longest: Duration) -> Result<usize, Invalid> {
        let Some(each) = self.demands.resources.time else { return Ok(usize::MAX) };
        if each > longest && self.demands.capabilities.needs_all_its_time {
            let name = &experiment.stages[self.demands.stage].name;
            let [asked, allowed] = [each, longest].map(|time| text::duration(time.as_secs_f64()));
            return Err(Invalid::new(
                format!("stage `{name}` asks for {asked}, but its partition allows {allowed}, so it would never start"),
                "lower its `resources.time`, or name a partition or QOS that allows more in slurm.yaml",
            ));
        }
        Ok((longest.div_duration_f64(each) as usize).max(1))
    }
}

impl PackedArray {
    /// The jobs that its jobs read.
    pub fn parents(&self, experiment: &Experiment) -> BTreeSet<JobId> {
        self.tasks.iter().flatten().flat_map(|&job| experiment.jobs[job].parents()).collect()
    }

    pub fn jobs_per_task(&self) -> usize {
        self.tasks[0].len()
    }

    /// What the jobs of one task ask for together, if the stage states a time.
    pub fn time(&self) -> Option<Duration> {
        Some(self.demands.resources.time?.saturating_mul(self.jobs_per_task().try_into().unwrap_or(u32::MAX)))
    }
}
