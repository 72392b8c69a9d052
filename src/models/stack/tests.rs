//! Each device's stack against Burn's own operations, on seeded random shapes.

use burn::backend::{Autodiff, Flex};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::models::noise::normals;
use crate::models::operations::{NetworkBackend, Operations, rows, values};
use crate::random::{self, Stream};
use crate::simd::{LANES, Lanes};

type Cpu = Autodiff<Flex>;

pub fn random_stack(rng: &mut Stream) -> Arc<Stack> {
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
    Stack::new(input, layers, output)
}

/// A layer large enough for Winograd's convolution, at either stride, and one that reads it.
fn large_stack(rng: &mut Stream) -> Arc<Stack> {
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
    Stack::new(input, [layer, last], Output::Lattice)
}

/// Holds a vector to another, relative to that one's length.
#[track_caller]
pub fn assert_close(what: &str, found: &[f32], expected: &[f32], bound: f64) {
    let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    let distance = norm(&mut found.iter().zip(expected).map(|(found, expected)| found - expected));
    let error = distance / norm(&mut expected.iter().copied()).max(f64::MIN_POSITIVE);
    assert!(found.len() == expected.len() && error < bound, "off by {error}: {what}");
}

/// Puts a matrix of so many rows on a device.
pub type Upload<'a, B> = &'a dyn Fn(&[f32], usize) -> Tensor<B, 2>;

/// One application of a stack, with random numbers.
pub struct Case {
    stack: Arc<Stack>,
    samples: usize,
    weights: Vec<f32>,
    input: Vec<f32>,
    side: SideValues,
    upstream: Vec<f32>,
    wanted: WantedGradients,
}

/// The output, and the gradients of the weights and of the input where they are wanted.
type Results = [Option<Vec<f32>>; 3];

impl Case {
    pub fn new(stack: Arc<Stack>, samples: usize, rng: &mut Stream) -> Self {
        let conditions = stack.layers.iter().map(|(layer, _)| layer.conditions).max().unwrap();
        let can_shift = stack.layers[0].0.size == stack.input.size;
        let side = SideValues {
            conditions: normals(rng, samples * conditions),
            noise: normals(rng, samples * stack.noise_count()),
            turns: normals(rng, if stack.input.channels == 2 { samples } else { 0 }),
            shift: [0; 2].map(|_| if can_shift { rng.random_range(0..stack.input.size) } else { 0 }),
        };
        let mut weights: Vec<f32> = normals(rng, stack.weight_count()).iter().map(|weight| 0.1 * weight).collect();
        if let Some((_, last)) = stack.layers.last().filter(|_| stack.output == Output::UnitVectors) {
            // A short vector's direction magnifies rounding without limit, so the vectors are kept away from zero.
            weights[last.bias.start] += 20.0;
        }
        Self {
            weights,
            input: normals(rng, samples * stack.input.len()),
            upstream: normals(rng, samples * stack.output_count()),
            wanted: WantedGradients { weights: true, input: true },
            stack,
            samples,
            side,
        }
    }

    /// With a random number of samples, and of gradients.
    pub fn at_random(stack: Arc<Stack>, rng: &mut Stream) -> Self {
        let samples = *[1, 3, 9, 37, 70].choose(rng).unwrap();
        let [weights, input] = *[[true, true], [true, false], [false, true]].choose(rng).unwrap();
        Self { wanted: WantedGradients { weights, input }, ..Self::new(stack, samples, rng) }
    }

    /// Like the autoregressive model's network.
    pub fn gated(width: usize, layers: usize, samples: usize, rng: &mut Stream) -> Self {
        let hidden = |index| Layer { skip: index > 0, ..Layer::dense(2 * width, Activation::Gated) };
        let layers = (0..layers).map(hidden).chain([Layer::dense(2 * LANES, Activation::None)]);
        Self::new(Stack::new(Extent::vector(3 * LANES), layers, Output::Lattice), samples, rng)
    }

    fn side<B: Backend>(&self, upload: Upload<B>) -> Side<B> {
        let SideValues { conditions, noise, turns, shift } = &self.side;
        let [conditions, noise, turns] =
            [conditions, noise, turns].map(|given| (!given.is_empty()).then(|| upload(given, self.samples)));
        Side { conditions, noise, turns, shift: *shift }
    }

    fn by_reference(&self) -> Results {
        let upload = |values: &[f32], count| rows::<Cpu>(values.to_vec(), count, &Default::default());
        let weights = upload(&self.weights, 1).squeeze_dim(0).set_require_grad(self.wanted.weights);
        let input = upload(&self.input, self.samples).set_require_grad(self.wanted.input);
        let output = reference::stack(&self.stack, weights.clone(), input.clone(), self.side(&upload));
        let gradients = (output.clone() * upload(&self.upstream, self.samples)).sum().backward();
        [Some(values(output)), weights.grad(&gradients).map(values), input.grad(&gradients).map(values)]
    }

    fn assert_matches_reference(&self, found: Results, bound: f64) {
        let names = ["output", "weight gradient", "input gradient"];
        for (what, found, expected) in itertools::izip!(names, found, self.by_reference()) {
            assert_eq!(found.is_some(), expected.is_some(), "the {what}");
            let what = format!("the {what} for {} samples of {:#?}", self.samples, self.stack);
            assert_close(&what, &found.unwrap_or_default(), &expected.unwrap_or_default(), bound);
        }
    }

    pub fn check_on<B: Operations>(&self, upload: Upload<B>, bound: f64) {
        let (weights, input) = (upload(&self.weights, 1).squeeze_dim(0), upload(&self.input, self.samples));
        let (output, pullback) =
            B::run_stack(&self.stack, weights.clone(), input.clone(), self.side(upload), self.wanted);
        let [of_weights, of_input] =
            pullback(upload(&self.upstream, self.samples)).map(|gradient| gradient.map(values));
        let output = values(output);
        assert_eq!(values(B::stack(&self.stack, weights, input, self.side(upload))), output);
        self.assert_matches_reference([Some(output), of_weights, of_input], bound);
    }
}

#[test]
fn values_and_gradients_match_burns_own_operations() {
    let mut rng = random::stream("stack test", &[]);
    for round in 0..230 {
        let stack = if round < 200 { random_stack(&mut rng) } else { large_stack(&mut rng) };
        let case = Case::at_random(stack, &mut rng);
        case.check_on::<Flex>(&|values, count| rows(values.to_vec(), count, &Default::default()), 1e-3);
    }
}

#[test]
fn the_gated_stack_matches_burns_own_operations() {
    let mut rng = random::stream("gated stack test", &[]);
    for (width, layers, samples) in [(1, 1, 1), (7, 2, 13), (16, 3, 96), (24, 2, 50), (64, 4, 35)] {
        let case = Case::gated(width, layers, samples, &mut rng);
        let [inputs, upstream] =
            [&case.input, &case.upstream].map(|matrix| matrix.chunks(LANES).map(Lanes::padded).collect::<Vec<_>>());
        let network = GatedStack::new(&case.stack, &case.weights);
        let (mut workspace, mut outputs, mut of_inputs) = (network.workspace(), upstream.clone(), inputs.clone());
        workspace.forward(&inputs, &mut outputs, true);
        workspace.input_gradient(&upstream, &mut of_inputs);
        for _ in 0..2 {
            workspace.forward(&inputs, &mut outputs, true);
            workspace.add_weight_gradient(&inputs, &upstream);
        }
        let of_weights = workspace.weight_gradient().iter().map(|twice| twice / 2.0).collect();
        let found = [Lanes::flat(&outputs).to_vec(), of_weights, Lanes::flat(&of_inputs).to_vec()];
        case.assert_matches_reference(found.map(Some), 1e-3);
    }
}
