//! Draws the plots that a kind describes, and guesses some for a table that nobody describes.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::{Itertools, izip};

use super::cases::{Case, Group, a_few, points};
use super::chart::{Chart, Curve, MOST_CURVES, Point};
use crate::figures::{Column, Mark, Plot, Reference, Rows, Split, TEMPERATURE, TableDescription};
use crate::formats::{Cell, Table};

const MOST_PANELS: usize = 3;

/// A chart, with the name that its file ends in.
pub struct Panel {
    pub name: String,
    pub chart: Chart,
}

/// The cases of a group with their tables read.
#[derive(Clone)]
pub struct Drawn<'a> {
    excluded: Option<[f64; 2]>,
    cases: Vec<DrawnCase<'a>>,
}

#[derive(Clone)]
struct DrawnCase<'a> {
    /// What tells it from the others.
    label: &'a str,
    case: &'a Case<'a>,
    /// The table of each seed.
    tables: Vec<Table>,
}

impl<'a> Drawn<'a> {
    pub fn read(group: &'a Group<'a>, file: &str) -> Result<Self> {
        let mut cases = Vec::new();
        for (label, case) in &group.cases {
            cases.push(DrawnCase { label, case, tables: case.tables(file)? });
        }
        Ok(Self { excluded: group.excluded(), cases })
    }

    /// The same cases, with only the rows whose `column` is `wanted`.
    fn only(&self, column: &str, wanted: &Cell) -> Result<Self> {
        let mut cases = Vec::new();
        for one in &self.cases {
            let tables = one.tables.iter().map(|table| table.filtered(column, |cell| cell == wanted)).try_collect()?;
            cases.push(DrawnCase { tables, ..*one });
        }
        Ok(Self { cases, ..*self })
    }

    fn only_rows(&self, rows: Option<&Rows>) -> Result<Self> {
        rows.map_or_else(|| Ok(self.clone()), |rows| self.only(&rows.column, &Cell::Text(rows.text.clone())))
    }

    /// The values of a column in the first case, rising, each once.
    fn levels(&self, column: &str) -> Result<Vec<f64>> {
        Ok(self.cases[0].tables[0].numbers(column)?.into_iter().sorted_by(f64::total_cmp).dedup().collect())
    }

    /// The panels of a described table.
    pub fn described(&self, table: &TableDescription) -> Result<Vec<Panel>> {
        let mut plots = table.plots.clone();
        if let Some(pattern) = &table.other_columns {
            for name in self.cases.iter().flat_map(|one| &one.tables[0].columns).unique() {
                if *name != pattern.x.name && !name.ends_with("_error") && plots.iter().all(|plot| plot.y.name != *name)
                {
                    let y = Column::new(name, format!("{name} {}", pattern.y.label).trim_end());
                    plots.push(Plot { name: name.clone(), y, ..pattern.clone() });
                }
            }
        }
        plots.iter().map(|plot| self.panels(plot)).flatten_ok().collect()
    }

    /// A table of unknown meaning: its numeric columns against the first, with a curve for each T if rows repeat that.
    pub fn guessed(&self) -> Result<Vec<Panel>> {
        const MOST_COLUMNS: usize = 6;
        let table = &self.cases[0].tables[0];
        let is_drawable = |column: &&String| {
            let is_numeric =
                table.cells(column).is_ok_and(|mut cells| cells.all(|cell| matches!(cell, Cell::Number(_))));
            is_numeric && *column != "size" && !column.ends_with("_error")
        };
        let mut columns = table.columns.iter().filter(is_drawable).map(String::as_str).collect_vec();
        let mut split = Split::None;
        if let Some(place) = columns.iter().position(|&column| column == TEMPERATURE) {
            columns.remove(place);
            if self.levels(TEMPERATURE)?.len() < table.rows.len() {
                split = Split::Curves(Column::new(TEMPERATURE, "T"));
            } else {
                columns.insert(0, TEMPERATURE);
            }
        }
        let Some((x, ys)) = columns.split_first() else { return Ok(Vec::new()) };
        let plot = |y: &&str| Plot { split: split.clone(), ..Plot::new(Column::new(x, x), Column::new(y, y)) };
        ys.iter().take(MOST_COLUMNS).map(|y| self.panels(&plot(y))).flatten_ok().collect()
    }

    fn panels(&self, plot: &Plot) -> Result<Vec<Panel>> {
        let mut panels = Vec::new();
        match &plot.split {
            Split::None => {
                let shaded = self.excluded.filter(|_| plot.x.name == TEMPERATURE);
                panels.push(Panel { name: plot.name.clone(), chart: Chart { shaded, ..self.chart_of_cases(plot)? } });
            }
            Split::Panels(by) => {
                for level in a_few(&self.levels(&by.name)?, MOST_PANELS) {
                    let chart = self.only(&by.name, &Cell::Number(level))?.chart_of_cases(plot)?;
                    let title = format!("{} = {level:.3}", by.label);
                    panels.push(Panel { name: format!("{}-{level:.3}", plot.name), chart: Chart { title, ..chart } });
                }
            }
            Split::Curves(by) => {
                for one in &self.cases {
                    let alone = Self { cases: vec![one.clone()], ..*self };
                    let chart = alone.only_rows(plot.rows.as_ref())?.chart_of_levels(plot, by)?;
                    panels.push(Panel { name: format!("{}-{}", plot.name, one.label), chart });
                }
            }
        }
        panels
            .retain(|panel| panel.chart.curves.iter().flat_map(|curve| &curve.points).any(|point| point.y.is_finite()));
        Ok(panels)
    }

    /// A curve for each case. A reference from the same rows lies below them, and one from other rows on top.
    fn chart_of_cases(&self, plot: &Plot) -> Result<Chart> {
        let own_rows = self.only_rows(plot.rows.as_ref())?;
        let (mut below, mut on_top) = (Vec::new(), Vec::new());
        for reference in &plot.references {
            match &reference.rows {
                None => below.extend(own_rows.references(plot, reference)),
                Some(rows) => on_top.extend(self.only_rows(Some(rows))?.references(plot, reference)),
            }
        }
        let curves = itertools::concat([below, own_rows.curves(plot, &plot.y.name, plot.mark), on_top]);
        Ok(self.chart(plot, curves))
    }

    /// For the only case, a curve for each of a few levels of the column `by`.
    fn chart_of_levels(&self, plot: &Plot, by: &Column) -> Result<Chart> {
        let mut curves = Vec::new();
        for (place, level) in a_few(&self.levels(&by.name)?, MOST_CURVES).into_iter().enumerate() {
            let at_level = self.only(&by.name, &Cell::Number(level))?;
            curves.push(Curve {
                label: format!("{} = {}", by.label, (level * 1e3).round() / 1e3),
                points: points_of(&at_level.cases[0].tables, plot, &plot.y.name)?,
                mark: plot.mark,
                colour: Some(place),
            });
        }
        let chart = self.chart(plot, curves);
        Ok(if chart.title.is_empty() { Chart { title: self.cases[0].label.to_owned(), ..chart } } else { chart })
    }

    /// The curves with their axes, the plot's guide and its headline.
    fn chart(&self, plot: &Plot, mut curves: Vec<Curve>) -> Chart {
        let ends = curves.iter().flat_map(|curve| &curve.points).map(|point| point.x).minmax().into_option();
        if let Some((guide, (from, to))) = plot.guide.as_ref().zip(ends) {
            let points = [from, to].map(|x| Point { x, y: guide.slope * x, reach: 0.0 }).to_vec();
            curves.push(Curve { label: guide.label.clone(), points, mark: Mark::Dashed, colour: None });
        }
        let title = plot.headline.as_ref().and_then(|column| self.headline(column)).unwrap_or_default();
        Chart { title, ..Chart::new(&plot.x.title(), &plot.y.title(), curves) }
    }

    /// A number of the summary, if the chart shows one job alone.
    fn headline(&self, column: &Column) -> Option<String> {
        let job = self.cases.iter().flat_map(|one| &one.case.seeds).exactly_one().ok()?;
        let (value, error) = job.summary.get(&column.name).zip(job.summary.get(&format!("{}_error", column.name)))?;
        Some(format!("{} = {value:.4} ± {error:.4}", column.label))
    }

    /// A curve for each case that has the column `y`.
    fn curves(&self, plot: &Plot, y: &str, mark: Mark) -> Vec<Curve> {
        let curve = |(place, one): (usize, &DrawnCase)| {
            let points = points_of(&one.tables, plot, y).ok()?;
            Some(Curve { label: one.label.to_owned(), points, mark, colour: Some(place) })
        };
        self.cases.iter().enumerate().filter_map(curve).collect()
    }

    /// Each case's reference in black, and each distinct one once, since cases often share theirs.
    fn references(&self, plot: &Plot, reference: &Reference) -> Vec<Curve> {
        let shape = |curve: &Curve| curve.points.iter().map(|point| format!("{:.6}", point.y)).join(" ");
        let mut distinct = self.curves(plot, &reference.y, reference.mark).into_iter().unique_by(shape).collect_vec();
        for (place, curve) in distinct.iter_mut().enumerate() {
            curve.label = if place == 0 { reference.label.clone() } else { String::new() };
            curve.colour = None;
        }
        distinct
    }
}

/// The column `y` as this plot draws it, averaged over the seeds' tables.
fn points_of(seeds: &[Table], plot: &Plot, y: &str) -> Result<Vec<Point>> {
    match &plot.bin_width {
        Some(width) => steps(seeds, &plot.x.name, width, y),
        None => points(seeds, &plot.x.name, y, plot.reach),
    }
}

/// The outline of a histogram whose empty bins have no row.
fn steps(seeds: &[Table], centre: &str, width: &str, share: &str) -> Result<Vec<Point>> {
    const MOST_BINS: i64 = 1000;
    let (mut shares, mut bin_width) = (BTreeMap::<i64, f64>::new(), 1.0);
    for table in seeds {
        for (centre, width, share) in izip!(table.numbers(centre)?, table.numbers(width)?, table.numbers(share)?) {
            bin_width = width;
            *shares.entry((centre / width).floor() as i64).or_default() += share / seeds.len() as f64;
        }
    }
    shares.retain(|_, share| *share > 0.0);
    let (first, last) = shares.keys().copied().minmax().into_option().unwrap_or((0, -1));
    let share_of = |bin| shares.get(&bin).copied().unwrap_or(0.0);
    let edge = |bin| [share_of(bin - 1), share_of(bin)].map(|y| Point { x: bin as f64 * bin_width, y, reach: 0.0 });
    Ok((first..=(last + 1).min(first + MOST_BINS)).flat_map(edge).collect())
}
