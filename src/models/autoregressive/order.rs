//! The order in which sites are drawn, coarse to fine, and what each sees of those before it.

use itertools::iproduct;

/// The deepest level with an embedding of its own; coarser ones share it.
const LEVELS: usize = 6;
/// The reach, squared, of the neighbourhood on a level's own lattice.
const REACH: i32 = 9;

/// How one site is drawn.
pub enum Rule {
    Uniform,
    /// All four neighbours are known, so its conditional is von Mises in their field.
    Exact([usize; 4]),
    Learned(Context),
}

/// What the network is told about one site.
pub struct Context {
    /// The earlier sites in its neighbourhood, each with its place among the features.
    known: Vec<(usize, usize)>,
    /// The nearest of them, whose mean direction is the frame.
    nearest: Vec<usize>,
    /// Its level, whether it is a cell centre, and how uneven the level's lattice is round it.
    embedding: [f32; EMBEDDING],
}

const EMBEDDING: usize = 2 * LEVELS + 4;

fn offsets() -> Vec<(i32, i32)> {
    let mut offsets: Vec<_> = iproduct!(-3..=3, -3..=3)
        .filter(|(row, column)| (1..=REACH).contains(&(row * row + column * column)))
        .collect();
    offsets.sort_by_key(|(row, column)| row * row + column * column);
    offsets
}

/// The number of values that the network sees for a site.
pub fn feature_count() -> usize {
    2 * offsets().len() + EMBEDDING + 2
}

/// Every site with its rule, in the order of drawing.
///
/// A level keeps every other row and column of the next finer one. Where their number is odd, two kept
/// rows are neighbours across the seam; the embedding tells the network of such uneven steps.
pub fn order(size: usize) -> Vec<(usize, Rule)> {
    let (offsets, mut drawn) = (offsets(), vec![false; size * size]);
    let mut order = vec![(0, Rule::Uniform)];
    drawn[0] = true;
    for level in (0..size.next_power_of_two().ilog2() as usize).rev() {
        let (spacing, count) = (1 << level, size.div_ceil(1 << level) as i32);
        let line = |index: i32| index.rem_euclid(count) as usize * spacing;
        let gap = |from: i32| ((line(from + 1) + size - line(from)) % size) as f32 / spacing as f32 - 1.0;
        for centres in [true, false] {
            let odd_coordinates = if centres { 2 } else { 1 };
            for (row, column) in
                iproduct!(0..count, 0..count).filter(|(row, column)| row % 2 + column % 2 == odd_coordinates)
            {
                let at = |&(down, right): &(i32, i32)| line(row + down) * size + line(column + right);
                // With the coarser sites, the centres form a square lattice turned by 45 degrees.
                let turned =
                    |&(down, right): &(i32, i32)| if centres { (down - right, down + right) } else { (down, right) };
                let known: Vec<_> = offsets
                    .iter()
                    .map(|offset| at(&turned(offset)))
                    .enumerate()
                    .filter(|&(_, site)| drawn[site])
                    .collect();
                let rule = if level == 0 && !centres && known.get(3).is_some_and(|&(place, _)| place == 3) {
                    Rule::Exact([0, 1, 2, 3].map(|place| known[place].1))
                } else {
                    let mut embedding = [0.0; EMBEDDING];
                    embedding[2 * level.min(LEVELS - 1) + usize::from(centres)] = 1.0;
                    embedding[2 * LEVELS..].copy_from_slice(&[row - 1, row, column - 1, column].map(gap));
                    Rule::Learned(Context {
                        nearest: known.iter().take(4).map(|&(_, site)| site).collect(),
                        known,
                        embedding,
                    })
                };
                drawn[at(&(0, 0))] = true;
                order.push((at(&(0, 0)), rule));
            }
        }
    }
    order
}

/// `spin` as seen from a frame whose x axis is the unit vector `frame`.
pub fn seen_from(frame: [f32; 2], [x, y]: [f32; 2]) -> [f32; 2] {
    [x * frame[0] + y * frame[1], y * frame[0] - x * frame[1]]
}

/// The sum of some spins.
pub fn field(spins: &[[f32; 2]], sites: &[usize]) -> [f32; 2] {
    sites.iter().fold([0.0; 2], |[x, y], &site| [x + spins[site][0], y + spins[site][1]])
}

impl Context {
    /// Fills in the site's `features`, which start as zeros, and returns their frame.
    pub fn describe(&self, spins: &[[f32; 2]], condition: f32, features: &mut [f32]) -> [f32; 2] {
        let [x, y] = field(spins, &self.nearest);
        let length = (x * x + y * y).sqrt();
        let frame = if length > 1e-6 { [x / length, y / length] } else { spins[self.nearest[0]] };
        let (neighbours, rest) = features.split_at_mut(features.len() - EMBEDDING - 2);
        for &(place, site) in &self.known {
            neighbours[2 * place..2 * place + 2].copy_from_slice(&seen_from(frame, spins[site]));
        }
        rest[..EMBEDDING].copy_from_slice(&self.embedding);
        rest[EMBEDDING..].copy_from_slice(&[length / 2.0, condition]);
        frame
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_site_is_drawn_once_and_after_all_that_it_sees() {
        for size in 3..=64 {
            let mut drawn = vec![false; size * size];
            for (site, rule) in order(size) {
                let seen = match rule {
                    Rule::Uniform => Vec::new(),
                    Rule::Exact(neighbours) => neighbours.to_vec(),
                    Rule::Learned(context) => {
                        context.known.iter().map(|&(_, site)| site).chain([context.nearest[0]]).collect()
                    }
                };
                assert!(!drawn[site] && seen.iter().all(|&other| drawn[other]), "site {site} at L = {size}");
                drawn[site] = true;
            }
            assert!(drawn.iter().all(|&drawn| drawn), "L = {size}");
        }
    }
}
