//! Learning from data, by the likelihood of their spins.

use rand::seq::index;

use super::block::Row;
use super::density::{Density, WeightedRows};
use super::lattice::{Lattice, random_symmetry};
use super::law::Grid;
use super::order::Order;
use super::{Conditionals, Memory};
use crate::models::Dataset;
use crate::models::backend::ModelBackend;
use crate::models::training::{Step, losses};

/// A step looks at no more sites of each configuration, so that its cost does not grow with the lattice.
pub const MOST_SITES: usize = 128;
/// Most of the error inside a gap is inherited from the two temperatures that border it.
const EMPHASIS: f64 = 2.0;

pub fn step<'a, B: ModelBackend>(model: Conditionals, data: Dataset, batch: usize) -> Step<'a, B, Memory> {
    let (sites, data) = (data.size.pow(2), data.emphasised(EMPHASIS));
    let order = Order::new(data.size, &model.stencil.offsets);
    let coldest = data.temperatures.iter().copied().fold(f64::INFINITY, f64::min);
    let grid = Grid::new(&model.bond, model.stencil.harmonics, coldest as f32);
    let looked_at = order.learned.min(MOST_SITES);
    let tables = B::Tables::default();
    Box::new(move |learner, memory, rng| {
        let (numbers, temperatures) = data.pick(batch, rng);
        let (mut lattices, mut weighted) = (Vec::new(), WeightedRows::default());
        for (number, temperature) in numbers.into_iter().zip(temperatures) {
            for turn in index::sample(rng, order.learned, looked_at) {
                weighted.add(Row::new(lattices.len(), turn), -1.0 / (batch * looked_at) as f32);
            }
            lattices.push(Lattice::from_angles(
                &random_symmetry(&data.angles[number * sites..][..sites], rng),
                temperature,
            ));
        }
        let evaluator = B::evaluator(&model, learner.weights(), &tables);
        let descent =
            Density { model: &model, order: &order, evaluator: &*evaluator, grid: &grid }.descent(&lattices, &weighted);
        memory.descend(learner, &model, &descent.gradient);
        losses(vec![("surprise".to_owned(), descent.loss)], &learner.device())
    })
}
