//! The results folder: the report, the comparison, and each stage's tables joined over its axes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::export::folder_name;
use super::outcomes;
use crate::engine::Outcome;
use crate::experiment::Experiment;
use crate::formats::files::{copy_out, files_under};
use crate::report::{Format, spreadsheet_text};
use crate::stage::Nature;
use crate::store::{Hash, Record, Store};
use crate::text;

/// Lists what the last run wrote, so that the next removes that and nothing of the user's.
const MANIFEST: &str = ".xyexp-results.json";
const STAGING: &str = ".xyexp-staging";

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    digest: Option<Hash>,
    files: Vec<String>,
}

/// Where one run's report and tables go.
pub struct ResultsFolder {
    path: PathBuf,
}

impl ResultsFolder {
    /// The folder that `--out` names, or else the experiment's own. It is chosen before any job starts.
    pub fn choose(experiment: &Experiment, out: Option<&Path>) -> Result<Self> {
        let own = || experiment.project.join("results").join(text::file_name(&experiment.name));
        Ok(Self { path: out.map_or_else(own, Path::to_owned) })
    }

    /// Writes the folder if every job of the run has its result, and returns what to open first.
    pub fn publish(&self, experiment: &Experiment, store: &Store, outcomes: &[Outcome]) -> Result<Option<PathBuf>> {
        if outcomes.iter().any(|outcome| outcome.record.is_none()) {
            return Ok(None);
        }
        let everything = (outcomes.len() < experiment.jobs.len())
            .then(|| crate::engine::current(experiment, store, &experiment.select(&[])?));
        publish(experiment, store, everything.transpose()?.as_deref().unwrap_or(outcomes), &self.path).map(Some)
    }
}

/// Brings `folder` up to date, and returns the report if there is one, else the folder.
fn publish(experiment: &Experiment, store: &Store, outcomes: &[Outcome], folder: &Path) -> Result<PathBuf> {
    let finished = outcomes.iter().filter_map(|outcome| Some((outcome.job, &**outcome.record.as_ref()?))).collect_vec();
    let identities =
        finished.iter().map(|&(job, record)| (experiment.job_name(job), record.key, record.provenance.seconds));
    let digest = Some(Hash::of(&(env!("CARGO_PKG_VERSION"), identities.collect_vec())));
    let replace = || -> Result<()> {
        fs::create_dir_all(folder)?;
        let lock = fs::File::open(folder)?;
        let _ = lock.lock();
        let old: Manifest = fs::read(folder.join(MANIFEST))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let written = |name: &str| fs::metadata(folder.join(name)).and_then(|data| data.modified()).ok();
        if old.digest == digest
            && old.files.iter().all(|name| written(name).is_some() && written(name) <= written(MANIFEST))
        {
            return Ok(());
        }
        // Everything is written aside first, so that a failure leaves the old results whole.
        let staging = folder.join(STAGING);
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir_all(&staging)?;
        let moved = write_all(experiment, store, outcomes, &finished, &staging)
            .and_then(|()| move_in(&staging, folder, old, digest));
        let _ = fs::remove_dir_all(&staging);
        moved
    };
    replace().with_context(|| format!("cannot write the results to {}", folder.display()))?;
    Ok(Some(folder.join("report.html")).filter(|report| report.exists()).unwrap_or_else(|| folder.to_owned()))
}

fn move_in(staging: &Path, folder: &Path, old: Manifest, digest: Option<Hash>) -> Result<()> {
    let files = files_under(staging)?;
    fs::write(
        staging.join(MANIFEST),
        serde_json::to_vec(&Manifest { digest, files: files.keys().cloned().collect() })?,
    )?;
    let is_inside = |name: &&String| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    for name in old.files.iter().filter(is_inside).filter(|name| !files.contains_key(*name)) {
        let _ = fs::remove_file(folder.join(name));
        Path::new(name)
            .ancestors()
            .skip(1)
            .for_each(|parent| _ = parent.file_name().map(|_| fs::remove_dir(folder.join(parent))));
    }
    for name in files.keys().map(String::as_str).chain([MANIFEST]) {
        let place = folder.join(name);
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(staging.join(name), place)?;
    }
    Ok(())
}

fn write_all(
    experiment: &Experiment,
    store: &Store,
    outcomes: &[Outcome],
    finished: &[(usize, &Record)],
    into: &Path,
) -> Result<()> {
    let comparison = outcomes::comparison(experiment, outcomes);
    if !comparison.entries.is_empty() {
        fs::write(into.join("comparison.csv"), comparison.render(Format::Csv)?)?;
    }
    let is_report = |job: usize| experiment.stage_of(job).kind.about().nature == Nature::Report;
    let only_report = (0..experiment.jobs.len()).filter(|&job| is_report(job)).count() == 1;
    let mut tables = BTreeMap::<PathBuf, Vec<(usize, PathBuf)>>::new();
    for &(job, record) in finished {
        let stage = into.join(text::file_name(&experiment.stage_of(job).name));
        for name in record.files.keys() {
            if is_report(job) {
                let folder =
                    if only_report { into.to_owned() } else { stage.join(folder_name(&experiment.jobs[job].axes)) };
                copy_out(&store.file(record, name)?, &folder.join(name))?;
            } else if name.ends_with(".csv") {
                tables.entry(stage.join(name)).or_default().push((job, store.file(record, name)?));
            }
        }
    }
    tables.iter().try_for_each(|(path, parts)| join_tables(experiment, parts, path))
}

/// One table from those of a stage's jobs, with a column for each axis and the union of their own.
fn join_tables(experiment: &Experiment, parts: &[(usize, PathBuf)], path: &Path) -> Result<()> {
    let open = |path: &PathBuf| csv::ReaderBuilder::new().flexible(true).from_path(path);
    let headers: Vec<csv::ByteRecord> =
        parts.iter().map(|(_, path)| open(path)?.byte_headers().cloned()).try_collect()?;
    let columns = headers.iter().flatten().unique().collect_vec();
    let axes = &experiment.stage_of(parts[0].0).axes;
    let as_text = |cell: &[u8]| spreadsheet_text(&String::from_utf8_lossy(cell));
    let axis_column = |axis: &String| {
        if columns.contains(&axis.as_bytes()) { format!("axis_{axis}") } else { spreadsheet_text(axis) }
    };

    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut writer = csv::Writer::from_path(path)?;
    writer.write_record(axes.iter().map(axis_column).chain(columns.iter().map(|column| as_text(column))))?;
    for ((job, part), header) in parts.iter().zip(&headers) {
        let places = columns.iter().map(|column| header.iter().position(|name| name == *column)).collect_vec();
        for row in open(part)?.byte_records() {
            let row = row?;
            let cells =
                places.iter().map(|place| place.and_then(|place| row.get(place)).map(as_text).unwrap_or_default());
            writer
                .write_record(experiment.jobs[*job].axes.values().map(|label| spreadsheet_text(label)).chain(cells))?;
        }
    }
    Ok(writer.flush()?)
}
