//! From configurations of any system to its observables, with their errors.

mod alignment;
mod averages;
mod meter;
mod pseudo_likelihood;
mod sums;
mod tally;

pub use averages::{Averages, Named};
pub use meter::{ENERGY, MAGNETIZATION, Measured, Meter, Role, Term};
pub use pseudo_likelihood::Surroundings;
pub use sums::{SpinSums, energy};
pub use tally::{Counted, Observables, Tally};
