//! The comparison table: one builder for `compare`, the results folder and the report.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::stage::{Axes, SEED, Summary};
use crate::stats::{Estimate, Repeats};
use crate::text;

/// One stage at one combination of axes, over all its seeds.
pub struct Entry {
    pub stage: String,
    pub axes: Axes,
    /// The number of seeds.
    pub n: usize,
    /// The mean of each column over seeds.
    pub values: IndexMap<String, Estimate>,
    /// The values behind those means.
    pub repeats: IndexMap<String, Repeats>,
    /// The keys of its jobs, where they are known.
    pub keys: Vec<String>,
}

/// What a comparison takes from one job.
pub struct Summarised<'a> {
    pub stage: &'a str,
    pub axes: &'a Axes,
    pub summary: &'a Summary,
    /// A report is not told it, since its own key would then depend on more than it shows.
    pub key: Option<String>,
}

#[derive(Default)]
pub struct Comparison {
    pub entries: Vec<Entry>,
}

pub fn without_seed(axes: &Axes) -> Axes {
    axes.iter().filter(|(axis, _)| *axis != SEED).map(|(axis, label)| (axis.clone(), label.clone())).collect()
}

impl Comparison {
    /// A job without a summary has no row.
    pub fn new<'a>(jobs: impl IntoIterator<Item = Summarised<'a>>) -> Self {
        let mut entries = IndexMap::<_, Entry>::new();
        for Summarised { stage, axes: all_axes, summary, key } in jobs.into_iter().filter(|job| !job.summary.is_empty())
        {
            let axes = without_seed(all_axes);
            let entry = entries.entry((stage, axes.clone().into_iter().collect_vec())).or_insert_with(|| Entry {
                stage: stage.to_owned(),
                axes,
                n: 0,
                values: IndexMap::new(),
                repeats: IndexMap::new(),
                keys: Vec::new(),
            });
            entry.keys.extend(key);
            entry.n += 1;
            let seed = all_axes.get(SEED).cloned().unwrap_or_default();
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

    /// Sorts by an axis or `stage`, rising, or by a column, highest first. A leading `-` reverses that.
    pub fn sort(&mut self, by: &str) -> Result<(), String> {
        let name = by.strip_prefix('-').unwrap_or(by);
        let (axes, columns) = names(&self.entries);
        let (is_axis, is_column) = (axes.contains(name), columns.contains(name));
        if !is_axis && !is_column && name != "stage" {
            return Err(text::suggest(name, columns.into_iter().chain(axes).chain(["stage"])));
        }
        self.entries.sort_by(|a, b| {
            let label = |entry: &Entry| if is_axis { entry.axes.get(name).cloned() } else { Some(entry.stage.clone()) };
            let value = |entry: &Entry| entry.values.get(name).map(|estimate| estimate.value);
            let (order, lacking) = match is_column {
                true => (value(b).partial_cmp(&value(a)), [a, b].map(|entry| value(entry).is_none())),
                false => (
                    label(a).zip(label(b)).map(|(a, b)| text::compare_labels(&a, &b)),
                    [a, b].map(|entry| label(entry).is_none()),
                ),
            };
            let order = order.unwrap_or(std::cmp::Ordering::Equal);
            lacking[0].cmp(&lacking[1]).then(if name == by { order } else { order.reverse() })
        });
        Ok(())
    }

    /// The entries in groups that have the same columns, so that no table is mostly blank.
    pub fn blocks(&self) -> Vec<Vec<&Entry>> {
        let mut blocks = IndexMap::<Vec<&String>, Vec<&Entry>>::new();
        for entry in &self.entries {
            blocks.entry(entry.values.keys().collect()).or_default().push(entry);
        }
        blocks.into_values().collect()
    }
}

/// The axes and the columns that some of the entries have.
pub fn names<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> (IndexSet<&'a str>, IndexSet<&'a str>) {
    let (mut axes, mut columns) = (IndexSet::new(), IndexSet::new());
    for entry in entries {
        axes.extend(entry.axes.keys().map(String::as_str));
        columns.extend(entry.values.keys().map(String::as_str));
    }
    (axes, columns)
}

/// A block of the comparison as text: the cells that name a row, then those with its numbers.
pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many columns name a row.
    pub naming: usize,
}

impl Grid {
    pub fn new(entries: &[&Entry]) -> Self {
        let (axes, columns) = names(entries.iter().copied());
        let counted = entries.iter().any(|entry| entry.n > 1);
        let naming = ["stage"].into_iter().chain(axes.iter().copied()).chain(counted.then_some("n")).collect_vec();
        let largest = |column: &str| {
            entries.iter().filter_map(|entry| entry.values.get(column)).fold(0.0, |most, one| one.value.abs().max(most))
        };
        let scales = columns.iter().map(|column| largest(column)).collect_vec();
        let row = |entry: &&Entry| {
            let labels = axes.iter().map(|axis| entry.axes.get(*axis).cloned().unwrap_or_default());
            let numbers = columns
                .iter()
                .zip(&scales)
                .map(|(column, &scale)| entry.values.get(*column).map(|one| show(one, scale)).unwrap_or_default());
            [entry.stage.clone()]
                .into_iter()
                .chain(labels)
                .chain(counted.then(|| entry.n.to_string()))
                .chain(numbers)
                .collect()
        };
        let header = naming.iter().chain(&columns).map(|name| name.to_string()).collect();
        Self { header, rows: entries.iter().map(row).collect(), naming: naming.len() }
    }
}

/// A mean with its standard error, to the digits that suit a column whose largest value is `scale`.
///
/// It gets more where those would leave fewer than two digits of a small value, or none of an error.
pub fn show(estimate: &Estimate, scale: f64) -> String {
    const MOST_DECIMALS: usize = 5;
    let first_digit = |value: f64| if value == 0.0 { 0 } else { -value.abs().log10().floor() as usize };
    // A value that no seed changes, such as a ceiling, has only rounding for an error.
    let has_error = estimate.error >= 1e-12 * scale;
    let needed = first_digit(estimate.value / 10.0).max(if has_error { first_digit(estimate.error) } else { 0 });
    let number = |value: f64| {
        let decimals = match scale {
            0.0 => return "0".to_owned(),
            ..1e-4 | 1e7.. => return format!("{value:.2e}"),
            ..1e-3 => 5,
            ..1.0 => 4,
            ..10.0 => 3,
            _ => 1,
        };
        format!("{value:.*}", needed.clamp(decimals, MOST_DECIMALS))
    };
    if has_error { format!("{} ± {}", number(estimate.value), number(estimate.error)) } else { number(estimate.value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_good_score_keeps_its_digits_beside_a_bad_one() {
        let shown = |value, error| show(&Estimate { value, error }, 28.6);
        assert_eq!(shown(28.6, 1.3), "28.6 ± 1.3");
        assert_eq!(shown(11.41, 0.03), "11.41 ± 0.03");
        assert_eq!(shown(0.1042, 0.004), "0.104 ± 0.004");
        assert_eq!(shown(0.042, f64::NAN), "0.042");
    }
}
