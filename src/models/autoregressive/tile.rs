//! As many conditionals as the network takes at once: their draws, their log densities and the derivatives of those.

use fearless_simd::dispatch;

use super::block::{Block, Row};
use super::density::Density;
use super::lattice::Lattice;
use super::law::DrawnSpin;
use super::stencil::{CONTEXT, THERMAL};
use crate::models::stack::Evaluator;
use crate::simd::{self, LANES, Lanes};

/// One thread's room. Each call takes rows that are all learned or all exact.
pub struct Tile<'a> {
    density: &'a Density<'a>,
    evaluator: Box<dyn Evaluator + 'a>,
    /// What the network is told of each lattice's temperature.
    thermal: Vec<[f32; THERMAL]>,
    blocks: Vec<Block<'a>>,
    /// The network's inputs and its outputs, filled up to whole blocks. The outputs give way to their gradient.
    inputs: Vec<Lanes>,
    outputs: Vec<Lanes>,
    of_inputs: Vec<Lanes>,
    /// A vector for each point of the grid.
    heights: Vec<Lanes>,
}

/// The temperature, in units of the bond's depth, as the network sees it. Order falls slowly and then fast, so a convex
/// form interpolates best across a gap in the data. Both inputs are bounded.
fn thermal_inputs(temperature: f32) -> [f32; THERMAL] {
    let convex = ((temperature.powi(5) - 1.0) / 5.0).asinh();
    [12.0 * (convex / 6.0).tanh(), (temperature - 1.0) / (temperature + 1.0)]
}

impl<'a> Tile<'a> {
    pub fn new(density: &'a Density<'a>, lattices: &[Lattice]) -> Self {
        let depth = density.model.bond.depth();
        Self {
            density,
            evaluator: density.network.evaluator(),
            thermal: lattices.iter().map(|lattice| thermal_inputs(lattice.temperature / depth)).collect(),
            blocks: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            of_inputs: Vec::new(),
            heights: Lanes::zeros(density.grid.points()),
        }
    }

    fn is_learned(&self, rows: &[Row]) -> bool {
        rows[0].turn < self.density.order.learned
    }

    /// Vectors in a row of the inputs, and of the outputs.
    fn strides(&self) -> [usize; 2] {
        let stencil = &self.density.model.stencil;
        [stencil.inputs() / LANES, stencil.outputs / LANES]
    }

    /// Finds the law of each row.
    fn find_laws(&mut self, lattices: &[Lattice], rows: &[Row], trace: bool) {
        let (Density { model, order, .. }, [wide, narrow]) = (self.density, self.strides());
        let (count, is_learned, depth) = (rows.len().div_ceil(LANES), self.is_learned(rows), model.bond.depth());
        if self.blocks.len() < count {
            self.blocks.resize_with(count, || Block::new(&model.stencil));
            self.inputs.resize(count * LANES * wide, Lanes::default());
            self.outputs.resize(count * LANES * narrow, Lanes::default());
        }
        let blocks = &mut self.blocks[..count];
        dispatch!(simd::level(), simd => for (index, (block, rows)) in blocks.iter_mut().zip(rows.chunks(LANES)).enumerate() {
            block.gather(simd, order, lattices, rows, depth);
            if is_learned {
                block.describe(simd, &mut self.inputs[index * LANES * wide..]);
            }
        });
        if is_learned {
            for (row, inputs) in rows.iter().zip(self.inputs.chunks_exact_mut(wide)) {
                let context = order.turns[row.turn].context.expect("learned turns have a context");
                let inputs = &mut Lanes::flat_mut(inputs)[wide * LANES - CONTEXT..];
                inputs.copy_from_slice(&order.contexts[context].inputs);
                inputs[..THERMAL].copy_from_slice(&self.thermal[row.lattice]);
            }
            self.evaluator.forward(&self.inputs[..rows.len() * wide], &mut self.outputs[..rows.len() * narrow], trace);
        }
        dispatch!(simd::level(), simd => for (index, block) in blocks.iter_mut().enumerate() {
            if is_learned {
                block.couple(simd, &self.outputs[index * LANES * narrow..]);
            }
            block.sum_series(simd);
        });
    }

    /// A spin for each row, from its word of random bits.
    pub fn draw(&mut self, lattices: &[Lattice], rows: &[Row], words: &[u64]) -> Vec<DrawnSpin> {
        self.find_laws(lattices, rows, false);
        let mut draws = Vec::with_capacity(rows.len());
        dispatch!(simd::level(), simd => for (block, words) in self.blocks.iter().zip(words.chunks(LANES)) {
            let mut filled = [0; LANES];
            filled[..words.len()].copy_from_slice(words);
            draws.extend_from_slice(&self.density.grid.draw(simd, &block.series, &filled, &mut self.heights)[..words.len()]);
        });
        draws
    }

    /// The log density of each row's spin.
    pub fn log_densities(&mut self, lattices: &[Lattice], rows: &[Row], trace: bool) -> Vec<f32> {
        self.find_laws(lattices, rows, trace);
        let mut values = Vec::with_capacity(rows.len());
        dispatch!(simd::level(), simd => for (block, rows) in self.blocks.iter_mut().zip(rows.chunks(LANES)) {
            let lanes = self.density.grid.log_density(simd, &block.series, &block.spin, &mut block.of_series, &mut self.heights);
            values.extend_from_slice(&lanes.0[..rows.len()]);
        });
        values
    }

    /// Puts the gradient of Σ weight × log density in place of the outputs.
    fn output_gradient(&mut self, weights: &[f32]) {
        let [_, narrow] = self.strides();
        let blocks = self.blocks.iter_mut().zip(self.outputs.chunks_exact_mut(LANES * narrow));
        dispatch!(simd::level(), simd => for ((block, upstream), weights) in blocks.zip(weights.chunks(LANES)) {
            block.output_gradient(simd, Lanes::padded(weights), upstream);
        });
    }

    /// Like [`Self::log_densities`] for learned rows, and adds to the gradient of Σ weight × log density.
    pub fn learn(&mut self, lattices: &[Lattice], rows: &[Row], weights: &[f32]) -> Vec<f32> {
        let (values, [wide, narrow]) = (self.log_densities(lattices, rows, true), self.strides());
        self.output_gradient(weights);
        self.evaluator.add_weight_gradient(&self.inputs[..rows.len() * wide], &self.outputs[..rows.len() * narrow]);
        values
    }

    pub fn weight_gradient(&self) -> Vec<f32> {
        self.evaluator.weight_gradient()
    }

    /// Like [`Self::log_densities`], and adds their derivative by each angle to `slopes`, which is laid out like the
    /// spins of the lattices.
    pub fn add_slopes(&mut self, lattices: &[Lattice], rows: &[Row], slopes: &mut [Vec<f32>]) -> Vec<f32> {
        let (values, [wide, narrow]) = (self.log_densities(lattices, rows, true), self.strides());
        self.of_inputs.resize(self.inputs.len(), Lanes::default());
        if self.is_learned(rows) {
            self.output_gradient(&vec![1.0; rows.len()]);
            let (inputs, upstream) = (&self.inputs[..rows.len() * wide], &self.outputs[..rows.len() * narrow]);
            self.evaluator.input_gradient(inputs, upstream, &mut self.of_inputs[..rows.len() * wide]);
        }
        let mut of_neighbours = Vec::new();
        for (index, (block, rows)) in self.blocks.iter_mut().zip(rows.chunks(LANES)).enumerate() {
            let of_inputs = &self.of_inputs[index * LANES * wide..];
            dispatch!(simd::level(), simd => block.neighbour_slopes(simd, of_inputs, &mut of_neighbours));
            for (lane, row) in (0..LANES).zip(rows) {
                let (turn, slopes) = (&self.density.order.turns[row.turn], &mut slopes[row.lattice]);
                let mut sum = 0.0;
                for (&site, slope) in turn.seen.iter().zip(&of_neighbours) {
                    slopes[site as usize] += slope.0[lane];
                    sum += slope.0[lane];
                }
                // Turning all spins together changes nothing.
                slopes[turn.site] -= sum;
            }
        }
        values
    }
}
