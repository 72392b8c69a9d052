//! Published values from the experiment file, to be set beside what was measured.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::report::names::Case;
use crate::text;

/// A label for each of some axes.
pub type Labels = BTreeMap<String, Value>;

pub fn selects(stage: &Value, axes: &Labels, case: &Case) -> bool {
    text::label(stage) == case.stage
        && axes.iter().all(|(axis, label)| case.axes.get(axis) == Some(&text::label(label)))
}

/// Numbers from the literature, for one row of the comparison.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Published {
    /// Where they come from.
    source: Value,
    /// The stage of the row.
    stage: Value,
    /// The labels of the row.
    #[serde(default)]
    axes: Labels,
    /// The lattice size that they hold for.
    #[serde(default)]
    size: Option<usize>,
    /// The numbers, by column.
    values: BTreeMap<String, f64>,
}

impl Published {
    /// Its source and its number for one column of a case, whose lattice has the size that `size_of` gives.
    pub fn value_for(
        &self,
        case: &Case,
        column: &str,
        size_of: impl Fn(&Case) -> Option<usize>,
    ) -> Option<(String, f64)> {
        let value = *self.values.get(column)?;
        let applies = selects(&self.stage, &self.axes, case) && (self.size.is_none() || self.size == size_of(case));
        applies.then(|| (text::label(&self.source), value))
    }
}
