//! Sixteen independent Markov chains at one temperature, and what one sweep of them is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Batch, local, wolff};
use crate::random::Stream;
use crate::simd::LaneSeeds;

/// How the chains move.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    #[default]
    Auto,
    Metropolis,
    Wolff,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Update {
    Local { over_relaxations: usize },
    Clusters { count: usize },
}

/// The configurations of the chains, with the generators that move them.
#[derive(Serialize, Deserialize)]
pub struct Chains {
    pub batch: Batch,
    temperature: f32,
    update: Update,
    rng: Stream,
    lane_seeds: LaneSeeds,
    /// The last sweep's Metropolis acceptance, or its mean cluster size as a share of the lattice.
    moved: f64,
}

impl Chains {
    pub fn new(batch: Batch, temperature: f64, algorithm: Algorithm, mut rng: Stream) -> Self {
        let update = match algorithm {
            Algorithm::Wolff => Update::Clusters { count: 1 },
            Algorithm::Auto | Algorithm::Metropolis => {
                Update::Local { over_relaxations: over_relaxations(batch.size, temperature) }
            }
        };
        let lane_seeds = LaneSeeds::draw(&mut rng);
        Self { batch, temperature: temperature as f32, update, rng, lane_seeds, moved: 0.0 }
    }

    /// One Metropolis pass with its over-relaxation passes, or a fixed number of clusters.
    pub fn sweep(&mut self) {
        self.moved = match self.update {
            Update::Local { over_relaxations } => {
                local::over_relax(&mut self.batch, over_relaxations);
                local::metropolis(&mut self.batch, self.temperature, &mut self.lane_seeds)
            }
            Update::Clusters { count } => {
                wolff::reflect_clusters(&mut self.batch, self.temperature, count, &mut self.rng)
                    / self.batch.sites.len() as f64
            }
        };
    }

    /// Sets the number of clusters so that a sweep reflects each spin about once.
    ///
    /// Only for burn-in: a count that depends on the state would bias the measurements.
    pub(super) fn adapt(&mut self) {
        if let Update::Clusters { count } = &mut self.update {
            *count = (self.moved.recip().ceil() as usize).clamp(1, 2 * *count);
        }
    }

    pub(super) fn moved(&self) -> f64 {
        self.moved
    }
}

/// Over-relaxation moves spin waves ballistically, so it pays in proportion to the ordered length.
fn over_relaxations(size: usize, temperature: f64) -> usize {
    // A rough correlation length of the disordered phase; it steers speed, never the result.
    let ordered_length = 2.0 * (1.7 / (temperature - 0.89).max(1e-3).sqrt()).exp();
    // Vortices need many passes. Without them, a few keep the longest wave moving until Metropolis has damped it.
    let sites_per_pass = (8.0 + 100.0 * (1.0 - temperature)).clamp(8.0, 32.0);
    (((size as f64).min(ordered_length) / sites_per_pass) as usize).max(2)
}
