//! Networks under training: Adam, the moving average, and their state in a checkpoint.

use burn::optim::{Adam, AdamConfig, AdamState, AdaptiveMomentumState, SimpleOptimizer};
use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::backend::TrainingBackend;
use super::network::{Blueprint, Network, Networks};
use super::stack::{Perceptron, StackBackend, values};

/// The moving average remembers about this share of the steps so far.
const AVERAGED_SHARE: f64 = 0.08;

/// All that training knows of one network.
#[derive(Serialize, Deserialize)]
pub struct Learned<T> {
    weights: T,
    average: T,
    moments: [T; 2],
    steps: usize,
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
    fn map<U>(&self, convert: impl Fn(&T) -> U) -> Learned<U> {
        Learned {
            weights: convert(&self.weights),
            average: convert(&self.average),
            moments: self.moments.each_ref().map(&convert),
            steps: self.steps,
        }
    }
}

impl<B: Backend> Learned<Tensor<B, 1>> {
    /// Ends a step.
    fn move_to(&mut self, weights: Tensor<B, 1>, blueprint: &Blueprint) {
        self.average = if blueprint.averaged {
            let fresh = (1.0 + AVERAGED_SHARE * self.steps as f64).recip();
            self.average.clone() + (weights.clone() - self.average.clone()) * fresh
        } else {
            weights.clone()
        };
        self.weights = weights;
        self.steps += 1;
    }
}

pub struct Learner<B: TrainingBackend> {
    blueprints: Vec<Blueprint>,
    learned: Vec<Learned<Tensor<B::InnerBackend, 1>>>,
    adam: Adam,
    pub learning_rate: f64,
}

impl<B: TrainingBackend> Learner<B> {
    pub fn new(
        blueprints: Vec<Blueprint>,
        state: &[Learned<Vec<f32>>],
        decay_rates: [f32; 2],
        device: &B::Device,
    ) -> Self {
        let learned = state.iter().map(|one| one.map(|values| Tensor::from_data(values.as_slice(), device))).collect();
        let adam = AdamConfig::new().with_beta_1(decay_rates[0]).with_beta_2(decay_rates[1]).with_epsilon(1e-8).build();
        Self { blueprints, learned, adam, learning_rate: 0.0 }
    }

    /// The networks as they are now. Those whose name `learns` get a gradient; no other's is computed.
    pub fn networks(&self, learns: impl Fn(&str) -> bool) -> Networks<B> {
        let network = |(blueprint, learned): (&Blueprint, &Learned<Tensor<B::InnerBackend, 1>>)| {
            let weights = Tensor::from_inner(learned.weights.clone());
            let weights = if learns(blueprint.name) { weights.require_grad() } else { weights };
            Network { name: blueprint.name, stack: blueprint.stack.clone(), weights }
        };
        Networks(self.blueprints.iter().zip(&self.learned).map(network).collect())
    }

    /// One step of Adam on `loss`, for those of `networks` that learn.
    pub fn descend(&mut self, loss: Tensor<B, 1>, networks: &Networks<B>) {
        let mut gradients = loss.backward();
        for ((network, blueprint), learned) in networks.0.iter().zip(&self.blueprints).zip(&mut self.learned) {
            let Some(gradient) = network.weights.grad_remove(&mut gradients) else { continue };
            let [first, second] = learned.moments.clone();
            let state = AdamState::new(AdaptiveMomentumState::new(learned.steps, first, second));
            let rate = self.learning_rate * blueprint.pace;
            let (weights, state) = self.adam.step(rate, learned.weights.clone(), gradient, Some(state));
            let state = state.expect("Adam always has a state").momentum;
            learned.moments = [state.moment_1, state.moment_2];
            learned.move_to(weights, blueprint);
        }
    }

    /// Its only network as it is now, for a model that finds its own gradient.
    pub fn perceptron(&self) -> Box<dyn Perceptron> {
        B::InnerBackend::perceptron(&self.blueprints[0].stack, &values(self.learned[0].weights.clone()), &self.device())
    }

    /// Moves its only network against `direction`, by the learning rate.
    pub fn step_against(&mut self, direction: Vec<f32>) {
        let direction = Tensor::from_data(direction.as_slice(), &self.device());
        let weights = self.learned[0].weights.clone() - direction * self.learning_rate;
        self.learned[0].move_to(weights, &self.blueprints[0]);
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
