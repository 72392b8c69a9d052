//! What a model will have seen, and the refusals that keep an excluded interval unseen.

use itertools::Itertools;

use crate::formats::{Lineage, Manifest, Source, TrainingData};
use crate::stage::Problem;
use crate::stages::model::Model;
use crate::stages::temperatures::{Interval, Temperatures};

/// The interval that a training leaves out, if there is one.
#[derive(Clone, Copy)]
pub struct Exclusion(pub Option<Interval>);

impl Exclusion {
    pub fn of(model: &Manifest) -> Self {
        Self(model.lineage.exclude.map(Interval))
    }

    pub fn contains(self, temperature: f64) -> bool {
        self.0.is_some_and(|interval| interval.contains(temperature))
    }

    /// The places of the temperatures outside it.
    pub fn allowed(self, temperatures: &[f64]) -> Vec<usize> {
        temperatures.iter().positions(|&temperature| !self.contains(temperature)).collect()
    }

    fn outside(self, temperatures: &[f64]) -> Vec<f64> {
        temperatures.iter().copied().filter(|&temperature| !self.contains(temperature)).collect()
    }

    /// A temperature inside it that a model with this lineage was trained at.
    fn seen_by(self, lineage: &Lineage) -> Option<f64> {
        let Interval([low, high]) = self.0?;
        let inside = |data: &TrainingData| match (&data.source, &*data.temperatures) {
            (Source::Energy, &[from, to]) => {
                let middle = Temperatures::range(low, high, 3).0[1];
                Some(middle.clamp(from, to)).filter(|&one| self.contains(one))
            }
            (_, listed) => listed.iter().copied().find(|&one| self.contains(one)),
        };
        lineage.trained_on.iter().find_map(inside)
    }

    /// What a model will have seen of these data.
    pub fn manifest_after(self, data: &Manifest) -> Result<Manifest, Problem> {
        let mut used = Temperatures(self.outside(&data.temperatures));
        if used.0.is_empty() {
            let cause = "`exclude` leaves no temperature of the data to train on";
            return Err(Problem::new("exclude", cause, "narrow the interval, or add temperatures outside it"));
        }
        if let Some(seen) = self.seen_by(&data.lineage) {
            let cause = format!(
                "the data come from a model that was trained at T = {seen}, inside `exclude`, so this model would not be limited"
            );
            return Err(Problem::new("inputs.data", cause, "give that model the same `exclude`, or remove this one"));
        }
        let allowed_part =
            |origin: TrainingData| TrainingData { temperatures: self.outside(&origin.temperatures).into(), ..origin };
        let trained_on = data.origins().map(allowed_part).chain(data.lineage.trained_on.iter().cloned()).collect();
        used.sort();
        Ok(Manifest {
            system: data.system.clone(),
            size: data.size,
            temperatures: used.0.into(),
            lineage: Lineage { trained_on, ..Lineage::default() },
            ..Manifest::default()
        })
    }
}

/// Adds what the start model has seen, unless it cannot be this model's start.
pub fn inherit(model: &dyn Model, own: &mut Manifest, parent: &Manifest) -> Result<(), Problem> {
    let refuse = |cause: String, advice: &str| Err(Problem::new("inputs.start", cause, advice));
    if own.system != parent.system {
        let cause = format!("the start model is for {}, but this one is to learn {}", parent.system, own.system);
        return refuse(cause, "use one system for both");
    }
    if own.size != parent.size && !model.serves_any_size() {
        let cause = format!("the start model is for L = {}, but the data have L = {}", parent.size, own.size);
        return refuse(cause, "use one size for both");
    }
    if let Some((ours, theirs)) = own.model.as_ref().zip(parent.model.as_ref())
        && let Some(conflict) = model.conflict(&ours.architecture, &theirs.architecture)
    {
        let cause = format!("the start model has other networks: {conflict}");
        return refuse(cause, "give both stages the same `model`, widths and switches");
    }
    let exclusion = Exclusion::of(own);
    let listed = parent.temperatures.iter().copied().find(|&temperature| exclusion.contains(temperature));
    if let Some(seen) = listed.or(exclusion.seen_by(&parent.lineage)) {
        let cause =
            format!("the start model was trained at T = {seen}, inside `exclude`, so this model would not be limited");
        return refuse(cause, "start from a model that left the interval out, or remove `exclude`");
    }
    let mut temperatures = Temperatures([&own.temperatures[..], &parent.temperatures].concat());
    temperatures.sort();
    own.temperatures = temperatures.0.into();
    own.lineage.trained_on.extend(parent.lineage.trained_on.iter().cloned());
    Ok(())
}
