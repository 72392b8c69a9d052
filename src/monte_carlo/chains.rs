//! Sixteen independent Markov chains at one temperature, and what one sweep of them is.

use std::f32::consts::PI;

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::random::Stream;
use crate::simd::LaneSeeds;
use crate::system::System;
use crate::systems::batch::Batch;
use crate::systems::updates::{Cluster, Dice, Tuning};

/// How the chains move.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    #[default]
    Auto,
    Metropolis,
    Wolff,
}

impl Algorithm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Metropolis => "metropolis",
            Self::Wolff => "wolff",
        }
    }

    /// The name of what it comes down to.
    pub fn resolved_name(self, tuning: Tuning) -> &'static str {
        match self {
            Self::Auto if tuning.clusters > 0 => "metropolis and wolff",
            Self::Auto => Self::Metropolis.name(),
            chosen => chosen.name(),
        }
    }
}

/// The angles of spins at infinite temperature. For discrete spins, each stands for its nearest state.
pub fn random_angles(count: usize, rng: &mut Stream) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-PI..PI)).collect()
}

/// The configurations of the chains, with the generators that move them.
#[derive(Serialize, Deserialize)]
pub struct Chains {
    pub batch: Batch,
    pub dice: Dice,
    temperature: f64,
    /// Whether a sweep ends with the system's local updates.
    is_local: bool,
    /// The clusters that it begins with.
    clusters: usize,
    /// The last sweep's local acceptance or, with clusters alone, their mean share of the lattice.
    moved: f64,
    #[serde(skip)]
    room: Option<Cluster>,
}

impl Chains {
    pub fn new(system: &System, batch: Batch, temperature: f64, algorithm: Algorithm, mut stream: Stream) -> Self {
        let dice = Dice { lanes: LaneSeeds::draw(&mut stream), stream };
        let mut chains = Self { batch, dice, temperature, is_local: false, clusters: 0, moved: 0.0, room: None };
        chains.switch_to(system, algorithm);
        chains
    }

    pub(super) fn switch_to(&mut self, system: &System, algorithm: Algorithm) {
        let tuning = system.physics().tuning(self.batch.size, self.temperature);
        (self.is_local, self.clusters) = match algorithm {
            Algorithm::Auto => (true, tuning.clusters),
            Algorithm::Metropolis => (true, 0),
            Algorithm::Wolff => (false, 1),
        };
    }

    pub fn sweep(&mut self, system: &System) {
        let (physics, temperature) = (system.physics(), self.temperature as f32);
        self.moved = 0.0;
        for _ in 0..self.clusters {
            let room = self.room.get_or_insert_with(|| Cluster::new(self.batch.size));
            self.moved +=
                physics.reflect_cluster(&mut self.batch, room, temperature, &mut self.dice) / self.clusters as f64;
        }
        if self.is_local {
            self.moved = physics.local_sweep(&mut self.batch, temperature, &mut self.dice);
        }
    }

    /// With clusters alone, sets their number so that a sweep reflects each spin about once.
    ///
    /// Only for burn-in: a count that depends on the state would bias the measurements.
    pub(super) fn adapt(&mut self) {
        if !self.is_local {
            self.clusters = (self.moved.recip().ceil() as usize).clamp(1, 2 * self.clusters);
        }
    }

    pub(super) fn moved(&self) -> f64 {
        self.moved
    }
}
