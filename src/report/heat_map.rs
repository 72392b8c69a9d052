//! A summary's value over two numeric axes, such as λ by γ.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Figure;
use super::cases::MOST_FIGURES;
use super::chart::{AXES_HEIGHT, LETTERS, WIDTH, fitted, lettering, svg};
use super::comparison::{Comparison, Entry, show};
use super::overview::Overview;
use crate::stage::{Axes, job_name};
use crate::stats::Estimate;
use crate::text;

/// With more cells along a side, their numbers no longer fit.
const MOST_LABELLED: usize = 7;

/// Enough for two scores and their companions.
const MOST_MAPS: usize = 4;

fn labels<'a>(entries: &[&'a Entry], axis: &str) -> Vec<&'a str> {
    entries
        .iter()
        .map(|entry| entry.axes[axis].as_str())
        .unique()
        .sorted_by(|a, b| text::compare_labels(a, b))
        .collect()
}

/// A figure for each stage that has two numeric axes, and each combination of its others.
pub fn heat_maps(comparison: &Comparison, overview: &Overview) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for entries in comparison.entries.iter().collect_vec().chunk_by(|a, b| a.stage == b.stage) {
        let is_numeric = |axis: &&String| {
            Some(labels(entries, axis))
                .is_some_and(|labels| labels.len() > 1 && labels.iter().all(|label| text::number(label).is_some()))
        };
        let Some((across, up)) = entries[0].axes.keys().filter(is_numeric).next_tuple() else { continue };
        // Of the numbers that a kind describes, only scores are worth a map.
        let results = overview.results_of(&entries[0].stage);
        let has_scores = results.summary.iter().any(|column| column.better.is_some());
        let is_mapped =
            |name: &str| !has_scores || results.summary_column(name).is_some_and(|(_, column)| column.better.is_some());
        let mut slices = IndexMap::<String, Vec<&Entry>>::new();
        for &entry in entries {
            let others: Axes =
                entry.axes.clone().into_iter().filter(|(axis, _)| axis != across && axis != up).collect();
            slices.entry(job_name(&entry.stage, &others)).or_default().push(entry);
        }
        for (title, slice) in slices.into_iter().take(MOST_FIGURES) {
            let panel = |column: &String| {
                // One scale for all slices, so that their colours compare.
                let range = entries
                    .iter()
                    .filter_map(|entry| entry.values.get(column))
                    .map(|one| one.value)
                    .minmax()
                    .into_option();
                Ok((column.clone(), draw(&slice, [across, up], column, range.unwrap_or_default(), &title)?))
            };
            let scores = slice[0].values.keys().filter(|column| is_mapped(column));
            let panels = scores.take(MOST_MAPS).map(panel).collect::<Result<_>>()?;
            figures.push(Figure { title, panels });
        }
    }
    Ok(figures)
}

fn draw(
    entries: &[&Entry],
    [across, up]: [&String; 2],
    column: &str,
    (low, high): (f64, f64),
    title: &str,
) -> Result<String> {
    let (columns, rows) = (labels(entries, across), labels(entries, up));
    let (left, top, right, bottom) = (200, 130, WIDTH as i32 - 45, AXES_HEIGHT as i32 - 125);
    let x_at = |halves: usize| left + (right - left) * halves as i32 / (2 * columns.len()) as i32;
    let y_at = |halves: usize| bottom - (bottom - top) * halves as i32 / (2 * rows.len()) as i32;
    let (centred, middle) = (lettering(LETTERS, HPos::Center), (left + right) / 2);
    let number = |value| show(&Estimate { value, ..Estimate::UNKNOWN }, low.abs().max(high.abs()));
    svg((WIDTH, AXES_HEIGHT), |canvas| {
        canvas.draw_text(&fitted(title, 48), &centred, (middle, 36))?;
        canvas.draw_text(
            &format!("{}, {} to {}", fitted(column, 32), number(low), number(high)),
            &centred,
            (middle, 92),
        )?;
        canvas.draw_text(&fitted(across, 40), &centred, (middle, bottom + 95))?;
        canvas.draw_text(&fitted(up, 30), &centred.transform(FontTransform::Rotate270), (36, (top + bottom) / 2))?;
        for (place, label) in columns.iter().enumerate().step_by(columns.len().div_ceil(MOST_LABELLED)) {
            canvas.draw_text(&fitted(label, 7), &centred, (x_at(2 * place + 1), bottom + 35))?;
        }
        for (place, label) in rows.iter().enumerate().step_by(rows.len().div_ceil(MOST_LABELLED)) {
            canvas.draw_text(&fitted(label, 7), &lettering(LETTERS, HPos::Right), (left - 15, y_at(2 * place + 1)))?;
        }
        for entry in entries {
            let place = |labels: &[&str], axis: &String| {
                labels.binary_search_by(|label| text::compare_labels(label, &entry.axes[axis])).unwrap_or(0)
            };
            let (x, y, Some(estimate)) = (2 * place(&columns, across), 2 * place(&rows, up), entry.values.get(column))
            else {
                continue;
            };
            let level = if high > low { (estimate.value - low) / (high - low) } else { 0.5 };
            canvas.draw(&Rectangle::new(
                [(x_at(x), y_at(y + 2)), (x_at(x + 2), y_at(y))],
                ViridisRGB.get_color(level).filled(),
            ))?;
            if columns.len().max(rows.len()) <= MOST_LABELLED {
                let caption =
                    if columns.len() <= 4 { show(estimate, low.abs().max(high.abs())) } else { number(estimate.value) };
                let ink = lettering(LETTERS - 6, HPos::Center).color(if level > 0.55 { &BLACK } else { &WHITE });
                canvas.draw_text(&caption, &ink, (x_at(x + 1), y_at(y + 1)))?;
            }
        }
        Ok(())
    })
}
