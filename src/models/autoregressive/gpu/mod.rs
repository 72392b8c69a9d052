//! A density on a GPU. Features, network, draws and densities all run there, so a batch is read back once.

mod batch;
mod law;
mod series;
mod sites;
mod tables;

use std::sync::Arc;

use burn::prelude::*;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeRuntime};

use super::Conditionals;
use super::block::Row;
use super::density::{Density, DensityBackend, Descent, Drawn, Evaluator, Sloped, WantedSample, WeightedRows};
use super::lattice::Lattice;
use crate::models::gpu::card::Accelerator;
use crate::models::gpu::{GpuBackend, on_card};
use crate::models::stack::WantedGradients;
use batch::Batch;
use tables::Tables;

/// About so many rows fill a large card.
const ROWS_AT_ONCE: usize = 1 << 14;

impl<R: CubeRuntime, Bool: BoolElement> DensityBackend for GpuBackend<R, Bool> {
    type Tables = Arc<Tables<R>>;

    fn evaluator(_: &Conditionals, weights: Tensor<Self, 1>, tables: &Self::Tables) -> Box<dyn Evaluator> {
        let weights = on_card(weights);
        Box::new(OnCard { card: Accelerator::of(&weights), weights, tables: tables.clone() })
    }
}

pub struct OnCard<R: CubeRuntime> {
    card: Accelerator<R>,
    weights: CubeTensor<R>,
    tables: Arc<Tables<R>>,
}

impl<R: CubeRuntime> Evaluator for OnCard<R> {
    fn rows_at_once(&self) -> usize {
        ROWS_AT_ONCE
    }

    fn draw(&self, density: &Density, wanted: &[WantedSample]) -> Drawn {
        let (card, count, sites) = (&self.card, wanted.len(), density.order.turns.len());
        let batch =
            Batch::new(self, density, card.empty(count * sites, 2), wanted.iter().map(|sample| sample.temperature));
        let keys = card.upload(&wanted.iter().map(|sample| sample.key.0).collect::<Vec<_>>());
        let drawn = card.empty(count * sites, 2);
        for wave in &density.order.waves {
            let is_learned = wave.start < density.order.learned;
            let at_once = if is_learned { (batch.longest_run() / count).max(1) } else { wave.len() };
            for first in wave.clone().step_by(at_once) {
                batch.draw(first..wave.end.min(first + at_once), count, &keys, &drawn);
            }
        }
        let drawn = card.read_all(&[drawn]);
        let (drawn, _) = drawn[0].as_chunks::<2>();
        let log_density = |lattice: &[[f32; 2]]| lattice.iter().map(|&[_, value]| f64::from(value)).sum();
        Drawn {
            angles: drawn.iter().map(|&[angle, value]| if value.is_nan() { f32::NAN } else { angle }).collect(),
            log_density: drawn.chunks(sites).map(log_density).collect(),
        }
    }

    fn log_conditionals(&self, density: &Density, lattices: &[Lattice], rows: &[Row]) -> Vec<f32> {
        let batch = Batch::upload(self, density, lattices);
        let runs = density.runs(rows, batch.longest_run());
        self.card
            .read_all(&runs.map(|rows| batch.weigh(rows, WantedGradients::NOTHING).values).collect::<Vec<_>>())
            .concat()
    }

    fn slopes(&self, density: &Density, lattices: &[Lattice]) -> Vec<Sloped> {
        let (batch, rows) = (Batch::upload(self, density, lattices), density.all_rows(lattices.len()));
        let (mut values, mut slopes) = (Vec::new(), Vec::new());
        for rows in density.runs(&rows, batch.longest_run()) {
            let weighed = batch.weigh(rows, WantedGradients { weights: false, input: true });
            slopes.push(batch.neighbour_slopes(&weighed));
            values.push(weighed.values);
        }
        let all = self.card.read_all(&[values, slopes].concat()).concat();
        let (values, slopes) = all.split_at(rows.len());
        let mut sloped: Vec<_> = lattices.iter().map(Sloped::flat).collect();
        for (row, &value, slopes) in itertools::izip!(&rows, values, slopes.chunks(density.model.stencil.offsets.len()))
        {
            sloped[row.lattice].add(&density.order.turns[row.turn], value, slopes.iter().copied());
        }
        sloped
    }

    fn descent(&self, density: &Density, lattices: &[Lattice], weighted: &WeightedRows) -> Descent {
        let batch = Batch::upload(self, density, lattices);
        let part = |(rows, weights): (&[Row], &[f32])| {
            let weighed = batch.weigh(rows, WantedGradients { weights: true, input: false });
            let [gradient, _] = batch.gradients(&weighed, weights);
            let mut read = self.card.read_all(&[weighed.values, gradient.expect("the rows are learned")]);
            Descent { loss: Descent::loss_of(&read[0], weights), gradient: read.swap_remove(1) }
        };
        let at_once = batch.longest_run();
        Descent::sum(weighted.rows.chunks(at_once).zip(weighted.weights.chunks(at_once)).map(part).collect())
    }
}
