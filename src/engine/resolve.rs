//! What a job is handed, and its key: the hash of exactly that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::experiment::{Experiment, Feed, Stage};
use crate::stage::{Artifact, Axes, Cost, Input, Sort};
use crate::store::{Hash, Record, Store};
use crate::text;

/// A job whose inputs are all there.
pub struct Resolved {
    pub job: usize,
    pub key: Hash,
    pub recipe: Value,
    /// Whether each input is gathered, and its results.
    inputs: BTreeMap<String, (bool, Vec<Handed>)>,
}

/// An earlier result as a job gets it.
struct Handed {
    record: Arc<Record>,
    content: Hash,
    /// What the job is told of it, still without its files.
    told: Artifact,
}

impl Resolved {
    /// The inputs with their files, each checked against its hash.
    pub fn inputs(&self, store: &Store) -> Result<BTreeMap<String, Input>> {
        let open = |Handed { record, told, .. }: &Handed| {
            anyhow::Ok(Artifact { files: store.files(record)?, summary: record.summary.clone(), ..told.clone() })
        };
        let input = |(name, (gathered, results)): (&String, &(bool, Vec<_>))| {
            Ok((name.clone(), Input { gathered: *gathered, artifacts: results.iter().map(open).try_collect()? }))
        };
        self.inputs.iter().map(input).collect()
    }
}

/// Derives keys as the results of earlier jobs become known.
pub struct Resolver<'a> {
    experiment: &'a Experiment,
    store: &'a Store,
    /// Each known result, with the hash of its content.
    results: Vec<Option<(Arc<Record>, Hash)>>,
}

impl<'a> Resolver<'a> {
    pub fn new(experiment: &'a Experiment, store: &'a Store) -> Self {
        Self { experiment, store, results: vec![None; experiment.jobs.len()] }
    }

    pub fn settle(&mut self, job: usize, record: Arc<Record>) {
        let content = record.content();
        self.results[job] = Some((record, content));
    }

    /// The names of the stages whose results `job` still lacks.
    pub fn missing(&self, job: usize) -> String {
        let lacking = self.experiment.jobs[job].parents().filter(|&parent| self.results[parent].is_none());
        lacking.map(|parent| &self.experiment.stage_of(parent).name).unique().join(", ")
    }

    /// `None` while an input is still to come.
    pub fn resolve(&self, index: usize) -> Result<Option<Resolved>> {
        let job = &self.experiment.jobs[index];
        let mut recipe = self.own_recipe(index)?;
        let mut inputs = BTreeMap::new();
        for (name, feed) in &job.inputs {
            let Some(results) = self.handed(index, feed) else { return Ok(None) };
            let keyed = |Handed { content, told, .. }: &Handed| match &*told.stage {
                "" => json!({"content": content, "axes": told.axes}),
                stage => {
                    json!({"content": content, "axes": told.axes, "stage": stage, "took": [told.seconds, told.core_seconds, told.device, told.cost]})
                }
            };
            recipe["inputs"][name] =
                if feed.gathered { results.iter().map(keyed).collect() } else { json!(results[0].content) };
            inputs.insert(name.clone(), (feed.gathered, results));
        }
        recipe.sort_all_objects();
        Ok(Some(Resolved { job: index, key: Hash::of(&recipe), recipe, inputs }))
    }

    /// For each of `jobs`, a hash of its own recipe and those of all before it: an identity that needs no result.
    pub fn lineages(&self, jobs: &[usize]) -> Result<HashMap<usize, Hash>> {
        let mut lineages = HashMap::new();
        for &job in jobs {
            let mut recipe = self.own_recipe(job)?;
            for (name, feed) in &self.experiment.jobs[job].inputs {
                let labels = |parent: usize| feed.gathered.then_some(&self.experiment.jobs[parent].axes);
                recipe["inputs"][name] =
                    feed.jobs.iter().map(|&parent| json!([lineages[&parent], labels(parent)])).collect();
            }
            recipe.sort_all_objects();
            lineages.insert(job, Hash::of(&recipe));
        }
        Ok(lineages)
    }

    /// The part of a job's recipe that does not wait for its inputs.
    pub fn own_recipe(&self, index: usize) -> Result<Value> {
        let job = &self.experiment.jobs[index];
        let about = self.experiment.stage_of(index).kind.about();
        let mut params = job.params.clone();
        if let Some(params) = params.as_object_mut() {
            params.retain(|name, _| !job.outlook.unused.contains(name) && !job.outlook.outside.contains_key(name));
        }
        let mut recipe = json!({"kind": about.name, "version": about.version});
        recipe["params"] = params;
        for (name, outside) in &job.outlook.outside {
            recipe["outside"][name] = json!(outside.seen(self.store.outside_as_first_seen(&outside.path)?));
        }
        if let Some(fingerprint) = &job.outlook.fingerprint {
            recipe["fingerprint"] = json!(Hash::of(fingerprint));
        }
        if about.capabilities.surveys_experiment {
            recipe["experiment"] = describe(self.experiment, job.stage);
        }
        Ok(recipe)
    }

    fn handed(&self, job: usize, feed: &Feed) -> Option<Vec<Handed>> {
        let is_report = self.experiment.capabilities(job).surveys_experiment;
        let own = &self.experiment.jobs[job].axes;
        let mut results = Vec::new();
        for &parent in &feed.jobs {
            let (record, content) = self.results[parent].clone()?;
            let labels =
                self.experiment.jobs[parent].axes.iter().filter(|(axis, _)| is_report || !own.contains_key(*axis));
            let axes: Axes = labels.map(|(axis, label)| (axis.clone(), label.clone())).sorted().collect();
            let mut told = Artifact { axes, ..Artifact::default() };
            if is_report {
                let took = &record.provenance;
                let stage = self.experiment.stage_of(parent).name.clone();
                let (device, cost) = (took.device.clone(), self.cost(parent));
                told =
                    Artifact { stage, seconds: took.seconds, core_seconds: took.core_seconds(), device, cost, ..told };
            }
            results.push(Handed { record, content, told });
        }
        results.sort_by(|a, b| a.told.stage.cmp(&b.told.stage));
        Some(results)
    }

    /// The core-seconds of a finished job and of all that it came from, each counted once.
    ///
    /// Configurations lead back through their sampling. Any other input is taken for a model, and leads back through
    /// its training, but not into the configurations that it was trained on.
    fn cost(&self, job: usize) -> Cost {
        let (mut cost, mut counted, mut pending) = (Cost::default(), HashSet::new(), vec![(job, false)]);
        while let Some((job, is_training)) = pending.pop() {
            let Some((record, _)) = self.results[job].as_ref().filter(|_| counted.insert(job)) else { continue };
            *(if is_training { &mut cost.training } else { &mut cost.sampling }) += record.provenance.core_seconds();
            for port in &self.experiment.stage_of(job).kind.about().inputs {
                let is_configurations = port.sort == Sort::Configurations;
                if let Some(feed) = self.experiment.jobs[job].inputs.get(&port.name)
                    && !(is_training && is_configurations)
                {
                    pending.extend(feed.jobs.iter().map(|&parent| (parent, !is_configurations)));
                }
            }
        }
        cost
    }
}

/// The experiment as a report shows it: all that leads to `stage`, free of order and spelling.
fn describe(experiment: &Experiment, stage: usize) -> Value {
    let distinct = |values: &mut dyn Iterator<Item = String>| {
        values.unique().sorted_by(|a, b| text::compare_labels(a, b)).collect_vec()
    };
    let describe_stage = |place: usize| {
        let Stage { name, kind, axes, jobs, .. } = &experiment.stages[place];
        let jobs = &experiment.jobs[jobs.clone()];
        let mut described = json!({"kind": kind.about().name, "jobs": jobs.len(), "axes": {}, "params": {}});
        for axis in axes {
            described["axes"][axis] = json!(distinct(&mut jobs.iter().map(|job| job.axes[axis].clone())));
        }
        for name in jobs.first().and_then(|job| job.params.as_object()).into_iter().flat_map(|params| params.keys()) {
            let using = jobs.iter().filter(|job| !job.outlook.unused.contains(name));
            described["params"][name] = json!(distinct(&mut using.map(|job| text::brief(&job.params[name]))));
        }
        let sources = experiment.graph.neighbors_directed(petgraph::graph::node_index(place), petgraph::Incoming);
        described["inputs"] = json!(distinct(&mut sources.map(|node| experiment.stages[node.index()].name.clone())));
        (name.clone(), described)
    };
    let earlier = experiment.ancestry(stage).filter(|&place| place != stage).collect_vec();
    let kinds = earlier.iter().map(|&place| experiment.stages[place].kind.about()).unique_by(|about| &about.name);
    json!({
        "kinds": kinds.map(|about| (about.name.clone(), json!(about.results))).collect::<Value>(),
        "name": experiment.name,
        "description": experiment.description,
        "overrides": experiment.overrides,
        "version": env!("CARGO_PKG_VERSION"),
        "stages": earlier.iter().copied().map(describe_stage).collect::<Value>(),
    })
}
