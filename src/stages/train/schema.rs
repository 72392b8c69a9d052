//! The parameters of `train`: its own, and those of every model. One stage can so sweep over models.

use itertools::Itertools;
use serde_json::{Value, json};

use super::scope::Scope;
use crate::stage::parameters::{DEFAULTS_BY_CHOICE, description, properties};
use crate::stages::model::Models;

/// Adds the parameters of all models to the schema of those that they share.
pub fn with_models(mut schema: Value, models: &Models) -> Value {
    schema["properties"]["model"]["enum"] = models.all().map(|model| json!(model.name())).collect();
    let scopes = models.all().filter(|model| model.learns_from_energy()).map(|model| (model.name(), Scope::schema()));
    let schemas = scopes.chain(models.all().map(|model| (model.name(), model.schema()))).collect_vec();
    for name in schemas.iter().flat_map(|(_, schema)| properties(schema)).map(|(name, _)| name).unique() {
        let takers = schemas.iter().filter_map(|&(model, schema)| Some((model, schema["properties"].get(name)?)));
        schema["properties"][name] = shared_property(&takers.collect_vec());
    }
    // The seed stands last, as in every other kind.
    if let Some(all) = schema["properties"].as_object_mut() {
        let seed = all.shift_remove("seed").unwrap_or_default();
        all.insert("seed".to_owned(), seed);
    }
    schema
}

/// One parameter as all the models that take it describe it. Null stands for the chosen model's default.
fn shared_property(takers: &[(&str, &Value)]) -> Value {
    let rules = |property: &Value| ["type", "enum", "minimum", "maximum"].map(|keyword| property[keyword].clone());
    // Where models disagree, the chosen one checks the value. A list may also be given as a range.
    let first = takers[0].1;
    let mut shared = json!({});
    if takers.iter().map(|(_, property)| rules(property)).all_equal()
        && first["type"].is_string()
        && first["type"] != "array"
    {
        shared = first.clone();
        shared["type"] = json!([first["type"], "null"]);
        if let Some(choices) = shared.get_mut("enum").and_then(Value::as_array_mut) {
            choices.push(Value::Null);
        }
    }
    let texts = takers.iter().map(|(_, property)| description(property)).filter(|text| !text.is_empty());
    shared["description"] = texts.unique().join(" ").into();
    shared["default"] = Value::Null;
    shared[DEFAULTS_BY_CHOICE] = takers.iter().map(|&(model, property)| (model, property["default"].clone())).collect();
    shared
}
