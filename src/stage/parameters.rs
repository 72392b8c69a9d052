//! Holds parameters to what their kind's schema says: names, types, choices and ranges.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Params, Problem};
use crate::text;

/// The keys of a stage that are not parameters.
pub const RESERVED: [&str; 5] = ["kind", "inputs", "only", "gather", "resources"];

/// In a parameter's schema, a map from each choice of another parameter to the default that goes with it.
pub const DEFAULTS_BY_CHOICE: &str = "defaultsByChoice";

/// The schema of a struct of parameters.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Parameters that conform to `schema`, as their struct.
pub fn parse<T: DeserializeOwned>(params: Params, schema: &Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(Value::Object(params)).map_err(|error| {
        let steps = error.path().iter().map(|step| step.to_string().replace(['[', ']'], "")).collect::<Vec<_>>();
        let advice = describe(schema, steps.first().map_or("", String::as_str));
        Problem::new(&steps.join("."), format!("`{}`: {}", error.path(), error.inner()), advice)
    })
}

/// A struct of parameters in the form that keys are made from.
pub fn canonical(params: &impl Serialize) -> Params {
    match serde_json::to_value(params) {
        Ok(Value::Object(params)) => params,
        _ => Params::new(),
    }
}

/// Each parameter's name and schema.
pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

pub fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

/// The words that a parameter may be, if it is a choice.
pub fn choices(property: &Value) -> Vec<&str> {
    property["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// A parameter's help text on one line.
pub fn description(property: &Value) -> String {
    property["description"].as_str().unwrap_or_default().replace('\n', " ")
}

/// Advice that says what a parameter is for.
pub fn describe(schema: &Value, name: &str) -> String {
    match description(&schema["properties"][name]) {
        text if text.is_empty() => "`xyexp kinds` lists the parameters of every kind".to_owned(),
        text => format!("`{name}`: {text}"),
    }
}

/// Refuses a name that is neither a parameter nor reserved.
pub fn check_names<'a>(names: impl IntoIterator<Item = &'a String>, schema: &Value) -> Result<(), Problem> {
    let Some(name) = names.into_iter().find(|name| schema["properties"].get(name).is_none()) else { return Ok(()) };
    let known = properties(schema).map(|(name, _)| name.as_str()).chain(RESERVED);
    Err(Problem::new(name, format!("unknown key `{name}`"), text::suggest(name, known)))
}

/// Checks the values of `params` against `schema`, and gives each the type that it asks for.
pub fn conform(params: &mut Params, schema: &Value) -> Result<(), Problem> {
    for (name, value) in params.iter_mut() {
        let property = &schema["properties"][name];
        let fault = |cause: String| Problem::new(name, format!("`{name}` {cause}"), describe(schema, name));
        coerce(value, property).map_err(fault)?;
        let choices = choices(property);
        if let Some(word) = value.as_str().filter(|word| !choices.is_empty() && !choices.contains(word)) {
            return Err(Problem::new(name, format!("`{name}` cannot be `{word}`"), text::suggest(word, choices)));
        }
    }
    match properties(schema).find(|(name, _)| is_required(schema, name) && !params.contains_key(*name)) {
        Some((name, _)) => Err(Problem::new("", format!("`{name}` is missing"), describe(schema, name))),
        None => Ok(()),
    }
}

fn coerce(value: &mut Value, property: &Value) -> Result<(), String> {
    let allows = |name: &str| allows_type(property, name);
    if value.is_null() && allows("null") {
        return Ok(());
    }
    if allows("string") {
        *value = match &*value {
            Value::String(_) => return Ok(()),
            Value::Number(_) | Value::Bool(_) => value.to_string().into(),
            other => return Err(format!("must be text, not {other}")),
        };
        return Ok(());
    }
    text::normalise_numbers(value);
    if !is_free_form(property) {
        read_quoted_numbers(value, property);
    }
    if (allows("array") && !value.is_array()) || (allows("object") && !value.is_object()) {
        return Err(format!("must be {}, not {value}", if allows("array") { "a list" } else { "a map" }));
    }
    if allows("boolean") {
        *value = match text::label(value).to_lowercase().as_str() {
            "true" | "yes" | "on" => true.into(),
            "false" | "no" | "off" => false.into(),
            _ => return Err(format!("must be true or false, not {value}")),
        };
    } else if allows("integer") || allows("number") {
        let wanted = if allows("integer") { "a whole number" } else { "a number" };
        let number = value.as_f64().filter(|number| allows("number") || number.fract() == 0.0);
        let number = number.ok_or_else(|| format!("must be {wanted}, not {value}{}", comma_hint(value)))?;
        if let Some(least) = property["minimum"].as_f64().filter(|&least| number < least) {
            return Err(format!("is {value}, but must be at least {least}"));
        }
        if let Some(most) = property["maximum"].as_f64().filter(|&most| number > most) {
            return Err(format!("is {value}, but must be at most {most}"));
        }
        if allows("number") {
            *value = number.into();
        }
    }
    Ok(())
}

fn allows_type(schema: &Value, name: &str) -> bool {
    let types = &schema["type"];
    types == name || types.as_array().is_some_and(|names| names.iter().any(|one| one == name))
}

/// Whether the schema leaves open what a value holds, as a plugin's does for a list, a map or a default of null.
/// Only the quotes then tell text from numbers.
fn is_free_form(property: &Value) -> bool {
    let is_scalar = ["integer", "number", "boolean"].iter().any(|name| allows_type(property, name));
    let mut keywords = property.as_object().into_iter().flat_map(Params::keys);
    !is_scalar
        && keywords.all(|keyword| ["type", "default", "description", DEFAULTS_BY_CHOICE].contains(&keyword.as_str()))
}

/// Turns `"4"` into `4` throughout `value`, except where `schema` asks for text.
fn read_quoted_numbers(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| read_quoted_numbers(item, &schema["items"])),
        Value::Object(fields) => {
            for (name, field) in fields {
                read_quoted_numbers(field, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            }
        }
        Value::String(spelled) if !allows_type(schema, "string") => {
            if let Some(number) = text::number_value(spelled) {
                *value = number;
            }
        }
        _ => {}
    }
}

/// Names a decimal comma as the cause, when `value` looks like a number with one.
pub fn comma_hint(value: &Value) -> &'static str {
    match value.as_str().and_then(|text| text::number(&text.replace(',', "."))) {
        Some(_) => " (write a decimal point, not a decimal comma, and no thousands separator)",
        None => "",
    }
}
