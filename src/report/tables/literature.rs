//! Published values from the experiment file, to be set beside what was measured.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::report::catalogue::{Catalogue, Offer};
use crate::report::names::Case;
use crate::stage::{Problem, SEED};
use crate::text;

/// A label for each of some axes.
pub type Labels = BTreeMap<String, Value>;

pub fn selects(stage: &Value, axes: &Labels, case: &Case) -> bool {
    text::label(stage) == case.stage
        && axes.iter().all(|(axis, label)| case.axes.get(axis) == Some(&text::label(label)))
}

/// Refuses labels under the key `field` that could select no row of a stage.
pub fn check_labels(field: &str, labels: &Labels, offer: &Offer, catalogue: &Catalogue) -> Result<(), Problem> {
    for (axis, label) in labels {
        if axis == SEED {
            let advice = "remove it, or choose seeds with the report's `only`";
            return Err(Problem::new(field, "a row is the mean over all seeds, so `seed` selects none", advice));
        }
        if !offer.axes.contains(axis) {
            let advice = text::suggest(axis, offer.axes.iter().filter(|axis| *axis != SEED));
            return Err(Problem::new(field, format!("{} has no axis `{axis}`", offer.stages), advice));
        }
        catalogue.check_label(field, axis, &text::label(label))?;
    }
    Ok(())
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
    pub fn stage(&self) -> String {
        text::label(&self.stage)
    }

    pub fn check(&self, catalogue: &Catalogue) -> Result<(), Problem> {
        let offer = catalogue.offer(&[self.stage()])?;
        check_labels("axes", &self.axes, &offer, catalogue)?;
        self.values.keys().try_for_each(|name| offer.check_number("values", name))
    }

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
