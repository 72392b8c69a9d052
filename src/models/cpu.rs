//! The models' own operations on the CPU, as an extension of Burn's backend for it.

use std::sync::Arc;

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::prelude::*;
use fearless_simd::dispatch;
use itertools::izip;
use rayon::prelude::*;

use super::adam::{AdamStep, Learned};
use super::autodiff::Pullback;
use super::noise::Normals;
use super::operations::{Operations, rows, values};
use super::stack::{Pass, Side, SideValues, Stack, WEIGHTS_PER_THREAD, WantedGradients};
use crate::simd;

/// A tensor's values in order, without a copy if they lie so already.
struct InOrder(FlexTensor);

impl InOrder {
    fn of<const D: usize>(tensor: &Tensor<Flex, D>) -> Self {
        Self(tensor.clone().into_primitive().tensor().to_contiguous())
    }

    fn values(&self) -> &[f32] {
        self.0.as_slice().expect("the tensor is contiguous and holds f32")
    }
}

impl Operations for Flex {
    fn run_stack(
        stack: &Arc<Stack>,
        weights: Tensor<Self, 1>,
        input: Tensor<Self, 2>,
        side: Side<Self>,
        wanted: WantedGradients,
    ) -> (Tensor<Self, 2>, Pullback<Self, 2>) {
        let ([samples, _], device, weights) = (input.dims(), input.device(), InOrder::of(&weights));
        let [conditions, noise, turns] =
            [side.conditions, side.noise, side.turns].map(|given| given.map(values).unwrap_or_default());
        let side = SideValues { conditions, noise, turns, shift: side.shift };
        let trace = wanted.is_any();
        let (pass, output) = Pass::forward(stack, weights.values(), InOrder::of(&input).values(), side, trace);
        let pullback = move |upstream: Tensor<Self, 2>| {
            let (of_weights, of_input) = pass.backward(weights.values(), InOrder::of(&upstream).values(), wanted);
            [
                wanted.weights.then(|| rows(of_weights, 1, &device)),
                wanted.input.then(|| rows(of_input, samples, &device)),
            ]
        };
        (rows(output, samples, &device), Arc::new(pullback))
    }

    fn normals(normals: Normals, variances: Option<&Tensor<Self, 2>>, device: &Self::Device) -> Tensor<Self, 2> {
        let mut drawn = normals.values();
        if let Some(variances) = variances {
            for (row, variance) in drawn.chunks_exact_mut(normals.columns).zip(InOrder::of(variances).values()) {
                let width = variance.sqrt();
                row.iter_mut().for_each(|value| *value *= width);
            }
        }
        rows(drawn, normals.rows, device)
    }

    fn adam(learned: &mut Learned<Tensor<Self, 1>>, gradient: Tensor<Self, 1>, step: AdamStep) {
        let AdamStep { decay_rates: [first_decay, second_decay], rate, floor, inertia } = step;
        let Learned { weights, average, moments: [first, second], .. } = learned;
        let (mut tensors, device) = ([weights, average, first, second], gradient.device());
        // Taking a tensor out of its place lets it be changed where it lies, unless a graph still holds it.
        let mut numbers = tensors.each_mut().map(|tensor| values(std::mem::replace(*tensor, gradient.clone())));
        let [weights, averages, firsts, seconds] = numbers.each_mut().map(|all| all.par_chunks_mut(WEIGHTS_PER_THREAD));
        let gradient = InOrder::of(&gradient);
        let pieces = (weights, averages, firsts, seconds, gradient.values().par_chunks(WEIGHTS_PER_THREAD));
        pieces.into_par_iter().for_each(|(weights, averages, firsts, seconds, slopes)| {
            dispatch!(simd::level(), _simd => {
                for (weight, average, first, second, slope) in izip!(weights, averages, firsts, seconds, slopes) {
                    *first = first_decay * *first + (1.0 - first_decay) * slope;
                    *second = second_decay * *second + (1.0 - second_decay) * slope * slope;
                    *weight -= rate * *first / (second.sqrt() + floor);
                    *average = *weight + inertia * (*average - *weight);
                }
            });
        });
        for (tensor, numbers) in tensors.into_iter().zip(numbers) {
            *tensor = rows(numbers, 1, &device).squeeze_dim(0);
        }
    }

    fn unit_vectors(angles: Tensor<Self, 2>) -> Tensor<Self, 2> {
        rows(simd::unit_vectors(InOrder::of(&angles).values()), angles.dims()[0], &angles.device())
    }
}

#[cfg(test)]
mod tests {
    use burn::optim::{AdamConfig, SimpleOptimizer};

    use super::*;
    use crate::models::network::Blueprint;
    use crate::models::noise::normals;
    use crate::models::stack::tests::assert_close;
    use crate::models::stack::{Extent, Output};
    use crate::random;

    #[test]
    fn unit_vectors_match_burns_own_operations() {
        let angles = rows::<Flex>(normals(&mut random::stream("angles", &[]), 3 * 49), 3, &Default::default()) * 3.0;
        let expected = Tensor::stack::<3>(vec![angles.clone().cos(), angles.clone().sin()], 2).flatten(1, 2);
        assert!((Flex::unit_vectors(angles) - expected).abs().max().into_scalar() < 1e-6);
    }

    #[test]
    fn adam_matches_burns_own() {
        let (mut rng, device) = (random::stream("adam", &[]), Default::default());
        let blueprint = Blueprint::new("any", Stack::new(Extent::vector(1), [], Output::Lattice));
        let mut ours =
            Learned::fresh(normals(&mut rng, 37)).map(|values| Tensor::from_data(values.as_slice(), &device));
        let adam = AdamConfig::new().with_beta_1(0.5).with_beta_2(0.99).with_epsilon(1e-8).build();
        let (mut theirs, mut state) = (ours.weights.clone(), None);
        for _ in 0..5 {
            // So small that the floor matters.
            let gradient = Tensor::<Flex, 1>::from_data(normals(&mut rng, 37).as_slice(), &device) * 1e-7;
            let step = AdamStep::next(&ours, &blueprint, 0.3, [0.5, 0.99]);
            Flex::adam(&mut ours, gradient.clone(), step);
            ours.steps += 1;
            (theirs, state) = adam.step(0.3, theirs, gradient, state);
        }
        assert_close("the weights", &values(ours.weights), &values(theirs), 1e-6);
    }
}
