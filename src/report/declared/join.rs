//! Sets columns side by side. Two cells share a row if they agree on all that both have: model, zone and axes.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::figures::Column;
use crate::report::names::Case;
use crate::report::tables::{Line, Score, Scoreboard};
use crate::stage::Axes;

pub fn check_rows(count: usize) -> Result<()> {
    const MOST_ROWS: usize = 10_000;
    ensure!(count <= MOST_ROWS, "it has more rows than the limit of {MOST_ROWS}; choose some with `where`");
    Ok(())
}

/// What a row is of.
#[derive(Clone, Default)]
pub struct Key {
    /// The stage that trained its model.
    pub model: Option<String>,
    /// Its own stage, where the model does not tell.
    pub stage: Option<String>,
    pub zone: Option<String>,
    pub axes: Axes,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Part {
    Model,
    Stage,
    Zone,
    Axis(String),
}

impl Key {
    fn get(&self, part: &Part) -> Option<&String> {
        match part {
            Part::Model => self.model.as_ref(),
            Part::Stage => self.stage.as_ref(),
            Part::Zone => self.zone.as_ref(),
            Part::Axis(axis) => self.axes.get(axis),
        }
    }

    fn parts(&self) -> Vec<Part> {
        let all = [Part::Model, Part::Stage, Part::Zone].into_iter().chain(self.axes.keys().cloned().map(Part::Axis));
        all.filter(|part| self.get(part).is_some()).collect()
    }

    fn labels(&self, parts: &[Part]) -> Vec<String> {
        parts.iter().filter_map(|part| self.get(part)).cloned().collect()
    }

    fn with(&self, other: &Self) -> Self {
        Self {
            model: self.model.clone().or(other.model.clone()),
            stage: self.stage.clone().or(other.stage.clone()),
            zone: self.zone.clone().or(other.zone.clone()),
            axes: self.axes.clone().into_iter().chain(other.axes.clone()).collect(),
        }
    }
}

#[derive(Clone)]
struct Row {
    key: Key,
    scores: Vec<Option<Score>>,
}

impl Row {
    fn with(&self, key: &Key, score: Option<&Score>) -> Self {
        Self { key: self.key.with(key), scores: self.scores.iter().cloned().chain([score.cloned()]).collect() }
    }
}

#[derive(Default)]
pub struct Join {
    columns: Vec<Column>,
    /// Those of each column.
    cells: Vec<Vec<(Key, Score)>>,
    rows: Vec<Row>,
}

impl Join {
    /// A row that several cells match is repeated for each. A cell that matches none gets a row of its own.
    pub fn add(&mut self, column: Column, cells: Vec<(Key, Score)>) -> Result<()> {
        let mut index = Index::new(&cells);
        let (mut rows, mut is_placed) = (Vec::new(), vec![false; cells.len()]);
        for row in &self.rows {
            let matching = index.matching(&row.key);
            if matching.is_empty() {
                rows.push(row.with(&Key::default(), None));
            }
            for place in matching {
                is_placed[place] = true;
                rows.push(row.with(&cells[place].0, Some(&cells[place].1)));
            }
            check_rows(rows.len())?;
        }
        let blank = Row { key: Key::default(), scores: vec![None; self.columns.len()] };
        for ((key, score), _) in cells.iter().zip(is_placed).filter(|(_, is_placed)| !is_placed) {
            rows.push(blank.with(key, Some(score)));
        }
        check_rows(rows.len())?;
        self.rows = rows;
        self.columns.push(column);
        self.cells.push(cells);
        Ok(())
    }

    /// A row that a later column has added still gets the cell of an earlier one that holds for all such rows.
    fn fill_late_rows(&mut self) {
        for (column, cells) in self.cells.iter().enumerate() {
            let mut index = Index::new(cells);
            for row in self.rows.iter_mut().filter(|row| row.scores[column].is_none()) {
                if let [place] = index.matching(&row.key)[..]
                    && cells[place].0.parts().iter().all(|part| row.key.get(part).is_some())
                {
                    row.scores[column] = Some(cells[place].1.clone());
                }
            }
        }
    }

    pub fn finish(mut self, for_each: Option<String>) -> Scoreboard {
        self.fill_late_rows();
        let line = |Row { key, scores }: Row| {
            let first_stage = scores.iter().flatten().next().map(|score| score.case.stage.clone());
            let stage = key.stage.or(key.model).or(first_stage).unwrap_or_default();
            Line { case: Case { stage, axes: key.axes }, zone: key.zone, scores }
        };
        Scoreboard { columns: self.columns, lines: self.rows.into_iter().map(line).collect(), for_each }
    }
}

/// Finds the cells that match a row, without going through all cells for every row.
struct Index<'c> {
    cells: &'c [(Key, Score)],
    /// The parts that some keys have, and the places of those.
    shapes: Vec<(Vec<Part>, Vec<usize>)>,
    /// For a shape and some of its parts, its cells by their labels on those.
    by_labels: HashMap<(usize, Vec<Part>), PlacesByLabels>,
}

type PlacesByLabels = HashMap<Vec<String>, Vec<usize>>;

impl<'c> Index<'c> {
    fn new(cells: &'c [(Key, Score)]) -> Self {
        let shapes = (0..cells.len()).into_group_map_by(|&place| cells[place].0.parts());
        Self { cells, shapes: shapes.into_iter().collect(), by_labels: HashMap::new() }
    }

    fn matching(&mut self, row: &Key) -> Vec<usize> {
        let mut matching = Vec::new();
        for (shape, (parts, places)) in self.shapes.iter().enumerate() {
            let shared = parts.iter().filter(|part| row.get(part).is_some()).cloned().collect_vec();
            let group = || places.iter().copied().into_group_map_by(|&place| self.cells[place].0.labels(&shared));
            let groups = self.by_labels.entry((shape, shared.clone())).or_insert_with(group);
            matching.extend(groups.get(&row.labels(&shared)).into_iter().flatten());
        }
        matching.sort_unstable();
        matching
    }
}
