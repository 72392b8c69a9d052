//! The comparison as text for a terminal, a spreadsheet, a script or a paper. Labels stay text in each.

use anyhow::Result;
use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use serde_json::{Value, json};

use super::comparison::{Comparison, Entry, Grid, names};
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
    /// Only CSV and JSON, which programs read, show the jobs' keys.
    pub fn render(&self, format: Format) -> Result<String> {
        let blocks = |render: fn(Grid) -> String| self.blocks().iter().map(|block| render(Grid::new(block))).join("\n");
        Ok(match format {
            Format::Table => blocks(terminal),
            Format::Markdown => blocks(markdown),
            Format::Latex => blocks(latex),
            Format::Json => serde_json::to_string_pretty(&self.entries.iter().map(json_row).collect_vec())? + "\n",
            Format::Csv => self.csv()?,
        })
    }

    fn csv(&self) -> Result<String> {
        let (axes, columns) = names(&self.entries);
        let mut header = ["stage"].iter().chain(&axes).chain(&["n"]).map(|name| name.to_string()).collect_vec();
        header.extend(columns.iter().flat_map(|column| [column.to_string(), format!("{column}_stderr")]));
        let has_keys = self.entries.iter().any(|entry| !entry.keys.is_empty());
        if has_keys {
            header.push(if header.iter().any(|name| name == "keys") { "job_keys" } else { "keys" }.to_owned());
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(header.iter().map(|name| spreadsheet_text(name)))?;
        for entry in &self.entries {
            let mut cells = vec![spreadsheet_text(&entry.stage)];
            cells.extend(axes.iter().map(|axis| spreadsheet_text(entry.axes.get(*axis).map_or("", String::as_str))));
            cells.push(entry.n.to_string());
            for column in &columns {
                let numbers = entry.values.get(*column).map_or([f64::NAN; 2], |one| [one.value, one.error]);
                cells.extend(numbers.map(|number| if number.is_nan() { String::new() } else { number.to_string() }));
            }
            cells.extend(has_keys.then(|| entry.keys.join(" ")));
            writer.write_record(cells)?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

/// Text that a spreadsheet will not run as a formula.
pub fn spreadsheet_text(cell: &str) -> String {
    let is_formula =
        cell.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}

fn json_row(entry: &Entry) -> Value {
    let mut row = json!({"stage": entry.stage, "axes": entry.axes, "n": entry.n, "keys": entry.keys});
    for (name, estimate) in &entry.values {
        let name = if row.get(name).is_some() { format!("summary_{name}") } else { name.clone() };
        row[&name] = json!(estimate.value);
        row[format!("{name}_stderr")] = json!(estimate.error);
    }
    row
}

/// On a terminal, names break at their underscores, and columns that do not fit go to a further table.
fn terminal(grid: Grid) -> String {
    let width = comfy_table::Table::new().width().map(usize::from);
    let header = grid.header.iter().enumerate().map(|(column, name)| match width {
        Some(_) if column >= grid.naming => text::printable(name).replace('_', "\n"),
        _ => text::printable(name),
    });
    let header = header.collect_vec();
    let needs = |column: usize| {
        3 + header[column]
            .lines()
            .chain(grid.rows.iter().map(|row| &*row[column]))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let room = width.unwrap_or(usize::MAX).saturating_sub((0..grid.naming).map(needs).sum());
    let mut tables: Vec<Vec<usize>> = Vec::new();
    for column in grid.naming..header.len() {
        match tables.last_mut() {
            Some(table) if table.iter().chain([&column]).map(|&column| needs(column)).sum::<usize>() <= room => {
                table.push(column)
            }
            _ => tables.push(vec![column]),
        }
    }
    let table = |numbers: Vec<usize>| {
        let (columns, mut table) = ((0..grid.naming).chain(numbers).collect_vec(), comfy_table::Table::new());
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|&column| &header[column]));
        table.add_rows(grid.rows.iter().map(|row| columns.iter().map(|&column| text::printable(&row[column]))));
        table.column_iter_mut().skip(grid.naming).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table.trim_fmt() + "\n"
    };
    tables.into_iter().map(table).join("\n")
}

fn markdown(grid: Grid) -> String {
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
    let line = |cells: &Vec<String>| format!("| {} |\n", cells.iter().map(escape).join(" | "));
    let rule: String =
        (0..grid.header.len()).map(|column| if column < grid.naming { "---|" } else { "--:|" }).collect();
    format!("{}|{rule}\n{}", line(&grid.header), grid.rows.iter().map(line).join(""))
}

fn latex(grid: Grid) -> String {
    let escaped = |letter: char| match letter {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{letter}"),
        '\\' => "\\textbackslash{}".to_owned(),
        '~' => "\\textasciitilde{}".to_owned(),
        '^' => "\\textasciicircum{}".to_owned(),
        '<' => "\\textless{}".to_owned(),
        '>' => "\\textgreater{}".to_owned(),
        '|' => "\\textbar{}".to_owned(),
        // After a row's `\\`, these would be read as its arguments.
        '[' | '*' => format!("{{{letter}}}"),
        '±' => "$\\pm$".to_owned(),
        other => other.to_string(),
    };
    let line = |cells: &Vec<String>| {
        cells.iter().map(|cell| text::printable(cell).chars().map(escaped).join("")).join(" & ") + " \\\\\n"
    };
    let columns = "l".repeat(grid.naming) + &"r".repeat(grid.header.len() - grid.naming);
    format!(
        "\\begin{{tabular}}{{{columns}}}\n\\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}\n",
        line(&grid.header),
        grid.rows.iter().map(line).join("")
    )
}
