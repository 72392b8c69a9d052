//! The experiment as it is told to a job that surveys it. This is in that job's key, so it is free of order and spelling.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::experiment::{Experiment, StageId};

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
    let inputs = experiment.sources(id).map(|source| &experiment.stages[source].name).sorted().dedup().collect_vec();
    json!({"kind": experiment.stages[id].kind.about().name, "inputs": inputs})
}
