//! `xyexp compare`.

use anyhow::Result;
use itertools::Itertools;

use super::differences::{self, JobsByLabels};
use super::target::Target;
use super::view::{self, JobResult, View, ViewedJob};
use super::{past, print, say};
use crate::report::{Comparison, Descriptions, Format, Shown};
use crate::results::summarised;
use crate::source::Invalid;
use crate::stage::Registry;
use crate::store::Run;

/// Print the summaries of the current jobs, with mean and standard error over a `seed` axis; * marks the best
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xyexp compare limited.yaml --sort overlap_energy --format markdown
  xyexp compare limited.yaml scores --columns emd_energy,ceiling_emd_energy
  xyexp compare limited.yaml scores --run 12 --run paper")]
pub struct Compare {
    #[command(flatten)]
    target: Target,
    /// Compare only these stages
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
    /// Read this run of `xyexp history`, whatever the file says now; several are shown with what differs
    #[arg(long = "run", value_name = "NUMBER|NAME", conflicts_with_all = ["set", "sweep"])]
    runs: Vec<String>,
    /// Show these columns, or `all` under their names [default: the headline scores; all in CSV and JSON]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// Sort by a column (best first, or highest if it is no score), or by an axis or `stage` (rising); a leading - reverses that
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    sort: Option<String>,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Compare {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let descriptions = &Descriptions::new(&kinds);
        let (_, views) = view::open(&self.target, &self.runs, &self.stages, kinds)?;
        let mut comparison = Table::new(&views).comparison(&self);
        if let Some(by) = self.sort.as_ref().filter(|_| !comparison.entries.is_empty()) {
            comparison
                .sort(by, descriptions)
                .map_err(|advice| Invalid::new(format!("--sort {by}: the table has no such column"), advice))?;
        }
        views.iter().for_each(|view| self.note_gaps(view));
        if comparison.entries.is_empty()
            && views.iter().flat_map(|view| self.chosen(view)).all(|job| job.record().is_some())
        {
            say("note: no stage writes a summary, so there is nothing to compare");
        }
        let shown = self.choose_columns(&mut comparison)?;
        print(comparison.render(if self.json { Format::Json } else { self.format }, shown, descriptions)?)
    }

    fn choose_columns(&self, comparison: &mut Comparison) -> Result<Shown<'_>, Invalid> {
        if self.columns.is_empty() {
            let sorted_by = self.sort.as_deref().map(|by| by.trim_start_matches('-'));
            return Ok(if self.stages.is_empty() { Shown::Headlines(sorted_by) } else { Shown::Something(sorted_by) });
        }
        if self.columns != ["all"] && !comparison.entries.is_empty() {
            if let Some((name, advice)) = comparison.unknown_column(&self.columns) {
                return Err(Invalid::new(format!("--columns {name}: the table has no such column"), advice));
            }
            comparison.keep_columns(&self.columns);
        }
        Ok(Shown::Verbatim)
    }

    fn chosen<'v>(&self, view: &'v View) -> impl Iterator<Item = &'v ViewedJob> {
        view.jobs.iter().filter(|job| self.wants(job))
    }

    fn wants(&self, job: &ViewedJob) -> bool {
        self.stages.is_empty() || self.stages.contains(&job.stage)
    }

    fn note_gaps(&self, view: &View) {
        let all = self.chosen(view).count();
        let stale = self.chosen(view).filter(|job| matches!(job.result, JobResult::NotComputed)).count();
        let deleted = self.chosen(view).filter(|job| matches!(job.result, JobResult::Deleted)).count();
        match view.run.as_ref().map(past::describe) {
            None if stale > 0 => say(format_args!(
                "note: {stale} of {all} jobs have no result yet and are left out; `xyexp run` computes them"
            )),
            Some(run) => {
                for (count, what) in [(stale, "have no result"), (deleted, "have been deleted from the cache")] {
                    if count > 0 {
                        say(format_args!("note: of the {all} jobs of {run}, {count} {what} and are left out"));
                    }
                }
            }
            None => {}
        }
    }
}

/// Puts the rows of one view, or of several runs, into one comparison.
struct Table<'a> {
    views: &'a [View],
    jobs: Vec<JobsByLabels<'a>>,
    /// The column that tells several runs apart. It gives way to an axis of the same name.
    run_column: &'static str,
    /// For each view, its label in that column.
    run_labels: Vec<String>,
}

impl<'a> Table<'a> {
    fn new(views: &'a [View]) -> Self {
        let has_such_axis = views.iter().flat_map(|view| &view.jobs).any(|job| job.axes.contains_key("run"));
        let runs = views.iter().filter_map(|view| view.run.as_ref()).collect_vec();
        let label = |run: &&Run| match &run.name {
            Some(name) if runs.iter().filter(|other| other.name == run.name).count() == 1 => name.clone(),
            _ => run.number.to_string(),
        };
        Self {
            views,
            jobs: views.iter().map(JobsByLabels::new).collect(),
            run_column: if has_such_axis { "history.run" } else { "run" },
            run_labels: runs.iter().map(label).collect(),
        }
    }

    fn comparison(&mut self, command: &Compare) -> Comparison {
        let has_several = self.views.len() > 1;
        let has_row = |job: &ViewedJob| command.wants(job) && job.record().is_some_and(|one| !one.summary.is_empty());
        let differing = if has_several { differences::differing(self.views, has_row) } else { Vec::new() };
        let mut whole = Comparison::default();
        for (place, view) in self.views.iter().enumerate() {
            let summaries =
                command.chosen(view).filter_map(|job| Some(summarised(&job.stage, &job.axes, job.record()?)));
            for mut entry in Comparison::new(summaries).entries {
                for parameter in &differing {
                    let cell = parameter.cell(self.jobs[place].matching(&parameter.stage, &entry.case.axes));
                    entry.case.axes.insert(parameter.column(), cell);
                }
                if has_several {
                    entry.case.axes.shift_insert(0, self.run_column.to_owned(), self.run_labels[place].clone());
                }
                whole.entries.push(entry);
            }
        }
        whole
    }
}
