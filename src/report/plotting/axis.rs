//! One axis of a chart: its range, its ticks, and where a value lies on it.

use itertools::Itertools;

use crate::report::drawing::font;

/// What is asked of an axis.
#[derive(Clone, Default)]
pub struct Axis {
    /// The column's name, for the CSV.
    pub name: String,
    pub title: String,
    pub is_logarithmic: bool,
    /// Its ends, unless the values are to decide.
    pub range: Option<[f64; 2]>,
    /// For an axis of words, the word at each whole number from zero.
    pub categories: Vec<String>,
}

pub struct Tick {
    pub value: f64,
    /// Empty for a minor tick.
    pub label: String,
}

/// An axis fitted to its values.
pub struct Scale {
    low: f64,
    high: f64,
    is_logarithmic: bool,
    pub ticks: Vec<Tick>,
}

/// With no more distinct values than this, such as lattice sizes, a logarithmic axis has its ticks at them.
const MOST_OWN_TICKS: usize = 8;

impl Axis {
    /// Larger values would overflow in the arithmetic of the ticks.
    pub fn can_show(&self, value: f64) -> bool {
        value.abs() < 1e100 && (!self.is_logarithmic || value > 1e-100)
    }

    pub fn label_at(&self, value: f64) -> String {
        self.categories.get(value as usize).cloned().unwrap_or_else(|| value.to_string())
    }

    /// Covers `values`, with this share of their span to spare at each end.
    pub fn fitted(&self, values: impl Iterator<Item = f64>, margin: f64) -> Scale {
        let values = values.filter(|&value| self.can_show(value)).sorted_by(f64::total_cmp).dedup().collect_vec();
        let [low, high] = match self.range {
            Some(ends) => ends,
            None if !self.categories.is_empty() => [-0.5, self.categories.len() as f64 - 0.5],
            None => self.around(&values, margin),
        };
        let are_few_and_whole = values.len() <= MOST_OWN_TICKS && values.iter().all(|value| value.fract() == 0.0);
        let mut ticks = if !self.categories.is_empty() {
            self.categories
                .iter()
                .zip(0..)
                .map(|(word, place)| Tick { value: place.into(), label: word.clone() })
                .collect()
        } else if self.is_logarithmic && are_few_and_whole {
            values.iter().map(|&value| Tick { value, label: short(value) }).collect()
        } else if self.is_logarithmic && high > 8.0 * low {
            logarithmic_ticks(low, high)
        } else {
            linear_ticks(low, high)
        };
        ticks.retain(|tick| (low..=high).contains(&tick.value));
        Scale { low, high, is_logarithmic: self.is_logarithmic, ticks }
    }

    fn around(&self, rising: &[f64], margin: f64) -> [f64; 2] {
        let along =
            |value: Option<&f64>| value.map_or(0.0, |&value| if self.is_logarithmic { value.ln() } else { value });
        let (low, high) = (along(rising.first()), along(rising.last()));
        let is_one_value = high - low <= 1e-9 * high.abs().max(1e-90);
        let spare = if is_one_value { 0.05 * high.abs().max(0.2) } else { margin * (high - low) };
        [low - spare, high + spare].map(|end| if self.is_logarithmic { end.exp() } else { end })
    }
}

impl Scale {
    /// How far along the axis a value lies, from 0 to 1. One far outside is brought near, for the clip to remove.
    pub fn share(&self, value: f64) -> f64 {
        let share = match self.is_logarithmic {
            true => (value.max(f64::MIN_POSITIVE) / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        };
        share.clamp(-50.0, 50.0)
    }

    pub fn widest_label(&self) -> f64 {
        self.ticks.iter().map(|tick| font::width(&tick.label)).fold(0.0, f64::max)
    }
}

fn linear_ticks(low: f64, high: f64) -> Vec<Tick> {
    let least_step = (high - low) / 7.5;
    let decade = 10f64.powf(least_step.log10().floor());
    let step = [1.0, 2.0, 5.0].map(|factor| factor * decade).into_iter().find(|&step| step >= least_step);
    let step = step.unwrap_or(10.0 * decade);
    let decimals = (-(step.log10() + 1e-9).floor()).max(0.0) as usize;
    let is_plain = (1e-3..1e6).contains(&low.abs().max(high.abs()));
    let tick = |place: u8| {
        let value = ((low / step).ceil() + f64::from(place)) * step + 0.0;
        Tick { value, label: if is_plain { format!("{value:.decimals$}").replace('-', "−") } else { short(value) } }
    };
    (0..=7).map(tick).collect()
}

fn logarithmic_ticks(low: f64, high: f64) -> Vec<Tick> {
    let decades = (high / low).log10();
    let stride = (decades / 6.0).ceil() as i32;
    let mut ticks = Vec::new();
    for power in (low.log10().floor() as i32..=high.log10().ceil() as i32).filter(|power| power % stride == 0) {
        for factor in if stride == 1 { 1..10 } else { 1..2 } {
            let value = f64::from(factor) * 10f64.powi(power);
            let label = match factor {
                1 if low < 1e-3 || high > 1e5 => power_of_ten(power),
                1 => short(value),
                2 | 5 if decades < 2.0 => short(value),
                _ => String::new(),
            };
            ticks.push(Tick { value, label });
        }
    }
    ticks
}

/// A round number in its shortest form: `0.02`, `3×10⁶`.
fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.11e}").parse().unwrap_or(value);
    let scientific = format!("{rounded:e}");
    let text = match scientific.split_once('e') {
        Some((digits, power)) if rounded != 0.0 && !(1e-3..1e6).contains(&rounded.abs()) => {
            format!("{digits}×{}", power_of_ten(power.parse().unwrap_or(0)))
        }
        _ => rounded.to_string(),
    };
    text.replace('-', "−")
}

fn power_of_ten(power: i32) -> String {
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let raised = |letter: char| letter.to_digit(10).map_or('⁻', |digit| RAISED[digit as usize]);
    format!("10{}", power.to_string().chars().map(raised).join(""))
}
