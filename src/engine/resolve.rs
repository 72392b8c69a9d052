//! What a job is handed, and its key: the hash of exactly that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::describe::describe;
use super::predecessors::Predecessors;
use crate::experiment::{ById, Experiment, Feed, JobId};
use crate::stage::{Artifact, Cost, Input, Predecessor, Sort};
use crate::store::{GatheredJob, Hash, InputContent, Recipe, Record, Store};

/// A job whose inputs are all there.
pub struct Resolved {
    pub job: JobId,
    pub key: Hash,
    pub recipe: Recipe,
    inputs: BTreeMap<String, ResolvedInput>,
    /// Only for a job that surveys the experiment.
    predecessors: Option<Predecessors>,
}

impl Resolved {
    /// The inputs with their files, each checked against its hash.
    pub fn inputs(&self, store: &Store) -> Result<BTreeMap<String, Input>> {
        let mut inputs = BTreeMap::new();
        for (name, input) in &self.inputs {
            let artifacts = input.results.iter().map(|handed| handed.open(store)).try_collect()?;
            inputs.insert(name.clone(), Input { gathered: input.gathered, artifacts });
        }
        Ok(inputs)
    }

    pub fn predecessors(&self, store: &Store) -> Result<Vec<Predecessor>> {
        self.predecessors.as_ref().map_or(Ok(Vec::new()), |predecessors| predecessors.open(store))
    }
}

struct ResolvedInput {
    gathered: bool,
    /// Exactly one, unless they are gathered.
    results: Vec<Handed>,
}

impl ResolvedInput {
    fn content(&self) -> InputContent {
        if self.gathered {
            InputContent::Gathered(self.results.iter().map(Handed::in_recipe).collect())
        } else {
            InputContent::One(self.results[0].record.content())
        }
    }
}

/// An earlier result as a job gets it.
struct Handed {
    record: Arc<Record>,
    /// Its labels on the axes that the job is told of.
    axes: BTreeMap<String, String>,
    /// Only for a job that surveys the experiment.
    background: Option<Background>,
}

/// Where a result stands in the experiment.
struct Background {
    stage: String,
    cost: Cost,
}

impl Handed {
    /// This must hold all that [`Self::open`] tells the job.
    fn in_recipe(&self) -> GatheredJob {
        let mut job = GatheredJob { axes: self.axes.clone(), content: self.record.content(), stage: None, took: None };
        if let Some(Background { stage, cost }) = &self.background {
            job.stage = Some(stage.clone());
            job.took = Some(json!([cost.sampling, cost.training]));
        }
        job
    }

    fn open(&self, store: &Store) -> Result<Artifact> {
        let record = &self.record;
        let mut artifact = Artifact {
            files: store.files(record)?,
            summary: record.summary.clone(),
            axes: self.axes.clone().into_iter().collect(),
            ..Artifact::default()
        };
        if let Some(Background { stage, cost }) = &self.background {
            artifact.stage.clone_from(stage);
            artifact.cost = *cost;
        }
        Ok(artifact)
    }
}

/// What stands for a job in the lineage of one that reads it: its own lineage, and its labels if it is gathered.
#[derive(Serialize)]
struct Ancestor<'a>(Hash, Option<BTreeMap<&'a String, &'a String>>);

/// Which part of a [`Cost`] a job counts towards.
#[derive(Clone, Copy, PartialEq)]
enum Account {
    Sampling,
    Training,
}

/// Derives keys as the results of earlier jobs become known.
pub struct Resolver<'a> {
    experiment: &'a Experiment,
    store: &'a Store,
    results: ById<JobId, Option<Arc<Record>>>,
}

impl<'a> Resolver<'a> {
    pub fn new(experiment: &'a Experiment, store: &'a Store) -> Self {
        Self { experiment, store, results: experiment.jobs.map(|_| None) }
    }

    pub fn settle(&mut self, job: JobId, record: Arc<Record>) {
        self.results[job] = Some(record);
    }

    /// The names of the stages whose results `job` still lacks.
    pub fn missing(&self, job: JobId) -> String {
        let lacking = self.experiment.jobs[job].parents().filter(|&parent| self.results[parent].is_none());
        lacking.map(|parent| &self.experiment.stage_of(parent).name).unique().join(", ")
    }

    /// `None` while an input is still to come.
    pub fn resolve(&self, job: JobId) -> Result<Option<Resolved>> {
        let mut recipe = self.own_recipe(job)?;
        let mut inputs = BTreeMap::new();
        for (name, feed) in &self.experiment.jobs[job].inputs {
            let Some(input) = self.input(job, feed) else { return Ok(None) };
            recipe.inputs.insert(name.clone(), input.content());
            inputs.insert(name.clone(), input);
        }
        let mut predecessors = None;
        if let Some(described) = &mut recipe.experiment {
            predecessors = Predecessors::of(job, self.experiment, |earlier| self.results[earlier].clone());
            let Some(found) = &predecessors else { return Ok(None) };
            described["jobs"] = json!(found.hash());
            described.sort_all_objects();
        }
        Ok(Some(Resolved { job, key: recipe.hash(), recipe, inputs, predecessors }))
    }

    /// For each of `jobs`, a hash of its own recipe and those of all before it: an identity that needs no result.
    pub fn lineages(&self, jobs: &[JobId]) -> Result<HashMap<JobId, Hash>> {
        let mut lineages = HashMap::new();
        for &job in jobs {
            let mut recipe: Recipe<Vec<Ancestor>> = self.own_recipe(job)?;
            for (name, feed) in &self.experiment.jobs[job].inputs {
                let ancestors = feed.jobs.iter().map(|&parent| {
                    let labels = feed.gathered.then(|| self.experiment.jobs[parent].axes.iter().collect());
                    Ancestor(lineages[&parent], labels)
                });
                recipe.inputs.insert(name.clone(), ancestors.collect());
            }
            lineages.insert(job, recipe.hash());
        }
        Ok(lineages)
    }

    /// A job's recipe, still without its inputs.
    pub fn own_recipe<Input>(&self, id: JobId) -> Result<Recipe<Input>> {
        let job = &self.experiment.jobs[id];
        let about = self.experiment.stage_of(id).kind.about();
        let mut params = job.params.clone();
        if let Some(params) = params.as_object_mut() {
            params.retain(|name, _| !job.outlook.unused.contains(name) && !job.outlook.outside.contains_key(name));
        }
        let mut outside = BTreeMap::new();
        for (name, read) in &job.outlook.outside {
            outside.insert(name.clone(), read.seen(self.store.outside_as_first_seen(&read.path)?));
        }
        Ok(Recipe {
            experiment: about.capabilities.surveys_experiment.then(|| describe(self.experiment, job.stage)),
            fingerprint: job.outlook.fingerprint.as_ref().map(Hash::of),
            inputs: BTreeMap::new(),
            kind: about.name.clone(),
            outside,
            params,
            version: about.version,
        })
    }

    fn input(&self, job: JobId, feed: &Feed) -> Option<ResolvedInput> {
        let surveys = self.experiment.capabilities(job).surveys_experiment;
        let own_axes = &self.experiment.jobs[job].axes;
        let mut parents = feed.jobs.clone();
        if surveys {
            // It is told the names of the stages, so their order in the file must not reach its key.
            parents.sort_by_key(|&parent| &self.experiment.stage_of(parent).name);
        }
        let mut results = Vec::new();
        for parent in parents {
            let record = self.results[parent].clone()?;
            let told =
                self.experiment.jobs[parent].axes.iter().filter(|(axis, _)| surveys || !own_axes.contains_key(*axis));
            let axes = told.map(|(axis, label)| (axis.clone(), label.clone())).collect();
            let background = surveys
                .then(|| Background { stage: self.experiment.stage_of(parent).name.clone(), cost: self.cost(parent) });
            results.push(Handed { record, axes, background });
        }
        Some(ResolvedInput { gathered: feed.gathered, results })
    }

    /// The core-seconds of a finished job and of all that it came from, each counted once.
    ///
    /// Configurations lead back through their sampling. Any other input is taken for a model, and leads back through
    /// its training, but not into the configurations that it was trained on.
    fn cost(&self, job: JobId) -> Cost {
        let (mut cost, mut counted) = (Cost::default(), HashSet::new());
        let mut pending = vec![(job, Account::Sampling)];
        while let Some((job, account)) = pending.pop() {
            let Some(record) = self.results[job].as_ref().filter(|_| counted.insert(job)) else { continue };
            match account {
                Account::Sampling => cost.sampling += record.provenance.core_seconds(),
                Account::Training => cost.training += record.provenance.core_seconds(),
            }
            for port in &self.experiment.stage_of(job).kind.about().inputs {
                let Some(feed) = self.experiment.jobs[job].inputs.get(&port.name) else { continue };
                let of_parents = match (port.sort, account) {
                    (Sort::Configurations, Account::Training) => continue,
                    (Sort::Configurations, Account::Sampling) => Account::Sampling,
                    _ => Account::Training,
                };
                pending.extend(feed.jobs.iter().map(|&parent| (parent, of_parents)));
            }
        }
        cost
    }
}
