//! What is measured on a single configuration.

use std::f64::consts::TAU;

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::batch::{Batch, Site, Spin};
use super::{after, before};
use crate::simd::{self, LANES, Lanes};

/// The measurements of one configuration.
#[derive(Clone, Copy, Default)]
pub struct Measurement {
    /// Energy per site.
    pub energy: f64,
    /// The length of the mean spin.
    pub magnetization: f64,
    /// The mean spin.
    pub mean_spin: [f64; 2],
    /// (Σ sin Δθ)² / N over the bonds of one direction, averaged over both directions.
    pub current_squared: f64,
    /// Σ (∂E/∂θ)² / N over the sites.
    pub torque_squared: f64,
    /// The structure factor at the smallest momentum, averaged over both directions.
    pub structure_factor: f64,
    /// The share of plaquettes that wind.
    pub vortex_density: f64,
    /// The share of sites whose ring of eight neighbours winds by +1.
    pub vorticity: f64,
}

/// Measures batches of one lattice size, keeping its scratch space between them.
pub struct Meter {
    /// The longest wave that fits the lattice, at each row or column.
    wave: Vec<(f32, f32)>,
    row_sums: Vec<Site>,
    column_sums: Vec<Site>,
    /// How often the bond to the right (`x`) and the bond down (`y`) cross the negative x axis.
    crossings: Vec<Site>,
    windings: Vec<Lanes>,
}

/// Adds a row's single-precision sum to a double-precision total, so that large lattices lose nothing.
#[inline(always)]
fn add_row<S: Simd>(total: &mut [f64; LANES], row: f32x16<S>) {
    for (total, value) in total.iter_mut().zip(row.to_array()) {
        *total += f64::from(value);
    }
}

/// The signed crossings of the negative x axis on the short way between two spins.
/// Summed round a loop they give its winding, with no need for angles.
#[inline(always)]
fn crossing<S: Simd>(from: Spin<S>, to: Spin<S>, sine: f32x16<S>) -> f32x16<S> {
    let (zero, one) = (f32x16::splat(sine.simd, 0.0), f32x16::splat(sine.simd, 1.0));
    let downward = to.y.simd_lt(0.0).select(one, zero) - from.y.simd_lt(0.0).select(one, zero);
    (downward * sine).simd_gt(0.0).select(downward, zero)
}

impl Meter {
    pub fn new(size: usize) -> Self {
        let phase = |index: usize| TAU * index as f64 / size as f64;
        Self {
            wave: (0..size).map(|index| (phase(index).cos() as f32, phase(index).sin() as f32)).collect(),
            row_sums: vec![Site::default(); size],
            column_sums: vec![Site::default(); size],
            crossings: vec![Site::default(); size * size],
            windings: vec![Lanes::default(); size * size],
        }
    }

    pub fn measure(&mut self, batch: &Batch) -> [Measurement; LANES] {
        let ([bonds, current_x, current_y, sum_x, sum_y, torques], structure, [vortices, rings]) =
            dispatch!(simd::level(), simd => (self.bonds(simd, batch), self.structure(simd), self.vortices(simd)));
        let per_site = (batch.sites.len() as f64).recip();
        std::array::from_fn(|lane| Measurement {
            energy: -bonds[lane] * per_site,
            magnetization: (sum_x[lane].powi(2) + sum_y[lane].powi(2)).sqrt() * per_site,
            mean_spin: [sum_x[lane] * per_site, sum_y[lane] * per_site],
            current_squared: (current_x[lane].powi(2) + current_y[lane].powi(2)) * 0.5 * per_site,
            torque_squared: torques[lane] * per_site,
            structure_factor: f64::from(structure.0[lane]) * 0.5 * per_site,
            vortex_density: f64::from(vortices.0[lane]) * per_site,
            vorticity: f64::from(rings.0[lane]) * per_site,
        })
    }

    /// The winding of the plaquette to the right of and below each site, in the batch last measured.
    pub fn windings(&self, lane: usize) -> impl Iterator<Item = i8> {
        self.windings.iter().map(move |winding| winding.0[lane] as i8)
    }

    /// Σ cos Δθ, Σ sin Δθ in each direction, the two components of Σ s, and the sum of the squared torques.
    #[inline(always)]
    fn bonds<S: Simd>(&mut self, simd: S, batch: &Batch) -> [[f64; LANES]; 6] {
        let size = batch.size;
        let zero = f32x16::splat(simd, 0.0);
        let mut totals = [[0.0; LANES]; 6];
        self.column_sums.fill(Site::default());
        for row in 0..size {
            let here = &batch.sites[row * size..][..size];
            let below = &batch.sites[after(row, size) * size..][..size];
            let above = &batch.sites[before(row, size) * size..][..size];
            let crossings = &mut self.crossings[row * size..][..size];
            let (mut cosines, mut current_x, mut current_y, mut sum) = (zero, zero, zero, Spin { x: zero, y: zero });
            let (mut torques, mut from_left) = (zero, here[size - 1].load(simd).cross(here[0].load(simd)));
            for (column, column_sum) in self.column_sums[..size].iter_mut().enumerate() {
                let spin = here[column].load(simd);
                let (right, down) = (here[after(column, size)].load(simd), below[column].load(simd));
                let (sine_x, sine_y) = (spin.cross(right), spin.cross(down));
                cosines += spin.dot(right.plus(down));
                current_x += sine_x;
                current_y += sine_y;
                let torque = sine_x - from_left + sine_y + spin.cross(above[column].load(simd));
                (torques, from_left) = (torque.mul_add(torque, torques), sine_x);
                sum = sum.plus(spin);
                *column_sum = column_sum.load(simd).plus(spin).store();
                crossings[column] = Spin { x: crossing(spin, right, sine_x), y: crossing(spin, down, sine_y) }.store();
            }
            self.row_sums[row] = sum.store();
            for (total, value) in totals.iter_mut().zip([cosines, current_x, current_y, sum.x, sum.y, torques]) {
                add_row(total, value);
            }
        }
        totals
    }

    /// |Σ s exp(ikr)|² at the smallest momentum, added over both directions.
    #[inline(always)]
    fn structure<S: Simd>(&self, simd: S) -> Lanes {
        let zero = f32x16::splat(simd, 0.0);
        let mut total = zero;
        for sums in [&self.row_sums, &self.column_sums] {
            let (mut even, mut odd) = (Spin { x: zero, y: zero }, Spin { x: zero, y: zero });
            for (sum, &(cos, sin)) in sums.iter().zip(&self.wave) {
                even = even.plus(sum.load(simd).scaled(f32x16::splat(simd, cos)));
                odd = odd.plus(sum.load(simd).scaled(f32x16::splat(simd, sin)));
            }
            total += even.dot(even) + odd.dot(odd);
        }
        total.into()
    }

    /// The number of plaquettes that wind, and of rings of four plaquettes that wind by +1.
    #[inline(always)]
    fn vortices<S: Simd>(&mut self, simd: S) -> [Lanes; 2] {
        let size = self.wave.len();
        let (mut vortices, mut rings) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
        for row in 0..size {
            let here = &self.crossings[row * size..][..size];
            let below = &self.crossings[after(row, size) * size..][..size];
            for (column, stored) in self.windings[row * size..][..size].iter_mut().enumerate() {
                let forward = here[column].x.load(simd) + here[after(column, size)].y.load(simd);
                let winding = forward - below[column].x.load(simd) - here[column].y.load(simd);
                vortices += winding.abs();
                *stored = winding.into();
            }
        }
        for row in 0..size {
            let here = &self.windings[row * size..][..size];
            let below = &self.windings[after(row, size) * size..][..size];
            let mut left = here[size - 1].load(simd) + below[size - 1].load(simd);
            for (here, below) in here.iter().zip(below) {
                let right = here.load(simd) + below.load(simd);
                rings = (left + right).simd_eq(1.0).select(rings + 1.0, rings);
                left = right;
            }
        }
        [vortices.into(), rings.into()]
    }
}
