//! A table that the experiment file declares: columns of several stages, joined on their models and axes.

use anyhow::Result;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::column::{ColumnEntry, Complete};
use super::join::Join;
use super::origin::{self, Mention, Origin};
use super::words::{Filter, Word, Words};
use super::{source, within};
use crate::figures::Column;
use crate::formats::Cell;
use crate::report::catalogue::{Catalogue, Offer};
use crate::report::selection::level_label;
use crate::report::study::Study;
use crate::report::tables::{EVERYWHERE, Scoreboard};
use crate::stage::{Problem, SEED};
use crate::text;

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
    /// A column of the stages' CSV files, such as `temperature`, for each of whose values there are rows.
    for_each: Option<String>,
    columns: Vec<ColumnEntry>,
}

impl DeclaredTable {
    pub fn stages(&self) -> impl Iterator<Item = &String> {
        let of_columns = self.columns.iter().filter_map(|ColumnEntry(own)| own.stage.as_ref());
        self.stage.iter().chain(of_columns).flat_map(|stages| &stages.0)
    }

    fn complete_columns(&self) -> Result<Vec<Complete<'_>>, Problem> {
        let mut columns = Vec::new();
        for (place, ColumnEntry(own)) in self.columns.iter().enumerate() {
            let Some(stages) = own.stage.as_ref().or(self.stage.as_ref()) else {
                let cause = format!("the column `{}` has no stage", own.column.0);
                return Err(Problem::new(&format!("columns.{place}"), cause, "give it or its table a `stage`"));
            };
            let filter = self.filter.clone().into_iter().chain(own.filter.clone()).collect();
            columns.push(Complete { own, stages, filter, zones: &self.zones, for_each: self.for_each.as_ref() });
        }
        Ok(columns)
    }

    pub fn check(&self, catalogue: &Catalogue) -> Result<(), Problem> {
        if !(1..=MOST_COLUMNS).contains(&self.columns.len()) {
            return Err(Problem::new(
                "columns",
                format!("a table has 1 to {MOST_COLUMNS} columns"),
                "add one, or split it",
            ));
        }
        if self.for_each.as_deref() == Some(SEED) {
            let advice = "to see each, give the axis another name than `seed`";
            return Err(Problem::new("for_each", "a table's rows are means over the seeds", advice));
        }
        self.stage.iter().try_for_each(|stages| catalogue.offer(&stages.0).map(drop))?;
        self.origins(&self.complete_columns()?, catalogue).map(drop)
    }

    /// Refuses every name that is not there. Without an answer, only the results can tell of some column.
    fn origins(&self, columns: &[Complete], catalogue: &Catalogue) -> Result<Option<Vec<Origin>>, Problem> {
        let mut origins = Vec::new();
        for (place, column) in columns.iter().enumerate() {
            origins.push(column.origin(catalogue).map_err(|problem| within(&format!("columns.{place}"), problem))?);
        }
        let offer = catalogue.offer(&self.stages().unique().cloned().collect_vec())?;
        origin::check_labels(&self.filter, &offer, catalogue)?;
        let Some(origins) = origins.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        for mention in Mention::all("where", self.filter.keys()).chain(Mention::all("for_each", &self.for_each)) {
            check_concerns_a_column(mention, &origins, &offer)?;
        }
        self.check_zones(columns, &origins, &offer)?;
        Ok(Some(origins))
    }

    fn check_zones(&self, columns: &[Complete], origins: &[Origin], offer: &Offer) -> Result<(), Problem> {
        let is_had = |zone: &str| columns.iter().zip(origins).any(|(column, origin)| column.has_zone(origin, zone));
        let Some(Word(zone)) = self.zones.iter().find(|Word(zone)| !is_had(zone)) else { return Ok(()) };
        let zones = [offer.zones(), vec![EVERYWHERE.to_owned()]].concat();
        let advice = match zones.contains(zone) {
            true => "only a summary has zones; `for_each`, `mean_over` and a `where` on rows read a file".to_owned(),
            false => text::suggest(zone, zones),
        };
        Err(Problem::new("zones", format!("none of the table's columns is known in a zone `{zone}`"), advice))
    }

    pub fn fill(&self, study: &Study, catalogue: &Catalogue) -> Result<Scoreboard> {
        let columns = self.complete_columns()?;
        let cases: Vec<_> =
            columns.iter().map(|column| source::cases(study, column.stages, &column.filter)).try_collect()?;
        let origins = source::settled(study, self.origins(&columns, catalogue))?;
        let entries = study.comparison.entries.iter().map(|entry| (&entry.case, entry)).collect();
        let mut join = Join::default();
        for (column, cases, origin) in itertools::izip!(&columns, &cases, &origins) {
            let filled = column.fill(study, cases, origin, &entries)?;
            join.add(filled.column, column.keyed(study, filled.cells))?;
        }
        let mut board = join.finish(self.for_each.clone());
        if let Some(name) = &self.for_each {
            let listed = self.filter.get(name).into_iter().flat_map(|Words(kept)| kept);
            board.sort_by_level(&listed.map(|label| level_label(&Cell::parse(label))).collect_vec());
        }
        // The same column of two stages, such as a model's energy beside that of Monte Carlo.
        let counts = board.columns.iter().counts_by(Column::short_title);
        for (column, declared) in board.columns.iter_mut().zip(&columns) {
            if counts[&column.short_title()] > 1 && declared.own.label.is_none() {
                let stages = declared.stages.0.iter().map(|stage| study.names.word(stage)).join(", ");
                *column = column.clone().qualified(&stages);
            }
        }
        if board.lines.is_empty() {
            return Err(source::Empty("none of its numbers is known".to_owned()).into());
        }
        study.add_published(&mut board);
        Ok(board)
    }
}

/// What a key of the whole table names must concern at least one of its columns.
fn check_concerns_a_column(Mention { key, name }: Mention, origins: &[Origin], offer: &Offer) -> Result<(), Problem> {
    if offer.is_like_axis(name) || origins.iter().any(|origin| origin.has_rows_of(name)) {
        return Ok(());
    }
    let tables = offer.contents.iter().flat_map(|contents| contents.tables.values()).flatten();
    let advice = match tables.clone().any(|column| column == name) {
        true => "the table's columns come from files without it, or from summaries; remove it".to_owned(),
        false => origin::suggest(name, offer.axes.iter().chain(tables)),
    };
    Err(Problem::new(key, format!("`{key}` names `{name}`, which is neither an axis nor a column there"), advice))
}
