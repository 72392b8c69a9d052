//! A number over two axes, as a grid of coloured cells.

use anyhow::Result;
use itertools::Itertools;

use super::figure::{Figure, Layout};
use crate::report::drawing::{Anchor, Ink, LINE, Rectangle, Scene, Shape, Text, at, font};
use crate::report::tables::{Precision, csv_text};
use crate::stats::Estimate;

/// One side of the grid.
pub struct Side {
    pub name: String,
    pub title: String,
    pub labels: Vec<String>,
}

pub struct Tile {
    /// Its places among the labels across and up.
    pub column: usize,
    pub row: usize,
    pub estimate: Estimate,
}

pub struct HeatMap {
    pub name: String,
    pub title: String,
    pub tiles: Vec<Tile>,
    /// The values at the dark and the bright end of the colours.
    pub ends: [f64; 2],
    pub precision: Precision,
}

/// With more labels along a side, only some are written.
const MOST_LABELS: usize = 7;

pub fn figure(maps: &[HeatMap], across: &Side, up: &Side) -> Result<Figure> {
    let layout = Layout::of(maps.len());
    let scenes = maps.iter().map(|map| (map.scene(across, up, layout.panel_width()), map.title.clone())).collect();
    let mut records = vec![["panel", &across.name, &up.name, "value", "error"].map(str::to_owned).to_vec()];
    for map in maps {
        for Tile { column, row, estimate } in &map.tiles {
            let place = [&map.name, &across.labels[*column], &up.labels[*row]].map(String::clone);
            records.push(place.into_iter().chain(Precision::in_full(estimate)).collect());
        }
    }
    Ok(Figure { csv: Some(csv_text(records)?), ..Figure::of_scenes(scenes, layout) })
}

impl HeatMap {
    fn scene(&self, across: &Side, up: &Side, width: f64) -> Scene {
        let [dark, bright] = self.ends.map(|end| self.precision.show_value(end));
        let title = font::wrapped(&format!("{}, from {dark} (dark) to {bright}", self.title), width - 10.0);
        let (across_title, up_title) =
            (font::wrapped(&across.title, width - 50.0), font::wrapped(&up.title, 0.5 * width));
        let widest_label = up.labels.iter().map(|label| font::width(label)).fold(0.0, f64::max).min(width / 3.0);
        let (left, top) = (LINE * up_title.len() as f64 + widest_label + 9.0, LINE * title.len() as f64 + 5.0);
        let frame = Rectangle { left, top, right: width - 9.0, bottom: top + 0.5 * width };
        let tile_at = |column: usize, row: usize| {
            let (width, height) = (frame.width() / across.labels.len() as f64, frame.height() / up.labels.len() as f64);
            let (left, bottom) = (frame.left + width * column as f64, frame.bottom - height * row as f64);
            Rectangle { left, top: bottom - height, right: left + width, bottom }
        };

        let mut shapes = Shape::paragraph(&title, at(width / 2.0, LINE / 2.0 + 2.0), Anchor::Middle).collect_vec();
        shapes.extend(Shape::turned_paragraph(&up_title, at(LINE / 2.0 + 2.0, frame.centre().y)));
        shapes.extend(Shape::paragraph(&across_title, at(frame.centre().x, frame.bottom + 2.0 * LINE), Anchor::Middle));
        for (column, label) in across.labels.iter().enumerate().step_by(across.labels.len().div_ceil(MOST_LABELS)) {
            shapes.push(Shape::text(
                label,
                at(tile_at(column, 0).centre().x, frame.bottom + 0.8 * LINE),
                Anchor::Middle,
            ));
        }
        for (row, label) in up.labels.iter().enumerate().step_by(up.labels.len().div_ceil(MOST_LABELS)) {
            shapes.push(Shape::text(label, at(frame.left - 3.0, tile_at(0, row).centre().y), Anchor::End));
        }
        for tile in &self.tiles {
            let place =
                format!("{} = {}, {} = {}", across.title, across.labels[tile.column], up.title, up.labels[tile.row]);
            shapes.extend(self.tile_shapes(&tile.estimate, tile_at(tile.column, tile.row), &place));
        }
        Scene { width, height: frame.bottom + LINE * (2 + across_title.len()) as f64, shapes }
    }

    /// The tile, and as much of its number as fits into it.
    fn tile_shapes(&self, estimate: &Estimate, area: Rectangle, place: &str) -> Vec<Shape> {
        let [dark, bright] = self.ends;
        let level = if dark == bright { 0.5 } else { (estimate.value - dark) / (bright - dark) };
        let tile = Shape::area(area.outline(), Ink::Colour(colorous::VIRIDIS.eval_continuous(level).into_array()), 1.0);
        let hint = format!("{place}: {}", self.precision.show(estimate));
        let mut shapes = vec![Shape::Hinted { hint, shape: Box::new(tile) }];
        let numbers = [self.precision.show(estimate), self.precision.show_value(estimate.value)];
        if let Some(number) = numbers.iter().find(|number| font::width(number) < area.width() && LINE < area.height()) {
            let ink = Ink::Colour(if level > 0.55 { [0; 3] } else { [255; 3] });
            shapes.push(Shape::Text(Text { ink, ..Text::new(number, area.centre(), Anchor::Middle) }));
        }
        shapes
    }
}
