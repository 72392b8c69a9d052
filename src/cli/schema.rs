//! `xyexp schema`: the JSON Schema of experiment files.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::stage::parameters::properties;
use crate::stage::{Kind, Params, Registry};

/// A value that fits `schema`, or a reference to one, also in any of its parts.
fn or_reference(schema: &Value) -> Value {
    let mut either = json!({"anyOf": [with_references_inside(schema.clone()), {"type": "string", "pattern": "^\\$"}]});
    for key in ["description", "default"] {
        schema.get(key).into_iter().for_each(|value| either[key] = value.clone());
    }
    either
}

fn with_references_inside(mut schema: Value) -> Value {
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("items" | "additionalProperties", part @ Value::Object(_)) => *part = or_reference(part),
            ("properties", Value::Object(parts)) => {
                let is_typed = |part: &&mut Value| part.get("type").is_some();
                parts.values_mut().filter(is_typed).for_each(|part| *part = or_reference(part))
            }
            ("anyOf", Value::Array(choices)) => {
                choices.iter_mut().for_each(|choice| *choice = with_references_inside(choice.take()))
            }
            _ => {}
        }
    }
    schema
}

fn stage(kind: &dyn Kind) -> Value {
    let about = kind.about();
    let port = |port: &crate::stage::Port| {
        (port.name.clone(), json!({"description": format!("A stage that gives {}", port.sort)}))
    };
    let inputs = json!({"type": "object", "properties": about.inputs.iter().map(port).collect::<Params>(), "additionalProperties": false});
    let resources = json!({
        "type": "object",
        "properties": {"cpus": {}, "memory": {}, "device": {}, "time": {}},
        "additionalProperties": false,
        "description": "What each job asks of the machine; not in its key",
    });
    let reserved = json!({
        "kind": {"description": about.description},
        "inputs": or_reference(&inputs),
        "only": {"description": "A map from an axis to the labels that this stage, and all that follows, keeps"},
        "gather": {"description": "The axes over which inputs are taken at once, or `all`"},
        "resources": or_reference(&resources),
    });
    let mut all = reserved.as_object().cloned().unwrap_or_default();
    all.extend(properties(kind.schema()).map(|(name, schema)| (name.clone(), or_reference(schema))));
    let required = kind.schema().get("required").cloned().unwrap_or(json!([]));
    json!({
        "if": {"properties": {"kind": {"const": about.name}}, "required": ["kind"]},
        "then": {"properties": all, "required": required, "additionalProperties": false},
    })
}

pub fn json(kinds: &Registry) -> String {
    let names = kinds.kinds().map(|kind| &kind.about().name).collect_vec();
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "xyexp experiment",
        "type": "object",
        "required": ["stages"],
        "additionalProperties": false,
        "patternProperties": {"^x-": {}},
        "properties": {
            "name": {"type": "string", "description": "Names the results folder"},
            "description": {"type": "string"},
            "params": {"type": "object", "description": "Named values; --set replaces one, --sweep makes one an axis"},
            "sweep": {
                "type": "object",
                "description": "Axes: a list of values, or a map from label to value",
                "additionalProperties": {"type": ["array", "object", "string"]},
            },
            "stages": {"type": "object", "additionalProperties": {
                "type": "object",
                "required": ["kind"],
                // Any other name may be a plugin's.
                "properties": {"kind": {"anyOf": [{"enum": names}, {"type": "string"}]}},
                "allOf": kinds.kinds().map(|kind| stage(&**kind)).collect_vec(),
            }},
        },
    });
    format!("{schema:#}\n")
}
