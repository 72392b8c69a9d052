//! What one run changes in the results folder: the parts that it writes, those that it drops, and the comparison.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::contents::{self, FinishedJob, FinishedStage};
use super::inventory::{Inventory, Part, TOP};
use super::owner::{FileId, Owner};
use super::replace::{self, SetAside, Staging};
use super::{COMPARISON, comparison};
use crate::engine::Outcome;
use crate::experiment::{Experiment, JobId};
use crate::report::spreadsheet_text;
use crate::store::{Record, Store};

pub struct Publication<'a> {
    experiment: &'a Experiment,
    outcomes: &'a [Outcome],
    folder: &'a Path,
    is_own_folder: bool,
    /// The stages of which the run has every job. One that it needed only some jobs of would get a shrunken table.
    stages: Vec<FinishedStage<'a>>,
}

impl<'a> Publication<'a> {
    pub fn new(experiment: &'a Experiment, outcomes: &'a [Outcome], folder: &'a Path, is_own_folder: bool) -> Self {
        let records: HashMap<JobId, &Record> =
            outcomes.iter().filter_map(|outcome| Some((outcome.job, outcome.record.as_deref()?))).collect();
        let finished = |job: JobId| Some(FinishedJob { axes: &experiment.jobs[job].axes, record: records.get(&job)? });
        let mut stages = Vec::new();
        for (stage, place) in experiment.stages.iter().zip(contents::places(experiment)) {
            let jobs: Option<Vec<_>> = stage.jobs.iter().copied().map(finished).collect();
            stages.extend(jobs.filter(|jobs| !jobs.is_empty()).map(|jobs| FinishedStage { stage, place, jobs }));
        }
        Self { experiment, outcomes, folder, is_own_folder, stages }
    }

    pub fn has_report(&self) -> bool {
        self.stages.iter().any(|finished| finished.place == TOP)
    }

    /// Brings the folder up to date, and returns the edited files that had to make way.
    pub fn write(&self, store: &Store) -> Result<Vec<SetAside>> {
        let lock = replace::lock(self.folder)?;
        let earlier = Inventory::read(self.folder);
        let mut next = self.next_inventory(&earlier)?;
        let outdated = self.stages.iter().filter(|finished| !self.is_current(finished, &earlier)).collect_vec();
        let has_comparison =
            next.comparison == earlier.comparison && earlier.is_settled() && earlier.is_intact(self.folder, COMPARISON);
        let writes_comparison = !next.comparison.is_empty() && !has_comparison;
        if next == earlier && outdated.is_empty() && !writes_comparison && earlier.is_settled() {
            return Ok(Vec::new());
        }
        // Everything is written aside first, so that a failure leaves the earlier results whole.
        let staging = Staging::create(self.folder, lock.is_some())?;
        let mut staged = Vec::new();
        for finished in outdated {
            let part = next.parts.entry(finished.place.clone()).or_default();
            part.files = finished.write(store, staging.path())?;
            staged.extend(part.files.iter().cloned());
        }
        // A stage may be named `tables` or `figures`, and then shares that folder with the report.
        if let Some(name) = next.parts.values().flat_map(|part| &part.files).duplicates().next() {
            bail!("a stage and the report both have a file {name}; give one of them another name");
        }
        if writes_comparison {
            fs::write(staging.path().join(COMPARISON), &next.comparison)?;
            staged.push(COMPARISON.to_owned());
        }
        staging.move_in(&staged, next)
    }

    fn is_current(&self, finished: &FinishedStage, earlier: &Inventory) -> bool {
        earlier.parts.get(&finished.place).is_some_and(|part| {
            part.digest == Some(finished.digest()) && part.files.iter().all(|name| earlier.is_intact(self.folder, name))
        })
    }

    /// The inventory after this run, but for the names and hashes of the files that are still to be written.
    fn next_inventory(&self, earlier: &Inventory) -> Result<Inventory> {
        let mut next = earlier.clone();
        if self.is_own_folder {
            next.owner = Some(Owner::new(self.experiment, self.folder));
        }
        // Only a whole run knows that a stage is gone. What another file shares the folder with is not for it to drop.
        let is_whole = self.outcomes.len() == self.experiment.jobs.len();
        let this_file = FileId::new(self.experiment, self.folder);
        let is_another_file = |file: &FileId| *file != this_file && file.exists(self.experiment);
        next.parts.retain(|_, part| !is_whole || part.experiment.as_ref().is_some_and(is_another_file));
        let surviving: HashSet<String> = next.parts.values().map(|part| spreadsheet_text(&part.stage)).collect();

        for finished in &self.stages {
            let part = Part {
                stage: finished.stage.name.clone(),
                experiment: Some(this_file.clone()),
                digest: Some(finished.digest()),
                files: earlier.parts.get(&finished.place).map(|part| part.files.clone()).unwrap_or_default(),
            };
            next.parts.insert(finished.place.clone(), part);
        }
        let own: HashSet<String> = self.stages.iter().map(|finished| spreadsheet_text(&finished.stage.name)).collect();
        let keeps = |stage: &str| !own.contains(stage) && (!is_whole || surviving.contains(stage));
        next.comparison = comparison::merged(&earlier.comparison, &self.own_comparison()?, keeps)?;
        Ok(next)
    }

    /// The comparison of this run's stages as CSV; empty if none has a summary.
    fn own_comparison(&self) -> Result<String> {
        let jobs: HashSet<JobId> =
            self.stages.iter().flat_map(|finished| finished.stage.jobs.iter().copied()).collect();
        let own = self.outcomes.iter().filter(|outcome| jobs.contains(&outcome.job)).cloned().collect_vec();
        let comparison = comparison::comparison_of(self.experiment, &own);
        if comparison.entries.is_empty() { Ok(String::new()) } else { comparison.csv() }
    }
}
