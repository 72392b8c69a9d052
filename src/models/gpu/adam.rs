//! A step of Adam and of the moving average, in one launch.

use burn::cubecl::{self, prelude::*};
use burn::tensor::TensorMetadata;
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;

use super::card::{Accelerator, array, cube_of_units, cubes_for};
use crate::models::adam::{AdamStep, Learned};

#[derive(CubeLaunch, CubeType)]
struct State {
    weights: Array<f32>,
    average: Array<f32>,
    first: Array<f32>,
    second: Array<f32>,
}

#[derive(CubeLaunch, CubeType)]
struct Rates {
    first_decay: f32,
    second_decay: f32,
    rate: f32,
    floor: f32,
    inertia: f32,
}

#[cube(launch)]
fn adam_step(old: &State, gradient: &Array<f32>, new: &mut State, rates: Rates, count: usize) {
    let index = ABSOLUTE_POS;
    if index < count {
        let slope = gradient[index];
        let first = rates.first_decay * old.first[index] + (1.0 - rates.first_decay) * slope;
        let second = rates.second_decay * old.second[index] + (1.0 - rates.second_decay) * slope * slope;
        let weight = old.weights[index] - rates.rate * first / (f32::sqrt(second) + rates.floor);
        new.first[index] = first;
        new.second[index] = second;
        new.weights[index] = weight;
        new.average[index] = weight + rates.inertia * (old.average[index] - weight);
    }
}

fn state<R: CubeRuntime>(learned: &Learned<CubeTensor<R>>) -> StateLaunch<R> {
    let Learned { weights, average, moments: [first, second], .. } = learned;
    StateLaunch::new(array(weights), array(average), array(first), array(second))
}

/// The state after the step, as matrices of one row. The old one stays, since a graph may still hold it.
pub fn step<R: CubeRuntime>(
    old: &Learned<CubeTensor<R>>,
    gradient: CubeTensor<R>,
    step: AdamStep,
) -> Learned<CubeTensor<R>> {
    let (card, count) = (Accelerator::of(&gradient), gradient.shape().num_elements());
    let new = old.map(|_| card.empty(1, count));
    let AdamStep { decay_rates: [first_decay, second_decay], rate, floor, inertia } = step;
    adam_step::launch(
        &card.client,
        cubes_for(count),
        cube_of_units(),
        state(old),
        array(&into_contiguous(gradient)),
        state(&new),
        RatesLaunch::new(first_decay, second_decay, rate, floor, inertia),
        count,
    );
    new
}
