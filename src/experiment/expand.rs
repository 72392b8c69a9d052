//! Spreads each stage over its axes, and has its kind check every job.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use itertools::Itertools;
use petgraph::graph::{DiGraph, node_index};
use serde_json::Value;

use super::combinations::{self, Combination, Relation, project};
use super::document::Document;
use super::ids::{AxisId, ById, Id, JobId, StageId};
use super::references::Scope;
use super::resources::Resources;
use super::spec::{Feed, JobSpec, StageSpec};
use super::stages::{self, Connection, Declaration, Gather};
use super::sweep::{Point, Sweep};
use crate::source::Fault;
use crate::stage::{
    ListedJob, ListedStage, Listing, Params, Problem, Registry, Sort, Surroundings, SweepLabels, job_name, parameters,
};
use crate::text;

const MOST_JOBS: usize = 100_000;
/// Bounds the memory of an experiment: the values in all jobs' parameters, and the links between jobs.
const MOST_VALUES: usize = 10_000_000;

/// The parts of an [`super::Experiment`] that come from its stages.
#[derive(Default)]
pub struct Expanded {
    pub stages: ById<StageId, StageSpec>,
    pub graph: DiGraph<StageId, String>,
    pub jobs: ById<JobId, JobSpec>,
}

pub fn expand(document: &Document, project: &Path, kinds: &Registry, is_overridden: bool) -> Result<Expanded, Fault> {
    let sweep = document.axes()?;
    let declarations = stages::declare(document, &sweep, kinds)?;
    let mut expansion = Expansion {
        project,
        sweep: &sweep,
        labels: sweep.all_labels(),
        is_overridden,
        scope: Scope::new(&document.params, &sweep),
        built: Expanded::default(),
        stage_ids: HashMap::new(),
        stage_axes: ById::default(),
        points: ById::default(),
        values: 0,
    };
    for declaration in &declarations {
        expansion.add_stage(declaration).map_err(|problem| Fault::in_stage(declaration.name, problem))?;
    }
    let mut used = expansion.scope.axes_in(&document.replaced);
    used.extend(expansion.stage_axes.iter().flatten());
    if let Some(idle) = sweep.axes().find(|axis| !used.contains(axis)) {
        let name = sweep.name(idle);
        let advice = format!("write `${name}` in a stage, or remove the axis");
        return Err(Fault::at(&["sweep", name], format!("no stage uses the axis `{name}`"), advice));
    }
    Ok(expansion.built)
}

struct Expansion<'a> {
    project: &'a Path,
    sweep: &'a Sweep,
    labels: SweepLabels,
    is_overridden: bool,
    scope: Scope<'a>,
    built: Expanded,
    stage_ids: HashMap<&'a str, StageId>,
    /// The axes that each stage runs over.
    stage_axes: ById<StageId, BTreeSet<AxisId>>,
    points: ById<JobId, Point>,
    /// Counts towards [`MOST_VALUES`].
    values: usize,
}

/// One stage that an input names.
#[derive(Clone, Copy)]
struct Link<'a> {
    connection: &'a Connection,
    stage: StageId,
}

/// The jobs of one link, grouped by the axes that are not gathered.
struct Supply<'a> {
    connection: &'a Connection,
    relation: Relation,
    gathered: bool,
}

impl<'a> Expansion<'a> {
    /// Adds a stage, after all that it reads. It runs over the axes that it inherits and does not gather, and over its own.
    fn add_stage(&mut self, declaration: &'a Declaration) -> Result<(), Problem> {
        let links = self.links(declaration);
        let inherited: BTreeSet<AxisId> = links.iter().flat_map(|link| &self.stage_axes[link.stage]).copied().collect();
        let mentioned =
            self.scope.axes_in(declaration.params.iter().map(|(_, value)| *value).chain([declaration.resources]));
        let gathered = self.gathered(declaration, &inherited, &mentioned)?;
        let own: BTreeSet<AxisId> =
            mentioned.iter().chain(declaration.only.keys()).copied().filter(|axis| !inherited.contains(axis)).collect();

        let mut supplies = Vec::new();
        for &link in &links {
            let supply = self.supply(declaration, link, &gathered)?;
            // A list of stages carries on without one that `only` has emptied.
            if !supply.relation.is_empty() || !link.connection.is_list {
                supplies.push(supply);
            }
        }
        let combinations = self.combinations(declaration, &supplies, &own)?;
        let jobs = self.add_jobs(declaration, &combinations, &supplies)?;

        let axes: BTreeSet<AxisId> = inherited.difference(&gathered).chain(&own).copied().collect();
        let stage = self.built.stages.push(StageSpec {
            name: declaration.name.to_owned(),
            kind: declaration.kind.clone(),
            axes: axes.iter().map(|&axis| self.sweep.name(axis).clone()).collect(),
            unused: self.unused(declaration, &jobs),
            jobs,
        });
        let node = self.built.graph.add_node(stage);
        for link in links {
            self.built.graph.add_edge(node_index(link.stage.place()), node, link.connection.port.name.clone());
        }
        self.stage_ids.insert(declaration.name, stage);
        self.stage_axes.push(axes);
        Ok(())
    }

    fn links(&self, declaration: &'a Declaration) -> Vec<Link<'a>> {
        let mut links = Vec::new();
        for connection in &declaration.inputs {
            links
                .extend(connection.stages.iter().map(|name| Link { connection, stage: self.stage_ids[name.as_str()] }));
        }
        links
    }

    /// The points on which the inputs agree, spread over the stage's `own` axes.
    fn combinations(
        &self,
        declaration: &Declaration,
        supplies: &[Supply],
        own: &BTreeSet<AxisId>,
    ) -> Result<Vec<Combination>, Problem> {
        let mut own_relations = Vec::<Relation>::new();
        for &axis in own {
            let kept = self.sweep.coordinates(axis).filter(|&at| declaration.keeps(at));
            own_relations.push(kept.map(|at| (vec![at], Vec::new())).collect());
        }
        let relations = supplies.iter().map(|supply| &supply.relation).chain(&own_relations);
        let Some(combinations) = combinations::join(relations, MOST_JOBS - self.built.jobs.len()) else {
            let cause = format!("the sweep passes the limit of {MOST_JOBS} jobs");
            return Err(Problem::new("", cause, "shorten its axes, or split the experiment"));
        };
        if combinations.is_empty() && supplies.len() > 1 && supplies.iter().all(|supply| !supply.relation.is_empty()) {
            let advice = "check their `only`, or `gather` the axis";
            return Err(Problem::new("inputs", "its inputs have no labels in common", advice));
        }
        Ok(combinations)
    }

    fn add_jobs(
        &mut self,
        declaration: &'a Declaration,
        combinations: &[Combination],
        supplies: &[Supply],
    ) -> Result<Vec<JobId>, Problem> {
        let mut jobs = Vec::new();
        let mut looked_ahead = false;
        for (place, combination) in combinations.iter().enumerate() {
            let job = self.job(declaration, combination, supplies)?;
            let (own_size, rest) = (size(&job.params), &combinations[place + 1..]);
            self.values += own_size + job.parents().count();
            let mut is_too_large = self.values > MOST_VALUES;
            if !is_too_large && !looked_ahead && self.values + own_size * rest.len() > MOST_VALUES {
                looked_ahead = true;
                is_too_large = self.will_pass_limit(declaration, &job, rest, supplies)?;
            }
            if is_too_large {
                let cause = format!("the jobs' parameters and inputs pass the limit of {MOST_VALUES} values");
                return Err(Problem::new("", cause, "shorten the axes, or split the experiment"));
            }
            jobs.push(self.built.jobs.push(job));
            self.points.push(combination.point.clone());
        }
        Ok(jobs)
    }

    /// The parameters that the file gives, but that one of `jobs` has no use for.
    fn unused(&self, declaration: &Declaration, jobs: &[JobId]) -> Vec<String> {
        let given = declaration.params.iter().map(|&(name, _)| name);
        let unused = given.filter(|name| jobs.iter().any(|&job| self.built.jobs[job].outlook.unused.contains(name)));
        unused.cloned().sorted().collect()
    }

    /// Whether the largest parameter of `job` alone takes the jobs of `rest` past the limit. This keeps no job, and
    /// checks one for each value of that parameter, so a sweep that is far too large is refused before it fills memory.
    fn will_pass_limit(
        &self,
        declaration: &'a Declaration,
        job: &JobSpec,
        rest: &[Combination],
        supplies: &[Supply],
    ) -> Result<bool, Problem> {
        let largest = declaration.params.iter().max_by_key(|(name, _)| size(&job.params[name]));
        let Some(&(name, written)) = largest else { return Ok(false) };
        let its_axes = self.scope.axes_in([written]);
        let (mut sizes, mut values) = (HashMap::<Point, usize>::new(), self.values);
        for combination in rest {
            values += match sizes.entry(project(&combination.point, |axis| its_axes.contains(&axis))) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let job = self.job(declaration, combination, supplies)?;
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
        inherited: &BTreeSet<AxisId>,
        mentioned: &BTreeSet<AxisId>,
    ) -> Result<BTreeSet<AxisId>, Problem> {
        let Gather::Axes(named) = &declaration.gather else { return Ok(inherited - mentioned) };
        if let Some(&axis) = named.intersection(mentioned).next() {
            let cause = format!("it both gathers and uses the axis `{}`", self.sweep.name(axis));
            return Err(Problem::new("gather", cause, "remove the reference, or do not gather the axis"));
        }
        if let Some(&axis) = named.difference(inherited).next() {
            let name = self.sweep.name(axis);
            let advice = text::suggest(name, inherited.iter().map(|&axis| self.sweep.name(axis)));
            return Err(Problem::new("gather", format!("no input has the axis `{name}`"), advice));
        }
        Ok(named.clone())
    }

    fn supply(
        &self,
        declaration: &Declaration,
        link: Link<'a>,
        gathered: &BTreeSet<AxisId>,
    ) -> Result<Supply<'a>, Problem> {
        let Link { connection, stage } = link;
        let (source, port) = (&self.built.stages[stage], &connection.port);
        let gathers = !self.stage_axes[stage].is_disjoint(gathered);
        if gathers && !port.many {
            let cause = format!("input `{}` takes one job, so `{}` cannot be gathered into it", port.name, source.name);
            return Err(Problem::new("gather", cause, "remove `gather`: the stage then runs once for each label"));
        }
        let mut relation = Relation::new();
        for &job in &source.jobs {
            if !self.points[job].iter().all(|&at| declaration.keeps(at)) {
                continue;
            }
            if port.sort != Sort::Any && !self.built.jobs[job].outlook.provides.contains(&port.sort) {
                return Err(self.wrong_sort(connection, job));
            }
            relation.entry(project(&self.points[job], |axis| !gathered.contains(&axis))).or_default().push(job);
        }
        // The order of axes and labels in the file must not reach a key.
        let axes_by_name = source.axes.iter().sorted().collect_vec();
        for jobs in relation.values_mut() {
            jobs.sort_by(|&a, &b| self.built.jobs[a].compare_on(&axes_by_name, &self.built.jobs[b]));
        }
        Ok(Supply { connection, relation, gathered: gathers || connection.is_list })
    }

    fn wrong_sort(&self, connection: &Connection, job: JobId) -> Problem {
        let Expanded { stages, jobs, .. } = &self.built;
        let (name, sort) = (&connection.port.name, connection.port.sort);
        let (source, outlook) = (&stages[jobs[job].stage].name, &jobs[job].outlook);
        let fitting =
            stages.iter().filter(|stage| stage.jobs.iter().any(|&job| jobs[job].outlook.provides.contains(&sort)));
        let fitting = fitting.map(|stage| format!("`{}`", stage.name)).collect_vec();
        let advice = match outlook.withheld {
            Some(withheld) if withheld.sort == sort => format!("remove `{}` from `{source}`", withheld.setting),
            _ if fitting.is_empty() => format!("add a stage that gives {sort}"),
            _ => format!("use {}", fitting.join(" or ")),
        };
        let gives = if outlook.provides.is_empty() { "none".to_owned() } else { outlook.provides.iter().join(" and ") };
        let cause = format!("input `{name}` needs {sort}, but `{source}` gives {gives}");
        Problem::new(&format!("inputs.{name}"), cause, advice)
    }

    /// The job at one combination. A problem names it, if the stage has several.
    fn job(
        &self,
        declaration: &Declaration,
        combination: &Combination,
        supplies: &[Supply],
    ) -> Result<JobSpec, Problem> {
        let point = &combination.point;
        self.checked_job(declaration, point, feeds(supplies, combination)).map_err(|mut problem| {
            if !point.is_empty() {
                problem.cause += &format!(", in {}", job_name(declaration.name, &self.sweep.labels(point)));
            }
            problem
        })
    }

    fn checked_job(
        &self,
        declaration: &Declaration,
        point: &Point,
        inputs: BTreeMap<String, Feed>,
    ) -> Result<JobSpec, Problem> {
        let resources = Resources::read(&self.resolve("resources", declaration.resources, point)?)?;
        let mut params = Params::new();
        for &(name, written) in &declaration.params {
            params.insert(name.clone(), self.resolve(name, written, point)?);
        }
        parameters::conform(&mut params, declaration.kind.schema())?;
        let listing =
            declaration.kind.about().capabilities.surveys_experiment.then(|| self.listing(declaration, &inputs));
        let mut surroundings = Surroundings { project: self.project, inputs: BTreeMap::new(), listing };
        for (name, feed) in &inputs {
            surroundings.inputs.insert(name, feed.jobs.iter().map(|&job| &self.built.jobs[job].outlook).collect());
        }
        let (params, outlook) = declaration.kind.check(params, &surroundings)?;
        let mut params = Value::Object(params);
        params.sort_all_objects();
        let (stage, axes) = (self.built.stages.next_id(), self.sweep.labels(point));
        Ok(JobSpec { stage, axes, params, outlook, inputs, resources })
    }

    /// The stages that a job's inputs name, also those of which it gets no job.
    fn listing(&self, declaration: &Declaration, inputs: &BTreeMap<String, Feed>) -> Listing<'_> {
        let jobs = inputs.values().flat_map(|feed| &feed.jobs).map(|&job| &self.built.jobs[job]);
        let mut jobs_by_stage =
            jobs.map(|job| (job.stage, ListedJob { params: &job.params, outlook: &job.outlook })).into_group_map();
        let mut stages = BTreeMap::new();
        for name in declaration.inputs.iter().flat_map(|connection| &connection.stages).unique() {
            let id = self.stage_ids[name.as_str()];
            let (stage, jobs) = (&self.built.stages[id], jobs_by_stage.remove(&id).unwrap_or_default());
            stages.insert(stage.name.as_str(), ListedStage { kind: &*stage.kind, axes: &stage.axes, jobs });
        }
        Listing { stages, sweep: &self.labels, is_overridden: self.is_overridden }
    }

    /// What is `written` under the key `field`, without references.
    fn resolve(&self, field: &str, written: &Value, point: &Point) -> Result<Value, Problem> {
        self.scope.resolve(written, point).map_err(|problem| Problem { field: field.to_owned(), ..problem })
    }
}

/// The jobs behind each input of one combination.
fn feeds(supplies: &[Supply], combination: &Combination) -> BTreeMap<String, Feed> {
    let mut inputs = BTreeMap::<String, Feed>::new();
    for (supply, &row) in supplies.iter().zip(&combination.rows) {
        let feed = inputs.entry(supply.connection.port.name.clone()).or_default();
        feed.jobs.extend(&supply.relation[row]);
        feed.gathered |= supply.gathered;
    }
    inputs
}

fn size(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
        Value::Object(map) => 1 + map.values().map(size).sum::<usize>(),
        other => 1 + other.as_str().map_or(0, str::len) / 64,
    }
}
