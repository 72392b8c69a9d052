//! Configurations as arrows, with marks between them.

use std::f64::consts::TAU;

use anyhow::Result;
use itertools::{Itertools, iproduct};
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Figure;
use super::cases::{Case, a_few};
use super::chart::{LETTERS, WIDTH, lettering, svg};
use crate::formats::Configurations;

/// Of a larger lattice only a corner of this side is drawn.
const MOST_SHOWN: usize = 24;

/// How the physics wants configurations drawn.
pub struct Picturing<'a> {
    pub caption: &'a str,
    /// From a configuration and its side: the sign of the mark on the plaquette after each site, or zero for none.
    pub marks: &'a dyn Fn(&[f32], usize) -> Vec<i8>,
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
        let marks = (picturing.marks)(&angles, data.size());
        Ok((format!("{temperature:.3}"), draw(&angles, &marks, data.size(), temperature)?))
    };
    Ok(Figure { title: case.name(), panels: a_few(&rising, 3).into_iter().map(panel).collect::<Result<_>>()? })
}

fn draw(angles: &[f32], marks: &[i8], size: usize, temperature: f64) -> Result<String> {
    let shown = size.min(MOST_SHOWN);
    let cell = f64::from(WIDTH - 40) / (shown as f64 + 0.5);
    // Rows run upward, so that a winding of +1 turns anticlockwise on the page too.
    let at = |column: f64, row: f64| {
        ((20.0 + (column + 0.5) * cell) as i32, (f64::from(WIDTH) + 50.0 - (row + 0.5) * cell) as i32)
    };
    svg((WIDTH, WIDTH + 70), |canvas| {
        let part = if shown < size { format!(", {shown} × {shown} of L = {size}") } else { String::new() };
        canvas.draw_text(
            &format!("T = {temperature:.3}{part}"),
            &lettering(LETTERS + 6, HPos::Center),
            (WIDTH as i32 / 2, 36),
        )?;
        for (row, column) in iproduct!(0..shown, 0..shown) {
            let angle = f64::from(angles[row * size + column]);
            let (sin, cos) = angle.sin_cos();
            let corner = |(along, aside): (f64, f64)| {
                at(column as f64 + along * cos - aside * sin, row as f64 + along * sin + aside * cos)
            };
            let arrow =
                [(0.42, 0.0), (0.08, 0.2), (0.08, 0.06), (-0.42, 0.06), (-0.42, -0.06), (0.08, -0.06), (0.08, -0.2)]
                    .map(corner);
            canvas.draw(&Polygon::new(arrow, HSLColor((angle / TAU).rem_euclid(1.0), 0.55, 0.45)))?;
        }
        for (row, column) in iproduct!(0..shown, 0..shown).filter(|(row, column)| marks[row * size + column] != 0) {
            let (centre, radius) = (at(column as f64 + 0.5, row as f64 + 0.5), (0.2 * cell).max(11.0) as i32);
            canvas.draw(&Circle::new(
                centre,
                radius,
                if marks[row * size + column] > 0 { BLACK } else { WHITE }.filled(),
            ))?;
            canvas.draw(&Circle::new(centre, radius, BLACK.stroke_width(4)))?;
        }
        Ok(())
    })
}
