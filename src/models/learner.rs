//! Networks under training: Adam and Muon, the moving average, and their state in a checkpoint.

use burn::optim::{Adam, AdamConfig, AdamState, AdaptiveMomentumState, AdjustLrFn, MuonConfig, SimpleOptimizer};
use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::backend::TrainingBackend;
use super::network::{Blueprint, Network, Networks};
use super::stack::{Stack, values};

/// The moving average remembers about this share of the steps so far.
const AVERAGED_SHARE: f64 = 0.08;
/// Muon's rate, as a multiple of Adam's.
const MUON_PACE: f64 = 3.0;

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
            let weights = match blueprint.orthogonal {
                true => with_orthogonal_steps(&blueprint.stack, rate, &learned.weights, &state.moment_1, weights),
                false => weights,
            };
            let average = if blueprint.averaged {
                let fresh = (1.0 + AVERAGED_SHARE * learned.steps as f64).recip();
                learned.average.clone() + (weights.clone() - learned.average.clone()) * fresh
            } else {
                weights.clone()
            };
            *learned = Learned { weights, average, moments: [state.moment_1, state.moment_2], steps: state.time };
        }
    }

    pub fn state(&self) -> Vec<Learned<Vec<f32>>> {
        self.learned.iter().map(|one| one.map(|tensor| values(tensor.clone()))).collect()
    }

    /// The weights that the trained model keeps.
    pub fn result(&self) -> Vec<Vec<f32>> {
        self.learned.iter().map(|one| values(one.average.clone())).collect()
    }
}

/// `stepped`, but with each hidden kernel moved from `before` by Muon. Adam's first moment serves as its momentum.
fn with_orthogonal_steps<B: Backend>(
    stack: &Stack,
    rate: f64,
    before: &Tensor<B, 1>,
    momentum: &Tensor<B, 1>,
    stepped: Tensor<B, 1>,
) -> Tensor<B, 1> {
    let muon = MuonConfig::new().with_ns_steps(3).with_adjust_lr_fn(AdjustLrFn::MatchRmsAdamW).build();
    stack.layers[..stack.layers.len() - 1].iter().fold(stepped, |weights, (layer, parameters)| {
        let kernel =
            |flat: &Tensor<B, 1>| flat.clone().slice(parameters.kernel.clone()).reshape([-1, layer.outputs as i32]);
        let (moved, _) = muon.step(MUON_PACE * rate, kernel(before), kernel(momentum), None);
        weights.slice_assign(parameters.kernel.clone(), moved.flatten(0, 1))
    })
}
