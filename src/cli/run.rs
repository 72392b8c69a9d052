//! `xyexp run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::devices::Placement;
use super::recording::{Invocation, Recording};
use super::signals::stop_flag;
use super::target::{self, Target};
use super::{cache, outcomes, past, print, say};
use crate::engine::slurm::{self, Frozen, Site};
use crate::engine::{self, Outcome, Settings, Status};
use crate::experiment::Experiment;
use crate::report::Format;
use crate::results::{ResultsFolder, comparison_of};
use crate::source::Invalid;
use crate::stage::{DeviceChoice, Interrupted, Registry};
use crate::store::{Damaged, Ending, Store};
use crate::text;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Executor {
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
    /// Where networks run: auto, cpu, cuda[:N] or wgpu[:N]
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Print one JSON object with every job's status, and no table
    #[arg(long)]
    json: bool,
    /// Run the jobs here, or submit them to a cluster
    #[arg(long, value_enum, default_value = "local", help_heading = "Clusters")]
    executor: Executor,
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

/// A run whose arguments have been checked.
struct Checked<'a> {
    experiment: &'a Experiment,
    store: &'a Store,
    recording: Recording<'a>,
    results: ResultsFolder,
    stop: &'a AtomicBool,
    started: Instant,
}

/// What to open first, if the results folder was written.
type Published = Result<Option<PathBuf>>;

impl Checked<'_> {
    fn publish(&self, outcomes: &[Outcome]) -> Published {
        // Two runs of one file write the same folder. A full cache is no reason to withhold the results.
        let _turn = self.store.lock("results").ok();
        self.results.publish(self.experiment, self.store, outcomes)
    }
}

impl Run {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let started = Instant::now();
        if self.executor == Executor::Local && (self.detach || self.dry_run) {
            bail!(Invalid::new(
                "--detach and --dry-run need `--executor slurm`",
                "`xyexp plan` shows what a local run would do"
            ));
        }
        let ((source, project), overrides) = (self.target.experiment.read()?, self.target.experiment.overrides());
        let experiment = &target::load(&source, project.clone(), &overrides, kinds.clone())?;
        let jobs = &experiment.select(&self.stages)?;
        let forced = self.force.iter().map(|name| experiment.stage_named(name)).collect::<Result<Vec<_>, _>>()?;
        let forces = &|job: usize| forced.contains(&experiment.jobs[job].stage);
        for stage in experiment.stages.iter().filter(|stage| stage.jobs.is_empty()) {
            say(format_args!("note: stage `{}` has no jobs: `only` keeps none of these labels", stage.name));
        }
        let results = ResultsFolder::choose(experiment, self.out.as_deref(), |note| say(format_args!("note: {note}")))?;
        let cache = self.target.cache.folder(&project);
        let invocation = Invocation {
            experiment,
            source: &source,
            overrides: &overrides,
            name: self.name.as_deref(),
            stages: &self.stages,
            forced: &self.force,
        };
        let open = || -> Result<_> {
            let store = cache::create(&cache)?;
            engine::refuse_oversized(experiment, &store, jobs)?;
            past::check_name_is_free(&store, &invocation)?;
            if !forced.is_empty() {
                past::settle_open_runs(&store, &kinds)?;
            }
            Ok((store, stop_flag()?))
        };

        if self.executor == Executor::Slurm {
            let site = Site::read(self.site.as_deref(), &project)?;
            let request = slurm::Request {
                experiment,
                frozen: Frozen { source: source.clone(), project, overrides: overrides.clone() },
                jobs,
                forces,
                device: self.device,
                site,
            };
            if self.dry_run {
                return print(slurm::preview(&request, &Store::open(&cache)?)?);
            }
            slurm::require()?;
            let (store, stop) = open()?;
            let recording = Recording::start(&store, &invocation)?;
            return self
                .on_cluster(Checked { experiment, store: &store, recording, results, stop: &stop, started }, &request);
        }
        let placement = Placement::new(self.device, experiment, jobs)?;
        let (store, stop) = open()?;
        let recording = Recording::start(&store, &invocation)?;
        let cores = self
            .jobs
            .map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), |cores| cores.get().min(4096));
        let settings = Settings {
            cores,
            keep_going: self.keep_going,
            forces,
            computes: &|_| true,
            gpus: &|wanted| placement.gpus(wanted),
            stop: &stop,
        };
        self.here(Checked { experiment, store: &store, recording, results, stop: &stop, started }, jobs, settings)
    }

    fn here(&self, run: Checked, jobs: &[usize], settings: Settings) -> Result<()> {
        let mut outcomes = engine::run(run.experiment, run.store, &run.recording.live, jobs, &settings)?;
        let mut published = run.publish(&outcomes);
        if published.as_ref().is_err_and(|error| error.is::<Damaged>()) {
            // The damaged file has been evicted, so a second pass computes it again.
            let again = engine::run(
                run.experiment,
                run.store,
                &run.recording.live,
                jobs,
                &Settings { forces: &|_| false, ..settings },
            )?;
            let latest =
                |(first, second): (Outcome, Outcome)| if second.status == Status::Cached { first } else { second };
            outcomes = outcomes.into_iter().zip(again).map(latest).collect();
            published = run.publish(&outcomes);
        }
        self.conclude(run, &outcomes, published)
    }

    fn on_cluster(&self, run: Checked, request: &slurm::Request) -> Result<()> {
        let submitted = slurm::submit(request, run.store)?;
        let count = submitted.outcomes.iter().filter(|outcome| outcome.status == Status::Submitted).count();
        say(format_args!(
            "submitted {} jobs to Slurm, and adopted {} that were queued already",
            count - submitted.adopted,
            submitted.adopted
        ));
        let outcomes =
            if self.detach { submitted.outcomes } else { slurm::wait(run.experiment, run.store, submitted, run.stop)? };
        if outcomes.iter().any(|outcome| outcome.status == Status::Submitted) {
            say(
                "the jobs stay in the queue: `xyexp plan` shows them, this command without --detach waits for them, and `xyexp cancel` ends them",
            );
        }
        let published = run.publish(&outcomes);
        self.conclude(run, &outcomes, published)
    }

    /// Notes what the run used, prints its outcome, and fails if it did not finish.
    fn conclude(
        &self,
        Checked { experiment, store, recording, stop, started, .. }: Checked,
        outcomes: &[Outcome],
        published: Published,
    ) -> Result<()> {
        slurm::retire(store, false);
        let number = recording.number();
        let recorded = recording.finish(outcomes, ending(outcomes, &published, stop));
        if self.json {
            outcomes::print_json(experiment, outcomes)?;
        } else {
            print(comparison_of(experiment, outcomes).render(Format::Table)?)?;
        }
        outcomes::say_notes(experiment, store, outcomes);
        say(format_args!(
            "{} in {} (run {number})",
            outcomes::tally(outcomes),
            text::duration(started.elapsed().as_secs_f64())
        ));
        let unfinished = outcomes.iter().filter(|outcome| outcome.record.is_none() && !self.detach);
        if let Some(Outcome { job, reason, .. }) = unfinished.min_by_key(|outcome| outcome.status != Status::Failed) {
            if stop.load(Ordering::Relaxed) {
                return Err(Interrupted).context("finished jobs and checkpoints are kept; run again to go on");
            }
            bail!("{} did not finish: {}", experiment.job_name(*job), reason.lines().next().unwrap_or_default());
        }
        published?.inspect(|place| say(format_args!("results: {}", place.display())));
        recorded
    }
}

fn ending(outcomes: &[Outcome], published: &Published, stop: &AtomicBool) -> Ending {
    if outcomes.iter().any(|outcome| outcome.status == Status::Submitted) {
        Ending::Submitted
    } else if outcomes.iter().all(|outcome| outcome.record.is_some()) && published.is_ok() {
        Ending::Done
    } else if stop.load(Ordering::Relaxed) {
        Ending::Interrupted
    } else {
        Ending::Failed
    }
}
