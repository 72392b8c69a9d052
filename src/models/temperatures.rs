//! The temperatures of a batch, in the forms that networks are told them.

use burn::prelude::*;

use super::operations::Operations;
use super::stack::Side;

/// A row for each sample.
#[derive(Clone)]
pub struct Temperatures<B: Backend> {
    pub values: Tensor<B, 2>,
    /// The [`condition`] of each.
    pub conditions: Tensor<B, 2>,
}

/// How a temperature enters our networks: as one number, on which scales and shifts depend linearly.
/// Anything richer interpolates worse; of the powers tried, 3/2 did best.
fn condition(temperature: f32) -> f32 {
    /// Above this, spins tend to independence in powers of 1/T, and so does the condition, from the same slope.
    /// A power that went on growing would overflow the networks.
    const HOT: f32 = 2.25;
    let power = |temperature: f32| temperature * temperature.sqrt();
    if temperature <= HOT {
        (power(temperature) - 1.0) / 1.5
    } else {
        (power(HOT) - 1.0) / 1.5 + power(HOT) * (1.0 - HOT / temperature)
    }
}

impl<B: Operations> Temperatures<B> {
    pub fn upload(temperatures: &[f32], device: &B::Device) -> Self {
        let conditions: Vec<f32> = temperatures.iter().copied().map(condition).collect();
        let [values, conditions] = B::upload_columns([temperatures, &conditions], device);
        Self { values, conditions }
    }

    pub fn all_at(temperature: f64, samples: usize, device: &B::Device) -> Self {
        Self::upload(&vec![temperature as f32; samples], device)
    }

    pub fn samples(&self) -> usize {
        self.values.dims()[0]
    }

    /// For this batch followed by another at the same temperatures.
    pub fn twice(&self) -> Self {
        let twice = |column: &Tensor<B, 2>| B::one_above_the_other(column.clone(), column.clone());
        Self { values: twice(&self.values), conditions: twice(&self.conditions) }
    }

    /// What a stack is given that is told only them.
    pub fn as_side(&self) -> Side<B> {
        Side { conditions: Some(self.conditions.clone()), ..Side::default() }
    }

    /// Each sample's temperature at every site, as the paper's networks are told it.
    pub fn channel(&self, size: usize) -> Tensor<B, 2> {
        self.values.clone().expand([self.samples(), size * size])
    }
}
