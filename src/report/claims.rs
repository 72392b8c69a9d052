//! Claims from the experiment file, each with a verdict over seeds.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::comparison::{Comparison, Entry, show};
use super::literature::{Selection, Sheet, selects};
use super::overview::Overview;
use crate::figures::Results;
use crate::stats::Difference;
use crate::text;

/// Equal things get a verdict this often.
const SIGNIFICANCE: f64 = 0.05;

pub const CAPTION: &str = "A difference counts when Student's t over seeds gives p < 0.05, paired where both sides have \
    the same seeds. A score that has a second opinion is followed by it, tested the way that is better there.";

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
    /// The columns in which it should be. By default, the headline scores of the stage's kind.
    #[serde(default)]
    columns: Vec<String>,
}

/// One column in which a claim is tested.
struct Test {
    column: String,
    /// Whether the claim needs its `higher` row to have the larger value here.
    expects_larger: bool,
}

impl Claim {
    fn row<'a>(&self, labels: &Selection, comparison: &'a Comparison) -> Option<&'a Entry> {
        comparison.entries.iter().filter(|entry| selects(&self.stage, labels, entry)).exactly_one().ok()
    }

    fn tests(&self, results: &Results) -> Vec<Test> {
        let headlines = results.summary.iter().filter(|column| column.companion.is_some()).map(|column| &column.name);
        let columns = if self.columns.is_empty() { headlines.collect_vec() } else { self.columns.iter().collect() };
        let mut tests = Vec::new();
        for &name in &columns {
            tests.push(Test { column: name.clone(), expects_larger: true });
            let Some((prefix, column)) = results.summary_column(name) else { continue };
            let Some((_, companion)) = column.companion.as_ref().and_then(|name| results.summary_column(name)) else {
                continue;
            };
            let test = Test {
                column: format!("{prefix}{}", companion.name),
                expects_larger: companion.better == column.better,
            };
            if !columns.contains(&&test.column) {
                tests.push(test);
            }
        }
        if tests.is_empty() {
            tests.push(Test { column: "none: name some in `columns`".to_owned(), expects_larger: true });
        }
        tests
    }

    /// A row of the table for each column that it is tested in, with its CSS class.
    fn verdicts(&self, comparison: &Comparison, overview: &Overview) -> Vec<(&'static str, Vec<String>)> {
        let (higher, lower) = (self.row(&self.higher, comparison), self.row(&self.lower, comparison));
        let undescribed = Results::default();
        let results = higher.or(lower).map_or(&undescribed, |entry| overview.results_of(&entry.stage));
        let mut rows = Vec::new();
        for Test { column, expects_larger } in self.tests(results) {
            let says = text::label(&self.says);
            let [Some(first), Some(second)] = [higher, lower].map(|entry| entry?.repeats.get(&column)) else {
                let verdict = "not tested: it needs exactly one row with this column on each side".to_owned();
                rows.push(("", vec![says, column, verdict, String::new(), String::new()]));
                continue;
            };
            let Difference { estimate, p_value, is_paired } = Difference::between(first, second);
            let (class, verdict) = match p_value {
                _ if p_value.is_nan() => ("", "needs more than one seed, with results that differ"),
                SIGNIFICANCE.. => ("", "no clear difference"),
                _ if (estimate.value > 0.0) == expects_larger => ("holds", "holds"),
                _ => ("fails", "the opposite holds"),
            };
            let scale = first.values().fold(0.0, |largest, value| value.abs().max(largest));
            let pairing = if is_paired { "paired" } else { "unpaired" };
            let p_value = if p_value.is_nan() { String::new() } else { format!("{p_value:.4}, {pairing}") };
            rows.push((class, vec![says, column, verdict.to_owned(), show(&estimate, scale), p_value]));
        }
        rows
    }
}

pub fn verdicts(claims: &[Claim], comparison: &Comparison, overview: &Overview) -> Option<Sheet> {
    let rows = claims.iter().flat_map(|claim| claim.verdicts(comparison, overview)).collect_vec();
    let header = ["claim", "column", "verdict", "difference", "p"].map(str::to_owned).to_vec();
    (!rows.is_empty()).then_some(Sheet { header, rows, naming: 3 })
}
