//! The model's density q on lattices of one size: draws from it, its values, and their derivatives.
//!
//! Work is cut into shards by its shape alone, and shards are summed in order, so threads never change a bit.

use std::ops::Range;

use rand::Rng;
use rayon::prelude::*;

use super::Conditionals;
use super::block::Row;
use super::lattice::Lattice;
use super::law::Grid;
use super::order::Order;
use super::tile::Tile;
use crate::models::family::Drawn;
use crate::models::stack::Perceptron;
use crate::random::Stream;
use crate::simd;

/// A shard repays its own buffers from about this many rows.
const LEAST_SHARD_ROWS: usize = 1024;
const MOST_SHARDS: usize = 16;

pub struct Density<'a> {
    pub model: &'a Conditionals,
    pub order: &'a Order,
    pub network: &'a dyn Perceptron,
    /// It must serve the coldest of the lattices.
    pub grid: &'a Grid,
}

/// A sample that is wanted, with the stream that it alone draws from.
pub struct Wanted {
    pub temperature: f32,
    pub rng: Stream,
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

/// The log density of one lattice, and its derivative by each angle.
pub struct Sloped {
    pub log_density: f64,
    pub slopes: Vec<f32>,
}

/// These turns of each of `lattices` in turn.
pub fn rows_of(lattices: usize, turns: Range<usize>) -> impl Iterator<Item = Row> {
    itertools::iproduct!(0..lattices, turns).map(|(lattice, turn)| Row::new(lattice, turn))
}

impl Density<'_> {
    fn shard_rows(&self, rows: usize) -> usize {
        let shards = (rows / LEAST_SHARD_ROWS).clamp(1, MOST_SHARDS);
        rows.div_ceil(shards).max(1).next_multiple_of(self.network.rows_at_once())
    }

    /// Runs of rows that a tile takes in one call.
    fn tiles<'r>(&self, rows: &'r [Row]) -> impl Iterator<Item = &'r [Row]> {
        let learned = self.order.learned;
        let alike = rows.chunk_by(move |one, other| (one.turn < learned) == (other.turn < learned));
        alike.flat_map(|rows| rows.chunks(self.network.rows_at_once()))
    }

    /// The learned rows of all lattices, and then the exact ones.
    pub fn all_rows(&self, lattices: usize) -> Vec<Row> {
        let Order { learned, turns, .. } = self.order;
        rows_of(lattices, 0..*learned).chain(rows_of(lattices, *learned..turns.len())).collect()
    }

    /// Draws on the calling thread. No sample depends on those beside it.
    pub fn draw(&self, mut wanted: Vec<Wanted>) -> Drawn {
        let Order { size, turns, waves, .. } = self.order;
        let mut lattices: Vec<_> = wanted.iter().map(|sample| Lattice::empty(*size, sample.temperature)).collect();
        let mut tile = Tile::new(self, &lattices);
        let mut drawn = Drawn { angles: vec![0.0; wanted.len() * turns.len()], log_density: vec![0.0; wanted.len()] };
        let mut all_rows = Vec::new();
        for wave in waves {
            all_rows.clear();
            all_rows.extend(rows_of(wanted.len(), wave.clone()));
            for rows in self.tiles(&all_rows) {
                let words: Vec<u64> = rows.iter().map(|row| wanted[row.lattice].rng.next_u64()).collect();
                let draws = tile.draw(&lattices, rows, &words);
                let spins = simd::unit_vectors(&draws.iter().map(|draw| draw.angle).collect::<Vec<_>>());
                for ((row, draw), &spin) in rows.iter().zip(draws).zip(spins.as_chunks().0) {
                    let site = turns[row.turn].site;
                    lattices[row.lattice].spins[site] = spin;
                    drawn.angles[row.lattice * turns.len() + site] = draw.angle;
                    drawn.log_density[row.lattice] += f64::from(draw.log_density);
                }
            }
        }
        drawn
    }

    /// The log conditional density of each row's spin. Learned rows should stand together, and exact ones too.
    pub fn log_conditionals(&self, lattices: &[Lattice], rows: &[Row]) -> Vec<f32> {
        let shard = |rows: &[Row]| {
            let mut tile = Tile::new(self, lattices);
            self.tiles(rows).flat_map(|rows| tile.log_densities(lattices, rows, false)).collect::<Vec<_>>()
        };
        rows.par_chunks(self.shard_rows(rows.len())).flat_map_iter(shard).collect()
    }

    /// log q of each lattice.
    pub fn log_densities(&self, lattices: &[Lattice]) -> Vec<f64> {
        let (rows, mut totals) = (self.all_rows(lattices.len()), vec![0.0; lattices.len()]);
        for (row, value) in rows.iter().zip(self.log_conditionals(lattices, &rows)) {
            totals[row.lattice] += f64::from(value);
        }
        totals
    }

    /// For continuous spins.
    pub fn slopes(&self, lattices: &[Lattice]) -> Vec<Sloped> {
        let shard = |lattices: &[Lattice]| {
            let (mut tile, mut totals) = (Tile::new(self, lattices), vec![0.0; lattices.len()]);
            let mut slopes: Vec<_> = lattices.iter().map(|lattice| vec![0.0; lattice.spins.len()]).collect();
            for rows in self.tiles(&self.all_rows(lattices.len())) {
                for (row, value) in rows.iter().zip(tile.add_slopes(lattices, rows, &mut slopes)) {
                    totals[row.lattice] += f64::from(value);
                }
            }
            totals.into_iter().zip(slopes).map(|(log_density, slopes)| Sloped { log_density, slopes })
        };
        let per_shard = (self.shard_rows(lattices.len() * self.order.learned) / self.order.learned).max(1);
        lattices.par_chunks(per_shard).flat_map_iter(shard).collect()
    }

    /// For learned rows, of which there is at least one.
    pub fn descent(&self, lattices: &[Lattice], weighted: &WeightedRows) -> Descent {
        let shard = |(rows, weights): (&[Row], &[f32])| {
            let (mut tile, mut loss, at_once) = (Tile::new(self, lattices), 0.0, self.network.rows_at_once());
            for (rows, weights) in rows.chunks(at_once).zip(weights.chunks(at_once)) {
                let values = tile.learn(lattices, rows, weights);
                loss += values.iter().zip(weights).map(|(value, weight)| f64::from(value * weight)).sum::<f64>();
            }
            Descent { loss, gradient: tile.weight_gradient() }
        };
        let per_shard = self.shard_rows(weighted.rows.len());
        let shards: Vec<Descent> =
            weighted.rows.par_chunks(per_shard).zip(weighted.weights.par_chunks(per_shard)).map(shard).collect();
        let add = |mut total: Descent, part: Descent| {
            total.loss += part.loss;
            total.gradient.iter_mut().zip(part.gradient).for_each(|(total, part)| *total += part);
            total
        };
        shards.into_iter().reduce(add).expect("there is a row")
    }
}
