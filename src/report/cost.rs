//! What the inputs of a report cost: time by stage, and time for each independent sample.

use anyhow::Result;
use itertools::Itertools;

use super::cases::{MOST_FIGURES, cases_with};
use super::literature::Sheet;
use super::overview::Overview;
use crate::formats::{ANGLES, Table};
use crate::stage::Artifact;
use crate::text;

pub fn timings(inputs: &[Artifact]) -> Sheet {
    let row = |jobs: &[Artifact]| {
        let devices = jobs.iter().map(|job| &job.device).unique().join(", ");
        let seconds = jobs.iter().map(|job| job.seconds).sum();
        let core_seconds = jobs.iter().map(|job| job.core_seconds).sum();
        let cells = [jobs.len().to_string(), text::duration(seconds), text::duration(core_seconds)];
        ("", [jobs[0].stage.clone(), devices].into_iter().chain(cells).collect())
    };
    let header = ["stage", "device", "jobs", "time", "core time"].map(str::to_owned).to_vec();
    Sheet { header, rows: inputs.chunk_by(|a, b| a.stage == b.stage).map(row).collect(), naming: 2 }
}

/// The independent samples that a job holds.
enum Harvest {
    /// They follow the Boltzmann law. The count is NaN if the job could not vouch for all its temperatures.
    Exact(f64),
    /// They come from a model, as it is.
    Approximate(f64),
}

fn harvest(job: &Artifact, overview: &Overview) -> Result<Option<Harvest>> {
    for table in &overview.results_of(&job.stage).tables {
        if let Some(column) = &table.exact_samples {
            return Ok(Some(Harvest::Exact(Table::read(job.file(&table.file)?)?.numbers(column)?.iter().sum())));
        }
    }
    let samples = job.manifest().ok().flatten().filter(|_| job.files.contains_key(ANGLES) && job.cost.training > 0.0);
    Ok(samples.map(|samples| Harvest::Approximate((samples.temperatures.len() * samples.samples) as f64)))
}

/// The cost of an independent sample by each route, if the report holds an exact one that starts from other samples.
pub fn per_sample(inputs: &[Artifact], overview: &Overview) -> Result<Option<Sheet>> {
    let counting_tables = overview.tables().into_iter().filter(|table| table.exact_samples.is_some());
    let files = [ANGLES].into_iter().chain(counting_tables.map(|table| table.file.as_str()));
    let cases = files.flat_map(|file| cases_with(inputs, file)).unique_by(|case| case.name());
    let (mut rows, mut has_exact_model) = (Vec::new(), false);
    for case in cases.take(4 * MOST_FIGURES) {
        let job = case.seeds[0];
        let (count, exact) = match harvest(job, overview)? {
            None => continue,
            Some(Harvest::Approximate(count)) => (count, "no"),
            Some(Harvest::Exact(count)) => {
                has_exact_model |= !overview.stages[case.stage].inputs.is_empty();
                (count, if count.is_nan() { "too few effective samples" } else { "yes" })
            }
        };
        let costs = [job.cost.sampling, job.cost.sampling + job.cost.training].map(|seconds| 1e6 * seconds / count);
        let numbers = [format!("{count:.0}"), format!("{:.1}", costs[0]), format!("{:.1}", costs[1])];
        rows.push(("", [case.name(), exact.to_owned()].into_iter().chain(numbers).collect()));
    }
    let header = ["samples", "exact", "independent samples", "core-µs each", "core-µs each, with training"];
    Ok(has_exact_model.then(|| Sheet { header: header.map(str::to_owned).to_vec(), rows, naming: 2 }))
}
