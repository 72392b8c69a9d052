//! What a system states its observables with: the terms of one configuration, and averages of them.

pub mod averages;
pub mod pseudo_likelihood;
mod sums;
mod terms;

pub use averages::{Averages, Named};
pub use pseudo_likelihood::Surroundings;
pub use sums::{SpinSums, energy};
pub use terms::{ENERGY, MAGNETIZATION, Measured, Role, Term};
