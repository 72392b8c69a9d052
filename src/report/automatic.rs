//! The figures that nobody asks for: those that a kind describes, and some guessed for a table that nobody describes.

use std::hash::Hash;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;

use super::PAGE;
use super::curves::{Plotter, Request};
use super::frame::Values;
use super::names::{Case, Contrast};
use super::plotting::{Figure, Layout, MOST_CURVES, Palette};
use super::section::{MOST_FIGURES, Section};
use super::selection::Selection;
use super::study::Study;
use super::tables::{Row, Sheet};
use crate::figures::{Column, Plot, SIZE, Split, TEMPERATURE, TableDescription};
use crate::formats::Table;
use crate::stage::Interrupted;

const MOST_PANELS: usize = 12;

/// A section for each table that a kind describes, then for each that none does.
pub fn sections(study: &Study, palette: &mut Palette) -> Result<Vec<Section>> {
    let described = study.described_tables();
    let (mut fitting, mut undescribed) = (IndexMap::<_, Vec<_>>::new(), IndexMap::<_, Vec<_>>::new());
    // The tables of another report are those of its figures.
    for (case, seeds) in study.results.iter().filter(|(_, seeds)| !seeds[0].files.contains_key(PAGE)) {
        let files = seeds.iter().flat_map(|seed| &seed.files).unique_by(|(file, _)| *file);
        for (file, path) in files.filter(|(file, _)| file.ends_with(".csv")) {
            let is_described = described.iter().any(|table| table.file == *file && fits(table, path));
            let cases = if is_described { &mut fitting } else { &mut undescribed };
            cases.entry(file.as_str()).or_default().push(case);
        }
    }
    let mut sections = Vec::new();
    for table in described.iter().filter(|table| !draws_nothing(table)) {
        let mut section = Section::new(&table.title, &table.caption);
        section.is_conclusive = table.plots.iter().any(|plot| plot.headline.is_some());
        let cases = fitting.swap_remove(table.file.as_str()).unwrap_or_default();
        let has_references = table.plots.iter().any(|plot| !plot.references.is_empty());
        let alike = if has_references { by_lattice(study, cases) } else { vec![cases] };
        let drawer = Drawer { study, file: &table.file, plots: &|rows| described_plots(table, rows) };
        drawer.draw(alike.into_iter().flat_map(groups).collect(), &mut section, palette)?;
        sections.push(section);
    }
    for (place, (file, cases)) in undescribed.iter().enumerate() {
        let mut section = Section::new(file, "");
        if place == MOST_FIGURES {
            let left = undescribed.len() - place;
            section.notes.push(format!("This table and {} more are only in the results folder.", left - 1));
            sections.push(section);
            break;
        }
        if let Some(sheet) = preview(study, study.results[cases[0]].iter().find_map(|seed| seed.files.get(*file))) {
            section.add_table("", &format!("The first rows of {}.", cases[0].name()), sheet);
        }
        Drawer { study, file, plots: &guessed_plots }.draw(groups(cases.clone()), &mut section, palette)?;
        sections.push(section);
    }
    Ok(sections)
}

fn draws_nothing(table: &TableDescription) -> bool {
    table.plots.is_empty() && table.other_columns.is_none()
}

/// Whether a table is the described one. A plugin may give a file of other columns the same name.
fn fits(described: &TableDescription, path: &Path) -> bool {
    let Ok(table) = Table::open(path) else { return true };
    let has = |column: &Column| table.columns.contains(&column.name);
    draws_nothing(described)
        || described.plots.iter().any(|plot| has(&plot.x) && has(&plot.y))
        || described.other_columns.as_ref().is_some_and(|plot| has(&plot.x))
}

/// Cases of different lattices have different references, so they get different figures.
fn by_lattice<'c>(study: &Study, cases: Vec<&'c Case>) -> Vec<Vec<&'c Case>> {
    partition(cases, |case| study.manifest(case).map(|manifest| (manifest.system.to_string(), manifest.size)))
}

fn partition<Key: Hash + Eq>(cases: Vec<&Case>, key: impl Fn(&Case) -> Key) -> Vec<Vec<&Case>> {
    let mut parts = IndexMap::<Key, Vec<&Case>>::new();
    cases.into_iter().for_each(|case| parts.entry(key(case)).or_default().push(case));
    parts.into_values().collect()
}

/// Splits `cases`, by stage and then by their last axes, until each part fits into one chart.
fn groups(cases: Vec<&Case>) -> Vec<Vec<&Case>> {
    if cases.len() <= MOST_CURVES {
        return (!cases.is_empty()).then_some(cases).into_iter().collect();
    }
    let varies = |axis: &&String| !cases.iter().map(|case| case.axes.get(*axis)).all_equal();
    let varying = cases[0].axes.keys().filter(varies).cloned().collect_vec();
    let parts = match &varying[..] {
        _ if !cases.iter().map(|case| &case.stage).all_equal() => partition(cases, |case| case.stage.clone()),
        [_, .., last] => partition(cases, |case| case.axes.get(last).cloned()),
        _ => cases.chunks(MOST_CURVES).map(<[_]>::to_vec).collect(),
    };
    parts.into_iter().flat_map(groups).collect()
}

/// Draws one table of many cases.
struct Drawer<'d> {
    study: &'d Study<'d>,
    file: &'d str,
    plots: &'d dyn Fn(&Selection) -> Vec<Plot>,
}

impl Drawer<'_> {
    /// A plugin's odd table costs its own figure, not the report.
    fn draw(&self, groups: Vec<Vec<&Case>>, section: &mut Section, palette: &mut Palette) -> Result<()> {
        for (place, cases) in groups.iter().enumerate() {
            if place == MOST_FIGURES || section.figures.len() >= MOST_FIGURES {
                section.note_left_out(groups[place..].iter().map(Vec::len).sum());
                break;
            }
            match self.draw_group(cases, section, palette) {
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => section.notes.push(format!("Not drawn: {error:#}.")),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    fn draw_group(&self, cases: &[&Case], section: &mut Section, palette: &mut Palette) -> Result<()> {
        let rows = Selection::read(self.study, cases, Some(self.file), &[])?;
        let (mut plotter, mut charts) = (Plotter::new(self.study, Contrast::among(cases.iter().copied())), Vec::new());
        for plot in (self.plots)(&rows) {
            charts.extend(plotter.charts(&Request::of(plot, &self.study.names), &rows)?);
        }
        if charts.is_empty() {
            section.notes.extend(plotter.remarks.clone());
        }
        for panels in &charts.into_iter().chunks(MOST_PANELS) {
            let panels = panels.collect_vec();
            let layout = Layout::of(panels.len());
            let mut figure = Figure::of_charts(panels, layout, palette)?;
            figure.remarks.extend(plotter.remarks.clone());
            section.add_figure_of(self.file.trim_end_matches(".csv"), cases, &self.study.names, figure);
        }
        Ok(())
    }
}

fn described_plots(table: &TableDescription, rows: &Selection) -> Vec<Plot> {
    let mut plots = table.plots.clone();
    if let Some(pattern) = &table.other_columns {
        for name in rows.columns() {
            if *name != pattern.x.name && !name.ends_with("_error") && plots.iter().all(|plot| plot.y.name != *name) {
                let y = Column::new(name, format!("{name} {}", pattern.y.label).trim_end());
                plots.push(Plot { name: name.clone(), y, ..pattern.clone() });
            }
        }
    }
    plots
}

/// For a table of unknown meaning: its numeric columns against the first, with a curve for each T if rows repeat that.
fn guessed_plots(rows: &Selection) -> Vec<Plot> {
    const MOST_COLUMNS: usize = 6;
    let is_numeric =
        |name: &str| rows.readings.iter().filter_map(|one| one.frame.column(name)).all(|values| !values.has_text());
    let mut columns = rows.columns().into_iter().map(String::as_str).collect_vec();
    columns.retain(|&name| is_numeric(name) && name != SIZE && !name.ends_with("_error"));
    let mut split = Split::None;
    if let Some(place) = columns.iter().position(|&column| column == TEMPERATURE) {
        columns.remove(place);
        let first_job = Selection { readings: rows.readings[..1].to_vec() };
        if first_job.levels(TEMPERATURE).len() < first_job.readings[0].rows.len() {
            split = Split::Curves(Column::new(TEMPERATURE, "T"));
        } else {
            columns.insert(0, TEMPERATURE);
        }
    }
    let Some((x, ys)) = columns.split_first() else { return Vec::new() };
    let plot = |y: &&str| Plot { split: split.clone(), ..Plot::new(Column::new(x, x), Column::new(y, y)) };
    ys.iter().take(MOST_COLUMNS).map(plot).collect()
}

fn preview(study: &Study, path: Option<&PathBuf>) -> Option<Sheet> {
    const ROWS: usize = 8;
    const COLUMNS: usize = 40;
    let frame = study.frame(path?).ok()?;
    let columns = frame.columns.iter().take(COLUMNS).collect_vec();
    let cell = |values: &Values, row| crate::text::shortened(values.cell(row).to_string());
    let row = |row| Row::new(Vec::new(), columns.iter().map(|(_, values)| cell(values, row)));
    let headings = columns.iter().map(|(name, _)| name.as_str()).collect_vec();
    Some(Sheet::plain(&[], &headings, (0..frame.rows.min(ROWS)).map(row).collect()))
}
