//! One job's table, held by columns, so that a million rows take no more memory than their file does on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use indexmap::{IndexMap, IndexSet};

use crate::formats::{Cell, Table};
use crate::stage::Summary;

#[derive(Default)]
pub struct Values {
    /// NaN where a cell is text or unknown.
    pub numbers: Vec<f64>,
    /// For each row up to the last that has text, its place among `words`.
    texts: Vec<Option<u32>>,
    words: IndexSet<String>,
}

impl Values {
    fn push(&mut self, cell: Cell) {
        let number = cell.number();
        if let Cell::Text(text) = cell {
            self.texts.resize(self.numbers.len(), None);
            self.texts.push(Some(self.words.insert_full(text).0 as u32));
        }
        self.numbers.push(number);
    }

    fn all(cell: &Cell, rows: usize) -> Self {
        let numbers = vec![cell.number(); rows];
        match cell {
            Cell::Number(_) => Self { numbers, ..Self::default() },
            Cell::Text(word) => Self { numbers, texts: vec![Some(0); rows], words: [word.clone()].into() },
        }
    }

    pub fn word(&self, row: usize) -> Option<&String> {
        Some(&self.words[(*self.texts.get(row)?)? as usize])
    }

    pub fn has_text(&self) -> bool {
        !self.texts.is_empty()
    }

    pub fn cell(&self, row: usize) -> Cell {
        self.word(row).cloned().map_or(Cell::Number(self.numbers[row]), Cell::Text)
    }

    /// Numbers that were worked out in two ways may differ in their last digits.
    pub fn is(&self, row: usize, wanted: &Cell) -> bool {
        match wanted {
            Cell::Number(number) => (self.numbers[row] - number).abs() <= 1e-9 * number.abs(),
            Cell::Text(text) => self.word(row) == Some(text),
        }
    }
}

/// A copy shares its columns.
#[derive(Clone)]
pub struct Frame {
    pub columns: IndexMap<String, Rc<Values>>,
    pub rows: usize,
}

impl Frame {
    fn read(path: &Path) -> Result<Self> {
        let file = Table::open(path)?;
        if let Some(row) = file.short_row {
            bail!("row {row} has fewer cells than the header");
        }
        let (mut columns, mut rows) = (file.columns.iter().map(|_| Values::default()).collect::<Vec<_>>(), 0);
        file.for_each_row(|cells| {
            columns.iter_mut().zip(cells).for_each(|(values, cell)| values.push(Cell::parse(cell)));
            rows += 1;
            Ok(())
        })?;
        Ok(Self { columns: file.columns.into_iter().zip(columns.into_iter().map(Rc::new)).collect(), rows })
    }

    /// A summary as a table of one row.
    pub fn of_summary(summary: &Summary) -> Self {
        let mut frame = Self { columns: IndexMap::new(), rows: 1 };
        summary.iter().for_each(|(name, &value)| frame.fill(name, &Cell::Number(value)));
        frame
    }

    /// Gives every row this cell in the column `name`.
    pub fn fill(&mut self, name: &str, cell: &Cell) {
        self.columns.insert(name.to_owned(), Rc::new(Values::all(cell, self.rows)));
    }

    pub fn column(&self, name: &str) -> Option<&Values> {
        self.columns.get(name).map(Rc::as_ref)
    }
}

/// The tables that have been read, since each declared column and panel would otherwise parse its files again.
#[derive(Default)]
pub struct Frames {
    kept: HashMap<PathBuf, Frame>,
    cells: usize,
}

impl Frames {
    /// About 130 MB. Once that is full, further tables are not kept: every column goes through the jobs in the same
    /// order, so making room would drop each table before its next use.
    const MOST_CELLS: usize = 16_000_000;

    pub fn read(&mut self, path: &Path) -> Result<Frame> {
        if let Some(frame) = self.kept.get(path) {
            return Ok(frame.clone());
        }
        let frame = Frame::read(path)?;
        let cells = self.cells + frame.rows * frame.columns.len();
        if cells <= Self::MOST_CELLS {
            self.cells = cells;
            self.kept.insert(path.to_owned(), frame.clone());
        }
        Ok(frame)
    }
}
