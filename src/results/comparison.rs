//! `comparison.csv` after a run of some stages: their new rows, and the earlier rows of the others.

use std::collections::HashMap;

use anyhow::Result;
use csv::StringRecord;
use itertools::Itertools;

use crate::engine::Outcome;
use crate::experiment::Experiment;
use crate::report::{Comparison, Summarised};
use crate::stage::Axes;
use crate::store::Record;

/// The summaries of the jobs that have a result.
pub fn comparison_of(experiment: &Experiment, outcomes: &[Outcome]) -> Comparison {
    Comparison::new(outcomes.iter().filter_map(|Outcome { job, record, .. }| {
        Some(summarised(&experiment.stage_of(*job).name, &experiment.jobs[*job].axes, record.as_ref()?))
    }))
}

pub fn summarised<'a>(stage: &'a str, axes: &'a Axes, record: &'a Record) -> Summarised<'a> {
    Summarised { stage, kind: record.kind(), axes, summary: &record.summary, key: Some(record.key.to_string()) }
}

/// A column, by its name and by how many later ones have that name too: an axis may be called `n`, like the count.
#[derive(Clone, PartialEq)]
struct Column {
    name: String,
    later_namesakes: usize,
}

#[derive(Default)]
struct Sheet {
    columns: Vec<Column>,
    /// Each starts with its stage.
    rows: Vec<StringRecord>,
}

impl Sheet {
    fn parse(text: &str) -> Option<Self> {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = reader.headers().ok().filter(|header| header.get(0) == Some("stage"))?.clone();
        let column = |(place, name): (usize, &str)| Column {
            name: name.to_owned(),
            later_namesakes: header.iter().skip(place + 1).filter(|other| *other == name).count(),
        };
        Some(Self {
            columns: header.iter().enumerate().map(column).collect(),
            rows: reader.records().try_collect().ok()?,
        })
    }

    /// Its rows with a cell for each of `columns`.
    fn rows_under(&self, columns: &[Column]) -> Vec<Vec<&str>> {
        let places = columns.iter().map(|column| self.columns.iter().position(|own| own == column)).collect_vec();
        self.rows.iter().map(|row| places.iter().map(|place| place.map_or("", |place| &row[place])).collect()).collect()
    }
}

/// The rows of `new`, and those of `earlier` whose stage `keeps`. Stages stay in their order, and new ones come last.
pub fn merged(earlier: &str, new: &str, keeps: impl Fn(&str) -> bool) -> Result<String> {
    let mut earlier = Sheet::parse(earlier).unwrap_or_default();
    let stages = earlier.rows.iter().map(|row| row[0].to_owned()).unique();
    let order: HashMap<String, usize> = stages.zip(0..).collect();
    earlier.rows.retain(|row| keeps(&row[0]));
    if earlier.rows.is_empty() {
        return Ok(new.to_owned());
    }
    let new = Sheet::parse(new).unwrap_or_default();
    // A new column goes after its left neighbour, which keeps the axes before the numbers.
    let (mut columns, mut next) = (earlier.columns.clone(), 0);
    for column in &new.columns {
        match columns.iter().position(|known| known == column) {
            Some(place) => next = place + 1,
            None => {
                columns.insert(next, column.clone());
                next += 1;
            }
        }
    }
    let mut rows = [earlier.rows_under(&columns), new.rows_under(&columns)].concat();
    rows.sort_by_key(|row| order.get(row[0]).unwrap_or(&usize::MAX));

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|column| &column.name))?;
    rows.iter().try_for_each(|row| writer.write_record(row))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}
