//! `xyexp cache`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;
use itertools::Itertools;

use super::target::{CacheChoice, ExperimentChoice, local_project};
use super::{print, say};
use crate::engine;
use crate::experiment::Experiment;
use crate::stage::Registry;
use crate::store::Store;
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
    /// Show the size of each experiment's latest run, and of the whole cache
    Info,
    /// Hash everything again, and evict what is damaged
    Verify,
    /// List, then delete, what no experiment's latest run and no live run uses
    Gc {
        /// Only list
        #[arg(long, short = 'n')]
        dry_run: bool,
        /// Do not ask first, even on a terminal
        #[arg(long, short)]
        yes: bool,
    },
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
            Action::Info => info(&local()?),
            Action::Verify => verify(&local()?),
            Action::Gc { dry_run, yes } => collect(&local()?, *dry_run, *yes),
            Action::Copy { experiment, to } => {
                let experiment = experiment.load(kinds)?;
                copy(&experiment, &Store::open(&self.cache.folder(&experiment.project))?, to)
            }
        }
    }
}

fn info(store: &Store) -> Result<()> {
    let mut text = String::new();
    for usage in store.usages()?.iter().sorted_by_key(|usage| &usage.name) {
        let size = ByteSize(store.size_of(usage.jobs.iter().map(|job| job.key)));
        text += &format!("{}: {} jobs, {size}\n", text::printable(&usage.name), usage.jobs.len());
    }
    let (keys, unused) = (store.keys(), ByteSize(store.garbage()?.bytes));
    let (count, size) = (keys.len(), ByteSize(store.size_of(keys)));
    print(format!(
        "{text}in all, at {}: {count} jobs, {size}; `xyexp cache gc` would free {unused}\n",
        store.root().display()
    ))
}

fn verify(store: &Store) -> Result<()> {
    let verdict = store.verify()?;
    let checked = format!("checked {} files of {} jobs", verdict.objects, verdict.records);
    print(match (verdict.damaged_objects, verdict.evicted_records) {
        (0, 0) => format!("{checked}: all are whole\n"),
        (files, jobs) => {
            format!("{checked}: evicted {files} damaged files and {jobs} jobs, which the next run computes again\n")
        }
    })
}

fn collect(store: &Store, dry_run: bool, yes: bool) -> Result<()> {
    engine::slurm::retire(store, !dry_run);
    let garbage = store.garbage()?;
    if garbage.is_empty() {
        return print("nothing to delete\n");
    }
    let by_kind = garbage.jobs.iter().map(|(kind, bytes)| (kind, *bytes)).into_group_map().into_iter().sorted();
    let lines = by_kind
        .map(|(kind, sizes)| format!("{kind}: {} unused jobs, {}\n", sizes.len(), ByteSize(sizes.iter().sum())))
        .join("");
    print(format!(
        "{lines}{} would be freed, with logs and unfinished work, and without files that are shared\n",
        ByteSize(garbage.bytes)
    ))?;
    if dry_run {
        return Ok(());
    }
    if !yes && std::io::stdin().is_terminal() {
        say("Delete? [y/N]");
        if !std::io::stdin()
            .lines()
            .next()
            .transpose()?
            .is_some_and(|answer| answer.trim().to_lowercase().starts_with('y'))
        {
            return Ok(());
        }
    }
    print(format!("freed {}\n", ByteSize(store.collect(&garbage)?)))
}

fn copy(experiment: &Experiment, source: &Store, to: &Path) -> Result<()> {
    let outcomes = engine::current(experiment, source, &experiment.select(&[])?)?;
    let records = outcomes.iter().filter_map(|outcome| outcome.record.as_deref()).collect_vec();
    let target = Store::create(to)?;
    let live = target.start_run(&experiment.file)?;
    live.register(&records.iter().map(|record| record.key).collect_vec())?;
    let new = records
        .iter()
        .map(|record| target.copy_from(source, record))
        .fold_ok(0, |count, is_new| count + usize::from(is_new))?;
    target.finish_run(live, engine::usage_after(experiment, &target, &outcomes).as_ref())?;
    let (there, stale) = (records.len() - new, outcomes.len() - records.len());
    print(format!(
        "copied {new} jobs to {}; {there} were there already, and {stale} have no result yet\n",
        to.display()
    ))
}
