//! One entry of a declared table's `columns`.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::join::{Key, check_rows};
use super::origin::{self, Mention, Origin, Query};
use super::source;
use super::words::{Filter, Word, Words};
use crate::figures::{Better, Column, SIZE, TEMPERATURE};
use crate::formats;
use crate::report::catalogue::Catalogue;
use crate::report::names::{Case, Names};
use crate::report::selection::{Selection, level_label};
use crate::report::study::Study;
use crate::report::tables::{Entry, Score, prefix_of};
use crate::stage::{Problem, SEED};
use crate::stats::Repeats;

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
    pub label: Option<Word>,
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
    pub for_each: Option<&'t String>,
}

/// The cells of one column.
pub struct Filled {
    pub column: Column,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    zone: Option<String>,
    /// Its value of the table's `for_each`.
    level: Option<String>,
    score: Score,
}

impl Complete<'_> {
    fn name(&self) -> &str {
        &self.own.column.0
    }

    pub fn origin(&self, catalogue: &Catalogue) -> Result<Option<Origin>, Problem> {
        let offer = catalogue.offer(&self.stages.0)?;
        origin::check_labels(&self.own.filter, &offer, catalogue)?;
        let query = Query {
            column: Mention { key: "column", name: self.name() },
            file: self.own.file.as_ref(),
            mean_over: self.own.mean_over.as_ref(),
            mentions: Mention::all("where", self.own.filter.keys()).collect(),
            inherited: self.filter.keys().chain(self.for_each).collect(),
        };
        let origin = query.origin(&offer)?;
        if self.filter.contains_key(SEED) && origin.as_ref().is_some_and(|origin| origin.file.is_none()) {
            let cause = format!("`{}` is a number of the summary, and so averaged over all seeds", self.name());
            return Err(Problem::new("where", cause, "choose seeds with the report's `only`, not with `where`"));
        }
        Ok(origin)
    }

    /// Whether the column has a number of its own in a zone. Only a summary knows zones.
    pub fn has_zone(&self, origin: &Origin, zone: &str) -> bool {
        origin.file.is_none() && origin.names.contains(&format!("{}{}", prefix_of(zone), self.name()))
    }

    pub fn fill(
        &self,
        study: &Study,
        cases: &[&Case],
        origin: &Origin,
        entries: &HashMap<&Case, &Entry>,
    ) -> Result<Filled> {
        let is_zoned = self.zones.iter().any(|Word(zone)| self.has_zone(origin, zone));
        let for_each = self.for_each.filter(|&name| self.pinned().all(|(pinned, _)| pinned != name));
        let split = for_each.filter(|&name| origin.has_rows_of(name) && self.own.mean_over.as_ref() != Some(name));
        let is_axis = |name: &String| name == SIZE || cases.iter().any(|case| case.axes.contains_key(name));
        let ignored = for_each.filter(|&name| split.is_none() && !is_axis(name));
        let mut filled = match &origin.file {
            Some(file) => self.tabulated(study, cases, file, split)?,
            None => self.summarised(study, cases, is_zoned, entries)?,
        };
        filled.column = self.with_scope(filled.column, &study.names, is_zoned, ignored);
        let column = &mut filled.column;
        if let Some(Word(label)) = &self.own.label {
            (column.label, column.heading) = (label.clone(), None);
        }
        column.unit =
            self.own.unit.as_ref().map(|unit| unit.0.clone()).or(column.unit.take()).filter(|unit| !unit.is_empty());
        column.better = self.own.better.or(column.better);
        Ok(filled)
    }

    /// The axes and columns that its own `where` keeps to one label.
    fn pinned(&self) -> impl Iterator<Item = (&String, &String)> {
        self.own.filter.iter().filter_map(|(name, Words(kept))| Some((name, kept.iter().exactly_one().ok()?)))
    }

    /// Its heading says what the labels of its rows leave out, or would make one believe wrongly.
    fn with_scope(&self, column: Column, names: &Names, is_zoned: bool, ignored: Option<&String>) -> Column {
        let mut scope = self.pinned().map(|(name, label)| names.setting(name, label)).collect_vec();
        if !self.zones.is_empty() && !is_zoned && !self.filter.contains_key(TEMPERATURE) {
            scope.push("not by zone".to_owned());
        }
        scope.extend(ignored.map(|name| format!("not by {}", names.symbol(name))));
        scope.iter().fold(column, |column, words| column.qualified(words))
    }

    fn summarised(
        &self,
        study: &Study,
        cases: &[&Case],
        is_zoned: bool,
        entries: &HashMap<&Case, &Entry>,
    ) -> Result<Filled> {
        let plain = Column::new(self.name(), self.name());
        let (prefix, described) = study.results_of(&cases[0].stage).summary_column(self.name()).unwrap_or(("", &plain));
        let entries = cases.iter().filter_map(|case| entries.get(case)).collect_vec();
        let zones = if is_zoned { self.zones.iter().map(|zone| Some(&zone.0)).collect() } else { vec![None] };
        let mut cells = Vec::new();
        for (zone, entry) in zones.into_iter().cartesian_product(entries) {
            let prefix = zone.map(|zone| prefix_of(zone)).unwrap_or_default() + prefix;
            cells.extend(Score::of(entry, &prefix, described).map(|score| Cell {
                zone: zone.cloned(),
                level: None,
                score,
            }));
        }
        Ok(Filled { column: study.names.in_zone(described, prefix), cells })
    }

    fn tabulated(&self, study: &Study, cases: &[&Case], file: &str, split: Option<&String>) -> Result<Filled> {
        let rows = Selection::read(study, cases, Some(file), &[])?;
        let tables = study.results_of(&cases[0].stage).tables.iter().filter(|table| table.file == file);
        let drawn = tables.flat_map(|table| &table.plots).map(|plot| &plot.y).find(|column| column.name == self.name());
        // A definition speaks of the summary's mean.
        let column = drawn.map_or_else(
            || Column::new(self.name(), self.name()),
            |drawn| Column { definition: String::new(), ..drawn.clone() },
        );
        let mut cells = Vec::new();
        for (case, rows) in source::filtered(study, rows, &self.filter)?.by_case() {
            // An axis comes before a column of its name.
            let levels = match split.filter(|&name| !case.axes.contains_key(name) && rows.has(name)) {
                Some(name) => rows.by_level(name).into_iter().map(|(level, rows)| (Some(level), rows)).collect(),
                None => vec![(None, rows)],
            };
            check_rows(cells.len() + levels.len())?;
            for (level, rows) in levels {
                cells.extend(self.score(&case, &rows, &column)?.map(|score| Cell { zone: None, level, score }));
            }
        }
        Ok(Filled { column: study.names.column(&column), cells })
    }

    /// The mean over the seeds of these rows, if it is known.
    fn score(&self, case: &Case, rows: &Selection, column: &Column) -> Result<Option<Score>> {
        let repeated = source::repeated(self.own.mean_over.as_ref());
        let Some(estimate) = rows.mean(self.name(), &repeated)? else { return Ok(None) };
        let ceiling = column.ceiling.as_ref().map(|name| rows.mean(name, &repeated)).transpose()?.flatten();
        let seeds = rows.jobs_knowing(self.name());
        Ok(Some(Score {
            estimate,
            seeds,
            has_lost_seeds: seeds < rows.readings.len(),
            repeats: Repeats::new(),
            ceiling: ceiling.map(|ceiling| ceiling.value),
            case: case.clone(),
            column: String::new(),
            published: IndexMap::new(),
        }))
    }

    /// Each cell with the key of its row. An axis that the column's own `where` pins is not in it, so that columns of
    /// different labels stand side by side.
    pub fn keyed(&self, study: &Study, cells: Vec<Cell>) -> Vec<(Key, Score)> {
        let pinned = self.pinned().map(|(axis, _)| axis).collect_vec();
        let stages = cells.iter().map(|cell| &cell.score.case).unique_by(|case| &case.stage).collect_vec();
        let models: HashMap<String, Option<String>> =
            stages.iter().map(|case| (case.stage.clone(), study.model_of(case).map(|model| model.stage))).collect();
        // Stages that no model tells apart go by their own names.
        let by_stage = models.len() > 1 && !(models.values().all_unique() && models.values().all(Option::is_some));
        let mut keyed = Vec::new();
        for Cell { zone, level, score } in cells {
            let Case { stage, mut axes } = score.case.clone().without(&pinned);
            let of_axis = self.for_each.and_then(|name| Some(level_label(&formats::Cell::parse(axes.get(name)?))));
            axes.extend(self.for_each.cloned().zip(level.or(of_axis)));
            keyed.push((Key { model: models[&stage].clone(), stage: by_stage.then_some(stage), zone, axes }, score));
        }
        keyed
    }
}
