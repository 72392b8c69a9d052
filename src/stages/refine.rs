//! `refine`: Monte Carlo started from given samples, beside hot and cold starts.

use std::f32::consts::PI;
use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use rand::RngExt;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::survey::over_stretches;
use super::{outlook, whole};
use crate::formats::{Configurations, ConfigurationsWriter, Manifest, Row, Source, Table};
use crate::random::{self, Stream};
use crate::simd::LANES;
use crate::stage::figures::{Column, Mark, Plot, Reference, Results, Rows, Split, TEMPERATURE, TableDescription};
use crate::stage::{About, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};
use crate::stats::{BLOCKS, Moments, Worth};
use crate::xy::{self, Algorithm, Batch, Chains, Meter};

const RELAXATION: &str = "relaxation.csv";
const TRACKED: [&str; 4] = ["energy", "magnetization", "vortex_density", "vorticity"];
/// The hot and cold starts are for comparison, and need no more chains than this.
const MOST_COMPARED: usize = 512;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Refine {
    /// Sweeps from each sample, each one Metropolis pass with its over-relaxation.
    #[serde(default = "whole::<20>")]
    #[schemars(range(max = 100_000))]
    sweeps: usize,
    /// Each temperature draws from this and T.
    #[serde(default)]
    seed: u64,
}

/// What a chain starts from.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Generated,
    Hot,
    Cold,
}

const STARTS: [Start; 3] = [Start::Generated, Start::Hot, Start::Cold];

impl Start {
    fn name(self) -> &'static str {
        match self {
            Self::Generated => "generated",
            Self::Hot => "hot",
            Self::Cold => "cold",
        }
    }

    /// A chain's first state for each of the samples in `angles`.
    fn batch(self, size: usize, angles: &[f32], rng: &mut Stream) -> Batch {
        match self {
            Self::Generated => Batch::from_angles(size, angles),
            Self::Hot => Batch::from_angles(size, &angles.iter().map(|_| rng.random_range(-PI..PI)).collect_vec()),
            Self::Cold => Batch::ordered(size),
        }
    }
}

/// The tracked observables of the chains from one start, before the first sweep and after each.
type Relaxation = Vec<[Moments; TRACKED.len()]>;

/// The work at one temperature.
struct Refinement<'a> {
    stage: &'a Refine,
    data: &'a Configurations,
    index: usize,
    writer: &'a ConfigurationsWriter,
    counter: &'a Counter<'a>,
}

impl Refinement<'_> {
    fn temperature(&self) -> f64 {
        self.data.temperatures[self.index]
    }

    /// Refines these stretches of samples, and returns the relaxation from each of [`STARTS`].
    fn refine(&self, stretches: &[Range<usize>]) -> Result<[Relaxation; STARTS.len()]> {
        let (size, sites) = (self.data.size(), self.data.size().pow(2));
        let mut meter = Meter::new(size);
        let mut relaxations = STARTS.map(|_| vec![Default::default(); self.stage.sweeps + 1]);
        for stretch in stretches {
            let all_angles = self.data.read(self.index, stretch.clone())?;
            for (first, angles) in stretch.clone().step_by(LANES).zip(all_angles.chunks(LANES * sites)) {
                let starts = if first < MOST_COMPARED { &STARTS[..] } else { &[Start::Generated] };
                for (&start, relaxation) in starts.iter().zip(&mut relaxations) {
                    let words =
                        [self.stage.seed, random::temperature_word(self.temperature()), first as u64, start as u64];
                    let mut rng = random::stream("refine", &words);
                    let batch = start.batch(size, angles, &mut rng);
                    let mut chains = Chains::new(batch, self.temperature(), Algorithm::Metropolis, rng);
                    self.relax(&mut chains, angles.len() / sites, &mut meter, relaxation)?;
                    if start == Start::Generated {
                        self.writer.write(self.index, first, &chains.batch.to_angles()[..angles.len()])?;
                    }
                }
                self.counter.add(angles.len() / sites)?;
            }
        }
        Ok(relaxations)
    }

    /// Sweeps the chains, and adds what the first `count` of them pass through to `relaxation`.
    fn relax(&self, chains: &mut Chains, count: usize, meter: &mut Meter, relaxation: &mut Relaxation) -> Result<()> {
        for (sweep, tracked) in relaxation.iter_mut().enumerate() {
            if sweep > 0 {
                self.counter.continue_or_stop()?;
                chains.sweep();
            }
            for one in &meter.measure(&chains.batch)[..count] {
                let values = [one.energy, one.magnetization, one.vortex_density, one.vorticity];
                tracked.iter_mut().zip(values).for_each(|(moments, value)| moments.add(value));
            }
        }
        Ok(())
    }

    /// The rows of `relaxation.csv`.
    fn rows(&self, worth: &Worth) -> Result<Vec<Row>> {
        let parts = over_stretches(self.data, |stretches| self.refine(stretches))?;
        let at = Row::default().count("size", self.data.size()).number("temperature", self.temperature());
        let mut rows = Vec::new();
        for (start, sweep) in STARTS.into_iter().cartesian_product(0..=self.stage.sweeps) {
            let mut row = at.clone().text("start", start.name()).count("sweep", sweep);
            for (place, name) in TRACKED.into_iter().enumerate() {
                let moments: Moments = parts.iter().map(|part| part[start as usize][sweep][place]).sum();
                let mean = moments.mean().widened(worth.widening());
                row = row.with_error(name, mean.value, mean.error);
            }
            rows.push(row);
        }
        Ok(rows)
    }
}

fn description() -> TableDescription {
    let plot = |observable: &str| {
        let compared = |start: Start, mark| Reference {
            label: format!("{} start", start.name()),
            y: observable.into(),
            rows: Rows::with("start", start.name()),
            mark,
        };
        Plot {
            mark: Mark::Band,
            rows: Rows::with("start", Start::Generated.name()),
            split: Split::Panels(Column::new(TEMPERATURE, "T")),
            references: vec![compared(Start::Hot, Mark::Dashed), compared(Start::Cold, Mark::Band)],
            ..Plot::new(Column::new("sweep", "sweeps"), xy::column(observable))
        }
    };
    TableDescription {
        file: RELAXATION.into(),
        title: "Relaxation under Monte Carlo".into(),
        caption: "Chains started from the samples, from random spins and from ordered spins.".into(),
        rank: 50,
        plots: vec![plot("energy"), plot("magnetization")],
        ..TableDescription::default()
    }
}

impl Stage for Refine {
    fn about() -> About {
        About {
            name: "refine".into(),
            version: 2,
            description: "Monte Carlo started from each sample, and how fast it settles beside hot and cold starts"
                .into(),
            inputs: vec![Port::one("samples", Sort::Configurations)],
            files: "configurations, relaxation.csv".into(),
            results: Results::of_table(description()),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        let samples = surroundings.manifest("samples");
        outlook::refuse_weights(samples, "refine", "samples")?;
        let refined = samples.map(|samples| Manifest { source: Source::Derived, density: false, ..samples.clone() });
        let mut outlook = outlook::storing(refined, 3e-9 * (self.sweeps + 2) as f64);
        outlook.provides.push(Sort::Table);
        Ok(outlook)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let data = &Configurations::open(&job.input("samples")?.files)?;
        let writer = &ConfigurationsWriter::create(job.folder(), &data.temperatures, data.samples(), data.size())?;
        let counter = &Counter::new(job, data.temperatures.len() * data.samples());
        let worth = Worth::of_runs(data.samples(), BLOCKS);
        let rows_at = |index| Refinement { stage: self, data, index, writer, counter }.rows(&worth);
        let rows: Vec<_> = (0..data.temperatures.len()).into_par_iter().map(rows_at).collect::<Result<_>>()?;
        Notes::everywhere(worth.doubt, &data.temperatures).write(job)?;
        Table::from_iter(rows.into_iter().flatten()).write(&job.folder().join(RELAXATION))
    }
}
