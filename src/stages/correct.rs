//! `correct`: makes samples with a known density exact, by weights or by an independence Metropolis chain.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rand::RngExt;
use rand::distr::{Distribution, weighted::WeightedIndex};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::outlook;
use super::survey::Weighted;
use crate::figures::{Better, Column, Mark, Plot, Results, TableDescription};
use crate::formats::{Configurations, ConfigurationsWriter, LOG_DENSITY, LOG_WEIGHT, Manifest, Row, Table, npy};
use crate::random::{self, Stream};
use crate::stage::{About, Contents, Job, Outlook, Port, Problem, Sort, Stage, Summary, Surroundings};
use crate::stats::{BLOCKS, Doubt, Estimate, block_of, integrated_time, relative_weights};

const EFFICIENCY: &str = "efficiency.csv";
const INDEPENDENT: &str = "independent_samples";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Method {
    #[default]
    Metropolis,
    Reweight,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Correct {
    /// `metropolis` gives a chain in which a rejected sample repeats the last; `reweight` gives each a weight.
    #[serde(default)]
    method: Method,
    /// Each temperature's chain draws from this and T.
    #[serde(default)]
    seed: u64,
}

fn lacks_density() -> Problem {
    let advice =
        "draw them from `model: autoregressive` or a plugin with `density: true`, or improve these with `refine`";
    Problem::new("inputs.samples", "the samples have no density, so they cannot be corrected", advice)
}

/// The sample at each step of a chain that is offered each in turn. It starts from a weighted draw, to need no burn-in.
fn chain(weights: &[f64], rng: &mut Stream) -> Result<Vec<usize>> {
    let mut current = WeightedIndex::new(weights)?.sample(rng);
    let offer = |offered: usize| {
        if rng.random::<f64>() * weights[current] < weights[offered] {
            current = offered;
        }
        current
    };
    Ok((0..weights.len()).map(offer).collect())
}

/// Writes the samples that `picks` names. Each is the one of its own number, or repeats the one before.
fn write_picks(data: &Configurations, index: usize, picks: &[usize], writer: &ConfigurationsWriter) -> Result<()> {
    let sites = data.size().pow(2);
    for stretch in data.stretches() {
        let mut angles = data.read(index, stretch.clone())?;
        if picks[stretch.start] != stretch.start {
            angles[..sites].copy_from_slice(&data.read(index, picks[stretch.start]..picks[stretch.start] + 1)?);
        }
        for place in (1..stretch.len()).filter(|place| picks[stretch.start + place] != stretch.start + place) {
            angles.copy_within((place - 1) * sites..place * sites, place * sites);
        }
        writer.write(index, stretch.start, &angles)?;
    }
    Ok(())
}

/// The samples at one temperature, corrected.
struct Corrected {
    /// The row of `efficiency.csv`.
    row: Row,
    log_weights: Vec<f64>,
    doubt: Option<Doubt>,
}

impl Correct {
    fn correct(
        &self,
        samples: &Weighted,
        index: usize,
        log_density: &[f64],
        writer: &ConfigurationsWriter,
        counter: &Counter,
    ) -> Result<Corrected> {
        let (data, count) = (&samples.data, log_density.len());
        let (temperature, sites) = (data.temperatures[index], data.size().pow(2) as f64);
        let survey = samples.survey(index, counter)?;
        let energy = survey.energy();
        let log_weights = energy
            .iter()
            .zip(log_density)
            .map(|(energy, density)| -energy * sites / temperature - density)
            .collect_vec();
        ensure!(
            log_weights.iter().all(|weight| weight.is_finite()),
            "{LOG_DENSITY} gives a sample at T = {temperature} no chance, although it was drawn"
        );
        let (weights, log_scale) = relative_weights(&log_weights);
        let steps =
            chain(&weights, &mut random::stream("correct", &[self.seed, random::temperature_word(temperature)]))?;
        write_picks(
            data,
            index,
            &if self.method == Method::Metropolis { steps.clone() } else { (0..count).collect() },
            writer,
        )?;

        let mut blocks = [[0.0; 2]; BLOCKS];
        for (sample, weight) in weights.iter().enumerate() {
            let block = &mut blocks[block_of(sample, count)];
            *block = [block[0] + 1.0, block[1] + weight];
        }
        let worth = data.system.worth_of_weights(&weights, energy);
        let mut free_energy = worth
            .of_mean_weight(&weights)
            .jackknife(&blocks, |means| -temperature * (means[1].ln() + log_scale) / sites);
        // The weights of a very good model scatter less than single precision can bias its terms.
        let terms = energy[0].abs() + temperature * (1.0 + log_density[0].abs() / sites);
        free_energy.error = free_energy.error.hypot(f64::from(f32::EPSILON) * terms);
        if data.system.is_nearly_frozen(energy) {
            // Equal weights then do not show excitations that the model misses, nor the few that it may waste.
            let (missed, wasted) =
                (data.system.free_energy_of_lone_spins(temperature), 2.0 * temperature / (count as f64 * sites));
            free_energy.error = free_energy.error.hypot(missed).hypot(wasted);
        }
        let autocorrelation_time = integrated_time(&steps.iter().map(|&sample| energy[sample]).collect_vec());
        let independent = match self.method {
            _ if worth.doubt == Some(Doubt::RuledByFew) => f64::NAN,
            Method::Reweight => worth.effective,
            Method::Metropolis => count as f64 / (2.0 * autocorrelation_time),
        };
        let row = Row::default()
            .count("size", data.size())
            .number("temperature", temperature)
            .count("samples", count)
            .number("ess", worth.effective / count as f64)
            .number("effective_samples", worth.effective)
            .number(
                "acceptance",
                steps.iter().enumerate().filter(|(step, sample)| step == *sample).count() as f64 / count as f64,
            )
            .number("autocorrelation_time", autocorrelation_time)
            .with_error("free_energy", free_energy.value, free_energy.error)
            .number(INDEPENDENT, independent);
        Ok(Corrected { row, log_weights, doubt: worth.doubt })
    }
}

fn results() -> Results {
    let ess = Column::new("ess", "effective share of samples")
        .defined("ESS", "The effective share of the samples after reweighting, averaged over temperatures.")
        .better(Better::Higher);
    let least_ess = Column::new("least_ess", "least effective share")
        .defined("least ESS", "The effective share at the temperature where it is least.")
        .better(Better::Higher);
    let acceptance = Column::new("acceptance", "acceptance")
        .defined("acceptance", "The share of samples that the Metropolis chain accepts, averaged over temperatures.")
        .better(Better::Higher);
    let drawn = [ess.clone(), acceptance.clone(), Column::new("free_energy", "free energy per site")];
    let table = TableDescription {
        file: EFFICIENCY.into(),
        title: "Efficiency of the exact sampler".into(),
        caption: "The effective share of samples after reweighting, the acceptance of the Metropolis chain, and the \
                  free energy per site."
            .into(),
        rank: 60,
        plots: drawn.map(|column| Plot::against_temperature(column, Mark::Bars)).into(),
        other_columns: None,
        exact_samples: Some(INDEPENDENT.into()),
    };
    Results { summary: vec![ess, least_ess, acceptance], tables: vec![table] }
}

impl Stage for Correct {
    fn about() -> About {
        About {
            name: "correct".into(),
            version: 3,
            description: "Removes a model's error from samples with a known density, and measures the free energy"
                .into(),
            inputs: vec![Port::one("samples", Sort::Configurations)],
            files: "configurations, efficiency.csv, summary.json; log_weight.npy after `reweight`".into(),
            results: results(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        let samples = surroundings.manifest("samples");
        if samples.is_some_and(|samples| !samples.density) {
            return Err(lacks_density());
        }
        outlook::refuse_weights(samples, "correct", "samples")?;
        let weights = self.method == Method::Reweight;
        let mut outlook =
            outlook::storing(samples.map(|samples| Manifest { density: false, weights, ..samples.clone() }), 5e-9);
        outlook.provides.push(Sort::Table);
        Ok(outlook)
    }

    fn contents(&self, _: &Outlook) -> Option<Contents> {
        let contents = Contents::default()
            .numbers(["ess", "least_ess", "acceptance"])
            .columns(EFFICIENCY, ["size", "temperature", "samples", "ess", "effective_samples", "acceptance"])
            .columns(EFFICIENCY, ["autocorrelation_time", INDEPENDENT])
            .estimates(EFFICIENCY, ["free_energy"]);
        Some(contents)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let samples = Weighted::open(job.input("samples")?)?;
        let data = &samples.data;
        let log_density = data.per_sample(LOG_DENSITY)?.ok_or_else(lacks_density)?;
        let writer = ConfigurationsWriter::create(job.folder(), &data.temperatures, data.samples(), data.size())?;
        let counter = Counter::new(job, samples.total_samples());
        let at = |(index, log_density)| self.correct(&samples, index, log_density, &writer, &counter);
        let corrected: Vec<Corrected> =
            log_density.par_chunks(data.samples()).enumerate().map(at).collect::<Result<_>>()?;
        let (mut rows, mut log_weights, mut notes) = (Vec::new(), Vec::new(), Notes::default());
        for (part, &temperature) in corrected.into_iter().zip(&data.temperatures) {
            rows.push(part.row);
            log_weights.extend(part.log_weights);
            if let Some(doubt) = part.doubt {
                notes.add(doubt, temperature);
            }
        }
        if self.method == Method::Reweight {
            npy::write(&job.folder().join(LOG_WEIGHT), &[data.temperatures.len(), data.samples()], &log_weights)?;
        }
        let table = Table::from_iter(rows);
        table.write(&job.folder().join(EFFICIENCY))?;
        notes.write(job)?;
        let (ess, acceptance) = (table.numbers("ess")?, table.numbers("acceptance")?);
        job.write_summary(Summary::from([
            ("ess".to_owned(), Estimate::mean_of(&ess).value),
            ("least_ess".to_owned(), ess.into_iter().fold(f64::INFINITY, f64::min)),
            ("acceptance".to_owned(), Estimate::mean_of(&acceptance).value),
        ]))
    }
}
