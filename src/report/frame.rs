//! One job's table, held by columns, so that a million rows take no more memory than their file does on disk.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};
use indexmap::{IndexMap, IndexSet};

use crate::formats::{Cell, Table};
use crate::stage::Summary;

#[derive(Default)]
pub struct Values {
    /// NaN where a cell is text or unknown.
    pub numbers: Vec<f64>,
    /// For each row that has text, its place among `words`.
    texts: HashMap<usize, usize>,
    words: IndexSet<String>,
}

impl Values {
    fn push(&mut self, cell: Cell) {
        let number = cell.number();
        if let Cell::Text(text) = cell {
            self.texts.insert(self.numbers.len(), self.words.insert_full(text).0);
        }
        self.numbers.push(number);
    }

    pub fn has_text(&self) -> bool {
        !self.texts.is_empty()
    }

    pub fn cell(&self, row: usize) -> Cell {
        self.texts.get(&row).map_or(Cell::Number(self.numbers[row]), |&word| Cell::Text(self.words[word].clone()))
    }

    /// Numbers that were worked out in two ways may differ in their last digits.
    pub fn is(&self, row: usize, wanted: &Cell) -> bool {
        match wanted {
            Cell::Number(number) => (self.numbers[row] - number).abs() <= 1e-9 * number.abs(),
            Cell::Text(text) => self.texts.get(&row).is_some_and(|&word| self.words[word] == *text),
        }
    }
}

pub struct Frame {
    pub columns: IndexMap<String, Values>,
    pub rows: usize,
}

impl Frame {
    pub fn read(path: &Path) -> Result<Self> {
        let file = Table::open(path)?;
        if let Some(row) = file.short_row {
            bail!("row {row} has fewer cells than the header");
        }
        let mut frame =
            Self { columns: file.columns.iter().map(|name| (name.clone(), Values::default())).collect(), rows: 0 };
        file.for_each_row(|cells| {
            frame.columns.values_mut().zip(cells).for_each(|(values, cell)| values.push(Cell::parse(cell)));
            frame.rows += 1;
            Ok(())
        })?;
        Ok(frame)
    }

    /// A summary as a table of one row.
    pub fn of_summary(summary: &Summary) -> Self {
        let mut frame = Self { columns: IndexMap::new(), rows: 1 };
        summary.iter().for_each(|(name, &value)| frame.fill(name, &Cell::Number(value)));
        frame
    }

    /// Gives every row this cell in the column `name`.
    pub fn fill(&mut self, name: &str, cell: &Cell) {
        let mut values = Values::default();
        (0..self.rows).for_each(|_| values.push(cell.clone()));
        self.columns.insert(name.to_owned(), values);
    }

    pub fn column(&self, name: &str) -> Option<&Values> {
        self.columns.get(name)
    }
}
