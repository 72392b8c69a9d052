//! The model's density q on lattices of one size: draws from it, its values, and their derivatives.

use std::ops::Range;

use burn::prelude::*;

use super::Conditionals;
use super::block::Row;
use super::lattice::Lattice;
use super::law::Grid;
use super::order::{Order, Turn};
use crate::models::noise::Key;

/// A device that can evaluate the model.
pub trait DensityBackend: Backend {
    /// What it keeps of one model while the weights change.
    type Tables: Default;

    fn evaluator(model: &Conditionals, weights: Tensor<Self, 1>, tables: &Self::Tables) -> Box<dyn Evaluator>;
}

/// The network with its weights, on some device. [`Density`] says what each method gives.
pub trait Evaluator: Send + Sync {
    /// How many rows keep it busy.
    fn rows_at_once(&self) -> usize;

    fn draw(&self, density: &Density, wanted: &[WantedSample]) -> Drawn;

    fn log_conditionals(&self, density: &Density, lattices: &[Lattice], rows: &[Row]) -> Vec<f32>;

    fn slopes(&self, density: &Density, lattices: &[Lattice]) -> Vec<Sloped>;

    fn descent(&self, density: &Density, lattices: &[Lattice], weighted: &WeightedRows) -> Descent;
}

pub struct Density<'a> {
    pub model: &'a Conditionals,
    pub order: &'a Order,
    pub evaluator: &'a dyn Evaluator,
    /// It must serve the coldest of the lattices.
    pub grid: &'a Grid,
}

/// A sample that is wanted. Each of its spins is drawn from the random words of its key and that spin's turn.
#[derive(Clone, Copy)]
pub struct WantedSample {
    pub temperature: f32,
    pub key: Key,
}

pub struct Drawn {
    pub angles: Vec<f32>,
    /// In the measure dθ.
    pub log_density: Vec<f64>,
}

/// Rows, each with the weight of its log density in a loss.
#[derive(Default)]
pub struct WeightedRows {
    pub rows: Vec<Row>,
    pub weights: Vec<f32>,
}

impl WeightedRows {
    pub fn add(&mut self, row: Row, weight: f32) {
        self.rows.push(row);
        self.weights.push(weight);
    }
}

/// A loss of the form Σ weight × log density, and its gradient by the network's weights.
pub struct Descent {
    pub loss: f64,
    pub gradient: Vec<f32>,
}

impl Descent {
    pub fn loss_of(log_densities: &[f32], weights: &[f32]) -> f64 {
        log_densities.iter().zip(weights).map(|(value, weight)| f64::from(value * weight)).sum()
    }

    /// Of at least one part, in order.
    pub fn sum(parts: Vec<Self>) -> Self {
        let add = |mut total: Self, part: Self| {
            total.loss += part.loss;
            total.gradient.iter_mut().zip(part.gradient).for_each(|(total, part)| *total += part);
            total
        };
        parts.into_iter().reduce(add).expect("there is a row")
    }
}

/// The log density of one lattice, and its derivative by each angle, laid out like the lattice's spins.
pub struct Sloped {
    pub log_density: f64,
    pub slopes: Vec<f32>,
}

impl Sloped {
    pub fn flat(lattice: &Lattice) -> Self {
        Self { log_density: 0.0, slopes: vec![0.0; lattice.spins.len()] }
    }

    /// Adds one turn's log conditional, with its derivative by the angle of each neighbour that the turn sees.
    #[inline(always)]
    pub fn add(&mut self, turn: &Turn, log_conditional: f32, of_neighbours: impl Iterator<Item = f32>) {
        self.log_density += f64::from(log_conditional);
        let mut sum = 0.0;
        for (&site, slope) in turn.seen.iter().zip(of_neighbours) {
            self.slopes[site as usize] += slope;
            sum += slope;
        }
        // Turning all spins together changes nothing.
        self.slopes[turn.site] -= sum;
    }
}

/// These turns of each of `lattices` in turn.
pub fn rows_of(lattices: usize, turns: Range<usize>) -> impl Iterator<Item = Row> {
    itertools::iproduct!(0..lattices, turns).map(|(lattice, turn)| Row::new(lattice, turn))
}

impl Density<'_> {
    /// Runs of at most so many rows, which are all learned or all exact.
    pub fn runs<'r>(&self, rows: &'r [Row], longest: usize) -> impl Iterator<Item = &'r [Row]> {
        let learned = self.order.learned;
        let alike = rows.chunk_by(move |one, other| (one.turn < learned) == (other.turn < learned));
        alike.flat_map(move |rows| rows.chunks(longest))
    }

    /// The learned rows of all lattices, and then the exact ones.
    pub fn all_rows(&self, lattices: usize) -> Vec<Row> {
        let Order { learned, turns, .. } = self.order;
        rows_of(lattices, 0..*learned).chain(rows_of(lattices, *learned..turns.len())).collect()
    }

    /// Draws on the calling thread. No sample depends on those beside it.
    pub fn draw(&self, wanted: &[WantedSample]) -> Drawn {
        self.evaluator.draw(self, wanted)
    }

    /// The log conditional density of each row's spin. Learned rows should stand together, and exact ones too.
    pub fn log_conditionals(&self, lattices: &[Lattice], rows: &[Row]) -> Vec<f32> {
        self.evaluator.log_conditionals(self, lattices, rows)
    }

    /// log q of each lattice.
    pub fn log_densities(&self, lattices: &[Lattice]) -> Vec<f64> {
        /// Their rows are listed, at some tens of bytes each.
        const MOST_SITES: usize = 1 << 21;
        let (mut totals, at_once) = (vec![0.0; lattices.len()], MOST_SITES / self.order.turns.len());
        for (lattices, totals) in lattices.chunks(at_once).zip(totals.chunks_mut(at_once)) {
            let rows = self.all_rows(lattices.len());
            for (row, value) in rows.iter().zip(self.log_conditionals(lattices, &rows)) {
                totals[row.lattice] += f64::from(value);
            }
        }
        totals
    }

    /// For continuous spins.
    pub fn slopes(&self, lattices: &[Lattice]) -> Vec<Sloped> {
        self.evaluator.slopes(self, lattices)
    }

    /// For learned rows, of which there is at least one.
    pub fn descent(&self, lattices: &[Lattice], weighted: &WeightedRows) -> Descent {
        self.evaluator.descent(self, lattices, weighted)
    }
}
