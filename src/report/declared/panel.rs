//! One entry of a declared figure's `panels`.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::origin::{self, Mention, Query};
use super::source;
use super::words::{Filter, Word, Words};
use crate::figures::{Column, Mark, Plot, Results, Split, TEMPERATURE};
use crate::report::catalogue::Catalogue;
use crate::report::curves::{Plotter, Request, is_measured};
use crate::report::names::Names;
use crate::report::plotting::{Axis, Chart};
use crate::report::selection::Selection;
use crate::report::study::Study;
use crate::stage::Problem;

/// Of one figure.
pub const MOST_PANELS: usize = 24;
const MOST_CASES: usize = 32;
const MOST_CATEGORIES: usize = 100;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Panel {
    /// One stage, or a list.
    pub stage: Words,
    /// The column that is drawn. A list gives a panel for each.
    pub y: Words,
    /// A column or an axis. By default, `temperature`.
    x: Option<Word>,
    /// The CSV file, if several have `y`.
    file: Option<String>,
    /// For each of some axes or columns, the label or the labels to keep.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// A column over which the rows at each x are averaged.
    mean_over: Option<String>,
    /// A column for each of whose values there is a curve.
    curves: Option<String>,
    /// An axis or a column for each of whose values there is a panel.
    for_each: Option<String>,
    /// The axes that are logarithmic.
    log: Option<Logarithmic>,
    x_range: Option<[f64; 2]>,
    y_range: Option<[f64; 2]>,
    title: Option<Word>,
    x_label: Option<Word>,
    y_label: Option<Word>,
    mark: Option<Mark>,
    /// Whether the curves that the stage's kind compares with are drawn too. By default they are.
    references: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", try_from = "Word")]
#[schemars(!try_from)]
enum Logarithmic {
    X,
    Y,
    Xy,
}

/// So that `log: true` is told the choices too.
impl TryFrom<Word> for Logarithmic {
    type Error = String;

    fn try_from(Word(axes): Word) -> Result<Self, String> {
        match axes.as_str() {
            "x" => Ok(Self::X),
            "y" => Ok(Self::Y),
            "xy" => Ok(Self::Xy),
            _ => Err(format!("expected `x`, `y` or `xy`, not `{axes}`")),
        }
    }
}

/// One column of one panel, with its rows.
pub struct Series<'p, 's> {
    panel: &'p Panel,
    request: Request,
    pub rows: Selection<'s>,
}

impl Panel {
    pub fn check(&self, catalogue: &Catalogue) -> Result<(), Problem> {
        let offer = catalogue.offer(&self.stage.0)?;
        origin::check_labels(&self.filter, &offer, catalogue)?;
        self.y.0.iter().try_for_each(|y| self.query(y).origin(&offer).map(drop))?;
        for (key, range, axis) in [("x_range", self.x_range, Logarithmic::X), ("y_range", self.y_range, Logarithmic::Y)]
        {
            let least = if self.is_logarithmic(axis) { 1e-100 } else { -1e100 };
            if range.is_some_and(|[low, high]| !(least < low && low < high && high < 1e100)) {
                let advice = "write [low, high], with both above zero on a logarithmic axis";
                return Err(Problem::new(key, format!("`{key}` is no range that can be drawn"), advice));
            }
        }
        Ok(())
    }

    fn is_logarithmic(&self, axis: Logarithmic) -> bool {
        self.log.is_some_and(|log| log == axis || log == Logarithmic::Xy)
    }

    fn x(&self) -> &str {
        self.x.as_ref().map_or(TEMPERATURE, |x| &x.0)
    }

    /// The axes and columns along which its rows are laid out.
    fn layout(&self) -> impl Iterator<Item = Mention<'_>> {
        let splits = Mention::all("curves", &self.curves).chain(Mention::all("for_each", &self.for_each));
        std::iter::once(Mention { key: "x", name: self.x() }).chain(splits)
    }

    fn query<'q>(&'q self, y: &'q str) -> Query<'q> {
        Query {
            column: Mention { key: "y", name: y },
            file: self.file.as_ref(),
            mean_over: self.mean_over.as_ref(),
            mentions: self.layout().chain(Mention::all("where", self.filter.keys())).collect(),
            inherited: Vec::new(),
        }
    }

    pub fn series<'s>(&self, study: &Study<'s>, catalogue: &Catalogue, y: &str) -> Result<Series<'_, 's>> {
        let cases = source::cases(study, &self.stage, &self.filter)?;
        let file = source::settled(study, self.query(y).origin(&catalogue.offer(&self.stage.0)?))?.file;
        let as_columns = self.layout().map(|mention| mention.name).collect_vec();
        let rows = Selection::read(study, &cases, file.as_deref(), &as_columns)?;
        let repeated = source::repeated(self.mean_over.as_ref());
        let rows = source::filtered(study, rows, &self.filter)?;
        let plot = self.plot(&study.names, study.results_of(&cases[0].stage), file.as_deref(), y);
        let mut request = Request { repeated, ..Request::of(plot, &study.names) };
        self.adjust(&mut request.x, Logarithmic::X, self.x_range, self.x_label.as_ref());
        self.adjust(&mut request.y, Logarithmic::Y, self.y_range, self.y_label.as_ref());
        if rows.readings.iter().filter_map(|reading| reading.frame.column(self.x())).any(|values| values.has_text()) {
            let words = rows.levels(self.x());
            ensure!(!request.x.is_logarithmic, "`{}` holds words, so its axis cannot be logarithmic", self.x());
            ensure!(
                words.len() <= MOST_CATEGORIES,
                "`{}` holds more words than the limit of {MOST_CATEGORIES}",
                self.x()
            );
            request.categories = words.iter().map(ToString::to_string).collect();
            request.x.categories = request.categories.iter().map(|word| study.names.word(word)).collect();
        }
        request.is_x_measured = request.categories.is_empty() && is_measured(&rows, self.x());
        Ok(Series { panel: self, request, rows })
    }

    fn adjust(&self, axis: &mut Axis, which: Logarithmic, range: Option<[f64; 2]>, label: Option<&Word>) {
        axis.is_logarithmic = self.is_logarithmic(which);
        axis.range = range;
        if let Some(Word(label)) = label {
            axis.title.clone_from(label);
        }
    }

    /// As the kind would draw `y`, with its references and bands, as far as that suits this panel.
    fn plot(&self, names: &Names, results: &Results, file: Option<&str>, y: &str) -> Plot {
        let table = results.tables.iter().find(|table| Some(table.file.as_str()) == file);
        let described = table.map_or(&[][..], |table| &table.plots);
        let of_y = described.iter().filter(|plot| plot.y.name == y && self.suits_rows_of(plot)).collect_vec();
        let mut plot = match of_y.iter().find(|plot| plot.x.name == self.x()) {
            Some(&usual) => usual.clone(),
            None => {
                let [x, y] = [self.x(), y].map(|name| column(name, described, results, names));
                let Plot { references, reach, rows, .. } =
                    of_y.into_iter().find(|plot| plot.bin_width.is_none()).cloned().unwrap_or_default();
                Plot { references, reach, rows, ..Plot::new(x, y) }
            }
        };
        plot.mark = self.mark.unwrap_or(plot.mark);
        if self.references == Some(false) {
            (plot.references, plot.guide) = (Vec::new(), None);
        }
        let is_taken =
            |by: &Column| [&self.for_each, &self.mean_over].iter().any(|name| name.as_ref() == Some(&by.name));
        plot.split = match (&self.curves, plot.split) {
            (Some(name), _) => Split::Curves(Column::new(name, &names.symbol(name))),
            (None, Split::Panels(by) | Split::Curves(by)) if is_taken(&by) => Split::None,
            (None, split) => split,
        };
        plot
    }

    /// Whether a described plot keeps to rows that this panel asks for too.
    fn suits_rows_of(&self, plot: &Plot) -> bool {
        let Some(rows) = &plot.rows else { return true };
        match self.filter.get(&rows.column) {
            Some(Words(kept)) => *kept == [rows.text.as_str()],
            None => ![&self.curves, &self.for_each].iter().any(|name| name.as_ref() == Some(&rows.column)),
        }
    }
}

/// What the kind says of a column or an axis, if anything.
fn column(name: &str, described: &[Plot], results: &Results, names: &Names) -> Column {
    if let Some(drawn) = described.iter().flat_map(|plot| [&plot.x, &plot.y]).find(|column| column.name == name) {
        return drawn.clone();
    }
    match results.summary_column(name) {
        Some((prefix, column)) => names.in_zone(column, prefix),
        None if name == TEMPERATURE => Column::temperature(),
        None => Column::new(name, name),
    }
}

impl Series<'_, '_> {
    pub fn charts(&self, plotter: &mut Plotter) -> Result<Vec<Chart>> {
        let y = &self.request.y.name;
        let having = self.rows.readings.iter().filter(|reading| reading.frame.column(y).is_some());
        let having: HashSet<_> = having.map(|reading| &reading.case.stage).collect();
        for stage in self.panel.stage.0.iter().filter(|stage| !having.contains(stage)) {
            plotter.remarks.insert(format!("{stage} has no value of {y}."));
        }
        let own_title = self.panel.title.as_ref().map(|title| title.0.clone()).unwrap_or_default();
        let Some(name) = &self.panel.for_each else { return self.titled(plotter, &self.rows, [&own_title, ""]) };
        let (levels, mut charts) = (self.rows.levels(name), Vec::new());
        ensure!(
            levels.len() <= MOST_PANELS,
            "`{name}` has more values than the limit of {MOST_PANELS} panels; choose some with `where`"
        );
        for (level, label) in plotter.labelled(&Column::new(name, &plotter.study.names.symbol(name)), levels) {
            // What is missing from one panel may be there in the next.
            let earlier = std::mem::take(&mut plotter.remarks);
            charts.extend(self.titled(plotter, &self.rows.only(name, &[level]), [&own_title, &label])?);
            let own = std::mem::replace(&mut plotter.remarks, earlier);
            plotter.remarks.extend(own.iter().map(|remark| format!("For {label}: {remark}")));
        }
        Ok(charts)
    }

    fn titled(&self, plotter: &mut Plotter, rows: &Selection, before: [&str; 2]) -> Result<Vec<Chart>> {
        let cases = rows.readings.iter().map(|reading| &reading.case).unique().count();
        ensure!(
            cases <= MOST_CASES,
            "a panel has {cases} curves, past the limit of {MOST_CASES}; choose some with `where`"
        );
        let mut charts =
            plotter.charts(&self.request, rows).with_context(|| format!("the panel of `{}`", self.request.y.name))?;
        for chart in &mut charts {
            let own = std::mem::take(&mut chart.title);
            chart.title = before.iter().chain([&own.as_str()]).filter(|part| !part.is_empty()).join(", ");
        }
        Ok(charts)
    }
}
