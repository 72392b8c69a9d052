//! Random numbers that are a function of a key and a counter, so that every device can make the same ones by itself.
//!
//! The function is Threefry-2×32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").

use std::f32::consts::TAU;

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*, u32x16};
use rand::RngExt;

use crate::random::Stream;
use crate::simd::{self, LANES};

/// Threefry's constants: the rotation of each round in turn, and what makes the third word of its key.
pub const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
pub const KEY_PARITY: u32 = 0x1BD1_1BDA;
/// The key is added again after every few rounds.
pub const ROUNDS_PER_INJECTION: usize = 4;
pub const INJECTIONS: usize = 5;

#[derive(Clone, Copy, Default)]
pub struct Key(pub [u32; 2]);

impl Key {
    pub fn draw(rng: &mut Stream) -> Self {
        Self(rng.random())
    }
}

/// Two random words for each lane.
#[inline(always)]
pub fn threefry<S: Simd>([first, second]: [u32x16<S>; 2], counter: [u32x16<S>; 2]) -> [u32x16<S>; 2] {
    let key = [first, second, first ^ second ^ KEY_PARITY];
    let (mut x, mut y) = (counter[0] + key[0], counter[1] + key[1]);
    for injection in 1..=INJECTIONS {
        for round in 0..ROUNDS_PER_INJECTION {
            let rotation = ROTATIONS[((injection - 1) * ROUNDS_PER_INJECTION + round) % ROTATIONS.len()];
            x += y;
            y = ((y << rotation) | (y >> (32 - rotation))) ^ x;
        }
        x += key[injection % 3];
        y += key[(injection + 1) % 3] + injection as u32;
    }
    [x, y]
}

/// Uniform in (0, 1), from a word's highest 23 bits.
#[inline(always)]
pub fn uniform<S: Simd>(word: u32x16<S>) -> f32x16<S> {
    ((word >> 8u32) | 1u32).bitcast::<i32x16<S>>().to_float::<f32x16<S>>() * (1.0 / 16_777_216.0)
}

/// A matrix of independent Gaussian numbers round zero. Each counter gives two that lie side by side.
#[derive(Clone, Copy)]
pub struct Normals {
    pub key: Key,
    pub rows: usize,
    pub columns: usize,
    pub width: f32,
}

impl Normals {
    /// Of unit width.
    pub fn draw(rng: &mut Stream, rows: usize, columns: usize) -> Self {
        Self { key: Key::draw(rng), rows, columns, width: 1.0 }
    }

    pub fn values(self) -> Vec<f32> {
        let count = self.rows * self.columns;
        let mut values = vec![[[0.0; LANES]; 2]; count.div_ceil(2 * LANES)];
        dispatch!(simd::level(), simd => {
            let key = [u32x16::splat(simd, self.key.0[0]), u32x16::splat(simd, self.key.0[1])];
            let mut counter = u32x16::load_array_ref(simd, &std::array::from_fn(|lane| lane as u32));
            for [low, high] in &mut values {
                let [first, second] = threefry(key, [counter, u32x16::splat(simd, 0)]);
                let radius = (simd::ln(uniform(first)) * -2.0).sqrt() * self.width;
                let (cos, sin) = simd::cos_sin(uniform(second) * TAU);
                (radius * cos).zip_low(radius * sin).store_array(low);
                (radius * cos).zip_high(radius * sin).store_array(high);
                counter += LANES as u32;
            }
        });
        let mut values = values.into_flattened().into_flattened();
        values.truncate(count);
        values
    }
}

#[cfg(test)]
pub fn normals(rng: &mut Stream, count: usize) -> Vec<f32> {
    Normals::draw(rng, 1, count).values()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known answers that Random123 publishes.
    #[test]
    fn the_words_are_threefrys_on_every_path() {
        let known: [[[u32; 2]; 3]; 3] = [
            [[0, 0], [0, 0], [0x6b20_0159, 0x99ba_4efe]],
            [[u32::MAX; 2], [u32::MAX; 2], [0x1cb9_96fc, 0xbb00_2be7]],
            [[0x1319_8a2e, 0x0370_7344], [0x243f_6a88, 0x85a3_08d3], [0xc492_3a9c, 0x483d_f7a0]],
        ];
        for ((name, level), [key, counter, answer]) in itertools::iproduct!(simd::paths(), known) {
            let words = dispatch!(level, simd => {
                let lanes = |words: [u32; 2]| words.map(|word| u32x16::splat(simd, word));
                threefry(lanes(key), lanes(counter)).map(|word| word[LANES - 1])
            });
            assert_eq!(words, answer, "{name}");
        }
    }

    #[test]
    fn normals_have_gaussian_moments() {
        let values = normals(&mut crate::random::stream("test", &[]), 1_000_001);
        let moment = |power| values.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / values.len() as f64;
        assert!(moment(1).abs() < 0.004 && (moment(2) - 1.0).abs() < 0.006 && (moment(4) - 3.0).abs() < 0.04);
    }
}
