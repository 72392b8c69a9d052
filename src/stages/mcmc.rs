//! `mcmc`: equilibrated, nearly independent Monte Carlo samples.

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::observables::{self, OBSERVABLES};
use super::outline::Outline;
use super::survey::Counter;
use super::temperatures::Temperatures;
use super::whole;
use crate::formats::{ConfigurationsWriter, Row, Table};
use crate::stage::{About, Job, Outlook, Problem, Sort, Stage, Surroundings};
use crate::xy::{Algorithm, Diagnostics, Meter, Request, SIZES, Shard};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Mcmc {
    /// The side L of the periodic lattice.
    #[schemars(range(min = *SIZES.start(), max = *SIZES.end()))]
    size: usize,
    /// A number from 0.01 to 100, a range {from, to, count} with an optional open interval `exclude`, or a list of these.
    temperatures: Temperatures,
    /// Samples at each temperature.
    #[serde(default = "whole::<1000>")]
    #[schemars(range(min = 1, max = 10_000_000_000u64))]
    samples: usize,
    /// `metropolis` includes over-relaxation; `auto` takes it, since it runs in vector lanes and `wolff` does not.
    #[serde(default)]
    algorithm: Algorithm,
    /// Sweeps before the first sample. By default, at least 40 times the measured spacing.
    #[serde(default)]
    #[schemars(range(max = 1_000_000_000))]
    burn_in: Option<usize>,
    /// Sweeps between samples. By default, enough to bring the autocorrelation of e and m under 0.1.
    #[serde(default)]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    thin: Option<usize>,
    /// False measures the samples but stores no configurations.
    #[serde(default = "keeps")]
    keep: bool,
    /// Each temperature draws from this, the size, T and the number of samples.
    #[serde(default)]
    seed: u64,
}

fn keeps() -> bool {
    true
}

impl Mcmc {
    fn requests(&self) -> impl Iterator<Item = Request> {
        let Self { size, samples, algorithm, burn_in, thin, keep, seed, .. } = *self;
        self.temperatures.0.iter().map(move |&temperature| Request {
            size,
            temperature,
            samples,
            algorithm,
            burn_in,
            thin,
            seed,
            keep,
        })
    }
}

impl Stage for Mcmc {
    fn about() -> About {
        About {
            name: "mcmc".into(),
            version: 1,
            description: "Equilibrated, nearly independent Monte Carlo samples".into(),
            files: "configurations, observables.csv, diagnostics.csv".into(),
            ..About::default()
        }
    }

    fn check(&mut self, _: &Surroundings) -> Result<Outlook, Problem> {
        self.temperatures.sort();
        let mark = |request: Request| {
            format!(
                "{:?}",
                (request.stream_words(), request.algorithm == Algorithm::Wolff, request.burn_in, request.thin)
            )
        };
        let (marks, temperatures) = (self.requests().map(mark).collect(), self.temperatures.0.clone());
        let outline = Outline { size: self.size, temperatures, samples: self.samples, marks, ..Outline::default() };
        // Burn-in and the check of the spacing cost as much as a few thousand samples.
        let seconds_per_spin = 5e-10 * self.size.max(16) as f64 * (1.0 + 2000.0 / self.samples as f64);
        let mut outlook = Outline::outlook(Some(outline), seconds_per_spin);
        if !self.keep {
            outlook = Outlook { work: outlook.work, ..Outlook::default() };
        }
        outlook.provides.push(Sort::Table);
        Ok(outlook)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let temperatures = &self.temperatures.0;
        let create = || ConfigurationsWriter::create(job.folder(), temperatures, self.samples, self.size);
        let writer = self.keep.then(create).transpose()?;
        let plan = || {
            self.requests()
                .enumerate()
                .flat_map(|(index, request)| request.shards().map(move |shard| (index, shard)))
                .collect()
        };
        let mut shards: Vec<(usize, Shard)> = job.load_checkpoint().unwrap_or_else(plan);
        let counter = Counter::new(job, temperatures.len() * self.samples);
        counter.add(shards.iter().map(|(_, shard)| shard.drawn()).sum())?;
        loop {
            // A bridge hands shards out one by one, which suits their uneven lengths.
            let unfinished = shards.iter_mut().filter(|(_, shard)| !shard.is_done());
            unfinished
                .par_bridge()
                .try_for_each(|(index, shard)| self.advance(job, shard, *index, writer.as_ref(), &counter))?;
            if shards.iter().all(|(_, shard)| shard.is_done()) {
                break;
            }
            writer.iter().try_for_each(ConfigurationsWriter::sync)?;
            job.save_checkpoint(&shards)?;
        }

        let by_temperature = shards.into_iter().chunk_by(|(index, _)| *index);
        let merge = |mut whole: Shard, part: Shard| {
            whole.diagnostics.merge(&part.diagnostics);
            whole.tally.merge(part.tally);
            whole
        };
        let merged = by_temperature.into_iter().filter_map(|(_, shards)| shards.map(|(_, shard)| shard).reduce(merge));
        let rows = |Shard { request, tally, diagnostics, .. }| {
            let measured = observables::row(self.size, request.temperature, &tally.observables(request.temperature));
            (measured, self.diagnostics_row(request.temperature, &diagnostics))
        };
        let (measured, diagnostics): (Vec<_>, Vec<_>) = merged.map(rows).unzip();
        Table::from_iter(measured).write(&job.folder().join(OBSERVABLES))?;
        Table::from_iter(diagnostics).write(&job.folder().join("diagnostics.csv"))
    }
}

impl Mcmc {
    /// Works on a shard until it is done or a checkpoint is due.
    fn advance(
        &self,
        job: &Job,
        shard: &mut Shard,
        index: usize,
        writer: Option<&ConfigurationsWriter>,
        counter: &Counter,
    ) -> Result<()> {
        let store = |first, angles: &[f32]| writer.map_or(Ok(()), |writer| writer.write(index, first, angles));
        let sweeps_between_looks = (1 << 15) / self.size.pow(2) + 1;
        let mut meter = None;
        while !shard.is_done() && !job.checkpoint_due() {
            let (meter, before) = (meter.get_or_insert_with(|| Meter::new(self.size)), shard.drawn());
            (0..sweeps_between_looks)
                .try_for_each(|_| if shard.is_done() { Ok(()) } else { shard.advance(meter, store) })?;
            // A request to stop is met at the checkpoint that it makes due.
            let _ = counter.add(shard.drawn().saturating_sub(before));
        }
        Ok(())
    }

    fn diagnostics_row(&self, temperature: f64, diagnostics: &Diagnostics) -> Row {
        let Diagnostics { chains, burn_in, thin, energy, magnetization, .. } = *diagnostics;
        Row::default()
            .count("size", self.size)
            .number("temperature", temperature)
            .text("algorithm", if self.algorithm == Algorithm::Wolff { "wolff" } else { "metropolis" })
            .count("samples", self.samples)
            .count("chains", chains)
            .count("burn_in", burn_in)
            .count("thin", thin)
            .number("acceptance", diagnostics.acceptance())
            .number("autocorrelation_energy", energy.correlation())
            .number("autocorrelation_magnetization", magnetization.correlation())
            .number("correlation_noise", energy.error())
    }
}
