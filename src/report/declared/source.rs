//! The cases and rows that a declared column or panel is made from.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::words::{Filter, Words};
use crate::formats::{Cell, Table};
use crate::report::names::Case;
use crate::report::selection::{Repeated, Selection};
use crate::report::study::Study;
use crate::stage::{Artifact, SUMMARY};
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

/// Only rows are averaged. The labels of an axis are different cases.
pub fn repeated(mean_over: Option<&String>, rows: &Selection) -> Result<Repeated> {
    let Some(column) = mean_over else { return Ok(Repeated::Refused) };
    ensure!(
        rows.has(column),
        "`mean_over` names `{column}`, which is no column there; {}",
        text::suggest(column, rows.columns())
    );
    Ok(Repeated::MeanOver(column.clone()))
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
        let labels = cases.iter().filter_map(|case| case.axes.get(axis)).unique().cloned().collect_vec();
        if let Some(unknown) = kept.iter().find(|label| !labels.is_empty() && !labels.contains(label))
            && (study.overview.overrides.is_empty() || kept.iter().all(|label| !labels.contains(label)))
        {
            return Err(nothing_left(
                study,
                format!("no job has {axis} = {unknown}; {}", text::suggest(unknown, labels)),
            ));
        }
        cases.retain(|case| case.axes.get(axis).is_none_or(|label| kept.contains(label)));
        // A list also gives the order.
        cases.sort_by_key(|case| kept.iter().position(|label| case.axes.get(axis) == Some(label)));
    }
    Ok(cases)
}

/// Where `column` is read from: a table, or else the summary. That comes first, unless something `needs_table`.
pub fn file(
    study: &Study,
    cases: &[&Case],
    named: Option<&String>,
    column: &str,
    needs_table: bool,
) -> Result<Option<String>> {
    let is_summarised = named.is_none() && is_in_summary(study, cases, column);
    if is_summarised && !needs_table {
        return Ok(None);
    }
    match table_with(study, cases, named, column) {
        Err(_) if is_summarised => Ok(None),
        found => found.map(Some),
    }
}

/// The table that has `column`: the one that is `named`, or else the only one.
fn table_with(study: &Study, cases: &[&Case], named: Option<&String>, column: &str) -> Result<String> {
    let jobs = cases.iter().unique_by(|case| &case.stage).map(|case| study.results[*case][0]);
    let files = jobs.flat_map(|job| &job.files).filter(|(file, _)| file.ends_with(".csv")).collect_vec();
    let stages = cases.iter().map(|case| &case.stage).unique().join("`, `");
    if let Some(named) = named.filter(|named| files.iter().all(|(file, _)| file != named)) {
        bail!("`{stages}` has no table {named}; {}", text::suggest(named, files.iter().map(|(file, _)| file).unique()));
    }
    let (mut holders, mut known) = (Vec::new(), Vec::new());
    for (file, path) in files.into_iter().filter(|(file, _)| named.is_none_or(|named| named == *file)) {
        let columns = Table::open(path)?.columns;
        holders.extend(columns.iter().any(|name| name == column).then_some(file));
        known.extend(columns);
    }
    match holders.into_iter().unique().collect_vec()[..] {
        [only] => Ok(only.clone()),
        [] => {
            known.extend(cases.iter().flat_map(|case| study.results[*case][0].summary.keys().cloned()));
            bail!("`{stages}` has no column `{column}`; {}", text::suggest(column, known.iter().unique()))
        }
        ref several => bail!("`{stages}` has `{column}` in {}; choose one with `file`", several.iter().join(" and ")),
    }
}

/// Whether `column` is a number of the summaries of these cases, if only one that is unknown in all of them.
fn is_in_summary(study: &Study, cases: &[&Case], column: &str) -> bool {
    let is_described = |case: &Case| study.results_of(&case.stage).summary.iter().any(|known| known.name == column);
    let mut jobs = cases.iter().flat_map(|case| &study.results[*case]);
    // A NaN is not in the summary that a job's record holds, but its name is in the file.
    let is_in_file = |job: &Artifact| {
        let text = job.files.get(SUMMARY).and_then(|path| std::fs::read_to_string(path).ok());
        text.is_some_and(|text| text.contains(&Value::from(column).to_string()))
    };
    cases.iter().any(|case| is_described(case)) || jobs.any(|job| job.summary.contains_key(column) || is_in_file(job))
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

/// The axes of these cases, `seed` among them.
pub fn axes(study: &Study, cases: &[&Case]) -> Vec<String> {
    cases.iter().flat_map(|case| study.results[*case][0].axes.keys()).unique().cloned().collect()
}

/// Those axes, and the columns of these rows.
pub fn known_names(study: &Study, cases: &[&Case], rows: &Selection) -> Vec<String> {
    axes(study, cases).into_iter().chain(rows.columns().into_iter().cloned()).unique().collect()
}

/// Refuses a name under `key` that is not `known`.
pub fn require(key: &str, name: &str, known: &[String]) -> Result<()> {
    if known.iter().all(|other| other != name) {
        bail!("`{key}` names `{name}`, which is neither an axis nor a column there; {}", text::suggest(name, known));
    }
    Ok(())
}
