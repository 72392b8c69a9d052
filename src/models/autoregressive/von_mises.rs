//! The von Mises law, whose density is exp(field · spin) / (2π I₀(|field|)), and mixtures of it.

use std::f64::consts::{PI, TAU};

use burn::prelude::*;
use rand::RngExt;

use crate::random::Stream;

/// Abramowitz and Stegun 9.8.1 to 9.8.4, lowest power first: I₀ and I₁/x below 3.75, and both times √x e⁻ˣ above.
const SMALL: [&[f64]; 2] = [
    &[1.0, 3.515_622_9, 3.089_942_4, 1.206_749_2, 0.265_973_2, 0.036_076_8, 0.004_581_3],
    &[0.5, 0.878_905_94, 0.514_988_69, 0.150_849_34, 0.026_587_33, 0.003_015_32, 0.000_324_11],
];
const LARGE: [&[f64]; 2] = [
    &[
        0.398_942_28,
        0.013_285_92,
        0.002_253_19,
        -0.001_575_65,
        0.009_162_81,
        -0.020_577_06,
        0.026_355_37,
        -0.016_476_33,
        0.003_923_77,
    ],
    &[
        0.398_942_28,
        -0.039_880_24,
        -0.003_620_18,
        0.001_638_01,
        -0.010_315_55,
        0.022_829_67,
        -0.028_953_12,
        0.017_876_54,
        -0.004_200_59,
    ],
];
const SEAM: f64 = 3.75;

fn polynomial<B: Backend>(x: &Tensor<B, 2>, lowest_first: &[f64]) -> Tensor<B, 2> {
    let (highest, rest) = lowest_first.split_last().expect("the tables are not empty");
    rest[1..].iter().rev().fold(x.clone() * *highest, |sum, &coefficient| (sum + coefficient) * x.clone()) + rest[0]
}

/// ln(2π I₀(κ)) and its derivative I₁(κ) / I₀(κ).
pub fn log_normaliser<B: Backend>(kappa: Tensor<B, 2>) -> [Tensor<B, 2>; 2] {
    let is_large = kappa.clone().greater_elem(SEAM);
    let (small, large) = (kappa.clone().clamp_max(SEAM), kappa.clone().clamp_min(SEAM));
    let (square, inverse) = ((small.clone() / SEAM).square(), large.clone().recip() * SEAM);
    let ([small_0, small_1], [large_0, large_1]) =
        (SMALL.map(|fit| polynomial(&square, fit)), LARGE.map(|fit| polynomial(&inverse, fit)));
    let scaled = small_0.clone().mask_where(is_large.clone(), large_0.clone() / large.sqrt());
    let value = (scaled * TAU).log() + kappa.mask_fill(is_large.clone().bool_not(), 0.0);
    [value, (small_1 * small / small_0).mask_where(is_large, large_1 / large_0)]
}

/// A mixture for each column: each tensor is `[components, columns]`.
pub struct Mixture<B: Backend> {
    pub logits: Tensor<B, 2>,
    pub field: [Tensor<B, 2>; 2],
}

impl<B: Backend> Mixture<B> {
    /// The log density of each column's spin, given as `[1, columns]` components.
    ///
    /// `normaliser` is the first half of [`log_normaliser`], with whatever gradient the caller needs.
    pub fn log_density(
        self,
        [x, y]: [Tensor<B, 2>; 2],
        normaliser: impl Fn(Tensor<B, 2>) -> Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let [field_x, field_y] = self.field;
        let kappa = (field_x.clone().square() + field_y.clone().square() + 1e-12).sqrt();
        log_sum_exp(self.logits.clone() + field_x * x + field_y * y - normaliser(kappa)) - log_sum_exp(self.logits)
    }
}

fn log_sum_exp<B: Backend>(terms: Tensor<B, 2>) -> Tensor<B, 2> {
    let largest = terms.clone().detach().max_dim(0);
    (terms - largest.clone()).exp().sum_dim(0).log() + largest
}

/// A unit vector in this field, by Best and Fisher's method in a form that holds for any strength.
pub fn draw(field: [f32; 2], rng: &mut Stream) -> [f32; 2] {
    let [x, y] = field.map(f64::from);
    let kappa = (x * x + y * y).sqrt();
    if !(1e-7..f64::INFINITY).contains(&kappa) {
        // A broken field gives NaN, which the caller reports; rejection would never end on it.
        let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
        return [cos, sin].map(|part| (part + 0.0 * kappa) as f32);
    }
    let ratio = (1.0 + (1.0 + 4.0 * kappa * kappa).sqrt()) / (2.0 * kappa);
    let cos = loop {
        let z = (PI * rng.random::<f64>()).cos();
        let cos = (1.0 + ratio * z) / (ratio + z);
        let (excess, chance) = (kappa * (ratio - cos), rng.random::<f64>());
        if chance < excess * (2.0 - excess) || chance <= excess * (1.0 - excess).exp() {
            break cos;
        }
    };
    let sin = (1.0 - cos * cos).max(0.0).sqrt() * if rng.random() { 1.0 } else { -1.0 };
    [(cos * x - sin * y) / kappa, (sin * x + cos * y) / kappa].map(|part| part as f32)
}

#[cfg(test)]
mod tests {
    use burn::backend::Flex;

    use super::super::super::stack::{rows, values};
    use super::*;
    use crate::stats::Estimate;

    #[test]
    fn the_normaliser_and_the_draws_agree_with_quadrature() {
        let mut rng = crate::random::stream("von Mises test", &[]);
        for kappa in [0.0, 1e-6, 0.3, 2.0, 3.74, 3.76, 12.0, 400.0] {
            let grid = (0..4000).map(|step| (TAU * f64::from(step) / 4000.0).cos());
            let weight = |cos: f64| (kappa * (cos - 1.0)).exp() * TAU / 4000.0;
            let total: f64 = grid.clone().map(weight).sum();
            let mean_cos = grid.map(|cos| cos * weight(cos)).sum::<f64>() / total;

            let [value, slope] = log_normaliser(rows::<Flex>(vec![kappa as f32], 1, &Default::default()))
                .map(|tensor| f64::from(values(tensor)[0]));
            assert!(
                (value - total.ln() - kappa).abs() < 2e-6 * kappa.max(1.0) && (slope - mean_cos).abs() < 2e-6,
                "kappa {kappa}"
            );
            let drawn: Vec<f64> = (0..200_000).map(|_| draw([0.0, kappa as f32], &mut rng)[1].into()).collect();
            let drawn = Estimate::mean_of(&drawn);
            assert!((drawn.value - mean_cos).abs() < 4.0 * drawn.error, "kappa {kappa}: {drawn:?} against {mean_cos}");
        }
    }
}
