//! A table on disk as any program may have written it: its separator, its header if it has one, and its rows.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use csv::ByteRecord;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::text;

/// Stands for any run of spaces.
const SPACES: u8 = b' ';

pub(crate) struct TableFile {
    /// A distinct name for each cell of the longest row.
    pub columns: Vec<String>,
    /// The number of the first row that ends before the named columns do, as one of a file that was cut off would.
    pub short_row: Option<usize>,
    path: PathBuf,
    separator: u8,
    /// The comments and blank lines above the first record.
    lines_above: usize,
    /// Whether the first record names the columns.
    has_header: bool,
}

impl TableFile {
    pub fn open(path: &Path) -> Result<Self> {
        let start = Start::read(path)?;
        let separator = start.separator();
        let mut file = Self {
            columns: Vec::new(),
            short_row: None,
            path: path.to_owned(),
            separator,
            lines_above: start.lines_above,
            has_header: false,
        };
        let mut record = ByteRecord::new();
        file.records()?.read_byte_record(&mut record)?;
        let first = file.cells(&record);
        let names = match start.names_in_comment(&first) {
            Some(names) => names,
            None if are_numbers(&first) => Vec::new(),
            None => {
                file.has_header = true;
                first.iter().map(|name| name.trim().to_owned()).collect()
            }
        };
        let named = filled_length(&names);
        let (mut width, mut rows, mut short_row) = (named, 0, None);
        file.for_each_record(|cells| {
            width = width.max(filled_length(&cells));
            rows += 1;
            short_row = short_row.or((cells.len() < named).then_some(rows));
            Ok(())
        })?;
        file.columns = distinct_names(&names, width);
        file.short_row = short_row;
        Ok(file)
    }

    /// Hands over each row, with a cell for each column.
    pub fn for_each_row(&self, mut take: impl FnMut(&[Cow<str>]) -> Result<()>) -> Result<()> {
        self.for_each_record(|mut cells| {
            cells.resize(self.columns.len(), Cow::Borrowed(""));
            take(&cells)
        })
    }

    fn for_each_record(&self, mut take: impl FnMut(Vec<Cow<str>>) -> Result<()>) -> Result<()> {
        let (mut records, mut record) = (self.records()?, ByteRecord::new());
        if self.has_header {
            records.read_byte_record(&mut record)?;
        }
        while records.read_byte_record(&mut record)? {
            let cells = self.cells(&record);
            if !self.is_remark(&cells) {
                take(cells)?;
            }
        }
        Ok(())
    }

    /// Whether a record is blank or a comment. `#ff0000` is a cell, and so is the start of `# of vortices,3`.
    fn is_remark(&self, cells: &[Cow<str>]) -> bool {
        match cells {
            [] => true,
            [first, ..] if self.separator == SPACES => first == "#",
            [first, rest @ ..] => first.starts_with("# ") && !rest.iter().any(|cell| is_number(cell)),
        }
    }

    fn records(&self) -> Result<csv::Reader<impl BufRead + use<>>> {
        let mut reader = lines_of(&self.path)?;
        for _ in 0..self.lines_above {
            reader.skip_until(b'\n')?;
        }
        Ok(csv::ReaderBuilder::new().delimiter(self.separator).has_headers(false).flexible(true).from_reader(reader))
    }

    fn cells<'a>(&self, record: &'a ByteRecord) -> Vec<Cow<'a, str>> {
        let cells = record.iter().filter(|cell| self.separator != SPACES || !cell.is_empty());
        cells.map(String::from_utf8_lossy).collect()
    }
}

fn lines_of(path: &Path) -> Result<impl BufRead + use<>> {
    Ok(BufReader::new(text::decoded(File::open(path)?)))
}

/// The first lines of a file, which tell how to read the rest.
#[derive(Default)]
struct Start {
    lines_above: usize,
    /// The last comment above the first record, without its `#`.
    comment: String,
    /// The first two lines that are neither blank nor comments.
    lines: Vec<String>,
}

impl Start {
    fn read(path: &Path) -> Result<Self> {
        let mut start = Self::default();
        for line in lines_of(path)?.split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            if !line.starts_with('#') && !line.trim().is_empty() {
                start.lines.push(line);
            } else if start.lines.is_empty() {
                start.lines_above += 1;
                if let Some(comment) = line.strip_prefix('#') {
                    start.comment = comment.trim().to_owned();
                }
            }
            if start.lines.len() == 2 {
                break;
            }
        }
        Ok(start)
    }

    fn separator(&self) -> u8 {
        let (Some(first), Some(last)) = (self.lines.first(), self.lines.last()) else { return b',' };
        // Spaces only separate numbers: a single column may have a name or cells of several words.
        let words = last.split_whitespace().collect_vec();
        let otherwise = if words.len() > 1 && are_numbers(&words) { SPACES } else { b',' };
        separator_in(first).unwrap_or(otherwise)
    }

    /// The header that `numpy.savetxt` writes as a comment: one name for each cell of a row that has numbers.
    fn names_in_comment(&self, first_row: &[Cow<str>]) -> Option<Vec<String>> {
        let names: Vec<String> = match separator_in(&self.comment) {
            Some(separator) => self.comment.split(char::from(separator)).map(|name| name.trim().to_owned()).collect(),
            None => self.comment.split_whitespace().map(str::to_owned).collect(),
        };
        let is_data = first_row.iter().any(|cell| is_number(cell));
        (is_data && filled_length(&names) == filled_length(first_row)).then_some(names)
    }
}

fn separator_in(line: &str) -> Option<u8> {
    b",\t;".iter().copied().find(|separator| line.as_bytes().contains(separator))
}

fn is_number(cell: &str) -> bool {
    cell.trim().parse::<f64>().is_ok()
}

fn are_numbers(cells: &[impl AsRef<str>]) -> bool {
    cells[..filled_length(cells)].iter().all(|cell| is_number(cell.as_ref()))
}

/// The number of cells, less the empty ones that a trailing separator leaves.
fn filled_length(cells: &[impl AsRef<str>]) -> usize {
    cells.iter().rposition(|cell| !cell.as_ref().trim().is_empty()).map_or(0, |last| last + 1)
}

/// `width` names: a second `y` becomes `y_2`, and a third column without a name `column_3`.
fn distinct_names(given: &[String], width: usize) -> Vec<String> {
    let mut names = IndexSet::new();
    for place in 0..width {
        let own = given.get(place).filter(|name| !name.is_empty());
        let wanted = own.cloned().unwrap_or_else(|| format!("column_{}", place + 1));
        let (mut name, mut number) = (wanted.clone(), 1);
        // A name that is made up must not take that of a later column.
        while names.contains(&name) || (own != Some(&name) && given.contains(&name)) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        names.insert(name);
    }
    names.into_iter().collect()
}
