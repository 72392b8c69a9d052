//! A density on the CPU.
//!
//! Work is cut into shards by its shape alone, and shards are summed in order, so threads never change a bit.

use burn::backend::Flex;
use burn::prelude::*;
use rayon::prelude::*;

use super::Conditionals;
use super::block::Row;
use super::density::{Density, DensityBackend, Descent, Drawn, Evaluator, Sloped, WantedSample, WeightedRows, rows_of};
use super::lattice::Lattice;
use super::order::Order;
use super::tile::Tile;
use crate::models::operations::values;
use crate::models::stack::GatedStack;
use crate::simd;

/// A shard repays its own buffers from about this many rows.
const LEAST_SHARD_ROWS: usize = 1024;
const MOST_SHARDS: usize = 16;

impl DensityBackend for Flex {
    type Tables = ();

    fn evaluator(model: &Conditionals, weights: Tensor<Self, 1>, (): &()) -> Box<dyn Evaluator> {
        Box::new(GatedStack::new(&model.stack, &values(weights)))
    }
}

fn shard_rows(rows: usize) -> usize {
    let shards = (rows / LEAST_SHARD_ROWS).clamp(1, MOST_SHARDS);
    rows.div_ceil(shards).max(1).next_multiple_of(GatedStack::ROWS_AT_ONCE)
}

impl Evaluator for GatedStack {
    fn rows_at_once(&self) -> usize {
        Self::ROWS_AT_ONCE
    }

    fn draw(&self, density: &Density, wanted: &[WantedSample]) -> Drawn {
        let Order { size, turns, waves, .. } = density.order;
        let mut lattices: Vec<_> = wanted.iter().map(|sample| Lattice::empty(*size, sample.temperature)).collect();
        let mut tile = Tile::new(density, self, &lattices);
        let mut drawn = Drawn { angles: vec![0.0; wanted.len() * turns.len()], log_density: vec![0.0; wanted.len()] };
        let mut all_rows = Vec::new();
        for wave in waves {
            all_rows.clear();
            all_rows.extend(rows_of(wanted.len(), wave.clone()));
            for rows in density.runs(&all_rows, Self::ROWS_AT_ONCE) {
                let draws = tile.draw(&lattices, rows, wanted);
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

    fn log_conditionals(&self, density: &Density, lattices: &[Lattice], rows: &[Row]) -> Vec<f32> {
        let shard = |rows: &[Row]| {
            let (mut tile, runs) = (Tile::new(density, self, lattices), density.runs(rows, Self::ROWS_AT_ONCE));
            runs.flat_map(|rows| tile.log_densities(lattices, rows, false)).collect::<Vec<_>>()
        };
        rows.par_chunks(shard_rows(rows.len())).flat_map_iter(shard).collect()
    }

    fn slopes(&self, density: &Density, lattices: &[Lattice]) -> Vec<Sloped> {
        let shard = |lattices: &[Lattice]| {
            let mut tile = Tile::new(density, self, lattices);
            let mut sloped: Vec<_> = lattices.iter().map(Sloped::flat).collect();
            for rows in density.runs(&density.all_rows(lattices.len()), Self::ROWS_AT_ONCE) {
                tile.add_slopes(lattices, rows, &mut sloped);
            }
            sloped
        };
        let learned = density.order.learned;
        lattices.par_chunks((shard_rows(lattices.len() * learned) / learned).max(1)).flat_map_iter(shard).collect()
    }

    fn descent(&self, density: &Density, lattices: &[Lattice], weighted: &WeightedRows) -> Descent {
        let shard = |(rows, weights): (&[Row], &[f32])| {
            let (mut tile, mut loss) = (Tile::new(density, self, lattices), 0.0);
            for (rows, weights) in rows.chunks(Self::ROWS_AT_ONCE).zip(weights.chunks(Self::ROWS_AT_ONCE)) {
                loss += Descent::loss_of(&tile.learn(lattices, rows, weights), weights);
            }
            Descent { loss, gradient: tile.weight_gradient() }
        };
        let per_shard = shard_rows(weighted.rows.len());
        let shards = weighted.rows.par_chunks(per_shard).zip(weighted.weights.par_chunks(per_shard));
        Descent::sum(shards.map(shard).collect())
    }
}
