//! Equilibrates a set of chains, finds how far apart their samples must be, and draws them.
//!
//! A [`Shard`] moves one sweep at a time and can be stored between any two, so that a
//! resumed run gives the same bytes.

use std::ops::Range;

use anyhow::{Result, anyhow};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::diagnostics::Step;
use super::pilot::{FIRST_HOT_CHAIN, PILOT_SPACINGS, Pilot, SHORTEST_PILOT, Verdict};
use super::{Algorithm, Chains, Diagnostics, random_angles};
use crate::measure::{Counted, Meter, Tally};
use crate::random;
use crate::simd::{LANES, PerLane};
use crate::stats::{BLOCKS, Worth};
use crate::system::System;
use crate::systems::updates::Start;

/// The spacing is widened until the kept samples correlate less than this.
const CORRELATION_LIMIT: f64 = 0.09;
/// Kept angles are handed over in runs of about this many per chain.
const RUN_LENGTH: usize = 16_384;
/// More measurements than this from one sample to the next would tell nothing new.
const MOST_PER_SAMPLE: usize = 8;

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
    /// Different chains are independent whatever the spacing. Parts of one chain are too, if they hold many samples
    /// at the measured spacing.
    pub fn worth(&self) -> Worth {
        let parts_are_independent = self.thin.is_none() && self.samples >= 16 * BLOCKS;
        Worth::of_runs(self.samples, if parts_are_independent { BLOCKS } else { LANES })
    }

    /// Splits the work in a way that depends on the request alone, each part long enough to repay its burn-in.
    pub fn shards(self) -> impl Iterator<Item = Shard> {
        let least = if self.size < 32 { 32_768 } else { 8192 };
        let count = (self.samples / least).clamp(1, 64);
        (0..count).map(move |index| Shard::new(self, index * self.samples / count..(index + 1) * self.samples / count))
    }

    /// Whether it leaves anything for a pilot run to find.
    pub fn has_pilot(&self) -> bool {
        self.burn_in.is_none() || self.thin.is_none()
    }

    /// Only a pilot can show that two starts agree, so without one all chains start alike.
    pub fn start(&self, system: &System) -> Start {
        match system.physics().tuning(self.size, self.temperature).start {
            start if start.is_two_sided() && !self.has_pilot() => Start::Ordered,
            start => start,
        }
    }

    /// The sweeps after which a pilot gives up: a minute or two of work, or as many as `burn_in` if that is more.
    fn patience(&self) -> usize {
        ((1 << 30) / self.size.pow(2)).clamp(20_000, 1 << 20).max(self.burn_in.unwrap_or(0))
    }

    fn failure(&self, cause: &str, sweeps: usize) -> anyhow::Error {
        let Self { size, temperature, .. } = self;
        let other_algorithm = if self.algorithm == Algorithm::Auto { "" } else { "`algorithm: auto`, " };
        anyhow!(
            "no equilibrium at L = {size} and T = {temperature}: after {sweeps} sweeps, {cause}; take \
             {other_algorithm}a smaller lattice or another temperature, or allow more time with a `burn_in` above {}",
            self.patience()
        )
    }
}

const APART: &str = "chains from a hot and a cold start still disagree, so one of them is in a metastable state, as \
                     at a first-order transition";
const CORRELATED: &str = "the chains still remember their past, as when they seldom pass between two phases";

#[derive(Serialize, Deserialize)]
enum Phase {
    /// Sweeps that nothing is learned from, of which this many are left.
    BurnIn(usize),
    Pilot(Pilot),
    Sampling(Sampling),
    Done,
}

#[derive(Default, Serialize, Deserialize)]
struct Sampling {
    sweeps: usize,
    previous: Option<Step>,
    /// The watched observables at each measurement since the last sample.
    window: Vec<Vec<PerLane>>,
    /// The angles of each chain that are not yet handed over.
    kept: Vec<Vec<f32>>,
}

/// Sixteen chains that fill one stretch of a request's samples, one chain after the other.
#[derive(Serialize, Deserialize)]
pub struct Shard {
    pub request: Request,
    samples: Range<usize>,
    chains: Option<Chains>,
    /// Two starts are always brought together by `auto`, which can undo the twists and stripes of a quench. Another
    /// algorithm takes over from there, and has a pilot of its own.
    is_preparing: bool,
    /// What the preparation found to be the least spacing.
    least_spacing: usize,
    phase: Phase,
    pub tally: Tally,
    pub diagnostics: Diagnostics,
}

impl Shard {
    fn new(request: Request, samples: Range<usize>) -> Self {
        Self {
            request,
            samples,
            chains: None,
            is_preparing: false,
            least_spacing: 1,
            phase: Phase::BurnIn(request.burn_in.unwrap_or(SHORTEST_PILOT / 2)),
            tally: Tally::new(request.size, request.samples),
            diagnostics: Diagnostics::default(),
        }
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
            Phase::BurnIn(_) | Phase::Pilot(_) => 0,
            Phase::Sampling(sampling) => self.samples.len() * (sampling.sweeps / self.diagnostics.thin) / self.steps(),
            Phase::Done => self.samples.len(),
        }
    }

    /// Makes one sweep. `store` is handed kept angles with the number of their first sample.
    pub fn advance(&mut self, meter: &Meter, store: impl FnMut(usize, &[f32]) -> Result<()>) -> Result<()> {
        let mut chains = self.chains.take().unwrap_or_else(|| self.start(meter.system));
        self.phase = match std::mem::replace(&mut self.phase, Phase::Done) {
            Phase::BurnIn(left) => self.burn_in(&mut chains, meter.system, left),
            Phase::Pilot(pilot) => self.pilot(&mut chains, meter, pilot)?,
            Phase::Sampling(sampling) => self.sample(&mut chains, meter, sampling, store)?,
            Phase::Done => Phase::Done,
        };
        self.chains = (!self.is_done()).then_some(chains);
        Ok(())
    }

    fn start(&mut self, system: &System) -> Chains {
        let Request { size, temperature, algorithm, seed, samples, .. } = self.request;
        let (start, sites) = (self.request.start(system), size * size);
        let words =
            [seed, size as u64, random::temperature_word(temperature), samples as u64, self.samples.start as u64];
        let mut rng = random::stream("mcmc", &words);
        let first_hot = match start {
            Start::Ordered => LANES,
            Start::Disordered => 0,
            Start::HotAndCold | Start::BothPhases => FIRST_HOT_CHAIN,
        };
        let angles = [vec![0.0; first_hot * sites], random_angles((LANES - first_hot) * sites, &mut rng)].concat();
        self.is_preparing = start.is_two_sided() && algorithm != Algorithm::Auto;
        let algorithm = if self.is_preparing { Algorithm::Auto } else { algorithm };
        Chains::new(system, system.batch(size, &angles), temperature, algorithm, rng)
    }

    fn burn_in(&mut self, chains: &mut Chains, system: &System, left: usize) -> Phase {
        if left > 0 {
            chains.sweep(system);
            chains.adapt();
            self.diagnostics.burn_in += 1;
            return Phase::BurnIn(left - 1);
        }
        match self.request.thin {
            Some(thin) if !self.request.has_pilot() => self.start_sampling(thin),
            _ => Phase::Pilot(Pilot::new()),
        }
    }

    fn pilot(&mut self, chains: &mut Chains, meter: &Meter, mut pilot: Pilot) -> Result<Phase> {
        chains.sweep(meter.system);
        self.diagnostics.burn_in += 1;
        let (start, patience) = (self.request.start(meter.system), self.request.patience());
        let cause = match pilot.step(start, || meter.disorder(&meter.measure(&chains.batch))) {
            None => return Ok(Phase::Pilot(pilot)),
            Some(Verdict::Spacing(spacing)) if self.is_preparing => {
                self.is_preparing = false;
                self.least_spacing = if start == Start::BothPhases { spacing } else { 1 };
                chains.switch_to(meter.system, self.request.algorithm);
                return Ok(Phase::BurnIn(SHORTEST_PILOT / 2));
            }
            Some(Verdict::Spacing(spacing)) => {
                return Ok(self.start_sampling(self.request.thin.unwrap_or(spacing.max(self.least_spacing))));
            }
            Some(Verdict::Apart) => APART,
            Some(Verdict::Correlated) => CORRELATED,
        };
        // Chains that have not moved in a sixteenth of the time cannot show 40 spacings in all of it.
        if pilot.sweeps >= patience || (pilot.sweeps >= patience / 16 && pilot.is_split()) {
            return Err(self.request.failure(cause, self.diagnostics.burn_in));
        }
        Ok(Phase::Pilot(pilot))
    }

    fn start_sampling(&mut self, thin: usize) -> Phase {
        self.tally = Tally::new(self.request.size, self.request.samples);
        self.diagnostics = Diagnostics::new(self.diagnostics.burn_in, thin);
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

    fn sample(
        &mut self,
        chains: &mut Chains,
        meter: &Meter,
        mut sampling: Sampling,
        store: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<Phase> {
        chains.sweep(meter.system);
        sampling.sweeps += 1;
        self.diagnostics.add_sweep(chains.moved());
        let thin = self.diagnostics.thin;
        let step = sampling.sweeps.div_ceil(thin);
        let sweeps_to_sample = step * thin - sampling.sweeps;
        // The table of a stored set describes that set. With nothing stored, the sweeps in between count as well.
        let stride = if self.request.keep { thin } else { thin.div_ceil(MOST_PER_SAMPLE) };
        if !sweeps_to_sample.is_multiple_of(stride) {
            return Ok(Phase::Sampling(sampling));
        }
        let measured = meter.measure(&chains.batch);
        let numbers: [_; LANES] = std::array::from_fn(|lane| self.samples_of(lane).nth(step - 1));
        let counted = numbers.map(|number| number.map(|number| Counted { number, weight: 1.0 }));
        self.tally.add(&measured, &counted);
        sampling.window.push(meter.disorder(&measured));
        if sweeps_to_sample > 0 {
            return Ok(Phase::Sampling(sampling));
        }

        if numbers.iter().any(Option::is_some) {
            self.tally.add_patterns(meter.system, &chains.batch, &measured, &counted);
            if self.request.keep {
                // A chain may never turn as a whole, although every direction is as likely.
                let turns = std::array::from_fn(|_| chains.dice.stream.random());
                self.keep(&meter.system.angles(&chains.batch, turns), numbers, &mut sampling.kept, store)?;
            }
        }
        let next = Step::of(std::mem::take(&mut sampling.window));
        if let Some(previous) = &sampling.previous {
            self.diagnostics.add_step(previous, &next);
        }
        sampling.previous = Some(next);
        self.after_step(step, sampling)
    }

    /// Goes on, ends, or starts again with samples further apart.
    fn after_step(&mut self, step: usize, sampling: Sampling) -> Result<Phase> {
        let (is_last, thin) = (step == self.steps(), self.diagnostics.thin);
        let is_judged = self.request.thin.is_none() && (is_last || step == 4 * self.steps_to_judge());
        if is_judged && self.diagnostics.strongest_correlation() >= CORRELATION_LIMIT {
            self.diagnostics.burn_in += sampling.sweeps;
            if thin * PILOT_SPACINGS > 2 * self.request.patience() {
                return Err(self.request.failure(CORRELATED, self.diagnostics.burn_in));
            }
            return Ok(self.start_sampling(thin + thin.div_ceil(3)));
        }
        if is_last {
            self.tally.settle();
            return Ok(Phase::Done);
        }
        Ok(Phase::Sampling(sampling))
    }

    fn keep(
        &self,
        angles: &[f32],
        numbers: [Option<usize>; LANES],
        kept: &mut [Vec<f32>],
        mut store: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let sites = self.request.size.pow(2);
        for (lane, angles) in angles.chunks(sites).enumerate() {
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
