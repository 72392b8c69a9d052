//! `refine`: Monte Carlo started from given samples, beside hot and cold starts.

use std::f32::consts::PI;

use anyhow::Result;
use rand::RngExt;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outline::Outline;
use super::survey::{Counter, over_stretches};
use super::whole;
use crate::formats::{Configurations, ConfigurationsWriter, Origin, Row, Table};
use crate::random;
use crate::simd::LANES;
use crate::stage::{About, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};
use crate::xy::{Algorithm, Batch, Chains, Meter};

const STARTS: [&str; 3] = ["generated", "hot", "cold"];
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

/// After each sweep, the count, sum and sum of squares of each tracked observable.
type Relaxation = Vec<[[f64; 3]; TRACKED.len()]>;

impl Refine {
    /// Sweeps the first `count` lanes of a batch, adding what they pass through to `relaxation`.
    fn relax(&self, mut chains: Chains, count: usize, meter: &mut Meter, relaxation: &mut Relaxation) -> Batch {
        for (sweep, sums) in relaxation.iter_mut().enumerate() {
            if sweep > 0 {
                chains.sweep();
            }
            for one in &meter.measure(&chains.batch)[..count] {
                for (sum, value) in
                    sums.iter_mut().zip([one.energy, one.magnetization, one.vortex_density, one.vorticity])
                {
                    *sum = [sum[0] + 1.0, sum[1] + value, sum[2] + value * value];
                }
            }
        }
        chains.batch
    }

    fn refine(
        &self,
        data: &Configurations,
        index: usize,
        writer: &ConfigurationsWriter,
        counter: &Counter,
    ) -> Result<Vec<Row>> {
        let (size, sites, temperature) = (data.size(), data.size().pow(2), data.temperatures[index]);
        let parts = over_stretches(data, |stretches| {
            let (mut meter, mut relaxations) =
                (Meter::new(size), STARTS.map(|_| vec![Default::default(); self.sweeps + 1]));
            for stretch in stretches {
                for (first, angles) in
                    stretch.clone().step_by(LANES).zip(data.read(index, stretch.clone())?.chunks(LANES * sites))
                {
                    let mut relax = |start: usize, batch: &dyn Fn(&mut random::Stream) -> Batch| {
                        let mut rng = random::stream(
                            "refine",
                            &[self.seed, random::temperature_word(temperature), first as u64, start as u64],
                        );
                        let chains = Chains::new(batch(&mut rng), temperature, Algorithm::Metropolis, rng);
                        self.relax(chains, angles.len() / sites, &mut meter, &mut relaxations[start])
                    };
                    writer.write(
                        index,
                        first,
                        &relax(0, &|_| Batch::from_angles(size, angles)).to_angles()[..angles.len()],
                    )?;
                    if first < MOST_COMPARED {
                        relax(1, &|rng| {
                            Batch::from_angles(
                                size,
                                &angles.iter().map(|_| rng.random_range(-PI..PI)).collect::<Vec<_>>(),
                            )
                        });
                        relax(2, &|_| Batch::ordered(size));
                    }
                    counter.add(angles.len() / sites)?;
                }
            }
            Ok(relaxations)
        })?;
        let row = |(start, sweep): (usize, usize)| {
            let row = Row::default()
                .count("size", size)
                .number("temperature", temperature)
                .text("start", STARTS[start])
                .count("sweep", sweep);
            TRACKED.iter().enumerate().fold(row, |row, (tracked, name)| {
                let [count, sum, squares] =
                    [0, 1, 2].map(|power| parts.iter().map(|part| part[start][sweep][tracked][power]).sum::<f64>());
                let variance = (squares / count - (sum / count).powi(2)).max(0.0);
                row.with_error(name, sum / count, (variance / (count - 1.0)).sqrt())
            })
        };
        Ok(itertools::iproduct!(0..STARTS.len(), 0..=self.sweeps).map(row).collect())
    }
}

impl Stage for Refine {
    fn about() -> About {
        About {
            name: "refine".into(),
            version: 1,
            description: "Monte Carlo started from each sample, and how fast it settles beside hot and cold starts"
                .into(),
            inputs: vec![Port::one("samples", Sort::Configurations)],
            files: "configurations, relaxation.csv".into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        let samples: Option<&Outline> = surroundings.facts("samples");
        if samples.is_some_and(|samples| samples.is_weighted) {
            return Err(Problem::new(
                "inputs.samples",
                "`refine` cannot use weighted samples",
                "make them with `method: metropolis`",
            ));
        }
        let outline = samples.map(|samples| Outline { marks: Vec::new(), has_density: false, ..samples.clone() });
        let mut outlook = Outline::outlook(outline, 3e-9 * (self.sweeps + 2) as f64);
        outlook.provides.push(Sort::Table);
        Ok(outlook)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let data = Configurations::open(&job.input("samples")?.files)?;
        data.refuse_weights("refine")?;
        let writer = ConfigurationsWriter::create(job.folder(), &data.temperatures, data.samples(), data.size())?;
        let counter = Counter::new(job, data.temperatures.len() * data.samples());
        let rows: Vec<_> = (0..data.temperatures.len())
            .into_par_iter()
            .map(|index| self.refine(&data, index, &writer, &counter))
            .collect::<Result<_>>()?;
        Origin::pass_on(&job.input("samples")?.files, job.folder())?;
        Table::from_iter(rows.into_iter().flatten()).write(&job.folder().join("relaxation.csv"))
    }
}
