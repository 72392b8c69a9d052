//! Tables of named columns, as CSV.

mod file;

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use file::TableFile;

/// A number, which is NaN when it is unknown, or a piece of text.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// What reads as a number.
    Number(f64),
    /// All else.
    Text(String),
}

impl Cell {
    pub(crate) fn parse(text: &str) -> Self {
        match text.trim() {
            "" => Self::Number(f64::NAN),
            trimmed => trimmed.parse().map_or_else(|_| Self::Text(text.to_owned()), Self::Number),
        }
    }

    /// The number, or NaN for text.
    pub fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(_) => f64::NAN,
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

/// One row under construction, each cell with its column's name.
#[derive(Clone, Default)]
pub struct Row(Vec<(String, Cell)>);

impl Row {
    /// Adds a number.
    pub fn number(mut self, column: impl Into<String>, value: f64) -> Self {
        self.0.push((column.into(), Cell::Number(value)));
        self
    }

    /// Adds a whole number.
    pub fn count(self, column: &str, value: usize) -> Self {
        self.number(column, value as f64)
    }

    /// A value, and its error in the column `<column>_error`.
    pub fn with_error(self, column: &str, value: f64, error: f64) -> Self {
        self.number(column, value).number(format!("{column}_error"), error)
    }

    /// Adds text.
    pub fn text(mut self, column: &str, value: &str) -> Self {
        self.0.push((column.to_owned(), Cell::Text(value.to_owned())));
        self
    }
}

/// Rows that share their columns.
#[derive(Clone, Default)]
pub struct Table {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// A cell for each column in each row.
    pub rows: Vec<Vec<Cell>>,
}

impl FromIterator<Row> for Table {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut table = Self::default();
        for row in rows {
            let (columns, cells) = row.0.into_iter().unzip();
            table.columns = columns;
            table.rows.push(cells);
        }
        table
    }
}

impl Table {
    /// Reads a CSV file, or what `numpy.savetxt` writes. Every column is kept, under a name of its own.
    pub fn read(path: &Path) -> Result<Self> {
        let (file, mut rows) = (Self::open(path)?, Vec::new());
        if let Some(row) = file.short_row {
            bail!("row {row} has fewer cells than the header");
        }
        file.for_each_row(|cells| {
            rows.push(cells.iter().map(|cell| Cell::parse(cell)).collect());
            Ok(())
        })?;
        Ok(Self { columns: file.columns, rows })
    }

    /// Like [`Self::read`], but leaves the rows on disk.
    pub(crate) fn open(path: &Path) -> Result<TableFile> {
        TableFile::open(path)
    }

    /// Writes CSV, with numbers in full precision.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut writer = csv::Writer::from_path(path)?;
        writer.write_record(&self.columns)?;
        for row in &self.rows {
            writer.write_record(row.iter().map(Cell::to_string))?;
        }
        Ok(writer.flush()?)
    }

    /// The cells of one column.
    pub fn cells(&self, column: &str) -> Result<impl Iterator<Item = &Cell>> {
        let index = self
            .columns
            .iter()
            .position(|name| name == column)
            .with_context(|| format!("the table has no column `{column}`"))?;
        Ok(self.rows.iter().map(move |row| &row[index]))
    }

    /// One column as numbers, with NaN for text.
    pub fn numbers(&self, column: &str) -> Result<Vec<f64>> {
        Ok(self.cells(column)?.map(Cell::number).collect())
    }

    /// The rows whose cell in `column` passes `keep`.
    pub fn filtered(&self, column: &str, keep: impl Fn(&Cell) -> bool) -> Result<Self> {
        let rows = self.cells(column)?.zip(&self.rows).filter(|(cell, _)| keep(cell)).map(|(_, row)| row.clone());
        Ok(Self { columns: self.columns.clone(), rows: rows.collect() })
    }
}
