//! Equilibrates a set of chains, finds how far apart their samples must be, and draws them.
//!
//! A [`Shard`] moves one sweep at a time and can be stored between any two, so that a
//! resumed run gives the same bytes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Algorithm, Batch, Chains, Meter, Tally};
use crate::random;
use crate::simd::LANES;
use crate::stats::{BLOCKS, LagOne, Worth, autocorrelation};

/// A pilot run must be this many times as long as the spacing that it finds.
const PILOT_SPACINGS: usize = 40;
const SHORTEST_PILOT: usize = 64;
/// The spacing is widened until the kept samples correlate less than this.
const CORRELATION_LIMIT: f64 = 0.09;
/// Kept angles are handed over in runs of about this many per chain.
const RUN_LENGTH: usize = 16_384;

/// The samples wanted at one temperature.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Request {
    pub size: usize,
    pub temperature: f64,
    pub samples: usize,
    pub algorithm: Algorithm,
    pub burn_in: Option<usize>,
    pub thin: Option<usize>,
    pub seed: u64,
    pub keep: bool,
}

impl Request {
    /// What the random streams are drawn from.
    pub fn stream_words(&self) -> [u64; 4] {
        [self.seed, self.size as u64, random::temperature_word(self.temperature), self.samples as u64]
    }

    /// Different chains are independent whatever the spacing. Parts of one chain are too, if they hold many samples
    /// at the measured spacing.
    pub fn worth(&self) -> Worth {
        let parts_are_independent = self.thin.is_none() && self.samples >= 16 * BLOCKS;
        Worth::of_runs(self.samples, if parts_are_independent { BLOCKS } else { LANES })
    }

    /// Splits the work in a way that depends on the request alone, each part long enough to repay its burn-in.
    pub fn shards(self) -> impl Iterator<Item = Shard> {
        let least = if self.size < 32 { 32_768 } else { 4096 };
        let count = (self.samples / least).clamp(1, 64);
        (0..count).map(move |index| Shard::new(self, index * self.samples / count..(index + 1) * self.samples / count))
    }
}

/// The evidence that samples are equilibrated and independent.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Diagnostics {
    pub chains: usize,
    /// Sweeps before the first sample.
    pub burn_in: usize,
    /// Sweeps between samples.
    pub thin: usize,
    pub energy: LagOne,
    pub magnetization: LagOne,
    moved: f64,
    sweeps: f64,
}

impl Diagnostics {
    pub fn merge(&mut self, other: &Self) {
        self.chains += other.chains;
        self.burn_in = self.burn_in.max(other.burn_in);
        self.thin = self.thin.max(other.thin);
        self.energy.merge(&other.energy);
        self.magnetization.merge(&other.magnetization);
        self.moved += other.moved;
        self.sweeps += other.sweeps;
    }

    /// The mean Metropolis acceptance, or the mean share of the lattice in a Wolff cluster.
    pub fn acceptance(&self) -> f64 {
        self.moved / self.sweeps
    }
}

#[derive(Serialize, Deserialize)]
enum Phase {
    BurnIn,
    /// Energy and magnetisation after every sweep, lanes interleaved, until `length` sweeps are there.
    Pilot {
        series: [Vec<f64>; 2],
        length: usize,
    },
    Sampling(Sampling),
    Done,
}

#[derive(Default, Serialize, Deserialize)]
struct Sampling {
    sweeps: usize,
    previous: Vec<[f64; 2]>,
    /// The angles of each chain that are not yet handed over.
    kept: Vec<Vec<f32>>,
}

/// Sixteen chains that fill one stretch of a request's samples, one chain after the other.
#[derive(Serialize, Deserialize)]
pub struct Shard {
    pub request: Request,
    samples: Range<usize>,
    chains: Option<Chains>,
    phase: Phase,
    pub tally: Tally,
    pub diagnostics: Diagnostics,
}

impl Shard {
    fn new(request: Request, samples: Range<usize>) -> Self {
        let tally = Tally::new(request.size, request.samples);
        let diagnostics = Diagnostics { chains: LANES, ..Diagnostics::default() };
        Self { request, samples, chains: None, phase: Phase::BurnIn, tally, diagnostics }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// The same shard before its first sweep.
    pub fn restart(&mut self) {
        *self = Self::new(self.request, self.samples.clone());
    }

    /// How many of the request's samples this shard has drawn.
    pub fn drawn(&self) -> usize {
        match &self.phase {
            Phase::BurnIn | Phase::Pilot { .. } => 0,
            Phase::Sampling(sampling) => self.samples.len() * (sampling.sweeps / self.diagnostics.thin) / self.steps(),
            Phase::Done => self.samples.len(),
        }
    }

    /// Makes one sweep. `store` is handed kept angles with the number of their first sample.
    pub fn advance<E>(
        &mut self,
        meter: &mut Meter,
        store: impl FnMut(usize, &[f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut chains = self.chains.take().unwrap_or_else(|| self.start());
        self.phase = match std::mem::replace(&mut self.phase, Phase::Done) {
            Phase::BurnIn => self.burn_in(&mut chains),
            Phase::Pilot { series, length } => self.pilot(&mut chains, meter, series, length),
            Phase::Sampling(sampling) => self.sample(&mut chains, meter, sampling, store)?,
            Phase::Done => Phase::Done,
        };
        self.chains = (!self.is_done()).then_some(chains);
        Ok(())
    }

    /// Chains start ordered: a random start can freeze with a twist round the torus.
    fn start(&self) -> Chains {
        let Request { size, temperature, algorithm, .. } = self.request;
        let words = [&self.request.stream_words()[..], &[self.samples.start as u64]].concat();
        Chains::new(Batch::ordered(size), temperature, algorithm, random::stream("mcmc", &words))
    }

    fn burn_in(&mut self, chains: &mut Chains) -> Phase {
        if self.diagnostics.burn_in < self.request.burn_in.unwrap_or(SHORTEST_PILOT / 2) {
            chains.sweep();
            chains.adapt();
            self.diagnostics.burn_in += 1;
            return Phase::BurnIn;
        }
        match (self.request.burn_in, self.request.thin) {
            (Some(_), Some(thin)) => self.start_sampling(thin),
            _ => Phase::Pilot { series: Default::default(), length: SHORTEST_PILOT },
        }
    }

    fn pilot(&mut self, chains: &mut Chains, meter: &mut Meter, mut series: [Vec<f64>; 2], length: usize) -> Phase {
        chains.sweep();
        self.diagnostics.burn_in += 1;
        for one in meter.measure(&chains.batch) {
            series[0].push(one.energy);
            series[1].push(one.magnetization);
        }
        if series[0].len() < length * LANES {
            return Phase::Pilot { series, length };
        }
        // The first quarter may still remember the start.
        let spacings = series.each_ref().map(|values| spacing(&values[length / 4 * LANES..], length / PILOT_SPACINGS));
        match spacings {
            [Some(energy), Some(magnetization)] => {
                self.start_sampling(self.request.thin.unwrap_or(energy.max(magnetization)))
            }
            _ => Phase::Pilot { series, length: length + length / 4 },
        }
    }

    fn start_sampling(&mut self, thin: usize) -> Phase {
        self.tally = Tally::new(self.request.size, self.request.samples);
        self.diagnostics =
            Diagnostics { chains: LANES, burn_in: self.diagnostics.burn_in, thin, ..Diagnostics::default() };
        Phase::Sampling(Sampling { kept: vec![Vec::new(); LANES], ..Sampling::default() })
    }

    /// The fewest steps that measure the correlation well enough to judge it.
    fn steps_to_judge(&self) -> usize {
        match (self.request.thin, self.request.size) {
            (Some(_), _) => 2,
            (None, ..=32) => 128,
            (None, _) => 64,
        }
    }

    /// Short requests run on, unkept, until their correlation can be judged.
    fn steps(&self) -> usize {
        self.samples.len().div_ceil(LANES).max(self.steps_to_judge())
    }

    fn samples_of(&self, lane: usize) -> Range<usize> {
        let edge = |lane: usize| self.samples.start + lane * self.samples.len() / LANES;
        edge(lane)..edge(lane + 1)
    }

    fn sample<E>(
        &mut self,
        chains: &mut Chains,
        meter: &mut Meter,
        mut sampling: Sampling,
        store: impl FnMut(usize, &[f32]) -> Result<(), E>,
    ) -> Result<Phase, E> {
        chains.sweep();
        sampling.sweeps += 1;
        self.diagnostics.moved += chains.moved();
        self.diagnostics.sweeps += 1.0;
        let thin = self.diagnostics.thin;
        if !sampling.sweeps.is_multiple_of(thin) {
            return Ok(Phase::Sampling(sampling));
        }
        let step = sampling.sweeps / thin;
        let measured = meter.measure(&chains.batch);
        for (previous, one) in sampling.previous.iter().zip(&measured) {
            self.diagnostics.energy.add(previous[0], one.energy);
            self.diagnostics.magnetization.add(previous[1], one.magnetization);
        }
        sampling.previous.clear();
        sampling.previous.extend(measured.iter().map(|one| [one.energy, one.magnetization]));

        if step <= self.samples.len().div_ceil(LANES) {
            let numbers: [_; LANES] = std::array::from_fn(|lane| self.samples_of(lane).nth(step - 1));
            self.tally.add(&chains.batch, &measured, |lane| numbers[lane].map(|number| (number, 1.0)));
            if self.request.keep {
                self.keep(&chains.batch, numbers, &mut sampling.kept, store)?;
            }
        }

        let last = step == self.steps();
        if self.request.thin.is_none() && (last || step == 4 * self.steps_to_judge()) {
            let Diagnostics { energy, magnetization, .. } = self.diagnostics;
            if energy.correlation().abs().max(magnetization.correlation().abs()) >= CORRELATION_LIMIT {
                self.diagnostics.burn_in += sampling.sweeps;
                return Ok(self.start_sampling(thin + thin.div_ceil(3)));
            }
        }
        if last {
            self.tally.settle();
            return Ok(Phase::Done);
        }
        Ok(Phase::Sampling(sampling))
    }

    fn keep<E>(
        &self,
        batch: &Batch,
        numbers: [Option<usize>; LANES],
        kept: &mut [Vec<f32>],
        mut store: impl FnMut(usize, &[f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let sites = self.request.size.pow(2);
        for (lane, angles) in batch.to_angles().chunks(sites).enumerate() {
            let Some(number) = numbers[lane] else { continue };
            let run = &mut kept[lane];
            run.extend_from_slice(angles);
            if run.len() >= RUN_LENGTH || number + 1 == self.samples_of(lane).end {
                store(number + 1 - run.len() / sites, run)?;
                run.clear();
            }
        }
        Ok(())
    }
}

/// The sweeps after which a series has forgotten itself, unless that is more than `most`.
fn spacing(series: &[f64], most: usize) -> Option<usize> {
    // A correlation of 0.2 is well above the noise; decay at the same rate reaches 0.04 at twice that lag.
    const CLEAR: f64 = 0.2;
    let correlation = autocorrelation(series, LANES);
    let mut earlier = 1.0;
    for lag in 1..=most {
        let now = correlation(lag).abs();
        if now < CLEAR {
            let crossing = lag as f64 - (CLEAR - now) / (earlier - now);
            return Some((2.0 * crossing).ceil() as usize).filter(|&spacing| spacing <= most);
        }
        earlier = now;
    }
    None
}
