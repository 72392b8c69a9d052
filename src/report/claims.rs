//! Claims from the experiment file, each with a verdict over seeds.

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalogue::Catalogue;
use super::names::{Case, Contrast};
use super::study::Study;
use super::tables::{Comparison, Entry, Labels, Precision, Role, Row, Sheet, check_labels, selects};
use crate::figures::{Better, Column, Results};
use crate::stage::Problem;
use crate::stats::Difference;
use crate::text;

/// Equal things get a verdict this often.
pub const SIGNIFICANCE: f64 = 0.05;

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
    higher: Labels,
    /// The labels of the row that should be lower.
    lower: Labels,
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Verdict {
    Holds,
    Fails,
    Unclear,
    OneSeed,
    NoRows,
}

impl Verdict {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::Fails => "the opposite holds",
            Self::Unclear => "no clear difference",
            Self::OneSeed => "needs more than one seed, with results that differ",
            Self::NoRows => "not tested: it needs exactly one row with this column on each side",
        }
    }

    pub fn role(self) -> Role {
        match self {
            Self::Holds => Role::Holds,
            Self::Fails => Role::Fails,
            Self::Unclear | Self::OneSeed | Self::NoRows => Role::Plain,
        }
    }
}

/// The rows on both sides of a claim that agree on all the axes that it does not name.
#[derive(Default)]
struct Sides<'a> {
    higher: Vec<&'a Entry>,
    lower: Vec<&'a Entry>,
}

/// What came of one test.
pub struct Tested {
    /// The column in words, with the labels of the other axes if the claim is tested at several.
    pub column: String,
    pub verdict: Verdict,
    /// Both are empty where they are unknown.
    difference: String,
    p_value: String,
}

pub struct Judged {
    pub says: String,
    pub tests: Vec<Tested>,
}

impl Claim {
    pub fn stage(&self) -> String {
        text::label(&self.stage)
    }

    pub fn check(&self, catalogue: &Catalogue) -> Result<(), Problem> {
        let offer = catalogue.offer(&[self.stage()])?;
        check_labels("higher", &self.higher, &offer, catalogue)?;
        check_labels("lower", &self.lower, &offer, catalogue)?;
        if self.tests(&offer.described).is_empty() {
            let cause = format!("{} has no headline scores to test the claim on", offer.stages);
            return Err(Problem::new("", cause, "name numbers of its summary in `columns`"));
        }
        self.columns.iter().try_for_each(|name| offer.check_number("columns", name))
    }

    /// For each combination of the axes that it does not name; an empty one if it has no row at all.
    fn sides<'a>(&self, comparison: &'a Comparison) -> IndexMap<Case, Sides<'a>> {
        let (named, mut all) = (self.higher.keys().chain(self.lower.keys()).collect_vec(), IndexMap::<_, Sides>::new());
        for entry in &comparison.entries {
            if selects(&self.stage, &self.higher, &entry.case) {
                all.entry(entry.case.clone().without(&named)).or_default().higher.push(entry);
            }
            if selects(&self.stage, &self.lower, &entry.case) {
                all.entry(entry.case.clone().without(&named)).or_default().lower.push(entry);
            }
        }
        if all.is_empty() {
            all.insert(Case::default(), Sides::default());
        }
        all
    }

    fn tests(&self, results: &Results) -> Vec<Test> {
        // A score for which lower is better is a second opinion, and so follows its headline.
        let is_headline = |column: &&Column| column.better == Some(Better::Higher) && !column.is_secondary;
        let headlines = results.summary.iter().filter(is_headline).map(|column| &column.name);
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
        tests
    }

    pub fn judge(&self, study: &Study) -> Judged {
        let (results, sides) = (study.results_of(&self.stage()), self.sides(&study.comparison));
        let (contrast, mut tests) = (Contrast::among(sides.keys()), Vec::new());
        for (setting, both) in &sides {
            for test in self.tests(results) {
                let plain = Column::new(&test.column, &test.column);
                let (prefix, described) = results.summary_column(&test.column).unwrap_or(("", &plain));
                let mut column = study.names.in_zone(described, prefix);
                if sides.len() > 1 {
                    column = column.qualified(&contrast.label(setting, &study.names));
                }
                tests.push(test.carry_out(both, &column));
            }
        }
        Judged { says: text::label(&self.says), tests }
    }
}

impl Test {
    fn carry_out(&self, sides: &Sides, described: &Column) -> Tested {
        let column = described.title();
        let values =
            [&sides.higher, &sides.lower].map(|rows| rows.iter().exactly_one().ok()?.repeats.get(&self.column));
        let [Some(first), Some(second)] = values else {
            return Tested { column, verdict: Verdict::NoRows, difference: String::new(), p_value: String::new() };
        };
        let Difference { estimate, p_value, is_paired } = Difference::between(first, second);
        let verdict = match p_value {
            _ if p_value.is_nan() => Verdict::OneSeed,
            SIGNIFICANCE.. => Verdict::Unclear,
            _ if (estimate.value > 0.0) == self.expects_larger => Verdict::Holds,
            _ => Verdict::Fails,
        };
        let difference = Precision::of(described, first.values().chain(second.values()).copied()).show(&estimate);
        let pairing = if is_paired { "paired" } else { "unpaired" };
        let p_value = if p_value.is_nan() { String::new() } else { format!("{p_value:.4}, {pairing}") };
        Tested { column, verdict, difference, p_value }
    }
}

/// For the terminal, since a slip in a plugin's column or an override would otherwise show only on the page.
pub fn note_on_untested(claims: &[Judged]) -> Option<String> {
    let lacks_rows = |claim: &&Judged| claim.tests.iter().all(|test| test.verdict == Verdict::NoRows);
    let untested = claims.iter().filter(lacks_rows).collect_vec();
    let (first, count) = (text::printable(&untested.first()?.says), untested.len());
    let others = if count > 1 { format!(" and {} more are", count - 1) } else { " is".to_owned() };
    Some(format!("the claim “{first}”{others} not tested, for want of one row with its columns on each side"))
}

/// A row for each test of each claim.
pub fn sheet(claims: &[Judged]) -> Sheet {
    let mut rows = Vec::new();
    for Judged { says, tests } in claims {
        for Tested { column, verdict, difference, p_value } in tests {
            let labels = vec![says.clone(), column.clone(), verdict.in_words().to_owned()];
            rows.push(Row { role: verdict.role(), ..Row::new(labels, [difference.clone(), p_value.clone()]) });
        }
    }
    Sheet::plain(&["claim", "column", "verdict"], &["difference", "p"], rows)
}
