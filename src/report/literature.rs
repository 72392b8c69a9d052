//! Published values and claims from the experiment file, set beside what was measured.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::comparison::{Comparison, Entry, Grid, show};
use crate::stats::Estimate;
use crate::text;

/// Labels by axis.
type Selection = BTreeMap<String, Value>;

fn selects(stage: &Value, axes: &Selection, entry: &Entry) -> bool {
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

/// A statement that one row scores higher than another.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// The statement in words.
    says: Value,
    /// The stage of both rows.
    stage: Value,
    /// The labels of the row that should be higher.
    higher: Selection,
    /// The labels of the row that should be lower.
    lower: Selection,
    /// The columns in which it should be.
    #[serde(default = "overlaps")]
    columns: Vec<String>,
}

fn overlaps() -> Vec<String> {
    vec!["overlap_magnetization".to_owned(), "overlap_energy".to_owned()]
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

/// As many columns of numbers as fit on a page, which is also one zone of `metrics`.
const SHEET_COLUMNS: usize = 8;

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

/// A verdict on each claim and column. A difference counts when it passes twice its standard error over seeds.
pub fn verdicts(claims: &[Claim], comparison: &Comparison) -> Option<Sheet> {
    let mut rows = Vec::new();
    for claim in claims {
        let only =
            |axes| comparison.entries.iter().filter(|entry| selects(&claim.stage, axes, entry)).exactly_one().ok();
        for column in &claim.columns {
            let pair = only(&claim.higher)
                .zip(only(&claim.lower))
                .and_then(|(higher, lower)| higher.values.get(column).zip(lower.values.get(column)));
            let gap = pair.map(|(higher, lower)| {
                (
                    Estimate { value: higher.value - lower.value, error: higher.error.hypot(lower.error) },
                    higher.value.abs(),
                )
            });
            let (class, verdict) = match gap {
                None => ("", "not tested: it needs exactly one row on each side"),
                Some((gap, _)) if gap.error.is_nan() => ("", "needs more than one seed"),
                Some((gap, _)) if gap.value > 2.0 * gap.error => ("holds", "holds"),
                Some((gap, _)) if gap.value < -2.0 * gap.error => ("fails", "the opposite holds"),
                Some(_) => ("", "no clear difference"),
            };
            let gap = gap.map(|(gap, scale)| show(&gap, scale)).unwrap_or_default();
            rows.push((class, vec![text::label(&claim.says), column.clone(), verdict.to_owned(), gap]));
        }
    }
    (!rows.is_empty()).then(|| Sheet {
        header: ["claim", "column", "verdict", "difference"].map(str::to_owned).to_vec(),
        rows,
        naming: 3,
    })
}
