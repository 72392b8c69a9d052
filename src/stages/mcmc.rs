//! `mcmc`: equilibrated, nearly independent Monte Carlo samples.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::temperatures::Temperatures;
use super::{observables, outlook, whole, yes};
use crate::figures::{Results, TableDescription};
use crate::formats::{ConfigurationsWriter, Manifest, Row, Source, Table};
use crate::measure::Meter;
use crate::monte_carlo::{Algorithm, Diagnostics, Request, Shard};
use crate::stage::{About, Contents, Job, Outlook, Problem, Sort, Stage, Surroundings, Withheld};
use crate::system::{SIZES, System};
use crate::systems::observables::{ENERGY, MAGNETIZATION};
use crate::systems::updates::Start;

const DIAGNOSTICS: &str = "diagnostics.csv";
const INDEPENDENT: &str = "independent_samples";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Mcmc {
    /// `xy`, `ising`, {model: clock, states: q}, {model: potts, states: q} or {model: xy, harmonics: [c1, c2]}.
    #[serde(default)]
    system: System,
    /// The side L of the periodic lattice.
    #[schemars(range(min = *SIZES.start(), max = *SIZES.end()))]
    size: usize,
    /// A number from 0.01 to 100, a range {from, to, count} with an optional open interval `exclude`, or a list of these.
    temperatures: Temperatures,
    /// Samples at each temperature.
    #[serde(default = "whole::<1000>")]
    #[schemars(range(min = 1, max = 10_000_000_000u64))]
    samples: usize,
    /// `metropolis` updates single sites, and `wolff` clusters. `auto` takes the fastest mix for the system, size and T.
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
    /// False stores no configurations, and measures the sweeps between the samples too.
    #[serde(default = "yes")]
    keep: bool,
    /// Each temperature draws from this, the size, T and the number of samples.
    #[serde(default)]
    seed: u64,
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

    fn algorithm_at(&self, temperature: f64) -> &'static str {
        self.algorithm.resolved_name(self.system.physics().tuning(self.size, temperature))
    }

    /// All that decides the samples, besides the system, the size and the temperature.
    fn source(&self) -> Source {
        let sweeps = |chosen: Option<usize>| chosen.map_or("measured".to_owned(), |count| count.to_string());
        // For the plain XY model, `auto` is `metropolis` at every size and temperature.
        let is_local = self.algorithm == Algorithm::Auto && self.system.is_plain_xy();
        let algorithm = if is_local { Algorithm::Metropolis } else { self.algorithm };
        let (algorithm, burn_in, thin) = (algorithm.name(), sweeps(self.burn_in), sweeps(self.thin));
        Source::MonteCarlo(format!(
            "{algorithm}, seed {}, {} samples, burn-in {burn_in}, thin {thin}",
            self.seed, self.samples
        ))
    }

    fn diagnostics_row(&self, request: &Request, diagnostics: &Diagnostics) -> Row {
        let (temperature, Diagnostics { chains, burn_in, thin, .. }) = (request.temperature, diagnostics.clone());
        let [energy, magnetization] = [ENERGY, MAGNETIZATION].map(|place| diagnostics.watched[place].samples);
        Row::default()
            .count("size", self.size)
            .number("temperature", temperature)
            .text("algorithm", self.algorithm_at(temperature))
            .count("samples", self.samples)
            .count("chains", chains)
            .count("burn_in", burn_in)
            .count("thin", thin)
            .number("acceptance", diagnostics.acceptance())
            .number("autocorrelation_energy", energy.correlation())
            .number("autocorrelation_magnetization", magnetization.correlation())
            .number("correlation_noise", energy.error())
            .number(INDEPENDENT, diagnostics.independent(self.samples))
            .text("start", request.start(&self.system).name())
    }

    /// All the work, not yet begun.
    fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for (index, request) in self.requests().enumerate() {
            parts.extend(request.shards().map(|shard| Part { index, shard, written: BTreeMap::new() }));
        }
        parts
    }

    fn write_tables(&self, job: &Job, parts: Vec<Part>) -> Result<()> {
        let merge = |mut whole: Part, part: Part| {
            whole.shard.diagnostics.merge(&part.shard.diagnostics);
            whole.shard.tally.merge(part.shard.tally);
            whole
        };
        let by_temperature = parts.into_iter().chunk_by(|part| part.index);
        let (mut measured, mut rows, mut notes) = (Vec::new(), Vec::new(), Notes::default());
        for whole in by_temperature.into_iter().filter_map(|(_, parts)| parts.reduce(merge)) {
            let Shard { request, tally, diagnostics, .. } = whole.shard;
            measured.push(tally.observables(&self.system, request.temperature, &request.worth()));
            rows.push(self.diagnostics_row(&request, &diagnostics));
            let start = self.system.physics().tuning(self.size, request.temperature).start;
            if start == Start::BothPhases && !request.has_pilot() {
                let reason = "two phases may coexist, and with both `burn_in` and `thin` set nothing checks that the \
                              chains leave the ordered one; leave either out to have that checked";
                notes.add(reason, request.temperature);
            }
        }
        observables::write(job, self.size, &self.temperatures.0, &measured, notes)?;
        Table::from_iter(rows).write(&job.folder().join(DIAGNOSTICS))
    }
}

impl Stage for Mcmc {
    fn about() -> About {
        let exact_samples = Some(INDEPENDENT.into());
        let diagnostics = TableDescription { file: DIAGNOSTICS.into(), exact_samples, ..TableDescription::default() };
        About {
            name: "mcmc".into(),
            version: 2,
            description: "Equilibrated, nearly independent Monte Carlo samples".into(),
            files: "configurations, observables.csv, diagnostics.csv".into(),
            results: Results { summary: Vec::new(), tables: vec![observables::description(), diagnostics] },
            ..About::default()
        }
    }

    fn check(&mut self, _: &Surroundings) -> Result<Outlook, Problem> {
        self.temperatures.sort();
        let manifest = Manifest {
            system: self.system.clone(),
            size: self.size,
            temperatures: self.temperatures.0.as_slice().into(),
            samples: self.samples,
            source: self.source(),
            ..Manifest::default()
        };
        // Burn-in and the check of the spacing cost as much as a few thousand samples.
        let seconds_per_spin = 3e-10 * self.size.max(16) as f64 * (1.0 + 2000.0 / self.samples as f64);
        let mut outlook = outlook::storing(Some(manifest), seconds_per_spin);
        if !self.keep {
            let withheld = Some(Withheld { sort: Sort::Configurations, setting: "keep: false" });
            outlook = Outlook { provides: Vec::new(), bytes: 0, withheld, ..outlook };
        }
        outlook.to_store_less = Some("ask for fewer samples, set `keep: false`");
        outlook.provides.push(Sort::Table);
        Ok(outlook)
    }

    fn contents(&self, _: &Outlook) -> Option<Contents> {
        let contents = observables::contents(&self.system)
            .columns(DIAGNOSTICS, ["size", "temperature", "algorithm", "samples", "chains", "burn_in", "thin"])
            .columns(DIAGNOSTICS, ["acceptance", "autocorrelation_energy", "autocorrelation_magnetization"])
            .columns(DIAGNOSTICS, ["correlation_noise", INDEPENDENT, "start"]);
        Some(contents)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let temperatures = &self.temperatures.0;
        let mut parts = job.load_checkpoint().unwrap_or_else(|| self.parts());
        let create = || ConfigurationsWriter::create(job.folder(), temperatures, self.samples, self.size);
        let writer = self.keep.then(create).transpose()?;
        if let Some(writer) = &writer {
            parts.par_iter_mut().try_for_each(|part| part.restart_unless_whole(job, writer))?;
        }
        let counter = Counter::new(job, temperatures.len() * self.samples);
        counter.add(parts.iter().map(|part| part.shard.drawn()).sum())?;
        let meter = Meter::new(&self.system);
        loop {
            // A bridge hands parts out one by one, which suits their uneven lengths.
            let unfinished = parts.iter_mut().filter(|part| !part.shard.is_done());
            unfinished.par_bridge().try_for_each(|part| part.advance(job, &meter, writer.as_ref(), &counter))?;
            if parts.iter().all(|part| part.shard.is_done()) {
                return self.write_tables(job, parts);
            }
            // Syncing only spares work after a power cut, and can take longer than a request to stop may wait.
            if job.continue_or_stop().is_ok() {
                writer.iter().try_for_each(ConfigurationsWriter::sync)?;
            }
            job.save_checkpoint(&parts)?;
        }
    }
}

/// A shard, with the proof of what it has stored. A checkpoint is the list of these.
#[derive(Serialize, Deserialize)]
struct Part {
    /// The place of its temperature.
    index: usize,
    shard: Shard,
    /// Each run of samples that it wrote, by the number of the first.
    written: BTreeMap<usize, Written>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Written {
    samples: usize,
    hash: [u8; blake3::OUT_LEN],
}

impl Written {
    fn of(angles: &[f32], size: usize) -> Self {
        Self { samples: angles.len() / (size * size), hash: blake3::hash(bytemuck::cast_slice(angles)).into() }
    }
}

impl Part {
    /// Works until the shard is done or a checkpoint is due.
    fn advance(
        &mut self,
        job: &Job,
        meter: &Meter,
        writer: Option<&ConfigurationsWriter>,
        counter: &Counter,
    ) -> Result<()> {
        let size = self.shard.request.size;
        let mut store = |first, angles: &[f32]| {
            self.written.insert(first, Written::of(angles, size));
            writer.map_or(Ok(()), |writer| writer.write(self.index, first, angles))
        };
        let sweeps_between_looks = (1 << 15) / size.pow(2) + 1;
        while !self.shard.is_done() && !job.checkpoint_due() {
            let before = self.shard.drawn();
            for _ in 0..sweeps_between_looks {
                if !self.shard.is_done() {
                    self.shard.advance(meter, &mut store)?;
                }
            }
            // A request to stop is met at the checkpoint that it makes due.
            let _ = counter.add(self.shard.drawn().saturating_sub(before));
        }
        Ok(())
    }

    /// A shard always draws the same samples, so one whose stored samples are damaged simply starts again.
    fn restart_unless_whole(&mut self, job: &Job, writer: &ConfigurationsWriter) -> Result<()> {
        let Request { size, temperature, .. } = self.shard.request;
        for (&first, written) in &self.written {
            job.continue_or_stop()?;
            if Written::of(&writer.read(self.index, first..first + written.samples)?, size) != *written {
                tracing::warn!("stored samples at T = {temperature} are damaged or missing, so they are drawn again");
                self.shard.restart();
                self.written.clear();
                break;
            }
        }
        Ok(())
    }
}
