//! The temperature that discrete spins show.
//!
//! Given its neighbours, a site's states occur in the ratio exp(-ΔE/T). The T that makes the samples likeliest in this
//! sense is the one at which the sites' expected energies add up to their real ones. That sum needs only how often
//! each kind of surroundings occurs, so it can be kept as the samples go by.

use fearless_simd::{dispatch, prelude::*};
use indexmap::IndexMap;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};

use super::averages::UNSEEN_EVENTS;
use crate::simd::{self, LANES, Lanes, PerLane, Words, parts, splat};
use crate::stats::{BLOCKS, Estimate, Worth};
use crate::systems::Physics;
use crate::systems::batch::{after, before, wrapped};

/// The surroundings that a site can have, where two are of one kind if they offer it the same energies.
pub struct Surroundings {
    states: usize,
    /// The kind for the states of three neighbours, each counted from the fourth's, as the digits of a number.
    kind_of: Vec<u16>,
    /// For each kind, the strain of the site's four bonds in each of its states, rising.
    levels: Vec<Vec<f64>>,
}

impl Surroundings {
    pub fn of(physics: &dyn Physics, states: usize) -> Self {
        let strains = physics.strains_round_ring(states, 1.0);
        let (mut kinds, mut kind_of) = (IndexMap::<Vec<u64>, Vec<f64>>::new(), vec![0; states.pow(3)]);
        let code = |[a, b, c]: [usize; 3]| (a * states + b) * states + c;
        for (a, b, c) in iproduct!(0..states, 0..states, 0..states) {
            let mut rising = [a, b, c];
            rising.sort_unstable();
            // The rising order of the same neighbours has come before any other.
            if rising != [a, b, c] {
                kind_of[code([a, b, c])] = kind_of[code(rising)];
                continue;
            }
            let level = |state: usize| [0, a, b, c].map(|other| strains[state.abs_diff(other)]).iter().sum::<f64>();
            let levels = (0..states).map(level).sorted_by(f64::total_cmp).collect_vec();
            // A sum of four single-precision numbers is exact in double precision, whatever their order.
            let kind = kinds.entry(levels.iter().map(|level| level.to_bits()).collect());
            kind_of[code(rising)] = kind.index() as u16;
            kind.or_insert(levels);
        }
        Self { states, kind_of, levels: kinds.into_values().collect() }
    }

    /// The least energy that one spin of an ordered lattice can gain.
    pub fn gap(&self) -> f64 {
        self.levels[0][1]
    }

    /// How many sites of each lane have each kind of surroundings, given the states of all sites.
    #[inline(always)]
    fn count<S: Simd>(&self, simd: S, states: &[Lanes]) -> Vec<[u32; LANES]> {
        let (size, base) = (states.len().isqrt(), self.states as f32);
        let (mut counts, mut codes) = (vec![[0; LANES]; self.levels.len()], vec![Words::default(); size]);
        for row in 0..size {
            let (above, below) = (&states[before(row, size) * size..], &states[after(row, size) * size..]);
            let here = &states[row * size..];
            for (column, stored) in codes.iter_mut().enumerate() {
                for part in parts(simd) {
                    let (fourth, mut code) = (part.load(&above[column]), splat(simd, 0.0));
                    for other in [&below[column], &here[before(column, size)], &here[after(column, size)]] {
                        code = code.mul_add(base, wrapped(simd, part.load(other) - fourth, base));
                    }
                    part.store_words(code.to_int::<S::i32s>().bitcast(), stored);
                }
            }
            for site in &codes {
                for (lane, &code) in site.0.iter().enumerate() {
                    counts[usize::from(self.kind_of[code as usize])][lane] += 1;
                }
            }
        }
        counts
    }

    /// The strain that sites with these counts of each kind are expected to have, at 1/T = `beta`.
    fn expected(&self, counts: &[f64], beta: f64) -> f64 {
        let occurring = self.levels.iter().zip(counts).filter(|(_, count)| **count > 0.0);
        occurring.map(|(levels, count)| count * thermal_mean(levels, beta)).sum()
    }

    /// The 1/T at which [`Self::expected`] is `strain`; infinite if no state could lower it.
    fn beta_for(&self, counts: &[f64], strain: f64) -> f64 {
        const COLDEST: f64 = 12.0;
        if self.expected(counts, COLDEST.sinh()) >= strain * (1.0 - 1e-6) {
            return f64::INFINITY;
        }
        // The search runs over asinh β, which resolves small and large values of either sign.
        let (mut hot, mut cold) = (-COLDEST, COLDEST);
        for _ in 0..32 {
            let middle = (hot + cold) / 2.0;
            if self.expected(counts, middle.sinh()) > strain { hot = middle } else { cold = middle }
        }
        cold.sinh()
    }
}

fn thermal_mean(rising: &[f64], beta: f64) -> f64 {
    let likeliest = if beta < 0.0 { rising[rising.len() - 1] } else { rising[0] };
    let (mut weights, mut sum) = (0.0, 0.0);
    for level in rising {
        let weight = (beta * (likeliest - level)).exp();
        (weights, sum) = (weights + weight, sum + weight * level);
    }
    sum / weights
}

/// Weighted sums over one block of samples.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Block {
    weight: f64,
    /// The strain of each site's four bonds, added over the sites.
    strain: f64,
    /// The sites with each kind of surroundings; empty until a sample comes.
    counts: Vec<f64>,
}

impl Block {
    fn merge(&mut self, other: &Self) {
        self.weight += other.weight;
        self.strain += other.strain;
        self.counts.resize(self.counts.len().max(other.counts.len()), 0.0);
        self.counts.iter_mut().zip(&other.counts).for_each(|(ours, theirs)| *ours += theirs);
    }
}

/// One sample's place in a [`Census`].
#[derive(Clone, Copy)]
pub struct Entry {
    pub block: usize,
    pub weight: f64,
}

/// How often each kind of surroundings occurs.
#[derive(Default, Serialize, Deserialize)]
pub struct Census(Vec<Block>);

impl Census {
    /// Adds the lanes that have an entry, from the states of their sites and their energy per site above the ground.
    pub fn add(
        &mut self,
        surroundings: &Surroundings,
        states: &[Lanes],
        strains: PerLane,
        entries: [Option<Entry>; LANES],
    ) {
        let counts = dispatch!(simd::level(), simd => surroundings.count(simd, states));
        self.0.resize(BLOCKS, Block::default());
        for (lane, entry) in entries.into_iter().enumerate() {
            let Some(Entry { block, weight }) = entry else { continue };
            let block = &mut self.0[block];
            block.weight += weight;
            // Each bond belongs to two sites.
            block.strain += weight * 2.0 * strains[lane] * states.len() as f64;
            block.counts.resize(counts.len(), 0.0);
            block.counts.iter_mut().zip(&counts).for_each(|(sum, count)| *sum += weight * f64::from(count[lane]));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.resize(BLOCKS, Block::default());
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    /// The temperature of greatest pseudo-likelihood. It is zero if every spin is at its lowest energy.
    pub fn temperature(&self, surroundings: &Surroundings, worth: &Worth) -> Estimate {
        let mut all = Block::default();
        self.0.iter().for_each(|block| all.merge(block));
        let beta = surroundings.beta_for(&all.counts, all.strain);
        let at_fit = surroundings.levels.iter().map(|levels| thermal_mean(levels, beta.min(1e6))).collect_vec();
        let surplus = |block: &Block| block.strain - block.counts.iter().zip(&at_fit).map(|(n, e)| n * e).sum::<f64>();
        let blocks = self.0.iter().map(|block| [block.weight, surplus(block)]).collect_vec();
        let scatter = worth.jackknife(&blocks, |means| means[1]);
        // One more excited spin raises its own strain by the gap, and its neighbours' expected strain as well.
        let one_event = surroundings.gap() * all.weight / worth.effective;
        let error = (scatter.error * all.weight).hypot(UNSEEN_EVENTS * one_event);
        // Where 1/T may be zero, T has no error worth the name.
        if scatter.value.is_nan() || (all.strain - surroundings.expected(&all.counts, 0.0)).abs() < 5.0 * error {
            return Estimate::UNKNOWN;
        }
        // T is far from linear in the strain, so the error is half the way to where two errors of the strain lead.
        let toward_infinite = if beta > 0.0 { 2.0 * error } else { -2.0 * error };
        let beyond = surroundings.beta_for(&all.counts, all.strain + toward_infinite).recip();
        let error = if error.is_nan() { error } else { (beyond - beta.recip()).abs() / 2.0 };
        Estimate { value: beta.recip(), error }
    }
}
