//! Markov chains for any system: burn-in, the check of equilibrium, and spacing.

mod chains;
mod diagnostics;
mod pilot;
mod sampler;

pub use chains::{Algorithm, Chains, random_angles};
pub use diagnostics::Diagnostics;
pub use sampler::{Request, Shard};
