//! The files that one stage puts into the results folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::inventory::TOP;
use super::join::{Cells, Piece, join_tables};
use crate::experiment::{Experiment, StageSpec};
use crate::formats::files::copy_out;
use crate::report::is_picture;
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

impl FinishedStage<'_> {
    /// The hash of all that its files are made from.
    pub fn digest(&self) -> Hash {
        let jobs = self.jobs.iter().map(|job| (job.axes, job.record.content())).collect_vec();
        let has_pictures = self.jobs.iter().flat_map(|job| job.record.files.keys()).any(|file| is_picture(file));
        Hash::of(&(env!("CARGO_PKG_VERSION"), is_report(self.stage), has_pictures, jobs))
    }

    /// Writes its files below `root` as they will lie in the results folder, and returns their names.
    pub fn write(&self, store: &Store, root: &Path) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut tables = BTreeMap::<String, Vec<Piece>>::new();
        for &FinishedJob { axes, record } in &self.jobs {
            for file in record.files.keys() {
                if is_report(self.stage) || is_picture(file) {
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
            let path = root.join(&name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            join_tables(&pieces, Cells::SafeForSpreadsheets, File::create(path)?)
                .with_context(|| format!("cannot join {name}"))?;
            names.push(name);
        }
        Ok(names)
    }
}

fn joined(steps: &[&str]) -> String {
    steps.iter().filter(|step| !step.is_empty()).join("/")
}
