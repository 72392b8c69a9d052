//! A stack of gated dense layers, for a caller that makes its rows a few at a time and needs no autodiff graph.
//!
//! Rows are whole vectors: the stack's numbers of inputs and outputs are multiples of [`LANES`].

use std::sync::Arc;

use burn::backend::Autodiff;
use burn::prelude::*;

use super::{Side, Stack, reference, rows, values};
use crate::simd::Lanes;

/// A stack with its weights, ready on some device.
pub trait Perceptron: Send + Sync {
    /// How many rows it is best given in one call.
    fn rows_at_once(&self) -> usize;

    /// Room for one thread to work in.
    fn evaluator(&self) -> Box<dyn Evaluator + '_>;
}

/// The gradients are those at the rows of the last call to [`Self::forward`], which must have been traced.
/// A row's numbers never depend on the rows beside it.
pub trait Evaluator {
    fn forward(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], trace: bool);

    fn input_gradient(&mut self, inputs: &[Lanes], upstream: &[Lanes], of_inputs: &mut [Lanes]);

    fn add_weight_gradient(&mut self, inputs: &[Lanes], upstream: &[Lanes]);

    /// All that has been added, in the layout of the stack's flat weights.
    fn weight_gradient(&self) -> Vec<f32>;
}

/// In Burn's own operations, on any backend.
pub struct Reference<B: Backend> {
    stack: Arc<Stack>,
    weights: Tensor<B, 1>,
}

impl<B: Backend> Reference<B> {
    pub fn new(stack: &Arc<Stack>, weights: &[f32], device: &B::Device) -> Self {
        Self { stack: stack.clone(), weights: Tensor::from_data(weights, device) }
    }

    fn upload(&self, matrix: &[Lanes], columns: usize) -> Tensor<B, 2> {
        let matrix = Lanes::flat(matrix);
        rows(matrix.to_vec(), matrix.len() / columns, &self.weights.device())
    }

    fn gradients(&self, inputs: &[Lanes], upstream: &[Lanes]) -> Gradients<B> {
        let weights = Tensor::<Autodiff<B>, 1>::from_inner(self.weights.clone()).require_grad();
        let inputs = Tensor::from_inner(self.upload(inputs, self.stack.input.len())).require_grad();
        let upstream = Tensor::from_inner(self.upload(upstream, self.stack.output_count()));
        let outputs = reference::stack(&self.stack, weights.clone(), inputs.clone(), &Side::default());
        let all = (outputs * upstream).sum().backward();
        let tracked = "both were told to keep their gradients";
        Gradients { weights: weights.grad(&all).expect(tracked), inputs: inputs.grad(&all).expect(tracked) }
    }
}

struct Gradients<B: Backend> {
    weights: Tensor<B, 1>,
    inputs: Tensor<B, 2>,
}

impl<B: Backend> Perceptron for Reference<B> {
    fn rows_at_once(&self) -> usize {
        16_384
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(ReferenceEvaluator { network: self, weight_gradient: self.weights.zeros_like() })
    }
}

struct ReferenceEvaluator<'a, B: Backend> {
    network: &'a Reference<B>,
    weight_gradient: Tensor<B, 1>,
}

impl<B: Backend> Evaluator for ReferenceEvaluator<'_, B> {
    fn forward(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], _: bool) {
        let Reference { stack, weights } = self.network;
        let inputs = self.network.upload(inputs, stack.input.len());
        let computed = reference::stack(stack, weights.clone(), inputs, &Side::default());
        Lanes::flat_mut(outputs).copy_from_slice(&values(computed));
    }

    fn input_gradient(&mut self, inputs: &[Lanes], upstream: &[Lanes], of_inputs: &mut [Lanes]) {
        Lanes::flat_mut(of_inputs).copy_from_slice(&values(self.network.gradients(inputs, upstream).inputs));
    }

    fn add_weight_gradient(&mut self, inputs: &[Lanes], upstream: &[Lanes]) {
        self.weight_gradient = self.weight_gradient.clone() + self.network.gradients(inputs, upstream).weights;
    }

    fn weight_gradient(&self) -> Vec<f32> {
        values(self.weight_gradient.clone())
    }
}
