//! Spreads each stage over its axes, and has its kind check every job.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use petgraph::graph::{DiGraph, node_index};
use serde_json::Value;

use super::combinations::{self, Combination, Labels, Relation};
use super::document::{Axis, Document};
use super::references::Scope;
use super::stages::{self, Connection, Declaration, Gather};
use super::{Feed, Job, Resources, Stage};
use crate::source::Fault;
use crate::stage::{Axes, Params, Problem, Registry, Sort, Surroundings, job_name, parameters};
use crate::text;

const MOST_JOBS: usize = 100_000;
/// Bounds the memory of an experiment: the values in all jobs' parameters, and the links between jobs.
const MOST_VALUES: usize = 10_000_000;

/// The parts of an [`super::Experiment`] that come from its stages.
#[derive(Default)]
pub struct Expanded {
    pub stages: Vec<Stage>,
    pub graph: DiGraph<(), String>,
    pub jobs: Vec<Job>,
}

pub fn expand(document: &Document, project: &Path, kinds: &Registry) -> Result<Expanded, Fault> {
    let axes: IndexMap<String, Axis> =
        document.sweep.keys().map(|name| Ok((name.clone(), document.axis(name)?))).try_collect()?;
    let declarations = stages::declare(document, &axes, kinds)?;
    let scope = Scope::new(&document.params, &axes);
    let mut expansion = Expansion {
        project,
        axes: &axes,
        scope,
        built: Default::default(),
        places: HashMap::new(),
        stage_axes: Vec::new(),
        labels: Vec::new(),
        values: 0,
    };
    let mut used = expansion.scope.axes_in(&document.replaced);
    for declaration in &declarations {
        expansion.add(declaration).map_err(|problem| Fault::in_stage(declaration.name, problem))?;
        used.extend(expansion.stage_axes.last().into_iter().flatten());
    }
    match axes.keys().enumerate().find(|(place, _)| !used.contains(place)) {
        Some((_, name)) => Err(Fault::at(
            &["sweep", name],
            format!("no stage uses the axis `{name}`"),
            format!("write `${name}` in a stage, or remove the axis"),
        )),
        None => Ok(expansion.built),
    }
}

struct Expansion<'a> {
    project: &'a Path,
    axes: &'a IndexMap<String, Axis>,
    scope: Scope<'a>,
    built: Expanded,
    places: HashMap<&'a str, usize>,
    stage_axes: Vec<BTreeSet<usize>>,
    /// The labels of each job.
    labels: Vec<Labels>,
    values: usize,
}

/// The jobs of one stage that an input names, grouped by the axes that are not gathered.
struct Supply<'a> {
    connection: &'a Connection,
    relation: Relation,
    gathered: bool,
}

impl<'a> Expansion<'a> {
    fn add(&mut self, declaration: &'a Declaration) -> Result<(), Problem> {
        let mentioned =
            self.scope.axes_in(declaration.params.iter().map(|(_, value)| *value).chain([declaration.resources]));
        let sources = declaration.inputs.iter().flat_map(|input| input.stages.iter().map(move |stage| (input, stage)));
        let sources = sources.map(|(input, stage)| (input, self.places[stage.as_str()])).collect_vec();
        let inherited: BTreeSet<usize> =
            sources.iter().flat_map(|&(_, stage)| &self.stage_axes[stage]).copied().collect();
        let gathered = self.gathered(declaration, &inherited, &mentioned)?;
        let filtered: BTreeSet<usize> = declaration.only.iter().map(|(axis, _)| *axis).collect();
        let own = &(&mentioned | &filtered) - &inherited;

        let keeps = |&(axis, label): &(usize, usize)| {
            declaration.only.iter().all(|(only, kept)| *only != axis || kept.contains(&label))
        };
        let mut supplies = Vec::new();
        for &(connection, stage) in &sources {
            let supply = self.supply(connection, stage, &gathered, keeps)?;
            // A list of stages carries on without one that `only` has emptied.
            if !supply.relation.is_empty() || !connection.is_list {
                supplies.push(supply);
            }
        }
        let spread = |&axis: &usize| {
            (0..self.axes[axis].len())
                .map(|label| (axis, label))
                .filter(keeps)
                .map(|pair| (vec![pair], Vec::new()))
                .collect()
        };
        let own_relations: Vec<Relation> = own.iter().map(spread).collect();
        let first = self.labels.len();
        let combinations =
            combinations::join(supplies.iter().map(|supply| &supply.relation).chain(&own_relations), MOST_JOBS - first)
                .ok_or_else(|| {
                    Problem::new(
                        "",
                        format!("the sweep passes the limit of {MOST_JOBS} jobs"),
                        "shorten its axes, or split the experiment",
                    )
                })?;
        if combinations.is_empty() && supplies.len() > 1 && supplies.iter().all(|supply| !supply.relation.is_empty()) {
            return Err(Problem::new(
                "inputs",
                "its inputs have no labels in common",
                "check their `only`, or `gather` the axis",
            ));
        }

        let mut unused = BTreeSet::<String>::new();
        let mut looked_ahead = false;
        for (place, combination) in combinations.iter().enumerate() {
            let job = self.job(declaration, &combination.labels, feeds(&supplies, combination))?;
            unused.extend(
                job.outlook
                    .unused
                    .iter()
                    .filter(|name| declaration.params.iter().any(|(given, _)| given == name))
                    .cloned(),
            );
            self.values += size(&job.params) + job.parents().count();
            let rest = &combinations[place + 1..];
            let mut is_too_large = self.values > MOST_VALUES;
            if !is_too_large && !looked_ahead && self.values + size(&job.params) * rest.len() > MOST_VALUES {
                looked_ahead = true;
                is_too_large = self.will_pass_limit(declaration, &job, rest, &supplies)?;
            }
            if is_too_large {
                let cause = format!("the jobs' parameters and inputs pass the limit of {MOST_VALUES} values");
                return Err(Problem::new("", cause, "shorten the axes, or split the experiment"));
            }
            self.built.jobs.push(job);
            self.labels.push(combination.labels.clone());
        }

        let Expanded { stages, graph, .. } = &mut self.built;
        let node = graph.add_node(());
        graph.extend_with_edges(
            sources.iter().map(|&(input, stage)| (node_index(stage), node, input.port.name.clone())),
        );
        let axes = &(&inherited - &gathered) | &own;
        self.places.insert(declaration.name, stages.len());
        stages.push(Stage {
            name: declaration.name.to_owned(),
            kind: declaration.kind.clone(),
            axes: axes.iter().map(|&axis| axis_name(self.axes, axis).clone()).collect(),
            jobs: first..self.labels.len(),
            unused: unused.into_iter().collect(),
        });
        self.stage_axes.push(axes);
        Ok(())
    }

    /// Whether the largest parameter of `job` alone takes the jobs of `rest` past the limit. This keeps no job, and
    /// checks one for each value of that parameter, so a sweep that is far too large is refused before it fills memory.
    fn will_pass_limit(
        &self,
        declaration: &'a Declaration,
        job: &Job,
        rest: &[Combination],
        supplies: &[Supply],
    ) -> Result<bool, Problem> {
        let largest = declaration.params.iter().max_by_key(|(name, _)| size(&job.params[name]));
        let Some(&(name, written)) = largest else { return Ok(false) };
        let its_axes = self.scope.axes_in([written]);
        let (mut sizes, mut values) = (HashMap::<Labels, usize>::new(), self.values);
        for combination in rest {
            let its_labels = combination.labels.iter().copied().filter(|(axis, _)| its_axes.contains(axis)).collect();
            values += match sizes.entry(its_labels) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let job = self.job(declaration, &combination.labels, feeds(supplies, combination))?;
                    *unknown.insert(size(&job.params[name]))
                }
            };
            if values > MOST_VALUES {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn gathered(
        &self,
        declaration: &Declaration,
        inherited: &BTreeSet<usize>,
        mentioned: &BTreeSet<usize>,
    ) -> Result<BTreeSet<usize>, Problem> {
        let Gather::Axes(named) = &declaration.gather else { return Ok(inherited - mentioned) };
        if let Some(&axis) = named.intersection(mentioned).next() {
            let cause = format!("it both gathers and uses the axis `{}`", axis_name(self.axes, axis));
            return Err(Problem::new("gather", cause, "remove the reference, or do not gather the axis"));
        }
        if let Some(&axis) = named.difference(inherited).next() {
            let name = axis_name(self.axes, axis);
            let advice = text::suggest(name, inherited.iter().map(|&axis| axis_name(self.axes, axis)));
            return Err(Problem::new("gather", format!("no input has the axis `{name}`"), advice));
        }
        Ok(named.clone())
    }

    fn supply<'c>(
        &self,
        connection: &'c Connection,
        stage: usize,
        gathered: &BTreeSet<usize>,
        keeps: impl Fn(&(usize, usize)) -> bool,
    ) -> Result<Supply<'c>, Problem> {
        let (source, port) = (&self.built.stages[stage], &connection.port);
        let gathers = !self.stage_axes[stage].is_disjoint(gathered);
        if gathers && !port.many {
            let cause = format!("input `{}` takes one job, so `{}` cannot be gathered into it", port.name, source.name);
            return Err(Problem::new("gather", cause, "remove `gather`: the stage then runs once for each label"));
        }
        let mut relation = Relation::new();
        for job in source.jobs.clone().filter(|&job| self.labels[job].iter().all(&keeps)) {
            if port.sort != Sort::Any && !self.built.jobs[job].outlook.provides.contains(&port.sort) {
                return Err(self.wrong_sort(connection, source, job));
            }
            let rest = self.labels[job].iter().copied().filter(|pair| !gathered.contains(&pair.0)).collect();
            relation.entry(rest).or_default().push(job);
        }
        // The order of labels in the file must not reach a key.
        let by_name = self.stage_axes[stage].iter().map(|&axis| axis_name(self.axes, axis)).sorted().collect_vec();
        let label = |job: usize, axis: &String| self.built.jobs[job].axes[axis].as_str();
        for jobs in relation.values_mut() {
            jobs.sort_by(|&a, &b| {
                let mut orders = by_name.iter().map(|axis| text::compare_labels(label(a, axis), label(b, axis)));
                orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
            });
        }
        Ok(Supply { connection, relation, gathered: gathers || connection.is_list })
    }

    fn wrong_sort(&self, connection: &Connection, source: &Stage, job: usize) -> Problem {
        let Expanded { stages, jobs, .. } = &self.built;
        let (name, sort) = (&connection.port.name, connection.port.sort);
        let gives = jobs[job].outlook.provides.iter().join(" and ");
        let fitting = stages
            .iter()
            .filter(|stage| jobs[stage.jobs.clone()].iter().any(|job| job.outlook.provides.contains(&sort)));
        let mut advice = match fitting.map(|stage| format!("`{}`", stage.name)).join(" or ") {
            names if names.is_empty() => format!("add a stage that gives {sort}"),
            names => format!("use {names}"),
        };
        if sort == Sort::Configurations && jobs[job].params["keep"] == false {
            advice = format!("remove `keep: false` from `{}`", source.name);
        }
        let cause = format!(
            "input `{name}` needs {sort}, but `{}` gives {}",
            source.name,
            if gives.is_empty() { "none" } else { &gives }
        );
        Problem::new(&format!("inputs.{name}"), cause, advice)
    }

    fn job(&self, declaration: &Declaration, labels: &Labels, inputs: BTreeMap<String, Feed>) -> Result<Job, Problem> {
        let label = |&(axis, label): &(usize, usize)| {
            Some((axis_name(self.axes, axis).clone(), self.axes[axis].get_index(label)?.0.clone()))
        };
        let axes: Axes = labels.iter().filter_map(label).collect();
        let resolve = |field: &str, value| {
            self.scope.resolve(value, labels).map_err(|problem| Problem { field: field.to_owned(), ..problem })
        };
        let checked = (|| {
            let resources = Resources::read(&resolve("resources", declaration.resources)?)?;
            let mut params: Params = declaration
                .params
                .iter()
                .map(|&(name, value)| Ok((name.clone(), resolve(name, value)?)))
                .try_collect()?;
            parameters::conform(&mut params, declaration.kind.schema())?;
            let outlooks = |feed: &Feed| feed.jobs.iter().map(|&job| &self.built.jobs[job].outlook).collect();
            let inputs = inputs.iter().map(|(name, feed)| (name.as_str(), outlooks(feed))).collect();
            Ok((resources, declaration.kind.check(params, &Surroundings { project: self.project, inputs })?))
        })();
        let (resources, (params, outlook)) = checked.map_err(|mut problem: Problem| {
            if !axes.is_empty() {
                problem.cause += &format!(", in {}", job_name(declaration.name, &axes));
            }
            problem
        })?;
        let mut params = Value::Object(params);
        params.sort_all_objects();
        Ok(Job { stage: self.built.stages.len(), axes, params, outlook, inputs, resources })
    }
}

/// The jobs behind each input of one combination.
fn feeds(supplies: &[Supply], combination: &Combination) -> BTreeMap<String, Feed> {
    let mut inputs = BTreeMap::<String, Feed>::new();
    for (supply, &row) in supplies.iter().zip(&combination.rows) {
        let feed =
            inputs.entry(supply.connection.port.name.clone()).or_insert(Feed { jobs: Vec::new(), gathered: false });
        feed.jobs.extend(&supply.relation[row]);
        feed.gathered |= supply.gathered;
    }
    inputs
}

fn axis_name(axes: &IndexMap<String, Axis>, place: usize) -> &String {
    axes.get_index(place).expect("places come from this map").0
}

fn size(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
        Value::Object(map) => 1 + map.values().map(size).sum::<usize>(),
        other => 1 + other.as_str().map_or(0, str::len) / 64,
    }
}
