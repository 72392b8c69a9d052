//! Wolff's single-cluster update, for any model and for all lanes at once.
//!
//! Rows are cut into strips of up to 32 sites, and each lane has a word for each strip, with a bit for each site. So
//! one instruction spreads all sixteen clusters over many sites.
//!
//! Each lane has its own mirror and its own bonds, but all grow from the same site. That does not correlate them:
//! whichever site it is, each lane keeps its own equilibrium.

use fearless_simd::{prelude::*, u32x16};
use itertools::iproduct;
use rand::RngExt;

use super::Dice;
use crate::simd::{self, LANES, LaneRng, Lanes, Words, parts, splat};
use crate::systems::Model;
use crate::systems::batch::{Batch, Stored, after, before};

const STRIP: usize = u32::BITS as usize;

/// Where a strip lies.
#[derive(Clone, Copy)]
struct Place {
    row: usize,
    first_column: usize,
    /// The bit of its last site.
    last: u32,
    /// The numbers of the neighbouring strips.
    right: usize,
    down: usize,
    left: usize,
    up: usize,
}

#[derive(Clone, Copy, Default)]
struct Strip {
    /// The sites that are tied to their neighbour on the right, and to the one below.
    tied_right: Words,
    tied_down: Words,
    members: Words,
}

/// Room for growing clusters on one lattice. It holds nothing from one cluster to the next.
pub struct Cluster {
    places: Vec<Place>,
    strips: Vec<Strip>,
    /// Whether a neighbour of each strip has gained members since it was last visited.
    is_due: Vec<bool>,
    /// Bonds are drawn when their strip is first visited, so a small cluster costs little.
    has_bonds: Vec<bool>,
}

/// What decides the bonds of one cluster.
struct Ties<'a, M> {
    model: &'a M,
    batch: &'a Batch,
    mirror: &'a [Lanes],
    beta: f32,
    dice: &'a mut Dice,
}

impl<M: Model> Ties<'_, M> {
    /// Ties a bond with the chance 1 - exp(-ΔE/T), where ΔE is what mirroring one of its ends would cost.
    #[inline(always)]
    fn draw<S: Simd>(&mut self, simd: S, place: &Place, strip: &mut Strip) {
        let (model, size, beta) = (self.model, self.batch.size, self.beta);
        let here = self.batch.row::<S, M::Spin<S>>(place.row);
        let below = self.batch.row::<S, M::Spin<S>>(after(place.row, size));
        let only_factor = M::ONLY_STRAIN.map(|strain| (-beta * strain).exp());
        for part in parts(simd) {
            let (mut rng, mirror) = (LaneRng::load(part, &self.dice.lanes), Stored::load(part, self.mirror, 0));
            let none = S::u32s::splat(simd, 0);
            let (mut tied, mut bit) = ([none; 2], S::u32s::splat(simd, 1));
            for column in place.first_column..place.first_column + place.last as usize + 1 {
                let spin = M::Spin::<S>::load(part, here, column);
                let image = model.image(simd, mirror, spin);
                let others = [Stored::load(part, here, after(column, size)), Stored::load(part, below, column)];
                for (direction, tied) in tied.iter_mut().enumerate() {
                    let gain =
                        model.strain(simd, spin, others[direction]) - model.strain(simd, image, others[direction]);
                    let is_tied = match only_factor {
                        Some(factor) => gain.simd_lt(0.0) & rng.chance().simd_gt(factor),
                        None => rng.chance().simd_gt(simd::exp_capped(gain * splat(simd, beta))),
                    };
                    *tied |= is_tied.select(bit, none);
                }
                bit += bit;
            }
            part.store_words(tied[0], &mut strip.tied_right);
            part.store_words(tied[1], &mut strip.tied_down);
            rng.store(&mut self.dice.lanes);
        }
    }
}

/// `members` with all that they are tied to along a strip, where bit k of `ties` joins the sites k and k + 1.
#[inline(always)]
fn spread<S: Simd>(members: u32x16<S>, ties: u32x16<S>) -> u32x16<S> {
    // A carry runs to the upper end of each chain of ties. The way back down doubles its stride.
    let (mut members, mut ties) = (members | (((members & ties) + ties) ^ ties), ties);
    for doubling in 0..STRIP.ilog2() {
        members |= (members >> (1u32 << doubling)) & ties;
        ties &= ties >> (1u32 << doubling);
    }
    members
}

impl Cluster {
    pub fn new(size: usize) -> Self {
        let across = size.div_ceil(STRIP);
        let place = |(row, strip): (usize, usize)| Place {
            row,
            first_column: strip * STRIP,
            last: (size - strip * STRIP).min(STRIP) as u32 - 1,
            right: row * across + after(strip, across),
            down: after(row, size) * across + strip,
            left: row * across + before(strip, across),
            up: before(row, size) * across + strip,
        };
        Self {
            places: iproduct!(0..size, 0..across).map(place).collect(),
            strips: vec![Strip::default(); size * across],
            is_due: vec![false; size * across],
            has_bonds: vec![false; size * across],
        }
    }

    /// Grows a cluster in each lane and reflects it. Returns their mean share of the lattice.
    #[inline(always)]
    pub fn reflect<M: Model, S: Simd>(
        &mut self,
        model: &M,
        simd: S,
        batch: &mut Batch,
        temperature: f32,
        dice: &mut Dice,
    ) -> f64 {
        let (size, seed) = (batch.size, dice.stream.random_range(0..batch.sites()));
        let mut mirror = Lanes::zeros(M::Mirror::<S>::WIDTH);
        for part in parts(simd) {
            let mut rng = LaneRng::load(part, &dice.lanes);
            model.mirror(simd, Stored::load(part, &batch.numbers, seed), &mut rng).store(part, &mut mirror, 0);
            rng.store(&mut dice.lanes);
        }
        let seed_strip = seed / size * size.div_ceil(STRIP) + seed % size / STRIP;
        let ties = Ties { model, batch, mirror: &mirror, beta: temperature.recip(), dice };
        self.grow(simd, ties, seed_strip, 1 << (seed % size % STRIP));

        let mut reflected = 0;
        for (number, place) in self.places.iter().enumerate() {
            if !std::mem::take(&mut self.has_bonds[number]) {
                continue;
            }
            let members = std::mem::take(&mut self.strips[number].members);
            reflected += members.0.iter().map(|word| word.count_ones()).sum::<u32>();
            let first = place.row * size + place.first_column;
            for part in parts(simd) {
                let (mut members, mirror) = (part.load_words(&members), Stored::load(part, &mirror, 0));
                for site in first..first + place.last as usize + 1 {
                    let spin = M::Spin::<S>::load(part, &batch.numbers, site);
                    let is_member = (members & 1u32).simd_eq(1u32);
                    model.image(simd, mirror, spin).where_true(is_member, spin).store(part, &mut batch.numbers, site);
                    members >>= 1u32;
                }
            }
        }
        f64::from(reflected) / (batch.sites() * LANES) as f64
    }

    /// Passes down and up the lattice by turns, visiting each strip that is due, until none is.
    #[inline(always)]
    fn grow<M: Model, S: Simd>(&mut self, simd: S, mut ties: Ties<M>, seed_strip: usize, seed_bit: u32) {
        let (count, mut sown, mut is_downward) = (self.places.len(), seed_bit, true);
        self.is_due[seed_strip] = true;
        while self.is_due.contains(&true) {
            for step in 0..count {
                let number = if is_downward { step } else { count - 1 - step };
                if !std::mem::take(&mut self.is_due[number]) {
                    continue;
                }
                if !std::mem::replace(&mut self.has_bonds[number], true) {
                    ties.draw(simd, &self.places[number], &mut self.strips[number]);
                }
                // The first strip to be visited is the seed's.
                self.visit(simd, number, std::mem::take(&mut sown));
            }
            is_downward = !is_downward;
        }
    }

    /// Lets `sown` and all that is tied to a neighbouring strip's members join. A strip without bonds has no members,
    /// so what its words of ties still hold from another cluster does not matter.
    #[inline(always)]
    fn visit<S: Simd>(&mut self, simd: S, number: usize, sown: u32) {
        let (place, strips) = (self.places[number], &self.strips);
        let (here, left, up) = (&strips[number], &strips[place.left], &strips[place.up]);
        let (old, tied_right) = (here.members.load(simd), here.tied_right.load(simd));
        let from_above = up.members.load(simd) & up.tied_down.load(simd);
        let from_below = strips[place.down].members.load(simd) & here.tied_down.load(simd);
        let from_left = (left.members.load(simd) & left.tied_right.load(simd)) >> self.places[place.left].last;
        let from_right = (strips[place.right].members.load(simd) << place.last) & tied_right;
        let last_bit = 1u32 << place.last;
        let members =
            spread((old | sown) | (from_above | from_below) | (from_left | from_right), tied_right & !last_bit);
        self.strips[number].members = Words(members.to_array());

        let gained = members ^ old;
        self.is_due[place.up] |= any(gained);
        self.is_due[place.down] |= any(gained & self.strips[number].tied_down.load(simd));
        self.is_due[place.left] |= any(gained & 1u32);
        self.is_due[place.right] |= any(gained & tied_right & last_bit);
    }
}

#[inline(always)]
fn any<S: Simd>(words: u32x16<S>) -> bool {
    words.simd_eq(0u32).any_false()
}
