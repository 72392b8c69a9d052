//! `xyexp cache`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use itertools::Itertools;

use super::gc::Gc;
use super::needs::needs;
use super::recording::{Invocation, Recording};
use super::signals::stop_flag;
use super::target::{self, CacheChoice, ExperimentChoice, local_project};
use super::{print, say};
use crate::engine::{self, Outcome};
use crate::stage::{Interrupted, Registry};
use crate::store::{Ending, Store};
use crate::text;

/// Inspect, check, clean or copy the cache
#[derive(clap::Args)]
pub struct Cache {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    cache: CacheChoice,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the disk space of each experiment's latest run, and of the whole cache
    Info,
    /// Hash everything again, and evict what is damaged
    Verify,
    /// List, then delete, what no experiment file declares and no latest, named or unfinished run uses
    Gc(Gc),
    /// Add an experiment's results to another cache
    #[command(after_help = "Example:\n  xyexp cache copy limited.yaml --set size=16 --to /mnt/laptop/study/cache")]
    Copy {
        #[command(flatten)]
        experiment: ExperimentChoice,
        /// The other cache; it is made if it is not there
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
    },
}

impl Cache {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let local = || Store::open(&self.cache.folder(&local_project()));
        match &self.action {
            Action::Info => info(&local()?, &kinds),
            Action::Verify => verify(&local()?),
            Action::Gc(gc) => gc.run(&local()?, &kinds),
            Action::Copy { experiment, to } => self.copy(experiment, to, kinds),
        }
    }

    fn copy(&self, choice: &ExperimentChoice, to: &Path, kinds: Registry) -> Result<()> {
        let ((source, project), overrides) = (choice.read()?, choice.overrides());
        let experiment = &target::load(&source, project, &overrides, kinds)?;
        let from = Store::open(&self.cache.folder(&experiment.project))?;
        let mut outcomes = engine::current(experiment, &from, &experiment.select(&[])?)?;
        let target = create(to)?;
        let invocation =
            Invocation { experiment, source: &source, overrides: &overrides, name: None, stages: &[], forced: &[] };
        let new = copy_results(&invocation, &mut outcomes, &from, &target, &*stop_flag()?)?;
        let there = outcomes.iter().filter(|outcome| outcome.record.is_some()).count() - new;
        let stale = outcomes.len() - new - there;
        print(format!(
            "copied {new} jobs to {}; {there} were there already, and {stale} have no result yet\n",
            to.display()
        ))
    }
}

/// Adds the results to the cache `to`, as a run of its history, and returns how many it lacked.
///
/// Where it has a result already, that stays, and takes the place of the one in `outcomes`.
pub fn copy_results(
    invocation: &Invocation,
    outcomes: &mut [Outcome],
    from: &Store,
    to: &Store,
    stop: &AtomicBool,
) -> Result<usize> {
    to.seen_outside().clone_from(&from.seen_outside());
    let recording = Recording::start(to, invocation)?;
    let gc = to.hold_off_gc();
    recording.live.register(&outcomes.iter().filter_map(|outcome| outcome.key).collect_vec())?;
    drop(gc);
    let mut new = 0;
    for record in outcomes.iter_mut().filter_map(|outcome| outcome.record.as_mut()) {
        ensure!(!stop.load(Ordering::Relaxed), Interrupted);
        if let Some(stored) = to.lookup(record.key) {
            *record = stored;
        } else {
            *record = to.copy_from(from, record)?;
            new += 1;
        }
    }
    recording.finish(outcomes, Ending::Copied)?;
    Ok(new)
}

/// Opens a cache for writing, and says what had to be mended.
pub fn create(root: &Path) -> Result<Store> {
    let store = Store::create(root)?;
    if store.found_format_damaged() {
        say(format_args!("note: the file FORMAT in {} was damaged, and has been written anew", root.display()));
    }
    Ok(store)
}

fn info(store: &Store, kinds: &Registry) -> Result<()> {
    let mut text = String::new();
    for usage in store.usages().iter().sorted_by_key(|usage| &usage.name) {
        let space = ByteSize(store.space_of(usage.jobs.iter().map(|job| job.key)));
        text += &format!("{}: {} jobs, {space}\n", text::printable(&usage.name), usage.jobs.len());
    }
    let (root, count, space) = (store.root().display(), store.job_count(), ByteSize(store.space()));
    print(format!("{text}in all, at {root}: {count} jobs, {space} on disk\n"))?;
    print(format!("`xyexp cache gc` would free {}\n", ByteSize(store.garbage(needs(store, kinds)?)?.bytes())))
}

fn verify(store: &Store) -> Result<()> {
    if store.found_format_damaged() {
        create(store.root())?;
    }
    let verdict = store.verify()?;
    let mut findings = Vec::new();
    if verdict.damaged_objects + verdict.evicted_records > 0 {
        findings.push(format!(
            "evicted {} damaged files and {} jobs, which the next run computes again",
            verdict.damaged_objects, verdict.evicted_records
        ));
    }
    if verdict.damaged_in_history > 0 {
        findings.push(format!(
            "{} files of the history are damaged, so some runs cannot be read",
            verdict.damaged_in_history
        ));
    }
    let findings = if findings.is_empty() { "all are whole".to_owned() } else { findings.join("; ") };
    print(format!("checked {} files of {} jobs: {findings}\n", verdict.objects, verdict.records))
}
