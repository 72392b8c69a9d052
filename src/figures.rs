//! How a kind describes its own numbers and figures. The report draws these descriptions, and knows no physics.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The column that a table over temperatures has. Figures against it shade the interval that training left out.
pub const TEMPERATURE: &str = "temperature";

/// The column, and the axis, of the lattice's side. Scores of different sizes are not ranked against each other.
pub const SIZE: &str = "size";

/// Which way a number is better.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    /// More is better.
    Higher,
    /// Less is better.
    Lower,
}

/// A column of a table, or a number of a summary.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Column {
    /// Its name in the file. In a summary, the name may follow a prefix that ends in `_`.
    pub name: String,
    /// What an axis calls it.
    pub label: String,
    /// What a table calls it, if that is shorter.
    pub heading: Option<String>,
    /// What it means, in a sentence.
    pub definition: String,
    /// What it is measured in, if the label does not say.
    pub unit: Option<String>,
    /// For a score, which way is better.
    pub better: Option<Better>,
    /// For a headline score, the second opinion that is shown and tested beside it.
    pub companion: Option<String>,
    /// For a score, the name of the number that says what a perfect result would score.
    pub ceiling: Option<String>,
    /// Whether the terminal leaves it out unless it is asked for.
    pub is_secondary: bool,
}

impl Column {
    /// A column that is no score.
    pub fn new(name: &str, label: &str) -> Self {
        Self { name: name.to_owned(), label: label.to_owned(), ..Self::default() }
    }

    /// The same with a unit.
    pub fn in_unit(self, unit: &str) -> Self {
        Self { unit: Some(unit.to_owned()), ..self }
    }

    /// The same with a heading for tables, and the definition that stands below them.
    pub fn defined(self, heading: &str, definition: &str) -> Self {
        Self { heading: Some(heading.to_owned()), definition: definition.to_owned(), ..self }
    }

    /// The same as a score.
    pub fn better(self, better: Better) -> Self {
        Self { better: Some(better), ..self }
    }

    /// The column [`TEMPERATURE`].
    pub fn temperature() -> Self {
        Self::new(TEMPERATURE, "temperature T")
    }

    /// The same with some words after its label and its heading, such as the zone that it is for.
    pub fn qualified(self, words: &str) -> Self {
        let longer = |text: &String| format!("{text}, {words}");
        Self { label: longer(&self.label), heading: self.heading.as_ref().map(longer), ..self }
    }

    /// The label with its unit.
    pub fn title(&self) -> String {
        self.with_unit(&self.label)
    }

    /// The heading with its unit.
    pub fn short_title(&self) -> String {
        self.with_unit(self.heading.as_ref().unwrap_or(&self.label))
    }

    fn with_unit(&self, words: &str) -> String {
        self.unit.as_ref().map_or_else(|| words.to_owned(), |unit| format!("{words} ({unit})"))
    }
}

/// How a curve is drawn.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// A line through dots with error bars.
    #[default]
    Bars,
    /// A line in a band.
    Band,
    /// A dashed line.
    Dashed,
    /// A filled outline.
    Area,
}

/// How far a curve's band or bars reach.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// The standard error over seeds; for a single seed, the column `<y>_error`.
    #[default]
    Error,
    /// The column `<y>_spread`: the standard deviation over samples.
    Spread,
}

/// The rows that have this text in this column.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rows {
    /// The column.
    pub column: String,
    /// Its text.
    pub text: String,
}

impl Rows {
    /// The rows whose `column` is `text`.
    pub fn with(column: &str, text: &str) -> Option<Self> {
        Some(Self { column: column.to_owned(), text: text.to_owned() })
    }
}

/// A black curve that a plot's own curves are compared with.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reference {
    /// Its name in the legend.
    pub label: String,
    /// Its column.
    pub y: String,
    /// Its rows, if they are not those of the plot.
    pub rows: Option<Rows>,
    /// How it is drawn.
    pub mark: Mark,
}

/// A dashed line through the origin.
#[derive(Clone, Serialize, Deserialize)]
pub struct Guide {
    /// Its name in the legend.
    pub label: String,
    /// Its slope.
    pub slope: f64,
}

/// What to do with a table that has many rows for each x.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// It has one. Each combination of axes gives a curve.
    #[default]
    None,
    /// A panel for each of a few values of this column, whose label is its symbol.
    Panels(Column),
    /// A curve for each of a few values of this column, and a panel for each combination of axes.
    Curves(Column),
}

/// One column of a table against another, averaged over seeds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plot {
    /// How its file's name ends.
    pub name: String,
    /// The column along the bottom.
    pub x: Column,
    /// The column that is drawn. The plot is left out where a table lacks it.
    pub y: Column,
    /// How the curves are drawn.
    pub mark: Mark,
    /// How far their bands or bars reach.
    pub reach: Reach,
    /// The rows that are drawn, if not all.
    pub rows: Option<Rows>,
    /// What to do with many rows for each x.
    pub split: Split,
    /// For a histogram, the column of the bins' widths; x then holds their centres, and empty bins need no row.
    pub bin_width: Option<String>,
    /// Curves to compare with.
    pub references: Vec<Reference>,
    /// A line to compare with.
    pub guide: Option<Guide>,
    /// A number of the summary that stands in the title after its label, with its `_error`.
    pub headline: Option<Column>,
}

impl Plot {
    /// `y` against `x`, with error bars.
    pub fn new(x: Column, y: Column) -> Self {
        Self { name: y.name.clone(), x, y, ..Self::default() }
    }

    /// `y` against the temperature.
    pub fn against_temperature(y: Column, mark: Mark) -> Self {
        Self { mark, ..Self::new(Column::temperature(), y) }
    }
}

/// How one configuration is drawn.
pub enum Picture {
    /// An arrow for each spin.
    Arrows {
        /// The sign of the mark on the plaquette after each site, or zero for none.
        marks: Vec<i8>,
    },
    /// A square for each spin, coloured by its angle.
    Tiles,
}

/// A CSV file of a kind, and its section of the report.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TableDescription {
    /// The file's name. The description serves every input of a report that has a file of this name.
    pub file: String,
    /// The section's heading.
    pub title: String,
    /// How to read its figures.
    pub caption: String,
    /// Sections stand in rising order of this.
    pub rank: u8,
    /// Its figures. A table without any stays out of the report.
    pub plots: Vec<Plot>,
    /// For a table whose columns are not known in advance: each further one is drawn like this plot, whose `y` gives
    /// only the end of its label.
    pub other_columns: Option<Plot>,
    /// The column that counts the independent samples from the Boltzmann law, for the table of costs.
    pub exact_samples: Option<String>,
}

/// All that a kind says of its results.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Results {
    /// The numbers of its summary.
    pub summary: Vec<Column>,
    /// Its tables. One that is not described is drawn column by column.
    pub tables: Vec<TableDescription>,
}

impl Results {
    /// One table and no summary.
    pub fn of_table(table: TableDescription) -> Self {
        Self { summary: Vec::new(), tables: vec![table] }
    }

    /// The description of a summary's number, and the prefix before its name. A ceiling has none.
    pub fn summary_column<'a>(&self, name: &'a str) -> Option<(&'a str, &Column)> {
        let candidates = self.summary.iter().filter_map(|column| Some((prefix_in(name, &column.name)?, column)));
        candidates.min_by_key(|(prefix, _)| prefix.len()).filter(|_| !self.is_ceiling(name))
    }

    /// Whether a summary's number is the ceiling of a score.
    pub fn is_ceiling(&self, name: &str) -> bool {
        let mut ceilings = self.summary.iter().filter_map(|column| column.ceiling.as_ref());
        ceilings.any(|ceiling| prefix_in(name, ceiling).is_some())
    }
}

fn prefix_in<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    name.strip_suffix(ending).filter(|prefix| prefix.is_empty() || prefix.ends_with('_'))
}
