//! Which jobs go into which array and task.

use std::collections::BTreeSet;
use std::time::Duration;

use super::destination::Destination;
use crate::experiment::{Experiment, Resources};
use crate::source::Invalid;
use crate::stage::{DeviceChoice, GpuUse};
use crate::text;

/// Jobs are packed until a task is expected to take this long, which repays its wait in the queue.
const WORTH_A_TASK_SECONDS: f64 = 20.0;

/// What it costs to look up and store a job, however little it computes.
const OVERHEAD_SECONDS: f64 = 0.005;

/// Jobs of one stage that ask for the same resources.
pub struct Group {
    pub stage: usize,
    /// What each job asks for. Its device is `Cpu` unless a GPU is to be reserved.
    pub resources: Resources,
    jobs: Vec<usize>,
}

/// The part of a group that becomes one array.
pub struct Batch {
    pub stage: usize,
    pub resources: Resources,
    /// None is empty, and the first is the largest.
    pub tasks: Vec<Vec<usize>>,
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

/// Whether a stage's jobs can stop shortly before the time limit, and go on after a requeue.
pub fn survives_time_limit(experiment: &Experiment, stage: usize) -> bool {
    experiment.stages[stage].jobs.clone().all(|job| !experiment.capabilities(job).needs_all_its_time)
}

/// Groups jobs that are given in the experiment's order, and so each group comes after those that it reads.
pub fn group(experiment: &Experiment, jobs: &[usize], device: DeviceChoice) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for &job in jobs {
        let (stage, resources) = (experiment.jobs[job].stage, reserved_for(experiment, job, device));
        let mut of_stage = groups.iter_mut().rev().take_while(|group| group.stage == stage);
        match of_stage.find(|group| group.resources == resources) {
            Some(group) => group.jobs.push(job),
            None => groups.push(Group { stage, resources, jobs: vec![job] }),
        }
    }
    groups
}

/// A GPU is reserved only on request. A plugin gets one only by its own.
fn reserved_for(experiment: &Experiment, job: usize, device: DeviceChoice) -> Resources {
    let stated = experiment.jobs[job].resources;
    let device = match (experiment.capabilities(job).gpu, device.or(stated.device)) {
        (GpuUse::OnRequest, _) if stated.device != DeviceChoice::Auto => stated.device,
        (GpuUse::Preferred, chosen) if chosen != DeviceChoice::Auto => chosen,
        _ => DeviceChoice::Cpu,
    };
    Resources { device, ..stated }
}

impl Group {
    /// One array, or several if tasks that keep within the time limit are too many for one.
    pub fn pack(&self, experiment: &Experiment, to: &Destination, bounds: Bounds) -> Result<Vec<Batch>, Invalid> {
        let most_tasks = to.most_tasks.min(bounds.tasks_per_array);
        let wanted = self.jobs.len().div_ceil(self.worthwhile_tasks(experiment).clamp(1, most_tasks));
        let per_task = wanted.min(self.jobs_within(experiment, to.longest)?).min(bounds.jobs_per_task);
        let batch = |jobs: &[usize]| Batch {
            stage: self.stage,
            resources: self.resources,
            tasks: jobs.chunks(per_task).map(<[_]>::to_vec).collect(),
        };
        Ok(self.jobs.chunks(per_task.saturating_mul(most_tasks)).map(batch).collect())
    }

    fn worthwhile_tasks(&self, experiment: &Experiment) -> usize {
        // Nothing is known of how long a plugin takes.
        if experiment.capabilities(self.jobs[0]).external {
            return self.jobs.len();
        }
        let seconds: f64 = self.jobs.iter().map(|&job| experiment.jobs[job].outlook.work + OVERHEAD_SECONDS).sum();
        (seconds / WORTH_A_TASK_SECONDS).ceil() as usize
    }

    /// How many jobs fit into one task's time. A job that is longer by itself takes several turns, if it can.
    fn jobs_within(&self, experiment: &Experiment, longest: Duration) -> Result<usize, Invalid> {
        let Some(each) = self.resources.time else { return Ok(usize::MAX) };
        if each > longest && !survives_time_limit(experiment, self.stage) {
            let name = &experiment.stages[self.stage].name;
            let [asked, allowed] = [each, longest].map(|time| text::duration(time.as_secs_f64()));
            return Err(Invalid::new(
                format!("stage `{name}` asks for {asked}, but its partition allows {allowed}, so it would never start"),
                "lower its `resources.time`, or name a partition or QOS that allows more in slurm.yaml",
            ));
        }
        Ok((longest.div_duration_f64(each) as usize).max(1))
    }
}

impl Batch {
    /// The jobs that its jobs read.
    pub fn parents(&self, experiment: &Experiment) -> BTreeSet<usize> {
        self.tasks.iter().flatten().flat_map(|&job| experiment.jobs[job].parents()).collect()
    }

    pub fn jobs_per_task(&self) -> usize {
        self.tasks[0].len()
    }

    /// What the jobs of one task ask for together, if the stage states a time.
    pub fn time(&self) -> Option<Duration> {
        Some(self.resources.time?.saturating_mul(self.jobs_per_task().try_into().unwrap_or(u32::MAX)))
    }
}
