//! The files that one stage puts into the results folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use itertools::Itertools;

use super::inventory::TOP;
use crate::experiment::{Experiment, StageSpec};
use crate::formats::Table;
use crate::formats::files::copy_out;
use crate::report::spreadsheet_text;
use crate::stage::Axes;
use crate::store::{Hash, Record, Store};
use crate::text;

fn is_report(stage: &StageSpec) -> bool {
    stage.kind.about().capabilities.surveys_experiment
}

/// Where each stage's files go: an experiment's only report to the top, and all else to a folder named as the stage.
pub fn places(experiment: &Experiment) -> Vec<String> {
    let reports: usize = experiment.stages.iter().filter(|stage| is_report(stage)).map(|stage| stage.jobs.len()).sum();
    let place = |stage: &StageSpec| {
        let is_only_report = is_report(stage) && reports == 1 && !stage.jobs.is_empty();
        if is_only_report { TOP.to_owned() } else { text::file_name(&stage.name) }
    };
    experiment.stages.iter().map(place).collect()
}

/// `axis=label,...` as the name of one folder; empty for a job without axes.
pub fn folder_name(axes: &Axes) -> String {
    let part = |text: &str| text::path_escaped(text, ",=");
    text::shortened(axes.iter().map(|(axis, label)| format!("{}={}", part(axis), part(label))).join(","))
}

pub struct FinishedJob<'a> {
    pub axes: &'a Axes,
    pub record: &'a Record,
}

/// A stage with the results of all its jobs.
pub struct FinishedStage<'a> {
    pub stage: &'a StageSpec,
    pub place: String,
    pub jobs: Vec<FinishedJob<'a>>,
}

/// One job's share of a joined table.
struct Piece<'a> {
    axes: &'a Axes,
    path: PathBuf,
}

impl FinishedStage<'_> {
    /// The hash of all that its files are made from.
    pub fn digest(&self) -> Hash {
        let jobs = self.jobs.iter().map(|job| (job.axes, job.record.content())).collect_vec();
        Hash::of(&(env!("CARGO_PKG_VERSION"), is_report(self.stage), jobs))
    }

    /// Writes its files below `root` as they will lie in the results folder, and returns their names.
    pub fn write(&self, store: &Store, root: &Path) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut tables = BTreeMap::<String, Vec<Piece>>::new();
        for &FinishedJob { axes, record } in &self.jobs {
            for file in record.files.keys() {
                if is_report(self.stage) {
                    let labels = if self.place == TOP { String::new() } else { folder_name(axes) };
                    let name = joined(&[&self.place, &labels, file]);
                    copy_out(&store.file(record, file)?, &root.join(&name))?;
                    names.push(name);
                } else if file.ends_with(".csv") {
                    let piece = Piece { axes, path: store.file(record, file)? };
                    tables.entry(joined(&[&self.place, file])).or_default().push(piece);
                }
            }
        }
        for (name, pieces) in tables {
            join_tables(&self.stage.axes, &pieces, &root.join(&name)).with_context(|| format!("cannot join {name}"))?;
            names.push(name);
        }
        Ok(names)
    }
}

fn joined(steps: &[&str]) -> String {
    steps.iter().filter(|step| !step.is_empty()).join("/")
}

/// One table from those of a stage's jobs, with a column for each axis and the union of their own.
fn join_tables(axes: &[String], pieces: &[Piece], path: &Path) -> Result<()> {
    let tables: Vec<_> = pieces.iter().map(|piece| Table::open(&piece.path)).try_collect()?;
    let columns: IndexSet<&String> = tables.iter().flat_map(|table| &table.columns).collect();
    let axis_column = |axis: &String| if columns.contains(axis) { format!("axis_{axis}") } else { axis.clone() };
    let header = axes.iter().map(axis_column).chain(columns.iter().copied().cloned());

    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut writer = csv::Writer::from_path(path)?;
    writer.write_record(header.map(|name| spreadsheet_text(&name)))?;
    for (piece, table) in pieces.iter().zip(&tables) {
        let labels = piece.axes.values().map(|label| spreadsheet_text(label)).collect_vec();
        let own: IndexSet<&String> = table.columns.iter().collect();
        let places = columns.iter().map(|column| own.get_index_of(column)).collect_vec();
        table.for_each_row(|row| {
            let cells = places.iter().map(|place| place.map(|place| published(&row[place])).unwrap_or_default());
            Ok(writer.write_record(labels.iter().cloned().chain(cells))?)
        })?;
    }
    Ok(writer.flush()?)
}

/// A number loses its padding, with which ` -1.5` would be taken for a formula.
fn published(cell: &str) -> String {
    if cell.trim().parse::<f64>().is_ok() { cell.trim().to_owned() } else { spreadsheet_text(cell) }
}
