//! A table as numbers: what each column means, and which rows may be ranked against each other.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::comparison::{Entry, columns_of};
use super::precision::Precision;
use crate::figures::{Better, Column, Results, SIZE};
use crate::report::names::Case;
use crate::stats::{Estimate, Repeats};
use crate::text;

/// The zone of a summary's numbers that have no prefix.
pub const EVERYWHERE: &str = "all";

/// The zone that a prefix such as `critical_` names.
fn zone_of(prefix: &str) -> &str {
    prefix.strip_suffix('_').unwrap_or(EVERYWHERE)
}

/// What stands before the names of a zone's numbers.
pub fn prefix_of(zone: &str) -> String {
    if zone == EVERYWHERE { String::new() } else { format!("{zone}_") }
}

/// One cell.
#[derive(Clone)]
pub struct Score {
    pub estimate: Estimate,
    pub seeds: usize,
    /// Whether further seeds gave NaN. Those are often the worst, so the mean of the rest may flatter.
    pub has_lost_seeds: bool,
    /// For a number of a summary, its value for each seed.
    pub repeats: Repeats,
    pub ceiling: Option<f64>,
    /// The case and the column that it comes from, with its zone's prefix.
    pub case: Case,
    pub column: String,
    /// Numbers from the literature, by their source.
    pub published: IndexMap<String, f64>,
}

impl Score {
    /// The number `prefix` + `column` of a summary.
    pub fn of(entry: &Entry, prefix: &str, column: &Column) -> Option<Self> {
        let name = format!("{prefix}{}", column.name);
        let ceiling = column.ceiling.as_ref().and_then(|ceiling| entry.values.get(&format!("{prefix}{ceiling}")));
        Some(Self {
            estimate: entry.estimate(&name)?,
            seeds: entry.repeats[&name].len(),
            has_lost_seeds: entry.repeats[&name].len() < entry.n,
            repeats: entry.repeats[&name].clone(),
            ceiling: ceiling.map(|ceiling| ceiling.value),
            case: entry.case.clone(),
            column: name,
            published: IndexMap::new(),
        })
    }
}

#[derive(Clone)]
pub struct Line {
    pub case: Case,
    pub zone: Option<String>,
    /// One for each column.
    pub scores: Vec<Option<Score>>,
}

impl Line {
    pub fn value(&self, column: usize) -> Option<f64> {
        self.scores[column].as_ref().map(|score| score.estimate.value)
    }

    pub fn seeds(&self) -> usize {
        self.scores.iter().flatten().map(|score| score.seeds).max().unwrap_or(0)
    }
}

pub struct Scoreboard {
    pub columns: Vec<Column>,
    pub lines: Vec<Line>,
    /// A column, such as T, for each of whose values there are lines. It stands among their axes.
    pub for_each: Option<String>,
}

/// Which numbers of a summary a table shows.
#[derive(Clone, Copy)]
pub enum Shown<'a> {
    /// All that are not secondary, and the one of this name in any case.
    Headlines(Option<&'a str>),
    /// The same, but all numbers of a stage that has no headline.
    Something(Option<&'a str>),
    All,
    /// All, each in a column under its own name: zones and ceilings too.
    Verbatim,
}

/// Lines of one zone, one lattice size, one value of `for_each` and one ceiling, whose scores compare.
pub struct Rivals<'a> {
    pub lines: Vec<&'a Line>,
    /// One for each column.
    pub ceilings: Vec<Option<f64>>,
}

impl Scoreboard {
    /// A line for each entry and zone.
    pub fn of_summaries(entries: &[&Entry], results: &Results, shown: Shown) -> Self {
        let names = columns_of(entries.iter().copied());
        let is_own_error = |name: &str| name.strip_suffix("_error").is_some_and(|value| names.contains(value));
        let (mut columns, mut prefixes) = (Vec::<Column>::new(), Vec::new());
        for &name in names.iter().filter(|name| !is_own_error(name)) {
            let (plain, described) = (Column::new(name, name), results.summary_column(name));
            let (prefix, column) = match (shown, described) {
                (Shown::Verbatim, _) => {
                    ("", Column { better: described.and_then(|(_, column)| column.better), ..plain })
                }
                (Shown::Headlines(also) | Shown::Something(also), Some((_, column)))
                    if column.is_secondary && also != Some(name) =>
                {
                    continue;
                }
                (_, Some((prefix, column))) => (prefix, column.clone()),
                (_, None) if results.is_ceiling(name) => continue,
                (_, None) => ("", plain),
            };
            prefixes.push(prefix);
            columns.push(column);
        }
        if columns.is_empty() && matches!(shown, Shown::Something(_)) {
            return Self::of_summaries(entries, results, Shown::All);
        }
        let columns = columns.into_iter().unique_by(|column| column.name.clone()).collect_vec();
        let has_zones = prefixes.iter().any(|prefix| !prefix.is_empty());
        let mut lines = Vec::new();
        for (prefix, entry) in prefixes.into_iter().unique().cartesian_product(entries) {
            let scores = columns.iter().map(|column| Score::of(entry, prefix, column)).collect_vec();
            if scores.iter().any(Option::is_some) {
                lines.push(Line {
                    case: entry.case.clone(),
                    zone: has_zones.then(|| zone_of(prefix).to_owned()),
                    scores,
                });
            }
        }
        Self { columns, lines, for_each: None }
    }

    fn level<'l>(&self, line: &'l Line) -> Option<&'l String> {
        line.case.axes.get(self.for_each.as_ref()?)
    }

    /// Within each size, orders the lines by `for_each`: as `listed`, or else numbers rising and words as they come.
    pub fn sort_by_level(&mut self, listed: &[String]) {
        let mut lines = std::mem::take(&mut self.lines);
        let mut levels: IndexSet<String> = lines.iter().filter_map(|line| self.level(line)).cloned().collect();
        let number = |label: &String| text::number(label).unwrap_or(f64::INFINITY);
        levels.sort_by(|a, b| number(a).total_cmp(&number(b)));
        levels.sort_by_key(|label| listed.iter().position(|wanted| wanted == label));
        let size = |line: &Line| line.case.axes.get(SIZE).filter(|_| self.for_each.as_deref() != Some(SIZE)).cloned();
        let sizes: IndexSet<_> = lines.iter().map(size).collect();
        lines.sort_by_cached_key(|line| {
            (sizes.get_index_of(&size(line)), self.level(line).and_then(|label| levels.get_index_of(label)))
        });
        self.lines = lines;
    }

    /// The values of `for_each` with no more digits than a reader needs.
    pub fn with_short_labels(mut self) -> Self {
        let Some(name) = &self.for_each else { return self };
        let labels = self.lines.iter().filter_map(|line| line.case.axes.get(name)).unique();
        let digits = text::telling_digits(&labels.filter_map(|label| text::number(label)).collect_vec());
        for label in self.lines.iter_mut().filter_map(|line| line.case.axes.get_mut(name)) {
            if let Some(number) = text::number(label) {
                *label = text::rounded(number, digits).to_string();
            }
        }
        self
    }

    /// One for each column.
    pub fn precisions(&self) -> Vec<Precision> {
        let precision = |(place, column)| Precision::of(column, self.lines.iter().filter_map(|line| line.value(place)));
        self.columns.iter().enumerate().map(precision).collect()
    }

    pub fn incomplete_columns(&self) -> impl Iterator<Item = &Column> {
        let scores = |place: usize| self.lines.iter().filter_map(move |line| line.scores[place].as_ref());
        let places = (0..self.columns.len()).filter(move |&place| scores(place).any(|score| score.has_lost_seeds));
        places.map(|place| &self.columns[place])
    }

    pub fn rivals(&self) -> Vec<Rivals<'_>> {
        let mut settings = IndexMap::<_, Vec<Rivals>>::new();
        for line in &self.lines {
            let groups = settings.entry((&line.zone, line.case.axes.get(SIZE), self.level(line))).or_default();
            let place = groups.iter().position(|rivals| rivals.admit(line)).unwrap_or(groups.len());
            if place == groups.len() {
                groups.push(Rivals { lines: Vec::new(), ceilings: vec![None; self.columns.len()] });
            }
            groups[place].lines.push(line);
            for (ceiling, score) in groups[place].ceilings.iter_mut().zip(&line.scores) {
                *ceiling = ceiling.or(score.as_ref().and_then(|score| score.ceiling));
            }
        }
        settings.into_values().flatten().collect()
    }
}

impl<'a> Rivals<'a> {
    /// Ceilings that are estimated from a few samples more or less differ by less than they are known.
    fn admit(&self, line: &Line) -> bool {
        const TOLERANCE: f64 = 0.005;
        let pairs = self.ceilings.iter().zip(&line.scores);
        let mut both = pairs.filter_map(|(ours, score)| ours.zip(score.as_ref()?.ceiling));
        both.all(|(ours, theirs)| (ours - theirs).abs() <= TOLERANCE * ours.abs())
    }

    /// The lines that have this column, each with its score, the best first.
    pub fn ranked(&self, column: usize, better: Better) -> Vec<(&'a Line, &'a Score)> {
        let sign = if better == Better::Higher { -1.0 } else { 1.0 };
        let scored = self.lines.iter().filter_map(|&line| Some((line, line.scores[column].as_ref()?)));
        scored.sorted_by(|(_, a), (_, b)| (sign * a.estimate.value).total_cmp(&(sign * b.estimate.value))).collect()
    }

    /// The best value of a column, if it beats any other.
    pub fn best(&self, column: usize, better: Option<Better>) -> Option<f64> {
        let ranked = self.ranked(column, better?);
        let (best, worst) = (ranked.first()?.1.estimate.value, ranked.last()?.1.estimate.value);
        (best != worst).then_some(best)
    }
}
