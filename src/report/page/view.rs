//! Sections as the page's template reads them.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::files::Files;
use super::jobs::JobList;
use crate::report::drawing::{At, Placed, svg};
use crate::report::plotting::{Figure, Readout};
use crate::report::section::{Section, TitledTable};
use crate::report::tables::Sheet;

/// Of one table. A browser would crawl through more.
const MOST_ROWS: usize = 2000;

/// Writes the section's files too.
pub fn section(section: Section, jobs: &JobList, files: &mut Files) -> Result<Value> {
    let tables: Vec<_> = section.tables.into_iter().map(|one| table(one, jobs, files)).try_collect()?;
    let figures: Vec<_> = section.figures.iter().map(|one| figure(one, files)).try_collect()?;
    Ok(json!({
        "title": section.title,
        "caption": section.caption,
        "tables": tables,
        "figures": figures,
        "pictures": section.pictures,
        "notes": section.notes,
    }))
}

fn table(
    TitledTable { title, caption, mut sheet, files: own }: TitledTable,
    jobs: &JobList,
    files: &mut Files,
) -> Result<Value> {
    let (rows, mut room) = (sheet.rows().count(), MOST_ROWS);
    for group in &mut sheet.groups {
        group.truncate(room);
        room -= group.len();
        group.iter_mut().for_each(|row| row.anchor = row.case.as_ref().and_then(|case| jobs.anchor(case)));
    }
    sheet.groups.retain(|group| !group.is_empty());
    let mut downloads = Vec::new();
    if let Some(own) = &own {
        files.write_table(own)?;
        downloads.push(download("LaTeX", &format!("{}.tex", own.name), &own.latex));
        downloads.push(download("CSV", &format!("{}.csv", own.name), &own.csv));
    }
    let defined = sheet.headings.iter().filter(|heading| !heading.definition.is_empty()).collect_vec();
    Ok(json!({
        "title": title,
        "caption": caption,
        "letters": letters_across(&sheet),
        "left_out": rows.saturating_sub(MOST_ROWS),
        "defined": defined,
        "downloads": downloads,
        "sheet": sheet,
    }))
}

/// How wide a table must be, once its headings and its long labels are broken into lines.
fn letters_across(sheet: &Sheet) -> usize {
    const PADDING: usize = 3;
    const LONGEST_LINE: usize = 24;
    let longest_word = |text: &String| text.split(' ').map(|word| word.chars().count()).max().unwrap_or(0);
    let mut widths = sheet.header().iter().map(longest_word).collect_vec();
    for row in sheet.rows().filter(|row| row.labels.len() == sheet.naming.len()) {
        for (place, cell) in sheet.cells(row, |number| number.text.clone()).iter().enumerate() {
            let length = cell.chars().count();
            let needed =
                if place < sheet.naming.len() { length.min(LONGEST_LINE).max(longest_word(cell)) } else { length };
            widths[place] = widths[place].max(needed);
        }
    }
    widths.iter().map(|width| width + PADDING).sum()
}

fn figure(figure: &Figure, files: &mut Files) -> Result<Value> {
    let path = files.write_figure(figure)?;
    let name = path.rsplit('/').next().unwrap_or_default();
    let (panels, legend) = figure.drawing.parts.split_at(figure.readouts.len());
    let panel = |(part, readout): (&Placed, &Readout)| json!({"svg": svg::element(part), "readout": readout});
    let sample = |scene| svg::element(&Placed { corner: At::default(), scene });
    let keys = figure.keys.iter().map(|key| json!({"label": key.label, "svg": sample(key.sample.clone())}));
    Ok(json!({
        "title": figure.title,
        "remarks": figure.remarks,
        "path": path,
        "address": percent_encoded(&path),
        "name": name,
        "columns": figure.columns,
        "panel_width": svg::length(panels[0].scene.width),
        "opening": svg::opening(&figure.drawing),
        "panels": panels.iter().zip(&figure.readouts).map(panel).collect_vec(),
        "legend": legend.iter().map(svg::element).join(""),
        "keys": keys.collect_vec(),
        "csv": figure.csv.as_ref().map(|csv| download("CSV", &format!("{name}.csv"), csv)),
    }))
}

/// A link that holds its file, and so needs neither a script nor the results folder.
fn download(label: &str, file: &str, text: &str) -> Value {
    json!({"label": label, "file": file, "address": format!("data:application/octet-stream,{}", percent_encoded(text))})
}

/// What is left as it is means nothing to HTML either.
fn percent_encoded(text: &str) -> String {
    let mut encoded = String::new();
    for byte in text.bytes() {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b',' | b'/' | b'=' => {
                encoded.push(byte.into())
            }
            _ => encoded += &format!("%{byte:02X}"),
        }
    }
    encoded
}
