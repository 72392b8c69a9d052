//! What a conditional sees on the card, and the network's inputs from that.

use burn::cubecl::{self, prelude::*};

use crate::models::autoregressive::stencil::{CONTEXT, THERMAL};

/// A turn's entry holds its site, its context, and from here on the sites that it sees.
pub const FIRST_SEEN: usize = 2;
/// A listed row holds its lattice, its turn, a site that it sees changed or else `u32::MAX`, and that site's spin.
pub const LISTED_WORDS: usize = 5;
/// A lattice's entry holds the bond's depth over T, and then the network's inputs that tell T.
pub const CLIMATE_WORDS: usize = 1 + THERMAL;

/// A vector in the plane, or a complex number.
#[derive(CubeType, Clone, Copy)]
pub struct Planar {
    pub x: f32,
    pub y: f32,
}

/// A [`super::super::block::Row`].
#[derive(CubeType, Clone, Copy)]
pub struct Conditional {
    pub lattice: usize,
    pub turn: usize,
    changed_site: u32,
    changed_spin: Planar,
}

/// Which conditionals a launch is about: those that are listed, or else one wave of turns in every lattice.
#[derive(CubeLaunch, CubeType)]
pub struct Rows {
    pub count: usize,
    pub listed: Array<u32>,
    pub wave_start: usize,
    /// Zero if they are listed.
    pub wave_length: usize,
}

#[cube]
impl Rows {
    pub fn get(&self, row: usize) -> Conditional {
        let wave_length = usize::max(self.wave_length, 1);
        let mut lattice = row / wave_length;
        let mut turn = self.wave_start + row % wave_length;
        let mut changed_site = u32::MAX.runtime();
        let mut x = 0.0f32;
        let mut y = 0.0f32;
        if self.wave_length == 0 {
            let first = row * LISTED_WORDS;
            lattice = self.listed[first] as usize;
            turn = self.listed[first + 1] as usize;
            changed_site = self.listed[first + 2];
            x = f32::reinterpret(self.listed[first + 3]);
            y = f32::reinterpret(self.listed[first + 4]);
        }
        Conditional { lattice, turn, changed_site, changed_spin: Planar { x, y } }
    }
}

/// Lattices of one size, with their order.
#[derive(CubeLaunch, CubeType)]
pub struct Lattices {
    /// The sites of one. This number also stands for a neighbour that is not known.
    pub sites: usize,
    /// The two components of each site of each lattice.
    pub spins: Array<f32>,
    pub climates: Array<f32>,
    pub neighbours: usize,
    pub turns: Array<u32>,
    /// For each context: the network's inputs, and then the spin-wave coupling to each neighbour.
    pub contexts: Array<f32>,
}

#[cube]
impl Lattices {
    fn of_turn(&self, conditional: Conditional, word: usize) -> usize {
        self.turns[conditional.turn * (FIRST_SEEN + self.neighbours) + word] as usize
    }

    /// Its place among the sites of all lattices.
    pub fn place(&self, conditional: Conditional) -> usize {
        conditional.lattice * self.sites + self.of_turn(conditional, 0)
    }

    fn spin_at(&self, conditional: Conditional, site: usize) -> Planar {
        let mut x = 0.0f32;
        let mut y = 0.0f32;
        if site as u32 == conditional.changed_site {
            x = conditional.changed_spin.x;
            y = conditional.changed_spin.y;
        } else if site < self.sites {
            x = self.spins[2 * (conditional.lattice * self.sites + site)];
            y = self.spins[2 * (conditional.lattice * self.sites + site) + 1];
        }
        Planar { x, y }
    }

    pub fn own_spin(&self, conditional: Conditional) -> Planar {
        self.spin_at(conditional, self.of_turn(conditional, 0))
    }

    pub fn neighbour(&self, conditional: Conditional, neighbour: usize) -> Planar {
        self.spin_at(conditional, self.of_turn(conditional, FIRST_SEEN + neighbour))
    }

    pub fn coldness(&self, conditional: Conditional) -> f32 {
        self.climates[conditional.lattice * CLIMATE_WORDS]
    }

    fn of_context(&self, conditional: Conditional, word: usize) -> f32 {
        self.contexts[self.of_turn(conditional, 1) * (CONTEXT + self.neighbours) + word]
    }

    pub fn spin_wave_coupling(&self, conditional: Conditional, neighbour: usize) -> f32 {
        self.of_context(conditional, CONTEXT + neighbour)
    }
}

/// The stencil's pair terms.
#[derive(CubeLaunch, CubeType)]
pub struct Pairs {
    pub count: usize,
    /// The two of each pair.
    pub neighbours: Array<u32>,
    pub harmonics: usize,
    /// Each pair's, for each harmonic.
    pub factors: Array<f32>,
}

#[cube]
impl Pairs {
    /// A pair's energy, and the derivative of that by the angle of its first spin.
    pub fn energy_and_torque(&self, lattices: &Lattices, conditional: Conditional, pair: usize) -> (f32, f32) {
        let one = lattices.neighbour(conditional, self.neighbours[2 * pair] as usize);
        let other = lattices.neighbour(conditional, self.neighbours[2 * pair + 1] as usize);
        let (cos, sin) = (one.x * other.x + one.y * other.y, one.x * other.y - one.y * other.x);
        let mut energy = 0.0f32;
        let mut torque = 0.0f32;
        let mut x = 1.0f32;
        let mut y = 0.0f32;
        for harmonic in 0..self.harmonics {
            let turned = x * cos - y * sin;
            y = x * sin + y * cos;
            x = turned;
            let factor = self.factors[pair * self.harmonics + harmonic];
            energy += factor * x;
            torque += factor * f32::cast_from(harmonic + 1) * y;
        }
        (energy, torque)
    }
}

/// A unit for each input of each row.
#[cube(launch)]
pub fn describe_sites(rows: &Rows, lattices: &Lattices, pairs: &Pairs, inputs: &mut Array<f32>) {
    let (row, input) = (ABSOLUTE_POS / (pairs.count + CONTEXT), ABSOLUTE_POS % (pairs.count + CONTEXT));
    if row < rows.count {
        let conditional = rows.get(row);
        if input < pairs.count {
            let (energy, _torque) = pairs.energy_and_torque(lattices, conditional, input);
            inputs[ABSOLUTE_POS] = energy;
        } else if input < pairs.count + THERMAL {
            inputs[ABSOLUTE_POS] = lattices.climates[conditional.lattice * CLIMATE_WORDS + 1 + input - pairs.count];
        } else {
            inputs[ABSOLUTE_POS] = lattices.of_context(conditional, input - pairs.count);
        }
    }
}
