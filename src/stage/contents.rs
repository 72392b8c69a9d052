//! The names in a job's results, known before it runs, so that a slip in a report's declarations costs no training.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{Kind, Outlook};

/// All the numbers of a summary, and all the columns of each table.
#[derive(Clone, Default)]
pub struct Contents {
    /// The names in `summary.json`, with those whose value may turn out to be unknown.
    pub summary: IndexSet<String>,
    /// The columns of each CSV file.
    pub tables: IndexMap<String, IndexSet<String>>,
}

impl Contents {
    /// Adds numbers of the summary.
    pub fn numbers(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.summary.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds columns of the table `file`.
    pub fn columns(mut self, file: &str, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tables.entry(file.to_owned()).or_default().extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds columns of the table `file` that each come with a `NAME_error`.
    pub fn estimates(self, file: &str, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.columns(
            file,
            names.into_iter().flat_map(|name| ["", "_error"].map(|end| format!("{}{end}", name.as_ref()))),
        )
    }

    /// What either has.
    pub(crate) fn union(self, other: &Self) -> Self {
        other.tables.iter().fold(self.numbers(&other.summary), |all, (file, columns)| all.columns(file, columns))
    }
}

/// The labels of each axis of an experiment.
pub type SweepLabels = BTreeMap<String, IndexSet<String>>;

/// What a kind that surveys the experiment is told of it before any job starts.
pub struct Listing<'a> {
    /// The stages that its inputs name.
    pub stages: BTreeMap<&'a str, ListedStage<'a>>,
    /// All axes, whichever stages have them.
    pub sweep: &'a SweepLabels,
    /// Whether the command line has changed the experiment. What the file names may then be missing through no slip.
    pub is_overridden: bool,
}

/// One stage of a [`Listing`].
pub struct ListedStage<'a> {
    /// Its kind.
    pub kind: &'a dyn Kind,
    /// The axes that it runs over.
    pub axes: &'a [String],
    /// Those of its jobs that are handed over.
    pub jobs: Vec<ListedJob<'a>>,
}

/// One job of a [`ListedStage`].
pub struct ListedJob<'a> {
    /// Its complete parameters.
    pub params: &'a Value,
    /// What its kind foresees of it.
    pub outlook: &'a Outlook,
}

impl ListedStage<'_> {
    /// The names that any of its jobs will have, if it has jobs and its kind can tell of all of them.
    pub fn contents(&self) -> Option<Contents> {
        let mut each = self.jobs.iter().map(|job| self.kind.contents(job.params, job.outlook));
        let first = each.next()??;
        each.try_fold(first, |all, own| Some(all.union(&own?)))
    }
}
