//! A named stack with its weights.

use std::sync::Arc;

use burn::prelude::*;
use rand::RngExt;

use super::operations::NetworkBackend;
use super::stack::{Activation, Side, Stack};
use crate::random::Stream;

/// A network without weights, and how it is trained.
#[derive(Clone)]
pub struct Blueprint {
    pub name: &'static str,
    pub stack: Arc<Stack>,
    /// Its learning rate, as a multiple of the model's.
    pub pace: f64,
    /// Whether its last layer starts as zeros, so that it first adds nothing to what it corrects.
    pub starts_at_zero: bool,
    /// Whether the trained model keeps a moving average of its weights, and not the last ones.
    pub averaged: bool,
    /// The first values of its last layer's bias.
    pub last_bias: Vec<f32>,
}

impl Blueprint {
    pub fn new(name: &'static str, stack: Arc<Stack>) -> Self {
        Self { name, stack, pace: 1.0, starts_at_zero: false, averaged: true, last_bias: Vec::new() }
    }

    /// Drawn from the job's stream: Burn's generator is shared by the whole process.
    pub fn initial_weights(&self, rng: &mut Stream) -> Vec<f32> {
        let mut weights = vec![0.0; self.stack.weight_count()];
        for (layer, parameters) in &self.stack.layers {
            // A gate multiplies two small numbers, so it needs larger ones to pass anything on.
            let gain = if layer.activation == Activation::Gated { 1.5 } else { 1.0 };
            let bound = gain * ((parameters.kernel.len() / layer.outputs) as f32).sqrt().recip();
            weights[parameters.kernel.clone()].fill_with(|| rng.random_range(-bound..bound));
            weights[parameters.shift.clone()].fill_with(|| rng.random_range(-0.05..0.05));
        }
        if let Some((_, last)) = self.stack.layers.last() {
            weights[last.bias.start..][..self.last_bias.len()].copy_from_slice(&self.last_bias);
            if self.starts_at_zero {
                weights[last.kernel.clone()].fill(0.0);
            }
        }
        weights
    }
}

#[derive(Clone)]
pub struct Network<B: Backend> {
    pub name: &'static str,
    pub stack: Arc<Stack>,
    pub weights: Tensor<B, 1>,
}

impl<B: NetworkBackend> Network<B> {
    pub fn apply(&self, input: Tensor<B, 2>, side: Side<B::Plain>) -> Tensor<B, 2> {
        B::stack(&self.stack, self.weights.clone(), input, side)
    }
}

/// The networks of one model.
pub struct Networks<B: Backend>(pub Vec<Network<B>>);

impl<B: Backend> Networks<B> {
    pub fn load(blueprints: &[Blueprint], weights: &[Vec<f32>], device: &B::Device) -> Self {
        let network = |(blueprint, weights): (&Blueprint, &Vec<f32>)| Network {
            name: blueprint.name,
            stack: blueprint.stack.clone(),
            weights: Tensor::from_data(weights.as_slice(), device),
        };
        Self(blueprints.iter().zip(weights).map(network).collect())
    }

    pub fn get(&self, name: &str) -> &Network<B> {
        self.0.iter().find(|network| network.name == name).expect("a model asks only for its own networks")
    }

    pub fn device(&self) -> B::Device {
        self.0[0].weights.device()
    }
}
