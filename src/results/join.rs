//! One table from those of a stage's jobs.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::formats::Table;
use crate::report::spreadsheet_text;
use crate::stage::Axes;

/// One job's share of a joined table.
pub struct Piece<'a> {
    pub axes: &'a Axes,
    pub path: PathBuf,
}

#[derive(Clone, Copy)]
pub enum Cells {
    SafeForSpreadsheets,
    Verbatim,
}

impl Cells {
    fn written(self, cell: &str) -> String {
        match self {
            // A number loses its padding, with which ` -1.5` would be taken for a formula.
            _ if cell.trim().parse::<f64>().is_ok() => cell.trim().to_owned(),
            Self::SafeForSpreadsheets => spreadsheet_text(cell),
            Self::Verbatim => cell.to_owned(),
        }
    }
}

/// Writes CSV with a column for each axis, and the union of the pieces' own columns.
pub fn join_tables(pieces: &[Piece], cells: Cells, to: impl Write) -> Result<()> {
    let tables: Vec<_> = pieces.iter().map(|piece| Table::open(&piece.path)).try_collect()?;
    let columns: IndexSet<&String> = tables.iter().flat_map(|table| &table.columns).collect();
    let axes = pieces.first().into_iter().flat_map(|piece| piece.axes.keys());
    let axis_column = |axis: &String| if columns.contains(axis) { format!("axis_{axis}") } else { axis.clone() };
    let header = axes.map(axis_column).chain(columns.iter().copied().cloned());

    let mut writer = csv::Writer::from_writer(to);
    writer.write_record(header.map(|name| cells.written(&name)))?;
    for (piece, table) in pieces.iter().zip(&tables) {
        let labels = piece.axes.values().map(|label| cells.written(label)).collect_vec();
        let own: IndexSet<&String> = table.columns.iter().collect();
        let places = columns.iter().map(|column| own.get_index_of(column)).collect_vec();
        table.for_each_row(|row| {
            let values = places.iter().map(|place| place.map(|place| cells.written(&row[place])).unwrap_or_default());
            Ok(writer.write_record(labels.iter().cloned().chain(values))?)
        })?;
    }
    Ok(writer.flush()?)
}
