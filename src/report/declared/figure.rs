//! A figure that the experiment file declares.

use anyhow::{Result, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::panel::{MOST_PANELS, Panel};
use super::words::Word;
use super::{check_each, source};
use crate::report::catalogue::Catalogue;
use crate::report::curves::Plotter;
use crate::report::names::Contrast;
use crate::report::plotting::{Figure, Layout, Palette};
use crate::report::study::Study;
use crate::stage::Problem;
use crate::text;

/// In millimetres. A narrower panel is all labels.
const NARROWEST_PANEL: f64 = 40.0;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredFigure {
    /// The name of its files in `figures/`.
    pub name: Word,
    /// Its heading on the page.
    title: Option<Word>,
    /// In millimetres. By default 86 for one panel, and 178 for more.
    width: Option<f64>,
    /// How many panels stand side by side.
    columns: Option<usize>,
    panels: Vec<Panel>,
}

impl DeclaredFigure {
    pub fn stages(&self) -> impl Iterator<Item = &String> {
        self.panels.iter().flat_map(|panel| &panel.stage.0)
    }

    pub fn check(&self, catalogue: &Catalogue) -> Result<(), Problem> {
        if !(1..=MOST_PANELS).contains(&self.panels.iter().map(|panel| panel.y.0.len()).sum()) {
            return Err(Problem::new(
                "panels",
                format!("a figure has 1 to {MOST_PANELS} panels"),
                "add one, or split it",
            ));
        }
        let (width, columns) = (self.width.unwrap_or(Layout::DOUBLE), self.columns.unwrap_or(1));
        if columns == 0 || !(NARROWEST_PANEL * columns as f64..=1000.0).contains(&width) {
            let cause = format!("{columns} columns of panels do not fit into {width} mm");
            let advice = format!("give each column at least {NARROWEST_PANEL} mm, and the figure at most 1000");
            return Err(Problem::new(if self.width.is_some() { "width" } else { "columns" }, cause, advice));
        }
        check_each("panels", &self.panels, |panel| panel.check(catalogue))
    }

    pub fn draw(&self, study: &Study, catalogue: &Catalogue, palette: &mut Palette) -> Result<Figure> {
        let mut all = Vec::new();
        for panel in &self.panels {
            for y in &panel.y.0 {
                all.push(panel.series(study, catalogue, y)?);
            }
        }
        // One legend serves all panels, so a model has one label in all, whichever stage has measured it.
        let readings = all.iter().flat_map(|series| &series.rows.readings).collect_vec();
        let mut contrast = Contrast::among(readings.iter().map(|reading| &reading.case));
        let one_of_each_stage = readings.iter().unique_by(|reading| &reading.case.stage);
        let mut models = one_of_each_stage.filter_map(|reading| Some(study.model_of(&reading.whole_case())?.stage));
        contrast.has_stage = !models.all_equal() || self.panels.iter().any(|panel| panel.stage.0.len() > 1);
        let mut plotter = Plotter::new(study, contrast);
        let mut charts = Vec::new();
        for series in &all {
            charts.extend(series.charts(&mut plotter)?);
        }
        if charts.is_empty() {
            let reasons = plotter.remarks.iter().map(|remark| format!(" {remark}")).join("");
            return Err(source::Empty(format!("there is nothing to draw.{reasons}")).into());
        }
        ensure!(
            charts.len() <= MOST_PANELS,
            "it has {} panels, past the limit of {MOST_PANELS}; choose some with `where`",
            charts.len()
        );
        let layout = self.layout(charts.len());
        let mut figure = Figure::of_charts(charts, layout, palette)?;
        figure.remarks.extend(plotter.remarks);
        figure.name = text::file_name(&self.name.0);
        figure.title.clone_from(&self.title.as_ref().unwrap_or(&self.name).0);
        Ok(figure)
    }

    fn layout(&self, panels: usize) -> Layout {
        let usual = Layout::of(panels.max(self.columns.unwrap_or(0)));
        let millimetres =
            self.width.unwrap_or(if self.columns == Some(1) { Layout::SINGLE } else { usual.millimetres });
        let fitting = (millimetres / Layout::DOUBLE * 3.0).floor().max(1.0) as usize;
        Layout { millimetres, columns: self.columns.unwrap_or(usual.columns.min(fitting)) }
    }
}
