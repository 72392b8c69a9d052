//! Submits the stale jobs that are not in the queue already.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::packing::{Batch, pack};
use super::queue::{self, Queue};
use super::script;
use super::site::Site;
use super::submission::{Array, Entry, Frozen, Place, Submission};
use crate::engine::resolve::Resolver;
use crate::engine::{Outcome, Status, plan};
use crate::experiment::Experiment;
use crate::stage::DeviceChoice;
use crate::store::{Hash, Store};

/// The most tasks in an array, unless the site or the cluster says otherwise.
const MOST_TASKS: usize = 200;

pub struct Request<'a> {
    pub experiment: &'a Experiment,
    pub frozen: Frozen,
    pub jobs: &'a [usize],
    pub forces: &'a dyn Fn(usize) -> bool,
    pub device: DeviceChoice,
    pub site: Site,
}

/// How each job stands after the submission, and which task has it.
pub struct Submitted {
    pub outcomes: Vec<Outcome>,
    /// How many of the submitted jobs were in the queue already.
    pub adopted: usize,
    pub(super) lineages: HashMap<usize, Hash>,
    pub(super) places: HashMap<Hash, Place>,
}

/// The task, and its array's number in the queue, of every job that is queued or running.
pub(super) fn queued(store: &Store, queue: &Queue) -> HashMap<Hash, (Place, u64)> {
    let mut found = HashMap::new();
    for submission in Submission::all(store) {
        for Array { name, tasks } in &submission.arrays {
            for task in queue.active(name) {
                let place = Place { folder: submission.folder.clone(), array: name.clone(), task: task.index };
                found.extend(
                    tasks
                        .get(task.index)
                        .into_iter()
                        .flatten()
                        .map(|entry| (entry.lineage, (place.clone(), task.array_id))),
                );
            }
        }
    }
    found
}

/// What a submission would be.
struct Draft {
    submitted: Submitted,
    submission: Submission,
    batches: Vec<Batch>,
    /// The number in the queue of the array that has each job.
    array_ids: HashMap<Hash, String>,
}

fn draft(request: &Request, store: &Store, queue: &Queue) -> Result<Draft> {
    let experiment = request.experiment;
    let (lineages, in_queue) = (Resolver::new(experiment, store).lineages(request.jobs)?, queued(store, queue));
    let mut outcomes = plan(experiment, store, request.jobs)?;
    let (mut places, mut array_ids, mut fresh) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut unsettled, mut adopted) = (BTreeSet::new(), 0);
    for outcome in &mut outcomes {
        let (job, lineage) = (outcome.job, lineages[&outcome.job]);
        let parents = || experiment.jobs[job].parents();
        if outcome.status == Status::Cached
            && !(request.forces)(job)
            && parents().all(|parent| !unsettled.contains(&parent))
        {
            continue;
        }
        unsettled.insert(job);
        (outcome.status, outcome.record) = (Status::Submitted, None);
        // A queued job whose input is submitted anew would not wait for that, so it cannot be adopted.
        match in_queue.get(&lineage).filter(|_| parents().all(|parent| !fresh.contains_key(&lineages[&parent]))) {
            Some((place, array_id)) => {
                places.insert(lineage, place.clone());
                array_ids.insert(lineage, array_id.to_string());
                outcome.reason = format!("already in the queue as {array_id}_{}", place.task);
                adopted += 1;
            }
            None => _ = fresh.entry(lineage).or_insert(job),
        }
    }

    let most_tasks =
        request.site.max_tasks.map_or(MOST_TASKS, usize::from).min(queue::array_limit().unwrap_or(usize::MAX)).max(1);
    let batches = pack(experiment, &fresh.into_values().sorted().collect_vec(), request.device, most_tasks);
    let id = format!("{:08x}", rand::random::<u32>());
    let entry = |&job: &usize| Entry { job, lineage: lineages[&job], forced: (request.forces)(job) };
    let array = |(number, batch): (usize, &Batch)| Array {
        name: script::array_name(&experiment.stages[batch.stage].name, &id, number),
        tasks: batch.tasks.iter().map(|task| task.iter().map(entry).collect()).collect(),
    };
    let submission = Submission {
        folder: Submission::new_folder(store, &id),
        file: experiment.file.canonicalize()?,
        frozen: request.frozen.clone(),
        binary: super::task::own_hash()?,
        outside: store.seen_outside().clone(),
        arrays: batches.iter().enumerate().map(array).collect(),
    };
    Ok(Draft { submitted: Submitted { outcomes, adopted, lineages, places }, submission, batches, array_ids })
}

/// Hands each array's script and sbatch arguments to `send`, which answers with the array's number.
fn send_all(
    request: &Request,
    draft: Draft,
    mut send: impl FnMut(&str, String, Vec<String>) -> Result<String>,
) -> Result<Submitted> {
    let Draft { mut submitted, submission, batches, mut array_ids } = draft;
    let (program, mut previous) = (std::env::current_exe()?, None);
    for (batch, Array { name, tasks }) in batches.iter().zip(&submission.arrays) {
        let inputs = batch
            .parents(request.experiment)
            .into_iter()
            .filter_map(|parent| array_ids.get(&submitted.lineages[&parent]).cloned());
        // Slurm caps each array by itself, so under a cap they run one after the other.
        let waits_for =
            inputs.chain(previous.take().filter(|_| request.site.max_running.is_some())).unique().collect_vec();
        let script = script::script(request.experiment, batch, name, &submission.folder, &program, &request.site)?;
        let id = send(name, script, script::arguments(&submission.folder, name, &waits_for))?;
        for (task, entries) in tasks.iter().enumerate() {
            let place = Place { folder: submission.folder.clone(), array: name.clone(), task };
            submitted.places.extend(entries.iter().map(|entry| (entry.lineage, place.clone())));
            array_ids.extend(entries.iter().map(|entry| (entry.lineage, id.clone())));
        }
        previous = Some(id);
    }
    Ok(submitted)
}

/// The scripts and commands that [`submit`] would use. It also works where there is no Slurm.
pub fn preview(request: &Request, store: &Store) -> Result<String> {
    let mut shown = String::new();
    send_all(request, draft(request, store, &Queue::read().unwrap_or_default())?, |name, script, arguments| {
        shown += &format!(
            "# sbatch {}\n{script}\n",
            crate::text::printable(&shlex::try_join(arguments.iter().map(String::as_str))?)
        );
        Ok(name.to_owned())
    })?;
    Ok(shown)
}

pub fn submit(request: &Request, store: &Store) -> Result<Submitted> {
    fs::create_dir_all(Submission::folder_of_all(store))?;
    let _lock = Submission::lock(store);
    // The queue is read first: a job that ends in between is then adopted or cached, but never neither.
    let queue = Queue::read().context("the queue cannot be read, so nothing was submitted")?;
    let gc = store.hold_off_gc();
    let draft = draft(request, store, &queue)?;
    let folder = draft.submission.folder.clone();
    if !draft.batches.is_empty() {
        draft.submission.write()?;
        store
            .start_run(&folder)?
            .register(&draft.submitted.outcomes.iter().filter_map(|outcome| outcome.key).collect_vec())?;
    }
    drop(gc);
    send_all(request, draft, |name, script, arguments| {
        fs::write(folder.join(format!("{name}.sh")), script)?;
        let id =
            queue::submit(&arguments).context("the submission stopped partway; a later run adopts what is queued")?;
        Ok(id.to_string())
    })
}
