//! A table that the experiment file declares: columns of several stages, joined on their models and axes.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::column::{ColumnEntry, Complete, DeclaredColumn};
use super::join::Join;
use super::words::{Filter, Word, Words};
use super::{Listed, check_stages, source, within};
use crate::report::study::Study;
use crate::report::tables::Scoreboard;
use crate::stage::Problem;

const MOST_COLUMNS: usize = 40;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredTable {
    /// The name of its files in `tables/`.
    pub name: Word,
    /// Its heading on the page.
    pub title: Option<Word>,
    /// The stage, or the list of stages, of each column that names none.
    stage: Option<Words>,
    /// For each of some axes or columns, the label or the labels to keep.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The zones that get their own rows. `all` stands for all temperatures.
    #[serde(default)]
    zones: Vec<Word>,
    columns: Vec<ColumnEntry>,
}

impl DeclaredTable {
    fn complete<'t>(&'t self, own: &'t DeclaredColumn) -> Option<Complete<'t>> {
        let filter = self.filter.clone().into_iter().chain(own.filter.clone()).collect();
        Some(Complete { own, stages: own.stage.as_ref().or(self.stage.as_ref())?, filter, zones: &self.zones })
    }

    pub fn check(&self, listed: &Listed) -> Result<(), Problem> {
        if !(1..=MOST_COLUMNS).contains(&self.columns.len()) {
            return Err(Problem::new(
                "columns",
                format!("a table has 1 to {MOST_COLUMNS} columns"),
                "add one, or split it",
            ));
        }
        self.stage.iter().try_for_each(|stages| check_stages(stages, listed))?;
        for (place, ColumnEntry(own)) in self.columns.iter().enumerate() {
            let cause = format!("the column `{}` has no stage", own.column.0);
            let complete = self.complete(own).ok_or_else(|| Problem::new("", cause, "give it or its table a `stage`"));
            complete
                .and_then(|column| column.check(listed))
                .map_err(|problem| within(&format!("columns.{place}"), problem))?;
        }
        Ok(())
    }

    pub fn fill(&self, study: &Study) -> Result<Scoreboard> {
        let entries = study.comparison.entries.iter().map(|entry| (&entry.case, entry)).collect();
        let (mut join, mut known) = (Join::default(), Vec::new());
        for column in self.columns.iter().filter_map(|ColumnEntry(own)| self.complete(own)) {
            let filled = column.fill(study, &entries)?;
            column.own.filter.keys().try_for_each(|name| source::require("where", name, &filled.known))?;
            known.extend(filled.known);
            join.add(filled.column, column.keyed(study, filled.cells))?;
        }
        self.filter.keys().try_for_each(|name| source::require("where", name, &known))?;
        let mut board = join.finish();
        if board.lines.is_empty() {
            return Err(source::Empty("none of its numbers is known".to_owned()).into());
        }
        study.add_published(&mut board);
        Ok(board)
    }
}
