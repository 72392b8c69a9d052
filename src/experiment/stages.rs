//! The reserved keys of each stage, and the order that their inputs put them in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, node_index};
use serde_json::Value;

use super::document::Document;
use super::ids::{AxisId, LabelId};
use super::references::Scope;
use super::sweep::{Coordinate, Sweep};
use crate::source::Fault;
use crate::stage::parameters::RESERVED;
use crate::stage::{Kind, Params, Port, Problem, Registry};
use crate::text;

const MOST_STAGES: usize = 20_000;

/// One input as the file connects it.
pub struct Connection {
    pub port: Port,
    pub stages: Vec<String>,
    pub is_list: bool,
}

pub enum Gather {
    All,
    Axes(BTreeSet<AxisId>),
}

/// A stage whose reserved keys are read, and whose parameters still hold references.
pub struct Declaration<'a> {
    pub name: &'a str,
    pub kind: Arc<dyn Kind>,
    pub inputs: Vec<Connection>,
    /// The labels that it keeps, on the axes that `only` names.
    pub only: BTreeMap<AxisId, BTreeSet<LabelId>>,
    pub gather: Gather,
    pub resources: &'a Value,
    pub params: Vec<(&'a String, &'a Value)>,
}

impl Declaration<'_> {
    /// Whether `only` lets this label through.
    pub fn keeps(&self, at: Coordinate) -> bool {
        self.only.get(&at.axis).is_none_or(|kept| kept.contains(&at.label))
    }
}

/// Every stage, each after those that it reads.
pub fn declare<'a>(document: &'a Document, sweep: &Sweep, kinds: &Registry) -> Result<Vec<Declaration<'a>>, Fault> {
    let read = |(name, stage): (&'a String, &'a Params)| {
        Reader { document, sweep, stage }.declaration(name, kinds).map_err(|problem| Fault::in_stage(name, problem))
    };
    if document.stages.len() > MOST_STAGES {
        return Err(Fault::at(
            &["stages"],
            format!("there are more stages than the limit of {MOST_STAGES}"),
            "use axes for what repeats",
        ));
    }
    let declarations: Vec<_> = document.stages.iter().map(read).try_collect()?;

    let mut needs = DiGraph::<(), ()>::new();
    declarations.iter().for_each(|_| _ = needs.add_node(()));
    for (place, declaration) in declarations.iter().enumerate() {
        for input in declaration.inputs.iter().flat_map(|input| &input.stages) {
            needs.extend_with_edges(
                document.stages.get_index_of(input).map(|input| (node_index(place), node_index(input))),
            );
        }
    }
    // Tarjan's walk keeps the order of the file where it can. It recurses, hence the limit on stages.
    let groups = tarjan_scc(&needs);
    if let Some(cycle) = groups.iter().find(|group| group.len() > 1 || needs.contains_edge(group[0], group[0])) {
        let names = cycle.iter().sorted().map(|node| declarations[node.index()].name).collect_vec();
        let cause = format!("the inputs of {} form a cycle", names.iter().map(|name| format!("`{name}`")).join(", "));
        return Err(Fault::at(
            &["stages", names[0], "inputs"],
            cause,
            "a stage cannot need its own result; change one of these inputs",
        ));
    }
    let mut unplaced = declarations.into_iter().map(Some).collect_vec();
    Ok(groups.iter().filter_map(|group| unplaced[group[0].index()].take()).collect())
}

struct Reader<'a, 'b> {
    document: &'a Document,
    sweep: &'b Sweep,
    stage: &'a Params,
}

/// The items of a list, or a single value as a list of one.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A name as written, although YAML may have read it as a number.
fn name_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl<'a> Reader<'a, '_> {
    fn declaration(&self, name: &'a str, kinds: &Registry) -> Result<Declaration<'a>, Problem> {
        let kind = match self.reserved("kind")? {
            Value::Null => {
                let typo = self.stage.keys().find(|key| strsim::damerau_levenshtein(&key.to_lowercase(), "kind") <= 1);
                let known = kinds.kinds().map(|kind| &kind.about().name).join(", ");
                return Err(Problem::new(
                    typo.map_or("", |key| key),
                    "`kind` is missing",
                    format!("add `kind:` with one of {known}"),
                ));
            }
            kind => kinds.get(&name_of(&kind))?.clone(),
        };
        let params = self.stage.iter().filter(|(key, _)| !RESERVED.contains(&key.as_str())).collect_vec();
        // A misspelt `inputs` is better named as such than as a missing input.
        crate::stage::parameters::check_names(params.iter().map(|(key, _)| *key), kind.schema())?;
        let gather = match self.reserved("gather")? {
            Value::Null if kind.about().capabilities.surveys_experiment => Gather::All,
            Value::Null => Gather::Axes(BTreeSet::new()),
            all if items(&all) == ["all"] && self.sweep.axis_named("all").is_none() => Gather::All,
            names => Gather::Axes(
                items(&names).iter().map(|axis| self.axis("gather", &name_of(axis))).flatten_ok().try_collect()?,
            ),
        };
        let resources = self.stage.get("resources").unwrap_or(&Value::Null);
        Ok(Declaration { name, inputs: self.inputs(&*kind)?, kind, only: self.only()?, gather, resources, params })
    }

    /// A reserved key's value. It may use params, but not axes: the graph is the same for all labels.
    fn reserved(&self, key: &str) -> Result<Value, Problem> {
        let (scope, written) =
            (Scope::new(&self.document.params, self.sweep), self.stage.get(key).unwrap_or(&Value::Null));
        if !scope.axes_in([written]).is_empty() {
            return Err(Problem::new(key, format!("`{key}` cannot depend on an axis"), "write a stage for each case"));
        }
        scope.resolve(written, &[]).map_err(|problem| Problem { field: key.to_owned(), ..problem })
    }

    fn map(&self, key: &str, example: &str) -> Result<Params, Problem> {
        match self.reserved(key)? {
            Value::Null => Ok(Params::new()),
            Value::Object(map) => Ok(map),
            _ => Err(Problem::new(key, format!("`{key}` must be a map"), format!("write {example}"))),
        }
    }

    /// The axis of this name; none for a param, which `--sweep` may make one.
    fn axis(&self, field: &str, name: &str) -> Result<Option<AxisId>, Problem> {
        match self.sweep.axis_named(name) {
            None if !self.document.params.contains_key(name) => {
                Err(Problem::new(field, format!("`{name}` is not an axis"), text::suggest(name, self.sweep.names())))
            }
            axis => Ok(axis),
        }
    }

    fn inputs(&self, kind: &dyn Kind) -> Result<Vec<Connection>, Problem> {
        let (kind, ports) = (&kind.about().name, &kind.about().inputs);
        let given = self.map("inputs", &format!("{{{}: STAGE}}", ports.first().map_or("NAME", |port| &port.name)))?;
        let mut connections = Vec::new();
        for (name, value) in given.iter().filter(|(_, value)| !value.is_null()) {
            let field = format!("inputs.{name}");
            let Some(port) = ports.iter().find(|port| port.name == *name) else {
                let advice = text::suggest(name, ports.iter().map(|port| &port.name));
                return Err(Problem::new(&field, format!("`{kind}` has no input `{name}`"), advice));
            };
            let stages = items(value).iter().map(name_of).unique().collect_vec();
            if let Some(unknown) = stages.iter().find(|stage| !self.document.stages.contains_key(*stage)) {
                let advice = text::suggest(unknown, self.document.stages.keys());
                return Err(Problem::new(
                    &field,
                    format!("input `{name}` names the unknown stage `{unknown}`"),
                    advice,
                ));
            }
            if stages.is_empty() || (stages.len() > 1 && !port.many) {
                return Err(Problem::new(
                    &field,
                    format!("input `{name}` names {} stages", stages.len()),
                    "name one stage",
                ));
            }
            connections.push(Connection { port: port.clone(), stages, is_list: value.is_array() && port.many });
        }
        match ports.iter().find(|port| !port.optional && connections.iter().all(|given| given.port.name != port.name)) {
            Some(Port { name, sort, .. }) => {
                let advice = format!("add `inputs: {{{name}: STAGE}}`, with a stage that gives {sort}");
                Err(Problem::new("inputs", format!("`{kind}` needs the input `{name}`"), advice))
            }
            None => Ok(connections),
        }
    }

    fn only(&self) -> Result<BTreeMap<AxisId, BTreeSet<LabelId>>, Problem> {
        let mut only = BTreeMap::new();
        for (name, labels) in self.map("only", "{AXIS: [LABEL, ...]}")? {
            let field = format!("only.{name}");
            let Some(id) = self.axis(&field, &name)? else { continue };
            let (axis, mut kept) = (self.sweep.axis(id), BTreeSet::new());
            for label in items(&labels).iter().map(text::label) {
                // The command line may have taken the label away; the stage then has no job for it.
                if !axis.contains_key(&label) && !self.document.overridden.contains_key(&format!("sweep.{name}")) {
                    return Err(Problem::new(
                        &field,
                        format!("axis `{name}` has no label `{label}`"),
                        text::suggest(&label, axis.keys()),
                    ));
                }
                kept.extend(self.sweep.label_named(id, &label));
            }
            only.insert(id, kept);
        }
        Ok(only)
    }
}
