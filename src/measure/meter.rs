//! Measuring batches of one system.

use crate::simd::PerLane;
use crate::system::System;
use crate::systems::batch::Batch;
use crate::systems::observables::{Measured, Role, Term};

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
