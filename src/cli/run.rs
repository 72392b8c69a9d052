//! `xyexp run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::devices::Placement;
use super::target::Target;
use super::{outcomes, print, results, say, stop_flag};
use crate::engine::{self, Outcome, Settings, Status};
use crate::experiment::Experiment;
use crate::report::Format;
use crate::stage::{DeviceChoice, Interrupted, Registry};
use crate::store::{Damaged, Store};
use crate::text;

/// Run what is stale, print the comparison table, and write the report and tables
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xyexp run limited.yaml --set size=16
  xyexp run limited.yaml data --jobs 4
  xyexp run quick.yaml --sweep seed=0,1,2 --set model.steps=2000")]
pub struct Run {
    #[command(flatten)]
    target: Target,
    /// Run only these stages and what they need
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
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
}

impl Run {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let started = Instant::now();
        let experiment = self.target.experiment.load(kinds)?;
        let jobs = experiment.select(&self.stages)?;
        let forced = self.force.iter().map(|name| experiment.stage_named(name)).collect::<Result<Vec<_>, _>>()?;
        let placement = Placement::new(self.device, &experiment, &jobs)?;
        let store = Store::create(&self.target.cache.folder(&experiment.project))?;
        engine::refuse_oversized(&experiment, &store, &jobs)?;

        let stop = stop_flag()?;
        let settings = Settings {
            cores: self.jobs.map_or_else(
                || std::thread::available_parallelism().map_or(1, usize::from),
                |cores| cores.get().min(4096),
            ),
            keep_going: self.keep_going,
            forces: &|job| forced.contains(&experiment.jobs[job].stage),
            computes: &|_| true,
            gpus: &|wanted| placement.gpus(wanted),
            stop: &stop,
        };
        let live = store.start_run(&experiment.file)?;
        let mut outcomes = engine::run(&experiment, &store, &live, &jobs, &settings)?;
        let mut published = self.publish(&experiment, &store, &outcomes);
        if published.as_ref().is_err_and(|error| error.is::<Damaged>()) {
            // The damaged file has been evicted, so a second pass computes it again.
            let again = engine::run(&experiment, &store, &live, &jobs, &Settings { forces: &|_| false, ..settings })?;
            outcomes = outcomes
                .into_iter()
                .zip(again)
                .map(|(first, second)| if second.status == Status::Cached { first } else { second })
                .collect();
            published = self.publish(&experiment, &store, &outcomes);
        }
        let registered = store.finish_run(live, engine::usage_after(&experiment, &store, &outcomes).as_ref());

        if self.json {
            outcomes::print_json(&experiment, &outcomes)?;
        } else {
            print(outcomes::comparison(&experiment, &outcomes).render(Format::Table)?)?;
        }
        say(format_args!("{} in {}", outcomes::tally(&outcomes), text::duration(started.elapsed().as_secs_f64())));
        if let Some(unfinished) = outcomes
            .iter()
            .filter(|outcome| outcome.record.is_none())
            .min_by_key(|outcome| outcome.status != Status::Failed)
        {
            if stop.load(Ordering::Relaxed) {
                return Err(Interrupted).context("finished jobs and checkpoints are kept; run again to go on");
            }
            bail!(
                "{} did not finish: {}",
                experiment.job_name(unfinished.job),
                unfinished.reason.lines().next().unwrap_or_default()
            );
        }
        published?.inspect(|place| say(format_args!("results: {}", place.display())));
        registered
    }

    /// Writes the results folder if every job of the run has its result, and returns what to open first.
    fn publish(&self, experiment: &Experiment, store: &Store, outcomes: &[Outcome]) -> Result<Option<PathBuf>> {
        if outcomes.iter().any(|outcome| outcome.record.is_none()) {
            return Ok(None);
        }
        let folder = self
            .out
            .clone()
            .unwrap_or_else(|| experiment.project.join("results").join(text::file_name(&experiment.name)));
        let everything = (outcomes.len() < experiment.jobs.len())
            .then(|| engine::current(experiment, store, &experiment.select(&[])?));
        results::publish(experiment, store, everything.transpose()?.as_deref().unwrap_or(outcomes), &folder).map(Some)
    }
}
