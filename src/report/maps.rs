//! A stage's scores over two numeric axes, such as λ by γ.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::plotting::heat_map::{self, HeatMap, Side, Tile};
use super::section::{MOST_FIGURES, Section};
use super::study::Study;
use super::tables::{Entry, Shown};
use crate::figures::Better;
use crate::text;

/// Enough for two scores and their companions.
const MOST_MAPS: usize = 4;
/// More would be too small to see.
const MOST_TILES: usize = 2500;

/// A figure for each stage that has two numeric axes, and each combination of its others.
pub fn section(study: &Study) -> Result<Section> {
    let caption = "A score is brighter where it is better. All maps of one number share their colours.";
    let mut section = Section::new("Over two axes", caption);
    for entries in study.comparison.entries.iter().collect_vec().chunk_by(|a, b| a.case.stage == b.case.stage) {
        let sides = entries[0].case.axes.keys().filter_map(|axis| numeric_side(study, entries, axis));
        if let Some(sides) = sides.take(2).collect_array() {
            add_maps(study, entries, &sides, &mut section)?;
        }
    }
    Ok(section)
}

fn numeric_side(study: &Study, entries: &[&Entry], axis: &str) -> Option<Side> {
    let labels = entries.iter().map(|entry| entry.case.axes[axis].clone()).unique();
    let labels = labels.sorted_by(|a, b| text::compare_labels(a, b)).collect_vec();
    let is_numeric = labels.len() > 1 && labels.iter().all(|label| text::number(label).is_some());
    is_numeric.then(|| Side { name: axis.to_owned(), title: study.names.quantity(axis), labels })
}

fn add_maps(study: &Study, entries: &[&Entry], [across, up]: &[Side; 2], section: &mut Section) -> Result<()> {
    if across.labels.len() * up.labels.len() > MOST_TILES {
        section.notes.push(format!("{} is not drawn: it has more than {MOST_TILES} cells.", entries[0].case.stage));
        return Ok(());
    }
    let board = study.scoreboard(entries, Shown::Headlines(None));
    let mut slices = IndexMap::<_, Vec<_>>::new();
    for line in &board.lines {
        slices.entry((line.case.clone().without(&[&across.name, &up.name]), &line.zone)).or_default().push(line);
    }
    let places = [across, up].map(|side| side.labels.iter().collect::<IndexSet<_>>());
    for (place, ((case, zone), lines)) in slices.iter().enumerate() {
        if place == MOST_FIGURES {
            section.note_left_out(slices.values().skip(place).map(Vec::len).sum());
            break;
        }
        let mut maps = Vec::new();
        for (place, (column, precision)) in board.columns.iter().zip(board.precisions()).enumerate().take(MOST_MAPS) {
            // One scale for all slices, so that their colours compare.
            let Some((low, high)) = board.lines.iter().filter_map(|line| line.value(place)).minmax().into_option()
            else {
                continue;
            };
            let mut tiles = Vec::new();
            for line in lines {
                let along = |side: usize, name: &str| places[side].get_index_of(&line.case.axes[name]).unwrap_or(0);
                let (column, row) = (along(0, &across.name), along(1, &up.name));
                tiles.extend(line.scores[place].as_ref().map(|score| Tile { column, row, estimate: score.estimate }));
            }
            let ends = if column.better == Some(Better::Lower) { [high, low] } else { [low, high] };
            maps.push(HeatMap { name: column.name.clone(), title: column.title(), tiles, ends, precision });
        }
        // The zone names the figure as a label would.
        let mut case = case.clone();
        case.axes.extend(zone.iter().map(|zone| (String::new(), zone.clone())));
        section.add_figure_of("heatmap", &[&case], &study.names, heat_map::figure(&maps, across, up)?);
    }
    Ok(())
}
