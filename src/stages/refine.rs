//! `refine`: Monte Carlo started from given samples, beside hot and cold starts.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::survey::over_stretches;
use super::{outlook, whole};
use crate::figures::{Column, Mark, Plot, Reference, Results, Rows, Split, TEMPERATURE, TableDescription};
use crate::formats::{Configurations, ConfigurationsWriter, Lineage, Manifest, Row, Source, Table};
use crate::measure::Meter;
use crate::monte_carlo::{Algorithm, Chains, random_angles};
use crate::random::{self, Stream};
use crate::simd::LANES;
use crate::stage::{About, Contents, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};
use crate::stats::{BLOCKS, Moments, Worth};
use crate::systems;

const RELAXATION: &str = "relaxation.csv";
/// The hot and cold starts are for comparison, and need no more chains than this.
const MOST_COMPARED: usize = 512;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Refine {
    /// Sweeps from each sample, each one pass of single-site updates, with over-relaxation for the XY model.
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
    fn angles(self, angles: &[f32], rng: &mut Stream) -> Vec<f32> {
        match self {
            Self::Generated => angles.to_vec(),
            Self::Hot => random_angles(angles.len(), rng),
            Self::Cold => vec![0.0; angles.len()],
        }
    }
}

/// For the chains from one start, before the first sweep and after each: the moments of each term that is shown.
type Relaxation = Vec<Vec<Moments>>;

/// The work at one temperature.
struct Refinement<'a> {
    stage: &'a Refine,
    data: &'a Configurations,
    meter: &'a Meter<'a>,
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
        let (system, terms) = (&self.data.system, self.meter.shown().count());
        let mut relaxations = STARTS.map(|_| vec![vec![Moments::default(); terms]; self.stage.sweeps + 1]);
        for stretch in stretches {
            let all_angles = self.data.read(self.index, stretch.clone())?;
            for (first, angles) in stretch.clone().step_by(LANES).zip(all_angles.chunks(LANES * sites)) {
                let starts = if first < MOST_COMPARED { &STARTS[..] } else { &[Start::Generated] };
                for (&start, relaxation) in starts.iter().zip(&mut relaxations) {
                    let words =
                        [self.stage.seed, random::temperature_word(self.temperature()), first as u64, start as u64];
                    let mut rng = random::stream("refine", &words);
                    let batch = system.batch(size, &start.angles(angles, &mut rng));
                    let mut chains = Chains::new(system, batch, self.temperature(), Algorithm::Metropolis, rng);
                    self.relax(&mut chains, angles.len() / sites, relaxation)?;
                    if start == Start::Generated {
                        self.writer.write(
                            self.index,
                            first,
                            &system.angles(&chains.batch, [0.0; LANES])[..angles.len()],
                        )?;
                    }
                }
                self.counter.add(angles.len() / sites)?;
            }
        }
        Ok(relaxations)
    }

    /// Sweeps the chains, and adds what the first `count` of them pass through to `relaxation`.
    fn relax(&self, chains: &mut Chains, count: usize, relaxation: &mut Relaxation) -> Result<()> {
        for (sweep, tracked) in relaxation.iter_mut().enumerate() {
            if sweep > 0 {
                self.counter.continue_or_stop()?;
                chains.sweep(&self.data.system);
            }
            let measured = self.meter.measure(&chains.batch);
            for (moments, (place, _)) in tracked.iter_mut().zip(self.meter.shown()) {
                measured.0[place][..count].iter().for_each(|&value| moments.add(value));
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
            for (place, (_, name)) in self.meter.shown().enumerate() {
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
            ..Plot::new(Column::new("sweep", "sweeps"), systems::column(observable))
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
        let refined = samples.map(|samples| Manifest {
            source: Source::Derived,
            density: false,
            lineage: Lineage::after([samples]),
            ..samples.clone()
        });
        let mut outlook = outlook::storing(refined, 3e-9 * (self.sweeps + 2) as f64);
        outlook.provides.push(Sort::Table);
        Ok(outlook)
    }

    fn contents(&self, outlook: &Outlook) -> Option<Contents> {
        let meter = Meter::new(&outlook.manifest.as_ref()?.system);
        let places = Contents::default().columns(RELAXATION, ["size", "temperature", "start", "sweep"]);
        Some(places.estimates(RELAXATION, meter.shown().map(|(_, name)| name)))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let data = &Configurations::open(&job.input("samples")?.files)?;
        let writer = &ConfigurationsWriter::create(job.folder(), &data.temperatures, data.samples(), data.size())?;
        let counter = &Counter::new(job, data.temperatures.len() * data.samples());
        let worth = Worth::of_runs(data.samples(), BLOCKS);
        let meter = &Meter::new(&data.system);
        let rows_at = |index| Refinement { stage: self, data, meter, index, writer, counter }.rows(&worth);
        let rows: Vec<_> = (0..data.temperatures.len()).into_par_iter().map(rows_at).collect::<Result<_>>()?;
        Notes::everywhere(worth.doubt, &data.temperatures).write(job)?;
        Table::from_iter(rows.into_iter().flatten()).write(&job.folder().join(RELAXATION))
    }
}
