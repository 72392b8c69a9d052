//! One configuration, as arrows with marks between them, or as tiles.

use std::f64::consts::TAU;

use indexmap::IndexMap;
use itertools::{Itertools, iproduct};

use crate::figures::Picture;
use crate::report::drawing::{Anchor, At, Ink, LINE, Pen, Scene, Shape, at, font, polygon};

/// Of a larger lattice only a corner of this side is drawn.
const MOST_ARROWS: usize = 16;
const MOST_TILES: usize = 48;
const MARGIN: f64 = 5.0;

pub struct Lattice {
    pub title: String,
    pub size: usize,
    pub angles: Vec<f32>,
    pub picture: Picture,
}

impl Lattice {
    /// The side of the corner that is drawn.
    pub fn shown(&self) -> usize {
        self.size.min(if matches!(self.picture, Picture::Tiles) { MOST_TILES } else { MOST_ARROWS })
    }

    pub fn title_lines(&self, width: f64) -> Vec<String> {
        self.title.split('\n').flat_map(|line| font::wrapped(line, width - MARGIN)).collect()
    }

    /// With room for this many lines of title, so that neighbours line up.
    pub fn scene(&self, width: f64, title_lines: usize) -> Scene {
        let (title, top) = (self.title_lines(width), LINE * title_lines as f64 + MARGIN);
        let title_top = top - LINE * (title.len() as f64 - 0.5);
        let mut shapes = Shape::paragraph(&title, at(width / 2.0, title_top), Anchor::Middle).collect_vec();
        let side = width - 2.0 * MARGIN;
        let grid = Grid { bottom: top + side, cell: side / (self.shown() as f64 + 0.5) };
        match &self.picture {
            Picture::Arrows { marks } => shapes.extend(self.arrows(&grid).into_iter().chain(self.marks(&grid, marks))),
            Picture::Tiles => shapes.extend(self.tiles(&grid)),
        }
        Scene { width, height: grid.bottom + MARGIN, shapes }
    }

    fn sites(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        iproduct!(0..self.shown(), 0..self.shown())
    }

    fn arrows(&self, grid: &Grid) -> Vec<Shape> {
        const OUTLINE: [(f64, f64); 7] =
            [(0.44, 0.0), (0.05, 0.22), (0.05, 0.07), (-0.44, 0.07), (-0.44, -0.07), (0.05, -0.07), (0.05, -0.22)];
        let mut arrows = ByColour::default();
        for (row, column) in self.sites() {
            let angle = self.angles[row * self.size + column];
            let (sin, cos) = f64::from(angle).sin_cos();
            let turned = |(along, aside): (f64, f64)| {
                grid.at(column as f64 + along * cos - aside * sin, row as f64 + along * sin + aside * cos)
            };
            // A wheel of colours, since an angle has no ends. It is darkened to show on white.
            let colour = colorous::SINEBOW.eval_continuous((turns(angle) * 24.0).round() % 24.0 / 24.0);
            arrows
                .add(colour.into_array().map(|share| (0.7 * f64::from(share)) as u8 + 25), OUTLINE.map(turned).into());
        }
        arrows.shapes()
    }

    fn marks(&self, grid: &Grid, marks: &[i8]) -> [Shape; 2] {
        let (mut filled, mut all) = (Vec::new(), Vec::new());
        for (row, column) in self.sites().filter(|(row, column)| marks[row * self.size + column] != 0) {
            let mut circle = polygon(grid.at(column as f64 + 0.5, row as f64 + 0.5), 0.2 * grid.cell.max(8.0), 10, 0.0);
            circle.push(circle[0]);
            filled.extend((marks[row * self.size + column] > 0).then(|| circle.clone()));
            all.push(circle);
        }
        let pen = Pen::solid(Ink::Plain, 0.6);
        [Shape::Areas { outlines: filled, ink: Ink::Plain, opacity: 1.0 }, Shape::Lines { lines: all, pen }]
    }

    /// Equal neighbours in a row share one rectangle, which keeps the page small.
    fn tiles(&self, grid: &Grid) -> Vec<Shape> {
        let mut tiles = ByColour::default();
        for row in 0..self.shown() {
            let (mut left, below, above) = (-0.5, row as f64 - 0.5, row as f64 + 0.5);
            for run in self.angles[row * self.size..][..self.shown()].chunk_by(|one, other| one == other) {
                let right = left + run.len() as f64;
                let outline =
                    vec![grid.at(left, below), grid.at(right, below), grid.at(right, above), grid.at(left, above)];
                // These colours get brighter all the way, so that the states also differ in grey.
                tiles.add(colorous::VIRIDIS.eval_continuous(0.15 + 0.85 * turns(run[0]).sqrt()).into_array(), outline);
                left = right;
            }
        }
        tiles.shapes()
    }
}

fn turns(angle: f32) -> f64 {
    (f64::from(angle) / TAU).rem_euclid(1.0)
}

struct Grid {
    bottom: f64,
    cell: f64,
}

impl Grid {
    /// Rows run upward, so that a winding of +1 turns anticlockwise on the page too.
    fn at(&self, column: f64, row: f64) -> At {
        at(MARGIN + (column + 0.75) * self.cell, self.bottom - (row + 0.5) * self.cell)
    }
}

/// Outlines of one colour make one shape.
#[derive(Default)]
struct ByColour(IndexMap<[u8; 3], Vec<Vec<At>>>);

impl ByColour {
    fn add(&mut self, colour: [u8; 3], outline: Vec<At>) {
        self.0.entry(colour).or_default().push(outline);
    }

    fn shapes(self) -> Vec<Shape> {
        self.0
            .into_iter()
            .map(|(colour, outlines)| Shape::Areas { outlines, ink: Ink::Colour(colour), opacity: 1.0 })
            .collect()
    }
}
