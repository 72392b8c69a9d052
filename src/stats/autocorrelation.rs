//! How strongly the values of a series remember their predecessors.

use serde::{Deserialize, Serialize};

/// The autocorrelation as a function of the lag, for `chains` interleaved series.
///
/// All chains share one mean, so a chain that is stuck or drifting shows as correlation. Values that are all the
/// same, as those of frozen discrete spins are, show none.
pub fn autocorrelation(values: &[f64], chains: usize) -> impl Fn(usize) -> f64 + use<> {
    // Counted from the first value, the mean of equal values is exact.
    let first = values.first().copied().unwrap_or(0.0);
    let mean = first + values.iter().map(|value| value - first).sum::<f64>() / values.len() as f64;
    let centred: Vec<f64> = values.iter().map(|value| value - mean).collect();
    let covariance = move |lag: usize| {
        let later = &centred[(lag * chains).min(centred.len())..];
        centred.iter().zip(later).map(|(a, b)| a * b).sum::<f64>() / later.len().max(1) as f64
    };
    let variance = covariance(0);
    move |lag| if variance > 0.0 { covariance(lag) / variance } else { 0.0 }
}

/// The integrated autocorrelation time, summed over Sokal's window; one half for independent values.
pub fn integrated_time(values: &[f64]) -> f64 {
    const LONGEST_WINDOW: usize = 2000;
    let correlation = autocorrelation(values, 1);
    let mut time = 0.5;
    for lag in 1..(values.len() / 2).min(LONGEST_WINDOW) {
        time += correlation(lag);
        if lag as f64 >= 6.0 * time {
            break;
        }
    }
    time.max(0.5)
}

/// How many consecutive values of a series are worth one independent value; 1 if none shows a correlation that is
/// `evidence` times its noise.
///
/// Averaging neighbours halves the series and multiplies the variance of its mean by 1 + ρ, which is repeated until
/// no correlation is left (Flyvbjerg and Petersen). That takes linear time, and also finds a weak, slow drift.
pub(super) fn inefficiency(mut values: Vec<f64>, evidence: f64) -> f64 {
    const SHORTEST: usize = 16;
    /// What `mcmc` leaves between its samples by default.
    const HARMLESS: f64 = 0.1;
    let (mut product, mut inefficiency, mut last_was_clear) = (1.0, 1.0, false);
    while values.len() >= SHORTEST {
        let correlation = autocorrelation(&values, 1)(1).max(0.0);
        let is_clear = correlation > (evidence / (values.len() as f64).sqrt()).max(HARMLESS);
        product *= 1.0 + correlation;
        // The step after a clear one holds its tail, even if that drowns in noise.
        if is_clear || last_was_clear {
            inefficiency = product;
        }
        last_was_clear = is_clear;
        values = values.as_chunks().0.iter().map(|[first, second]| (first + second) / 2.0).collect();
    }
    inefficiency
}

/// The correlation of each value with its predecessor, without keeping the series.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LagOne {
    pairs: f64,
    sum: f64,
    squares: f64,
    products: f64,
}

impl LagOne {
    pub fn add(&mut self, previous: f64, next: f64) {
        self.pairs += 1.0;
        self.sum += (previous + next) / 2.0;
        self.squares += (previous * previous + next * next) / 2.0;
        self.products += previous * next;
    }

    pub fn merge(&mut self, other: &Self) {
        self.pairs += other.pairs;
        self.sum += other.sum;
        self.squares += other.squares;
        self.products += other.products;
    }

    pub fn variance(&self) -> f64 {
        self.squares / self.pairs - (self.sum / self.pairs).powi(2)
    }

    /// Zero for values that never vary.
    pub fn correlation(&self) -> f64 {
        let covariance = self.products / self.pairs - (self.sum / self.pairs).powi(2);
        if self.variance() > 0.0 { covariance / self.variance() } else { 0.0 }
    }

    /// The standard error of [`Self::correlation`] for independent values.
    pub fn error(&self) -> f64 {
        self.pairs.sqrt().recip()
    }
}
