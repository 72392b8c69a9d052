//! `xyexp table`.

use anyhow::Result;
use itertools::Itertools;

use super::chosen::{ChosenJob, StageChoice};
use super::print;
use crate::results::{Cells, Piece, join_tables};
use crate::source::Invalid;
use crate::stage::Registry;
use crate::text;

/// Print one of a stage's CSV files, joined over its axes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp table limited.yaml scores metrics.csv --run paper")]
pub struct Table {
    #[command(flatten)]
    choice: StageChoice,
    /// The file; needed if the stage has several tables
    name: Option<String>,
    /// Put no ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
}

impl Table {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (store, jobs) = self.choice.open(kinds)?;
        let name = self.table_among(&jobs)?;
        let mut pieces = Vec::new();
        for job in jobs.iter().filter(|job| job.record.files.contains_key(name)) {
            pieces.push(Piece { axes: &job.axes, path: store.file(&job.record, name)? });
        }
        let mut csv = Vec::new();
        join_tables(&pieces, if self.verbatim { Cells::Verbatim } else { Cells::SafeForSpreadsheets }, &mut csv)?;
        print(csv)
    }

    fn table_among<'a>(&self, jobs: &'a [ChosenJob]) -> Result<&'a String, Invalid> {
        let stage = &self.choice.stage;
        let files = jobs.iter().flat_map(|job| job.record.files.keys());
        let tables = files.filter(|name| name.ends_with(".csv")).unique().collect_vec();
        match (&self.name, tables.as_slice()) {
            (_, []) => Err(Invalid::new(format!("stage `{stage}` has no table"), "`xyexp files` lists what it has")),
            (None, [only]) => Ok(*only),
            (None, _) => Err(Invalid::new(
                format!("stage `{stage}` has several tables"),
                format!("name one of {}", tables.iter().join(", ")),
            )),
            (Some(name), _) => tables.iter().copied().find(|table| *table == name).ok_or_else(|| {
                Invalid::new(format!("stage `{stage}` has no table {name}"), text::suggest(name, &tables))
            }),
        }
    }
}
