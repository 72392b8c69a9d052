//! Tables as text for a terminal, a spreadsheet or a script. Labels stay text in each.

use anyhow::Result;
use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use serde_json::{Value, json};

use super::comparison::{Comparison, Descriptions, Entry, axes_of, columns_of};
use super::latex::latex;
use super::precision::Precision;
use super::scoreboard::{Scoreboard, Shown};
use super::sheet::{Naming, Number, Sheet};
use crate::report::names::Names;
use crate::stats::Estimate;
use crate::text;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    Markdown,
    Latex,
}

impl Comparison {
    /// CSV and JSON, which programs read, have every column whatever is `shown`, and the jobs' keys.
    pub fn render(&self, format: Format, shown: Shown, descriptions: &Descriptions) -> Result<String> {
        let write: fn(&Sheet) -> String = match format {
            Format::Table => terminal,
            Format::Markdown => markdown,
            Format::Latex => latex,
            Format::Csv => return self.csv(),
            Format::Json => {
                return Ok(serde_json::to_string_pretty(&self.entries.iter().map(json_row).collect_vec())? + "\n");
            }
        };
        let mut tables = Vec::new();
        for block in self.blocks() {
            let board = Scoreboard::of_summaries(&block, descriptions.of(&block[0].kind), shown);
            if !board.lines.is_empty() {
                tables.push(write(&Sheet::of(&board, &Names::default(), true)));
            }
        }
        if let Shown::Headlines(also) = shown
            && tables.is_empty()
        {
            return self.render(format, Shown::Something(also), descriptions);
        }
        Ok(tables.join("\n"))
    }

    pub fn csv(&self) -> Result<String> {
        let (axes, columns) = (axes_of(&self.entries), columns_of(&self.entries));
        let mut header = ["stage"].iter().chain(&axes).chain(&["n"]).map(|name| name.to_string()).collect_vec();
        header.extend(columns.iter().flat_map(|column| [column.to_string(), format!("{column}_stderr")]));
        let has_keys = self.entries.iter().any(|entry| !entry.keys.is_empty());
        if has_keys {
            header.push(if header.iter().any(|name| name == "keys") { "job_keys" } else { "keys" }.to_owned());
        }
        let mut records = vec![header];
        for entry in &self.entries {
            let mut cells = vec![entry.case.stage.clone()];
            cells.extend(axes.iter().map(|axis| entry.case.axes.get(*axis).cloned().unwrap_or_default()));
            cells.push(entry.n.to_string());
            for column in &columns {
                cells.extend(Precision::in_full(entry.values.get(*column).unwrap_or(&Estimate::UNKNOWN)));
            }
            cells.extend(has_keys.then(|| entry.keys.join(" ")));
            records.push(cells);
        }
        csv_text(records)
    }
}

impl Scoreboard {
    /// Its measured numbers in full, each with its error and, if it has one, its ceiling.
    pub fn csv(&self, names: &Names) -> Result<String> {
        let naming = Naming::of(self, false);
        let mut header = naming.header(names);
        for column in &self.columns {
            let title = column.short_title();
            header.extend([title.clone(), format!("{title} error")]);
            header.extend(column.ceiling.as_ref().map(|_| format!("{title} ceiling")));
        }
        let mut records = vec![header];
        for line in self.rivals().iter().flat_map(|rivals| &rivals.lines) {
            let mut cells = naming.labels(line, names);
            for (column, score) in self.columns.iter().zip(&line.scores) {
                cells.extend(Precision::in_full(score.as_ref().map_or(&Estimate::UNKNOWN, |score| &score.estimate)));
                let ceiling = score.as_ref().and_then(|score| score.ceiling).map(|ceiling| ceiling.to_string());
                cells.extend(column.ceiling.as_ref().map(|_| ceiling.unwrap_or_default()));
            }
            records.push(cells);
        }
        csv_text(records)
    }
}

/// CSV that a spreadsheet opens without running any of it.
pub fn csv_text(records: Vec<Vec<String>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in records {
        writer.write_record(record.iter().map(|cell| spreadsheet_text(cell)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Text that a spreadsheet will not run as a formula.
pub fn spreadsheet_text(cell: &str) -> String {
    let is_formula =
        cell.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}

fn json_row(entry: &Entry) -> Value {
    let mut row = json!({"stage": entry.case.stage, "axes": entry.case.axes, "n": entry.n, "keys": entry.keys});
    for (name, estimate) in &entry.values {
        let name = if row.get(name).is_some() { format!("summary_{name}") } else { name.clone() };
        row[&name] = json!(estimate.value);
        row[format!("{name}_stderr")] = json!(estimate.error);
    }
    row
}

/// Where a terminal is too narrow, headings break into lines, and columns that still do not fit go to a further table.
fn terminal(sheet: &Sheet) -> String {
    const PADDING: usize = 2;
    let number = |number: &Number| format!("{}{}", if number.is_best { "* " } else { "" }, number.text);
    let printable = |cells: Vec<String>| cells.iter().map(|cell| text::printable(cell)).collect_vec();
    let rows = sheet.rows().map(|row| printable(sheet.cells(row, number))).collect_vec();
    let needs = |header: &[String], column: usize| {
        let cells = header[column].lines().chain(rows.iter().map(|row| row[column].as_str()));
        PADDING + cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let (mut header, naming) = (printable(sheet.header()), sheet.naming.len());
    let width = comfy_table::Table::new().width().map_or(usize::MAX, usize::from);
    if (0..header.len()).map(|column| needs(&header, column)).sum::<usize>() > width {
        header[naming..].iter_mut().for_each(|heading| *heading = heading.replace(['_', ' '], "\n"));
    }
    let needed = (0..header.len()).map(|column| needs(&header, column)).collect_vec();
    let room = width.saturating_sub(needed[..naming].iter().sum());
    let mut tables: Vec<Vec<usize>> = Vec::new();
    for column in naming..header.len() {
        match tables.last_mut() {
            Some(table) if table.iter().chain([&column]).map(|&column| needed[column]).sum::<usize>() <= room => {
                table.push(column)
            }
            _ => tables.push(vec![column]),
        }
    }
    let table = |numbers: Vec<usize>| {
        let (columns, mut table) = ((0..naming).chain(numbers).collect_vec(), comfy_table::Table::new());
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|&column| &header[column]));
        table.add_rows(rows.iter().map(|row| columns.iter().map(|&column| &row[column])));
        table.column_iter_mut().skip(naming).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table.trim_fmt() + "\n"
    };
    tables.into_iter().map(table).join("\n")
}

fn markdown(sheet: &Sheet) -> String {
    let escape = |cell: &String| -> String {
        let cell = text::printable(cell);
        let is_inner = |index: usize| {
            cell[..index].ends_with(char::is_alphanumeric) && cell[index + 1..].starts_with(char::is_alphanumeric)
        };
        let escaped = |(index, letter)| match letter {
            '<' => "&lt;".to_owned(),
            '&' => "&amp;".to_owned(),
            '_' if is_inner(index) => "_".to_owned(),
            '\\' | '|' | '*' | '_' | '`' | '[' | ']' | '~' | '$' => format!("\\{letter}"),
            other => other.to_string(),
        };
        cell.char_indices().map(escaped).collect()
    };
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text = line(sheet.header().iter().map(escape).collect());
    text += &format!("|{}{}\n", "---|".repeat(sheet.naming.len()), "--:|".repeat(sheet.headings.len()));
    for row in sheet.rows() {
        let mut cells = sheet.cells(row, |number| number.text.clone()).iter().map(escape).collect_vec();
        for (cell, _) in cells[sheet.naming.len()..].iter_mut().zip(&row.numbers).filter(|(_, number)| number.is_best) {
            *cell = format!("**{cell}**");
        }
        text += &line(cells);
    }
    text
}
