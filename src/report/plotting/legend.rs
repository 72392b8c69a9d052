//! The legend that all panels of a figure share.

use itertools::Itertools;

use super::chart::Chart;
use super::curve::Curve;
use crate::figures::Mark;
use crate::report::drawing::{Anchor, At, LINE, Placed, Rectangle, Scene, Shape, at, font};

/// The room for the sample of a curve.
const SAMPLE: Rectangle = Rectangle { left: 0.0, top: 1.5, right: 16.0, bottom: LINE - 1.5 };
const GAP: f64 = 4.0;

/// One entry of the legend.
pub struct Key {
    pub label: String,
    pub sample: Scene,
}

impl Key {
    fn new(label: &str, shapes: Vec<Shape>) -> Self {
        Self { label: label.to_owned(), sample: Scene { width: SAMPLE.right, height: LINE, shapes } }
    }

    fn of_curve(curve: &Curve) -> Self {
        let middle = SAMPLE.centre();
        let line = Shape::line(vec![at(SAMPLE.left, middle.y), at(SAMPLE.right, middle.y)], curve.pen());
        let shapes = match curve.mark {
            Mark::Area => {
                vec![Shape::area(SAMPLE.outline(), curve.style.ink(), 0.18), Shape::line(SAMPLE.outline(), curve.pen())]
            }
            _ if curve.has_markers() => vec![line, curve.markers(&[middle])],
            _ => vec![line],
        };
        Self::new(&curve.label, shapes)
    }
}

/// A key for each curve and shade that is drawn, and for no other.
pub fn keys(charts: &[Chart]) -> Vec<Key> {
    let curves = charts.iter().flat_map(|chart| &chart.curves).unique_by(|curve| (&curve.label, curve.style));
    let shades = charts.iter().flat_map(|chart| &chart.shades).unique_by(|shade| (&shade.label, shade.tint));
    curves.map(Key::of_curve).chain(shades.map(|shade| Key::new(&shade.label, vec![shade.shape(SAMPLE)]))).collect()
}

/// The keys in centred rows, from `top` down, in a drawing of this width.
pub fn laid_out(keys: &[Key], top: f64, width: f64) -> Vec<Placed> {
    let mut rows: Vec<Vec<Scene>> = Vec::new();
    let width_of = |row: &[Scene]| row.iter().map(|entry| entry.width).sum::<f64>();
    for entry in keys.iter().map(|key| with_label(key, width)) {
        match rows.last_mut() {
            Some(row) if width_of(row) + entry.width <= width => row.push(entry),
            _ => rows.push(vec![entry]),
        }
    }
    let (mut placed, mut y) = (Vec::new(), top);
    for row in rows {
        let mut corner = At { x: (width - width_of(&row)) / 2.0 + GAP, y };
        y += row.iter().map(|entry| entry.height).fold(0.0, f64::max);
        for scene in row {
            let next = at(corner.x + scene.width, corner.y);
            placed.push(Placed { corner, scene });
            corner = next;
        }
    }
    placed
}

fn with_label(key: &Key, room: f64) -> Scene {
    let beside_label = SAMPLE.right + 3.0 * GAP;
    let lines = font::wrapped(&key.label, room - beside_label);
    let mut shapes = key.sample.shapes.clone();
    shapes.extend(Shape::paragraph(&lines, at(SAMPLE.right + GAP, LINE / 2.0), Anchor::Start));
    let widest = lines.iter().map(|line| font::width(line)).fold(0.0, f64::max);
    Scene { width: beside_label + widest, height: LINE * lines.len().max(1) as f64 + 2.0, shapes }
}
