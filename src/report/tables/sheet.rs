//! A table as text, ready for any format.

use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;

use super::precision::Precision;
use super::scoreboard::{Line, Rivals, Scoreboard};
use crate::figures::{Better, Column};
use crate::report::names::{Case, Names};

#[derive(Clone, Default, Serialize)]
pub struct Heading {
    pub text: String,
    /// What files and the command line call it, if it has a definition.
    pub name: String,
    pub definition: String,
    pub better: Option<Better>,
}

impl Heading {
    pub fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    fn of_column(column: &Column) -> Self {
        let text = column.short_title();
        Self { text, name: column.name.clone(), definition: column.definition.clone(), better: column.better }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Plain,
    /// A claim's verdicts.
    Holds,
    Fails,
    /// These two belong to the rows above them, and have one label for all the columns that name a row.
    Ceiling,
    Published,
}

#[derive(Default, Serialize)]
pub struct Number {
    pub text: String,
    pub is_best: bool,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub role: Role,
    pub labels: Vec<String>,
    pub numbers: Vec<Number>,
    /// The case whose jobs it leads to.
    #[serde(skip)]
    pub case: Option<Case>,
    /// Where those stand on the page.
    pub anchor: Option<usize>,
}

impl Row {
    pub fn new(labels: Vec<String>, numbers: impl IntoIterator<Item = String>) -> Self {
        Self {
            labels,
            numbers: numbers.into_iter().map(|text| Number { text, is_best: false }).collect(),
            ..Self::default()
        }
    }
}

#[derive(Default, Serialize)]
pub struct Sheet {
    /// The columns that name a row, and then those with its numbers.
    pub naming: Vec<String>,
    pub headings: Vec<Heading>,
    /// What the experiment file calls the columns that name a row.
    pub typed: Vec<String>,
    /// Rows that are sorted and ranked among themselves.
    pub groups: Vec<Vec<Row>>,
    /// Whether any of its numbers is a mean over several seeds.
    has_seeds: bool,
    /// The headings under which some mean lacks a seed that gave NaN.
    incomplete: Vec<String>,
}

/// The columns that name the lines of a scoreboard.
pub(super) struct Naming<'a> {
    has_stage: bool,
    has_zone: bool,
    axes: IndexSet<&'a String>,
    has_count: bool,
}

impl<'a> Naming<'a> {
    /// The stage gets a column if it is `wanted`, if it differs between lines, or if nothing else names them.
    pub fn of(board: &'a Scoreboard, is_stage_wanted: bool) -> Self {
        let axes: IndexSet<_> = board.lines.iter().flat_map(|line| line.case.axes.keys()).collect();
        Self {
            has_stage: is_stage_wanted
                || axes.is_empty()
                || !board.lines.iter().map(|line| &line.case.stage).all_equal(),
            has_zone: board.lines.iter().any(|line| line.zone.is_some()),
            axes,
            has_count: board.lines.iter().any(|line| line.seeds() > 1),
        }
    }

    pub fn header(&self, names: &Names) -> Vec<String> {
        let mut header = Vec::new();
        header.extend(self.has_stage.then(|| names.word("stage")));
        header.extend(self.has_zone.then(|| names.word("zone")));
        header.extend(self.axes.iter().map(|axis| names.quantity(axis)));
        header.extend(self.has_count.then(|| "seeds".to_owned()));
        header
    }

    pub fn labels(&self, line: &Line, names: &Names) -> Vec<String> {
        let word = |name: Option<&String>| name.map(|name| names.word(name)).unwrap_or_default();
        let mut labels = Vec::new();
        labels.extend(self.has_stage.then(|| names.word(&line.case.stage)));
        labels.extend(self.has_zone.then(|| word(line.zone.as_ref())));
        labels.extend(self.axes.iter().map(|&axis| word(line.case.axes.get(axis))));
        labels.extend(self.has_count.then(|| line.seeds().to_string()));
        labels
    }
}

impl Sheet {
    pub fn plain(naming: &[&str], headings: &[&str], rows: Vec<Row>) -> Self {
        let naming = naming.iter().map(|&name| name.to_owned()).collect_vec();
        Self {
            typed: naming.clone(),
            naming,
            headings: headings.iter().map(|text| Heading::plain(text)).collect(),
            groups: vec![rows],
            ..Self::default()
        }
    }

    /// Each group of rivals has its best values marked and its ceiling below it.
    pub fn of(board: &Scoreboard, names: &Names, is_stage_wanted: bool) -> Self {
        let (naming, precisions) = (Naming::of(board, is_stage_wanted), board.precisions());
        let mut groups = Vec::new();
        for rivals in board.rivals() {
            let best = board.columns.iter().enumerate().map(|(place, column)| rivals.best(place, column.better));
            let (best, mut rows) = (best.collect_vec(), Vec::new());
            for line in &rivals.lines {
                rows.push(measured_row(line, naming.labels(line, names), &precisions, &best));
                rows.extend(published_rows(line));
            }
            rows.extend(ceiling_row(&rivals, &precisions));
            groups.push(rows);
        }
        // One model along T is one list, to be sorted as a whole and set without rules.
        if board.for_each.is_some() && groups.iter().all(|rows| rows.len() == 1) {
            groups = vec![groups.into_iter().flatten().collect()];
        }
        let headings = board.columns.iter().map(Heading::of_column).collect();
        Self {
            naming: naming.header(names),
            typed: naming.header(&Names::default()),
            headings,
            groups,
            has_seeds: naming.has_count,
            incomplete: board.incomplete_columns().map(Column::short_title).collect(),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.groups.iter().flatten()
    }

    /// Says only what holds for this table.
    pub fn how_to_read(&self) -> String {
        let numbers = self.rows().flat_map(|row| &row.numbers).collect_vec();
        let mut sentences = vec![match (self.has_seeds, numbers.iter().any(|number| number.text.contains('±'))) {
            (true, true) => "Means over seeds, with their standard error.",
            (true, false) => "Means over seeds.",
            (false, true) => "One seed, with the errors that its jobs give.",
            (false, false) => "One seed, so no errors.",
        }];
        let lost = format!("Under “{}”, some seeds gave NaN and are left out.", self.incomplete.join("”, “"));
        if !self.incomplete.is_empty() {
            sentences.push(&lost);
        }
        if numbers.iter().any(|number| number.is_best) {
            sentences.push("The best is bold.");
        }
        if self.rows().any(|row| row.role == Role::Ceiling) {
            sentences.push("A ceiling is what a perfect sampler would score with as many samples.");
        }
        sentences.join(" ")
    }

    pub fn header(&self) -> Vec<String> {
        self.naming.iter().chain(self.headings.iter().map(|heading| &heading.text)).cloned().collect()
    }

    /// A cell for each column, with `show` applied to the numbers.
    pub fn cells(&self, row: &Row, show: impl Fn(&Number) -> String) -> Vec<String> {
        let labels = row.labels.iter().cloned().pad_using(self.naming.len(), |_| String::new());
        labels.chain(row.numbers.iter().map(show)).collect()
    }
}

fn measured_row(line: &Line, labels: Vec<String>, precisions: &[Precision], best: &[Option<f64>]) -> Row {
    let mut numbers = Vec::new();
    for (place, score) in line.scores.iter().enumerate() {
        let text = score.as_ref().map(|score| precisions[place].show(&score.estimate)).unwrap_or_default();
        numbers.push(Number { text, is_best: score.is_some() && line.value(place) == best[place] });
    }
    let case = line.scores.iter().flatten().next().map(|score| score.case.clone());
    Row { labels, numbers, case, ..Row::default() }
}

fn published_rows(line: &Line) -> Vec<Row> {
    let row = |source: &String| {
        let values = line.scores.iter().map(|score| score.as_ref()?.published.get(source));
        let numbers = values.map(|value| value.map(f64::to_string).unwrap_or_default());
        Row { role: Role::Published, ..Row::new(vec![format!("published: {source}")], numbers) }
    };
    line.scores.iter().flatten().flat_map(|score| score.published.keys()).unique().map(row).collect()
}

fn ceiling_row(rivals: &Rivals, precisions: &[Precision]) -> Option<Row> {
    let shown =
        rivals.ceilings.iter().zip(precisions).map(|(ceiling, precision)| Some(precision.show_value((*ceiling)?)));
    let row = Row::new(vec!["ceiling".to_owned()], shown.map(Option::unwrap_or_default));
    rivals.ceilings.iter().any(Option::is_some).then_some(Row { role: Role::Ceiling, ..row })
}
