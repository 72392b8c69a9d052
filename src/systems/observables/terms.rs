//! What is measured on a single configuration.

use crate::simd::PerLane;

/// The places of the terms that every system has.
pub const ENERGY: usize = 0;
pub const MAGNETIZATION: usize = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The energy per site.
    Energy,
    /// An order parameter, which is 1 when all spins agree. Like the energy, it is watched for correlations.
    Order,
    /// A density of defects.
    Defects,
    /// It only serves to compute an observable.
    Ingredient,
}

/// A number that each configuration has.
#[derive(Clone)]
pub struct Term {
    pub name: String,
    pub role: Role,
}

impl Term {
    pub fn new(name: &str, role: Role) -> Self {
        Self { name: name.to_owned(), role }
    }

    /// The terms that every system has.
    pub fn common() -> Vec<Self> {
        vec![Self::new("energy", Role::Energy), Self::new("magnetization", Role::Order)]
    }
}

/// The value of each term of a system, for each configuration of a batch.
pub struct Measured(pub Vec<PerLane>);

impl Measured {
    pub fn new(energy: PerLane, magnetization: PerLane, own: impl IntoIterator<Item = PerLane>) -> Self {
        Self([energy, magnetization].into_iter().chain(own).collect())
    }
}
