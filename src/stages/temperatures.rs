//! Temperatures as files give them: a number, a range, or a list of these.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::formats::TEMPERATURE_TOLERANCE;
use crate::stage::parameters::comma_hint;
use crate::stage::{Params, Problem};
use crate::text;

const RANGE: std::ops::RangeInclusive<f64> = 0.01..=100.0;
/// The most temperatures of one stage.
pub const MOST: usize = 10_000;

/// An open interval of temperatures.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from)]
pub struct Interval(pub [f64; 2]);

impl Interval {
    pub fn contains(&self, temperature: f64) -> bool {
        self.0[0] + TEMPERATURE_TOLERANCE < temperature && temperature < self.0[1] - TEMPERATURE_TOLERANCE
    }
}

impl TryFrom<Value> for Interval {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match <[f64; 2]>::deserialize(&value) {
            Ok([low, high]) if low < high => Ok(Self([low, high])),
            _ => Err(format!("{value} is not an interval [low, high] with low below high; write null for none")),
        }
    }
}

/// Temperatures in the order in which they were written. Every spelling of them gives the same list.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Temperatures(pub Vec<f64>);

impl Temperatures {
    /// Evenly spaced, with both ends.
    pub fn range(from: f64, to: f64, count: usize) -> Self {
        let step = (to - from) / count.saturating_sub(1).max(1) as f64;
        Self((0..count).map(|index| ((from + index as f64 * step) * 1e12).round() / 1e12).collect())
    }

    /// Puts them in rising order, each once.
    pub fn sort(&mut self) {
        self.0.sort_by(f64::total_cmp);
        self.0.dedup_by(|later, earlier| *later - *earlier <= TEMPERATURE_TOLERANCE);
    }

    fn of_item(item: &Value) -> Result<Vec<f64>, String> {
        let temperature = |value: &Value| match value.as_f64() {
            Some(temperature) if RANGE.contains(&temperature) => Ok(temperature),
            Some(_) => Err(format!(
                "T = {value} is not between {} and {}; a temperature must be positive",
                RANGE.start(),
                RANGE.end()
            )),
            None => Err(format!("{value} is not a temperature{}", comma_hint(value))),
        };
        let Some(range) = item.as_object() else { return temperature(item).map(|one| Self::range(one, one, 1).0) };
        const KEYS: [&str; 4] = ["from", "to", "count", "exclude"];
        if let Some(key) = range.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(format!("unknown key `{key}` in a range; {}", text::suggest(key, KEYS)));
        }
        if let Some(key) = KEYS[..3].iter().find(|key| !range.contains_key(**key)) {
            return Err(format!("the range has no `{key}`"));
        }
        let (from, to) = (temperature(&item["from"])?, temperature(&item["to"])?);
        let count = item["count"].as_u64().filter(|&count| count <= MOST as u64 && count > u64::from(from != to));
        let count = count.ok_or_else(|| {
            format!("`count` is {}, but must be a whole number from 2 to the limit of {MOST}", item["count"])
        })?;
        let mut temperatures = Self::range(from, to, count as usize).0;
        if !item["exclude"].is_null() {
            let excluded = Interval::try_from(item["exclude"].clone())?;
            temperatures.retain(|&temperature| !excluded.contains(temperature));
            if temperatures.is_empty() {
                return Err("`exclude` leaves no temperature of the range".to_owned());
            }
        }
        Ok(temperatures)
    }

    fn add(&mut self, value: &Value) -> Result<(), String> {
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.add(item))?,
            item => self.0.extend(Self::of_item(item)?),
        }
        if self.0.len() > MOST { Err(format!("there are more temperatures than the limit of {MOST}")) } else { Ok(()) }
    }
}

/// Writes ranges out in each parameter whose default in `schema` is a list of numbers, as a plugin expects it.
pub fn expand_ranges(params: &mut Params, schema: &Value) -> Result<(), Problem> {
    let is_range = |item: &Value| item.get("from").is_some() && item.get("to").is_some();
    for (name, value) in params {
        let default = schema["properties"][name]["default"].as_array();
        if !default.is_some_and(|items| items.iter().all(Value::is_number)) {
            continue;
        }
        let has_range = is_range(value) || value.as_array().is_some_and(|items| items.iter().any(is_range));
        if has_range || (name == "temperatures" && value.is_number()) {
            let expanded = Temperatures::try_from(value.take()).map_err(|cause| {
                Problem::new(name, format!("`{name}`: {cause}"), "write a list, or a range {from, to, count}")
            })?;
            *value = expanded.0.into();
        }
    }
    Ok(())
}

impl TryFrom<Value> for Temperatures {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let mut temperatures = Self(Vec::new());
        temperatures.add(&value)?;
        if temperatures.0.is_empty() { Err("the list is empty".to_owned()) } else { Ok(temperatures) }
    }
}

impl JsonSchema for Temperatures {
    fn schema_name() -> Cow<'static, str> {
        "Temperatures".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let range = json_schema!({
            "type": "object",
            "properties": {"from": {}, "to": {}, "count": {}, "exclude": {}},
            "required": ["from", "to", "count"],
            "additionalProperties": false,
        });
        json_schema!({"anyOf": [{"type": "number", "minimum": RANGE.start(), "maximum": RANGE.end()}, range, {"type": "array"}]})
    }
}
