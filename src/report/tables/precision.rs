//! How many digits the numbers of one column get.

use crate::figures::Column;
use crate::stats::Estimate;

#[derive(Clone, Copy)]
pub struct Precision {
    /// The largest value of the column.
    scale: f64,
    /// A score gets three digits, and a number of unknown meaning four.
    is_score: bool,
}

impl Precision {
    pub fn of(column: &Column, values: impl IntoIterator<Item = f64>) -> Self {
        let scale = values.into_iter().fold(0.0, |most, value| value.abs().max(most));
        Self { scale, is_score: column.better.is_some() }
    }

    pub fn show_value(self, value: f64) -> String {
        self.show(&Estimate { value, ..Estimate::UNKNOWN })
    }

    /// A value with its error. It gets more digits than its column where it is small, or its error would show as zero.
    pub fn show(self, estimate: &Estimate) -> String {
        // A value that no seed changes has only rounding for an error.
        let has_error = estimate.error > 1e-12 * self.scale;
        let mut decimals = self.decimals_for(self.scale);
        // Further digits of a value that its error swamps would be noise.
        if !has_error || estimate.value.abs() > 2.0 * estimate.error {
            decimals = decimals.max(decimals_for_digits(estimate.value, 2).min(5));
            decimals = decimals.max(if self.is_score { self.decimals_for(estimate.value) } else { 0 });
        }
        if has_error {
            decimals = decimals.max(decimals_for_digits(estimate.error, 1));
        }
        let is_plain = (self.scale == 0.0 || (1e-4..1e7).contains(&self.scale)) && decimals <= 15;
        let number = |value: f64| match value.abs() {
            0.0 if self.scale == 0.0 && !has_error => "0".to_owned(),
            ..1e7 if is_plain => format!("{value:.decimals$}"),
            _ => format!("{value:.2e}"),
        };
        if has_error {
            format!("{} ± {}", number(estimate.value), number(estimate.error))
        } else {
            number(estimate.value)
        }
    }

    fn decimals_for(self, value: f64) -> usize {
        match value.abs() {
            ..1.0 => 4 - usize::from(self.is_score),
            ..10.0 => 3 - usize::from(self.is_score),
            _ => 1,
        }
    }

    /// The value and the error as cells of a CSV file, empty where they are unknown.
    pub fn in_full(estimate: &Estimate) -> [String; 2] {
        [estimate.value, estimate.error].map(|number| if number.is_nan() { String::new() } else { number.to_string() })
    }
}

/// The decimals that show so many of a value's digits.
fn decimals_for_digits(value: f64, digits: u8) -> usize {
    if value == 0.0 { 0 } else { (f64::from(digits) - 1.0 - value.abs().log10().floor()) as usize }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_good_score_keeps_its_digits_beside_a_bad_one() {
        let shown = |value, error| Precision { scale: 28.6, is_score: true }.show(&Estimate { value, error });
        assert_eq!(shown(28.6, 1.3), "28.6 ± 1.3");
        assert_eq!(shown(11.41, 0.0496), "11.41 ± 0.05");
        assert_eq!(shown(0.1042, 0.004), "0.104 ± 0.004");
        assert_eq!(shown(2.0, 3e-7), "2.0000000 ± 0.0000003");
        assert_eq!(shown(0.042, f64::NAN), "0.042");
    }
}
