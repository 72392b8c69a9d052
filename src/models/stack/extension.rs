//! The fused stack as an extension of Burn's CPU backend, with its own autodiff rule.

use std::fmt;
use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn::tensor::{TensorMetadata, TensorPrimitive};

use super::fused::{Pass, Wanted};
use super::gated::GatedStack;
use super::{Perceptron, Side, Stack, StackBackend};

fn floats(contiguous: &FlexTensor) -> &[f32] {
    contiguous.as_slice().expect("the tensor is contiguous and holds f32")
}

fn tensor(values: Vec<f32>, shape: impl Into<Shape>) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, shape))
}

fn forward(
    stack: &Arc<Stack>,
    weights: &FlexTensor,
    input: &FlexTensor,
    side: Side,
    trace: bool,
) -> (Pass, FlexTensor) {
    let (pass, output) =
        Pass::forward(stack, floats(&weights.to_contiguous()), floats(&input.to_contiguous()), side, trace);
    (pass, tensor(output, [input.shape()[0], stack.output_count()]))
}

impl StackBackend for Flex {
    fn stack(stack: &Arc<Stack>, weights: Tensor<Self, 1>, input: Tensor<Self, 2>, side: Side) -> Tensor<Self, 2> {
        let (_, output) =
            forward(stack, &weights.into_primitive().tensor(), &input.into_primitive().tensor(), side, false);
        Tensor::from_primitive(TensorPrimitive::Float(output))
    }

    fn perceptron(stack: &Arc<Stack>, weights: &[f32], _: &Self::Device) -> Box<dyn Perceptron> {
        Box::new(GatedStack::new(stack, weights))
    }

    fn unit_vectors(angles: Tensor<Self, 2>) -> Tensor<Self, 2> {
        let [samples, sites] = angles.dims();
        let vectors = crate::simd::unit_vectors(floats(&angles.into_primitive().tensor().to_contiguous()));
        Tensor::from_primitive(TensorPrimitive::Float(tensor(vectors, [samples, 2 * sites])))
    }
}

impl StackBackend for Autodiff<Flex> {
    fn stack(stack: &Arc<Stack>, weights: Tensor<Self, 1>, input: Tensor<Self, 2>, side: Side) -> Tensor<Self, 2> {
        let (weights, input) = (weights.into_primitive().tensor(), input.into_primitive().tensor());
        let step = StackBackward
            .prepare::<NoCheckpointing>([weights.node.clone(), input.node.clone()])
            .compute_bound()
            .stateful();
        let (pass, output) =
            forward(stack, &weights.primitive, &input.primitive, side, matches!(step, OpsKind::Tracked(_)));
        Tensor::from_primitive(TensorPrimitive::Float(match step {
            OpsKind::Tracked(step) => step.finish(
                Saved { pass: Arc::new(pass), weights: weights.primitive, input: input.primitive.shape() },
                output,
            ),
            OpsKind::UnTracked(step) => step.finish(output),
        }))
    }
}

#[derive(Debug)]
struct StackBackward;

#[derive(Clone)]
struct Saved {
    pass: Arc<Pass>,
    weights: FlexTensor,
    input: Shape,
}

impl fmt::Debug for Saved {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Saved").field("input", &self.input).finish_non_exhaustive()
    }
}

impl Backward<Flex, 2> for StackBackward {
    type State = Saved;

    fn backward(self, ops: Ops<Saved, 2>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (Saved { pass, weights, input }, [weights_node, input_node]) = (ops.state, ops.parents);
        let upstream = gradients.consume::<Flex>(&ops.node).to_contiguous();
        let wanted = Wanted { weights: weights_node.is_some(), input: input_node.is_some() };
        let (of_weights, of_input) = pass.backward(floats(&weights.to_contiguous()), floats(&upstream), wanted);
        for (node, gradient, shape) in [(weights_node, of_weights, weights.shape()), (input_node, of_input, input)] {
            if let Some(node) = node {
                gradients.register::<Flex>(node.id, tensor(gradient, shape));
            }
        }
    }
}
