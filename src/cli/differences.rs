//! The parameters in which several runs differ. They are read from the keys' recipes, so they are what the jobs got.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde_json::Value;

use super::view::{View, ViewedJob};
use crate::stage::{Axes, SEED};
use crate::store::{Hash, InputContent, Record};
use crate::text;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Parameter {
    pub stage: String,
    name: String,
}

impl Parameter {
    /// As `--set` takes it.
    pub fn column(&self) -> String {
        format!("{}.{}", self.stage, self.name)
    }

    /// Its values in these jobs, as one cell.
    pub fn cell(&self, jobs: &[&ViewedJob]) -> String {
        const MOST_SHOWN: usize = 6;
        let values = jobs.iter().filter_map(|job| settings(job.record()?).swap_remove(&self.name));
        let values = values.unique().sorted_by(|a, b| text::compare_labels(a, b)).collect_vec();
        match values.as_slice() {
            [first, .., last] if values.len() > MOST_SHOWN => format!("{first} ... {last} ({} values)", values.len()),
            _ => values.join(" / "),
        }
    }
}

/// All that a job was handed but its inputs, each as a short text that differs when the value does.
fn settings(record: &Record) -> IndexMap<String, String> {
    let recipe = &record.recipe;
    let mut settings = IndexMap::from([("kind".to_owned(), recipe.kind.clone())]);
    settings.insert("kind_version".to_owned(), recipe.version.to_string());
    settings.extend(recipe.params.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), shown(value))));
    settings.extend(recipe.outside.iter().map(|(name, files)| (name.clone(), Hash::of(files).short())));
    settings.extend(recipe.fingerprint.map(|value| ("fingerprint".to_owned(), Hash::of(&value).short())));
    settings
}

fn shown(value: &Value) -> String {
    let brief = text::brief(value);
    if brief == text::label(value) { brief } else { format!("{brief} {}", Hash::of(value).short()) }
}

/// The values of a stage's parameters in one run: for each parameter, by the name of the job.
type Values = IndexMap<String, HashMap<String, String>>;

/// The stages of the `shown` jobs and of all that they came from. A run has no graph, so this follows the contents.
fn stages_behind(view: &View, shown: impl Fn(&ViewedJob) -> bool) -> HashSet<&str> {
    let mut by_content = view.jobs.iter().into_group_map_by(|job| job.record().map(Record::content));
    let (mut stages, mut pending) = (HashSet::new(), view.jobs.iter().filter(|job| shown(job)).collect_vec());
    while let Some(job) = pending.pop() {
        stages.insert(job.stage.as_str());
        for input in job.record().into_iter().flat_map(|record| record.recipe.inputs.values()) {
            let contents = match input {
                InputContent::One(content) => vec![*content],
                InputContent::Gathered(jobs) => jobs.iter().map(|job| job.content).collect(),
            };
            pending.extend(contents.into_iter().filter_map(|content| by_content.remove(&Some(content))).flatten());
        }
    }
    stages
}

/// Those that can bear on the `shown` jobs, of a stage that at least two of the runs have. One that an axis of its
/// own name shows is left out, but for the seed, over which the table averages.
pub fn differing(views: &[View], shown: impl Fn(&ViewedJob) -> bool) -> Vec<Parameter> {
    let relevant: HashSet<&str> = views.iter().flat_map(|view| stages_behind(view, &shown)).collect();
    let mut stages = IndexMap::<&String, IndexMap<usize, Values>>::new();
    let mut beyond_axes = IndexSet::new();
    for (run, view) in views.iter().enumerate() {
        for (job, record) in view.jobs.iter().filter_map(|job| Some((job, job.record()?))) {
            let values = stages.entry(&job.stage).or_default().entry(run).or_default();
            for (name, value) in settings(record) {
                if job.axes.get(&name) != Some(&value) || name == SEED {
                    beyond_axes.insert(Parameter { stage: job.stage.clone(), name: name.clone() });
                }
                values.entry(name).or_default().insert(job.name(), value);
            }
        }
    }
    let differs = |parameter: &Parameter| {
        let in_runs = stages[&parameter.stage].values().map(|values| values.get(&parameter.name)).collect_vec();
        in_runs.iter().enumerate().any(|(place, one)| in_runs[..place].iter().any(|other| !agree(*one, *other)))
    };
    beyond_axes.into_iter().filter(|parameter| relevant.contains(parameter.stage.as_str())).filter(differs).collect()
}

/// Two runs agree on a parameter if they use the same values, and jobs of the same name have the same one.
fn agree(one: Option<&HashMap<String, String>>, other: Option<&HashMap<String, String>>) -> bool {
    let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
    one.values().collect::<BTreeSet<_>>() == other.values().collect()
        && one.iter().all(|(job, value)| other.get(job).is_none_or(|theirs| theirs == value))
}

/// Finds the jobs behind a row of the comparison, without going through all jobs for every row.
pub struct JobsByLabels<'a> {
    by_stage: HashMap<&'a str, Vec<&'a ViewedJob>>,
    /// For a stage and some of its axes, its jobs by their labels on those.
    groups: HashMap<(String, Vec<&'a String>), Groups<'a>>,
}

type Groups<'a> = HashMap<Vec<Option<String>>, Vec<&'a ViewedJob>>;

impl<'a> JobsByLabels<'a> {
    pub fn new(view: &'a View) -> Self {
        Self { by_stage: view.jobs.iter().into_group_map_by(|job| job.stage.as_str()), groups: HashMap::new() }
    }

    /// The jobs of `stage` that have the row's label on every axis that the two share.
    pub fn matching(&mut self, stage: &str, row: &Axes) -> &[&'a ViewedJob] {
        let Some(jobs) = self.by_stage.get(stage) else { return &[] };
        let shared = jobs[0].axes.keys().filter(|axis| row.contains_key(*axis)).collect_vec();
        let labels = |axes: &Axes| shared.iter().map(|axis| axes.get(*axis).cloned()).collect_vec();
        let group = || jobs.iter().copied().into_group_map_by(|job| labels(&job.axes));
        let groups = self.groups.entry((stage.to_owned(), shared.clone())).or_insert_with(group);
        groups.get(&labels(row)).map_or(&[], Vec::as_slice)
    }
}
