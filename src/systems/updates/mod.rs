//! What a system builds its updates from: passes over the sites, clusters, and the mix of the two.

mod clusters;
mod local;
mod tuning;

use serde::{Deserialize, Serialize};

use crate::random::Stream;
use crate::simd::LaneSeeds;

pub use clusters::Cluster;
pub use local::{offer_moves, update_sites};
pub use tuning::{Start, Tuning, costly_over_relaxations, over_relaxations};

/// The random numbers of a set of chains.
#[derive(Serialize, Deserialize)]
pub struct Dice {
    /// For what each lane decides by itself.
    pub lanes: LaneSeeds,
    /// For what all lanes share.
    pub stream: Stream,
}
