//! From the network's outputs to a conditional's Fourier series, and the derivatives back. A unit takes one row.
//!
//! A series is the two coefficients of each harmonic in turn.

use burn::cubecl::{self, prelude::*};

use super::sites::{Conditional, Lattices, Pairs, Planar, Rows};
use crate::models::autoregressive::stencil::{CONTEXT, OUTPUT_SCALE, STIFFNESS};

/// A term's entry holds its output, its harmonic, and where its neighbours start in [`Terms::neighbours`].
pub const TERM_WORDS: usize = 3;

/// The stencil's terms, with what the network made of some rows.
#[derive(CubeLaunch, CubeType)]
pub struct Terms {
    pub count: usize,
    pub entries: Array<u32>,
    pub factors: Array<f32>,
    /// Those whose product is a term's pattern: as many as its harmonic, some of them repeated.
    pub neighbours: Array<u32>,
    /// Zero for exact conditionals, which need no network.
    pub output_count: usize,
    pub outputs: Array<f32>,
    #[cube(comptime)]
    pub harmonics: usize,
}

#[cube]
impl Terms {
    fn output(&self, term: usize) -> usize {
        self.entries[term * TERM_WORDS] as usize
    }

    fn harmonic(&self, term: usize) -> usize {
        self.entries[term * TERM_WORDS + 1] as usize
    }

    fn neighbour(&self, term: usize, index: usize) -> usize {
        self.neighbours[self.entries[term * TERM_WORDS + 2] as usize + index] as usize
    }

    /// Its pattern times its factor.
    fn pattern(&self, lattices: &Lattices, conditional: Conditional, term: usize) -> Planar {
        let mut x = self.factors[term];
        let mut y = 0.0f32;
        for index in 0..self.harmonic(term) {
            let spin = lattices.neighbour(conditional, self.neighbour(term, index));
            let turned = x * spin.x - y * spin.y;
            y = x * spin.y + y * spin.x;
            x = turned;
        }
        Planar { x, y }
    }

    fn coupling(&self, lattices: &Lattices, conditional: Conditional, row: usize, term: usize) -> f32 {
        let (first, output) = (row * self.output_count, self.output(term));
        let mut coupling = 1.0f32;
        if self.output_count != 0 {
            coupling = OUTPUT_SCALE * self.outputs[first + output];
            if output <= STIFFNESS + lattices.neighbours {
                let stiffness = 1.0 + OUTPUT_SCALE * self.outputs[first + STIFFNESS];
                coupling += stiffness * lattices.spin_wave_coupling(conditional, output - STIFFNESS - 1);
            }
        }
        coupling * lattices.coldness(conditional)
    }

    pub fn series(&self, lattices: &Lattices, conditional: Conditional, row: usize) -> Array<f32> {
        let mut series = Array::<f32>::new(comptime![2 * self.harmonics]);
        for index in 0..comptime![2 * self.harmonics] {
            series[index] = 0.0;
        }
        for term in 0..self.count {
            let (pattern, first) = (self.pattern(lattices, conditional, term), 2 * (self.harmonic(term) - 1));
            let coupling = self.coupling(lattices, conditional, row, term);
            series[first] += coupling * pattern.x;
            series[first + 1] += coupling * pattern.y;
        }
        series
    }

    /// The gradient of a row's log density by the coefficients that a term adds to.
    fn of_coefficient(&self, of_series: &Array<f32>, row: usize, term: usize) -> Planar {
        let first = 2 * (row * self.harmonics + self.harmonic(term) - 1);
        Planar { x: of_series[first], y: of_series[first + 1] }
    }
}

/// The gradient of Σ weight × log density by the network's outputs.
#[cube(launch)]
pub fn output_gradient(
    rows: &Rows,
    lattices: &Lattices,
    terms: &Terms,
    of_series: &Array<f32>,
    weights: &Array<f32>,
    of_outputs: &mut Array<f32>,
) {
    let (row, first) = (ABSOLUTE_POS, ABSOLUTE_POS * terms.output_count);
    if row < rows.count {
        let conditional = rows.get(row);
        let scale = weights[row] * lattices.coldness(conditional) * OUTPUT_SCALE;
        for output in 0..terms.output_count {
            of_outputs[first + output] = 0.0;
        }
        let mut of_stiffness = 0.0f32;
        for term in 0..terms.count {
            let (pattern, of_coefficient) =
                (terms.pattern(lattices, conditional, term), terms.of_coefficient(of_series, row, term));
            let (output, slope) =
                (terms.output(term), scale * (pattern.x * of_coefficient.x + pattern.y * of_coefficient.y));
            of_outputs[first + output] += slope;
            if output <= STIFFNESS + lattices.neighbours {
                of_stiffness += slope * lattices.spin_wave_coupling(conditional, output - STIFFNESS - 1);
            }
        }
        of_outputs[first + STIFFNESS] = of_stiffness;
    }
}

/// The derivative of each row's log density by each neighbour's angle. Only learned rows read `of_inputs`.
#[cube(launch)]
pub fn neighbour_slopes(
    rows: &Rows,
    lattices: &Lattices,
    terms: &Terms,
    pairs: &Pairs,
    of_series: &Array<f32>,
    of_inputs: &Array<f32>,
    slopes: &mut Array<f32>,
) {
    let (row, first) = (ABSOLUTE_POS, ABSOLUTE_POS * lattices.neighbours);
    if row < rows.count {
        let conditional = rows.get(row);
        for neighbour in 0..lattices.neighbours {
            slopes[first + neighbour] = 0.0;
        }
        for term in 0..terms.count {
            let (pattern, of_coefficient) =
                (terms.pattern(lattices, conditional, term), terms.of_coefficient(of_series, row, term));
            let coupling = terms.coupling(lattices, conditional, row, term);
            let torque = coupling * (pattern.x * of_coefficient.y - pattern.y * of_coefficient.x);
            for index in 0..terms.harmonic(term) {
                slopes[first + terms.neighbour(term, index)] += torque;
            }
        }
        if terms.output_count != 0 {
            for pair in 0..pairs.count {
                let (_energy, torque) = pairs.energy_and_torque(lattices, conditional, pair);
                let slope = torque * of_inputs[row * (pairs.count + CONTEXT) + pair];
                let (one, other) = (pairs.neighbours[2 * pair] as usize, pairs.neighbours[2 * pair + 1] as usize);
                slopes[first + one] += slope;
                slopes[first + other] -= slope;
            }
        }
    }
}
