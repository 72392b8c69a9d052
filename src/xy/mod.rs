//! The XY model: configurations, Monte Carlo updates and observables.

mod batch;
mod bkt;
mod chains;
mod local;
mod measure;
mod sampler;
mod tally;
mod wolff;

pub use batch::Batch;
pub use bkt::{Helicity, HelicityCurve, fit_transition};
pub use chains::{Algorithm, Chains};
pub use measure::Meter;
pub use sampler::{Diagnostics, Request, Shard};
pub use tally::{Observables, Tally};

use crate::stage::figures::Column;

/// The smallest and largest side of a lattice.
pub const SIZES: std::ops::RangeInclusive<usize> = 3..=256;

/// The next row or column on the torus.
#[inline(always)]
fn after(index: usize, size: usize) -> usize {
    if index + 1 == size { 0 } else { index + 1 }
}

/// The previous row or column on the torus.
#[inline(always)]
fn before(index: usize, size: usize) -> usize {
    if index == 0 { size - 1 } else { index - 1 }
}

/// An observable's column, with the label that figures give it.
pub fn column(name: &str) -> Column {
    let label = match name {
        "energy" => "energy per site e",
        "magnetization" => "magnetisation m",
        "helicity" => "helicity modulus",
        "binder" => "Binder cumulant",
        "kappa" => "correlation between samples κ",
        other => &other.replace('_', " "),
    };
    Column::new(name, label)
}
