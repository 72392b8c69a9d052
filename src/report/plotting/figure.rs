//! Panels in a grid above their legend, at the width that they will have on paper.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::chart::{Chart, Margins};
use super::legend::{self, Key};
use super::palette::{Palette, Style};
use super::plotted;
use crate::figures::{Mark, Reach};
use crate::report::drawing::{Drawing, POINTS_PER_MILLIMETRE, Placed, Scene, at, svg};

#[derive(Clone, Copy)]
pub struct Layout {
    pub millimetres: f64,
    pub columns: usize,
}

impl Layout {
    /// The widths of one column and of two in the Physical Review, in millimetres.
    pub const SINGLE: f64 = 86.0;
    pub const DOUBLE: f64 = 178.0;

    /// What suits this many panels.
    pub fn of(panels: usize) -> Self {
        match panels {
            0 | 1 => Self { millimetres: Self::SINGLE, columns: 1 },
            2 | 4 => Self { millimetres: Self::DOUBLE, columns: 2 },
            _ => Self { millimetres: Self::DOUBLE, columns: 3 },
        }
    }

    pub fn panel_width(self) -> f64 {
        self.millimetres * POINTS_PER_MILLIMETRE / self.columns as f64
    }
}

/// What the page needs to show a panel's values under the pointer.
#[derive(Clone, Default, serde::Serialize)]
pub struct Readout {
    /// The panel in words, for those who cannot see it.
    pub description: String,
    /// Its first row of the figure's CSV, after the header.
    pub first_row: usize,
    /// For each of its rows, how far from its left edge that is drawn.
    pub places: Vec<f64>,
}

pub struct Figure {
    /// Its files' name, without an ending.
    pub name: String,
    pub title: String,
    /// What its bands and bars mean, and what is left out.
    pub remarks: Vec<String>,
    pub columns: usize,
    /// Its panels, and then the entries of its legend.
    pub drawing: Drawing,
    /// One for each panel.
    pub readouts: Vec<Readout>,
    pub keys: Vec<Key>,
    pub csv: Option<String>,
}

/// A figure with more points than this, or a curve with a tenth of them, is thinned.
const MOST_POINTS: usize = 10_000;

impl Figure {
    /// Scenes of the layout's panel width, each with what it shows in words.
    pub fn of_scenes(panels: Vec<(Scene, String)>, layout: Layout) -> Self {
        let mut drawing = Drawing { width: layout.millimetres * POINTS_PER_MILLIMETRE, height: 0.0, parts: Vec::new() };
        let (mut readouts, mut top) = (Vec::new(), 0.0);
        for (place, (scene, description)) in panels.into_iter().enumerate() {
            let column = place % layout.columns;
            if column == 0 {
                top = drawing.height;
            }
            drawing.height = drawing.height.max(top + scene.height);
            drawing.parts.push(Placed { corner: at(column as f64 * layout.panel_width(), top), scene });
            readouts.push(Readout { description, ..Readout::default() });
        }
        let (name, title) = (String::new(), String::new());
        Self {
            name,
            title,
            remarks: Vec::new(),
            columns: layout.columns,
            drawing,
            readouts,
            keys: Vec::new(),
            csv: None,
        }
    }

    /// Each chart must have a point.
    pub fn of_charts(mut charts: Vec<Chart>, layout: Layout, palette: &mut Palette) -> Result<Self> {
        let remarks = [meaning_of_reaches(&charts), thin(&mut charts)].concat();
        give_styles(&mut charts, palette);
        let fitted = charts
            .iter()
            .enumerate()
            .map(|(place, chart)| chart.fitted(layout.panel_width(), &letter(place, charts.len())));
        let fitted = fitted.collect_vec();
        let margins = fitted.iter().map(|panel| panel.margins()).fold(Margins::default(), Margins::largest);
        let in_words = |chart: &Chart| format!("{} against {} {}", chart.y.title, chart.x.title, chart.title);
        let scenes = fitted.iter().zip(&charts).map(|(panel, chart)| (panel.scene(margins), in_words(chart)));
        let mut figure =
            Self { remarks, csv: Some(plotted::csv(&charts)?), ..Self::of_scenes(scenes.collect(), layout) };

        let mut rows = 0;
        for ((readout, panel), chart) in figure.readouts.iter_mut().zip(&fitted).zip(&charts) {
            readout.first_row = rows;
            readout.places = plotted::abscissae(chart).iter().map(|&x| svg::length(panel.across(margins, x))).collect();
            rows += readout.places.len();
        }
        figure.keys = legend::keys(&charts);
        for entry in legend::laid_out(&figure.keys, figure.drawing.height + 1.0, figure.drawing.width) {
            figure.drawing.height = figure.drawing.height.max(entry.corner.y + entry.scene.height);
            figure.drawing.parts.push(entry);
        }
        Ok(figure)
    }
}

/// `(a)` for the first of several panels.
fn letter(place: usize, panels: usize) -> String {
    ('a'..='z').nth(place).filter(|_| panels > 1).map(|letter| format!("({letter})")).unwrap_or_default()
}

fn thin(charts: &mut [Chart]) -> Vec<String> {
    let curves = charts.iter().map(|chart| chart.curves.len()).sum::<usize>();
    let most = (MOST_POINTS / curves.max(10)).max(100);
    let mut is_thinned = false;
    for curve in charts.iter_mut().flat_map(|chart| &mut chart.curves) {
        is_thinned |= curve.thin(most);
    }
    let remark = format!("Long curves are thinned to {most} points, with their peaks; the stage's table has all rows.");
    is_thinned.then_some(remark).into_iter().collect()
}

/// Only what is drawn is explained: a single seed has no error over seeds.
fn meaning_of_reaches(charts: &[Chart]) -> Vec<String> {
    let curves = charts.iter().flat_map(|chart| &chart.curves).filter(|curve| curve.subject.is_some()).collect_vec();
    let mut remarks = vec![match curves.iter().map(|curve| curve.seeds).minmax().into_option() {
        Some((least, most)) if least < most => format!("Means over {least} to {most} seeds."),
        Some((seeds @ 2.., _)) => format!("Means over {seeds} seeds."),
        _ => "One seed.".to_owned(),
    }];
    let mut panels_by_meaning = IndexMap::<&str, IndexSet<String>>::new();
    for (place, chart) in charts.iter().enumerate() {
        for curve in chart.curves.iter().filter(|curve| curve.subject.is_some() && curve.mark != Mark::Dashed) {
            let meaning = match curve.reach {
                _ if curve.points.iter().all(|point| point.reach == 0.0) => continue,
                Reach::Spread => "one standard deviation over samples",
                Reach::Error if curve.seeds > 1 => "one standard error over seeds",
                Reach::Error => "one standard error over samples",
            };
            panels_by_meaning.entry(meaning).or_default().insert(letter(place, charts.len()));
        }
    }
    let has_mixed_panel = !panels_by_meaning.values().flatten().all_unique();
    for (meaning, panels) in &panels_by_meaning {
        remarks.push(match panels_by_meaning.len() {
            1 => format!("Bands and bars are {meaning}."),
            _ if has_mixed_panel => format!("Some bands and bars are {meaning}."),
            _ => format!("In {}, bands and bars are {meaning}.", panels.iter().join(", ")),
        });
    }
    remarks
}

/// A curve looks the same in all panels, and unlike any other of the figure. Its label is its own within its panel.
fn give_styles(charts: &mut [Chart], palette: &mut Palette) {
    let subjects =
        charts.iter().flat_map(|chart| &chart.curves).filter_map(|curve| curve.subject.clone()).collect_vec();
    let colours = palette.colours(&subjects.iter().map(String::as_str).collect_vec());
    let (mut alike, mut shades) = (HashMap::<_, IndexSet<String>>::new(), IndexSet::new());
    for chart in charts {
        let mut taken = HashSet::new();
        for curve in &mut chart.curves {
            while !taken.insert(curve.label.clone()) {
                curve.label.push('′');
            }
            let colour = curve.subject.as_ref().map(|subject| colours[subject.as_str()]);
            let labels = alike.entry((colour, curve.mark == Mark::Dashed)).or_default();
            curve.style = Style { colour, repeat: labels.insert_full(curve.label.clone()).0 };
        }
        for shade in &mut chart.shades {
            shade.tint = shades.insert_full(shade.ends.map(f64::to_bits)).0;
        }
    }
}
