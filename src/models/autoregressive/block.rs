//! The conditionals of sixteen sites, one in each lane: from their neighbours to the network, and from its outputs to
//! their laws. Each step has its derivative beside it.

use fearless_simd::prelude::*;

use super::bond::Spin;
use super::lattice::Lattice;
use super::order::Order;
use super::stencil::{NEAREST, OUTPUT_SCALE, STIFFNESS, Stencil, Term};
use crate::simd::{self, LANES, Lanes, splat};
use crate::systems::batch::{Stored, Vector};

/// One conditional to evaluate.
#[derive(Clone, Copy)]
pub struct Row {
    pub lattice: usize,
    pub turn: usize,
    /// A spin to see in place of the lattice's own.
    pub change: Option<Change>,
}

#[derive(Clone, Copy)]
pub struct Change {
    pub site: usize,
    pub spin: Spin,
}

impl Row {
    pub fn new(lattice: usize, turn: usize) -> Self {
        Self { lattice, turn, change: None }
    }
}

pub struct Block<'a> {
    stencil: &'a Stencil,
    /// Whether its sites are learned ones, or all exact.
    is_learned: bool,
    /// A [`Vector`] for each of the stencil's patterns.
    patterns: Vec<Lanes>,
    /// The spins of the sites themselves.
    pub spin: [Lanes; 2],
    /// The bond's depth over T.
    coldness: Lanes,
    /// One for each neighbour, and then zeros.
    spin_wave_couplings: Vec<Lanes>,
    /// One for each output: first as the network gives it, then as the log density has it.
    couplings: Vec<Lanes>,
    /// A [`Vector`] for each harmonic: the law, and the gradient of the log density by it.
    pub series: Vec<Lanes>,
    pub of_series: Vec<Lanes>,
    /// Room for sixteen rows of neighbours and of their spin-wave couplings.
    fetched: Vec<Lanes>,
    /// Room for the inputs or for a gradient, one vector for each channel.
    channels: Vec<Lanes>,
}

/// Copies a vector for each channel into sixteen rows of `stride` vectors.
#[inline(always)]
fn to_rows<S: Simd>(simd: S, channels: &[Lanes], rows: &mut [Lanes], stride: usize) {
    for (column, channels) in channels.chunks_exact(LANES).enumerate() {
        simd::transpose(simd, channels, 1, &mut rows[column..], stride);
    }
}

/// The reverse of [`to_rows`].
#[inline(always)]
fn from_rows<S: Simd>(simd: S, rows: &[Lanes], stride: usize, channels: &mut [Lanes]) {
    for (column, channels) in channels.chunks_exact_mut(LANES).enumerate() {
        simd::transpose(simd, &rows[column..], stride, channels, 1);
    }
}

impl<'a> Block<'a> {
    pub fn new(stencil: &'a Stencil) -> Self {
        Self {
            stencil,
            is_learned: true,
            patterns: Lanes::zeros(2 * stencil.patterns()),
            spin: Default::default(),
            coldness: Lanes::default(),
            spin_wave_couplings: Lanes::zeros(stencil.offsets.len().next_multiple_of(LANES)),
            fetched: Lanes::zeros(3 * stencil.offsets.len().next_multiple_of(LANES)),
            couplings: Lanes::zeros(stencil.outputs),
            series: Vec::new(),
            of_series: Vec::new(),
            channels: Lanes::zeros(stencil.pair_inputs.max(stencil.outputs)),
        }
    }

    fn neighbours(&self) -> usize {
        if self.is_learned { self.stencil.offsets.len() } else { NEAREST }
    }

    fn terms(&self) -> &'a [Term] {
        if self.is_learned { &self.stencil.terms } else { &self.stencil.terms[..self.stencil.exact_terms] }
    }

    /// Fetches the spins round up to sixteen rows, all learned or all exact. Spare lanes keep what they held.
    #[inline(always)]
    pub fn gather<S: Simd>(&mut self, simd: S, order: &Order, lattices: &[Lattice], rows: &[Row], depth: f32) {
        let stencil = self.stencil;
        self.is_learned = rows[0].turn < order.learned;
        // Each lane's numbers are first written side by side, as a row, which takes far fewer stores.
        let (spin_vectors, coupling_vectors) =
            ((2 * self.neighbours()).div_ceil(LANES), self.spin_wave_couplings.len() / LANES);
        let stride = spin_vectors + coupling_vectors;
        for ((lane, row), fetched) in (0..LANES).zip(rows).zip(self.fetched.chunks_exact_mut(stride)) {
            let (turn, lattice) = (&order.turns[row.turn], &lattices[row.lattice]);
            let (spins, couplings) = fetched.split_at_mut(spin_vectors);
            let (spins, mut own) = (Lanes::flat_mut(spins).as_chunks_mut().0, lattice.spins[turn.site]);
            for (spin, &site) in spins.iter_mut().zip(&turn.seen) {
                *spin = lattice.spins[site as usize];
            }
            if let Some(change) = row.change {
                for (spin, _) in spins.iter_mut().zip(&turn.seen).filter(|&(_, &site)| site as usize == change.site) {
                    *spin = change.spin;
                }
                own = if turn.site == change.site { change.spin } else { own };
            }
            [self.spin[0].0[lane], self.spin[1].0[lane]] = own;
            self.coldness.0[lane] = depth / lattice.temperature;
            if let Some(context) = turn.context {
                couplings.copy_from_slice(&order.contexts[context].couplings);
            }
        }
        from_rows(simd, &self.fetched, stride, &mut self.channels[..spin_vectors * LANES]);
        if self.is_learned {
            from_rows(simd, &self.fetched[spin_vectors..], stride, &mut self.spin_wave_couplings);
        }
        for part in simd::parts(simd) {
            for neighbour in 0..self.neighbours() {
                let spin = Vector::load(part, &self.channels, neighbour);
                let mut power = spin;
                spin.store(part, &mut self.patterns, stencil.power(neighbour, 1));
                for harmonic in 2..=stencil.powers {
                    power = power.times(spin);
                    power.store(part, &mut self.patterns, stencil.power(neighbour, harmonic));
                }
            }
            if self.is_learned {
                for (&[one, other], pattern) in stencil.products.iter().zip(stencil.offsets.len() * stencil.powers..) {
                    let product =
                        Vector::load(part, &self.patterns, one).times(Vector::load(part, &self.patterns, other));
                    product.store(part, &mut self.patterns, pattern);
                }
            }
        }
    }

    /// Writes the pairs' energies into the start of sixteen rows of the network's inputs.
    #[inline(always)]
    pub fn describe<S: Simd>(&mut self, simd: S, inputs: &mut [Lanes]) {
        let (stencil, energies) = (self.stencil, &mut self.channels[..self.stencil.pair_inputs]);
        energies.fill(Lanes::default());
        for part in simd::parts(simd) {
            for term in &stencil.pair_terms {
                let one = Vector::load(part, &self.patterns, stencil.power(term.neighbours[0], term.harmonic));
                let other = Vector::load(part, &self.patterns, stencil.power(term.neighbours[1], term.harmonic));
                let energy = &mut energies[term.input];
                part.store(one.dot(other).mul_add(term.factor, part.load(energy)), energy);
            }
        }
        to_rows(simd, energies, inputs, stencil.inputs() / LANES);
    }

    /// Takes the couplings of learned sites from sixteen rows of the network's outputs.
    #[inline(always)]
    pub fn couple<S: Simd>(&mut self, simd: S, outputs: &[Lanes]) {
        from_rows(simd, outputs, self.stencil.outputs / LANES, &mut self.couplings);
        let coldness = self.coldness.load(simd);
        let stiffness = self.couplings[STIFFNESS].load(simd).mul_add(OUTPUT_SCALE, 1.0) * coldness;
        for coupling in &mut self.couplings {
            *coupling = (coupling.load(simd) * (coldness * OUTPUT_SCALE)).into();
        }
        for (coupling, harmonic) in self.couplings[STIFFNESS + 1..].iter_mut().zip(&self.spin_wave_couplings) {
            coupling.add(harmonic.load(simd) * stiffness);
        }
    }

    /// Adds the terms up to the series.
    #[inline(always)]
    pub fn sum_series<S: Simd>(&mut self, simd: S) {
        if !self.is_learned {
            self.couplings[STIFFNESS + 1..][..NEAREST].fill(self.coldness);
        }
        let harmonics = if self.is_learned { self.stencil.harmonics } else { self.stencil.powers };
        self.series.clear();
        self.series.resize(2 * harmonics, Lanes::default());
        self.of_series.resize(2 * harmonics, Lanes::default());
        for part in simd::parts(simd) {
            for terms in self.terms().chunk_by(|one, other| one.harmonic == other.harmonic) {
                let mut sum = Vector::load(part, &self.series, terms[0].harmonic - 1);
                for term in terms {
                    let coupling = part.load(&self.couplings[term.output]) * term.factor;
                    sum = sum.plus(Vector::load(part, &self.patterns, term.pattern).scaled(coupling));
                }
                sum.store(part, &mut self.series, terms[0].harmonic - 1);
            }
        }
    }

    /// Writes into sixteen rows the gradient of `weights` × log density by the network's outputs.
    #[inline(always)]
    pub fn output_gradient<S: Simd>(&mut self, simd: S, weights: Lanes, upstream: &mut [Lanes]) {
        let gradient = &mut self.channels[..self.stencil.outputs];
        gradient.fill(Lanes::default());
        for part in simd::parts(simd) {
            let scale = part.load(&weights) * part.load(&self.coldness) * OUTPUT_SCALE;
            for term in &self.stencil.terms {
                let of_coefficient = Vector::load(part, &self.of_series, term.harmonic - 1);
                let overlap = Vector::load(part, &self.patterns, term.pattern).dot(of_coefficient);
                let total = &mut gradient[term.output];
                part.store(overlap.mul_add(scale * term.factor, part.load(total)), total);
            }
            let mut of_stiffness = splat(simd, 0.0);
            for (of_coupling, harmonic) in gradient[STIFFNESS + 1..].iter().zip(&self.spin_wave_couplings) {
                of_stiffness = part.load(of_coupling).mul_add(part.load(harmonic), of_stiffness);
            }
            part.store(of_stiffness, &mut gradient[STIFFNESS]);
        }
        to_rows(simd, gradient, upstream, self.stencil.outputs / LANES);
    }

    /// The derivative of the log density by each neighbour's angle. Learned sites need its gradient by the network's
    /// inputs, as sixteen rows.
    #[inline(always)]
    pub fn neighbour_slopes<S: Simd>(&mut self, simd: S, of_inputs: &[Lanes], slopes: &mut Vec<Lanes>) {
        let stencil = self.stencil;
        slopes.clear();
        slopes.resize(self.neighbours(), Lanes::default());
        if self.is_learned {
            from_rows(simd, of_inputs, stencil.inputs() / LANES, &mut self.channels[..stencil.pair_inputs]);
        }
        for part in simd::parts(simd) {
            for term in self.terms() {
                let of_coefficient = Vector::load(part, &self.of_series, term.harmonic - 1);
                let coupling = part.load(&self.couplings[term.output]) * term.factor;
                let torque = Vector::load(part, &self.patterns, term.pattern).cross(of_coefficient) * coupling;
                for &(neighbour, multiple) in &term.neighbours {
                    part.store(torque.mul_add(multiple, part.load(&slopes[neighbour])), &mut slopes[neighbour]);
                }
            }
            for term in stencil.pair_terms.iter().take_while(|_| self.is_learned) {
                let [first, second] = term.neighbours;
                let one = Vector::load(part, &self.patterns, stencil.power(first, term.harmonic));
                let other = Vector::load(part, &self.patterns, stencil.power(second, term.harmonic));
                let torque =
                    one.cross(other) * part.load(&self.channels[term.input]) * (term.factor * term.harmonic as f32);
                part.store(part.load(&slopes[first]) + torque, &mut slopes[first]);
                part.store(part.load(&slopes[second]) - torque, &mut slopes[second]);
            }
        }
    }
}
