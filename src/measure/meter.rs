//! What is measured on a single configuration.

use crate::simd::PerLane;
use crate::system::System;
use crate::systems::batch::Batch;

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

/// Measures batches of one system.
pub struct Meter<'a> {
    pub system: &'a System,
    pub terms: Vec<Term>,
}

impl<'a> Meter<'a> {
    pub fn new(system: &'a System) -> Self {
        Self { system, terms: system.physics().terms() }
    }

    pub fn measure(&self, batch: &Batch) -> Measured {
        self.system.physics().measure(batch)
    }

    /// The terms that mean something by themselves, each with its place.
    pub fn shown(&self) -> impl Iterator<Item = (usize, &str)> {
        let shown = self.terms.iter().enumerate().filter(|(_, term)| term.role != Role::Ingredient);
        shown.map(|(place, term)| (place, term.name.as_str()))
    }

    /// How far the energy and each order parameter are from their values in the ground state. A frozen lattice
    /// gives exact zeros, so rounding cannot pass for a correlation.
    pub fn disorder(&self, measured: &Measured) -> Vec<PerLane> {
        let ground = self.system.physics().ground_energy();
        let distance = |(term, values): (&Term, &PerLane)| match term.role {
            Role::Energy => Some(values.map(|energy| energy - ground)),
            Role::Order => Some(values.map(|order| 1.0 - order)),
            Role::Defects | Role::Ingredient => None,
        };
        self.terms.iter().zip(&measured.0).filter_map(distance).collect()
    }
}
