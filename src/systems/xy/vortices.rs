//! The windings of planar spins round plaquettes.

use fearless_simd::prelude::*;

use crate::simd::{LANES, Lanes, Pack, PerLane, parts, splat};
use crate::systems::batch::{Batch, Stored, Vector, after};

pub struct Vortices {
    /// The share of plaquettes that wind.
    pub density: PerLane,
    /// The share of sites whose ring of eight neighbours winds by +1.
    pub vorticity: PerLane,
}

/// The signed crossings of the negative x axis on the short way between two spins.
/// Summed round a loop they give its winding, with no need for angles.
#[inline(always)]
fn crossing<S: Simd>(simd: S, from: Vector<S>, to: Vector<S>) -> Pack<S> {
    let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
    let downward = to.y.simd_lt(0.0).select(one, zero) - from.y.simd_lt(0.0).select(one, zero);
    (downward * from.cross(to)).simd_gt(0.0).select(downward, zero)
}

impl Vortices {
    /// `all_windings` is given the winding of the plaquette to the right of and below each site.
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, batch: &Batch, mut all_windings: Option<&mut [Lanes]>) -> Self {
        let size = batch.size;
        let (mut vortices, mut rings) = ([0.0; LANES], [0.0; LANES]);
        let mut scratch = Lanes::zeros(4 * size);
        let (upper_edges, rest) = scratch.split_at_mut(size);
        let (first_windings, rest) = rest.split_at_mut(size);
        let (mut windings, mut windings_above) = rest.split_at_mut(size);
        for part in parts(simd) {
            let top = batch.row::<S, Vector<S>>(0);
            for (column, edge) in upper_edges.iter_mut().enumerate() {
                let next = Vector::load(part, top, after(column, size));
                part.store(crossing(simd, Vector::load(part, top, column), next), edge);
            }
        }
        for row in 0..size {
            let (here, below) = (batch.row::<S, Vector<S>>(row), batch.row::<S, Vector<S>>(after(row, size)));
            for part in parts(simd) {
                let (mut count, mut lower_left) = (splat(simd, 0.0), Vector::load(part, below, 0));
                let mut left_edge = crossing(simd, Vector::load(part, here, 0), lower_left);
                for (column, upper_edge) in upper_edges.iter_mut().enumerate() {
                    let lower_right = Vector::load(part, below, after(column, size));
                    let right_edge = crossing(simd, Vector::load(part, here, after(column, size)), lower_right);
                    let lower_edge = crossing(simd, lower_left, lower_right);
                    let winding = (part.load(upper_edge) + right_edge) - (lower_edge + left_edge);
                    count += winding.abs();
                    part.store(winding, &mut windings[column]);
                    part.store(lower_edge, upper_edge);
                    (lower_left, left_edge) = (lower_right, right_edge);
                }
                part.add(count, &mut vortices);
            }
            if let Some(all) = &mut all_windings {
                all[row * size..][..size].copy_from_slice(windings);
            }
            match row {
                0 => first_windings.copy_from_slice(windings),
                _ => add_rings(simd, windings_above, windings, &mut rings),
            }
            std::mem::swap(&mut windings, &mut windings_above);
        }
        add_rings(simd, windings_above, first_windings, &mut rings);
        let share = |count: f64| count / batch.sites() as f64;
        Self { density: vortices.map(share), vorticity: rings.map(share) }
    }
}

/// Counts the squares of four plaquettes, from two rows of them, that wind by +1.
#[inline(always)]
fn add_rings<S: Simd>(simd: S, upper: &[Lanes], lower: &[Lanes], rings: &mut PerLane) {
    for part in parts(simd) {
        let mut count = splat(simd, 0.0);
        let mut left = part.load(&upper[upper.len() - 1]) + part.load(&lower[lower.len() - 1]);
        for (column, upper) in upper.iter().enumerate() {
            let right = part.load(upper) + part.load(&lower[column]);
            count += (left + right).simd_eq(1.0).select(splat(simd, 1.0), splat(simd, 0.0));
            left = right;
        }
        part.add(count, rings);
    }
}
