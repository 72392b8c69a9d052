//! Learning from the energy alone: the sizes take turns, and each step is on some of the model's own samples.

use std::collections::HashMap;

use rand::RngExt;

use super::density::Density;
use super::law::Grid;
use super::order::Order;
use super::pool::{Groups, Pool};
use super::residuals::Residuals;
use super::{Conditionals, Memory};
use crate::models::backend::ModelBackend;
use crate::models::learner::Learner;
use crate::models::training::{Losses, Step, losses};
use crate::models::{Course, Domain, Schedule};
use crate::random::Stream;
use crate::system::SIZES;

/// `batch` counts lattices of this side. At another, a step takes as many sites.
const USUAL_SIZE: usize = 16;
const LARGEST_GROUP: usize = 4;
/// Every so many steps, one is at a random size, so that the model meets the seams that odd rows leave on lattices
/// which it was not asked to train at.
const OTHER_SIZE_PERIOD: usize = 5;

/// Small lattices need fewer steps, and very large ones can afford fewer: XY takes about ten core-minutes at most.
pub fn default_schedule(domain: &Domain) -> Schedule {
    const BATCH: usize = 16;
    let mean_sites = sites_in_step(domain, BATCH);
    let steps = (1000 * domain.largest_size()).min(32_000).min(64_000 * BATCH * USUAL_SIZE.pow(2) / mean_sites);
    // A step of discrete spins costs twice as much, and they are learned sooner.
    Schedule {
        steps: if domain.system.states().is_some() { steps / 2 } else { steps },
        batch: BATCH,
        learning_rate: 2e-3,
    }
}

/// On average over the sizes. Tiny lattices count for more than they have.
pub fn sites_in_step(domain: &Domain, batch: usize) -> usize {
    let sites = |&size: &usize| (groups_of_step(batch, size).lattices() * size.pow(2)).max(batch * USUAL_SIZE.pow(2));
    domain.sizes.iter().map(sites).sum::<usize>() / domain.sizes.len()
}

fn groups_of_step(batch: usize, size: usize) -> Groups {
    // Tiny lattices cost more than their sites, and need no more to learn from.
    let lattices = (batch * USUAL_SIZE.pow(2) / size.pow(2)).min(4 * batch).max(2);
    let group = lattices.min(LARGEST_GROUP);
    Groups { count: lattices / group, members: group }
}

/// What is worked out once for a size.
struct Prepared {
    order: Order,
    /// For discrete spins, [`Order::turns_involving`].
    involving: Option<Vec<Vec<usize>>>,
}

struct EnergyTraining<B: ModelBackend> {
    model: Conditionals,
    tables: B::Tables,
    domain: Domain,
    batch: usize,
    grid: Grid,
    prepared: HashMap<usize, Prepared>,
}

impl<B: ModelBackend> EnergyTraining<B> {
    /// The pool of this step: one for each size that was asked for, and a last one for the random size.
    fn pool_of(&self, step: usize) -> usize {
        let asked = self.domain.sizes.len();
        if (step + 1).is_multiple_of(OTHER_SIZE_PERIOD) { asked } else { (step - step / OTHER_SIZE_PERIOD) % asked }
    }

    fn size_for(&self, pool: usize, rng: &mut Stream) -> usize {
        let largest = self.domain.largest_size().min(2 * USUAL_SIZE);
        self.domain.sizes.get(pool).copied().unwrap_or_else(|| rng.random_range(*SIZES.start()..=largest))
    }

    fn step(&mut self, learner: &mut Learner<B>, memory: &mut Memory, rng: &mut Stream) -> Losses<B> {
        let evaluator = B::evaluator(&self.model, learner.weights(), &self.tables);
        memory.pools.resize_with(self.domain.sizes.len() + 1, Pool::default);
        let chosen = self.pool_of(memory.optimiser.steps_taken());
        let is_spent = memory.pools[chosen].is_spent();
        let size = if is_spent { self.size_for(chosen, rng) } else { memory.pools[chosen].size };
        let Prepared { order, involving } = self.prepared.entry(size).or_insert_with(|| {
            let order = Order::new(size, &self.model.stencil.offsets);
            Prepared { involving: self.model.bond.states.map(|_| order.turns_involving()), order }
        });
        let density = Density { model: &self.model, order, evaluator: &*evaluator, grid: &self.grid };
        let (pool, taken) = (&mut memory.pools[chosen], groups_of_step(self.batch, size));
        if is_spent {
            *pool = Pool::draw(&density, &self.domain, taken, rng);
        }
        let lattices = pool.next(taken, rng);
        let residuals = match involving {
            Some(involving) => Residuals::of_discrete_spins(&density, involving, lattices, taken.members, rng),
            None => Residuals::of_continuous_spins(&density, &lattices, taken.members),
        };
        memory.descend(learner, &self.model, &density.descent(&residuals.lattices, &residuals.weighted).gradient);

        let local_name = if involving.is_some() { "jump" } else { "slope" };
        let mut terms = vec![("spread".to_owned(), residuals.spread), (local_name.to_owned(), residuals.local)];
        terms.extend(
            self.domain
                .sizes
                .iter()
                .zip(&memory.pools)
                .map(|(size, pool)| (format!("{}{size}", Course::OWN_ESS), pool.ess)),
        );
        losses(terms, &learner.device())
    }
}

pub fn step<'a, B: ModelBackend>(model: Conditionals, domain: Domain, batch: usize) -> Step<'a, B, Memory> {
    let grid = Grid::new(&model.bond, model.stencil.harmonics, domain.temperature_at(0.0) as f32);
    let mut training =
        EnergyTraining { model, tables: Default::default(), domain, batch, grid, prepared: HashMap::new() };
    Box::new(move |learner, memory, rng| training.step(learner, memory, rng))
}
