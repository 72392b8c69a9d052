//! The stack in Burn's own operations: its definition, which the tests hold every device to.

use std::ops::Range;

use burn::prelude::*;
use burn::tensor::activation::{leaky_relu, silu};
use burn::tensor::module::conv2d;
use burn::tensor::ops::ConvOptions;

use super::{Activation, LEAK, Layer, Output, Padding, Parameters, Side, Stack, TINY};
use crate::models::operations::{indices, rows};

pub fn stack<B: Backend>(stack: &Stack, weights: Tensor<B, 1>, input: Tensor<B, 2>, side: Side<B>) -> Tensor<B, 2> {
    let ([samples, _], Side { conditions, noise, turns, shift }) = (input.dims(), side);
    let mut lattice = input.reshape([samples, stack.input.size, stack.input.size, stack.input.channels]);
    if let Some(turns) = turns {
        let turns = turns.reshape([samples, 1, 1, 1]);
        let (cos, sin) = (turns.clone().cos(), turns.sin());
        let (x, y) = (lattice.clone().narrow(3, 0, 1), lattice.narrow(3, 1, 1));
        lattice = Tensor::cat(vec![x.clone() * cos.clone() - y.clone() * sin.clone(), x * sin + y * cos], 3);
    }
    let mut lattices = vec![lattice.clone()];
    for (index, (layer, parameters)) in stack.layers.iter().enumerate() {
        let shift = if index == 0 { shift } else { [0, 0] };
        let given = Given { weights: &weights, conditions: conditions.as_ref(), noise: noise.as_ref(), shift };
        lattice = apply(layer, parameters, lattice, &given);
        lattices.push(lattice.clone());
    }
    match stack.output {
        Output::Lattice => as_rows(lattice),
        Output::UnitVectors => as_rows(lattice.clone() / (lattice.square().sum_dim(3) + TINY).sqrt()),
        Output::Means => {
            let mean = |lattice: Tensor<B, 4>| {
                let [_, size, _, channels] = lattice.dims();
                as_rows(lattice.reshape([samples, size * size, channels]).mean_dim(1))
            };
            Tensor::cat(lattices.into_iter().map(mean).collect(), 1)
        }
    }
}

fn as_rows<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, 2> {
    let shape = tensor.dims();
    tensor.reshape([shape[0], shape[1..].iter().product()])
}

struct Given<'a, B: Backend> {
    weights: &'a Tensor<B, 1>,
    conditions: Option<&'a Tensor<B, 2>>,
    noise: Option<&'a Tensor<B, 2>>,
    shift: [usize; 2],
}

fn apply<B: Backend>(layer: &Layer, parameters: &Parameters, input: Tensor<B, 4>, given: &Given<B>) -> Tensor<B, 4> {
    let [samples, ..] = input.dims();
    let matrix = |range: &Range<usize>| {
        given.weights.clone().slice(range.clone()).reshape([range.len() / layer.outputs, layer.outputs])
    };
    let per_sample = |values: Tensor<B, 2>| {
        let [rows, columns] = values.dims();
        values.reshape([rows, 1, 1, columns])
    };

    let padded = pad(layer, input, given.shift);
    let skipped = layer
        .skip
        .then(|| padded.clone().narrow(1, layer.kernel / 2, layer.size).narrow(2, layer.kernel / 2, layer.size));
    let padded = match given.noise.filter(|_| layer.noise > 0) {
        Some(noise) => {
            let noise = noise.clone().narrow(1, layer.noise_start, layer.size.pow(2) * layer.noise);
            Tensor::cat(
                vec![padded, pad(layer, noise.reshape([samples, layer.size, layer.size, layer.noise]), [0, 0])],
                3,
            )
        }
        None => padded,
    };
    let mut output = if layer.padded_size() == 1 {
        per_sample(as_rows(padded).matmul(matrix(&parameters.kernel)))
    } else {
        let kernel = matrix(&parameters.kernel).reshape([layer.kernel, layer.kernel, padded.dims()[3], layer.outputs]);
        let options = ConvOptions::new([layer.stride; 2], [0; 2], [1; 2], 1);
        conv2d(padded.permute([0, 3, 1, 2]), kernel.permute([3, 2, 0, 1]), None, options).permute([0, 2, 3, 1])
    };
    if let Some(conditions) = given.conditions.filter(|_| layer.conditions > 0) {
        let linear = |range| per_sample(conditions.clone().matmul(matrix(range)));
        output = output * (linear(&parameters.gain) + 1.0) + linear(&parameters.shift);
    }
    let output = output + per_sample(matrix(&parameters.bias));
    let output = match layer.activation {
        Activation::None => output,
        Activation::Gated => {
            let half = layer.outputs / 2;
            silu(output.clone().narrow(3, 0, half)) * output.narrow(3, half, half)
        }
        Activation::Tanh => output.tanh(),
        Activation::Leaky => leaky_relu(output, LEAK.into()),
        Activation::LeakyAndSquare => Tensor::cat(vec![leaky_relu(output.clone(), LEAK.into()), output.square()], 3),
    };
    skipped.into_iter().fold(output, |output, input| output + input)
}

/// Stretches, shifts and pads a lattice at once, by picking its rows and then its columns.
fn pad<B: Backend>(layer: &Layer, mut lattice: Tensor<B, 4>, shift: [usize; 2]) -> Tensor<B, 4> {
    if layer.padded_size() == 1 {
        return lattice;
    }
    let device = lattice.device();
    for (dimension, shift) in [1, 2].into_iter().zip(shift) {
        let sources = layer.sources(lattice.dims()[dimension], shift);
        lattice = lattice.select(dimension, indices(sources.iter().map(|source| source.unwrap_or(0)), &device));
        if layer.padding == Padding::Zeros {
            let mut shape = [1; 4];
            shape[dimension] = sources.len();
            let inside = sources.iter().map(|source| f32::from(source.is_some())).collect();
            lattice = lattice * rows::<B>(inside, 1, &device).reshape(shape);
        }
    }
    lattice
}
