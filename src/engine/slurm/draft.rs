//! Which of a run's jobs are done, which have a task already, and which arrays the rest would make.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use itertools::Itertools;

use super::cluster::Cluster;
use super::destination::Destinations;
use super::fingerprints::Fingerprints;
use super::options::SbatchOption;
use super::packing::{self, Bounds, PackedArray};
use super::place::TaskPlace;
use super::queue::{ArrayId, Queue};
use super::sbatch::Call;
use super::script;
use super::site::Site;
use super::submission::{self, Array, Frozen, Submission, TaskJob};
use crate::engine::executor::{FORCED, Work};
use crate::engine::outcome::{Outcome, Status};
use crate::engine::plan::plan;
use crate::engine::resolve::Resolver;
use crate::experiment::{JobId, StageId};
use crate::stage::DeviceChoice;
use crate::store::{Hash, Store};

/// All that decides what is submitted, besides the store and the queue.
pub struct SubmitRequest<'a> {
    pub work: Work<'a>,
    pub frozen: &'a Frozen,
    pub device: DeviceChoice,
    pub site: &'a Site,
}

/// Why a job goes to the cluster.
#[derive(Clone)]
pub struct Need {
    pub reason: String,
    /// It is forced, or follows a job that is, and so a result in the store does not show that its task did well.
    pub had_result: bool,
}

impl Need {
    /// From how the job stands in the plan.
    fn of(planned: &Outcome, is_forced: bool) -> Self {
        let reason = match planned.status {
            _ if is_forced => FORCED,
            Status::Cached => "follows a job that runs again",
            _ => &planned.reason,
        };
        Self { reason: reason.to_owned(), had_result: planned.record.is_some() }
    }
}

/// The task that has a job.
pub struct Assignment {
    pub place: TaskPlace,
    pub array: ArrayId,
    pub need: Need,
    /// Another run submitted it.
    pub adopted: bool,
}

/// The tasks that a run's jobs have so far. A job keeps its task even if that fails, so none is submitted twice.
pub struct Ledger {
    pub lineages: HashMap<JobId, Hash>,
    assignments: HashMap<Hash, Assignment>,
}

impl Ledger {
    pub fn of(&self, job: JobId) -> Option<&Assignment> {
        self.assignments.get(&self.lineages[&job])
    }

    pub fn places(&self) -> impl Iterator<Item = &TaskPlace> {
        self.assignments.values().map(|assignment| &assignment.place).unique()
    }

    pub fn clusters(&self) -> BTreeSet<Cluster> {
        self.assignments.values().map(|assignment| assignment.array.cluster.clone()).collect()
    }
}

/// A submission of all the jobs that have neither a result nor a task.
pub struct Draft {
    /// How each job of the run stands once all of it is submitted.
    pub outcomes: Vec<Outcome>,
    pub submission: Submission,
    /// One for each array of the submission.
    pub packed: Vec<PackedArray>,
    needs: HashMap<Hash, Need>,
}

/// Whether an array can be submitted now.
pub enum Readiness {
    Ready,
    /// It has to wait for an array on a cluster that it cannot go to, which Slurm cannot do for it.
    AfterOtherCluster,
}

/// Makes the drafts of one run. There are several if the cluster does not take everything at once.
pub struct Drafter<'a> {
    request: &'a SubmitRequest<'a>,
    store: &'a Store,
    pub destinations: Destinations<'a>,
    pub bounds: HashMap<StageId, Bounds>,
    pub ledger: Ledger,
    binary: Hash,
}

impl<'a> Drafter<'a> {
    pub fn new(request: &'a SubmitRequest<'a>, store: &'a Store) -> Result<Self> {
        let lineages = Resolver::new(request.work.experiment, store).lineages(request.work.jobs)?;
        Ok(Self {
            request,
            store,
            destinations: Destinations::new(request.site),
            bounds: HashMap::new(),
            ledger: Ledger { lineages, assignments: HashMap::new() },
            binary: submission::own_hash()?,
        })
    }

    /// Adopts what `queue` has already, and drafts the rest.
    pub fn draft(&mut self, queue: &Queue) -> Result<Draft> {
        let Work { experiment, jobs, forced } = self.request.work;
        let in_queue = submission::queued_jobs(self.store, queue);
        let mut outcomes = plan(experiment, self.store, jobs)?;
        let (mut unsettled, mut needs, mut to_submit) = (HashSet::new(), HashMap::new(), Vec::new());
        for outcome in &mut outcomes {
            let (job, lineage) = (outcome.job, self.ledger.lineages[&outcome.job]);
            let parents = experiment.jobs[job].parents().collect_vec();
            let is_done = outcome.status == Status::Cached && !forced.contains(&job) && self.ledger.of(job).is_none();
            if is_done && !parents.iter().any(|parent| unsettled.contains(parent)) {
                continue;
            }
            unsettled.insert(job);
            let mut need = Need::of(outcome, forced.contains(&job));
            (outcome.status, outcome.record) = (Status::Submitted, None);
            if self.ledger.of(job).is_none() && !needs.contains_key(&lineage) {
                // A queued job whose input is submitted anew would not wait for that, so it cannot be adopted.
                let has_new_input = parents.iter().any(|&parent| match self.ledger.of(parent) {
                    Some(assignment) => !assignment.adopted,
                    None => unsettled.contains(&parent),
                });
                if let Some(queued) = in_queue.get(&lineage).filter(|_| !has_new_input) {
                    need.reason = format!("already in the queue as {}", queued.task.id());
                    let (place, array) = (queued.place.clone(), queued.task.array.clone());
                    self.ledger.assignments.insert(lineage, Assignment { place, array, need, adopted: true });
                } else {
                    needs.insert(lineage, need);
                    to_submit.push(job);
                }
            }
            if let Some(assignment) = self.ledger.of(job) {
                outcome.reason.clone_from(&assignment.need.reason);
            }
        }
        let packed = self.pack(&to_submit)?;
        Ok(Draft { outcomes, submission: self.submission_of(&packed)?, packed, needs })
    }

    fn pack(&self, jobs: &[JobId]) -> Result<Vec<PackedArray>> {
        let mut packed = Vec::new();
        for group in packing::group(self.request.work.experiment, jobs, self.request.device) {
            let bounds = self.bounds.get(&group.demands.stage).copied().unwrap_or_default();
            packed.extend(group.pack(
                self.request.work.experiment,
                self.destinations.of(group.demands.resources),
                bounds,
            )?);
        }
        Ok(packed)
    }

    fn submission_of(&self, packed: &[PackedArray]) -> Result<Submission> {
        let Work { experiment, forced, .. } = self.request.work;
        let id = format!("{:08x}", rand::random::<u32>());
        let task_job =
            |&job: &JobId| TaskJob { job, lineage: self.ledger.lineages[&job], forced: forced.contains(&job) };
        let mut arrays = Vec::new();
        for (number, array_jobs) in packed.iter().enumerate() {
            arrays.push(Array {
                name: script::array_name(&experiment.stages[array_jobs.demands.stage].name, &id, number),
                tasks: array_jobs.tasks.iter().map(|task| task.iter().map(task_job).collect()).collect(),
                clusters: self.destinations.of(array_jobs.demands.resources).clusters.clone(),
            });
        }
        Ok(Submission {
            folder: Submission::new_folder(self.store, &id),
            file: experiment.file.canonicalize()?,
            frozen: self.request.frozen.clone(),
            binary: self.binary,
            outside: self.store.seen_outside().clone(),
            fingerprints: Fingerprints::of(experiment),
            arrays,
        })
    }

    /// The call that submits array `number` of `draft`. All before it must have been assigned.
    pub fn call(&self, draft: &Draft, number: usize, queue: &Queue) -> Result<(Call, Readiness)> {
        let site = self.request.site;
        let (array_jobs, folder) = (&draft.packed[number], draft.submission.folder.clone());
        let name = draft.submission.arrays[number].name.clone();
        let to = self.destinations.of(array_jobs.demands.resources);
        let mut options = script::options(array_jobs, &name, site, to);

        // Of several clusters, sbatch would take the one that is free first, where the inputs may be unknown.
        let mut waits_for = self.awaited(draft, array_jobs, queue);
        let followed = waits_for.iter().map(|array| &array.cluster).find(|cluster| to.clusters.contains(cluster));
        if let Some(Cluster::Named(cluster)) = followed {
            options.set(SbatchOption::new("clusters", cluster));
        }
        let cluster = followed.unwrap_or(&to.clusters[0]).clone();
        let is_ready = waits_for.iter().all(|array| array.cluster == cluster);
        waits_for.retain(|array| array.cluster == cluster);

        let script = script::script(&options, site, &folder, &name, array_jobs.demands.resources.device)?;
        let call = Call { folder, name, script, unset: options.unset().to_vec(), waits_for, cluster };
        Ok((call, if is_ready { Readiness::Ready } else { Readiness::AfterOtherCluster }))
    }

    /// The arrays that have yet to end before `array_jobs` may start.
    fn awaited(&self, draft: &Draft, array_jobs: &PackedArray, queue: &Queue) -> Vec<ArrayId> {
        let before: Vec<&Assignment> = if self.request.site.max_running.is_some() {
            // Slurm caps each array by itself, so under a cap they run one after the other.
            self.ledger.assignments.values().collect()
        } else {
            array_jobs
                .parents(self.request.work.experiment)
                .into_iter()
                .filter_map(|parent| self.ledger.of(parent))
                .collect()
        };
        // `queue` was read before any of this draft was sent.
        let is_open = |place: &TaskPlace| {
            place.folder == draft.submission.folder || queue.task(place).is_some_and(|task| task.is_active())
        };
        let open = before.into_iter().unique_by(|earlier| &earlier.place).filter(|earlier| is_open(&earlier.place));
        open.map(|earlier| earlier.array.clone()).sorted().dedup().collect()
    }

    /// Notes that array `number` of `draft` is in the queue as `id`.
    pub fn assign(&mut self, draft: &Draft, number: usize, id: &ArrayId) {
        let array = &draft.submission.arrays[number];
        for (task, jobs) in array.tasks.iter().enumerate() {
            for TaskJob { lineage, .. } in jobs {
                let (place, need) = (draft.submission.place(array, task), draft.needs[lineage].clone());
                self.ledger.assignments.insert(*lineage, Assignment { place, array: id.clone(), need, adopted: false });
            }
        }
    }
}
