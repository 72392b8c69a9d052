//! What an experiment file asks of its report, and the checks of it before any job starts.

mod column;
mod figure;
mod join;
mod origin;
mod panel;
mod section;
mod source;
mod table;
mod words;

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catalogue::Catalogue;
use super::claims::Claim;
use super::names::Names;
use super::tables::Published;
use crate::stage::{Listing, Problem};
use figure::DeclaredFigure;
use table::DeclaredTable;
use words::Word;

pub(super) use section::section;

/// Of each.
const MOST_DECLARED: usize = 100;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Wishes {
    /// A list of {name, title, stage, where, zones, for_each, columns}: tables for a paper, written as LaTeX and CSV.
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
    /// A list of {says, stage, higher, lower, columns}: statements that one row has higher values than another, each given a verdict over seeds.
    #[serde(default)]
    pub(super) claims: Vec<Claim>,
}

impl Wishes {
    pub(super) fn names(&self) -> Names {
        Names::for_readers(self.labels.iter().map(|(name, label)| (name.clone(), label.0.clone())).collect())
    }

    /// The stages that its tables and figures are made from.
    fn drawn_stages(&self) -> IndexSet<String> {
        let of_tables = self.tables.iter().flat_map(DeclaredTable::stages);
        of_tables.chain(self.figures.iter().flat_map(DeclaredFigure::stages)).cloned().collect()
    }

    pub fn check(&self, listing: &Listing) -> Result<(), Problem> {
        check_names("tables", self.tables.iter().map(|table| &table.name))?;
        check_names("figures", self.figures.iter().map(|figure| &figure.name))?;
        let mut named = self.drawn_stages();
        named.extend(self.claims.iter().map(Claim::stage).chain(self.published.iter().map(Published::stage)));
        let catalogue = &Catalogue::foreseen(listing, &named);
        check_each("tables", &self.tables, |table| table.check(catalogue))?;
        check_each("figures", &self.figures, |figure| figure.check(catalogue))?;
        check_each("claims", &self.claims, |claim| claim.check(catalogue))?;
        check_each("published", &self.published, |published| published.check(catalogue))
    }
}

/// Checks the items of the list under `key`.
fn check_each<T>(key: &str, items: &[T], check: impl Fn(&T) -> Result<(), Problem>) -> Result<(), Problem> {
    for (place, item) in items.iter().enumerate() {
        check(item).map_err(|problem| within(&format!("{key}.{place}"), problem))?;
    }
    Ok(())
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
