//! What `run` and `plan` print about their jobs.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::print;
use crate::engine::{Outcome, Status};
use crate::experiment::Experiment;
use crate::stage::Axes;
use crate::store::Hash;

#[derive(Serialize)]
struct Listed<'a> {
    stage: &'a str,
    axes: &'a Axes,
    key: Option<Hash>,
    status: Status,
    reason: &'a str,
    /// How long the job took when it ran.
    seconds: Option<f64>,
    core_seconds: Option<f64>,
}

pub fn print_json(experiment: &Experiment, outcomes: &[Outcome]) -> Result<()> {
    let jobs = outcomes.iter().map(|Outcome { job, key, status, reason, record }| Listed {
        stage: &experiment.stage_of(*job).name,
        axes: &experiment.jobs[*job].axes,
        key: *key,
        status: *status,
        reason,
        seconds: record.as_ref().map(|record| record.provenance.seconds),
        core_seconds: record.as_ref().map(|record| record.provenance.core_seconds()),
    });
    print(format!("{{\"jobs\":{}}}\n", serde_json::to_string(&jobs.collect_vec())?))
}

/// `3 ran, 9 cached`.
pub fn tally(outcomes: &[Outcome]) -> String {
    let order = [
        Status::Ran,
        Status::Submitted,
        Status::Stale,
        Status::Running,
        Status::Cached,
        Status::Failed,
        Status::Skipped,
    ];
    let counts = order.map(|status| (outcomes.iter().filter(|outcome| outcome.status == status).count(), status));
    let parts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, status)| format!("{count} {}", crate::text::label(&json!(status))));
    Some(parts.format(", ").to_string()).filter(|tally| !tally.is_empty()).unwrap_or_else(|| "no jobs".to_owned())
}

/// Passes on the jobs' remarks, each once for a stage.
pub fn say_remarks(experiment: &Experiment, outcomes: &[Outcome]) {
    let mut jobs_by_remark = IndexMap::<_, Vec<_>>::new();
    for Outcome { job, record, .. } in outcomes {
        for remark in record.iter().flat_map(|record| &record.provenance.asides.remarks) {
            jobs_by_remark.entry((&experiment.stage_of(*job).name, remark)).or_default().push(*job);
        }
    }
    for ((_, remark), jobs) in jobs_by_remark {
        let others = if jobs.len() > 1 { format!(" and {} more", jobs.len() - 1) } else { String::new() };
        super::say(crate::text::printable(&format!("note: {}{others}: {remark}", experiment.job_name(jobs[0]))));
    }
}

/// Says why some numbers of these jobs are unknown. A note that cannot be read is no reason to fail.
pub fn say_notes(experiment: &Experiment, store: &crate::store::Store, outcomes: &[Outcome]) {
    let notes = outcomes.iter().filter_map(|outcome| {
        let record = outcome.record.as_ref().filter(|record| record.files.contains_key(crate::stage::NOTES))?;
        Some((experiment.job_name(outcome.job), store.file(record, crate::stage::NOTES).ok()?))
    });
    for line in crate::report::notes::digest(notes).unwrap_or_default() {
        super::say(format_args!("note: {line}"));
    }
}
