//! Reading the history: which run a number or a name means, and what its jobs were.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::recording::{Invocation, run_job};
use super::target;
use crate::engine;
use crate::experiment::Overrides;
use crate::source::{Invalid, Source};
use crate::stage::{Registry, job_name};
use crate::store::{Ending, Hash, History, Place, Run, RunJob, Store, Whereabouts};
use crate::text;

/// An experiment file as the history knows it.
pub struct KnownFile {
    /// One for each path that it may have. A file that is gone may have been at any of its [`target::candidates`].
    ids: Vec<Hash>,
    places: Vec<Place>,
}

impl KnownFile {
    /// The file that `typed` means, which need not exist any more.
    pub fn new(store: &Store, project: &Path, typed: &Path) -> Self {
        let paths = target::find(typed).map_or_else(|_| target::candidates(typed).to_vec(), |file| vec![file]);
        Self {
            ids: paths.iter().map(|file| store.file_id(file)).collect(),
            places: paths.iter().map(|file| store.place_of(project, file)).collect(),
        }
    }

    pub fn has(&self, run: &Run) -> bool {
        run.file_id.is_some_and(|id| self.ids.contains(&id))
            || run.place.as_ref().is_some_and(|then| self.places.iter().any(|place| place.is_same_as(then)))
    }
}

/// `run 7 (paper: e.yaml --set size=16)`.
pub fn describe(run: &Run) -> String {
    let name = run.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let file = run.place.as_ref().map_or(&run.experiment, |place| &place.file);
    text::printable(&format!("run {} ({name}{})", run.number, [file].into_iter().chain(&run.overrides).join(" ")))
}

/// Checks the argument of `--name`.
pub fn parse_name(name: &str) -> Result<String, &'static str> {
    if name.trim().is_empty() || name.contains(char::is_control) {
        return Err("a name is one line of text");
    }
    if name.parse::<u64>().is_ok() {
        return Err("`--run` would take it for a run's number; put a letter in it");
    }
    Ok(name.to_owned())
}

/// The run that `wanted` numbers or names. Each file has its own names, so those of `file` come first.
pub fn find<'h>(history: &'h History, wanted: &str, file: Option<&KnownFile>) -> Result<&'h Run> {
    const ADVICE: &str = "`xyexp history` lists the runs";
    if let Ok(number) = wanted.parse::<u64>() {
        if history.damaged.contains(&number) {
            bail!("the history's entry for run {number} is damaged");
        }
        let run = history.runs.iter().find(|run| run.number == number);
        return Ok(run.ok_or_else(|| Invalid::new(format!("there is no run {number}"), ADVICE))?);
    }
    let mut named = history.runs.iter().filter(|run| run.name.as_deref() == Some(wanted)).collect_vec();
    match file.filter(|file| named.iter().any(|run| file.has(run))) {
        Some(file) => named.retain(|run| file.has(run)),
        None if named.iter().map(|run| run.file_id).all_equal() => {}
        None => {
            let cause = format!("runs of several files are named `{}`", text::printable(wanted));
            bail!(Invalid::new(
                cause,
                format!("give the number: {}", named.iter().map(|run| describe(run)).join(", "))
            ));
        }
    }
    // A name passes on from a run that did not finish to its next try.
    let run = named.into_iter().max_by_key(|run| (run.ending == Ending::Done, run.number));
    Ok(run.ok_or_else(|| {
        let names = history.runs.iter().filter_map(|run| run.name.as_deref()).unique();
        let advice = format!("{}; {ADVICE}", text::suggest(wanted, names).trim_end_matches('?'));
        Invalid::new(format!("no run is named `{}`", text::printable(wanted)), advice)
    })?)
}

/// Refuses a name that already stands for other results of this file, finished or still to come.
pub fn check_name_is_free(store: &Store, invocation: &Invocation) -> Result<()> {
    let Invocation { experiment, name: Some(name), .. } = *invocation else { return Ok(()) };
    let (history, file) = (store.history()?, KnownFile::new(store, &experiment.project, &experiment.file));
    let holds_name = |run: &&Run| {
        [Ending::Done, Ending::Copied, Ending::Submitted, Ending::Running].contains(&run.ending)
            && run.name.as_deref() == Some(name)
            && file.has(run)
    };
    let Some(holder) = history.runs.iter().rfind(holds_name) else { return Ok(()) };
    let is_repeat = if [Ending::Done, Ending::Copied].contains(&holder.ending) {
        let now = engine::current(experiment, store, &experiment.select(invocation.stages)?)?;
        let editions = now.iter().map(|outcome| outcome.record.as_ref().map(|record| record.edition()));
        invocation.forced.is_empty() && editions.eq(store.jobs_of(holder)?.iter().map(RunJob::edition))
    } else {
        holder.overrides == experiment.overrides
            && store.sources_of(holder)?.is_some_and(|sources| sources.text == invocation.source.text())
    };
    if is_repeat {
        return Ok(());
    }
    bail!(Invalid::new(
        format!("the name `{name}` already stands for {}", describe(holder)),
        format!("choose another, or give that run up with `xyexp history --forget {}`", holder.number)
    ))
}

/// Whether a run has not seen the end of its jobs, so that the history lacks some of their results.
fn is_open(run: &Run) -> bool {
    run.jobs.is_none() || [Ending::Running, Ending::Killed, Ending::Submitted].contains(&run.ending)
}

/// The jobs of a run. What an open run lacks is derived again from its recorded sources, as a Slurm task does.
pub fn jobs_of(store: &Store, run: &Run, kinds: &Registry) -> Result<Vec<RunJob>> {
    let recorded = store.jobs_of(run)?;
    if run.sources.is_none() || !is_open(run) {
        return Ok(recorded);
    }
    let derived = match derive_jobs(store, run, kinds) {
        Ok(derived) => derived,
        Err(_) if !recorded.is_empty() => return Ok(recorded),
        Err(error) => bail!("{} did not finish, and its jobs cannot be derived now: {error:#}", describe(run)),
    };
    let settled = recorded.into_iter().filter(|job| job.content.is_some() || job.log.is_some());
    let mut settled: HashMap<_, _> = settled.map(|job| (job_name(&job.stage, &job.axes), job)).collect();
    Ok(derived.into_iter().map(|job| settled.remove(&job_name(&job.stage, &job.axes)).unwrap_or(job)).collect())
}

fn derive_jobs(store: &Store, run: &Run, kinds: &Registry) -> Result<Vec<RunJob>> {
    let (place, sources) = run.place.as_ref().zip(store.sources_of(run)?).context("its sources were not recorded")?;
    let (Whereabouts::Found { project, .. } | Whereabouts::Missing { project }) = store.whereabouts(place) else {
        bail!("its project is not at {}", place.path().display());
    };
    let source = Source::recorded(project.join(&place.file), sources.text);
    let overrides = Overrides { set: sources.set, sweep: sources.sweep };
    let experiment = target::load(&source, project, &overrides, kinds.clone())?;
    // A store of its own, so that the old hashes of plugins and imports reach no other key.
    let then = Store::open(store.root())?.without_index();
    *then.seen_outside() = sources.outside.into_iter().map(|(path, hashes)| (PathBuf::from(path), hashes)).collect();
    let outcomes = engine::current(&experiment, &then, &experiment.select(&run.stages)?)?;
    Ok(outcomes.iter().map(|outcome| run_job(&experiment, outcome)).collect())
}

/// Records what the kept runs that are open have by now, before `--force` replaces any of it.
pub fn settle_open_runs(store: &Store, kinds: &Registry) -> Result<()> {
    let runs = store.history()?.runs;
    let latest: HashMap<_, _> = runs.iter().map(|run| (run.file_id, run.number)).collect();
    for mut run in runs {
        let is_kept = run.name.is_some() || latest[&run.file_id] == run.number;
        if is_kept
            && is_open(&run)
            && run.ending != Ending::Running
            && let Ok(jobs) = jobs_of(store, &run, kinds)
        {
            store.update_run(&mut run, Some(&jobs))?;
        }
    }
    Ok(())
}

/// The same for two runs that [`jobs_of`] gives the same jobs, so that a long history is read only once for each.
pub fn jobs_identity(run: &Run) -> Hash {
    match run.jobs {
        Some(list) if !is_open(run) => list,
        _ => Hash::of(&(run.jobs, run.sources, &run.stages, run.place.as_ref().ok_or(run.number))),
    }
}
