//! Networks under training, on their device.

use std::collections::HashMap;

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

    /// Some of the networks, as they are now. They get no gradient.
    pub fn networks(&self, is_wanted: impl Fn(&str) -> bool) -> Networks<Autodiff<B>> {
        let wanted = self.blueprints.iter().zip(&self.learned).filter(|(blueprint, _)| is_wanted(blueprint.name));
        let network = |(blueprint, learned): (&Blueprint, &Learned<Tensor<B, 1>>)| Network {
            name: blueprint.name,
            stack: blueprint.stack.clone(),
            weights: Tensor::from_inner(learned.weights.clone()),
        };
        Networks(wanted.map(network).collect())
    }

    /// Some of the networks, with gradients, for [`Self::descend`].
    pub fn learning(&self, is_wanted: impl Fn(&str) -> bool) -> Networks<Autodiff<B>> {
        let learning = |network: Network<_>| Network { weights: network.weights.require_grad(), ..network };
        Networks(self.networks(is_wanted).0.into_iter().map(learning).collect())
    }

    /// One step of Adam on `loss`. It takes the networks, since weights that are held elsewhere would be copied.
    pub fn descend(&mut self, loss: Tensor<Autodiff<B>, 1>, networks: Networks<Autodiff<B>>) {
        let mut gradients = loss.backward();
        let gradient = |network: Network<_>| Some((network.name, network.weights.grad_remove(&mut gradients)?));
        let mut gradients: HashMap<_, _> = networks.0.into_iter().filter_map(gradient).collect();
        for (blueprint, learned) in self.blueprints.iter().zip(&mut self.learned) {
            let Some(gradient) = gradients.remove(blueprint.name) else { continue };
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
