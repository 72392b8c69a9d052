//! Why a job is stale: how its recipe differs from the one that its stage last ran.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::experiment::{Experiment, JobId};
use crate::stage::job_name;
use crate::store::{Hash, Recipe, Store, UsedJob};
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
    pub fn changes(&self, job: JobId, recipe: &Recipe) -> Option<Vec<String>> {
        let before = self.store.record(self.predecessor(job)?)?.recipe;
        if before.kind != recipe.kind {
            return Some(vec![change("kind", &json!(before.kind), &json!(recipe.kind))]);
        }
        let mut changes = Vec::new();
        if before.version != recipe.version {
            changes.push(change("the kind's version", &json!(before.version), &json!(recipe.version)));
        }
        for name in differing_fields(&before.params, &recipe.params) {
            changes.push(change(name, &before.params[name], &recipe.params[name]));
        }
        let no_files = BTreeMap::new();
        for name in differing_keys(&before.outside, &recipe.outside) {
            let [old, new] = [&before, recipe].map(|recipe| recipe.outside.get(name).unwrap_or(&no_files));
            // A single file has no name relative to itself.
            let files = differing_keys(old, new).map(|file| if file.is_empty() { "content" } else { file });
            changes.push(format!("{name}: {} changed", files.take(5).join(", ")));
        }
        if before.fingerprint != recipe.fingerprint {
            changes.push("the fingerprint changed".to_owned());
        }
        if !recipe.inputs.is_empty() {
            changes.extend(differing_keys(&before.inputs, &recipe.inputs).map(|name| format!("input {name} changed")));
            let [old, new] = [&before, recipe].map(|recipe| recipe.experiment.as_ref().unwrap_or(&Value::Null));
            changes.extend(differing_fields(old, new).map(|name| format!("the experiment's {name} changed")));
        }
        Some(changes)
    }

    /// Why the job with this whole recipe has no result.
    pub fn reason(&self, job: JobId, recipe: &Recipe) -> String {
        match self.changes(job, recipe) {
            None => "not run yet".to_owned(),
            Some(changes) if changes.is_empty() => "its stored files are missing or damaged".to_owned(),
            Some(changes) => changes.join("; "),
        }
    }

    /// The same job in the latest run, or else the job of its stage that shares most labels with it.
    fn predecessor(&self, job: JobId) -> Option<Hash> {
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

/// The names of the fields in which two JSON objects differ.
fn differing_fields<'v>(old: &'v Value, new: &'v Value) -> impl Iterator<Item = &'v str> {
    let names = [new, old].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).unique();
    names.map(String::as_str).filter(|&name| old[name] != new[name])
}

/// The keys at which two maps differ.
fn differing_keys<'m, T: PartialEq>(
    old: &'m BTreeMap<String, T>,
    new: &'m BTreeMap<String, T>,
) -> impl Iterator<Item = &'m str> {
    new.keys().chain(old.keys()).unique().map(String::as_str).filter(|&key| old.get(key) != new.get(key))
}

fn change(name: &str, old: &Value, new: &Value) -> String {
    match (text::brief(old), text::brief(new)) {
        (old, new) if old == new => format!("{name} changed"),
        (old, new) => format!("{name} {old} -> {new}"),
    }
}
