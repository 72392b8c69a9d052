//! From a plot's description and the rows of some jobs to charts.

mod backdrop;
mod measured;

use std::collections::HashSet;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::names::{Case, Contrast, Names};
use super::plotting::{Axis, Chart, Curve, MOST_CURVES, Point};
use super::selection::{Quantity, Repeated, Selection, a_few};
use super::study::Study;
use super::tables::Precision;
use crate::figures::{Column, Mark, Plot, Rows, SIZE, Split, TEMPERATURE};
use crate::formats::Cell;
use crate::text;

pub use measured::is_measured;

const MOST_PANELS: usize = 3;

/// A plot, with what only the user's own figures set.
pub struct Request {
    pub plot: Plot,
    pub x: Axis,
    pub y: Axis,
    pub repeated: Repeated,
    /// If x holds words, these, as the tables spell them.
    pub categories: Vec<String>,
    /// Whether x [`is_measured`].
    pub is_x_measured: bool,
}

impl Request {
    pub fn of(plot: Plot, names: &Names) -> Self {
        let axis = |column: &Column| Axis {
            name: column.name.clone(),
            title: names.column(column).title(),
            ..Axis::default()
        };
        Self {
            x: axis(&plot.x),
            y: axis(&plot.y),
            plot,
            repeated: Repeated::Mean,
            categories: Vec::new(),
            is_x_measured: false,
        }
    }

    fn columns(&self) -> [&str; 2] {
        [&self.plot.x.name, &self.plot.y.name]
    }
}

/// Makes the charts of one figure.
pub struct Plotter<'s> {
    pub study: &'s Study<'s>,
    /// What tells the figure's cases apart.
    contrast: Contrast,
    /// Why something that was asked for is not drawn.
    pub remarks: IndexSet<String>,
}

impl<'s> Plotter<'s> {
    pub fn new(study: &'s Study<'s>, contrast: Contrast) -> Self {
        Self { study, contrast, remarks: IndexSet::new() }
    }

    /// None that is empty.
    pub fn charts(&mut self, request: &Request, selection: &Selection) -> Result<Vec<Chart>> {
        let mut charts = Vec::new();
        if !selection.has(&request.plot.x.name) || !selection.has(&request.plot.y.name) {
            return Ok(charts);
        }
        match &request.plot.split {
            Split::None => charts.push(self.chart_of_cases(request, selection)?),
            Split::Panels(by) => {
                for (level, title) in self.labelled(by, levels_for_every_case(selection, &by.name)) {
                    charts.push(Chart { title, ..self.chart_of_cases(request, &selection.only(&by.name, &[level]))? });
                }
            }
            Split::Curves(by) => {
                let cases = selection.by_case();
                for (case, rows) in &cases {
                    let mut chart = self.chart_of_levels(request, &own_rows(rows, request.plot.rows.as_ref()), by)?;
                    let label = (cases.len() > 1).then(|| self.label(case));
                    chart.title =
                        label.into_iter().chain(Some(chart.title).filter(|title| !title.is_empty())).join(": ");
                    charts.push(chart);
                }
            }
        }
        charts.retain(|chart| chart.curves.iter().any(|curve| curve.subject.is_some()));
        Ok(charts)
    }

    fn label(&self, case: &Case) -> String {
        self.contrast.label(case, &self.study.names)
    }

    /// Each level with a label such as `T = 0.8214`, which has more digits if four do not tell them apart.
    pub fn labelled(&self, by: &Column, levels: Vec<Cell>) -> Vec<(Cell, String)> {
        let names = &self.study.names;
        let digits = text::telling_digits(&levels.iter().map(Cell::number).filter(|n| n.is_finite()).collect_vec());
        let label = |level: &Cell| match *level {
            Cell::Text(ref word) => names.word(word),
            Cell::Number(number) => {
                format!("{} = {}", names.own(&by.name).unwrap_or(&by.label), text::rounded(number, digits))
            }
        };
        levels.iter().map(|level| (level.clone(), label(level))).collect()
    }

    /// Whose colour a case has: its model's, at whatever size, or else its own.
    fn subject(&self, case: &Case, rows: &Selection) -> String {
        let Some(mut model) = self.study.model_of(&rows.readings[0].whole_case()) else { return case.name() };
        model.axes.retain(|axis, _| axis != SIZE && case.axes.contains_key(axis));
        model.name()
    }

    /// A curve for each case, and on top of them the thinner ones of their references.
    fn chart_of_cases(&mut self, request: &Request, selection: &Selection) -> Result<Chart> {
        let (plot, cases) = (&request.plot, selection.by_case());
        let (mut curves, mut drawn) = (Vec::new(), IndexMap::new());
        for (case, all_rows) in cases {
            let rows = own_rows(&all_rows, plot.rows.as_ref());
            if let Some(curve) = self.curve(request, &rows, request.columns(), self.label(&case))? {
                curves.push(Curve { subject: Some(self.subject(&case, &all_rows)), ..curve });
                drawn.insert(case, all_rows);
            }
        }
        for reference in &plot.references {
            curves.extend(self.references(request, reference, &drawn)?);
        }
        let mut chart = self.chart(request, curves, selection);
        if plot.x.name == TEMPERATURE {
            chart.shades = self.gaps(&drawn, &chart);
        }
        Ok(chart)
    }

    /// For one case, a curve for each of a few levels of the column `by`.
    fn chart_of_levels(&mut self, request: &Request, rows: &Selection, by: &Column) -> Result<Chart> {
        let (levels, mut curves) = (rows.levels(&by.name), Vec::new());
        if levels.len() > MOST_CURVES {
            self.remarks.insert(format!("Of the {} values of {}, {MOST_CURVES} are drawn.", levels.len(), by.label));
        }
        for (level, label) in self.labelled(by, a_few(&levels, MOST_CURVES)) {
            let curve = self.curve(request, &rows.only(&by.name, &[level]), request.columns(), label.clone())?;
            curves.extend(curve.map(|curve| Curve { subject: Some(label), ..curve }));
        }
        Ok(self.chart(request, curves, rows))
    }

    /// The curves with their axes, the plot's guide and its headline.
    fn chart(&self, request: &Request, mut curves: Vec<Curve>, selection: &Selection) -> Chart {
        if let Some(guide) = &request.plot.guide {
            let xs =
                curves.iter().flat_map(|curve| &curve.points).map(|point| point.x).sorted_by(f64::total_cmp).dedup();
            let points = xs.map(|x| Point { x, y: guide.slope * x, reach: 0.0 }).collect();
            curves.push(Curve { label: guide.label.clone(), points, mark: Mark::Dashed, ..Curve::default() });
        }
        let title = request.plot.headline.as_ref().and_then(|column| self.headline(column, selection));
        Chart {
            title: title.unwrap_or_default(),
            x: request.x.clone(),
            y: request.y.clone(),
            curves,
            shades: Vec::new(),
        }
    }

    /// A number of the summary, if the chart shows one case alone.
    fn headline(&self, column: &Column, selection: &Selection) -> Option<String> {
        let case = selection.readings.iter().map(|reading| reading.whole_case()).all_equal_value().ok()?;
        let estimate = self.study.comparison.entries.iter().find(|entry| entry.case == case)?.estimate(&column.name)?;
        Some(format!("{} = {}", column.label, Precision::of(column, [estimate.value]).show(&estimate)))
    }

    /// The column `y` of some rows against `x`, in black. Where there is nothing to draw, a remark says why.
    fn curve(
        &mut self,
        request: &Request,
        rows: &Selection,
        [x, y]: [&str; 2],
        label: String,
    ) -> Result<Option<Curve>> {
        let plot = &request.plot;
        let bin_width = plot.bin_width.as_ref().and_then(|width| Some(rows.levels(width).first()?.number()));
        let quantity = Quantity {
            x: Some(x),
            categories: &request.categories,
            y,
            reach: plot.reach,
            repeated: &request.repeated,
            is_sparse: bin_width.is_some(),
        };
        let (mut points, seeds) =
            if request.is_x_measured { measured::points(rows, x, quantity)? } else { rows.points(quantity)? };
        if seeds == 1 && !request.is_x_measured && !quantity.is_sparse && rows.has_several_seeds(x, y) {
            self.remarks.insert(format!("The seeds of {label} share no value of {x}, so each point is one seed's."));
        }
        let known = points.len();
        points.retain(|point| request.x.can_show(point.x) && request.y.can_show(point.y));
        if points.len() < known {
            let reason =
                if request.x.is_logarithmic || request.y.is_logarithmic { "zero or less" } else { "beyond 1e100" };
            self.remarks.insert(format!("Points of {label} that are {reason} cannot be drawn."));
        }
        if known == 0 && rows.has(y) {
            self.remarks.insert(format!("{label} has no curve of {}: none of its values is known.", request.y.title));
        }
        let curve = Curve { label, points, mark: plot.mark, reach: plot.reach, bin_width, seeds, ..Curve::default() };
        Ok((!curve.points.is_empty()).then_some(curve))
    }
}

fn own_rows<'a>(selection: &Selection<'a>, rows: Option<&Rows>) -> Selection<'a> {
    rows.map_or_else(|| selection.clone(), |rows| selection.only(&rows.column, &[Cell::Text(rows.text.clone())]))
}

/// A few levels that all cases have; if there is none, a few of each case that is not yet drawn.
fn levels_for_every_case(selection: &Selection, column: &str) -> Vec<Cell> {
    let each = selection.by_case().values().map(|rows| rows.levels(column)).collect_vec();
    let mut common = each.first().cloned().unwrap_or_default();
    for own in &each {
        let own: HashSet<String> = own.iter().map(Cell::to_string).collect();
        common.retain(|level| own.contains(&level.to_string()));
    }
    let mut chosen = a_few(&common, MOST_PANELS);
    for own in &each {
        if !chosen.iter().any(|level| own.contains(level)) {
            chosen.extend(a_few(own, MOST_PANELS - 1));
        }
    }
    chosen
}
