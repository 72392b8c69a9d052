//! Following submitted jobs: for `plan`, and for a run that waits.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;

use super::queue::{Queue, Task};
use super::submission::{Place, Submission, Verdict, patience};
use super::submit::{Submitted, queued};
use crate::engine::progress::Progress;
use crate::engine::resolve::Resolver;
use crate::engine::{Outcome, Status, current};
use crate::experiment::Experiment;
use crate::store::{Hash, Store};

/// The queue is shared by a whole cluster, so it is asked less and less often.
const POLLS: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(30);

fn task_at<'a>(queue: &'a Queue, place: &Place) -> Option<&'a Task> {
    queue.tasks(&place.array).iter().find(|task| task.index == place.task)
}

/// Marks the jobs of a plan that are in the queue. Fails, and changes nothing, if that cannot be read.
pub fn mark_queued(experiment: &Experiment, store: &Store, outcomes: &mut [Outcome]) -> Result<()> {
    if outcomes.iter().all(|outcome| outcome.record.is_some()) || Submission::all(store).is_empty() {
        return Ok(());
    }
    let queue = Queue::read()?;
    let (in_queue, jobs) = (queued(store, &queue), outcomes.iter().map(|outcome| outcome.job).collect_vec());
    let lineages = Resolver::new(experiment, store).lineages(&jobs)?;
    for outcome in outcomes.iter_mut().filter(|outcome| outcome.record.is_none()) {
        if let Some(Task { array_id, index, state, reason }) =
            in_queue.get(&lineages[&outcome.job]).and_then(|(place, _)| task_at(&queue, place))
        {
            let doing = if state == "PENDING" { format!("queued ({reason})") } else { state.to_lowercase() };
            (outcome.status, outcome.reason) = (Status::Running, format!("{doing} as Slurm job {array_id}_{index}"));
        }
    }
    Ok(())
}

/// Waits until the submitted jobs have left the queue, or until `stop`, and says what became of each.
pub fn wait(experiment: &Experiment, store: &Store, submitted: Submitted, stop: &AtomicBool) -> Result<Vec<Outcome>> {
    let progress = Progress::new(submitted.outcomes.len());
    submitted.outcomes.iter().filter(|outcome| outcome.record.is_some()).for_each(|_| progress.count());
    let jobs_at = submitted.outcomes.iter().filter(|outcome| outcome.record.is_none()).map(|outcome| outcome.job);
    let mut open = jobs_at.into_group_map_by(|job| &submitted.places[&submitted.lineages[job]]);
    let (mut ended, mut pause, mut shown) = (HashMap::<Hash, (Status, String)>::new(), *POLLS.start(), String::new());
    while !open.is_empty() && sleep(pause, stop) {
        pause = pause.mul_f64(1.1).min(*POLLS.end());
        let queue = match Queue::read() {
            Ok(queue) => queue,
            Err(error) => {
                progress.say(&format!("the state of the jobs is unknown for now: {error:#}"));
                continue;
            }
        };
        for (place, jobs) in open.extract_if(|place, _| !task_at(&queue, place).is_some_and(Task::is_active)) {
            let (verdicts, state) = (place.verdicts(), task_at(&queue, place).map(|task| task.state.as_str()));
            let verdicts: HashMap<_, _> = verdicts.iter().map(|verdict| (verdict.lineage, verdict)).collect();
            for job in jobs {
                let (status, reason) = judge(place, verdicts.get(&submitted.lineages[&job]).copied(), state);
                progress.count();
                if status == Status::Failed {
                    progress.announce(&format!("{} failed: {reason}", experiment.job_name(job)));
                }
                ended.insert(submitted.lineages[&job], (status, reason));
            }
        }
        let states =
            open.keys().filter_map(|place| task_at(&queue, place)).map(|task| task.state.to_lowercase()).counts();
        let line = states.iter().sorted().map(|(state, count)| format!("{count} {state}")).join(", ");
        if line != shown && !line.is_empty() {
            progress.announce(&format!("Slurm tasks: {line}"));
            shown = line;
        }
    }
    settle(experiment, store, &submitted, &ended, stop)
}

/// Sleeps, and says whether that went undisturbed.
fn sleep(pause: Duration, stop: &AtomicBool) -> bool {
    let end = Instant::now() + pause;
    while Instant::now() < end && !stop.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(50));
    }
    !stop.load(Ordering::Relaxed)
}

/// What a task that has ended did for one job. Slurm's last `state` may be forgotten by now.
fn judge(place: &Place, verdict: Option<&Verdict>, state: Option<&str>) -> (Status, String) {
    let cause = match (verdict, state) {
        (Some(Verdict { status: status @ (Status::Ran | Status::Cached), reason, .. }), _) => {
            return (*status, reason.clone());
        }
        (_, Some("OUT_OF_MEMORY")) => "it ran out of memory (OUT_OF_MEMORY); raise `resources.memory`".to_owned(),
        (_, Some("TIMEOUT")) => "it hit its time limit (TIMEOUT); raise `resources.time`".to_owned(),
        (_, Some(state)) if !["FAILED", "COMPLETED"].contains(&state) => format!("Slurm ended its task as {state}"),
        (Some(Verdict { status: Status::Failed, reason, .. }), _) => reason.clone(),
        (Some(Verdict { reason, .. }), _) if reason.starts_with("needs") => return (Status::Skipped, reason.clone()),
        (Some(_), _) => "its task was stopped early, by its time limit or a signal".to_owned(),
        (None, _) => "its task ended without a word".to_owned(),
    };
    (Status::Failed, format!("{cause}\n  log: {}", place.log().display()))
}

/// The final outcomes. A result counts only if its record is in the store.
fn settle(
    experiment: &Experiment,
    store: &Store,
    submitted: &Submitted,
    ended: &HashMap<Hash, (Status, String)>,
    stop: &AtomicBool,
) -> Result<Vec<Outcome>> {
    let jobs = submitted.outcomes.iter().map(|outcome| outcome.job).collect_vec();
    let said = |outcome: &Outcome| ended.get(&submitted.lineages[&outcome.job]);
    let is_unseen = |outcome: &Outcome| {
        outcome.record.is_none()
            && said(outcome).is_some_and(|(status, _)| [Status::Ran, Status::Cached].contains(status))
    };
    let (deadline, mut outcomes) = (Instant::now() + patience(store), current(experiment, store, &jobs)?);
    while outcomes.iter().any(is_unseen) && Instant::now() < deadline && sleep(Duration::from_secs(3), stop) {
        outcomes = current(experiment, store, &jobs)?;
    }
    let mut ran = HashSet::new();
    for (outcome, before) in outcomes.iter_mut().zip(&submitted.outcomes).filter(|(_, before)| before.record.is_none())
    {
        (outcome.status, outcome.reason) = match (said(outcome), outcome.record.is_some()) {
            (Some((Status::Ran, _)), true) if ran.insert(outcome.key) => (Status::Ran, before.reason.clone()),
            // A forced job that failed still has its old result.
            (Some((Status::Failed, reason)), true) if before.reason.is_empty() => (Status::Failed, reason.clone()),
            (_, true) => continue,
            (None, false) => (Status::Submitted, "still in the queue".to_owned()),
            (Some(_), false) if is_unseen(outcome) => {
                (Status::Failed, "its task finished, but its result is not in the cache".to_owned())
            }
            (Some(ending), false) => ending.clone(),
        };
        if outcome.status == Status::Failed {
            outcome.record = None;
        }
    }
    Ok(outcomes)
}
