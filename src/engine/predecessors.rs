//! All the jobs behind one that surveys the experiment, as it is told of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use crate::experiment::{Experiment, JobId};
use crate::formats::{ANGLES, Source};
use crate::stage::{Predecessor, SEED};
use crate::store::{Hash, Record, Store};
use crate::text;

/// The predecessors, still without their paths, which differ from one cache to another.
pub struct Predecessors {
    told: Vec<Predecessor>,
    records: Vec<Arc<Record>>,
    /// The places of those whose files are handed over.
    true_samples: Vec<usize>,
}

impl Predecessors {
    /// `None` while one of them has no result.
    pub fn of(job: JobId, experiment: &Experiment, result_of: impl Fn(JobId) -> Option<Arc<Record>>) -> Option<Self> {
        let jobs = ancestors(job, experiment);
        let places: HashMap<JobId, usize> = jobs.iter().copied().zip(0..).collect();
        let records: Vec<_> = jobs.iter().map(|&job| result_of(job)).collect::<Option<_>>()?;
        let told = jobs.iter().zip(&records).map(|(&job, record)| tell(job, record, experiment, &places)).collect();
        Some(Self { told, true_samples: true_samples(&jobs, &records, experiment), records })
    }

    /// Stands for them in a key. A log is that of its result, so the key and the time vouch for it.
    pub fn hash(&self) -> Hash {
        Hash::of(&(&self.told, self.records.iter().map(|record| record.content()).collect_vec()))
    }

    pub fn open(&self, store: &Store) -> Result<Vec<Predecessor>> {
        let mut told = self.told.clone();
        for (predecessor, record) in told.iter_mut().zip(&self.records) {
            predecessor.log = store.log_of(record.edition());
        }
        for &place in &self.true_samples {
            told[place].true_samples = Some(store.files(&self.records[place])?);
        }
        Ok(told)
    }
}

/// By stage and then by labels, since the order in the file must not reach a key. Seeds stand together.
fn ancestors(job: JobId, experiment: &Experiment) -> Vec<JobId> {
    let (mut found, mut pending) = (HashSet::new(), vec![job]);
    while let Some(job) = pending.pop() {
        pending.extend(experiment.jobs[job].parents().filter(|&parent| found.insert(parent)));
    }
    let by_stage = found.into_iter().into_group_map_by(|&job| &experiment.stage_of(job).name);
    let mut sorted = Vec::new();
    for (_, jobs) in by_stage.into_iter().sorted_by_key(|&(stage, _)| stage) {
        let axes = experiment.stage_of(jobs[0]).axes.iter().sorted_by_key(|&axis| (axis == SEED, axis)).collect_vec();
        sorted.extend(jobs.into_iter().sorted_by(|&a, &b| experiment.jobs[a].compare_on(&axes, &experiment.jobs[b])));
    }
    sorted
}

fn tell(id: JobId, record: &Record, experiment: &Experiment, places: &HashMap<JobId, usize>) -> Predecessor {
    let (job, stage) = (&experiment.jobs[id], experiment.stage_of(id));
    let mut parents = Vec::new();
    for feed in stage.kind.about().inputs.iter().filter_map(|port| job.inputs.get(&port.name)) {
        parents.extend(feed.jobs.iter().map(|parent| places[parent]).sorted());
    }
    let params = record.recipe.params.as_object().into_iter().flatten();
    Predecessor {
        stage: stage.name.clone(),
        axes: job.axes.clone().into_iter().sorted().collect(),
        params: params.map(|(name, value)| (name.clone(), brief(value))).collect(),
        key: record.key.to_string(),
        seconds: record.provenance.seconds,
        core_seconds: record.provenance.core_seconds(),
        device: record.provenance.device.clone(),
        is_model: !job.outlook.possible_models.is_empty(),
        parents,
        log: PathBuf::new(),
        true_samples: None,
    }
}

/// Lists are cut to their ends within a map too.
fn brief(value: &Value) -> String {
    match value.as_object() {
        Some(map) => format!("{{{}}}", map.iter().map(|(name, value)| format!("{name}: {}", brief(value))).join(", ")),
        None => text::brief(value),
    }
}

/// For each system and size, the smallest set of configurations in equilibrium: every file that is handed over must
/// first be hashed.
fn true_samples(jobs: &[JobId], records: &[Arc<Record>], experiment: &Experiment) -> Vec<usize> {
    let mut sets = BTreeMap::<_, Vec<usize>>::new();
    for (place, (&job, record)) in jobs.iter().zip(records).enumerate() {
        let Some(manifest) = &experiment.jobs[job].outlook.manifest else { continue };
        let is_true = matches!(manifest.source, Source::MonteCarlo(_) | Source::Import { equilibrium: true });
        if is_true && record.files.contains_key(ANGLES) {
            sets.entry((manifest.system.to_string(), manifest.size)).or_default().push(place);
        }
    }
    let smallest = |places: Vec<usize>| places.into_iter().min_by_key(|&place| records[place].files[ANGLES].size);
    sets.into_values().filter_map(smallest).collect()
}
