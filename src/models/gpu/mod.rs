//! The models' own operations on a GPU, as CubeCL kernels.
//!
//! All compute in true `f32`, add in a fixed order, and are chosen from shapes alone. Sizes are arguments and not
//! constants, so a few dozen compiled kernels serve every network.

mod adam;
pub mod card;
pub mod functions;
pub mod noise;
mod penalty;
pub mod product;
mod rows;

use std::sync::Arc;

use burn::backend::Autodiff;
use burn::prelude::*;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime};

use super::adam::{AdamStep, Learned};
use super::autodiff::{Pullback, from_primitive, with_gradient};
use super::noise::Normals;
use super::operations::Operations;
use super::penalty::Penalty;
use super::stack::{GpuPass, GpuSide, Side, Stack, WantedGradients};
use card::Accelerator;
use penalty::Charged;

/// Burn's backend for CUDA, or for wgpu.
pub type GpuBackend<R, Bool> = CubeBackend<R, f32, i32, Bool>;

pub fn on_card<R: CubeRuntime, Bool: BoolElement, const D: usize>(
    tensor: Tensor<GpuBackend<R, Bool>, D>,
) -> CubeTensor<R> {
    tensor.into_primitive().tensor()
}

impl<R: CubeRuntime, Bool: BoolElement> Operations for GpuBackend<R, Bool> {
    fn run_stack(
        stack: &Arc<Stack>,
        weights: Tensor<Self, 1>,
        input: Tensor<Self, 2>,
        side: Side<Self>,
        wanted: WantedGradients,
    ) -> (Tensor<Self, 2>, Pullback<Self, 2>) {
        let [conditions, noise, turns] = [side.conditions, side.noise, side.turns].map(|given| given.map(on_card));
        let side = GpuSide { conditions, noise, turns, shift: side.shift };
        let (pass, output) = GpuPass::forward(stack, on_card(weights), on_card(input), side, wanted);
        let pullback = move |upstream| pass.backward(on_card(upstream)).map(|gradient| gradient.map(from_primitive));
        (from_primitive(output), Arc::new(pullback))
    }

    fn normals(normals: Normals, variances: Option<&Tensor<Self, 2>>, device: &R::Device) -> Tensor<Self, 2> {
        from_primitive(noise::normals(&Accelerator::new(device), normals, variances.cloned().map(on_card)))
    }

    fn adam(learned: &mut Learned<Tensor<Self, 1>>, gradient: Tensor<Self, 1>, step: AdamStep) {
        let moved = adam::step(&learned.map(|tensor| on_card(tensor.clone())), on_card(gradient), step);
        *learned = moved.map(|column| from_primitive::<Self, 2>(column.clone()).squeeze_dim(0));
    }

    fn unit_vectors(angles: Tensor<Self, 2>) -> Tensor<Self, 2> {
        from_primitive(rows::unit_vectors(&on_card(angles)))
    }

    fn choose_rows(matrix: &Tensor<Self, 2>, numbers: &[usize]) -> Tensor<Self, 2> {
        from_primitive(rows::choose(&on_card(matrix.clone()), numbers))
    }

    fn one_above_the_other(upper: Tensor<Self, 2>, lower: Tensor<Self, 2>) -> Tensor<Self, 2> {
        from_primitive(rows::join(&on_card(upper), &on_card(lower)))
    }

    fn upload_columns<const N: usize>(columns: [&[f32]; N], device: &R::Device) -> [Tensor<Self, 2>; N] {
        Accelerator::<R>::new(device).upload_all(columns).map(from_primitive)
    }

    fn mean_penalty(
        penalty: Penalty<Self>,
        weight: f64,
        given: Tensor<Autodiff<Self>, 2>,
    ) -> Tensor<Autodiff<Self>, 1> {
        let mean = with_gradient([given], |[given], _| {
            let charged = Charged::new(penalty, weight as f32, on_card(given));
            let mean = from_primitive(charged.mean());
            (mean, Arc::new(move |upstream| [Some(from_primitive(charged.gradient(&on_card(upstream))))]))
        });
        mean.squeeze_dim(0)
    }

    fn with_order_logit(means: Tensor<Autodiff<Self>, 2>) -> Tensor<Autodiff<Self>, 2> {
        with_gradient([means], |[means], _| {
            let means = on_card(means);
            let output = from_primitive(penalty::with_order_logit(&means));
            let gradient = move |upstream| penalty::through_order_logit(&means, &on_card(upstream));
            (output, Arc::new(move |upstream| [Some(from_primitive(gradient(upstream)))]))
        })
    }
}
