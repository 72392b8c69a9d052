//! What training keeps of a network, and the numbers of one step of Adam.

use serde::{Deserialize, Serialize};

use super::network::Blueprint;

/// The moving average remembers about this share of the steps so far.
const AVERAGED_SHARE: f64 = 0.08;
const EPSILON: f32 = 1e-8;

/// All that training knows of one network.
#[derive(Serialize, Deserialize)]
pub struct Learned<T> {
    pub weights: T,
    pub average: T,
    /// The running means of the gradient and of its square.
    pub moments: [T; 2],
    pub steps: usize,
}

impl Learned<Vec<f32>> {
    pub fn fresh(weights: Vec<f32>) -> Self {
        Self {
            average: weights.clone(),
            moments: [vec![0.0; weights.len()], vec![0.0; weights.len()]],
            weights,
            steps: 0,
        }
    }
}

impl<T> Learned<T> {
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Learned<U> {
        Learned {
            weights: convert(&self.weights),
            average: convert(&self.average),
            moments: self.moments.each_ref().map(&convert),
            steps: self.steps,
        }
    }

    /// The share of the moving average that it keeps in the next step.
    pub fn inertia(&self, blueprint: &Blueprint) -> f32 {
        if blueprint.averaged { 1.0 - (1.0 + AVERAGED_SHARE * self.steps as f64).recip() as f32 } else { 0.0 }
    }
}

/// Each moment becomes `decay × moment + (1 − decay) × its power of the gradient`. Then a weight falls by
/// `rate × first / (√second + floor)`, and the average keeps `inertia` of its distance from the new weight.
#[derive(Clone, Copy)]
pub struct AdamStep {
    pub decay_rates: [f32; 2],
    pub rate: f32,
    pub floor: f32,
    pub inertia: f32,
}

impl AdamStep {
    /// The moments start from zero, which the rate and the floor make up for.
    pub fn next<T>(learned: &Learned<T>, blueprint: &Blueprint, learning_rate: f64, decay_rates: [f32; 2]) -> Self {
        let [first_filled, second_filled] = decay_rates.map(|decay| 1.0 - decay.powf(learned.steps as f32 + 1.0));
        Self {
            decay_rates,
            rate: (learning_rate * blueprint.pace) as f32 * second_filled.sqrt() / first_filled,
            floor: EPSILON * second_filled.sqrt(),
            inertia: learned.inertia(blueprint),
        }
    }
}
