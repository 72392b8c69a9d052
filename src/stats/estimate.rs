//! A value with its standard error, from independent values or by the jackknife.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Sums are kept for this many blocks of consecutive samples, which the jackknife joins into runs.
pub const BLOCKS: usize = 64;

/// The block of sample `index` out of `count`. Block k starts at sample `k * count / BLOCKS`, rounded down.
pub fn block_of(index: usize, count: usize) -> usize {
    ((index + 1) * BLOCKS - 1) / count
}

/// A value and its standard error, which is NaN where the data cannot give one.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
}

impl Estimate {
    pub const UNKNOWN: Self = Self { value: f64::NAN, error: f64::NAN };

    /// The mean of independent values.
    pub fn mean_of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let value = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|x| (x - value).powi(2)).sum::<f64>() / (count - 1.0);
        Self { value, error: (variance / count).sqrt() }
    }

    /// The same value with its error multiplied by `factor`.
    pub fn widened(self, factor: f64) -> Self {
        Self { error: self.error * factor, ..self }
    }
}

/// Sums from which the mean of independent values follows, without keeping them.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        *self = Self { count: self.count + 1.0, sum: self.sum + value, squares: self.squares + value * value };
    }

    pub fn mean(&self) -> Estimate {
        let value = self.sum / self.count;
        let variance = (self.squares / self.count - value * value).max(0.0);
        Estimate { value, error: (variance / (self.count - 1.0)).sqrt() }
    }
}

impl std::iter::Sum for Moments {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| Self {
            count: all.count + part.count,
            sum: all.sum + part.sum,
            squares: all.squares + part.squares,
        })
    }
}

/// An error that comes from few values is itself uncertain. Times this, twice the error covers the truth as often
/// as two true standard deviations would.
pub(super) fn students_widening(values: usize) -> f64 {
    const BELOW_TWO_SIGMA: f64 = 0.977_25;
    StudentsT::new(0.0, 1.0, values as f64 - 1.0).map_or(f64::NAN, |law| law.inverse_cdf(BELOW_TWO_SIGMA) / 2.0)
}

/// Sums over some samples: their total weight, then their weighted sums.
pub trait Block: Clone + AsRef<[f64]> + AsMut<[f64]> {}

impl<B: Clone + AsRef<[f64]> + AsMut<[f64]>> Block for B {}

fn plus<B: Block>(mut sums: B, factor: f64, other: &B) -> B {
    sums.as_mut().iter_mut().zip(other.as_ref()).for_each(|(sum, other)| *sum += factor * other);
    sums
}

/// Estimates `statistic` of weighted means, by leaving out each of `runs` equal groups of blocks in turn.
pub(super) fn jackknife<B: Block>(blocks: &[B], runs: usize, statistic: impl Fn(&B) -> f64) -> Estimate {
    let sum = |blocks: &[B]| blocks[1..].iter().fold(blocks[0].clone(), |sum, block| plus(sum, 1.0, block));
    let of_sums = |mut sums: B| {
        let weight = sums.as_ref()[0];
        sums.as_mut().iter_mut().for_each(|sum| *sum /= weight);
        statistic(&sums)
    };
    let total = sum(blocks);
    let filled_runs = blocks.chunks(blocks.len() / runs).map(sum).filter(|run| run.as_ref()[0] > 0.0);
    let left_out: Vec<f64> = filled_runs.map(|run| of_sums(plus(total.clone(), -1.0, &run))).collect();
    let error = Estimate::mean_of(&left_out).error * (left_out.len() as f64 - 1.0);
    Estimate { value: of_sums(total), error }
}

/// Weights scaled so that the largest is one, and the logarithm of that scale.
pub fn relative_weights(log_weights: &[f64]) -> (Vec<f64>, f64) {
    let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    (log_weights.iter().map(|log| (log - largest).exp()).collect(), largest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jackknife_of_a_mean_is_the_standard_error() {
        let estimate = jackknife(&[[1.0, 2.0], [1.0, 4.0], [0.0, 0.0], [1.0, 9.0]], 4, |means| means[1]);
        assert!((estimate.value - 5.0).abs() < 1e-12);
        assert!((estimate.error - (13.0f64 / 3.0).sqrt()).abs() < 1e-12);
    }
}
