//! What `gc` must keep for the experiment files and the history.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;

use super::past;
use super::target::{self, EXPERIMENTS};
use crate::engine;
use crate::experiment::Overrides;
use crate::source::Source;
use crate::stage::Registry;
use crate::store::{Ending, Hash, Needs, Run, Store, Whereabouts};

pub fn needs(store: &Store, kinds: &Registry) -> Result<Needs> {
    let history = store.history()?;
    if let Some(number) = history.damaged.first() {
        bail!("the history's entry for run {number} is damaged, so what it needs is unknown; {}", cure(*number));
    }
    let mut needs = Needs::default();
    let mut kept: Vec<&Run> =
        history.runs.iter().filter(|run| run.name.is_some() || run.ending == Ending::Copied).collect();
    for (whereabouts, runs) in by_file(store, &history.runs) {
        let ids = runs.iter().filter_map(|run| run.file_id);
        let declared = match &whereabouts {
            Whereabouts::Found { project, file } => declared_keys(store, project, file, kinds).ok(),
            Whereabouts::OutOfSight => None,
            Whereabouts::Missing { .. } => {
                needs.deleted_files.extend(ids);
                continue;
            }
        };
        needs.present_files.extend(ids);
        match declared {
            Some(keys) => {
                needs.keys.extend(keys);
                // A run in progress does not displace the last one that ended.
                kept.extend(runs.iter().rfind(|run| ![Ending::Copied, Ending::Running].contains(&run.ending)));
            }
            // Nothing says what the file wants now, so it may be any of its runs.
            None => kept.extend(runs),
        }
    }
    needs.deleted_files.retain(|id| !needs.present_files.contains(id));

    let mut read = HashSet::new();
    for run in kept.into_iter().filter(|run| read.insert(past::jobs_identity(run))) {
        // An open run whose jobs cannot be derived has its keys registered with the store.
        let jobs = past::jobs_of(store, run, kinds).or_else(|_| store.jobs_of(run));
        for job in
            jobs.with_context(|| format!("what {} needs is unknown; {}", past::describe(run), cure(run.number)))?
        {
            match job.edition() {
                Some(edition) => _ = needs.editions.insert(edition),
                None => needs.keys.extend(job.key),
            }
        }
    }
    Ok(needs)
}

fn cure(number: u64) -> String {
    format!("`xyexp history --forget {number}` gives the run up")
}

/// The runs of each file, oldest first, by where that file is now.
fn by_file<'r>(store: &Store, runs: &'r [Run]) -> IndexMap<Whereabouts, Vec<&'r Run>> {
    let (mut found, mut files) = (HashMap::new(), IndexMap::<_, Vec<_>>::new());
    // Newest first, since a file that was renamed is known by its latest text.
    for run in runs.iter().rev() {
        let Some(place) = &run.place else { continue };
        let whereabouts = found.entry(place).or_insert_with(|| match store.whereabouts(place) {
            Whereabouts::Missing { project } => match renamed(store, run, &project) {
                Some(file) => Whereabouts::Found { project, file },
                None => Whereabouts::Missing { project },
            },
            other => other,
        });
        files.entry(whereabouts.clone()).or_default().push(run);
    }
    files.values_mut().for_each(|runs| runs.reverse());
    files
}

/// The experiment file in `project` that has the very text that `run` had.
fn renamed(store: &Store, run: &Run, project: &Path) -> Option<PathBuf> {
    let text = store.sources_of(run).ok()??.text;
    let entries = [project.to_owned(), project.join(EXPERIMENTS)].into_iter().flat_map(std::fs::read_dir).flatten();
    let files = entries.flatten().map(|entry| entry.path());
    let is_yaml =
        |file: &PathBuf| file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml") && file.is_file();
    files.filter(is_yaml).find(|file| Source::read(file).is_ok_and(|source| source.text() == text))
}

/// The keys of the jobs that the file asks for as it is now, without overrides.
fn declared_keys(store: &Store, project: &Path, file: &Path, kinds: &Registry) -> Result<Vec<Hash>> {
    let experiment = target::load(&Source::read(file)?, project.to_owned(), &Overrides::default(), kinds.clone())?;
    let outcomes = engine::current(&experiment, store, &experiment.select(&[])?)?;
    Ok(outcomes.into_iter().filter_map(|outcome| outcome.key).collect())
}
