//! The outlooks of jobs that write or read configurations.

use std::sync::Arc;

use crate::formats::Manifest;
use crate::stage::{Outlook, Problem, Sort};

/// The outlook of a job that stores these configurations, at this cost in seconds for each spin.
pub fn storing(manifest: Option<Manifest>, seconds_per_spin: f64) -> Outlook {
    let spins = manifest.as_ref().map_or(0.0, Manifest::spins);
    Outlook {
        provides: vec![Sort::Configurations],
        manifest: manifest.map(Arc::new),
        bytes: 4 * spins.min(1e18) as u64,
        to_store_less: Some("ask for fewer samples"),
        work: spins * seconds_per_spin,
        ..Outlook::default()
    }
}

/// The outlook of a job that reads these configurations and stores a table.
pub fn measuring(manifest: Option<&Manifest>) -> Outlook {
    Outlook {
        provides: vec![Sort::Table],
        manifest: manifest.cloned().map(Arc::new),
        work: manifest.map_or(0.1, |manifest| manifest.spins() * 3e-9),
        ..Outlook::default()
    }
}

/// Refuses weighted samples at `input`, on behalf of a `kind` that would ignore the weights.
pub fn refuse_weights(manifest: Option<&Manifest>, kind: &str, input: &str) -> Result<(), Problem> {
    if manifest.is_some_and(|manifest| manifest.weights) {
        let cause = format!("`{kind}` cannot use weighted samples");
        return Err(Problem::new(&format!("inputs.{input}"), cause, "make them with `method: metropolis`"));
    }
    Ok(())
}

/// Refuses a `size` that is not the model's own, on behalf of a model that serves no other.
pub fn refuse_other_size(size: Option<usize>, model: &Manifest) -> Result<(), Problem> {
    if size.is_some_and(|size| size != model.size) {
        let cause = format!("this model works only at L = {}, which it was trained at", model.size);
        return Err(Problem::new("size", cause, "remove `size`, or use `model: autoregressive`"));
    }
    Ok(())
}
