//! From configurations of any system to its observables, with their errors.

mod alignment;
mod meter;
mod tally;

pub use meter::Meter;
pub use tally::{Counted, Observables, Tally};
