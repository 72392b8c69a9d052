//! Which spin system configurations belong to, as files name it.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A spin system on the periodic square lattice. It is stored in its long form, such as `{model: xy}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct System;

impl System {
    /// Whether it is the XY model with the plain cosine, which is the default.
    pub fn is_plain_xy(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for System {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("xy")
    }
}

impl From<System> for Value {
    fn from(_: System) -> Self {
        json!({"model": "xy"})
    }
}

impl TryFrom<Value> for System {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if value == "xy" || value == Value::from(Self) {
            Ok(Self)
        } else {
            Err(format!("{value} is not a known system"))
        }
    }
}

impl JsonSchema for System {
    fn schema_name() -> Cow<'static, str> {
        "System".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, {"type": "object"}]})
    }
}
