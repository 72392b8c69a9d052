//! As many conditionals as the network takes at once: their draws, their log densities and the derivatives of those.

use fearless_simd::dispatch;

use super::block::{Block, Row};
use super::density::{Density, Sloped, WantedSample};
use super::lattice::Lattice;
use super::law::DrawnSpin;
use super::stencil::{CONTEXT, THERMAL, thermal_inputs};
use crate::models::noise::threefry;
use crate::models::stack::{GatedStack, Workspace};
use crate::simd::{self, LANES, Lanes, Words};

/// One thread's room. Each call takes rows that are all learned or all exact.
pub struct Tile<'a> {
    density: &'a Density<'a>,
    network: Workspace<'a>,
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

impl<'a> Tile<'a> {
    pub fn new(density: &'a Density<'a>, network: &'a GatedStack, lattices: &[Lattice]) -> Self {
        let depth = density.model.bond.depth();
        Self {
            density,
            network: network.workspace(),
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
            self.network.forward(&self.inputs[..rows.len() * wide], &mut self.outputs[..rows.len() * narrow], trace);
        }
        dispatch!(simd::level(), simd => for (index, block) in blocks.iter_mut().enumerate() {
            if is_learned {
                block.couple(simd, &self.outputs[index * LANES * narrow..]);
            }
            block.sum_series(simd);
        });
    }

    /// A spin for each row, whose lattice is the sample that is wanted.
    pub fn draw(&mut self, lattices: &[Lattice], rows: &[Row], wanted: &[WantedSample]) -> Vec<DrawnSpin> {
        self.find_laws(lattices, rows, false);
        let mut draws = Vec::with_capacity(rows.len());
        dispatch!(simd::level(), simd => for (block, rows) in self.blocks.iter().zip(rows.chunks(LANES)) {
            let [mut first, mut second, mut turns] = [Words::default(); 3];
            for (lane, row) in (0..LANES).zip(rows) {
                [first.0[lane], second.0[lane]] = wanted[row.lattice].key.0;
                turns.0[lane] = row.turn as u32;
            }
            let words = threefry([first.load(simd), second.load(simd)], [turns.load(simd), Words::default().load(simd)]);
            draws.extend_from_slice(&self.density.grid.draw(simd, &block.series, words, &mut self.heights)[..rows.len()]);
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
        self.network.add_weight_gradient(&self.inputs[..rows.len() * wide], &self.outputs[..rows.len() * narrow]);
        values
    }

    pub fn weight_gradient(&self) -> Vec<f32> {
        self.network.weight_gradient()
    }

    /// Adds each row's log density, and its derivative by each angle, to those of its lattice.
    pub fn add_slopes(&mut self, lattices: &[Lattice], rows: &[Row], sloped: &mut [Sloped]) {
        let (values, [wide, narrow]) = (self.log_densities(lattices, rows, true), self.strides());
        self.of_inputs.resize(self.inputs.len(), Lanes::default());
        if self.is_learned(rows) {
            self.output_gradient(&vec![1.0; rows.len()]);
            self.network.input_gradient(&self.outputs[..rows.len() * narrow], &mut self.of_inputs[..rows.len() * wide]);
        }
        let mut of_neighbours = Vec::new();
        for (index, (block, rows)) in self.blocks.iter_mut().zip(rows.chunks(LANES)).enumerate() {
            let of_inputs = &self.of_inputs[index * LANES * wide..];
            dispatch!(simd::level(), simd => block.neighbour_slopes(simd, of_inputs, &mut of_neighbours));
            for (lane, row) in (0..LANES).zip(rows) {
                let (turn, slopes) =
                    (&self.density.order.turns[row.turn], of_neighbours.iter().map(|slope| slope.0[lane]));
                sloped[row.lattice].add(turn, values[index * LANES + lane], slopes);
            }
        }
    }
}
