//! The order in which sites are drawn, coarse to fine, and which earlier ones each of them sees.
//!
//! A level keeps every other row and column of the next finer one. It is filled in two rounds: the centres of the
//! coarser level's cells, then the midpoints of their edges. In either round the sites that are known form one colour
//! of a square lattice, turned by 45 degrees for the centres, so one network serves all rounds.

use std::collections::HashMap;
use std::ops::Range;

use itertools::{Itertools, iproduct};

use super::lattice::adjacent;
use super::spin_waves::SpinWaves;
use super::stencil::{CONTEXT, NEAREST, Offset, THERMAL};
use crate::simd::{LANES, Lanes};

/// Rounds nearer to the finest than this have an input of their own.
const NAMED_ROUNDS: usize = 5;

/// What a site is told of its place. Sites with the same surroundings share one.
pub struct Context {
    /// The network's inputs, with room for those that tell the temperature at the start.
    pub inputs: [f32; CONTEXT],
    /// The spin-wave coupling to each neighbour, and then zeros.
    pub couplings: Vec<Lanes>,
}

/// One site's turn.
pub struct Turn {
    pub site: usize,
    /// The site at each offset of the stencil; the number of sites where that one is not known yet.
    pub seen: Vec<u32>,
    /// None if its four adjacent sites are known. It then sees only those, and its conditional is exact.
    pub context: Option<usize>,
}

pub struct Order {
    pub size: usize,
    /// Every site once: those with a learned conditional, and then the exact ones.
    pub turns: Vec<Turn>,
    pub learned: usize,
    /// Runs of turns that do not see each other, and so can be drawn together.
    pub waves: Vec<Range<usize>>,
    pub contexts: Vec<Context>,
}

/// The centres or the midpoints of one level.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Round {
    size: usize,
    level: usize,
    centres: bool,
}

impl Round {
    /// The level's rows.
    fn lines(self) -> i32 {
        self.size.div_ceil(1 << self.level) as i32
    }

    /// Its places on the level's lattice, as a slanted front sweeps over them. Sites along the front are out of each
    /// other's sight, and away from the seams all have the same neighbours behind them.
    fn places(self) -> Vec<Offset> {
        let odd_coordinates = if self.centres { 2 } else { 1 };
        let all = iproduct!(0..self.lines(), 0..self.lines());
        let own = all.filter(|(row, column)| row % 2 + column % 2 == odd_coordinates);
        own.sorted_by_key(|(row, column)| if self.centres { row + 3 * column } else { 2 * row + column }).collect()
    }

    /// The site at an offset from a place. Where the rows are odd in number, two of the coarser level meet at the seam.
    /// An empty row is then counted between them, so that beyond the seam each offset still shows its usual colour.
    fn site(self, (row, column): Offset, (down, right): Offset) -> Option<usize> {
        let (down, right) = if self.centres { (down - right, down + right) } else { (down, right) };
        let period = self.lines() + self.lines() % 2;
        let line =
            |index: i32| Some((index.rem_euclid(period) as usize) << self.level).filter(|&line| line < self.size);
        Some(line(row + down)? * self.size + line(column + right)?)
    }

    /// Nothing here names the size, and deep rounds differ only smoothly, so that larger lattices look familiar.
    fn context(self, couplings: Vec<f32>) -> Context {
        let depth = 2 * self.level + usize::from(self.centres);
        let share_of_torus = if self.centres { 2.0 * std::f32::consts::SQRT_2 } else { 2.0 } / self.lines() as f32;
        let named = (1..NAMED_ROUNDS).map(|round| f32::from(round == depth));
        let smooth = [(1.0 + depth as f32).ln() - 1.0, share_of_torus.powi(2), couplings.iter().sum::<f32>() - 2.0];
        let mut inputs = [0.0; CONTEXT];
        let given = named.chain(smooth).chain(couplings.iter().map(|coupling| 2.0 * coupling));
        inputs[THERMAL..].iter_mut().zip(given).for_each(|(input, value)| *input = value);
        Context { inputs, couplings: couplings.chunks(LANES).map(Lanes::padded).collect() }
    }
}

/// An order while it is made.
struct Draft {
    size: usize,
    spin_waves: SpinWaves,
    /// The wave of each learned site that has had its turn.
    wave_of: Vec<Option<usize>>,
    contexts: Vec<Context>,
    /// The context of each round and each set of distances to the known neighbours.
    context_of: HashMap<(Round, Vec<u32>), usize>,
}

impl Draft {
    fn learned_turn(&mut self, round: Round, site: usize, neighbours: impl Iterator<Item = Option<usize>>) -> Turn {
        let (size, unknown) = (self.size as u32, self.wave_of.len() as u32);
        let (mut seen, mut wave) = (Vec::new(), 0);
        for other in neighbours {
            let known = other.filter(|&other| self.wave_of[other].is_some());
            seen.push(known.map_or(unknown, |other| other as u32));
            wave = wave.max(known.and_then(|other| self.wave_of[other]).map_or(0, |earlier| earlier + 1));
        }
        self.wave_of[site] = Some(wave);

        let (rows_back, columns_back) = (size - site as u32 / size, size - site as u32 % size);
        let relative = |&other: &u32| match other == unknown {
            true => unknown,
            false => (other / size + rows_back) % size * size + (other + columns_back) % size,
        };
        let context = *self.context_of.entry((round, seen.iter().map(relative).collect())).or_insert_with(|| {
            self.contexts.push(round.context(couplings(&self.spin_waves, site, &seen, unknown)));
            self.contexts.len() - 1
        });
        Turn { site, seen, context: Some(context) }
    }
}

/// The coupling at each offset. On a small torus several offsets show one site, whose nearest images then share it.
fn couplings(spin_waves: &SpinWaves, site: usize, seen: &[u32], unknown: u32) -> Vec<f32> {
    let known = seen.iter().filter(|&&other| other != unknown).unique().map(|&other| other as usize).collect_vec();
    let mut couplings = vec![0.0; seen.len()];
    for (&other, coupling) in known.iter().zip(spin_waves.couplings(site, &known)) {
        let images = seen.iter().positions(|&one| one as usize == other).collect_vec();
        let nearest = &images[..images.partition_point(|&image| image < NEAREST).max(1)];
        nearest.iter().for_each(|&image| couplings[image] = coupling / nearest.len() as f32);
    }
    couplings
}

impl Order {
    pub fn new(size: usize, offsets: &[Offset]) -> Self {
        let mut draft = Draft {
            size,
            spin_waves: SpinWaves::new(size),
            wave_of: vec![None; size * size],
            contexts: Vec::new(),
            context_of: HashMap::new(),
        };
        let levels = size.next_power_of_two().ilog2() as usize;
        // The first site sees nothing, which leaves its conditional uniform.
        let mut turns =
            vec![draft.learned_turn(Round { size, level: levels, centres: false }, 0, offsets.iter().map(|_| None))];
        let mut exact = Vec::new();
        for (level, centres) in iproduct!((0..levels).rev(), [true, false]) {
            let round = Round { size, level, centres };
            for place in round.places() {
                let site = (place.0 as usize * size + place.1 as usize) << level;
                let beside = adjacent(site, size);
                if level == 0 && beside.iter().all(|&other| draft.wave_of[other].is_some()) {
                    exact.push(Turn { site, seen: beside.map(|other| other as u32).into(), context: None });
                } else {
                    turns.push(draft.learned_turn(
                        round,
                        site,
                        offsets.iter().map(|&offset| round.site(place, offset)),
                    ));
                }
            }
        }
        turns.sort_by_key(|turn| draft.wave_of[turn.site]);
        let learned = turns.len();
        turns.append(&mut exact);
        let mut waves: Vec<Range<usize>> = Vec::new();
        for wave in turns.chunk_by(|one, other| draft.wave_of[one.site] == draft.wave_of[other.site]) {
            let start = waves.last().map_or(0, |last| last.end);
            waves.push(start..start + wave.len());
        }
        Self { size, turns, learned, waves, contexts: draft.contexts }
    }

    /// For each site, the turns whose conditional its spin enters: its own, and those that see it.
    pub fn turns_involving(&self) -> Vec<Vec<usize>> {
        let mut involving = vec![Vec::new(); self.turns.len()];
        for (index, turn) in self.turns.iter().enumerate() {
            let known = turn.seen.iter().map(|&other| other as usize).filter(|&other| other < self.turns.len());
            known.chain([turn.site]).unique().for_each(|site| involving[site].push(index));
        }
        involving
    }
}

#[cfg(test)]
mod tests {
    use super::super::stencil::offsets;
    use super::*;

    #[test]
    fn every_site_is_drawn_once_and_in_a_later_wave_than_all_that_it_sees() {
        for size in (3..=40).chain([63, 64, 100]) {
            let order = Order::new(size, &offsets());
            let mut drawn = vec![false; size * size];
            for wave in &order.waves {
                let turns = &order.turns[wave.clone()];
                let mut seen = turns.iter().flat_map(|turn| &turn.seen);
                assert!(seen.all(|&other| drawn.get(other as usize).is_none_or(|&is| is)), "L = {size}");
                for turn in turns {
                    assert!(!std::mem::replace(&mut drawn[turn.site], true), "site {} at L = {size}", turn.site);
                }
            }
            assert!(drawn.iter().all(|&is| is), "L = {size}");
            assert!(order.waves.len() <= 12 * size, "{} waves at L = {size}", order.waves.len());
        }
    }
}
