//! From a file's values to radians, and the signs that they are in another unit than the stage says.

use std::f64::consts::TAU;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::layout::{Components, Layout};
use crate::stage::Problem;
use crate::system::{System, angle_of};
use crate::text;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Radians,
    Turns,
    Degrees,
    Vectors,
    Spins,
    States,
}

const SIGNS: &str = "they look like Ising spins, which are `unit: spins`";
const BITS: &str = "if they are Ising spins, use `unit: states` with `system: ising`, or save 2 * array - 1";

impl Unit {
    /// The system of a file in this unit, given what its stage says.
    pub fn system(self, stated: Option<&System>) -> Result<System, Problem> {
        let system = stated.cloned().unwrap_or_else(|| System::named(if self == Self::Spins { "ising" } else { "xy" }));
        if self == Self::States && system.states().is_none() {
            let advice = "add its `system`, such as `ising` or {model: potts, states: 3}";
            return Err(Problem::new("unit", "`unit: states` needs a system of discrete spins", advice));
        }
        Ok(system)
    }

    /// Whole configurations in radians.
    pub fn to_radians(self, system: &System, layout: &Layout, values: &[f32]) -> Result<Vec<f32>> {
        ensure!(values.iter().fold(true, |finite, value| finite & value.is_finite()), "it holds NaN or infinity");
        let mut angles = match self {
            Self::Spins => angles_of_spins(values)?,
            Self::States => angles_of_states(system, values)?,
            Self::Vectors => angles_of_vectors(layout, values)?,
            Self::Radians | Self::Turns | Self::Degrees => {
                let radians = self.radians();
                values.iter().map(|&value| (f64::from(value) * radians) as f32).collect()
            }
        };
        if let Some(stray) = system.stray_angle(&angles) {
            bail!(
                "it holds an angle of {stray} radians, which is no state of the system {system}; state k of q is the \
                 angle 2πk/q, and the numbers k themselves are `unit: states`"
            );
        }
        system.snap(&mut angles);
        Ok(angles)
    }

    /// How many radians one of an angle's unit is.
    fn radians(self) -> f64 {
        match self {
            Self::Turns => TAU,
            Self::Degrees => TAU / 360.0,
            Self::Radians | Self::Vectors | Self::Spins | Self::States => 1.0,
        }
    }

    /// Refuses angles that are discrete spins, that span over two turns, or that span the range of a larger unit.
    ///
    /// Only a file that `declares_floats` is believed when its radians are all whole numbers.
    pub fn check(self, seen: &Seen, declares_floats: bool) -> Result<()> {
        let Seen { low, high, all_whole, all_signs } = *seen;
        let largest = f64::from(low.abs().max(high.abs()));
        let is_discrete = all_whole && low < high;
        let likely = match self {
            Self::Vectors | Self::Spins | Self::States => return Ok(()),
            _ if is_discrete && all_signs => SIGNS,
            _ if is_discrete && [low, high] == [0.0, 1.0] => BITS,
            _ if largest * self.radians() > 2.001 * TAU => {
                "they look like a smaller unit; if they only wind far, take them modulo a turn"
            }
            Self::Radians | Self::Turns if is_discrete && !declares_floats => {
                "they are all whole numbers, and look like the states of discrete spins, which are `unit: states`"
            }
            Self::Radians | Self::Degrees if low >= 0.0 && high <= 1.0 && high - low > 0.9 => "they look like turns",
            Self::Degrees if largest <= 1.001 * TAU && high - low > 3.0 => "they look like radians",
            _ => return Ok(()),
        };
        let unit = text::label(&serde_json::to_value(self)?);
        bail!("its values run from {low} to {high}, which is absurd for `unit: {unit}`; {likely}")
    }
}

fn is_sign(value: f32) -> bool {
    value.abs() == 1.0
}

/// Spin up is the angle 0, and spin down π.
fn angles_of_spins(values: &[f32]) -> Result<Vec<f32>> {
    if let Some(other) = values.iter().find(|&&value| !is_sign(value)) {
        let are_bits = values.iter().all(|&value| value == 0.0 || value == 1.0);
        let advice =
            if are_bits { "; for 0 and 1, use `unit: states` with `system: ising`, or save 2 * array - 1" } else { "" };
        bail!("it holds {other}, but `unit: spins` means +1 and -1{advice}");
    }
    Ok(values.iter().map(|&spin| if spin > 0.0 { 0.0 } else { std::f32::consts::PI }).collect())
}

fn angles_of_states(system: &System, values: &[f32]) -> Result<Vec<f32>> {
    let states = system.states().unwrap_or(0) as f32;
    if let Some(&other) = values.iter().find(|&&value| value.fract() != 0.0 || !(0.0..states).contains(&value)) {
        let advice = match other {
            -1.0 => "; +1 and -1 are `unit: spins`",
            _ if other == states => "; if they count from 1, save array - 1",
            _ => "",
        };
        bail!(
            "it holds {other}, but the states of the system {system} are the whole numbers 0 to {}{advice}",
            states - 1.0
        );
    }
    Ok(values.iter().map(|&state| angle_of(state, states)).collect())
}

fn angles_of_vectors(layout: &Layout, values: &[f32]) -> Result<Vec<f32>> {
    let sites = layout.size.pow(2);
    let pairs: Vec<f32> = match layout.components {
        Components::Before => {
            values.chunks(2 * sites).flat_map(|one| one[..sites].iter().interleave(&one[sites..])).copied().collect()
        }
        Components::After | Components::Angle => values.to_vec(),
    };
    let mut lengths = pairs.as_chunks().0.iter().map(|[x, y]| (x * x + y * y).sqrt());
    if let Some(length) = lengths.find(|length| (length - 1.0).abs() > 0.02) {
        ensure!(!values.iter().copied().all(is_sign), "its values are all +1 or -1; {SIGNS}");
        bail!("it holds a vector of length {length}, but `unit: vectors` means unit vectors");
    }
    Ok(crate::simd::angles(&pairs))
}

/// What all values so far have in common.
pub struct Seen {
    low: f32,
    high: f32,
    all_whole: bool,
    all_signs: bool,
}

impl Seen {
    pub const NOTHING: Self = Self { low: f32::MAX, high: f32::MIN, all_whole: true, all_signs: true };

    pub fn add(&mut self, values: &[f32]) {
        self.all_whole = self.all_whole && values.iter().all(|value| value.fract() == 0.0);
        self.all_signs = self.all_signs && values.iter().copied().all(is_sign);
        // Integers in the same order as the floats let the loop be vectorised.
        let flipped = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
        let rank = |value: f32| flipped(value.to_bits() as i32);
        let ranks = values
            .iter()
            .fold([self.low, self.high].map(rank), |[low, high], &value| [low.min(rank(value)), high.max(rank(value))]);
        [self.low, self.high] = ranks.map(|rank| f32::from_bits(flipped(rank) as u32));
    }
}
