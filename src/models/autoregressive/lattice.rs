//! One configuration with its temperature, in the form that the conditionals read.

use rand::RngExt;

use super::bond::{Bond, Spin};
use crate::random::Stream;
use crate::simd;
use crate::systems::batch::{after, before};

#[derive(Clone)]
pub struct Lattice {
    pub size: usize,
    pub temperature: f32,
    /// Row by row, and then one zero vector, at which every neighbour points that is not known.
    pub spins: Vec<Spin>,
}

/// The four sites beside one.
pub fn adjacent(site: usize, size: usize) -> [usize; 4] {
    let (row, column) = (site / size, site % size);
    let [up, down] = [before(row, size), after(row, size)].map(|row| row * size + column);
    [up, row * size + before(column, size), row * size + after(column, size), down]
}

impl Lattice {
    /// With no spin drawn yet.
    pub fn empty(size: usize, temperature: f32) -> Self {
        Self { size, temperature, spins: vec![[0.0; 2]; size * size + 1] }
    }

    pub fn from_angles(angles: &[f32], temperature: f32) -> Self {
        let mut spins = simd::unit_vectors(angles).as_chunks().0.to_vec();
        spins.push([0.0; 2]);
        Self { size: angles.len().isqrt(), temperature, spins }
    }

    /// Its energy above the ground state.
    pub fn strain(&self, bond: &Bond) -> f64 {
        let (size, mut binding) = (self.size, 0.0);
        for (row, column) in itertools::iproduct!(0..size, 0..size) {
            let spin = self.spins[row * size + column];
            for other in [row * size + after(column, size), after(row, size) * size + column] {
                binding += f64::from(bond.between(spin, self.spins[other]).binding);
            }
        }
        f64::from(bond.depth()) * (2 * size * size) as f64 - binding
    }

    /// −E/T, but for a constant.
    pub fn log_boltzmann(&self, bond: &Bond) -> f64 {
        -self.strain(bond) / f64::from(self.temperature)
    }

    /// The part of [`Self::log_boltzmann`] that the bonds of `site` would give if it held `spin`.
    pub fn local_log_boltzmann(&self, bond: &Bond, site: usize, spin: Spin) -> f32 {
        let bindings = adjacent(site, self.size).map(|other| bond.between(spin, self.spins[other]).binding);
        bindings.iter().sum::<f32>() / self.temperature
    }

    /// The derivative of [`Self::log_boltzmann`] by the angle at `site`.
    pub fn slope(&self, bond: &Bond, site: usize) -> f32 {
        let torques = adjacent(site, self.size).map(|other| bond.between(self.spins[site], self.spins[other]).torque);
        torques.iter().sum::<f32>() / self.temperature
    }
}

/// The configuration shifted, mirrored and transposed at random, none of which changes its energy.
pub fn random_symmetry(angles: &[f32], rng: &mut Stream) -> Vec<f32> {
    let size = angles.len().isqrt();
    let mut strides = [size, 1];
    strides.rotate_left(rng.random_range(0..2));
    let [rows, columns] = strides.map(|stride| {
        let (start, step) = (rng.random_range(0..size), if rng.random() { 1 } else { size - 1 });
        (0..size).map(|index| (start + index * step) % size * stride).collect::<Vec<_>>()
    });
    itertools::iproduct!(&rows, &columns).map(|(row, column)| angles[row + column]).collect()
}
