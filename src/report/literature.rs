//! Published values from the experiment file, set beside what was measured.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::comparison::{Entry, Grid};
use crate::text;

/// Labels by axis.
pub type Selection = BTreeMap<String, Value>;

pub fn selects(stage: &Value, axes: &Selection, entry: &Entry) -> bool {
    text::label(stage) == entry.stage
        && axes.iter().all(|(axis, label)| entry.axes.get(axis) == Some(&text::label(label)))
}

/// Numbers from the literature, for one row of the comparison.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Published {
    /// Where they come from.
    source: Value,
    /// The stage of the row.
    stage: Value,
    /// The labels of the row.
    #[serde(default)]
    axes: Selection,
    /// The lattice size that they hold for.
    #[serde(default)]
    size: Option<usize>,
    /// The numbers, by column.
    values: BTreeMap<String, f64>,
}

/// A table of the page.
#[derive(Serialize)]
pub struct Sheet {
    pub header: Vec<String>,
    /// Each row's CSS class and cells.
    pub rows: Vec<(&'static str, Vec<String>)>,
    /// How many columns hold words; the rest hold numbers.
    pub naming: usize,
}

/// As many columns of numbers as fit on a page.
const SHEET_COLUMNS: usize = 12;

/// A block of the comparison, each published row under the measured one. `size_of` gives an entry's lattice size.
pub fn with_published(
    block: &[&Entry],
    published: &[Published],
    size_of: impl Fn(&Entry) -> Option<usize>,
) -> Vec<Sheet> {
    let Grid { header, rows: measured, naming } = Grid::new(block);
    let applies = |one: &Published, entry| {
        selects(&one.stage, &one.axes, entry) && (one.size.is_none() || one.size == size_of(entry))
    };
    let sheet = |first: usize| {
        let (numbers, mut rows) = (first..header.len().min(first + SHEET_COLUMNS), Vec::new());
        let part = |cells: &[String]| [&cells[..naming], &cells[numbers.clone()]].concat();
        for (entry, row) in block.iter().zip(&measured) {
            rows.push(("", part(row)));
            for one in published.iter().filter(|one| applies(one, entry)) {
                let value = |column| one.values.get(column).map(f64::to_string).unwrap_or_default();
                let mut row = part(&header.iter().map(value).collect_vec());
                if row[naming..].iter().any(|cell| !cell.is_empty()) {
                    row[0] = format!("published: {}", text::label(&one.source));
                    rows.push(("published", row));
                }
            }
        }
        Sheet { header: part(&header), rows, naming }
    };
    (naming..header.len()).step_by(SHEET_COLUMNS).map(sheet).collect()
}
