//! Networks under training, on their device.

use burn::backend::Autodiff;
use burn::prelude::*;

use super::adam::{AdamStep, Learned};
use super::network::{Blueprint, Network, Networks};
use super::operations::{Operations, values};
use crate::random::Stream;

pub struct Learner<B: Operations> {
    blueprints: Vec<Blueprint>,
    learned: Vec<Learned<Tensor<B, 1>>>,
    decay_rates: [f32; 2],
    pub learning_rate: f64,
}

impl<B: Operations> Learner<B> {
    pub fn new(
        blueprints: Vec<Blueprint>,
        state: &[Learned<Vec<f32>>],
        decay_rates: [f32; 2],
        device: &B::Device,
    ) -> Self {
        let learned = state.iter().map(|one| one.map(|values| Tensor::from_data(values.as_slice(), device))).collect();
        Self { blueprints, learned, decay_rates, learning_rate: 0.0 }
    }

    /// The networks as they are now. Those whose name `learns` get a gradient; no other's is computed.
    pub fn networks(&self, learns: impl Fn(&str) -> bool) -> Networks<Autodiff<B>> {
        let network = |(blueprint, learned): (&Blueprint, &Learned<Tensor<B, 1>>)| {
            let weights = Tensor::from_inner(learned.weights.clone());
            let weights = if learns(blueprint.name) { weights.require_grad() } else { weights };
            Network { name: blueprint.name, stack: blueprint.stack.clone(), weights }
        };
        Networks(self.blueprints.iter().zip(&self.learned).map(network).collect())
    }

    /// One step of Adam on `loss`, for those of `networks` that learn.
    pub fn descend(&mut self, loss: Tensor<Autodiff<B>, 1>, networks: &Networks<Autodiff<B>>) {
        let mut gradients = loss.backward();
        for ((network, blueprint), learned) in networks.0.iter().zip(&self.blueprints).zip(&mut self.learned) {
            let Some(gradient) = network.weights.grad_remove(&mut gradients) else { continue };
            let step = AdamStep::next(learned, blueprint, self.learning_rate, self.decay_rates);
            B::adam(learned, gradient, step);
            learned.steps += 1;
        }
    }

    /// The weights of its only network, for a model that finds its own gradient.
    pub fn weights(&self) -> Tensor<B, 1> {
        self.learned[0].weights.clone()
    }

    /// Moves its only network against `direction`, by the learning rate.
    pub fn step_against(&mut self, direction: Vec<f32>) {
        let direction = Tensor::from_data(direction.as_slice(), &self.device());
        let learned = &mut self.learned[0];
        learned.weights = learned.weights.clone() - direction * self.learning_rate;
        let lag = (learned.average.clone() - learned.weights.clone()) * learned.inertia(&self.blueprints[0]);
        learned.average = learned.weights.clone() + lag;
        learned.steps += 1;
    }

    /// Forgets all that it has learned.
    pub fn start_again(&mut self, rng: &mut Stream) {
        let device = self.device();
        for (learned, blueprint) in self.learned.iter_mut().zip(&self.blueprints) {
            let fresh = Learned::fresh(blueprint.initial_weights(rng));
            *learned = fresh.map(|values| Tensor::from_data(values.as_slice(), &device));
        }
    }

    pub fn device(&self) -> B::Device {
        self.learned[0].weights.device()
    }

    pub fn state(&self) -> Vec<Learned<Vec<f32>>> {
        self.learned.iter().map(|one| one.map(|tensor| values(tensor.clone()))).collect()
    }

    /// The weights that the trained model keeps.
    pub fn result(&self) -> Vec<Vec<f32>> {
        self.learned.iter().map(|one| values(one.average.clone())).collect()
    }
}
