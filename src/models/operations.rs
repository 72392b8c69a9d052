//! What the models ask of a device beyond Burn's own operations.
//!
//! On a GPU every operation is a launch, and Burn's slices and joins are an upload each as well. So all that a usual
//! step does is among these few, each of which is one launch or one for each layer.

use std::sync::Arc;

use burn::backend::Autodiff;
use burn::prelude::*;

use super::adam::{AdamStep, Learned};
use super::autodiff::{Pullback, with_gradient};
use super::noise::Normals;
use super::penalty::{self, Penalty};
use super::stack::{Side, Stack, WantedGradients};

/// A device's own code. Only the last two operations are given tensors that have gradients.
pub trait Operations: Backend {
    /// From `[samples, input.len()]` to `[samples, output_count()]`, and the way back to the gradients that are
    /// `wanted`: of the weights, as one row, and of the input.
    fn run_stack(
        stack: &Arc<Stack>,
        weights: Tensor<Self, 1>,
        input: Tensor<Self, 2>,
        side: Side<Self>,
        wanted: WantedGradients,
    ) -> (Tensor<Self, 2>, Pullback<Self, 2>);

    /// Each row's are multiplied by the root of its one value in `variances`, if that is given.
    fn normals(normals: Normals, variances: Option<&Tensor<Self, 2>>, device: &Self::Device) -> Tensor<Self, 2>;

    fn adam(learned: &mut Learned<Tensor<Self, 1>>, gradient: Tensor<Self, 1>, step: AdamStep);

    /// The cosine and sine of each angle in turn.
    fn unit_vectors(angles: Tensor<Self, 2>) -> Tensor<Self, 2>;

    /// The rows with these numbers.
    fn choose_rows(matrix: &Tensor<Self, 2>, numbers: &[usize]) -> Tensor<Self, 2> {
        matrix.clone().select(0, indices(numbers.iter().copied(), &matrix.device()))
    }

    fn one_above_the_other(upper: Tensor<Self, 2>, lower: Tensor<Self, 2>) -> Tensor<Self, 2> {
        Tensor::cat(vec![upper, lower], 0)
    }

    /// Matrices of one column, which reach the device together.
    fn upload_columns<const N: usize>(columns: [&[f32]; N], device: &Self::Device) -> [Tensor<Self, 2>; N] {
        columns.map(|column| rows(column.to_vec(), column.len(), device))
    }

    /// As [`Penalty::mean_over`] defines it.
    fn mean_penalty(
        penalty: Penalty<Self>,
        weight: f64,
        given: Tensor<Autodiff<Self>, 2>,
    ) -> Tensor<Autodiff<Self>, 1> {
        penalty.mean_over(given) * weight
    }

    /// As [`penalty::with_order_logit`] defines it.
    fn with_order_logit(means: Tensor<Autodiff<Self>, 2>) -> Tensor<Autodiff<Self>, 2> {
        penalty::with_order_logit(means)
    }
}

/// A backend on which a network is applied: a device, or that device with gradients.
pub trait NetworkBackend: Backend {
    type Plain: Operations<Device = Self::Device>;

    /// A tensor that gets no gradient.
    fn constant<const D: usize>(tensor: Tensor<Self::Plain, D>) -> Tensor<Self, D>;

    fn stack(
        stack: &Arc<Stack>,
        weights: Tensor<Self, 1>,
        input: Tensor<Self, 2>,
        side: Side<Self::Plain>,
    ) -> Tensor<Self, 2>;

    fn append_order_logit(means: Tensor<Self, 2>) -> Tensor<Self, 2>;
}

impl<B: Operations> NetworkBackend for B {
    type Plain = B;

    fn constant<const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, D> {
        tensor
    }

    fn stack(stack: &Arc<Stack>, weights: Tensor<B, 1>, input: Tensor<B, 2>, side: Side<B>) -> Tensor<B, 2> {
        B::run_stack(stack, weights, input, side, WantedGradients::NOTHING).0
    }

    fn append_order_logit(means: Tensor<B, 2>) -> Tensor<B, 2> {
        penalty::with_order_logit(means)
    }
}

impl<B: Operations> NetworkBackend for Autodiff<B> {
    type Plain = B;

    fn constant<const D: usize>(tensor: Tensor<B, D>) -> Tensor<Self, D> {
        Tensor::from_inner(tensor)
    }

    fn stack(stack: &Arc<Stack>, weights: Tensor<Self, 1>, input: Tensor<Self, 2>, side: Side<B>) -> Tensor<Self, 2> {
        with_gradient([weights.unsqueeze(), input], |[weights, input], [of_weights, of_input]| {
            B::run_stack(
                stack,
                weights.squeeze_dim(0),
                input,
                side,
                WantedGradients { weights: of_weights, input: of_input },
            )
        })
    }

    fn append_order_logit(means: Tensor<Self, 2>) -> Tensor<Self, 2> {
        B::with_order_logit(means)
    }
}

/// A tensor of `values` with this many rows.
pub fn rows<B: Backend>(values: Vec<f32>, rows: usize, device: &B::Device) -> Tensor<B, 2> {
    let columns = values.len() / rows;
    Tensor::from_data(TensorData::new(values, [rows, columns]), device)
}

/// A tensor's values, read back from its device.
pub fn values<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f32> {
    tensor.into_data().into_vec().expect("all backends here compute in f32")
}

/// A tensor of places along a dimension.
pub fn indices<B: Backend>(places: impl IntoIterator<Item = usize>, device: &B::Device) -> Tensor<B, 1, Int> {
    let places: Vec<i32> = places.into_iter().map(|place| place as i32).collect();
    Tensor::from_data(places.as_slice(), device)
}
