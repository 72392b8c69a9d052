//! Histograms, their distances, error estimates and autocorrelation.

mod autocorrelation;
mod estimate;
mod histogram;

pub use autocorrelation::{LagOne, autocorrelation, integrated_time};
pub use estimate::{BLOCKS, Estimate, block_of, effective_count, jackknife, relative_weights};
pub use histogram::Bins;
