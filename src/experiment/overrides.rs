//! `--set` and `--sweep`: changes to an experiment from the command line.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::Document;
use crate::source::Invalid;
use crate::source::yaml;
use crate::text;

/// The arguments as typed, each `NAME=VALUE`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Overrides {
    pub set: Vec<String>,
    pub sweep: Vec<String>,
}

impl Overrides {
    /// Changes `document`, and returns the changes in a form that ignores order and spelling.
    pub(super) fn apply(&self, document: &mut Document) -> Result<Vec<String>, Invalid> {
        let mut changes = Vec::new();
        let arguments =
            self.sweep.iter().map(|text| ("--sweep", text)).chain(self.set.iter().map(|text| ("--set", text)));
        for (flag, text) in arguments {
            let argument = format!("{flag} {text}");
            let fail = |cause: String, advice: String| Invalid::new(format!("{argument}: {cause}"), advice);
            let (name, value) = text
                .split_once('=')
                .ok_or_else(|| fail("it has no `=`".to_owned(), format!("write {flag} NAME=VALUE")))?;
            let (name, value) = (name.trim(), value.trim());
            let parse = |text: &str| yaml::parse(text).map_err(|error| fail(error.cause, error.advice.to_owned()));
            let before = shown(document, name);
            let path = if flag == "--set" {
                set(document, name, parse(value)?)
            } else {
                let values = match parse(&format!("[{value}]"))? {
                    // `NAME=[A,B]` is the same list with its brackets typed.
                    Value::Array(outer) if outer.len() == 1 && outer[0].is_array() => outer[0].as_array().cloned(),
                    list => list.as_array().cloned(),
                };
                sweep(document, name, values.unwrap_or_default())
            };
            document.overridden.insert(path.map_err(|(cause, advice)| fail(cause, advice))?, argument.clone());
            let after = shown(document, name);
            if after != before {
                changes.push(format!("{flag} {name}={after}"));
            }
        }
        changes.sort();
        Ok(changes)
    }
}

/// A cause and advice.
type Refusal = (String, String);

/// What `name` stands for now.
fn shown(document: &Document, name: &str) -> String {
    if document.sweep.contains_key(name) {
        let axis = document.axis(name).unwrap_or_default();
        return axis.keys().sorted_by(|a, b| text::compare_labels(a, b)).join(",");
    }
    let (head, rest) = name.split_once('.').unwrap_or((name, ""));
    let root = document.stages.get(head).filter(|_| !rest.is_empty()).map(|stage| Value::from(stage.clone()));
    let root = root.or_else(|| document.params.get(head).cloned()).unwrap_or_default();
    let value = rest.split('.').filter(|step| !step.is_empty()).fold(&root, |value, step| &value[step]);
    match super::references::name_in(value).filter(|axis| document.sweep.contains_key(*axis)) {
        Some(axis) => shown(document, axis),
        None => text::label(value),
    }
}

/// Returns the dotted path of what it changed.
fn set(document: &mut Document, name: &str, value: Value) -> Result<String, Refusal> {
    if document.sweep.contains_key(name) {
        return sweep(document, name, vec![value]);
    }
    let (head, rest) = name.split_once('.').unwrap_or((name, ""));
    let (map, steps, path) = match document.stages.get_mut(head) {
        Some(stage) if !rest.is_empty() => {
            (stage, rest, format!("stages.{head}.{}", rest.split('.').next().unwrap_or(rest)))
        }
        _ if document.params.contains_key(head) => (&mut document.params, name, format!("params.{head}")),
        _ => return Err(unknown(document, name)),
    };
    let mut steps = steps.split('.');
    let mut slot = map.entry(steps.next().unwrap_or_default()).or_insert(Value::Null);
    for step in steps {
        if !slot.is_object() && !slot.is_null() {
            return Err((format!("{slot} has no field `{step}`"), "set the whole value".to_owned()));
        }
        slot = &mut slot[step];
    }
    document.replaced.push(std::mem::replace(slot, value));
    Ok(path)
}

fn sweep(document: &mut Document, name: &str, values: Vec<Value>) -> Result<String, Refusal> {
    let mut axis = name;
    if let Some(written) = document.sweep.get(name) {
        let named = !written.is_array();
        document.replaced.push(written.clone());
        if let Some(variants) = document.axis(name).ok().filter(|_| named) {
            let variant = |value: Value| {
                let label = text::label(&value);
                match variants.get(&label) {
                    Some(known) => Ok((label, known.clone())),
                    None if value.is_object() || !variants.values().any(Value::is_object) => Ok((label, value)),
                    None => {
                        Err((format!("axis `{name}` has no label `{label}`"), text::suggest(&label, variants.keys())))
                    }
                }
            };
            document.sweep[name] = values.into_iter().map(variant).collect::<Result<_, _>>()?;
            return Ok(format!("sweep.{name}"));
        }
    } else if let Some(value) = document.params.shift_remove(name) {
        document.replaced.push(value);
    } else if let Some((_, parameter)) = name.rsplit_once('.') {
        if document.params.contains_key(parameter) || document.sweep.contains_key(parameter) {
            return Err((
                format!("`{parameter}` is already a param or an axis"),
                format!("use --sweep {parameter}=..."),
            ));
        }
        set(document, name, format!("${parameter}").into())?;
        axis = parameter;
    } else {
        return Err(unknown(document, name));
    }
    document.sweep.insert(axis.to_owned(), values.into());
    Ok(format!("sweep.{axis}"))
}

fn unknown(document: &Document, name: &str) -> Refusal {
    let parameter = name.rsplit('.').next().unwrap_or(name);
    let in_stages = document.stages.iter().filter(|(_, stage)| name.contains('.') || stage.contains_key(parameter));
    let names = document.params.keys().chain(document.sweep.keys()).cloned();
    let known = names.chain(in_stages.map(|(stage, _)| format!("{stage}.{parameter}")));
    (format!("`{name}` is not a param, an axis or STAGE.PARAMETER"), text::suggest(name, known))
}
