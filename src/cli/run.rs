//! `xyexp run`.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::placement::Placement;
use super::recording::{Invocation, Recording};
use super::signals::stop_flag;
use super::target::{self, Target};
use super::{cache, outcomes, past, print, say};
use crate::engine::slurm::{self, Frozen, Site, Slurm};
use crate::engine::{self, Executor, Local, Outcome, RunContext, Status, Work};
use crate::experiment::Experiment;
use crate::report::{Descriptions, Format, Shown};
use crate::results::{ResultsFolder, comparison_of};
use crate::source::Invalid;
use crate::stage::{DeviceChoice, Interrupted, Registry};
use crate::store::{Damaged, Ending, Store};
use crate::text;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ExecutorChoice {
    Local,
    Slurm,
}

/// Run what is stale, print the comparison table, and write the report and tables
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xyexp run limited.yaml --set size=16
  xyexp run limited.yaml data --jobs 4
  xyexp run quick.yaml --sweep seed=0,1,2 --set model.steps=1000
  xyexp run limited.yaml --executor slurm --detach")]
pub struct Run {
    #[command(flatten)]
    target: Target,
    /// Run only these stages and what they need
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
    /// Name the run: `cache gc` then keeps it, and --run takes the name
    #[arg(long, value_parser = past::parse_name)]
    name: Option<String>,
    /// Where the report and tables go [default: results/NAME in the project]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run this stage again even if it is fresh
    #[arg(long, value_name = "STAGE")]
    force: Vec<String>,
    /// After a failure, go on with the jobs that do not need the failed one
    #[arg(long, short)]
    keep_going: bool,
    /// Cores to use [default: all]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Where networks and plugins run: auto, cpu, cuda[:N] or wgpu[:N]
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Print one JSON object with every job's status, and no table
    #[arg(long)]
    json: bool,
    /// Run the jobs here, or submit them to a cluster
    #[arg(long, value_enum, default_value = "local", help_heading = "Clusters")]
    executor: ExecutorChoice,
    /// Submit and exit; a later run adopts the jobs
    #[arg(long, help_heading = "Clusters")]
    detach: bool,
    /// Print the batch scripts, and submit nothing
    #[arg(long, help_heading = "Clusters")]
    dry_run: bool,
    /// The cluster's settings [default: slurm.yaml in the project]
    #[arg(long, value_name = "FILE", env = "XYEXP_SITE", help_heading = "Clusters")]
    site: Option<PathBuf>,
}

/// What came of a run.
struct Conclusion {
    outcomes: Vec<Outcome>,
    /// What to open first, if the results folder was written.
    published: Result<Option<PathBuf>>,
    was_stopped: bool,
}

impl Run {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let started = Instant::now();
        if self.executor == ExecutorChoice::Local && (self.detach || self.dry_run) {
            bail!(Invalid::new(
                "--detach and --dry-run need `--executor slurm`",
                "`xyexp plan` shows what a local run would do"
            ));
        }
        let ((source, project), overrides) = (self.target.experiment.read()?, self.target.experiment.overrides());
        let experiment = &target::load(&source, project, &overrides, kinds.clone())?;
        let jobs = &experiment.select(&self.stages)?;
        let work = Work { experiment, jobs, forced: &experiment.jobs_of_stages(&self.force)?.into_iter().collect() };
        for stage in experiment.stages.iter().filter(|stage| stage.jobs.is_empty()) {
            say(format_args!("note: stage `{}` has no jobs: `only` keeps none of these labels", stage.name));
        }
        say_ignored_parameters(experiment);
        let results = ResultsFolder::choose(experiment, self.out.as_deref(), |note| say(format_args!("note: {note}")))?;
        let cache = self.target.cache.folder(&experiment.project);
        let invocation = Invocation {
            experiment,
            source: &source,
            overrides: &overrides,
            name: self.name.as_deref(),
            stages: &self.stages,
            forced: &self.force,
        };
        if self.dry_run {
            return print(self.slurm(&invocation)?.preview(work, &Store::open(&cache)?)?);
        }
        let executor = self.executor(&invocation, work)?;

        let store = &cache::create(&cache)?;
        engine::refuse_oversized(experiment, store, jobs)?;
        past::check_name_is_free(store, &invocation)?;
        if !self.force.is_empty() {
            past::settle_open_runs(store, &kinds)?;
        }
        let stop = &stop_flag()?;
        let recording = Recording::start(store, &invocation)?;
        let conclusion = carry_out(&*executor, work, RunContext { store, live: &recording.live, stop }, &results)?;

        slurm::retire(store, false);
        let number = recording.number();
        let recorded = recording.finish(&conclusion.outcomes, conclusion.ending());
        self.show(experiment, store, &conclusion.outcomes, &kinds)?;
        let (tally, took) = (outcomes::tally(&conclusion.outcomes), text::duration(started.elapsed().as_secs_f64()));
        say(format_args!("{tally} in {took} (run {number})"));
        if !self.detach {
            conclusion.require_all_results(experiment)?;
        }
        conclusion.published?.inspect(|place| say(format_args!("results: {}", place.display())));
        recorded
    }

    /// Refuses, before anything is written, a machine that lacks what the executor needs.
    fn executor(&self, invocation: &Invocation, work: Work) -> Result<Box<dyn Executor>> {
        match self.executor {
            ExecutorChoice::Local => Ok(Box::new(Local {
                cores: self.cores(),
                keep_going: self.keep_going,
                computes_only: None,
                gpus: Box::new(Placement::new(self.device, work.experiment, work.jobs)?),
            })),
            ExecutorChoice::Slurm => {
                let executor = self.slurm(invocation)?;
                slurm::require()?;
                Ok(Box::new(executor))
            }
        }
    }

    fn cores(&self) -> usize {
        match self.jobs {
            Some(cores) => cores.get().min(4096),
            None => std::thread::available_parallelism().map_or(1, usize::from),
        }
    }

    fn slurm(&self, invocation: &Invocation) -> Result<Slurm> {
        let project = invocation.experiment.project.clone();
        Ok(Slurm {
            site: Site::read(self.site.as_deref(), &project)?,
            frozen: Frozen { source: invocation.source.clone(), project, overrides: invocation.overrides.clone() },
            device: self.device,
            detach: self.detach,
        })
    }

    fn show(&self, experiment: &Experiment, store: &Store, outcomes: &[Outcome], kinds: &Registry) -> Result<()> {
        if self.json {
            outcomes::print_json(experiment, outcomes)?;
        } else {
            let comparison = comparison_of(experiment, outcomes);
            print(comparison.render(Format::Table, Shown::Headlines(None), &Descriptions::new(kinds))?)?;
        }
        outcomes::say_remarks(experiment, outcomes);
        outcomes::say_notes(experiment, store, outcomes);
        Ok(())
    }
}

/// A parameter that none of its stage's models has is more likely a slip than part of a sweep.
fn say_ignored_parameters(experiment: &Experiment) {
    for stage in experiment.stages.iter() {
        let is_ignored =
            |name: &&String| stage.jobs.iter().all(|&job| experiment.jobs[job].outlook.unused.contains(name));
        let ignored = stage.unused.iter().filter(is_ignored).join(", ");
        if !ignored.is_empty() {
            say(format_args!("note: {}: ignored, since the chosen model has no such parameter: {ignored}", stage.name));
        }
    }
}

/// Runs the jobs, and writes the results folder.
fn carry_out(executor: &dyn Executor, work: Work, run: RunContext, results: &ResultsFolder) -> Result<Conclusion> {
    let publish = |outcomes: &[Outcome]| {
        // Two runs of one file write the same folder. A full cache is no reason to withhold the results.
        let _turn = run.store.lock("results").ok();
        results.publish(work.experiment, run.store, outcomes)
    };
    let mut outcomes = executor.execute(work, run)?;
    let mut published = publish(&outcomes);
    if published.as_ref().is_err_and(|error| error.is::<Damaged>()) {
        // The damaged file has been evicted, so a second pass computes it again.
        let again = executor.execute(Work { forced: &HashSet::new(), ..work }, run)?;
        for (first, second) in outcomes.iter_mut().zip(again) {
            if second.status != Status::Cached {
                *first = second;
            }
        }
        published = publish(&outcomes);
    }
    Ok(Conclusion { outcomes, published, was_stopped: run.is_stopped() })
}

impl Conclusion {
    fn ending(&self) -> Ending {
        if self.outcomes.iter().any(|outcome| outcome.status == Status::Submitted) {
            Ending::Submitted
        } else if self.outcomes.iter().all(|outcome| outcome.record.is_some()) && self.published.is_ok() {
            Ending::Done
        } else if self.was_stopped {
            Ending::Interrupted
        } else {
            Ending::Failed
        }
    }

    /// The error names a job that failed, rather than one that was skipped because of it.
    fn require_all_results(&self, experiment: &Experiment) -> Result<()> {
        let unfinished = self.outcomes.iter().filter(|outcome| outcome.record.is_none());
        let Some(first) = unfinished.min_by_key(|outcome| outcome.status != Status::Failed) else { return Ok(()) };
        if self.was_stopped {
            bail!(Interrupted);
        }
        bail!("{} did not finish: {}", experiment.job_name(first.job), first.reason.lines().next().unwrap_or_default())
    }
}
