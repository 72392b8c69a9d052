//! Configurations as arrows with marks between them, or as tiles.

use std::f64::consts::TAU;

use anyhow::Result;
use itertools::{Itertools, iproduct};
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Figure;
use super::cases::{Case, a_few};
use super::chart::{Canvas, LETTERS, WIDTH, lettering, svg};
use crate::figures::Picture;
use crate::formats::Configurations;

/// Of a larger lattice only a corner of this side is drawn.
const MOST_ARROWS: usize = 24;
const MOST_TILES: usize = 64;

/// How the physics wants configurations drawn.
pub struct Picturing<'a> {
    pub caption: &'a str,
    /// From a set of configurations and the angles of one of them.
    pub picture: &'a dyn Fn(&Configurations, &[f32]) -> Picture,
}

/// The first sample at a few temperatures.
pub fn configurations(case: &Case, picturing: &Picturing) -> Result<Figure> {
    let data = Configurations::open(&case.seeds[0].files)?;
    let rising = (0..data.temperatures.len())
        .sorted_by(|&a, &b| data.temperatures[a].total_cmp(&data.temperatures[b]))
        .collect_vec();
    let panel = |index: usize| {
        let temperature = data.temperatures[index];
        let angles = data.read(index, 0..1)?;
        let picture = (picturing.picture)(&data, &angles);
        Ok((format!("{temperature:.3}"), draw(&angles, &picture, data.size(), temperature)?))
    };
    Ok(Figure { title: case.name(), panels: a_few(&rising, 3).into_iter().map(panel).collect::<Result<_>>()? })
}

fn draw(angles: &[f32], picture: &Picture, size: usize, temperature: f64) -> Result<String> {
    let shown = size.min(if matches!(picture, Picture::Tiles) { MOST_TILES } else { MOST_ARROWS });
    let corner = Corner { angles, size, shown };
    svg((WIDTH, WIDTH + 70), |canvas| {
        let part = if shown < size { format!(", {shown} × {shown} of L = {size}") } else { String::new() };
        canvas.draw_text(
            &format!("T = {temperature:.3}{part}"),
            &lettering(LETTERS + 6, HPos::Center),
            (WIDTH as i32 / 2, 36),
        )?;
        match picture {
            Picture::Arrows { marks } => corner.arrows(canvas).and_then(|()| corner.marks(canvas, marks)),
            Picture::Tiles => corner.tiles(canvas),
        }
    })
}

/// The part of a configuration that is drawn.
struct Corner<'a> {
    angles: &'a [f32],
    size: usize,
    shown: usize,
}

fn colour(angle: f32) -> HSLColor {
    HSLColor((f64::from(angle) / TAU).rem_euclid(1.0), 0.55, 0.45)
}

impl Corner<'_> {
    fn cell(&self) -> f64 {
        f64::from(WIDTH - 40) / (self.shown as f64 + 0.5)
    }

    /// Rows run upward, so that a winding of +1 turns anticlockwise on the page too.
    fn at(&self, column: f64, row: f64) -> (i32, i32) {
        ((20.0 + (column + 0.5) * self.cell()) as i32, (f64::from(WIDTH) + 50.0 - (row + 0.5) * self.cell()) as i32)
    }

    fn arrows(&self, canvas: &Canvas) -> Result<()> {
        const OUTLINE: [(f64, f64); 7] =
            [(0.42, 0.0), (0.08, 0.2), (0.08, 0.06), (-0.42, 0.06), (-0.42, -0.06), (0.08, -0.06), (0.08, -0.2)];
        for (row, column) in iproduct!(0..self.shown, 0..self.shown) {
            let angle = self.angles[row * self.size + column];
            let (sin, cos) = f64::from(angle).sin_cos();
            let turned = |(along, aside): (f64, f64)| {
                self.at(column as f64 + along * cos - aside * sin, row as f64 + along * sin + aside * cos)
            };
            canvas.draw(&Polygon::new(OUTLINE.map(turned), colour(angle)))?;
        }
        Ok(())
    }

    fn marks(&self, canvas: &Canvas, marks: &[i8]) -> Result<()> {
        let radius = (0.2 * self.cell()).max(11.0) as i32;
        for (row, column) in iproduct!(0..self.shown, 0..self.shown) {
            let (mark, centre) = (marks[row * self.size + column], self.at(column as f64 + 0.5, row as f64 + 0.5));
            if mark != 0 {
                canvas.draw(&Circle::new(centre, radius, if mark > 0 { BLACK } else { WHITE }.filled()))?;
                canvas.draw(&Circle::new(centre, radius, BLACK.stroke_width(4)))?;
            }
        }
        Ok(())
    }

    /// Equal neighbours in a row share one rectangle, which keeps the page small.
    fn tiles(&self, canvas: &Canvas) -> Result<()> {
        for row in 0..self.shown {
            let mut left = -0.5;
            for run in self.angles[row * self.size..][..self.shown].chunk_by(|one, other| one == other) {
                let corners = [self.at(left, row as f64 + 0.5), self.at(left + run.len() as f64, row as f64 - 0.5)];
                // The lightness goes round with the hue, so that the states also differ in grey.
                let HSLColor(hue, saturation, _) = colour(run[0]);
                canvas.draw(&Rectangle::new(corners, HSLColor(hue, saturation, 0.35 + 0.5 * hue).filled()))?;
                left += run.len() as f64;
            }
        }
        Ok(())
    }
}
