//! Whether two results that were repeated over seeds differ, by Student's t.

use std::collections::BTreeMap;

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::Estimate;

/// One result's value for each seed, by the seed's label.
pub type Repeats = BTreeMap<String, f64>;

/// The difference of two means.
pub struct Difference {
    pub estimate: Estimate,
    /// The chance of so large a difference, of either sign, between equal things. NaN if no seed changes either.
    pub p_value: f64,
    pub is_paired: bool,
}

/// The mean over seeds. Its error is NaN unless they scatter: seeds that give one result are one draw.
fn mean_of(values: &[f64]) -> Estimate {
    let mean = Estimate::mean_of(values);
    if values.iter().all_equal() { Estimate { value: values[0], error: f64::NAN } } else { mean }
}

impl Difference {
    /// Pairs the results where both have the same seeds, since a shared seed shares its luck.
    pub fn between(first: &Repeats, second: &Repeats) -> Self {
        let values = [first, second].map(|repeats| repeats.values().copied().collect_vec());
        let [a, b] = values.each_ref().map(|values| mean_of(values));
        let [a_count, b_count] = values.each_ref().map(|values| values.len() as f64);
        let value = a.value - b.value;
        match (a.error.is_nan(), b.error.is_nan()) {
            (true, true) => Self::test(Estimate { value, error: f64::NAN }, f64::NAN, false),
            // A single draw would scatter like the other side's seeds, if the two were equal.
            (true, false) => {
                Self::test(Estimate { value, error: b.error * (1.0 + b_count).sqrt() }, b_count - 1.0, false)
            }
            (false, true) => {
                Self::test(Estimate { value, error: a.error * (1.0 + a_count).sqrt() }, a_count - 1.0, false)
            }
            (false, false) if first.keys().eq(second.keys()) => {
                let differences = values[0].iter().zip(&values[1]).map(|(a, b)| a - b).collect_vec();
                Self::test(Estimate::mean_of(&differences), a_count - 1.0, true)
            }
            (false, false) => {
                // Hsu's degrees of freedom, which keep the test's level where Welch's do not: with two or three seeds.
                Self::test(Estimate { value, error: a.error.hypot(b.error) }, a_count.min(b_count) - 1.0, false)
            }
        }
    }

    fn test(estimate: Estimate, degrees_of_freedom: f64, is_paired: bool) -> Self {
        let t = if estimate.value == 0.0 { 0.0 } else { (estimate.value / estimate.error).abs().min(f64::MAX) };
        let p_value = StudentsT::new(0.0, 1.0, degrees_of_freedom).map_or(f64::NAN, |law| 2.0 * law.sf(t));
        Self { estimate, p_value, is_paired }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repeats(first_seed: usize, values: &[f64]) -> Repeats {
        values.iter().enumerate().map(|(place, &value)| ((first_seed + place).to_string(), value)).collect()
    }

    #[test]
    fn p_values_follow_the_closed_form_for_two_degrees_of_freedom() {
        let two_sided = |t: f64| 1.0 - t / (2.0 + t * t).sqrt();
        let (high, low) = ([11.0, 22.0, 33.0], [10.0, 20.0, 30.0]);
        let paired = Difference::between(&repeats(0, &high), &repeats(0, &low));
        assert!(paired.is_paired && (paired.p_value - two_sided(2.0 * 3f64.sqrt())).abs() < 1e-9);
        let unpaired = Difference::between(&repeats(0, &high), &repeats(3, &low));
        assert!(!unpaired.is_paired && (unpaired.p_value - two_sided(2.0 / (221.0f64 / 3.0).sqrt())).abs() < 1e-9);
        assert!(Difference::between(&repeats(0, &[2.0; 3]), &repeats(0, &[1.0; 3])).p_value.is_nan());
    }
}
