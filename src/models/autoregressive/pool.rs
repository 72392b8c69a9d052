//! The model's own samples, which it learns from when it has no data.

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::density::{Density, WantedSample};
use super::lattice::{Lattice, random_symmetry};
use crate::models::Domain;
use crate::models::noise::Key;
use crate::random::Stream;
use crate::stats::relative_weights;

/// Drawing is efficient only for many lattices at once. It is done in parts of this many, which threads can share,
/// or in larger ones if the device needs them.
const LATTICES_AT_ONCE: usize = 16;
/// A pool of large lattices holds no more sites than this, or than two steps take.
const MOST_SITES: usize = 1 << 16;
/// A sample serves several steps, since each symmetry of the lattice makes a new one of it.
const USES: usize = 4;

/// The lattices that a step takes. The spread of log w is found within each group, whose members share a temperature.
#[derive(Clone, Copy)]
pub struct Groups {
    pub count: usize,
    pub members: usize,
}

impl Groups {
    pub fn lattices(self) -> usize {
        self.count * self.members
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pool {
    pub size: usize,
    /// One for each group.
    temperatures: Vec<f32>,
    angles: Vec<f32>,
    /// How many groups have been handed out.
    served: usize,
    /// The effective share of the samples when they were drawn.
    pub ess: f64,
}

/// ⟨w⟩²/⟨w²⟩ from small groups, each at its own temperature. The square of the mean is taken from products of different
/// samples, since a group's own would flatter the model.
fn ess_of_groups(log_weights: &[f64], group: usize) -> f64 {
    let (mut products, mut squares) = (0.0, 0.0);
    for log_weights in log_weights.chunks(group) {
        let (weights, _) = relative_weights(log_weights);
        let total: f64 = weights.iter().sum();
        let own_squares: f64 = weights.iter().map(|weight| (weight / total).powi(2)).sum();
        products += (1.0 - own_squares) / (group - 1) as f64;
        squares += own_squares;
    }
    products / squares
}

impl Pool {
    pub fn draw(density: &Density, domain: &Domain, taken: Groups, rng: &mut Stream) -> Self {
        let (size, group) = (density.order.size, taken.members);
        let groups = (2 * taken.count).max(LATTICES_AT_ONCE.min(MOST_SITES / size.pow(2)) / group);
        // One from each stratum, in the order of the golden ratio, so that every step spans the interval.
        let start: f64 = rng.random();
        let share = |index: usize| (start + index as f64 * 0.618_033_988_749_895).fract();
        let temperatures: Vec<f32> = (0..groups).map(|index| domain.temperature_at(share(index)) as f32).collect();
        let wanted = |index: usize| WantedSample { temperature: temperatures[index / group], key: Key::draw(rng) };
        let wanted: Vec<WantedSample> = (0..groups * group).map(wanted).collect();
        let (mut angles, mut log_densities) = (Vec::new(), Vec::new());
        let at_once = LATTICES_AT_ONCE.max(density.evaluator.rows_at_once() / size);
        for drawn in wanted.par_chunks(at_once).map(|part| density.draw(part)).collect::<Vec<_>>() {
            angles.extend(drawn.angles);
            log_densities.extend(drawn.log_density);
        }

        let log_weight = |number: usize| {
            let lattice =
                Lattice::from_angles(&angles[number * size * size..][..size * size], temperatures[number / group]);
            lattice.log_boltzmann(&density.model.bond) - log_densities[number]
        };
        let ess = ess_of_groups(&(0..groups * group).map(log_weight).collect::<Vec<_>>(), group);
        Self { size, temperatures, angles, served: 0, ess }
    }

    pub fn is_spent(&self) -> bool {
        self.served >= USES * self.temperatures.len()
    }

    pub fn next(&mut self, taken: Groups, rng: &mut Stream) -> Vec<Lattice> {
        let (sites, mut lattices) = (self.size.pow(2), Vec::new());
        for _ in 0..taken.count {
            let index = self.served % self.temperatures.len();
            for angles in self.angles[index * taken.members * sites..].chunks(sites).take(taken.members) {
                lattices.push(Lattice::from_angles(&random_symmetry(angles, rng), self.temperatures[index]));
            }
            self.served += 1;
        }
        lattices
    }
}
