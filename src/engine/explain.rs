//! Why a job is stale: how its recipe differs from the one that its stage last ran.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use crate::experiment::Experiment;
use crate::stage::job_name;
use crate::store::{Hash, Store, UsedJob};
use crate::text;

/// Holds the experiment's latest run, by stage and by job.
pub struct Explainer<'a> {
    experiment: &'a Experiment,
    store: &'a Store,
    by_name: HashMap<String, Hash>,
    by_stage: HashMap<String, Vec<UsedJob>>,
}

impl<'a> Explainer<'a> {
    pub fn new(experiment: &'a Experiment, store: &'a Store) -> Self {
        let jobs = store.usage(&experiment.file).jobs;
        let by_name = jobs.iter().map(|job| (job_name(&job.stage, &job.axes), job.key)).collect();
        Self { experiment, store, by_name, by_stage: jobs.into_iter().into_group_map_by(|job| job.stage.clone()) }
    }

    /// What differs in `recipe`. For one that lacks its inputs, the inputs are not compared.
    pub fn changes(&self, job: usize, recipe: &Value) -> Option<Vec<String>> {
        let before = self.store.record(self.predecessor(job)?)?.recipe;
        let mut changes = Vec::new();
        if before["kind"] != recipe["kind"] {
            return Some(vec![change("kind", &before["kind"], &recipe["kind"])]);
        }
        if before["version"] != recipe["version"] {
            changes.push(change("the kind's version", &before["version"], &recipe["version"]));
        }
        changes.extend(differing(&before["params"], &recipe["params"]).map(|(name, old, new)| change(name, old, new)));
        for (name, old, new) in differing(&before["outside"], &recipe["outside"]) {
            let files =
                differing(old, new).map(|(file, ..)| if file.is_empty() { "content" } else { file }).take(5).join(", ");
            changes.push(format!("{name}: {files} changed"));
        }
        if before["fingerprint"] != recipe["fingerprint"] {
            changes.push("the fingerprint changed".to_owned());
        }
        if recipe.get("inputs").is_some() {
            changes.extend(
                differing(&before["inputs"], &recipe["inputs"]).map(|(name, ..)| format!("input {name} changed")),
            );
            changes.extend(
                differing(&before["experiment"], &recipe["experiment"])
                    .map(|(name, ..)| format!("the experiment's {name} changed")),
            );
        }
        Some(changes)
    }

    /// Why the job with this whole recipe has no result.
    pub fn reason(&self, job: usize, recipe: &Value) -> String {
        match self.changes(job, recipe) {
            None => "not run yet".to_owned(),
            Some(changes) if changes.is_empty() => "its stored files are missing or damaged".to_owned(),
            Some(changes) => changes.join("; "),
        }
    }

    /// The same job in the latest run, or else the job of its stage that shares most labels with it.
    fn predecessor(&self, job: usize) -> Option<Hash> {
        // Bounded, so that explaining a large new sweep stays linear.
        const MOST_COMPARED: usize = 256;
        self.by_name.get(&self.experiment.job_name(job)).copied().or_else(|| {
            let axes = &self.experiment.jobs[job].axes;
            let shared =
                |other: &&UsedJob| axes.iter().filter(|&(axis, label)| other.axes.get(axis) == Some(label)).count();
            let siblings = self.by_stage.get(&self.experiment.stage_of(job).name)?;
            siblings.iter().take(MOST_COMPARED).max_by_key(shared).map(|other| other.key)
        })
    }
}

/// The fields in which two maps differ, with both values.
fn differing<'v>(old: &'v Value, new: &'v Value) -> impl Iterator<Item = (&'v str, &'v Value, &'v Value)> {
    let names = [new, old].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).unique();
    names.map(|name| (name.as_str(), &old[name], &new[name])).filter(|(_, old, new)| old != new)
}

fn change(name: &str, old: &Value, new: &Value) -> String {
    match (text::brief(old), text::brief(new)) {
        (old, new) if old == new => format!("{name} changed"),
        (old, new) => format!("{name} {old} -> {new}"),
    }
}
