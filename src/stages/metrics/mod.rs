//! `metrics`: how closely samples match a reference, beside what a perfect sampler would score.

mod figures;
mod scores;
mod yardstick;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::notes::Notes;
use super::survey::{Survey, Weighted};
use super::temperatures::Temperatures;
use super::{equilibrium, outlook};
use crate::formats::marks::Marks;
use crate::formats::{Manifest, Table, position_of};
use crate::stage::{About, Contents, Job, Outlook, Port, Problem, Sort, Stage, Summary, Surroundings};
use crate::stats::Estimate;
use scores::{Scored, Scoring};

pub use figures::{all_scores, headline_scores};
pub use yardstick::Yardstick;

/// The summary holds the mean over T of each of these for each observable, and of its ceiling.
const SCORES: [&str; 3] = ["overlap", "distance", "emd"];

const METRICS: &str = "metrics.csv";
const HISTOGRAMS: &str = "histograms.csv";

const OWN_SAMPLES: &str = "the scored samples";
const TRAINING_DATA: &str = "the training data of the samples' model";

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
    Problem::new("inputs.reference", cause, "give the reference's stage another `seed`, or import other samples")
}

impl Metrics {
    /// Refuses samples and a reference that do not belong together, or that are known to share their origin.
    fn check_pair(&self, samples: &Manifest, reference: &Manifest) -> Result<(), Problem> {
        if samples.system != reference.system {
            let (ours, theirs) = (&samples.system, &reference.system);
            let cause = format!("the samples are of the system {ours}, but the reference is of the system {theirs}");
            return Err(Problem::new("inputs.reference", cause, "give both the same `system`"));
        }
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
        for &temperature in samples.temperatures.iter() {
            place_in(&reference.temperatures, temperature)?;
            if samples.source.repeats(&reference.source) {
                return Err(repeats(OWN_SAMPLES));
            }
            if samples.lineage.has_seen(&reference.source, temperature) {
                return Err(repeats(TRAINING_DATA));
            }
        }
        Ok(())
    }

    fn summary(&self, table: &Table) -> Result<Summary> {
        let mut summary = means(table, "")?;
        for (zone, temperatures) in &self.zones {
            let rows = table.filtered("temperature", |cell| position_of(cell.number(), &temperatures.0).is_some())?;
            summary.extend(means(&rows, &format!("{zone}_"))?);
        }
        Ok(summary)
    }
}

/// Where a temperature of the samples stands in the reference.
fn place_in(reference: &[f64], temperature: f64) -> Result<usize, Problem> {
    position_of(temperature, reference).ok_or_else(|| {
        let cause = format!("the reference lacks the temperature {temperature} of the samples");
        Problem::new("inputs.reference", cause, "give both the same `temperatures`")
    })
}

/// The mean of each score over the rows that have it, and of its ceiling over the same rows.
fn means(rows: &Table, prefix: &str) -> Result<Summary> {
    let mut summary = Summary::new();
    for (score, ceiling, (observable, _)) in itertools::iproduct!(SCORES, ["", "ceiling_"], figures::SCORED) {
        let column = format!("{score}_{observable}");
        let known = rows.filtered(&column, |cell| cell.number().is_finite())?;
        let mean = Estimate::mean_of(&known.numbers(&format!("{ceiling}{column}"))?).value;
        summary.insert(format!("{prefix}{ceiling}{column}"), mean);
    }
    Ok(summary)
}

impl Stage for Metrics {
    fn about() -> About {
        About {
            name: "metrics".into(),
            version: 2,
            description:
                "Histogram overlap, earth mover's distance and bin-free distance of m and e from a reference, with ceilings".into(),
            inputs: vec![Port::one("samples", Sort::Configurations), Port::one("reference", Sort::Configurations)],
            files: "metrics.csv, histograms.csv, summary.json".into(),
            results: figures::results(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        self.zones.values_mut().for_each(Temperatures::sort);
        let samples = surroundings.manifest("samples");
        if let Some((samples, reference)) = samples.zip(surroundings.manifest("reference")) {
            self.check_pair(samples, reference)?;
        }
        Ok(outlook::measuring(samples))
    }

    fn contents(&self, outlook: &Outlook) -> Option<Contents> {
        let system = &outlook.manifest.as_ref()?.system;
        let scores = figures::all_scores();
        let names = scores.iter().map(|score| &score.name).collect_vec();
        let ceilings = scores.iter().flat_map(|score| &score.ceiling).collect_vec();
        let mut contents = Contents::default()
            .columns(METRICS, ["size", "temperature", "samples", "reference_samples", "effective_samples"])
            .estimates(METRICS, &names)
            .columns(METRICS, ceilings.iter().copied())
            .columns(HISTOGRAMS, ["size", "temperature", "observable", "centre", "width", "samples", "reference"]);
        for side in ["", "reference_"] {
            for name in Survey::followed(system) {
                contents = contents.columns(METRICS, [format!("{side}{name}"), format!("{side}{name}_spread")]);
            }
            contents = contents.columns(METRICS, system.states().is_none().then(|| format!("{side}kappa")));
        }
        for prefix in std::iter::once(String::new()).chain(self.zones.keys().map(|zone| format!("{zone}_"))) {
            contents = contents.numbers(names.iter().chain(&ceilings).map(|name| format!("{prefix}{name}")));
        }
        Some(contents)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let (samples, reference) = (Weighted::open(job.input("samples")?)?, Weighted::open(job.input("reference")?)?);
        let training_marks = Marks::of_training(&job.input("samples")?.files)?;
        let claims_equilibrium = equilibrium::is_claimed(job.input("reference")?.manifest()?.as_ref());
        let temperatures = &samples.data.temperatures;
        let counter = Counter::new(job, temperatures.len() * (samples.data.samples() + reference.data.samples()));
        let score_at = |index: usize| {
            let place = place_in(&reference.data.temperatures, temperatures[index])?;
            let (ours, our_marks) = samples.survey_and_mark(index, &counter)?;
            let (theirs, their_marks) = reference.survey_and_mark(place, &counter)?;
            ensure!(!their_marks.meets(&our_marks), repeats(OWN_SAMPLES));
            ensure!(!their_marks.meets(&training_marks), repeats(TRAINING_DATA));
            if claims_equilibrium {
                equilibrium::verify(&theirs, "reference samples")?;
            }
            Ok(Scoring { size: samples.data.size(), samples: &ours, reference: &theirs }.score(self.seed))
        };
        let scored: Vec<Scored> = (0..temperatures.len()).into_par_iter().map(score_at).collect::<Result<_>>()?;

        let (mut rows, mut bars, mut notes) = (Vec::new(), Vec::new(), Notes::default());
        for part in scored {
            rows.push(part.row);
            bars.extend(part.bars);
            notes.merge(part.notes);
        }
        let table = Table::from_iter(rows);
        table.write(&job.folder().join(METRICS))?;
        Table::from_iter(bars).write(&job.folder().join(HISTOGRAMS))?;
        notes.write(job)?;
        job.write_summary(self.summary(&table)?)
    }
}
