//! One entry of a declared table's `columns`.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::join::Key;
use super::words::{Filter, Word, Words};
use super::{Listed, check_stages, source};
use crate::figures::{Better, Column};
use crate::report::names::Case;
use crate::report::selection::Selection;
use crate::report::study::Study;
use crate::report::tables::{EVERYWHERE, Entry, Score};
use crate::stage::{Problem, SEED};
use crate::stats::Repeats;
use crate::text;

/// A column's name, or a map with more.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct ColumnEntry(pub DeclaredColumn);

impl TryFrom<Value> for ColumnEntry {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        DeclaredColumn::deserialize(if value.is_object() { value } else { json!({"column": value}) }).map(Self)
    }
}

impl JsonSchema for ColumnEntry {
    fn schema_name() -> Cow<'static, str> {
        "ColumnEntry".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<DeclaredColumn>()]})
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredColumn {
    /// A number of the summary, or a column of a CSV file.
    pub column: Word,
    pub stage: Option<Words>,
    /// The CSV file, if several have the column.
    file: Option<String>,
    #[serde(default, rename = "where")]
    pub filter: Filter,
    /// A column of that file over which the rows are averaged.
    mean_over: Option<String>,
    label: Option<Word>,
    unit: Option<Word>,
    /// Which way it is better, for the best value to be marked.
    better: Option<Better>,
}

/// A column with the table's defaults filled in.
pub struct Complete<'t> {
    pub own: &'t DeclaredColumn,
    pub stages: &'t Words,
    pub filter: Filter,
    pub zones: &'t [Word],
}

/// The cells of one column.
pub struct Filled {
    pub column: Column,
    pub cells: Vec<Cell>,
    /// The axes and columns that `where` could have meant.
    pub known: Vec<String>,
}

pub struct Cell {
    zone: Option<String>,
    score: Score,
}

impl Complete<'_> {
    fn name(&self) -> &str {
        &self.own.column.0
    }

    /// A built-in summary's numbers are known in advance. The columns of tables are not.
    pub fn check(&self, listed: &Listed) -> Result<(), Problem> {
        check_stages(self.stages, listed)?;
        let has_one_row = self.own.file.is_none() && self.own.mean_over.is_none() && self.filter.is_empty();
        let described: Option<Vec<_>> = self.stages.0.iter().map(|stage| listed[stage.as_str()]).collect();
        let Some(described) =
            described.filter(|all| has_one_row && all.iter().all(|results| !results.summary.is_empty()))
        else {
            return Ok(());
        };
        let name = self.name().trim_end_matches("_error");
        let known = described.iter().flat_map(|results| &results.summary).map(|column| &column.name).collect_vec();
        // Only a near miss is surely a slip: a table of one row may have the name.
        let is_near = |known: &&String| (1..=2).contains(&strsim::damerau_levenshtein(known, name)) && name.len() > 4;
        if known.iter().any(is_near) && described.iter().all(|results| results.summary_column(name).is_none()) {
            let cause = format!("`{}` has no number `{name}`", self.stages.0.join("`, `"));
            return Err(Problem::new("column", cause, text::suggest(name, known)));
        }
        Ok(())
    }

    pub fn fill(&self, study: &Study, entries: &HashMap<&Case, &Entry>) -> Result<Filled> {
        let cases = source::cases(study, self.stages, &self.filter)?;
        let axes = source::axes(study, &cases);
        let filters_rows = self.own.filter.keys().any(|name| !axes.contains(name));
        let needs_table = self.own.mean_over.is_some() || filters_rows;
        let mut filled = match source::file(study, &cases, self.own.file.as_ref(), self.name(), needs_table)? {
            Some(file) => self.tabulated(study, &cases, &file)?,
            None => self.summarised(study, &cases, entries)?,
        };
        filled.column = study.names.column(&filled.column);
        let column = &mut filled.column;
        if let Some(Word(label)) = &self.own.label {
            (column.label, column.heading) = (label.clone(), None);
        }
        column.unit =
            self.own.unit.as_ref().map(|unit| unit.0.clone()).or(column.unit.take()).filter(|unit| !unit.is_empty());
        column.better = self.own.better.or(column.better);
        Ok(filled)
    }

    fn summarised(&self, study: &Study, cases: &[&Case], entries: &HashMap<&Case, &Entry>) -> Result<Filled> {
        ensure!(
            !self.filter.contains_key(SEED),
            "a summary is averaged over all seeds; choose some with the report's `only`"
        );
        let plain = Column::new(self.name(), self.name());
        let (prefix, described) = study.results_of(&cases[0].stage).summary_column(self.name()).unwrap_or(("", &plain));
        let entries = cases.iter().filter_map(|case| entries.get(case)).collect_vec();
        let cells_with = |prefix: &str, zone: Option<&String>| {
            let scores = entries.iter().filter_map(|entry| Score::of(entry, prefix, described));
            scores.map(|score| Cell { zone: zone.cloned(), score }).collect_vec()
        };
        let has_zones = entries
            .iter()
            .flat_map(|entry| entry.values.keys())
            .any(|name| name.ends_with(&format!("_{}", self.name())));
        let mut cells = Vec::new();
        for Word(zone) in self.zones.iter().filter(|_| has_zones) {
            let own = cells_with(&if zone == EVERYWHERE { String::new() } else { format!("{zone}_") }, Some(zone));
            if own.is_empty() {
                return Err(source::nothing_left(study, format!("`{}` is not known in a zone `{zone}`", self.name())));
            }
            cells.extend(own);
        }
        if cells.is_empty() {
            cells = cells_with(prefix, None);
        }
        Ok(Filled { column: study.names.in_zone(described, prefix), cells, known: source::axes(study, cases) })
    }

    fn tabulated(&self, study: &Study, cases: &[&Case], file: &str) -> Result<Filled> {
        let rows = Selection::read(study, cases, Some(file), &[])?;
        let known = source::known_names(study, cases, &rows);
        let tables = study.results_of(&cases[0].stage).tables.iter().filter(|table| table.file == file);
        let drawn = tables.flat_map(|table| &table.plots).map(|plot| &plot.y).find(|column| column.name == self.name());
        // A definition speaks of the summary's mean.
        let column = drawn.map_or_else(
            || Column::new(self.name(), self.name()),
            |drawn| Column { definition: String::new(), ..drawn.clone() },
        );
        let (repeated, mut cells) = (source::repeated(self.own.mean_over.as_ref(), &rows)?, Vec::new());
        for (case, rows) in source::filtered(study, rows, &self.filter)?.by_case() {
            let Some(estimate) = rows.mean(self.name(), &repeated)? else { continue };
            let ceiling = column.ceiling.as_ref().map(|name| rows.mean(name, &repeated)).transpose()?.flatten();
            let (seeds, ceiling) = (rows.readings.len(), ceiling.map(|ceiling| ceiling.value));
            let score = Score {
                estimate,
                seeds,
                repeats: Repeats::new(),
                ceiling,
                case,
                column: String::new(),
                published: IndexMap::new(),
            };
            cells.push(Cell { zone: None, score });
        }
        Ok(Filled { column, cells, known })
    }

    /// Each cell with the key of its row. An axis that the column's own `where` pins is not in it, so that columns of
    /// different labels stand side by side.
    pub fn keyed(&self, study: &Study, cells: Vec<Cell>) -> Vec<(Key, Score)> {
        let pinned =
            self.own.filter.iter().filter(|(_, labels)| labels.0.len() == 1).map(|(axis, _)| axis).collect_vec();
        let stages = cells.iter().map(|cell| &cell.score.case).unique_by(|case| &case.stage).collect_vec();
        let models: HashMap<String, Option<String>> =
            stages.iter().map(|case| (case.stage.clone(), study.model_of(case).map(|model| model.stage))).collect();
        // Stages that no model tells apart go by their own names.
        let by_stage = models.len() > 1 && !(models.values().all_unique() && models.values().all(Option::is_some));
        let key = |cell: &Cell| Key {
            model: models[&cell.score.case.stage].clone(),
            stage: by_stage.then(|| cell.score.case.stage.clone()),
            zone: cell.zone.clone(),
            axes: cell.score.case.clone().without(&pinned).axes,
        };
        cells.into_iter().map(|cell| (key(&cell), cell.score)).collect()
    }
}
