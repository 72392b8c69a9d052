//! One pair of axes with its curves.

use itertools::Itertools;

use super::axis::{Axis, Scale};
use super::curve::Curve;
use crate::report::drawing::{Anchor, Ink, LINE, Pen, Rectangle, Scene, Shape, at, font};

/// An interval of x with a tinted background.
#[derive(Clone)]
pub struct Shade {
    pub label: String,
    pub ends: [f64; 2],
    /// Set once all shades of the figure are known.
    pub tint: usize,
}

impl Shade {
    pub fn shape(&self, area: Rectangle) -> Shape {
        const TINTS: [[u8; 3]; 4] = [[235, 200, 70], [110, 170, 235], [140, 205, 130], [225, 140, 190]];
        Shape::area(area.outline(), Ink::Colour(TINTS[self.tint % TINTS.len()]), 0.2)
    }
}

#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub curves: Vec<Curve>,
    pub shades: Vec<Shade>,
}

/// The room around the frame. All panels of a figure take the largest, so that their frames line up.
#[derive(Clone, Copy, Default)]
pub struct Margins {
    left: f64,
    top: f64,
    bottom: f64,
}

impl Margins {
    pub fn largest(self, other: Self) -> Self {
        Self { left: self.left.max(other.left), top: self.top.max(other.top), bottom: self.bottom.max(other.bottom) }
    }
}

const RIGHT_MARGIN: f64 = 9.0;
const GAP: f64 = 3.0;

/// A chart whose axes are fitted, and whose words are broken into lines, for a panel of some width.
pub struct Fitted<'a> {
    chart: &'a Chart,
    width: f64,
    frame_height: f64,
    x: Scale,
    y: Scale,
    title: Vec<String>,
    x_title: Vec<String>,
    y_title: Vec<String>,
    /// The lines under each tick; none where they would touch the label before.
    x_labels: Vec<Vec<String>>,
}

impl Chart {
    /// `letter` is the panel's, such as `(a)`.
    pub fn fitted(&self, width: f64, letter: &str) -> Fitted<'_> {
        let corners = self.curves.iter().flat_map(Curve::corners).collect_vec();
        let x = self.x.fitted(corners.iter().map(|point| point.x), 0.03);
        let reached = corners.iter().flat_map(|point| [point.y - point.reach, point.y, point.y + point.reach]);
        // The frame's own width follows from the margins, and so from these lines.
        let (room, frame_height) = (width - 50.0, (0.6 * width).min(190.0));
        Fitted {
            chart: self,
            width,
            frame_height,
            y: self.y.fitted(reached, 0.06),
            title: font::wrapped(format!("{letter} {}", self.title).trim(), room),
            x_title: font::wrapped(&self.x.title, room),
            y_title: font::wrapped(&self.y.title, frame_height + 8.0),
            x_labels: self.labels_along(&x, room),
            x,
        }
    }

    fn labels_along(&self, x: &Scale, room: f64) -> Vec<Vec<String>> {
        let room_each = if self.x.categories.is_empty() { room } else { (room / x.ticks.len() as f64).max(24.0) };
        let (mut labels, mut free_from) = (Vec::new(), f64::NEG_INFINITY);
        for tick in &x.ticks {
            let lines = font::wrapped(&tick.label, room_each - GAP);
            let half = lines.iter().map(|line| font::width(line)).fold(0.0, f64::max) / 2.0;
            let centre = room * x.share(tick.value);
            let fits = !lines.is_empty() && centre - half >= free_from;
            if fits {
                free_from = centre + half + 2.0;
            }
            labels.push(if fits { lines } else { Vec::new() });
        }
        labels
    }
}

impl Fitted<'_> {
    fn x_labels_height(&self) -> f64 {
        LINE * self.x_labels.iter().map(Vec::len).max().unwrap_or(0) as f64
    }

    pub fn margins(&self) -> Margins {
        Margins {
            left: LINE * self.y_title.len() as f64 + self.y.widest_label() + 3.0 * GAP,
            top: LINE * self.title.len() as f64 + 1.5 * GAP,
            bottom: self.x_labels_height() + LINE * self.x_title.len() as f64 + 3.0 * GAP,
        }
    }

    fn frame(&self, margins: Margins) -> Rectangle {
        let left = margins.left.min(0.7 * self.width);
        Rectangle { left, top: margins.top, right: self.width - RIGHT_MARGIN, bottom: margins.top + self.frame_height }
    }

    /// How far from the panel's left edge a value of x lies.
    pub fn across(&self, margins: Margins, x: f64) -> f64 {
        let frame = self.frame(margins);
        frame.left + frame.width() * self.x.share(x)
    }

    pub fn scene(&self, margins: Margins) -> Scene {
        let frame = self.frame(margins);
        let place = |x: f64, y: f64| at(self.across(margins, x), frame.bottom - frame.height() * self.y.share(y));
        let mut inside = Vec::new();
        for shade in &self.chart.shades {
            let [left, right] = shade.ends.map(|end| self.across(margins, end));
            inside.push(shade.shape(Rectangle { left, right, ..frame }));
        }
        let is_joined = self.chart.x.categories.is_empty();
        // Many bands on top of each other must not hide the lines.
        let opacity = (60.0 / self.chart.curves.len() as f64).round().clamp(4.0, 16.0) / 100.0;
        inside.extend(
            self.chart.curves.iter().filter(|_| is_joined).filter_map(|curve| curve.background(place, opacity)),
        );
        inside.extend(self.chart.curves.iter().flat_map(|curve| curve.foreground(place, is_joined)));

        let mut shapes = vec![Shape::Clipped { within: frame, shapes: inside }];
        shapes.extend(self.frame_with_ticks(frame));
        let title_top = frame.top - LINE * (self.title.len() as f64 - 0.5) - 0.5 * GAP;
        shapes.extend(Shape::paragraph(&self.title, at(frame.left, title_top), Anchor::Start));
        let x_title_top = frame.bottom + self.x_labels_height() + 1.5 * GAP + LINE / 2.0;
        shapes.extend(Shape::paragraph(&self.x_title, at(frame.centre().x, x_title_top), Anchor::Middle));
        shapes.extend(Shape::turned_paragraph(&self.y_title, at(GAP + LINE / 2.0, frame.centre().y)));
        Scene { width: self.width, height: frame.bottom + margins.bottom, shapes }
    }

    /// Ticks point inward from all four sides, as the physics journals have them.
    fn frame_with_ticks(&self, frame: Rectangle) -> Vec<Shape> {
        let (mut lines, mut shapes) = (vec![frame.outline()], Vec::new());
        let length = |label: &str| if label.is_empty() { 1.5 } else { 2.8 };
        for (tick, label) in self.x.ticks.iter().zip(&self.x_labels) {
            let (x, length) = (frame.left + frame.width() * self.x.share(tick.value), length(&tick.label));
            lines.push(vec![at(x, frame.bottom), at(x, frame.bottom - length)]);
            lines.push(vec![at(x, frame.top), at(x, frame.top + length)]);
            // A label at the very end would run off the panel.
            if label.iter().all(|line| x + font::width(line) / 2.0 <= self.width) {
                shapes.extend(Shape::paragraph(label, at(x, frame.bottom + 0.7 * GAP + LINE / 2.0), Anchor::Middle));
            }
        }
        for tick in &self.y.ticks {
            let (y, length) = (frame.bottom - frame.height() * self.y.share(tick.value), length(&tick.label));
            lines.push(vec![at(frame.left, y), at(frame.left + length, y)]);
            lines.push(vec![at(frame.right, y), at(frame.right - length, y)]);
            if !tick.label.is_empty() {
                shapes.push(Shape::text(&tick.label, at(frame.left - GAP, y), Anchor::End));
            }
        }
        shapes.push(Shape::Lines { lines, pen: Pen::solid(Ink::Plain, 0.6) });
        shapes
    }
}
