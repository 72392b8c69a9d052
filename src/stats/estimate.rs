//! A value with its standard error, from independent values or by the jackknife.

/// How many runs of consecutive samples the jackknife leaves out in turn.
pub const BLOCKS: usize = 64;

/// The jackknife block of sample `index` out of `count`.
pub fn block_of(index: usize, count: usize) -> usize {
    index * BLOCKS / count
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
}

/// Estimates `statistic` of weighted means. Each block holds its total weight, then its weighted sums.
pub fn jackknife<const N: usize>(blocks: &[[f64; N]], statistic: impl Fn(&[f64; N]) -> f64) -> Estimate {
    let total: [f64; N] = std::array::from_fn(|i| blocks.iter().map(|block| block[i]).sum());
    let of_sums = |sums: [f64; N]| statistic(&sums.map(|sum| sum / sums[0]));
    let left_out: Vec<f64> = blocks
        .iter()
        .filter(|block| block[0] > 0.0)
        .map(|block| of_sums(std::array::from_fn(|i| total[i] - block[i])))
        .collect();
    let error = Estimate::mean_of(&left_out).error * (left_out.len() as f64 - 1.0);
    Estimate { value: of_sums(total), error }
}

/// Weights scaled so that the largest is one, and the logarithm of that scale.
pub fn relative_weights(log_weights: &[f64]) -> (Vec<f64>, f64) {
    let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    (log_weights.iter().map(|log| (log - largest).exp()).collect(), largest)
}

/// Kish's effective number of samples.
pub fn effective_count(weights: &[f64]) -> f64 {
    weights.iter().sum::<f64>().powi(2) / weights.iter().map(|weight| weight * weight).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jackknife_of_a_mean_is_the_standard_error() {
        let estimate = jackknife(&[[1.0, 2.0], [1.0, 4.0], [0.0, 0.0], [1.0, 9.0]], |means| means[1]);
        assert!((estimate.value - 5.0).abs() < 1e-12);
        assert!((estimate.error - (13.0f64 / 3.0).sqrt()).abs() < 1e-12);
    }
}
