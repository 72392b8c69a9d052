//! The top level of an experiment file: its name, params, axes and stages as written.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::references::{self, Scope};
use super::sweep::{Axis, Sweep};
use crate::source::Fault;
use crate::stage::Params;
use crate::text;

const SECTIONS: [&str; 5] = ["name", "description", "params", "sweep", "stages"];

pub struct Document {
    pub name: Option<String>,
    pub description: String,
    pub params: Params,
    /// Each axis as written: a list, a map, or a reference to a param that is one.
    pub sweep: Params,
    pub stages: IndexMap<String, Params>,
    /// The command-line argument that set each dotted path.
    pub overridden: BTreeMap<String, String>,
    /// Values that overrides replaced. An axis that only they mention is idle, not wrong.
    pub replaced: Vec<Value>,
}

impl Document {
    pub fn read(tree: Value) -> Result<Self, Fault> {
        let mut top = map_at(&[], Some(tree))?;
        // As in Compose files, `x-` keys are a place for anchors.
        if let Some(key) = top.keys().find(|key| !SECTIONS.contains(&key.as_str()) && !key.starts_with("x-")) {
            return Err(Fault::at(&[key], format!("unknown key `{key}`"), text::suggest(key, SECTIONS)));
        }
        let mut words = |key: &str| match top.remove(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(words)) => Ok(Some(words.trim().to_owned()).filter(|words| !words.is_empty())),
            Some(Value::Array(_) | Value::Object(_)) => {
                Err(Fault::at(&[key], format!("`{key}` must be text"), "put it in quotes"))
            }
            Some(other) => Ok(Some(other.to_string())),
        };
        let (name, description) = (words("name")?, words("description")?.unwrap_or_default());
        let params = map_at(&["params"], top.remove("params"))?;
        let sweep = map_at(&["sweep"], top.remove("sweep"))?;
        if let Some(name) = sweep.keys().find(|name| params.contains_key(*name)) {
            return Err(Fault::at(
                &["sweep", name],
                format!("`{name}` is both a param and an axis"),
                "keep one of the two",
            ));
        }
        let stage = |(name, stage): (String, Value)| Ok((name.clone(), map_at(&["stages", &name], Some(stage))?));
        let stages: IndexMap<_, _> =
            map_at(&["stages"], top.remove("stages"))?.into_iter().map(stage).collect::<Result<_, _>>()?;
        if stages.is_empty() {
            let advice = "add one, such as `stages: {data: {kind: mcmc, size: 8, temperatures: 0.9}}`";
            return Err(Fault::at(&["stages"], "the experiment has no `stages`", advice));
        }
        Ok(Self { name, description, params, sweep, stages, overridden: BTreeMap::new(), replaced: Vec::new() })
    }

    /// All its axes.
    pub fn axes(&self) -> Result<Sweep, Fault> {
        let axes = self.sweep.keys().map(|name| Ok((name.clone(), self.axis(name)?)));
        axes.collect::<Result<_, _>>().map(Sweep::new)
    }

    /// The labelled values of the axis `name`.
    pub fn axis(&self, name: &str) -> Result<Axis, Fault> {
        let fault =
            |cause: String, advice: String| Fault::at(&["sweep", name], format!("axis `{name}`: {cause}"), advice);
        let no_axes = Sweep::default();
        let from_params = |value: &Value| {
            Scope::new(&self.params, &no_axes)
                .resolve(value, &[])
                .map_err(|problem| fault(problem.cause, problem.advice))
        };
        let written = &self.sweep[name];
        let labelled: Vec<(String, Value)> =
            match if written.is_string() { from_params(written)? } else { written.clone() } {
                Value::Object(variants) if ["from", "to", "count"].iter().all(|key| variants.contains_key(*key)) => {
                    return Err(fault(
                        "a range is not an axis".to_owned(),
                        "list the values, such as [0, 0.5, 1]".to_owned(),
                    ));
                }
                Value::Object(variants) => {
                    variants.into_iter().map(|(label, value)| (text::label(&label.into()), value)).collect()
                }
                Value::Array(values) => {
                    let label = |value: &Value| text::label(&from_params(value).unwrap_or_else(|_| value.clone()));
                    values.iter().map(|value| (label(value), value.clone())).collect()
                }
                other => {
                    let cause = format!("{other} is neither a list of values nor a map from label to value");
                    return Err(fault(cause, "write a list, such as [0, 0.1, 10]".to_owned()));
                }
            };
        let mut axis = Axis::new();
        for (label, value) in labelled {
            if axis.insert(label.clone(), value).is_some() {
                return Err(fault(
                    format!("`{label}` stands twice"),
                    "remove one; a decimal comma can cause this".to_owned(),
                ));
            }
        }
        if axis.is_empty() {
            return Err(fault("it has no values".to_owned(), "give it at least one".to_owned()));
        }
        Ok(axis)
    }

    /// Says where a wrong value came from, when that is not the line at fault.
    pub fn blame_overrides(&self, mut fault: Fault) -> Fault {
        if let [_, stage, field, ..] = &fault.path[..] {
            let written = self.stages.get(stage).and_then(|stage| stage.get(field));
            if let Some(name) = written.and_then(references::name_in) {
                let section = [("params", &self.params), ("sweep", &self.sweep)]
                    .into_iter()
                    .find(|(_, names)| names.contains_key(name));
                fault.origin = section.map_or_else(Vec::new, |(section, _)| vec![section.to_owned(), name.to_owned()]);
            }
        }
        let argument = [&fault.path, &fault.origin]
            .into_iter()
            .find_map(|path| self.overridden.get(&path[..path.len().min(3)].join(".")));
        if let Some(argument) = argument {
            fault.cause += &format!(" (from `{argument}`)");
            fault.origin.clear();
        }
        fault
    }
}

/// The map at `path`; one that is absent or empty is an empty map.
pub fn map_at(path: &[&str], value: Option<Value>) -> Result<Params, Fault> {
    match value {
        Some(Value::Object(map)) => Ok(map),
        None | Some(Value::Null) => Ok(Params::new()),
        Some(_) => {
            let what = path.last().map_or("the file".to_owned(), |key| format!("`{key}`"));
            Err(Fault::at(
                path,
                format!("{what} must be a map"),
                "write `key: value` pairs, with a space after each colon",
            ))
        }
    }
}
