//! All that a report is made from, and what follows from it of each case: its model, its lattice and its jobs.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;

use super::frame::{Frame, Frames};
use super::names::{Case, Names};
use super::tables::{Comparison, Descriptions, Entry, Published, Scoreboard, Shown, Summarised};
use crate::figures::{Results, SIZE, TableDescription};
use crate::formats::Manifest;
use crate::stage::{Artifact, Job, Predecessor};

/// The experiment as the engine describes it.
#[derive(Deserialize)]
pub struct Overview {
    pub name: String,
    pub description: String,
    pub overrides: Vec<String>,
    pub version: String,
    kinds: Descriptions,
    pub stages: BTreeMap<String, StageOverview>,
}

#[derive(Deserialize)]
pub struct StageOverview {
    pub kind: String,
    pub inputs: Vec<String>,
}

pub struct Study<'a> {
    pub job: &'a Job<'a>,
    published: &'a [Published],
    pub overview: Overview,
    pub names: Names,
    /// The results that the report lists: for each case, those of its seeds.
    pub results: IndexMap<Case, Vec<&'a Artifact>>,
    pub comparison: Comparison,
    /// Every job behind those results.
    pub jobs: &'a [Predecessor],
    /// The places of each case's seeds among them.
    pub places: IndexMap<Case, Vec<usize>>,
    frames: RefCell<Frames>,
}

impl<'a> Study<'a> {
    pub fn new(job: &'a Job<'a>, inputs: &'a [Artifact], names: Names, published: &'a [Published]) -> Result<Self> {
        let overview = job.order.experiment.as_ref().context("a report needs the experiment's description")?;
        let overview = Overview::deserialize(overview)?;
        let (mut results, mut places) = (IndexMap::<_, Vec<_>>::new(), IndexMap::<_, Vec<_>>::new());
        for input in inputs {
            results.entry(Case::of_job(&input.stage, &input.axes)).or_default().push(input);
        }
        let jobs = &job.order.predecessors;
        for (place, earlier) in jobs.iter().enumerate() {
            places.entry(Case::of_job(&earlier.stage, &earlier.axes)).or_default().push(place);
        }
        let comparison = Comparison::new(inputs.iter().map(|input| Summarised {
            stage: &input.stage,
            kind: &overview.stages[&input.stage].kind,
            axes: &input.axes,
            summary: &input.summary,
            key: None,
        }));
        Ok(Self { job, published, overview, names, results, comparison, jobs, places, frames: RefCell::default() })
    }

    pub fn frame(&self, path: &Path) -> Result<Frame> {
        self.frames.borrow_mut().read(path)
    }

    pub fn results_of(&self, stage: &str) -> &Results {
        self.overview.kinds.of(&self.overview.stages[stage].kind)
    }

    /// The tables that any of the kinds describes, in the order of their sections.
    pub fn described_tables(&self) -> Vec<&TableDescription> {
        let all = self.overview.kinds.all().flat_map(|results| &results.tables);
        all.sorted_by_key(|table| table.rank).unique_by(|table| &table.file).collect()
    }

    /// The listed cases that have this file.
    pub fn cases_with(&self, file: &str) -> Vec<&Case> {
        let has_file = |seeds: &[&Artifact]| seeds.iter().any(|seed| seed.files.contains_key(file));
        self.results.iter().filter(|(_, seeds)| has_file(seeds)).map(|(case, _)| case).collect()
    }

    /// What is known of a listed case's configurations or model.
    pub fn manifest(&self, case: &Case) -> Option<Manifest> {
        self.results.get(case)?[0].manifest().ok()?
    }

    /// The case itself and those that it comes from, each input before the next.
    pub fn ancestry(&self, case: &Case) -> impl Iterator<Item = &'a Predecessor> + use<'a> {
        let (jobs, mut seen) = (self.jobs, HashSet::new());
        let mut pending = self.places.get(case).map(|places| places[0]).into_iter().collect_vec();
        std::iter::from_fn(move || {
            let job = &jobs[pending.pop()?];
            pending.extend(job.parents.iter().rev().filter(|&&parent| seen.insert(parent)));
            Some(job)
        })
    }

    /// The one trained model behind a case. What gathers several models has none.
    pub fn model_of(&self, case: &Case) -> Option<Case> {
        let job = self.ancestry(case).find(|job| job.is_model)?;
        let model = Case::of_job(&job.stage, &job.axes);
        model.axes.keys().all(|axis| case.axes.contains_key(axis)).then_some(model)
    }

    /// A table for each group of stages whose summaries have the same columns.
    pub fn scoreboards(&self, shown: Shown) -> Vec<Scoreboard> {
        self.comparison.blocks().iter().map(|block| self.scoreboard(block, shown)).collect()
    }

    /// That of entries of one kind, with the user's labels for its columns.
    pub fn scoreboard(&self, entries: &[&Entry], shown: Shown) -> Scoreboard {
        let board = Scoreboard::of_summaries(entries, self.results_of(&entries[0].case.stage), shown);
        Scoreboard { columns: board.columns.iter().map(|column| self.names.column(column)).collect(), ..board }
    }

    pub fn add_published(&self, board: &mut Scoreboard) {
        let sizes = RefCell::new(HashMap::new());
        let size_of = |case: &Case| *sizes.borrow_mut().entry(case.clone()).or_insert_with(|| self.size_of(case));
        for score in board.lines.iter_mut().flat_map(|line| line.scores.iter_mut().flatten()) {
            let published = self.published.iter();
            score.published = published.filter_map(|one| one.value_for(&score.case, &score.column, size_of)).collect();
        }
    }

    /// From its manifest, or else from its tables.
    fn size_of(&self, case: &Case) -> Option<usize> {
        let from_tables = || {
            let mut tables = self.results.get(case)?[0].files.iter().filter(|(name, _)| name.ends_with(".csv"));
            tables.find_map(|(_, path)| Some(*self.frame(path).ok()?.column(SIZE)?.numbers.first()? as usize))
        };
        self.manifest(case).map(|manifest| manifest.size).or_else(from_tables)
    }
}
