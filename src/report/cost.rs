//! What the results of a report cost: time by stage, and time for each independent sample.

use anyhow::Result;
use itertools::Itertools;

use super::section::MOST_FIGURES;
use super::study::Study;
use super::tables::{Row, Sheet};
use crate::formats::{ANGLES, Table};
use crate::stage::{Artifact, Predecessor};

pub fn timings(jobs: &[Predecessor]) -> Sheet {
    let row = |jobs: &[Predecessor]| {
        let devices = jobs.iter().map(|job| &job.device).unique().join(", ");
        let seconds: f64 = jobs.iter().map(|job| job.seconds).sum();
        let core_seconds: f64 = jobs.iter().map(|job| job.core_seconds).sum();
        let numbers = [jobs.len().to_string(), format!("{seconds:.1}"), format!("{core_seconds:.1}")];
        Row::new(vec![jobs[0].stage.clone(), devices], numbers)
    };
    let rows = jobs.chunk_by(|a, b| a.stage == b.stage).map(row).collect();
    Sheet::plain(&["stage", "device"], &["jobs", "seconds", "core-seconds"], rows)
}

/// The independent samples that a job holds.
enum Harvest {
    /// They follow the Boltzmann law. The count is NaN if the job could not vouch for all its temperatures.
    Exact(f64),
    /// They come from a model, as it is.
    Approximate(f64),
}

fn harvest(job: &Artifact, study: &Study) -> Result<Option<Harvest>> {
    for table in &study.results_of(&job.stage).tables {
        if let Some(column) = &table.exact_samples {
            return Ok(Some(Harvest::Exact(Table::read(job.file(&table.file)?)?.numbers(column)?.iter().sum())));
        }
    }
    let samples = job.manifest().ok().flatten().filter(|_| job.files.contains_key(ANGLES) && job.cost.training > 0.0);
    Ok(samples.map(|samples| Harvest::Approximate((samples.temperatures.len() * samples.samples) as f64)))
}

/// The cost of an independent sample by each route, if the report holds an exact one that starts from other samples.
pub fn per_sample(study: &Study) -> Result<Option<Sheet>> {
    let counting_tables = study.described_tables().into_iter().filter(|table| table.exact_samples.is_some());
    let files = [ANGLES].into_iter().chain(counting_tables.map(|table| table.file.as_str()));
    let (mut rows, mut has_exact_model) = (Vec::new(), false);
    for case in files.flat_map(|file| study.cases_with(file)).unique().take(4 * MOST_FIGURES) {
        let job = study.results[case][0];
        let (count, exact) = match harvest(job, study)? {
            None => continue,
            Some(Harvest::Approximate(count)) => (count, "no"),
            Some(Harvest::Exact(count)) => {
                has_exact_model |= !study.overview.stages[&case.stage].inputs.is_empty();
                (count, if count.is_nan() { "too few effective samples" } else { "yes" })
            }
        };
        let costs = [job.cost.sampling, job.cost.sampling + job.cost.training].map(|seconds| 1e6 * seconds / count);
        let numbers = [format!("{count:.0}"), format!("{:.1}", costs[0]), format!("{:.1}", costs[1])];
        rows.push(Row { case: Some(case.clone()), ..Row::new(vec![case.name(), exact.to_owned()], numbers) });
    }
    let headings = ["independent samples", "core-µs each", "core-µs each, with training"];
    Ok(has_exact_model.then(|| Sheet::plain(&["samples", "exact"], &headings, rows)))
}
