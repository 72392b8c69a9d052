//! `metrics`: how closely samples match a reference, beside what a perfect sampler would score.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use itertools::Itertools;
use rand::SeedableRng;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outline::{Outline, fingerprint};
use super::survey::{Counter, Survey, Weighted};
use super::temperatures::Temperatures;
use crate::formats::{Origin, Row, Table, position_of};
use crate::random::{self, Stream};
use crate::stage::{About, Job, Outlook, Port, Problem, Sort, Stage, Summary, Surroundings};
use crate::stats::Bins;

const MAGNETIZATION_BINS: Bins = Bins { from: 0.0, to: 1.0, count: 40 };
const ENERGY_BINS: Bins = Bins { from: -2.0, to: 0.0, count: 80 };

/// The columns whose means over T make the summary.
const SCORES: [&str; 8] = [
    "overlap_magnetization",
    "overlap_energy",
    "ceiling_overlap_magnetization",
    "ceiling_overlap_energy",
    "emd_magnetization",
    "emd_energy",
    "ceiling_emd_magnetization",
    "ceiling_emd_energy",
];

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    /// A map from a name to temperatures of the samples. Each zone adds its own means to the summary.
    #[serde(default)]
    zones: BTreeMap<String, Temperatures>,
    /// Draws the resamples behind the ceiling and the errors.
    #[serde(default)]
    seed: u64,
}

fn repeats(what: &str) -> Problem {
    let cause = format!("the reference repeats {what}, so the scores would flatter them");
    Problem::new("inputs.reference", cause, "give the reference's stage another `seed`")
}

impl Metrics {
    /// For each temperature of the samples, its place in the reference.
    fn pair(&self, samples: &Outline, reference: &Outline) -> Result<Vec<usize>, Problem> {
        if samples.size != reference.size {
            let cause =
                format!("the samples have size {}, but the reference has size {}", samples.size, reference.size);
            return Err(Problem::new("inputs.reference", cause, "give both the same `size`"));
        }
        for (zone, temperatures) in &self.zones {
            if zone == "ceiling" {
                return Err(Problem::new("zones.ceiling", "a zone cannot be named `ceiling`", "give it another name"));
            }
            if let Some(lacking) = temperatures.0.iter().find(|&&one| position_of(one, &samples.temperatures).is_none())
            {
                let cause = format!("zone `{zone}` has the temperature {lacking}, which the samples lack");
                return Err(Problem::new(
                    &format!("zones.{zone}"),
                    cause,
                    "use the same `temperatures` as for the samples",
                ));
            }
        }
        let (own, trained_on): (HashSet<_>, HashSet<_>) =
            (samples.marks.iter().collect(), samples.trained_on.iter().collect());
        let place = |&temperature: &f64| {
            let place = position_of(temperature, &reference.temperatures).ok_or_else(|| {
                let cause = format!("the reference lacks the temperature {temperature} of the samples");
                Problem::new("inputs.reference", cause, "give both the same `temperatures`")
            })?;
            match reference.marks.get(place) {
                Some(mark) if own.contains(mark) => Err(repeats("the scored samples")),
                Some(mark) if trained_on.contains(mark) => Err(repeats("the training data of the samples' model")),
                _ => Ok(place),
            }
        };
        samples.temperatures.iter().map(place).collect()
    }

    /// The row of `metrics.csv` at one temperature, and those of `histograms.csv`.
    fn score(&self, size: usize, temperature: f64, surveys: [Survey; 2]) -> (Row, Vec<Row>) {
        let effective = surveys.each_ref().map(Survey::effective_samples);
        let counts = effective.map(|count| (count.round() as usize).max(1));
        let at = Row::default().count("size", size).number("temperature", temperature);
        let mut row =
            at.clone().count("samples", surveys[0].energy.len()).count("reference_samples", surveys[1].energy.len());
        row = row.number("effective_samples", effective[0]);
        let (mut rng, mut bars) =
            (random::stream("metrics", &[self.seed, random::temperature_word(temperature)]), Vec::new());
        let magnetization =
            surveys.each_ref().map(|survey| MAGNETIZATION_BINS.histogram(&survey.magnetization, &survey.weights));
        let energy = surveys.each_ref().map(|survey| ENERGY_BINS.histogram(&survey.energy, &survey.weights));
        for (name, bins, [ours, theirs]) in
            [("magnetization", MAGNETIZATION_BINS, magnetization), ("energy", ENERGY_BINS, energy)]
        {
            // Its own stream, so that the ceiling is the same for every model scored against this reference.
            let [ceiling, _] = theirs.resampled_score(&theirs, counts, &mut Stream::from_rng(&mut rng));
            let [_, error] = ours.resampled_score(&theirs, counts, &mut Stream::from_rng(&mut rng));
            let score = ours.score(&theirs);
            row = row
                .with_error(&format!("overlap_{name}"), score.overlap, error.overlap)
                .number(format!("ceiling_overlap_{name}"), ceiling.overlap);
            row = row
                .with_error(&format!("emd_{name}"), score.emd, error.emd)
                .number(format!("ceiling_emd_{name}"), ceiling.emd);
            let shares =
                ours.shares.iter().zip(&theirs.shares).enumerate().filter(|(_, (ours, theirs))| *ours + *theirs > 0.0);
            bars.extend(shares.map(|(bin, (&ours, &theirs))| {
                at.clone()
                    .text("observable", name)
                    .number("centre", bins.centre(bin))
                    .number("width", bins.width())
                    .number("samples", ours)
                    .number("reference", theirs)
            }));
        }
        for (prefix, survey) in ["", "reference_"].into_iter().zip(surveys) {
            for (name, values) in
                [("magnetization", &survey.magnetization), ("energy", &survey.energy), ("vorticity", &survey.vorticity)]
            {
                let total: f64 = survey.weights.iter().sum();
                let average = |of: &dyn Fn(f64) -> f64| {
                    values.iter().zip(&survey.weights).map(|(&value, weight)| of(value) * weight).sum::<f64>() / total
                };
                let mean = average(&|value| value);
                row = row
                    .number(format!("{prefix}{name}"), mean)
                    .number(format!("{prefix}{name}_spread"), average(&|value| (value - mean).powi(2)).sqrt());
            }
            row = row.number(format!("{prefix}kappa"), survey.tally.observables(temperature).kappa);
        }
        (row, bars)
    }

    fn summary(&self, table: &Table) -> Result<Summary> {
        let zone = |(name, temperatures): (&String, &Temperatures)| {
            let rows = table.filtered("temperature", |cell| position_of(cell.number(), &temperatures.0).is_some())?;
            anyhow::Ok((format!("{name}_"), rows))
        };
        let zones: Vec<_> = self.zones.iter().map(zone).try_collect()?;
        let mut summary = Summary::new();
        for (prefix, rows) in [(String::new(), table.clone())].into_iter().chain(zones) {
            for score in SCORES {
                summary.insert(
                    format!("{prefix}{score}"),
                    rows.numbers(score)?.iter().sum::<f64>() / rows.rows.len() as f64,
                );
            }
        }
        Ok(summary)
    }
}

impl Stage for Metrics {
    fn about() -> About {
        About {
            name: "metrics".into(),
            version: 1,
            description:
                "Histogram overlap and earth mover's distance of m and e against a reference, with the ceiling".into(),
            inputs: vec![Port::one("samples", Sort::Configurations), Port::one("reference", Sort::Configurations)],
            files: "metrics.csv, histograms.csv, summary.json".into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        self.zones.values_mut().for_each(Temperatures::sort);
        if let Some((samples, reference)) = surroundings.facts("samples").zip(surroundings.facts("reference")) {
            self.pair(samples, reference)?;
        }
        Ok(Outline::table_outlook(surroundings.facts("samples")))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let (samples, reference) = (Weighted::open(job.input("samples")?)?, Weighted::open(job.input("reference")?)?);
        let origin = Origin::read(&job.input("samples")?.files)?.unwrap_or_default();
        let outline = Outline { trained_on: origin.trained_on, ..Outline::of(&samples.data)? };
        let places = self.pair(&outline, &Outline::of(&reference.data)?)?;
        let counter = Counter::new(job, samples.total_samples() + places.len() * reference.data.samples());
        let seen: HashSet<&String> = outline.marks.iter().chain(&outline.trained_on).collect();
        // A reordered copy has another first sample, so every sample is looked at.
        let is_new = |configuration: &[f32]| match seen.contains(&fingerprint(configuration)) {
            true => Err(repeats("the scored samples or their model's training data").into()),
            false => Ok(()),
        };
        let at = |(index, &place): (usize, &usize)| {
            let surveys = [samples.survey(index, &counter, |_| Ok(()))?, reference.survey(place, &counter, is_new)?];
            Ok(self.score(outline.size, outline.temperatures[index], surveys))
        };
        let (rows, bars): (Vec<Row>, Vec<Vec<Row>>) = places.par_iter().enumerate().map(at).collect::<Result<_>>()?;
        let table = Table::from_iter(rows);
        table.write(&job.folder().join("metrics.csv"))?;
        Table::from_iter(bars.into_iter().flatten()).write(&job.folder().join("histograms.csv"))?;
        Origin::pass_on(&job.input("samples")?.files, job.folder())?;
        job.write_summary(self.summary(&table)?)
    }
}
