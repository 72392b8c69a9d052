//! The summaries of jobs, averaged over seeds: one builder for `compare`, the results folder and the report.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::Deserialize;

use crate::figures::{Better, Results};
use crate::report::names::Case;
use crate::stage::{Axes, Registry, SEED, Summary};
use crate::stats::{Estimate, Repeats};
use crate::text;

/// What each kind says of its results.
#[derive(Deserialize)]
pub struct Descriptions(BTreeMap<String, Results>);

impl Descriptions {
    pub fn new(kinds: &Registry) -> Self {
        Self(kinds.kinds().map(|kind| (kind.about().name.clone(), kind.about().results.clone())).collect())
    }

    /// A plugin says nothing.
    pub fn of(&self, kind: &str) -> &Results {
        static NOTHING: LazyLock<Results> = LazyLock::new(Results::default);
        self.0.get(kind).unwrap_or(&NOTHING)
    }

    pub fn all(&self) -> impl Iterator<Item = &Results> {
        self.0.values()
    }
}

/// The summaries of one case.
pub struct Entry {
    pub case: Case,
    pub kind: String,
    /// The number of seeds.
    pub n: usize,
    /// The mean of each column over seeds.
    pub values: IndexMap<String, Estimate>,
    /// The values behind those means.
    pub repeats: IndexMap<String, Repeats>,
    /// The keys of its jobs, where they are known.
    pub keys: Vec<String>,
}

impl Entry {
    /// A column with its error over seeds or, where they do not scatter, with the job's own `<column>_error`.
    pub fn estimate(&self, column: &str) -> Option<Estimate> {
        let over_seeds = *self.values.get(column)?;
        let own = self.values.get(&format!("{column}_error")).filter(|_| self.repeats[column].values().all_equal());
        Some(own.map_or(over_seeds, |error| Estimate { error: error.value, ..over_seeds }))
    }
}

/// What a comparison takes from one job.
pub struct Summarised<'a> {
    pub stage: &'a str,
    pub kind: &'a str,
    pub axes: &'a Axes,
    pub summary: &'a Summary,
    pub key: Option<String>,
}

#[derive(Default)]
pub struct Comparison {
    pub entries: Vec<Entry>,
}

impl Comparison {
    /// A job without a summary has no row.
    pub fn new<'a>(jobs: impl IntoIterator<Item = Summarised<'a>>) -> Self {
        let mut entries = IndexMap::<_, Entry>::new();
        for Summarised { stage, kind, axes, summary, key } in jobs.into_iter().filter(|job| !job.summary.is_empty()) {
            let case = Case::of_job(stage, axes);
            let entry = entries.entry((stage, case.axes.clone().into_iter().collect_vec())).or_insert_with(|| Entry {
                case,
                kind: kind.to_owned(),
                n: 0,
                values: IndexMap::new(),
                repeats: IndexMap::new(),
                keys: Vec::new(),
            });
            entry.keys.extend(key);
            entry.n += 1;
            let seed = axes.get(SEED).cloned().unwrap_or_default();
            for (column, &value) in summary {
                entry.repeats.entry(column.clone()).or_default().insert(seed.clone(), value);
            }
        }
        for entry in entries.values_mut() {
            for (column, repeats) in &entry.repeats {
                entry.values.insert(column.clone(), Estimate::mean_of(&repeats.values().copied().collect_vec()));
            }
        }
        Self { entries: entries.into_values().collect() }
    }

    /// Sorts by an axis or `stage`, rising, or by a column, best first; one that is no score, highest first. A leading
    /// `-` reverses that. The error is advice.
    pub fn sort(&mut self, by: &str, descriptions: &Descriptions) -> Result<(), String> {
        let name = by.strip_prefix('-').unwrap_or(by);
        let (axes, columns) = (axes_of(&self.entries), columns_of(&self.entries));
        let (is_axis, is_column) = (axes.contains(name), columns.contains(name));
        if !is_axis && !is_column && name != "stage" {
            return Err(text::suggest(name, columns.into_iter().chain(axes).chain(["stage"])));
        }
        let better = self.entries.iter().find_map(|entry| descriptions.of(&entry.kind).summary_column(name)?.1.better);
        let is_reversed = (name != by) != (is_column && better == Some(Better::Lower));
        self.entries.sort_by(|a, b| {
            let label = |Entry { case, .. }: &Entry| {
                if is_axis { case.axes.get(name).cloned() } else { Some(case.stage.clone()) }
            };
            let value = |entry: &Entry| entry.values.get(name).map(|estimate| estimate.value);
            let (order, lacking) = match is_column {
                true => (value(b).partial_cmp(&value(a)), [a, b].map(|entry| value(entry).is_none())),
                false => (
                    label(a).zip(label(b)).map(|(a, b)| text::compare_labels(&a, &b)),
                    [a, b].map(|entry| label(entry).is_none()),
                ),
            };
            let order = order.unwrap_or(std::cmp::Ordering::Equal);
            lacking[0].cmp(&lacking[1]).then(if is_reversed { order.reverse() } else { order })
        });
        Ok(())
    }

    /// The first of `names` that no entry has, with advice.
    pub fn unknown_column<'a>(&self, names: &'a [String]) -> Option<(&'a String, String)> {
        let known = columns_of(&self.entries);
        let unknown = names.iter().find(|name| !known.contains(name.as_str()))?;
        Some((unknown, text::suggest(unknown, known.into_iter().chain(["all"]))))
    }

    /// Keeps these columns in this order, each with its own error, and the entries that have one of them.
    pub fn keep_columns(&mut self, names: &[String]) {
        let kept = names.iter().flat_map(|name| [name.clone(), format!("{name}_error")]).collect_vec();
        for entry in &mut self.entries {
            entry.values = kept.iter().filter_map(|name| entry.values.swap_remove_entry(name)).collect();
        }
        self.entries.retain(|entry| !entry.values.is_empty());
    }

    /// The entries in groups of stages that have the same columns, so that no table is mostly blank.
    pub fn blocks(&self) -> Vec<Vec<&Entry>> {
        let by_stage = self.entries.iter().into_group_map_by(|entry| (&entry.case.stage, &entry.kind));
        let shape = |entries: Vec<&Entry>| columns_of(entries).into_iter().sorted().join("\n");
        let shapes: BTreeMap<_, _> = by_stage.into_iter().map(|(stage, entries)| (stage, shape(entries))).collect();
        let mut blocks = IndexMap::<_, Vec<&Entry>>::new();
        for entry in &self.entries {
            blocks.entry(&shapes[&(&entry.case.stage, &entry.kind)]).or_default().push(entry);
        }
        blocks.into_values().collect()
    }
}

/// The axes that some of the entries have.
pub fn axes_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> IndexSet<&'a str> {
    entries.into_iter().flat_map(|entry| entry.case.axes.keys()).map(String::as_str).collect()
}

/// The columns that some of the entries have.
pub fn columns_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> IndexSet<&'a str> {
    entries.into_iter().flat_map(|entry| entry.values.keys()).map(String::as_str).collect()
}
