//! What the inputs of a report cost: time by stage, and time for each independent sample.

use anyhow::Result;
use itertools::{Itertools, izip};

use super::cases::{Case, MOST_FIGURES, cases_with};
use super::literature::Sheet;
use super::overview::Overview;
use crate::formats::{ANGLES, Configurations, LOG_WEIGHT, Table};
use crate::stage::Artifact;
use crate::text;

fn core_seconds(job: &Artifact) -> f64 {
    job.seconds * job.cpus as f64
}

pub fn timings(inputs: &[Artifact]) -> Sheet {
    let row = |jobs: &[Artifact]| {
        let devices = jobs.iter().map(|job| &job.device).unique().join(", ");
        let (seconds, cores) = (jobs.iter().map(|job| job.seconds).sum(), jobs.iter().map(core_seconds).sum());
        (
            "",
            vec![
                jobs[0].stage.clone(),
                devices,
                jobs.len().to_string(),
                text::duration(seconds),
                text::duration(cores),
            ],
        )
    };
    let header = ["stage", "device", "jobs", "time", "core time"].map(str::to_owned).to_vec();
    Sheet { header, rows: inputs.chunk_by(|a, b| a.stage == b.stage).map(row).collect(), naming: 2 }
}

/// The core-seconds of a job and of the jobs of these kinds that it came from, if the report has them all.
fn with_ancestors(job: &Artifact, kinds: &[&str], inputs: &[Artifact], overview: &Overview) -> Option<f64> {
    let parents = overview.stages[&job.stage]
        .inputs
        .iter()
        .filter(|parent| kinds.contains(&overview.stages[*parent].kind.as_str()));
    let cost = |parent: &String| {
        let is_parent = |other: &&Artifact| {
            other.stage == *parent && other.axes.iter().all(|(axis, label)| job.axes.get(axis) == Some(label))
        };
        with_ancestors(inputs.iter().find(is_parent)?, kinds, inputs, overview)
    };
    Some(core_seconds(job) + parents.map(cost).sum::<Option<f64>>()?)
}

/// How many independent samples a job holds, and whether they follow the Boltzmann law.
fn independent_samples(job: &Artifact, kind: &str) -> Result<Option<(f64, bool)>> {
    Ok(match kind {
        "mcmc" => {
            let table = Table::read(job.file("diagnostics.csv")?)?;
            let rows = izip!(
                table.numbers("samples")?,
                table.numbers("autocorrelation_energy")?,
                table.numbers("autocorrelation_magnetization")?
            );
            Some((rows.map(|(count, e, m)| count * (1.0 - e.max(m).max(0.0)) / (1.0 + e.max(m).max(0.0))).sum(), true))
        }
        "correct" => {
            let table = Table::read(job.file("efficiency.csv")?)?;
            let rows = izip!(
                table.numbers("samples")?,
                table.numbers("effective_samples")?,
                table.numbers("autocorrelation_time")?
            );
            Some((
                rows.map(
                    |(count, effective, time)| {
                        if job.files.contains_key(LOG_WEIGHT) { effective } else { count / (2.0 * time) }
                    },
                )
                .sum(),
                true,
            ))
        }
        "sample" => Configurations::open(&job.files)
            .map(|data| Some(((data.temperatures.len() * data.samples()) as f64, false)))?,
        _ => None,
    })
}

/// The cost of an independent sample by each route, if the report holds an exact sampler to compare.
pub fn per_sample(inputs: &[Artifact], overview: &Overview) -> Result<Option<Sheet>> {
    if cases_with(inputs, "efficiency.csv").is_empty() {
        return Ok(None);
    }
    let cases = [ANGLES, "diagnostics.csv"].into_iter().flat_map(|file| cases_with(inputs, file)).unique_by(Case::name);
    let mut rows = Vec::new();
    for case in cases.take(4 * MOST_FIGURES) {
        let job = case.seeds[0];
        let Some((count, exact)) = independent_samples(job, &overview.stages[case.stage].kind)? else { continue };
        let costs = [&["sample"][..], &["sample", "train"]].map(|kinds| with_ancestors(job, kinds, inputs, overview));
        let costs = costs.map(|seconds| {
            seconds.map_or("not among the inputs".to_owned(), |seconds| format!("{:.1}", 1e6 * seconds / count))
        });
        rows.push((
            "",
            [case.name(), if exact { "yes" } else { "no" }.to_owned(), format!("{count:.0}")]
                .into_iter()
                .chain(costs)
                .collect(),
        ));
    }
    let header = ["samples", "exact", "independent samples", "core-µs each", "core-µs each, with training"]
        .map(str::to_owned)
        .to_vec();
    Ok(Some(Sheet { header, rows, naming: 2 }))
}
