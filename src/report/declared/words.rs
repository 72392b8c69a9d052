//! Names and labels as YAML hands them over, which may be as numbers.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Word(pub String);

impl TryFrom<Value> for Word {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Array(_) | Value::Object(_) | Value::Null => Err(format!("expected text, not {value}")),
            _ => Ok(Self(text::label(&value))),
        }
    }
}

impl JsonSchema for Word {
    fn schema_name() -> Cow<'static, str> {
        "Word".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

/// One, or a list.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct Words(pub Vec<String>);

impl From<Value> for Words {
    fn from(value: Value) -> Self {
        Self(value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice).iter().map(text::label).collect())
    }
}

impl JsonSchema for Words {
    fn schema_name() -> Cow<'static, str> {
        "Words".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean", "null", "array"]})
    }
}

/// For each of some axes or columns, the labels or values that are kept.
pub type Filter = BTreeMap<String, Words>;
