//! Which jobs go into which array and task.

use std::collections::BTreeSet;

use crate::experiment::{Experiment, Resources};
use crate::stage::{DeviceChoice, Nature};

/// Jobs are packed until a task is expected to take this long, which repays its wait in the queue.
const WORTH_A_TASK_SECONDS: f64 = 20.0;

/// Jobs of one stage that ask for the same resources.
pub struct Batch {
    pub stage: usize,
    /// What each job asks for. Its device is `Cpu` unless a GPU is to be reserved.
    pub resources: Resources,
    pub tasks: Vec<Vec<usize>>,
}

impl Batch {
    /// The jobs that its jobs read.
    pub fn parents(&self, experiment: &Experiment) -> BTreeSet<usize> {
        self.tasks.iter().flatten().flat_map(|&job| experiment.jobs[job].parents()).collect()
    }
}

/// Batches of at most `most_tasks` tasks, each after those that it reads.
pub fn pack(experiment: &Experiment, jobs: &[usize], device: DeviceChoice, most_tasks: usize) -> Vec<Batch> {
    let mut batches = Vec::new();
    for jobs in jobs.chunk_by(|&a, &b| experiment.jobs[a].stage == experiment.jobs[b].stage) {
        let nature = experiment.stage_of(jobs[0]).kind.about().nature;
        let mut groups: Vec<(Resources, Vec<usize>)> = Vec::new();
        for &job in jobs {
            let stated = experiment.jobs[job].resources;
            // A GPU is reserved only on request. A plugin gets one only by its own.
            let device = match (nature, device.or(stated.device)) {
                (Nature::External, _) if stated.device != DeviceChoice::Auto => stated.device,
                (Nature::Network, chosen) if chosen != DeviceChoice::Auto => chosen,
                _ => DeviceChoice::Cpu,
            };
            let resources = Resources { device, ..stated };
            match groups.iter_mut().find(|(other, _)| *other == resources) {
                Some((_, group)) => group.push(job),
                None => groups.push((resources, vec![job])),
            }
        }
        for (resources, group) in groups {
            let work = group.iter().map(|&job| experiment.jobs[job].outlook.work + 0.005).sum::<f64>();
            // Nothing is known of how long a plugin takes.
            let worthwhile =
                if nature == Nature::External { group.len() } else { (work / WORTH_A_TASK_SECONDS).ceil() as usize };
            let per_task = group.len().div_ceil(worthwhile.clamp(1, most_tasks));
            batches.push(Batch {
                stage: experiment.jobs[group[0]].stage,
                resources,
                tasks: group.chunks(per_task).map(<[_]>::to_vec).collect(),
            });
        }
    }
    batches
}
