//! Histograms, distances, error estimates, autocorrelation and significance.

mod autocorrelation;
mod difference;
mod distribution;
mod estimate;
mod histogram;
mod worth;

pub use autocorrelation::{LagOne, autocorrelation, integrated_time};
pub use difference::{Difference, Repeats};
pub use distribution::Distribution;
pub use estimate::{BLOCKS, Estimate, Moments, block_of, relative_weights};
pub use histogram::{Bins, Histogram, Score};
pub use worth::{Doubt, Repetition, Worth};
