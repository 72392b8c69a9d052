//! The draws and densities that [`super::super::law`] defines. A unit takes one row.

use std::f32::consts::{PI, TAU};

use burn::cubecl::{self, prelude::*};

use super::series::Terms;
use super::sites::{Lattices, Rows};
use crate::models::gpu::noise::uniforms;

/// No height is smaller than the exponential of this, as on the CPU, so that every logarithm is finite.
const LOWEST_EXPONENT: f32 = -83.0;

#[derive(CubeLaunch, CubeType)]
pub struct Points {
    pub count: usize,
    /// Each point's cos kθ and sin kθ, laid out like a series.
    pub waves: Array<f32>,
    /// What each point stands for.
    pub measure: f32,
    #[cube(comptime)]
    pub harmonics: usize,
}

#[cube]
impl Points {
    fn wave(&self, point: usize, index: usize) -> f32 {
        self.waves[2 * point * self.harmonics + index]
    }

    fn exponent(&self, series: &Array<f32>, point: usize) -> f32 {
        let mut sum = 0.0f32;
        #[unroll]
        for index in 0..comptime![2 * self.harmonics] {
            sum += series[index] * self.wave(point, index);
        }
        sum
    }

    fn peak(&self, series: &Array<f32>) -> f32 {
        let mut peak = self.exponent(series, 0);
        for point in 1..self.count {
            peak = f32::max(peak, self.exponent(series, point));
        }
        peak
    }

    fn height(&self, series: &Array<f32>, point: usize, peak: f32) -> f32 {
        f32::exp(f32::max(self.exponent(series, point) - peak, LOWEST_EXPONENT))
    }
}

/// The smooth log density of each row's spin, and its gradient by the series.
#[cube(launch)]
pub fn log_densities(
    rows: &Rows,
    lattices: &Lattices,
    terms: &Terms,
    points: &Points,
    values: &mut Array<f32>,
    of_series: &mut Array<f32>,
) {
    let (row, length) = (ABSOLUTE_POS, comptime![2 * points.harmonics]);
    if row < rows.count {
        let conditional = rows.get(row);
        let series = terms.series(lattices, conditional, row);
        let peak = points.peak(&series);
        let mut total = 0.0f32;
        let mut moments = Array::<f32>::new(length);
        #[unroll]
        for index in 0..length {
            moments[index] = 0.0;
        }
        for point in 0..points.count {
            let height = points.height(&series, point, peak);
            total += height;
            #[unroll]
            for index in 0..length {
                moments[index] += height * points.wave(point, index);
            }
        }
        let spin = lattices.own_spin(conditional);
        let mut exponent = -peak;
        let mut x = 1.0f32;
        let mut y = 0.0f32;
        #[unroll]
        for harmonic in 0..points.harmonics {
            let turned = x * spin.x - y * spin.y;
            y = x * spin.y + y * spin.x;
            x = turned;
            exponent += series[2 * harmonic] * x + series[2 * harmonic + 1] * y;
            of_series[row * length + 2 * harmonic] = x - moments[2 * harmonic] / total;
            of_series[row * length + 2 * harmonic + 1] = y - moments[2 * harmonic + 1] / total;
        }
        values[row] = exponent - f32::ln(total * points.measure);
    }
}

/// Draws each row's spin into its lattice. `drawn` gets each site's angle and log conditional density, side by side.
#[cube(launch)]
pub fn draw_spins(
    rows: &Rows,
    lattices: &mut Lattices,
    terms: &Terms,
    points: &Points,
    keys: &Array<u32>,
    drawn: &mut Array<f32>,
    #[comptime] is_discrete: bool,
) {
    if ABSOLUTE_POS < rows.count {
        let conditional = rows.get(ABSOLUTE_POS);
        let series = terms.series(lattices, conditional, ABSOLUTE_POS);
        let peak = points.peak(&series);
        let mut total = 0.0f32;
        for point in 0..points.count {
            total += points.height(&series, point, peak);
        }
        let key = 2 * conditional.lattice;
        let (share, for_shift) = uniforms(keys[key], keys[key + 1], conditional.turn as u32);
        let mut point = 0usize;
        let mut height = points.height(&series, 0, peak);
        let mut below = height;
        while below < share * total && point + 1 < points.count {
            point += 1;
            height = points.height(&series, point, peak);
            below += height;
        }
        let mut angle = f32::cast_from(point) / f32::cast_from(points.count) * TAU;
        if comptime![!is_discrete] {
            let (is_down, distance) = (for_shift < 0.5, 1.0 - f32::sqrt(1.0 - f32::abs(2.0 * for_shift - 1.0)));
            let beside = (point + select(is_down, points.count - 1, 1)) % points.count;
            height += distance * (points.height(&series, beside, peak) - height);
            angle += select(is_down, -distance, distance) * points.measure;
        }
        let centred = select(angle >= PI, angle - TAU, angle);
        let place = 2 * lattices.place(conditional);
        lattices.spins[place] = f32::cos(centred);
        lattices.spins[place + 1] = f32::sin(centred);
        drawn[place] = if is_discrete { angle } else { centred };
        // The series is added for its NaN, which the floor under the heights hides.
        drawn[place + 1] = f32::ln(height / (total * points.measure)) + 0.0 * series[0];
    }
}
