//! Markov chains for any system: updates in vector lanes, burn-in, the check of equilibrium, and spacing.

mod chains;
mod clusters;
mod diagnostics;
mod local;
mod pilot;
mod sampler;
mod tuning;

pub use chains::{Algorithm, Chains, Dice, random_angles};
pub use clusters::Cluster;
pub use diagnostics::Diagnostics;
pub use local::{offer_moves, update_sites};
pub use sampler::{Request, Shard};
pub use tuning::{Start, Tuning, costly_over_relaxations, over_relaxations};
