//! `$name` and `$name.field`: whole values that stand for a param or an axis value.

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::ids::AxisId;
use super::sweep::{Coordinate, Sweep};
use crate::source::yaml::{DEEPEST, LARGEST_TREE};
use crate::stage::{Params, Problem};
use crate::text;

/// The `name.field` of a value that is a reference.
fn target_of(value: &Value) -> Option<&str> {
    let rest = value.as_str()?.strip_prefix('$').filter(|rest| !rest.starts_with('$'))?;
    Some(rest.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(rest))
}

/// The param or axis that `value` refers to.
pub fn name_in(value: &Value) -> Option<&str> {
    target_of(value)?.split('.').next()
}

/// The names that references can use.
pub struct Scope<'a> {
    params: &'a Params,
    sweep: &'a Sweep,
}

impl<'a> Scope<'a> {
    pub fn new(params: &'a Params, sweep: &'a Sweep) -> Self {
        Self { params, sweep }
    }

    /// The axes that `values` mention, directly or through params and other axes.
    pub fn axes_in(&self, values: impl IntoIterator<Item = &'a Value>) -> BTreeSet<AxisId> {
        let (mut found, mut seen) = (BTreeSet::new(), HashSet::new());
        let mut pending: Vec<&Value> = values.into_iter().collect();
        while let Some(value) = pending.pop() {
            pending.extend(value.as_array().into_iter().flatten());
            pending.extend(value.as_object().into_iter().flat_map(|map| map.values()));
            let Some(name) = name_in(value).filter(|name| seen.insert(*name)) else { continue };
            pending.extend(self.params.get(name));
            if let Some(axis) = self.sweep.axis_named(name) {
                found.insert(axis);
                pending.extend(self.sweep.axis(axis).values());
            }
        }
        found
    }

    /// `value` without references, at one point of the sweep.
    pub fn resolve(&self, value: &Value, point: &[Coordinate]) -> Result<Value, Problem> {
        self.substitute(value, point, 0, &Cell::new(LARGEST_TREE))
    }

    fn on_axis(&self, name: &str, point: &[Coordinate]) -> Option<&'a Value> {
        let axis = self.sweep.axis_named(name)?;
        point.iter().find(|at| at.axis == axis).map(|&at| self.sweep.value(at))
    }

    fn substitute(
        &self,
        value: &Value,
        point: &[Coordinate],
        depth: usize,
        budget: &Cell<usize>,
    ) -> Result<Value, Problem> {
        let fail = |cause: String, advice: &str| Problem::new("", cause, advice);
        if depth > 2 * DEEPEST {
            return Err(fail(
                "references form a cycle, or nest past the limit".to_owned(),
                "give one of the params a plain value",
            ));
        }
        let left = budget.get().checked_sub(1 + value.as_str().map_or(0, str::len) / 16);
        budget.set(
            left.ok_or_else(|| {
                fail(format!("references expand past the limit of {LARGEST_TREE} values"), "use ranges")
            })?,
        );
        let inner = |value: &Value| self.substitute(value, point, depth + 1, budget);
        let Some(target) = target_of(value) else {
            return match value {
                Value::Array(items) => items.iter().map(inner).collect(),
                Value::Object(map) => map.iter().map(|(key, value)| Ok((key.clone(), inner(value)?))).collect(),
                Value::String(text) => Ok(text.strip_prefix('$').unwrap_or(text).into()),
                other => Ok(other.clone()),
            };
        };
        let mut steps = target.split('.');
        let name = steps.next().unwrap_or_default();
        let Some(named) = self.params.get(name).or_else(|| self.on_axis(name, point)) else {
            let advice = if name.contains(|letter: char| " */+{}$".contains(letter)) {
                "a reference is a whole value, with no expression round it; `$$` starts a literal dollar".to_owned()
            } else {
                text::suggest(name, self.params.keys().chain(self.sweep.names()))
            };
            return Err(fail(format!("unknown reference `${target}`"), &advice));
        };
        steps.try_fold(inner(named)?, |mut value, field| match value.get_mut(field) {
            Some(found) => Ok(found.take()),
            None => {
                let fields = value.as_object().into_iter().flat_map(|map| map.keys());
                Err(fail(format!("`${target}`: {value} has no field `{field}`"), &text::suggest(field, fields)))
            }
        })
    }
}
