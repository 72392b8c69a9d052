//! What the network sees round a site, and what its outputs mean.
//!
//! It sees only bond energies between known spins, and gives the couplings of the new spin to them. So each conditional
//! has every symmetry of the system's spins exactly, and is smooth in them, also round a vortex.

use itertools::{Itertools, iproduct};

use super::bond::Bond;
use crate::simd::LANES;

/// Rows down and columns to the right, on the square lattice of a round.
pub type Offset = (i32, i32);

/// The first offsets are the four at distance one.
pub const NEAREST: usize = 4;
/// The inputs that tell a site's place and temperature, and how many of them tell the temperature.
pub const CONTEXT: usize = 2 * LANES;
pub const THERMAL: usize = 2;
/// The output that scales all the spin-wave couplings.
pub const STIFFNESS: usize = 0;
/// What the network's outputs are multiplied by. Corrections to the spin waves are small, and its layers work at one.
pub const OUTPUT_SCALE: f32 = 0.2;
/// How far a site sees, squared. A longer reach and more pairs gained under a twentieth in the variance of log w.
const REACH: i32 = 13;
const REACH_AHEAD: i32 = 4;
const PAIRS: usize = 6 * LANES;
/// The highest harmonic of the new spin that is coupled to a product of several known ones.
const MOST_FACTORS: usize = 4;

/// The temperature, in units of the bond's depth, as the network sees it. Order falls slowly and then fast, so a convex
/// form interpolates best across a gap in the data. Both inputs are bounded.
pub fn thermal_inputs(temperature: f32) -> [f32; THERMAL] {
    let convex = ((temperature.powi(5) - 1.0) / 5.0).asinh();
    [12.0 * (convex / 6.0).tanh(), (temperature - 1.0) / (temperature + 1.0)]
}

fn squared((down, right): Offset) -> i32 {
    down * down + right * right
}

fn apart(one: Offset, other: Offset) -> i32 {
    squared((one.0 - other.0, one.1 - other.1))
}

/// Whether a neighbour is of the site's own colour and ahead of the front, and so known only across a seam.
fn is_ahead((down, right): Offset) -> bool {
    (down + right) % 2 == 0 && 2 * down + right > 0
}

/// The neighbours, nearest first.
pub fn offsets() -> Vec<Offset> {
    let is_in_sight =
        |&offset: &Offset| (1..=if is_ahead(offset) { REACH_AHEAD } else { REACH }).contains(&squared(offset));
    iproduct!(-3..=3, -3..=3).filter(is_in_sight).sorted_by_key(|&offset| squared(offset)).collect()
}

/// One harmonic of the energy between two known spins, as part of an input.
pub struct PairTerm {
    pub input: usize,
    pub neighbours: [usize; 2],
    pub harmonic: usize,
    pub factor: f32,
}

/// `factor × coupling × cos(harmonic × θ − the angle of a pattern)`, as part of the log density of the new angle θ.
pub struct Term {
    /// The output that gives the coupling.
    pub output: usize,
    pub harmonic: usize,
    pub factor: f32,
    pub pattern: usize,
    /// The neighbours whose angles add up to the pattern's, each with its multiple.
    pub neighbours: Vec<(usize, f32)>,
}

/// A pattern is a product of known spins, as complex numbers. The first patterns are the powers of each neighbour in
/// turn, up to the bond's highest harmonic; the others follow from [`Self::products`].
pub struct Stencil {
    pub offsets: Vec<Offset>,
    pub powers: usize,
    /// The two earlier patterns that each further one is the product of.
    pub products: Vec<[usize; 2]>,
    pub pair_terms: Vec<PairTerm>,
    /// The system's own bond to each neighbour in turn comes first, from the output after [`STIFFNESS`] on.
    pub terms: Vec<Term>,
    /// How many terms the bonds to the nearest four make up. They are all that an exact conditional has.
    pub exact_terms: usize,
    /// The inputs that pairs fill, before the context, and the outputs. Both are whole vectors.
    pub pair_inputs: usize,
    pub outputs: usize,
    /// The highest harmonic of any term.
    pub harmonics: usize,
}

/// The pairs that matter most: near to the site and to each other, and known away from the seams.
fn pairs(offsets: &[Offset]) -> Vec<[usize; 2]> {
    let remoteness = |pair: &[usize; 2]| {
        let [one, other] = pair.map(|neighbour| offsets[neighbour]);
        let ahead = [one, other].into_iter().filter(|&offset| is_ahead(offset));
        squared(one) + squared(other) + 2 * apart(one, other) + 10 * ahead.count() as i32
    };
    (0..offsets.len()).array_combinations().sorted_by_key(remoteness).take(PAIRS).collect()
}

/// The groups of neighbours whose products the new spin is coupled to. Integrating a site out couples all round it.
fn groups(offsets: &[Offset]) -> Vec<Vec<usize>> {
    let mut groups = (0..NEAREST).combinations_with_replacement(2).collect_vec();
    let diagonal = (0..offsets.len()).filter(|&neighbour| squared(offsets[neighbour]) == 2);
    for far in diagonal {
        groups.push(vec![far, far]);
        groups.extend((0..NEAREST).filter(|&near| apart(offsets[near], offsets[far]) == 1).map(|near| vec![near, far]));
    }
    groups.extend((0..NEAREST).map(|near| vec![near; 3]).chain((0..NEAREST).combinations(3)));
    groups.extend((0..NEAREST).map(|near| vec![near; MOST_FACTORS]).chain([(0..NEAREST).collect()]));
    groups
}

impl Stencil {
    pub fn new(bond: &Bond) -> Self {
        let offsets = offsets();
        // Each profile is a cosine series of unit depth. A bond with several wells does not show the angle itself.
        let own: Vec<f32> = bond.coefficients.iter().map(|coefficient| coefficient / bond.depth()).collect();
        let profiles = if own.len() == 1 || bond.is_match { vec![own] } else { vec![own, vec![1.0]] };
        let mut stencil = Self {
            powers: bond.coefficients.len(),
            products: Vec::new(),
            pair_terms: Vec::new(),
            terms: Vec::new(),
            exact_terms: NEAREST * bond.coefficients.iter().filter(|&&coefficient| coefficient != 0.0).count(),
            pair_inputs: 0,
            outputs: STIFFNESS + 1,
            harmonics: bond.coefficients.len(),
            offsets,
        };
        for profile in &profiles {
            stencil.add_profile(profile);
        }
        if !bond.is_match {
            groups(&stencil.offsets).iter().for_each(|group| stencil.add_product(group));
        }
        stencil.outputs = stencil.outputs.next_multiple_of(LANES);
        stencil
    }

    /// The pattern of a neighbour's spin to some power.
    pub fn power(&self, neighbour: usize, harmonic: usize) -> usize {
        neighbour * self.powers + harmonic - 1
    }

    pub fn patterns(&self) -> usize {
        self.offsets.len() * self.powers + self.products.len()
    }

    pub fn inputs(&self) -> usize {
        self.pair_inputs + CONTEXT
    }

    /// Adds an input for each pair, and an output for each neighbour.
    fn add_profile(&mut self, profile: &[f32]) {
        let harmonics = (1..).zip(profile.iter().copied()).filter(|&(_, factor)| factor != 0.0).collect_vec();
        for neighbours in pairs(&self.offsets) {
            let input = self.pair_inputs;
            self.pair_terms.extend(harmonics.iter().map(|&(harmonic, factor)| PairTerm {
                input,
                neighbours,
                harmonic,
                factor,
            }));
            self.pair_inputs += 1;
        }
        for neighbour in 0..self.offsets.len() {
            for &(harmonic, factor) in &harmonics {
                let (pattern, neighbours) = (self.power(neighbour, harmonic), vec![(neighbour, harmonic as f32)]);
                self.terms.push(Term { output: self.outputs, harmonic, factor, pattern, neighbours });
            }
            self.outputs += 1;
        }
    }

    fn add_product(&mut self, group: &[usize]) {
        let mut pattern = self.power(group[0], 1);
        for &neighbour in &group[1..] {
            self.products.push([pattern, self.power(neighbour, 1)]);
            pattern = self.patterns() - 1;
        }
        // With this factor, equal outputs give equal curvature.
        let (harmonic, factor) = (group.len(), (group.len().pow(2) as f32).recip());
        let neighbours = group.iter().dedup_with_count().map(|(count, &neighbour)| (neighbour, count as f32)).collect();
        self.terms.push(Term { output: self.outputs, harmonic, factor, pattern, neighbours });
        self.outputs += 1;
        self.harmonics = self.harmonics.max(harmonic);
    }
}
