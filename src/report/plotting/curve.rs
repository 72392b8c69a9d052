//! One curve of a chart, and the shapes that show it.

use itertools::Itertools;

use super::palette::Style;
use crate::figures::{Mark, Reach};
use crate::report::drawing::{At, Pen, Shape, at, polygon};

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// How far its band or bar reaches each way; zero where that is unknown.
    pub reach: f64,
}

#[derive(Clone, Default)]
pub struct Curve {
    pub label: String,
    /// Whose colour it has; none for the black of references.
    pub subject: Option<String>,
    /// By rising x or, if that is measured, by rising T.
    pub points: Vec<Point>,
    pub mark: Mark,
    pub reach: Reach,
    /// For a histogram, whose points are the centres of its bins.
    pub bin_width: Option<f64>,
    /// The most seeds behind one of its points.
    pub seeds: usize,
    /// Set once all curves of the figure are known.
    pub style: Style,
}

const DASHES: [&[f64]; 7] =
    [&[], &[4.0, 2.0], &[1.0, 1.5], &[5.0, 1.5, 1.0, 1.5], &[9.0, 2.0], &[2.0, 4.0], &[5.0, 1.5, 1.0, 1.5, 1.0, 1.5]];

/// More markers than this would run into each other.
const MOST_MARKERS: usize = 60;

impl Curve {
    pub fn pen(&self) -> Pen {
        let dashes = match self.mark {
            Mark::Dashed => DASHES[1 + self.style.repeat % (DASHES.len() - 1)],
            _ => DASHES[self.style.repeat % DASHES.len()],
        };
        let width = match (self.mark, &self.subject) {
            (Mark::Band, Some(_)) => 1.1,
            // A case's own reference must not pass for its curve.
            (Mark::Dashed, Some(_)) => 0.5,
            _ => 0.8,
        };
        Pen { ink: self.style.ink(), width, dashes }
    }

    pub fn has_markers(&self) -> bool {
        (self.mark == Mark::Bars && self.points.len() <= MOST_MARKERS)
            || (self.points.len() == 1 && self.bin_width.is_none())
    }

    /// The shape goes with the colour, so that curves also differ in grey print.
    pub fn markers(&self, centres: &[At]) -> Shape {
        let marker = |&centre: &At| match (self.style.colour.unwrap_or(0) + self.style.repeat) % 5 {
            0 => polygon(centre, 1.7, 10, 0.0),
            1 => polygon(centre, 2.1, 4, 0.5),
            2 => polygon(centre, 2.3, 3, 0.0),
            3 => polygon(centre, 2.1, 4, 0.0),
            _ => polygon(centre, 2.3, 3, 0.5),
        };
        Shape::Areas { outlines: centres.iter().map(marker).collect(), ink: self.style.ink(), opacity: 1.0 }
    }

    /// The points that its line goes through: for a histogram, the corners of its steps.
    pub fn corners(&self) -> Vec<Point> {
        let Some(width) = self.bin_width else { return self.points.clone() };
        let corner = |x, y| Point { x, y, reach: 0.0 };
        let mut corners = Vec::new();
        for run in self.points.chunk_by(|bin, next| next.x - bin.x < 1.5 * width) {
            corners.push(corner(run[0].x - width / 2.0, 0.0));
            corners.extend(run.iter().flat_map(|bin| [-0.5, 0.5].map(|side| corner(bin.x + side * width, bin.y))));
            corners.push(corner(run[run.len() - 1].x + width / 2.0, 0.0));
        }
        corners
    }

    /// Its band or its filling, which lie below all lines.
    pub fn background(&self, place: impl Fn(f64, f64) -> At, band_opacity: f64) -> Option<Shape> {
        let corners = self.corners();
        let edge = |side: f64| corners.iter().map(|point| place(point.x, point.y + side * point.reach)).collect_vec();
        if self.mark == Mark::Area {
            return Some(Shape::area(edge(0.0), self.style.ink(), 0.18));
        }
        let has_band =
            self.mark != Mark::Dashed && !self.has_markers() && corners.iter().any(|point| point.reach > 0.0);
        has_band.then(|| {
            Shape::area(
                edge(-1.0).into_iter().chain(edge(1.0).into_iter().rev()).collect(),
                self.style.ink(),
                band_opacity,
            )
        })
    }

    /// Its line, unless the values along x have no order, and its markers with their bars.
    pub fn foreground(&self, place: impl Fn(f64, f64) -> At, is_joined: bool) -> Vec<Shape> {
        let line = self.corners().iter().map(|point| place(point.x, point.y)).collect_vec();
        let mut shapes = Vec::new();
        if is_joined {
            shapes.push(Shape::line(line.clone(), self.pen()));
        }
        if self.has_markers() || !is_joined {
            let mut bars = Vec::new();
            for point in self.points.iter().filter(|point| point.reach > 0.0) {
                let ends = [-1.0, 1.0].map(|side| place(point.x, point.y + side * point.reach));
                // A shorter bar hides behind its marker.
                if ends[0].y - ends[1].y > 3.0 {
                    bars.push(ends.to_vec());
                    bars.extend(ends.map(|end| vec![at(end.x - 1.3, end.y), at(end.x + 1.3, end.y)]));
                }
            }
            shapes.extend(
                (!bars.is_empty()).then(|| Shape::Lines { lines: bars, pen: Pen::solid(self.style.ink(), 0.6) }),
            );
            shapes.push(self.markers(&line));
        }
        shapes
    }

    /// Keeps at most `most` points: the lowest and the highest of each stretch, so that no peak is lost.
    pub fn thin(&mut self, most: usize) -> bool {
        if self.points.len() <= most {
            return false;
        }
        let mut kept = Vec::new();
        for stretch in self.points.chunks(self.points.len().div_ceil(most / 2)) {
            if let Some((low, high)) = stretch.iter().position_minmax_by(|a, b| a.y.total_cmp(&b.y)).into_option() {
                kept.extend([low.min(high), low.max(high)].into_iter().dedup().map(|place| stretch[place]));
            }
        }
        // Bins that are no longer neighbours cannot be drawn as steps.
        *self = Self { points: kept, bin_width: None, ..std::mem::take(self) };
        true
    }
}
