//! Which spin system configurations belong to: its name in files, and the way from stored angles to its physics.

use std::borrow::Cow;
use std::f32::consts::{PI, TAU};
use std::fmt;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::simd::{LANES, Lanes};
use crate::stats::Worth;
use crate::systems::batch::Batch;
use crate::systems::observables::Surroundings;
use crate::systems::{MODELS, Physics};
use crate::text;

/// The smallest and largest side of a lattice.
pub const SIZES: std::ops::RangeInclusive<usize> = 3..=256;

/// An angle may miss a state by this much, which allows for one that was stored in half precision.
const STATE_TOLERANCE: f32 = 2.5e-3;

/// A spin system on the periodic square lattice. It is stored in its long form, such as `{model: xy}`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct System {
    physics: Arc<dyn Physics>,
    surroundings: Arc<OnceLock<Surroundings>>,
}

impl System {
    /// The model of this name, which must be one that needs no parameters.
    pub(crate) fn named(model: &str) -> Self {
        Self::try_from(Value::from(model)).expect("the model is built in")
    }

    /// Whether it is the XY model with the plain cosine, which is the default.
    pub fn is_plain_xy(&self) -> bool {
        *self == Self::default()
    }

    /// The number of states, if its spins are discrete. State k of q is the angle 2πk/q.
    pub fn states(&self) -> Option<usize> {
        self.physics.states()
    }

    /// Whether its spins are discrete and none of these energies per site is the lowest.
    pub(crate) fn has_level_below(&self, energies: &[f64]) -> bool {
        self.states().is_some() && energies.iter().all(|&energy| energy > self.physics.ground_energy() + 1e-6)
    }

    /// Whether its spins are discrete, and too few of these energies per site are above the lowest to tell how often
    /// that happens.
    pub(crate) fn is_nearly_frozen(&self, energies: &[f64]) -> bool {
        const FEWEST_EXCITED: usize = 10;
        let excited = energies.iter().filter(|&&energy| energy > self.physics.ground_energy() + 1e-6);
        self.states().is_some() && excited.count() < FEWEST_EXCITED
    }

    /// For discrete spins, what single spins that stray from the ground state take off the free energy per site.
    pub(crate) fn free_energy_of_lone_spins(&self, temperature: f64) -> f64 {
        let strains = self.physics.strains_round_ring(self.states().unwrap_or(1), 1.0).into_iter().skip(1);
        temperature * strains.map(|strain| (-4.0 * strain / temperature).exp()).sum::<f64>().ln_1p()
    }

    /// What independent samples with these weights and energies per site are worth.
    pub(crate) fn worth_of_weights(&self, weights: &[f64], energies: &[f64]) -> Worth {
        let worth = Worth::of_weights(weights);
        if self.has_level_below(energies) { worth.with_unseen_level(weights) } else { worth }
    }

    pub(crate) fn physics(&self) -> &dyn Physics {
        &*self.physics
    }

    /// For discrete spins, all that a site can find around it.
    pub(crate) fn surroundings(&self) -> Option<&Surroundings> {
        self.states().map(|states| self.surroundings.get_or_init(|| Surroundings::of(self.physics(), states)))
    }

    /// An angle that its spins cannot have, if there is one.
    pub(crate) fn stray_angle(&self, angles: &[f32]) -> Option<f32> {
        let step = TAU / self.states()? as f32;
        let is_stray = |angle: f32| (angle - whole(angle / step) * step).abs() > STATE_TOLERANCE;
        // The first pass has no early exit, so it is vectorised.
        let any = angles.iter().fold(false, |any, &angle| any | is_stray(angle));
        any.then(|| angles.iter().copied().find(|&angle| is_stray(angle)))?
    }

    /// Moves each angle of a discrete spin exactly onto its state.
    pub(crate) fn snap(&self, angles: &mut [f32]) {
        if let Some(states) = self.states().map(|states| states as f32) {
            angles.iter_mut().for_each(|angle| *angle = angle_of(state_of(*angle, states), states));
        }
    }

    /// Up to [`LANES`] configurations, one after the other; spare lanes are ordered.
    pub(crate) fn batch(&self, size: usize, angles: &[f32]) -> Batch {
        let mut sites = Lanes::zeros(size * size);
        for (lane, configuration) in angles.chunks(size * size).enumerate() {
            for (site, &angle) in sites.iter_mut().zip(configuration) {
                site.0[lane] = angle;
            }
        }
        if let Some(states) = self.states().map(|states| states as f32) {
            Lanes::flat_mut(&mut sites).iter_mut().for_each(|angle| *angle = state_of(*angle, states));
        }
        self.physics.batch(size, &sites)
    }

    /// The angles of all lanes, one configuration after the other.
    ///
    /// Each is turned as a whole by its share of a round in `turns`, from 0 to 1; a discrete one by whole states.
    pub(crate) fn angles(&self, batch: &Batch, turns: [f32; LANES]) -> Vec<f32> {
        let by_site = self.physics.coordinates(batch);
        let mut angles = Vec::with_capacity(LANES * by_site.len());
        for (lane, turn) in turns.into_iter().enumerate() {
            let coordinates = by_site.iter().map(|site| site.0[lane]);
            match self.states().map(|states| states as f32) {
                Some(states) => {
                    let shift = (turn * states).floor();
                    angles.extend(coordinates.map(|state| angle_of(below(state + shift, states, states), states)));
                }
                None => angles.extend(coordinates.map(|angle| below(angle + turn * TAU, PI, TAU))),
            }
        }
        angles
    }
}

/// `value`, less one `round` if it reaches `limit`.
fn below(value: f32, limit: f32, round: f32) -> f32 {
    value - if value >= limit { round } else { 0.0 }
}

/// The nearest whole number, in a way that is vectorised on every CPU.
fn whole(value: f32) -> f32 {
    (value + crate::simd::SHIFTER) - crate::simd::SHIFTER
}

fn state_of(angle: f32, states: f32) -> f32 {
    let steps = whole(angle * (states / TAU));
    below(steps - whole(steps / states) * states + states, states, states)
}

/// The angle of a discrete spin.
pub(crate) fn angle_of(state: f32, states: f32) -> f32 {
    state / states * TAU
}

impl Default for System {
    fn default() -> Self {
        Self::named("xy")
    }
}

impl PartialEq for System {
    fn eq(&self, other: &Self) -> bool {
        self.physics.name() == other.physics.name() && self.physics.parameters() == other.physics.parameters()
    }
}

/// As one would type it: `ising`, or `{model: potts, states: 3}`.
impl fmt::Display for System {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let parameters = self.physics.parameters();
        let pairs = parameters.as_object().into_iter().flatten();
        match pairs.map(|(name, value)| format!(", {name}: {}", text::label(value))).join("") {
            listed if listed.is_empty() => formatter.write_str(self.physics.name()),
            listed => write!(formatter, "{{model: {}{listed}}}", self.physics.name()),
        }
    }
}

impl fmt::Debug for System {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl From<System> for Value {
    fn from(system: System) -> Self {
        let mut long_form = Map::from_iter([("model".to_owned(), system.physics.name().into())]);
        if let Value::Object(parameters) = system.physics.parameters() {
            long_form.extend(parameters);
        }
        long_form.into()
    }
}

impl TryFrom<Value> for System {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let (name, parameters) = match value {
            Value::Object(mut fields) => (fields.shift_remove("model"), fields),
            name => (Some(name), Map::new()),
        };
        let known = || MODELS.iter().map(|model| model.name).join(", ");
        let name = name.ok_or_else(|| format!("`model` is missing; it is one of {}", known()))?;
        let model = MODELS.iter().find(|model| name == model.name);
        let model = model.ok_or_else(|| format!("{name} is not a known system; the models are {}", known()))?;
        let physics = (model.build)(parameters.into()).map_err(|cause| format!("for `{}`, {cause}", model.name))?;
        Ok(Self { physics, surroundings: Arc::default() })
    }
}

impl JsonSchema for System {
    fn schema_name() -> Cow<'static, str> {
        "System".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (mut short_forms, mut long_forms) = (Vec::new(), Vec::new());
        for model in MODELS {
            let mut schema = (model.schema)(generator).to_value();
            let mut required = schema["required"].as_array().cloned().unwrap_or_default();
            if required.is_empty() {
                short_forms.push(model.name);
            }
            required.push("model".into());
            schema["required"] = required.into();
            schema["properties"]["model"] = json!({"const": model.name});
            long_forms.push(schema);
        }
        let forms = [json!({"type": "string", "enum": short_forms})].into_iter().chain(long_forms).collect_vec();
        json_schema!({"anyOf": forms})
    }
}
