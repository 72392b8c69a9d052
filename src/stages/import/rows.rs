//! Rows of numbers in a text file, as C, Fortran, NumPy and spreadsheets write them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};

use crate::text;

/// Holds the largest lattice of vectors in one row, with every digit.
const LONGEST_LINE: usize = 16 << 20;
/// How much of a file a check reads. Every command checks, so the rest is left to the job.
const CHECKED_BYTES: u64 = 4 << 20;

const NOT_DATA: &str = "delete it, or start it with #";

/// How many numbers a file holds.
#[derive(Clone, Copy)]
pub struct Extent {
    pub columns: usize,
    pub rows: usize,
    /// False if `rows` is estimated from the start of the file.
    pub is_exact: bool,
}

impl Extent {
    /// The extent as far as the start of the file tells it. The jobs of a sweep share one reading.
    pub fn from_start(path: &Path) -> Result<Self> {
        static KNOWN: Mutex<BTreeMap<PathBuf, Extent>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().expect("no code panics while it holds the extents");
        if let Some(extent) = known.get(path) {
            return Ok(*extent);
        }
        let mut rows = Rows::open(path)?;
        let extent = loop {
            if rows.next_row()?.is_none() {
                break rows.extent();
            }
            if rows.bytes > CHECKED_BYTES {
                let whole = rows.count as f64 * path.metadata()?.len() as f64 / rows.bytes as f64;
                break Self { rows: whole as usize, is_exact: false, ..rows.extent() };
            }
        };
        known.insert(path.to_owned(), extent);
        Ok(extent)
    }
}

/// The row that sets the width of all others.
struct FirstRow {
    line: usize,
    columns: usize,
}

pub struct Rows {
    reader: Box<dyn BufRead>,
    /// The latest line, its number and its values.
    line: Vec<u8>,
    line_number: usize,
    values: Vec<f32>,
    first: Option<FirstRow>,
    /// The rows and bytes read so far.
    count: usize,
    bytes: u64,
}

impl Rows {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = Box::new(BufReader::with_capacity(1 << 16, text::decoded(File::open(path)?)));
        Ok(Self { reader, line: Vec::new(), line_number: 0, values: Vec::new(), first: None, count: 0, bytes: 0 })
    }

    /// The rows read so far.
    pub fn extent(&self) -> Extent {
        Extent { columns: self.first.as_ref().map_or(0, |first| first.columns), rows: self.count, is_exact: true }
    }

    /// The next row, past comments and blank lines. All rows are equally long, and there is at least one.
    pub fn next_row(&mut self) -> Result<Option<&[f32]>> {
        while self.read_line()? {
            let line = String::from_utf8_lossy(&self.line);
            if let Err(cell) = parse_line(&line, &mut self.values) {
                bail!("line {} {}", self.line_number, self.complaint(&line, cell));
            }
            if !self.values.is_empty() {
                self.check_row()?;
                self.count += 1;
                return Ok(Some(&self.values));
            }
        }
        ensure!(self.count > 0, "it holds no numbers");
        Ok(None)
    }

    /// Reads up to LF, CRLF or the lone CR of a Mac's spreadsheet. False at the end of the file.
    fn read_line(&mut self) -> Result<bool> {
        self.line.clear();
        self.line_number += 1;
        loop {
            let buffered = self.reader.fill_buf()?;
            if buffered.is_empty() {
                return Ok(!self.line.is_empty());
            }
            let end = buffered.iter().position(|&byte| byte == b'\n' || byte == b'\r');
            let taken = end.map_or(buffered.len(), |end| end + 1);
            self.line.extend_from_slice(&buffered[..taken]);
            self.reader.consume(taken);
            self.bytes += taken as u64;
            ensure!(self.line.len() <= LONGEST_LINE, "line {} is too long for one lattice", self.line_number);
            if end.is_some() {
                if self.line.ends_with(b"\r") && self.reader.fill_buf()?.starts_with(b"\n") {
                    self.reader.consume(1);
                }
                return Ok(true);
            }
        }
    }

    fn check_row(&mut self) -> Result<()> {
        let (line, columns) = (self.line_number, self.values.len());
        let Some(first) = &self.first else {
            let counts_up = self.values.iter().enumerate().all(|(place, &value)| value == place as f32);
            ensure!(columns < 3 || !counts_up, "line {line} numbers the columns, as pandas does; {NOT_DATA}");
            self.first = Some(FirstRow { line, columns });
            return Ok(());
        };
        if columns != first.columns {
            let advice = if self.count == 1 { format!("; if that is a heading, {NOT_DATA}") } else { String::new() };
            bail!("line {line} has {columns} values, but line {} has {}{advice}", first.line, first.columns);
        }
        Ok(())
    }

    /// What is wrong with a line whose `cell` is no number.
    fn complaint(&self, line: &str, cell: &str) -> String {
        let quoted = |words: &str| text::printable(&words[..words.floor_char_boundary(60)]);
        if let Some(word) = with_decimal_comma(line) {
            format!("has a decimal comma in `{}`; save the file with decimal points", quoted(word))
        } else if cell.is_empty() {
            "has an empty cell".to_owned()
        } else if self.first.is_none() && !cells(line).any(|cell| number(cell).is_some()) {
            format!("is not a row of numbers: `{}`; {NOT_DATA}", quoted(line.trim()))
        } else if self.first.is_none() {
            format!("holds `{}`, which is not a finite number; if it is a heading, {NOT_DATA}", quoted(cell))
        } else {
            format!("holds `{}`, which is not a finite number", quoted(cell))
        }
    }
}

/// Puts the numbers of `line` into `values`, or fails with the first cell that is none.
fn parse_line<'a>(line: &'a str, values: &mut Vec<f32>) -> Result<(), &'a str> {
    values.clear();
    for cell in cells(line) {
        values.push(number(cell).ok_or(cell)?);
    }
    Ok(())
}

/// The cells of a line. It has one kind of separator, so a decimal comma never passes for one.
fn cells(line: &str) -> Box<dyn Iterator<Item = &str> + '_> {
    let data = without_comment(line).trim_matches(|letter: char| letter.is_whitespace() || ",;".contains(letter));
    match [';', ','].into_iter().find(|&separator| data.contains(separator)) {
        Some(separator) => Box::new(data.split(separator).map(|cell| unquoted(cell.trim()))),
        None => Box::new(data.split_whitespace().map(unquoted)),
    }
}

/// `line` up to its comment. A spreadsheet's `#DIV/0!` or `#N/A`, and the `1.#INF` of C on Windows, start none.
fn without_comment(line: &str) -> &str {
    let Some((data, rest)) = line.split_once('#') else { return line };
    let word = rest.split([' ', '\t', ',', ';', '\r', '\n']).next().unwrap_or_default();
    let is_failed_cell = word.starts_with(|letter: char| letter.is_ascii_uppercase())
        && (word.ends_with(['!', '?']) || ["N/A", "NV"].contains(&word) || data.ends_with('.'));
    if is_failed_cell { line } else { data }
}

/// Only a pair of quotes goes, so that the halves of `"0,5"` are no numbers.
fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

/// Rounds through float64, so that text gives the same angles as the array that it was written from.
fn number(cell: &str) -> Option<f32> {
    // Fortran writes the exponent of a double with D.
    let value: f64 = cell.parse().or_else(|_| cell.replace(['D', 'd'], "e").parse()).ok()?;
    Some(value as f32).filter(|value| value.is_finite())
}

/// The first number of `line` that is written like `0,5`.
fn with_decimal_comma(line: &str) -> Option<&str> {
    let mut words = line.split(|letter: char| letter.is_whitespace() || ";\"".contains(letter));
    words.find(|word| word.trim_matches(',').contains(',') && number(&word.replace(',', ".")).is_some())
}
