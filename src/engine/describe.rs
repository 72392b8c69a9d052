//! The experiment as it is told to a job that surveys it. This is in that job's key, so it is free of order and spelling.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::experiment::{Experiment, StageId};
use crate::text;

/// All that leads to `stage`.
pub fn describe(experiment: &Experiment, stage: StageId) -> Value {
    let (mut kinds, mut stages) = (Map::new(), Map::new());
    for earlier in experiment.ancestry(stage).filter(|&earlier| earlier != stage) {
        let about = experiment.stages[earlier].kind.about();
        kinds.entry(&about.name).or_insert_with(|| json!(about.results));
        stages.insert(experiment.stages[earlier].name.clone(), describe_stage(experiment, earlier));
    }
    let mut described = json!({
        "kinds": kinds,
        "name": experiment.name,
        "description": experiment.description,
        "overrides": experiment.overrides,
        "version": env!("CARGO_PKG_VERSION"),
        "stages": stages,
    });
    described.sort_all_objects();
    described
}

fn describe_stage(experiment: &Experiment, id: StageId) -> Value {
    let stage = &experiment.stages[id];
    let jobs = stage.jobs.iter().map(|&job| &experiment.jobs[job]).collect_vec();
    let mut described = json!({"kind": stage.kind.about().name, "jobs": jobs.len(), "axes": {}, "params": {}});
    for axis in &stage.axes {
        described["axes"][axis] = distinct(jobs.iter().map(|job| job.axes[axis].clone()));
    }
    // The jobs of one stage may be of different models, each with parameters of its own.
    for name in jobs.iter().filter_map(|job| job.params.as_object()).flat_map(Map::keys).unique() {
        let using = jobs.iter().filter(|job| !job.outlook.unused.contains(name));
        described["params"][name] = distinct(using.filter_map(|job| job.params.get(name)).map(text::brief));
    }
    described["inputs"] = distinct(experiment.sources(id).map(|source| experiment.stages[source].name.clone()));
    described
}

fn distinct(values: impl Iterator<Item = String>) -> Value {
    values.unique().sorted_by(|a, b| text::compare_labels(a, b)).collect()
}
