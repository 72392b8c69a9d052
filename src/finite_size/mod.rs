//! Transitions, from the way that observables change with the size of the lattice.

pub mod bkt;
pub mod crossing;
mod curve;

pub use curve::{Curve, Point};
