//! The fused stack against Burn's own operations, on seeded random shapes.

use burn::backend::{Autodiff, Flex};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::random::{self, Stream};
use crate::simd::{LANES, Lanes, normals};

type Cpu = Autodiff<Flex>;

fn random_stack(rng: &mut Stream) -> (Arc<Stack>, usize) {
    let widths = [1, 2, 3, 7, 16, 17, 32, 40, 48];
    let dense = rng.random_bool(0.2);
    let input = Extent { size: if dense { 1 } else { rng.random_range(2..8) }, channels: *widths.choose(rng).unwrap() };
    let output = *[Output::Lattice, Output::UnitVectors, Output::Means].choose(rng).unwrap();
    let (conditions, count) = (rng.random_range(0..3), rng.random_range(1..4));
    let (mut layers, mut takes, mut squared) = (Vec::new(), input, false);
    for index in 0..count {
        let outputs = *widths.choose(rng).unwrap();
        let activation =
            *[Activation::None, Activation::Leaky, Activation::LeakyAndSquare, Activation::Tanh].choose(rng).unwrap();
        let mut layer = Layer::dense(outputs, activation);
        if !dense {
            let size = takes.size * rng.random_range(1..3) + rng.random_range(0..2);
            let (stride, noise, kernel) =
                (rng.random_range(1..3), rng.random_range(0..3), *[3, 3, 5].choose(rng).unwrap());
            let paddings = [Padding::Periodic, Padding::Periodic, Padding::Zeros, Padding::None];
            let padding = *paddings[..if size >= kernel { 4 } else { 3 }].choose(rng).unwrap();
            layer = Layer {
                activation,
                stride,
                kernel,
                padding,
                noise,
                noise_start: 5 * noise,
                ..Layer::convolution(size.clamp(2, 11), outputs)
            };
        }
        layer.conditions = if rng.random_bool(0.7) { conditions } else { 0 };
        if index + 1 == count && output == Output::UnitVectors {
            layer = Layer { outputs: 2, activation: Activation::None, ..layer };
        } else if !squared && layer.padding != Padding::None && rng.random_bool(0.3) {
            layer = Layer { outputs: takes.channels, stride: 1, activation: Activation::Leaky, skip: true, ..layer };
        }
        (takes, squared) = (layer.gives(), layer.activation == Activation::LeakyAndSquare);
        layers.push(layer);
    }
    (Stack::new(input, layers, output), conditions)
}

/// A layer large enough for Winograd's convolution, at either stride, and one that reads it.
fn large_stack(rng: &mut Stream) -> (Arc<Stack>, usize) {
    let stride = rng.random_range(1..3);
    let (widths, sizes) = if stride == 1 { ([16, 24, 33, 48], 10..15) } else { ([64, 65, 72, 96], 17..21) };
    let size: usize = rng.random_range(sizes);
    let input = Extent { size: size.div_ceil(rng.random_range(1..3)), channels: *widths.choose(rng).unwrap() };
    let layer = Layer {
        stride,
        padding: *[Padding::Periodic, Padding::Zeros, Padding::None].choose(rng).unwrap(),
        noise: rng.random_range(0..3),
        conditions: rng.random_range(0..2),
        // Among so many values, rounding would put some on the other side of a leaky ReLU's kink.
        activation: Activation::Tanh,
        ..Layer::convolution(size, *widths.choose(rng).unwrap())
    };
    let last = Layer { activation: Activation::None, ..Layer::convolution(layer.gives().size, 3) };
    (Stack::new(input, [layer.clone(), last], Output::Lattice), layer.conditions)
}

fn assert_close(what: &str, stack: &Stack, fused: &[f32], reference: &[f32]) {
    let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    let error = norm(&mut fused.iter().zip(reference).map(|(a, b)| a - b)) / norm(&mut reference.iter().copied());
    assert!(fused.len() == reference.len() && error < 1e-3, "the {what} is off by {error} for {stack:#?}");
}

#[test]
fn values_and_gradients_match_burns_own_operations() {
    let (mut rng, device) = (random::stream("stack test", &[]), Default::default());
    for round in 0..230 {
        let (stack, conditions) = if round < 200 { random_stack(&mut rng) } else { large_stack(&mut rng) };
        let samples = *[1, 3, 9, 37, 70].choose(&mut rng).unwrap();
        let side = Side {
            conditions: normals(&mut rng, samples * conditions),
            noise: normals(&mut rng, samples * stack.noise_count()),
            turns: normals(&mut rng, if stack.input.channels == 2 { samples } else { 0 }),
            shift: [0; 2].map(|_| rng.random_range(0..stack.input.size)),
        };
        let weights: Tensor<Cpu, 1> =
            rows::<Cpu>(normals(&mut rng, stack.weight_count()), 1, &device).flatten(0, 1) * 0.1;
        let input = rows::<Cpu>(normals(&mut rng, samples * stack.input.len()), samples, &device);
        let upstream = rows::<Cpu>(normals(&mut rng, samples * stack.output_count()), samples, &device);
        let wanted = *[[true, true], [true, false], [false, true]].choose(&mut rng).unwrap();

        let evaluate = |apply: &dyn Fn(Tensor<Cpu, 1>, Tensor<Cpu, 2>) -> Tensor<Cpu, 2>| {
            let (weights, input) = (
                weights.clone().detach().set_require_grad(wanted[0]),
                input.clone().detach().set_require_grad(wanted[1]),
            );
            let output = apply(weights.clone(), input.clone());
            let gradients = (output.clone() * upstream.clone()).sum().backward();
            [Some(values(output)), weights.grad(&gradients).map(values), input.grad(&gradients).map(values)]
        };
        let fused = evaluate(&|weights, input| Cpu::stack(&stack, weights, input, side.clone()));
        let reference = evaluate(&|weights, input| reference::stack(&stack, weights, input, &side));
        assert_eq!(fused.each_ref().map(Option::is_some), [true, wanted[0], wanted[1]]);
        for (what, (fused, reference)) in
            ["output", "weight gradient", "input gradient"].into_iter().zip(fused.iter().zip(&reference))
        {
            if let Some(fused) = fused {
                assert_close(what, &stack, fused, reference.as_ref().unwrap());
            }
        }
        let untracked = Flex::stack(&stack, weights.inner(), input.inner(), side);
        assert_eq!(Some(values(untracked)), fused[0]);
    }
}

#[test]
fn unit_vectors_match_burns_own_operations() {
    let angles = rows::<Flex>(normals(&mut random::stream("angles", &[]), 3 * 49), 3, &Default::default()) * 3.0;
    let difference = Flex::unit_vectors(angles.clone()) - reference::unit_vectors(angles);
    assert!(difference.abs().max().into_scalar() < 1e-6);
}

#[test]
fn the_cpus_perceptron_matches_burns_own_operations() {
    assert_perceptrons_match::<Flex>(
        &[(1, 1, 1), (7, 2, 13), (16, 3, 96), (24, 2, 50), (64, 4, 35)],
        &Default::default(),
    );
}

/// Holds the CPU's perceptron to Burn's operations on a device, for each width, number of layers and number of rows.
pub fn assert_perceptrons_match<B: Backend>(shapes: &[(usize, usize, usize)], device: &B::Device) {
    let mut rng = random::stream("perceptron test", &[]);
    for &(width, layers, count) in shapes {
        let hidden = |index| Layer { skip: index > 0, ..Layer::dense(2 * width, Activation::Gated) };
        let layers = (0..layers).map(hidden).chain([Layer::dense(2 * LANES, Activation::None)]);
        let stack = Stack::new(Extent::vector(3 * LANES), layers, Output::Lattice);
        let weights: Vec<f32> = normals(&mut rng, stack.weight_count()).iter().map(|weight| 0.1 * weight).collect();
        let [inputs, upstream] = [3, 2].map(|vectors| {
            normals(&mut rng, count * vectors * LANES).chunks(LANES).map(Lanes::padded).collect::<Vec<_>>()
        });
        let evaluate = |network: &dyn Perceptron| {
            let (mut evaluator, mut outputs, mut of_inputs) = (network.evaluator(), upstream.clone(), inputs.clone());
            evaluator.forward(&inputs, &mut outputs, true);
            evaluator.input_gradient(&inputs, &upstream, &mut of_inputs);
            for _ in 0..2 {
                evaluator.forward(&inputs, &mut outputs, true);
                evaluator.add_weight_gradient(&inputs, &upstream);
            }
            [Lanes::flat(&outputs).to_vec(), Lanes::flat(&of_inputs).to_vec(), evaluator.weight_gradient()]
        };
        let fused = evaluate(&*Flex::perceptron(&stack, &weights, &Default::default()));
        let reference = evaluate(&perceptron::Reference::<B>::new(&stack, &weights, device));
        for (what, fused, reference) in
            itertools::izip!(["output", "input gradient", "weight gradient"], fused, reference)
        {
            assert_close(what, &stack, &fused, &reference);
        }
    }
}
