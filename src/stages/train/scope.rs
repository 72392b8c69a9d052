//! The parameters that stand in for data, when a model learns from the energy alone.

use std::borrow::Cow;
use std::sync::LazyLock;

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::formats::{Lineage, Manifest, Source, TrainingData};
use crate::models::Domain;
use crate::stage::{Params, Problem, parameters};
use crate::stages::temperatures::{Interval, Temperatures};
use crate::system::{SIZES, System};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    /// Without `data`: the system to learn from its energy alone, as for `mcmc`.
    #[serde(default)]
    system: System,
    /// Required without `data`: the side L to train at, or a list of them.
    size: Sizes,
    /// Required without `data`: it learns every T from the least of these to the greatest.
    temperatures: Temperatures,
}

/// Rising, each once, and not empty.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "Value")]
struct Sizes(Vec<usize>);

impl TryFrom<Value> for Sizes {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let size = |item: &Value| {
            let whole = item.as_u64().map(|size| size as usize).filter(|size| SIZES.contains(size));
            whole.ok_or_else(|| format!("{item} is not a whole number from {} to {}", SIZES.start(), SIZES.end()))
        };
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let sizes: Vec<usize> = items.iter().map(size).try_collect()?;
        if sizes.is_empty() {
            Err("the list is empty".into())
        } else {
            Ok(Self(sizes.into_iter().sorted().dedup().collect()))
        }
    }
}

impl JsonSchema for Sizes {
    fn schema_name() -> Cow<'static, str> {
        "Sizes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let size = json_schema!({"type": "integer", "minimum": SIZES.start(), "maximum": SIZES.end()});
        json_schema!({"anyOf": [size, {"type": "array", "items": size}]})
    }
}

/// Whether a range among these temperatures leaves an interval out.
fn has_gap(temperatures: &Value) -> bool {
    temperatures.as_array().map_or(!temperatures["exclude"].is_null(), |items| items.iter().any(has_gap))
}

impl Scope {
    pub fn schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(parameters::schema_of::<Scope>);
        &SCHEMA
    }

    /// Removes its parameters from `params`, and returns those that are set.
    pub fn take_from(params: &mut Params) -> Params {
        let names = parameters::properties(Self::schema()).map(|(name, _)| name);
        names.filter_map(|name| params.shift_remove_entry(name)).filter(|(_, value)| !value.is_null()).collect()
    }

    pub fn parse(mut given: Params) -> Result<Self, Problem> {
        if given.get("temperatures").is_some_and(has_gap) {
            let cause = "without `data` it learns every T from the least to the greatest, so a range's `exclude` would not hold";
            return Err(Problem::new(
                "temperatures",
                cause,
                "move `exclude` out of the range, to stand beside `temperatures`",
            ));
        }
        parameters::conform(&mut given, Self::schema())?;
        let mut scope: Self = parameters::parse(given, Self::schema())?;
        // Only the ends matter, so a finer list must not train the model again.
        scope.temperatures.sort();
        let all = &mut scope.temperatures.0;
        all.drain(1..(all.len() - 1).max(1));
        Ok(scope)
    }

    pub fn domain(&self, exclude: Option<Interval>) -> Result<Domain, Problem> {
        let all = &self.temperatures.0;
        let (low, high) = (all[0], all[all.len() - 1]);
        let mut intervals = match exclude {
            Some(Interval([from, to])) => vec![[low, high.min(from)], [low.max(to), high]],
            None => vec![[low, high]],
        };
        intervals.retain(|[low, high]| low <= high);
        if intervals.is_empty() {
            let cause = "`exclude` leaves none of the `temperatures` to train on";
            return Err(Problem::new("exclude", cause, "narrow the interval, or add temperatures outside it"));
        }
        Ok(Domain { system: self.system.clone(), sizes: self.size.0.clone(), intervals })
    }
}

/// What a model will have seen of this domain. Its size is the largest.
pub fn manifest(domain: &Domain) -> Manifest {
    let seen = |ends: &[f64; 2]| TrainingData { source: Source::Energy, temperatures: ends.as_slice().into() };
    Manifest {
        system: domain.system.clone(),
        size: domain.largest_size(),
        temperatures: domain.intervals.iter().flatten().copied().dedup().collect(),
        lineage: Lineage { trained_on: domain.intervals.iter().map(seen).collect(), ..Lineage::default() },
        ..Manifest::default()
    }
}
