//! The cases and rows that a declared column or panel is made from.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::words::{Filter, Words};
use crate::figures::SIZE;
use crate::formats::Cell;
use crate::report::names::Case;
use crate::report::selection::{Repeated, Selection};
use crate::report::study::Study;
use crate::stage::Problem;
use crate::text;

/// The error for a table or figure that has no numbers through no slip in the file: they are unknown, or the command
/// line has changed the sweep. It costs that table or figure, and not the report.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Empty(pub String);

/// For a choice that leaves nothing: without overrides, that is a slip in the file.
pub fn nothing_left(study: &Study, cause: String) -> anyhow::Error {
    if study.overview.overrides.is_empty() { anyhow::anyhow!(cause) } else { Empty(cause).into() }
}

/// The outcome of a check on the results, of which nothing is unknown any more.
pub fn settled<T>(study: &Study, checked: Result<Option<T>, Problem>) -> Result<T> {
    checked.map_err(|problem| nothing_left(study, problem.to_string()))?.context("the results tell all their columns")
}

pub fn repeated(mean_over: Option<&String>) -> Repeated {
    mean_over.cloned().map_or(Repeated::Refused, Repeated::MeanOver)
}

/// The cases of these stages, in that order, that `filter` keeps on the axes that they have.
pub fn cases<'s>(study: &'s Study, stages: &Words, filter: &Filter) -> Result<Vec<&'s Case>> {
    let mut cases = Vec::new();
    for stage in stages.0.iter().unique() {
        cases.extend(study.results.keys().filter(|case| case.stage == *stage));
    }
    if cases.is_empty() {
        return Err(Empty(format!("`{}` has no jobs", stages.0.join("`, `"))).into());
    }
    for (axis, Words(kept)) in filter {
        let mut labelled = cases.into_iter().map(|case| (label(study, case, axis), case)).collect_vec();
        let labels = labelled.iter().filter_map(|(label, _)| label.clone()).unique().collect_vec();
        if let Some(unknown) = kept.iter().find(|label| !labels.is_empty() && !labels.contains(label))
            && (study.overview.overrides.is_empty() || kept.iter().all(|label| !labels.contains(label)))
        {
            return Err(nothing_left(
                study,
                format!("no job has {axis} = {unknown}; {}", text::suggest(unknown, labels)),
            ));
        }
        labelled.retain(|(label, _)| label.as_ref().is_none_or(|label| kept.contains(label)));
        // A list also gives the order.
        labelled.sort_by_key(|(label, _)| kept.iter().position(|wanted| label.as_ref() == Some(wanted)));
        cases = labelled.into_iter().map(|(_, case)| case).collect();
    }
    if cases.is_empty() {
        return Err(nothing_left(study, "no job has all the labels in `where` at once".to_owned()));
    }
    Ok(cases)
}

/// A case's label on an axis. Its lattice's size counts as one, so that a file need not know whether that is swept.
fn label(study: &Study, case: &Case, axis: &str) -> Option<String> {
    let size = || study.manifest(case).map(|manifest| manifest.size.to_string());
    case.axes.get(axis).cloned().or_else(|| if axis == SIZE { size() } else { None })
}

/// The rows that `filter` keeps, on the columns that they have.
pub fn filtered<'s>(study: &Study, mut rows: Selection<'s>, filter: &Filter) -> Result<Selection<'s>> {
    for (name, Words(kept)) in filter {
        // An axis comes before a column of its name. The cases are chosen already, but not their seeds.
        if rows.readings.iter().any(|reading| reading.job.axes.contains_key(name)) {
            rows.readings.retain(|reading| reading.job.axes.get(name).is_none_or(|label| kept.contains(label)));
            if rows.readings.is_empty() {
                return Err(nothing_left(study, format!("no job has {name} = {}", kept.join(" or "))));
            }
            continue;
        }
        let before = rows;
        rows = before.only(name, &kept.iter().map(|word| Cell::parse(word)).collect_vec());
        if rows.readings.is_empty() && !before.readings.is_empty() {
            let levels = before.levels(name).iter().take(40).join(", ");
            return Err(nothing_left(study, format!("no row has {name} = {}; there are {levels}", kept.join(" or "))));
        }
    }
    Ok(rows)
}
