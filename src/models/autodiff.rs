//! Puts an operation that knows its own gradients into Burn's autodiff graph.

use std::fmt;
use std::sync::Arc;

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::prelude::*;
use burn::tensor::TensorPrimitive;
use burn::tensor::ops::FloatTensor;

/// From the gradient of an operation's output to that of each input which wants one.
pub type Pullback<B, const INPUTS: usize> = Arc<dyn Fn(Tensor<B, 2>) -> [Option<Tensor<B, 2>>; INPUTS] + Send + Sync>;

pub fn from_primitive<B: Backend, const D: usize>(primitive: FloatTensor<B>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive))
}

/// `run` gets the inputs, and for each whether its gradient is wanted.
pub fn with_gradient<B: Backend, const INPUTS: usize>(
    inputs: [Tensor<Autodiff<B>, 2>; INPUTS],
    run: impl FnOnce([Tensor<B, 2>; INPUTS], [bool; INPUTS]) -> (Tensor<B, 2>, Pullback<B, INPUTS>),
) -> Tensor<Autodiff<B>, 2> {
    let inputs = inputs.map(|input| input.into_primitive().tensor());
    let nodes = inputs.each_ref().map(|input| input.node.clone());
    let wanted = nodes.each_ref().map(|node| node.clone_if_require_grad().is_some());
    let step = OwnGradient.prepare::<NoCheckpointing>(nodes).compute_bound().stateful();
    let (output, pullback) = run(inputs.map(|input| from_primitive(input.primitive)), wanted);
    let output = output.into_primitive().tensor();
    from_primitive(match step {
        OpsKind::Tracked(step) => step.finish(Saved(pullback), output),
        OpsKind::UnTracked(step) => step.finish(output),
    })
}

#[derive(Debug)]
struct OwnGradient;

#[derive(Clone)]
struct Saved<B: Backend, const INPUTS: usize>(Pullback<B, INPUTS>);

impl<B: Backend, const INPUTS: usize> fmt::Debug for Saved<B, INPUTS> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a pullback")
    }
}

impl<B: Backend, const INPUTS: usize> Backward<B, INPUTS> for OwnGradient {
    type State = Saved<B, INPUTS>;

    fn backward(self, ops: Ops<Self::State, INPUTS>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = from_primitive(gradients.consume::<B>(&ops.node));
        for (node, gradient) in ops.parents.into_iter().zip(ops.state.0(upstream)) {
            if let Some((node, gradient)) = node.zip(gradient) {
                gradients.register::<B>(node.id, gradient.into_primitive().tensor());
            }
        }
    }
}
