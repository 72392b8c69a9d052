//! One set of axes with its curves and legend, as a self-contained SVG.

use anyhow::Result;
use itertools::Itertools;
use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::figures::Mark;
use crate::text;

/// The backend rounds to whole pixels, so figures are drawn at three times their natural size.
pub const WIDTH: u32 = 1200;
pub const AXES_HEIGHT: u32 = 860;
pub const LETTERS: u32 = 46;
const LEGEND_ROW: u32 = 54;

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(120, 94, 40),
];
/// As many curves as one chart can tell apart.
pub const MOST_CURVES: usize = PALETTE.len();

pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// The SVG of whatever `draw` puts on a white canvas.
pub fn svg(size: (u32, u32), draw: impl FnOnce(&Canvas) -> Result<()>) -> Result<String> {
    let mut text = String::new();
    {
        let canvas = SVGBackend::with_string(&mut text, size).into_drawing_area();
        canvas.fill(&WHITE)?;
        draw(&canvas)?;
        canvas.present()?;
    }
    Ok(text)
}

pub fn lettering(size: u32, across: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size)).pos(Pos::new(across, VPos::Center))
}

/// `label` on one line, cut to what fits.
pub fn fitted(label: &str, letters: usize) -> String {
    let label = text::printable(label);
    if label.chars().count() <= letters { label } else { label.chars().take(letters - 1).chain(['…']).collect() }
}

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// How far its band or bar reaches each way.
    pub reach: f64,
}

pub struct Curve {
    /// Empty for one that stays out of the legend.
    pub label: String,
    pub points: Vec<Point>,
    pub mark: Mark,
    /// Its place in the palette; none for the black of references.
    pub colour: Option<usize>,
}

impl Curve {
    fn colour(&self) -> RGBColor {
        self.colour.map_or(RGBColor(40, 40, 40), |place| PALETTE[place % PALETTE.len()])
    }
}

#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub curves: Vec<Curve>,
    /// An interval of x to shade: the temperatures left out of training.
    pub shaded: Option<[f64; 2]>,
}

fn span(values: impl Iterator<Item = f64>, margin: f64) -> std::ops::Range<f64> {
    let (low, high) = values.minmax().into_option().unwrap_or((0.0, 1.0));
    let pad = if high - low > 1e-9 * high.abs().max(1e-9) { margin * (high - low) } else { 0.05 * high.abs().max(0.2) };
    low - pad..high + pad
}

fn tick(value: &f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    match rounded.abs() {
        ..1e-12 => "0".to_owned(),
        ..1e-4 | 1e6.. => format!("{rounded:e}"),
        _ => rounded.to_string(),
    }
    .replace('-', "−")
}

impl Chart {
    pub fn new(x_label: &str, y_label: &str, curves: Vec<Curve>) -> Self {
        Self { x_label: x_label.to_owned(), y_label: y_label.to_owned(), curves, ..Self::default() }
    }

    pub fn render(mut self) -> Result<String> {
        let drawable = |value: f64| value.abs() < 1e100;
        for curve in &mut self.curves {
            curve.points.retain(|point| drawable(point.x) && drawable(point.y));
            curve.points.iter_mut().filter(|point| !drawable(point.reach)).for_each(|point| point.reach = 0.0);
        }
        let mut legend = self
            .curves
            .iter()
            .filter(|curve| !curve.label.is_empty())
            .map(|curve| (curve.label.as_str(), Some(curve)))
            .collect_vec();
        let x_span = span(self.curves.iter().flat_map(|curve| &curve.points).map(|point| point.x), 0.02);
        self.shaded =
            self.shaded.map(|ends| ends.map(|end| end.clamp(x_span.start, x_span.end))).filter(|[from, to]| from < to);
        legend.extend(self.shaded.map(|_| ("left out of training", None)));
        let columns = if legend.iter().all(|(label, _)| label.chars().count() <= 22) { 2 } else { 1 };
        let height = AXES_HEIGHT + LEGEND_ROW * legend.len().div_ceil(columns) as u32 + 20;
        svg((WIDTH, height), |canvas| {
            let (axes, below) = canvas.split_vertically(AXES_HEIGHT);
            self.draw_axes(&axes, x_span)?;
            for (place, (label, curve)) in legend.into_iter().enumerate() {
                let (x, y) = (
                    110 + 540 * (place % columns) as i32,
                    (LEGEND_ROW * (place / columns) as u32 + LEGEND_ROW / 2) as i32,
                );
                match curve {
                    Some(curve) if curve.mark == Mark::Dashed => below.draw(&DashedPathElement::new(
                        [(x, y), (x + 60, y)],
                        14,
                        9,
                        curve.colour().stroke_width(5),
                    ))?,
                    Some(curve) => {
                        below.draw(&PathElement::new([(x, y), (x + 60, y)], curve.colour().stroke_width(7)))?
                    }
                    None => below.draw(&Rectangle::new([(x, y - 16), (x + 60, y + 16)], SHADE.filled()))?,
                }
                below.draw_text(&fitted(label, 50), &lettering(LETTERS, HPos::Left), (x + 76, y))?;
            }
            Ok(())
        })
    }

    fn draw_axes(&self, canvas: &Canvas, x_span: std::ops::Range<f64>) -> Result<()> {
        let y_span = span(
            self.curves
                .iter()
                .flat_map(|curve| &curve.points)
                .flat_map(|point| [point.y - point.reach, point.y + point.reach]),
            0.05,
        );
        canvas.draw_text(&fitted(&self.title, 48), &lettering(LETTERS, HPos::Center), (WIDTH as i32 / 2 + 80, 36))?;
        let mut builder = ChartBuilder::on(canvas);
        builder
            .margin_top(if self.title.is_empty() { 30 } else { 75 })
            .margin_right(45)
            .x_label_area_size(125)
            .y_label_area_size(200);
        let mut chart = builder.build_cartesian_2d(x_span, y_span.clone())?;
        chart.draw_series(
            self.shaded.map(|[from, to]| Rectangle::new([(from, y_span.start), (to, y_span.end)], SHADE.filled())),
        )?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(fitted(&self.x_label, 40))
            .y_desc(fitted(&self.y_label, 36))
            .x_labels(7)
            .y_labels(7)
            .max_light_lines(0);
        mesh.x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .label_style(("sans-serif", LETTERS))
            .set_all_tick_mark_size(10);
        mesh.axis_style(BLACK.stroke_width(2)).bold_line_style(BLACK.mix(0.08).stroke_width(2)).draw()?;
        for curve in &self.curves {
            let (colour, line) = (curve.colour(), curve.points.iter().map(|&Point { x, y, .. }| (x, y)).collect_vec());
            let edge = |sign: f64| curve.points.iter().map(move |&Point { x, y, reach }| (x, y + sign * reach));
            if curve.mark == Mark::Dashed {
                chart.draw_series([DashedPathElement::new(line, 14, 9, colour.stroke_width(4))])?;
                continue;
            } else if curve.mark == Mark::Area {
                chart.draw_series([Polygon::new(line.clone(), colour.mix(0.16))])?;
            } else if curve.mark == Mark::Bars || line.len() == 1 {
                chart.draw_series(
                    edge(-1.0).zip(edge(1.0)).map(|(low, high)| PathElement::new([low, high], colour.stroke_width(3))),
                )?;
                chart.draw_series(line.iter().map(|&point| Circle::new(point, 7, colour.filled())))?;
            } else {
                chart.draw_series([Polygon::new(edge(-1.0).chain(edge(1.0).rev()).collect_vec(), colour.mix(0.14))])?;
            }
            chart.draw_series([PathElement::new(
                line,
                colour.stroke_width(if curve.mark == Mark::Bars { 3 } else { 5 }),
            )])?;
        }
        Ok(())
    }
}

const SHADE: RGBColor = RGBColor(253, 243, 208);
