//! A stack of gated dense layers on the CPU, for a caller that makes its rows a few at a time and needs no autodiff
//! graph. Its weights are packed once, and a few rows pass all layers while they are in cache.
//!
//! Rows are whole vectors: the stack's numbers of inputs and outputs are multiples of [`LANES`].

use std::sync::Arc;

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::kernels::{self, DENSE_PANELS, Factors, Panels, Runs};
use super::{Activation, Layer, Parameters, Stack};
use crate::simd::{self, LANES, Lanes};

pub struct GatedStack {
    stack: Arc<Stack>,
    /// The gated layers, and then the linear one that gives the outputs.
    layers: Vec<Dense>,
}

/// One layer. A gated layer's columns are its gates and then its signals, each filled up to whole vectors.
struct Dense {
    layer: Layer,
    parameters: Parameters,
    /// Vectors in a row of its input, and in a row of its columns.
    takes: usize,
    columns: usize,
    kernel: Panels,
    transposed: Panels,
    bias: Vec<Lanes>,
}

/// The outputs that each vector of a layer's columns holds.
fn column_chunks(layer: &Layer) -> Vec<std::ops::Range<usize>> {
    let first_part = layer.gives().channels;
    [super::packed::chunks(0..first_part), super::packed::chunks(first_part..layer.outputs)].concat()
}

impl Dense {
    fn new(layer: &Layer, parameters: &Parameters, weights: &[f32]) -> Self {
        let (inputs, chunks) = (parameters.takes.channels, column_chunks(layer));
        let (takes, columns) = (inputs.div_ceil(LANES), chunks.len());
        // The bias follows the kernel, as one more row.
        let rows = weights[parameters.kernel.start..parameters.bias.end].chunks_exact(layer.outputs);
        let mut matrix = Vec::with_capacity((inputs + 1) * columns);
        for row in rows {
            matrix.extend(chunks.iter().map(|chunk| Lanes::padded(&row[chunk.clone()])));
        }
        let bias = matrix.split_off(inputs * columns);
        matrix.resize(takes * LANES * columns, Lanes::default());
        let mut flipped = Lanes::zeros(matrix.len());
        dispatch!(simd::level(), simd => for (rows, first) in matrix.chunks_exact(LANES * columns).zip(0..) {
            for column in 0..columns {
                simd::transpose(simd, &rows[column..], columns, &mut flipped[column * LANES * takes + first..], takes);
            }
        });
        Self {
            layer: layer.clone(),
            parameters: parameters.clone(),
            takes,
            columns,
            kernel: Panels::new(DENSE_PANELS, inputs, columns, |row, column| matrix[row * columns + column]),
            transposed: Panels::new(DENSE_PANELS, columns * LANES, takes, |row, column| flipped[row * takes + column]),
            bias,
        }
    }

    fn input_run(&self) -> Runs {
        Runs { count: 1, length: self.parameters.takes.channels, step: 0 }
    }

    /// `output` = `input` × kernel + bias.
    fn apply(&self, input: &[Lanes], output: &mut [Lanes]) {
        let (starts, columns, bias) = (row_starts(input, self.takes), self.columns, &self.bias[..]);
        dispatch!(simd::level(), simd => {
            kernels::product(simd, Lanes::flat(input), &starts, self.input_run(), &self.kernel, #[inline(always)] |row, column, sum| {
                output[row * columns + column] = (sum + bias[column].load(simd)).into();
            });
        });
    }

    /// Sets `of_input` to the gradient that `of_columns` sends back, or adds that to it where the layer has a skip.
    fn send_back(&self, of_columns: &[Lanes], of_input: &mut [Lanes]) {
        let (starts, takes, skip) = (row_starts(of_columns, self.columns), self.takes, self.layer.skip);
        let run = Runs { count: 1, length: self.columns * LANES, step: 0 };
        dispatch!(simd::level(), simd => {
            kernels::product(simd, Lanes::flat(of_columns), &starts, run, &self.transposed, #[inline(always)] |row, column, sum| {
                let place = &mut of_input[row * takes + column];
                if skip { place.add(sum) } else { *place = sum.into() }
            });
        });
    }

    /// Adds to `gradient`: a row for each input, and one for the bias.
    fn learn(&self, input: &[Lanes], of_columns: &[Lanes], gradient: &mut [Lanes]) {
        let (of_kernel, of_bias) = gradient.split_at_mut(gradient.len() - self.columns);
        let starts = row_starts(input, self.takes);
        let factors = Factors { rows: of_columns, columns: self.columns * LANES };
        dispatch!(simd::level(), simd => {
            kernels::accumulate_outer(simd, Lanes::flat(input), &starts, self.input_run(), factors, of_kernel);
            for row in of_columns.chunks_exact(self.columns) {
                of_bias.iter_mut().zip(row).for_each(|(total, part)| total.add(part.load(simd)));
            }
        });
    }
}

fn row_starts(matrix: &[Lanes], vectors: usize) -> Vec<usize> {
    (0..matrix.len() / vectors).map(|row| row * vectors * LANES).collect()
}

impl GatedStack {
    /// The traces of this many rows fit the second-level cache beside the weights.
    pub const ROWS_AT_ONCE: usize = 96;

    pub fn new(stack: &Arc<Stack>, weights: &[f32]) -> Self {
        let is_gated = |(layer, _): &(Layer, Parameters)| layer.activation == Activation::Gated;
        assert!(stack.layers.iter().rev().skip(1).all(is_gated), "all layers but the last must be gated");
        let layers = stack.layers.iter().map(|(layer, parameters)| Dense::new(layer, parameters, weights)).collect();
        Self { stack: stack.clone(), layers }
    }

    pub fn workspace(&self) -> Workspace<'_> {
        let traces = self.layers[1..].iter().map(|_| Trace::default()).collect();
        Workspace { network: self, traces, of_hidden: Vec::new(), gradients: Vec::new() }
    }
}

/// What a gated layer leaves behind.
#[derive(Default)]
struct Trace {
    /// The gates and signals. After a traced pass, the output's derivative by each; after a backward one, their gradient.
    columns: Vec<Lanes>,
    output: Vec<Lanes>,
}

/// Room for one thread to work in. The gradients are those at the rows of the last call to [`Self::forward`], which
/// must have been traced. A row's numbers never depend on the rows beside it.
pub struct Workspace<'a> {
    network: &'a GatedStack,
    traces: Vec<Trace>,
    of_hidden: Vec<Lanes>,
    /// Of each layer's weights; empty until some are added.
    gradients: Vec<Vec<Lanes>>,
}

/// Each row's silu(gates) · signals, plus its row of `skipped`.
#[inline(always)]
fn gate<S: Simd>(simd: S, trace: &mut Trace, vectors: usize, skipped: Option<&[Lanes]>, keep_derivatives: bool) {
    let rows = trace.columns.chunks_exact_mut(2 * vectors).zip(trace.output.chunks_exact_mut(vectors));
    for (row, (columns, output)) in rows.enumerate() {
        let (gates, signals) = columns.split_at_mut(vectors);
        for column in 0..vectors {
            let (gate, signal) = (gates[column].load(simd), signals[column].load(simd));
            let sigmoid =
                f32x16::splat(simd, 1.0) / (simd::exp2((gate * -std::f32::consts::LOG2_E).max(-60.0).min(60.0)) + 1.0);
            let silu = gate * sigmoid;
            let base = skipped.map_or(f32x16::splat(simd, 0.0), |input| input[row * vectors + column].load(simd));
            output[column] = silu.mul_add(signal, base).into();
            if keep_derivatives {
                gates[column] = (signal * silu.mul_add(-sigmoid + 1.0, sigmoid)).into();
                signals[column] = silu.into();
            }
        }
    }
}

/// Turns the derivatives in `columns` into their gradient, given that of the layer's output.
#[inline(always)]
fn through_gate<S: Simd>(simd: S, columns: &mut [Lanes], vectors: usize, of_output: &[Lanes]) {
    for (columns, of_output) in columns.chunks_exact_mut(2 * vectors).zip(of_output.chunks_exact(vectors)) {
        for half in columns.chunks_exact_mut(vectors) {
            for (derivative, upstream) in half.iter_mut().zip(of_output) {
                *derivative = (derivative.load(simd) * upstream.load(simd)).into();
            }
        }
    }
}

impl Workspace<'_> {
    /// Leaves in each trace the gradient of its columns.
    fn backward(&mut self, upstream: &[Lanes]) {
        let layers = &self.network.layers;
        let last = &layers[layers.len() - 1];
        self.of_hidden.resize(upstream.len() / last.columns * last.takes, Lanes::default());
        last.send_back(upstream, &mut self.of_hidden);
        for (index, trace) in self.traces.iter_mut().enumerate().rev() {
            let (vectors, of_output) = (layers[index].columns / 2, &self.of_hidden);
            dispatch!(simd::level(), simd => through_gate(simd, &mut trace.columns, vectors, of_output));
            if index > 0 {
                layers[index].send_back(&trace.columns, &mut self.of_hidden);
            }
        }
    }

    pub fn forward(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], trace: bool) {
        let layers = &self.network.layers;
        let (rows, mut input) = (inputs.len() / layers[0].takes, inputs);
        for (dense, kept) in layers.iter().zip(&mut self.traces) {
            let (vectors, skipped) = (dense.columns / 2, dense.layer.skip.then_some(input));
            kept.columns.resize(rows * dense.columns, Lanes::default());
            kept.output.resize(rows * vectors, Lanes::default());
            dense.apply(input, &mut kept.columns);
            dispatch!(simd::level(), simd => gate(simd, kept, vectors, skipped, trace));
            input = &kept.output;
        }
        layers[layers.len() - 1].apply(input, outputs);
    }

    pub fn input_gradient(&mut self, upstream: &[Lanes], of_inputs: &mut [Lanes]) {
        self.backward(upstream);
        self.network.layers[0].send_back(&self.traces[0].columns, of_inputs);
    }

    pub fn add_weight_gradient(&mut self, inputs: &[Lanes], upstream: &[Lanes]) {
        self.backward(upstream);
        let layers = &self.network.layers;
        if self.gradients.is_empty() {
            let room = |dense: &Dense| Lanes::zeros((dense.parameters.takes.channels + 1) * dense.columns);
            self.gradients = layers.iter().map(room).collect();
        }
        for (index, (dense, gradient)) in layers.iter().zip(&mut self.gradients).enumerate() {
            let input = index.checked_sub(1).map_or(inputs, |before| &self.traces[before].output);
            let of_columns = self.traces.get(index).map_or(upstream, |trace| &trace.columns);
            dense.learn(input, of_columns, gradient);
        }
    }

    /// All that has been added, in the layout of the stack's flat weights.
    pub fn weight_gradient(&self) -> Vec<f32> {
        let mut flat = vec![0.0; self.network.stack.weight_count()];
        for (dense, gradient) in self.network.layers.iter().zip(&self.gradients) {
            let Parameters { kernel, bias, .. } = &dense.parameters;
            let (rows, chunks) =
                (flat[kernel.start..bias.end].chunks_exact_mut(dense.layer.outputs), column_chunks(&dense.layer));
            for (row, vectors) in rows.zip(gradient.chunks_exact(dense.columns)) {
                for (chunk, vector) in chunks.iter().zip(vectors) {
                    row[chunk.clone()].copy_from_slice(&vector.0[..chunk.len()]);
                }
            }
        }
        flat
    }
}
