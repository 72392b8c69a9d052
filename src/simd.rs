//! The choice of vector instructions, and the lane-wise functions that `std` lacks.

use std::f32::consts::{FRAC_2_PI, FRAC_PI_2, LOG2_E, PI};
use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::{Level, f32x16, i32x16, prelude::*, u32x16};
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// Lanes in a [`Lanes`] value. Fixed, so that work is split alike on every CPU.
pub const LANES: usize = 16;

/// The variable that names a vector path to use instead of the best one.
pub const PATH_VARIABLE: &str = "XYEXP_SIMD";

/// The vector paths that this CPU can run, best first.
pub fn paths() -> Vec<(&'static str, Level)> {
    let mut paths = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        let best = Level::new();
        paths.extend(best.as_avx512().map(|simd| ("avx512", Level::Avx512(simd))));
        paths.extend(best.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))));
    }
    #[cfg(target_arch = "aarch64")]
    paths.push(("neon", Level::new()));
    paths.push(("portable", Level::baseline()));
    paths
}

/// The path that [`PATH_VARIABLE`] names, or else the best one.
pub fn chosen() -> Result<(&'static str, Level), String> {
    let paths = paths();
    let Ok(wanted) = std::env::var(PATH_VARIABLE) else {
        return Ok(paths[0]);
    };
    paths.iter().copied().find(|(name, _)| *name == wanted).ok_or_else(|| {
        let names: Vec<_> = paths.iter().map(|(name, _)| *name).collect();
        format!("{PATH_VARIABLE} is `{wanted}`, but this CPU has only: {}", names.join(", "))
    })
}

/// The level to dispatch on. The command line has already refused a wrong [`PATH_VARIABLE`].
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| chosen().map_or_else(|_| Level::new(), |(_, level)| level));
    *LEVEL
}

/// One number per lane, in memory.
#[derive(Clone, Copy, Default, Serialize, Deserialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, vector: f32x16<S>) {
        *self = (self.load(vector.simd) + vector).into();
    }

    /// Up to [`LANES`] values, and zeros after them.
    #[inline(always)]
    pub fn padded(values: &[f32]) -> Self {
        Self(values.try_into().unwrap_or_else(|_| std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0))))
    }

    pub fn zeros(count: usize) -> Vec<Self> {
        bytemuck::zeroed_vec(count)
    }

    pub fn flat(vectors: &[Self]) -> &[f32] {
        bytemuck::cast_slice(vectors)
    }

    pub fn flat_mut(vectors: &mut [Self]) -> &mut [f32] {
        bytemuck::cast_slice_mut(vectors)
    }
}

impl<S: Simd> From<f32x16<S>> for Lanes {
    #[inline(always)]
    fn from(vector: f32x16<S>) -> Self {
        Self(vector.to_array())
    }
}

/// One word per lane, in memory.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[repr(C, align(64))]
pub struct Words(pub [u32; LANES]);

impl Words {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> u32x16<S> {
        u32x16::load_array_ref(simd, &self.0)
    }
}

/// One number per lane, in double precision.
pub type PerLane = [f64; LANES];

/// As many lanes as one register holds.
pub type Pack<S> = <S as Simd>::f32s;
/// A yes or no for each lane of a [`Pack`].
pub type Mask<S> = <S as Simd>::mask32s;

/// The lanes that fill one register. A kernel that takes one part at a time does not run out of registers where
/// they are narrow, and gives each lane the same numbers whatever their width.
#[derive(Clone, Copy)]
pub struct Part<S> {
    pub simd: S,
    first: usize,
}

#[inline(always)]
pub fn parts<S: Simd>(simd: S) -> impl Iterator<Item = Part<S>> {
    (0..LANES / Pack::<S>::LEN).map(move |index| Part { simd, first: index * Pack::<S>::LEN })
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Pack<S> {
    Pack::<S>::splat(simd, value)
}

impl<S: Simd> Part<S> {
    #[inline(always)]
    fn lanes(self) -> Range<usize> {
        // The mask changes nothing, but shows the compiler that the range is in bounds.
        let first = self.first & (LANES - Pack::<S>::LEN);
        first..first + Pack::<S>::LEN
    }

    #[inline(always)]
    pub fn load(self, stored: &Lanes) -> Pack<S> {
        Pack::<S>::from_slice(self.simd, &stored.0[self.lanes()])
    }

    #[inline(always)]
    pub fn store(self, value: Pack<S>, stored: &mut Lanes) {
        value.store_slice(&mut stored.0[self.lanes()]);
    }

    /// Adds a short single-precision sum to a double-precision total, so that large lattices lose nothing.
    #[inline(always)]
    pub fn add(self, sum: Pack<S>, total: &mut PerLane) {
        let (low, high) = sum.widen();
        let (low_total, high_total) = total[self.lanes()].split_at_mut(Pack::<S>::LEN / 2);
        (S::f64s::from_slice(self.simd, low_total) + low).store_slice(low_total);
        (S::f64s::from_slice(self.simd, high_total) + high).store_slice(high_total);
    }

    #[inline(always)]
    pub fn load_words(self, stored: &Words) -> S::u32s {
        S::u32s::from_slice(self.simd, &stored.0[self.lanes()])
    }

    #[inline(always)]
    pub fn store_words(self, words: S::u32s, stored: &mut Words) {
        words.store_slice(&mut stored.0[self.lanes()]);
    }
}

/// Single-precision lanes of any width.
pub trait Floats<S: Simd>: SimdFloat<S, Element = f32> {}

impl<S: Simd, V: SimdFloat<S, Element = f32>> Floats<S> for V {}

#[inline(always)]
fn polynomial<S: Simd, V: Floats<S>, const N: usize>(x: V, highest_first: [f32; N]) -> V {
    let mut sum = V::splat(x.token(), highest_first[0]);
    for &coefficient in &highest_first[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// Adding 1.5 * 2^23 rounds to an integer on every path, and leaves that integer in the lowest bits.
pub const SHIFTER: f32 = 12_582_912.0;

#[inline(always)]
pub fn nearest<S: Simd, V: Floats<S>>(x: V) -> V {
    (x + SHIFTER) - SHIFTER
}

/// 2 to a power between -126 and 127, to a relative error of a few 1e-7.
#[inline(always)]
pub fn exp2<S: Simd, V: Floats<S>>(power: V) -> V {
    let taylor = [1.540_353e-4, 1.333_355_8e-3, 9.618_129e-3, 5.550_411e-2, 0.240_226_5, std::f32::consts::LN_2, 1.0];
    let whole_power = (((power + SHIFTER).bitcast::<V::Bits>() + 127u32) << 23u32).bitcast::<V>();
    polynomial(power - nearest(power), taylor) * whole_power
}

/// `exp(min(x, 0))`, to a relative error of a few 1e-6.
#[inline(always)]
pub fn exp_capped<S: Simd, V: Floats<S>>(x: V) -> V {
    exp2((x * LOG2_E).min(0.0).max(-120.0))
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let bits = x.bitcast::<i32x16<S>>();
    let exponent = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = (bits - (exponent << 23)).bitcast::<f32x16<S>>();
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(ratio * ratio, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    exponent.to_float::<f32x16<S>>().mul_add(std::f32::consts::LN_2, ratio * series)
}

/// `(cos, sin)`, to about 1e-7 for angles of a few turns.
#[inline(always)]
pub fn cos_sin<S: Simd, V: Floats<S>>(angle: V) -> (V, V) {
    let shifted = angle * FRAC_2_PI + SHIFTER;
    let (quarters, quadrant) = (shifted - SHIFTER, shifted.bitcast::<V::Bits>());
    // A quarter turn in two parts, of which the first multiplies exactly.
    let rest = quarters.mul_add(-4.838_268e-4, quarters.mul_add(-1.570_312_5, angle));
    let square = rest * rest;
    let sin = rest * polynomial(square, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
    let cos = polynomial(square, [1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    let even = (quadrant & 1u32).simd_eq(0u32);
    let (cos, sin) = (even.select(cos, -sin), even.select(sin, cos));
    let upper = (quadrant & 2u32).simd_eq(0u32);
    (upper.select(cos, -cos), upper.select(sin, -sin))
}

/// The angle of `(x, y)` in [-π, π], to about 3e-7.
#[inline(always)]
pub fn atan2<S: Simd, V: Floats<S>>(y: V, x: V) -> V {
    let (small, large) = (x.abs().min(y.abs()), x.abs().max(y.abs()).max(f32::MIN_POSITIVE));
    let ratio = small / large;
    // Abramowitz and Stegun 4.4.49.
    let fit = [
        0.002_866_225_7,
        -0.016_165_737,
        0.042_909_615,
        -0.075_289_64,
        0.106_562_64,
        -0.142_089,
        0.199_935_51,
        -0.333_331_47,
        1.0,
    ];
    let angle = ratio * polynomial(ratio * ratio, fit);
    let angle = y.abs().simd_gt(x.abs()).select(-angle + FRAC_PI_2, angle);
    x.simd_lt(0.0).select(-angle + PI, angle).copysign(y)
}

/// Transposes sixteen vectors that lie `from_stride` apart into sixteen that lie `to_stride` apart.
#[inline(always)]
pub fn transpose<S: Simd>(simd: S, from: &[Lanes], from_stride: usize, to: &mut [Lanes], to_stride: usize) {
    let mut vectors = [f32x16::splat(simd, 0.0); LANES];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = from[index * from_stride].load(simd);
    }
    // Each perfect shuffle rotates the bits of an element's place by one, so four exchange row and column.
    for _ in 0..LANES.ilog2() {
        let before = vectors;
        for index in 0..LANES / 2 {
            vectors[2 * index] = before[index].zip_low(before[index + LANES / 2]);
            vectors[2 * index + 1] = before[index].zip_high(before[index + LANES / 2]);
        }
    }
    for (index, &vector) in vectors.iter().enumerate() {
        to[index * to_stride] = vector.into();
    }
}

/// The stored state of one xoshiro128+ generator per lane.
#[derive(Clone, Serialize, Deserialize)]
pub struct LaneSeeds([Words; 4]);

impl LaneSeeds {
    pub fn draw(rng: &mut impl rand::Rng) -> Self {
        Self(std::array::from_fn(|_| Words(std::array::from_fn(|_| rng.random()))))
    }
}

/// The generators of one [`Part`], held in registers.
pub struct LaneRng<S: Simd> {
    part: Part<S>,
    state: [S::u32s; 4],
}

impl<S: Simd> LaneRng<S> {
    #[inline(always)]
    pub fn load(part: Part<S>, seeds: &LaneSeeds) -> Self {
        let [a, b, c, d] = &seeds.0;
        Self { part, state: [part.load_words(a), part.load_words(b), part.load_words(c), part.load_words(d)] }
    }

    #[inline(always)]
    pub fn store(self, seeds: &mut LaneSeeds) {
        for (word, stored) in seeds.0.iter_mut().enumerate() {
            self.part.store_words(self.state[word], stored);
        }
    }

    /// An odd number of this many bits. They are the generator's highest, since its lowest are weak.
    #[inline(always)]
    fn odd(&mut self, bits: u32) -> Pack<S> {
        let [a, b, c, d] = &mut self.state;
        let odd = ((*a + *d) >> (32 - bits)) | 1u32;
        let carried = *b << 9u32;
        *c ^= *a;
        *d ^= *b;
        *b ^= *c;
        *a ^= *d;
        *c ^= carried;
        *d = (*d << 11u32) | (*d >> 21u32);
        odd.bitcast::<S::i32s>().to_float()
    }

    /// Uniform on a grid in (0, 1) that is symmetric about one half.
    #[inline(always)]
    pub fn uniform(&mut self) -> Pack<S> {
        self.odd(24) * (1.0 / 16_777_216.0)
    }

    /// Uniform in (0, 1], on a grid that is fine enough near zero to decide on very unlikely events.
    #[inline(always)]
    pub fn chance(&mut self) -> Pack<S> {
        self.odd(31) * (1.0 / 2_147_483_648.0)
    }

    /// A whole number from 0 to `count` - 1.
    #[inline(always)]
    pub fn below(&mut self, count: f32) -> Pack<S> {
        nearest(self.uniform().mul_sub(count, 0.5)).min(count - 1.0)
    }
}

/// `cos, sin` of each angle in turn.
pub fn unit_vectors(angles: &[f32]) -> Vec<f32> {
    let mut vectors = Vec::with_capacity(2 * (angles.len() + LANES));
    fearless_simd::dispatch!(level(), simd => for chunk in angles.chunks(LANES) {
        let (cos, sin) = cos_sin(Lanes::padded(chunk).load(simd));
        vectors.extend_from_slice(cos.zip_low(sin).as_slice());
        vectors.extend_from_slice(cos.zip_high(sin).as_slice());
    });
    vectors.truncate(2 * angles.len());
    vectors
}

/// The angle of each `x, y` pair: the inverse of [`unit_vectors`].
pub fn angles(vectors: &[f32]) -> Vec<f32> {
    let mut angles = Vec::with_capacity(vectors.len() / 2 + LANES);
    fearless_simd::dispatch!(level(), simd => for chunk in vectors.chunks(2 * LANES) {
        let (front, back) = chunk.split_at(chunk.len().min(LANES));
        let (x, y) = Lanes::padded(front).load(simd).deinterleave(Lanes::padded(back).load(simd));
        angles.extend_from_slice(atan2(y, x).as_slice());
    });
    angles.truncate(vectors.len() / 2);
    angles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_match_std_on_every_path() {
        for (name, level) in paths() {
            for step in -2000..2000 {
                let x = step as f32 * 0.00731;
                let positive = x.exp();
                let [exp, log, cos, sin, angle] = fearless_simd::dispatch!(level, simd => {
                    let lanes = f32x16::splat(simd, x);
                    let (cos, sin) = cos_sin(lanes);
                    [exp_capped(lanes)[0], ln(f32x16::splat(simd, positive))[0], cos[0], sin[0], atan2(sin, cos)[0]]
                });
                assert!((exp / x.min(0.0).exp() - 1.0).abs() < 3e-6, "{name}: exp {x}");
                assert!((log - positive.ln()).abs() < 2e-6, "{name}: ln {positive}");
                assert!((cos - x.cos()).abs() < 3e-7 && (sin - x.sin()).abs() < 3e-7, "{name}: cos_sin {x}");
                assert!((angle - sin.atan2(cos)).abs() < 5e-7, "{name}: atan2 {x}");
            }
        }
    }
}
