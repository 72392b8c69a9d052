//! What an experiment file asks of its report, and the checks that need no results.

mod column;
mod figure;
mod join;
mod panel;
mod section;
mod source;
mod table;
mod words;

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::claims::Claim;
use super::names::Names;
use super::tables::Published;
use crate::figures::Results;
use crate::stage::Problem;
use crate::text;
use figure::DeclaredFigure;
use table::DeclaredTable;
use words::{Word, Words};

pub(super) use section::section;

/// Of each.
const MOST_DECLARED: usize = 100;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Wishes {
    /// A list of {name, title, stage, where, zones, columns}: tables for a paper, written as LaTeX and CSV.
    #[serde(default)]
    tables: Vec<DeclaredTable>,
    /// A list of {name, title, width, columns, panels}: figures for a paper, written as SVG, PDF and CSV. The first opens the page.
    #[serde(default)]
    figures: Vec<DeclaredFigure>,
    /// A map from the name of a stage, an axis, a label or a zone to what tables and figures call it.
    #[serde(default)]
    labels: BTreeMap<String, Word>,
    /// A list of {source, stage, axes, size, values}: numbers from the literature, each shown under the measured row that it matches.
    #[serde(default)]
    pub(super) published: Vec<Published>,
    /// A list of {says, stage, higher, lower, columns}: statements that one row beats another, each given a verdict over seeds.
    #[serde(default)]
    pub(super) claims: Vec<Claim>,
}

/// The stages that a report lists, each with what its kind says of its results, if that is all there is to say.
pub type Listed<'a> = BTreeMap<&'a str, Option<&'a Results>>;

impl Wishes {
    pub(super) fn names(&self) -> Names {
        Names::for_readers(self.labels.iter().map(|(name, label)| (name.clone(), label.0.clone())).collect())
    }

    pub fn check(&self, listed: &Listed) -> Result<(), Problem> {
        check_names("tables", self.tables.iter().map(|table| &table.name))?;
        check_names("figures", self.figures.iter().map(|figure| &figure.name))?;
        for (place, table) in self.tables.iter().enumerate() {
            table.check(listed).map_err(|problem| within(&format!("tables.{place}"), problem))?;
        }
        for (place, figure) in self.figures.iter().enumerate() {
            figure.check(listed).map_err(|problem| within(&format!("figures.{place}"), problem))?;
        }
        Ok(())
    }
}

fn within(outer: &str, problem: Problem) -> Problem {
    Problem { field: format!("{outer}.{}", problem.field), ..problem }
}

/// Each name becomes that of a file, also where capitals make no difference.
fn check_names<'a>(list: &str, names: impl Iterator<Item = &'a Word>) -> Result<(), Problem> {
    let mut taken = HashSet::new();
    for (place, Word(name)) in names.enumerate() {
        let field = format!("{list}.{place}.name");
        if place == MOST_DECLARED {
            let cause = format!("there are more {list} than the limit of {MOST_DECLARED}");
            return Err(Problem::new(&field, cause, "share them out among several reports"));
        }
        if name.trim().is_empty() {
            return Err(Problem::new(&field, "the name is empty", "give the name that its files are to have"));
        }
        if !taken.insert(name.to_lowercase()) {
            return Err(Problem::new(&field, format!("two {list} are named `{name}`"), "give each its own name"));
        }
    }
    Ok(())
}

fn check_stages(stages: &Words, listed: &Listed) -> Result<(), Problem> {
    if stages.0.is_empty() {
        return Err(Problem::new("stage", "`stage` names no stage", "name one, or a list of them"));
    }
    let Some(unknown) = stages.0.iter().find(|stage| !listed.contains_key(stage.as_str())) else { return Ok(()) };
    let advice = format!("add it to `inputs.results`; or {}", text::suggest(unknown, listed.keys()));
    Err(Problem::new("stage", format!("`{unknown}` is not among the report's inputs"), advice))
}
