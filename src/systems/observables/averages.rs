//! The averages of a system's terms at one temperature, and the observables that all systems derive from them.

use std::f64::consts::PI;

use super::sums::STRUCTURE_FACTOR;
use super::{ENERGY, MAGNETIZATION, Term};
use crate::stats::{Estimate, Worth};
use crate::systems::MOST_STATES;

/// The places in a block of sums. The total weight comes first, and the system's terms last.
pub const ENERGY_SQUARED: usize = 1;
pub const MAGNETIZATION_SQUARED: usize = 2;
pub const MAGNETIZATION_FOURTH: usize = 3;
pub const FIRST_TERM: usize = 4;

/// Where no event was seen, up to three were to be expected, at the confidence of two errors.
pub const UNSEEN_EVENTS: f64 = 1.5;

/// An observable, under the name of its column.
pub struct Named {
    pub name: String,
    pub estimate: Estimate,
}

impl Named {
    pub fn new(name: &str, estimate: Estimate) -> Self {
        Self { name: name.to_owned(), estimate }
    }
}

pub struct Averages<'a> {
    pub temperature: f64,
    pub size: usize,
    pub terms: &'a [Term],
    pub blocks: &'a [Vec<f64>],
    pub worth: &'a Worth,
    /// Whether there is more than one sample, so that they have a variance.
    pub has_variance: bool,
    /// The least energy that one spin of an ordered lattice can gain; zero for continuous spins. Discrete spins can
    /// freeze, and their errors must then allow for the excitations that were too rare to be seen.
    pub gap: f64,
    /// Whether it is near a first-order transition, where a chain may visit the other phase too seldom to show it.
    pub may_change_phase: bool,
}

impl Averages<'_> {
    fn place(&self, term: &str) -> usize {
        FIRST_TERM + self.terms.iter().position(|one| one.name == term).expect("a system asks only for its own terms")
    }

    fn sites(&self) -> f64 {
        (self.size * self.size) as f64
    }

    /// A function of the means of some terms.
    pub fn of<const N: usize>(&self, terms: [&str; N], statistic: impl Fn([f64; N]) -> f64) -> Estimate {
        let places = terms.map(|term| self.place(term));
        self.worth.jackknife(self.blocks, |means| statistic(places.map(|place| means[place])))
    }

    pub fn mean(&self, term: &str) -> Estimate {
        self.mean_at(self.place(term))
    }

    fn mean_at(&self, place: usize) -> Estimate {
        self.worth.jackknife(self.blocks, |means| means[place])
    }

    /// Widens the error of a mean per site by one event, which would add `amount` to one sample's total.
    pub fn or_one_event(&self, mean: Estimate, amount: f64) -> Estimate {
        Estimate { error: mean.error.hypot(amount / (self.sites() * self.worth.effective)), ..mean }
    }

    /// A variance that comes out too low also gets too small an error. So the error is at least that of Gaussian
    /// values, and reaches as far as the upper side of an interval that is even in the logarithm.
    pub fn like_a_variance(&self, variance: Estimate, values_per_sample: f64) -> Estimate {
        if variance.error.is_nan() || variance.value <= 0.0 {
            return Estimate { value: variance.value.clamp(0.0, f64::INFINITY), ..variance };
        }
        let gaussian = (2.0 / (values_per_sample * self.worth.effective)).sqrt();
        // Beyond this the variance is rounding, and so is its error.
        let relative = (variance.error / variance.value).max(gaussian).min(3.0);
        Estimate { error: variance.value * (2.0 * relative).exp_m1() / 2.0, ..variance }
    }

    /// At most how far the lowest excitation takes the total spin from N.
    fn spin_gap(&self) -> f64 {
        self.gap / 2.0
    }

    fn or_unseen(&self, mean: Estimate, amount: f64) -> Estimate {
        self.or_one_event(mean, UNSEEN_EVENTS * amount)
    }

    /// The columns that every system's table starts with.
    pub fn common(&self) -> Vec<Named> {
        let squared = self.or_unseen(self.mean_at(MAGNETIZATION_SQUARED), 2.0 * self.spin_gap());
        let chi = Estimate { value: self.sites() * squared.value, error: self.sites() * squared.error };
        vec![
            Named::new("energy", self.or_unseen(self.mean_at(FIRST_TERM + ENERGY), self.gap)),
            Named::new("magnetization", self.or_unseen(self.mean_at(FIRST_TERM + MAGNETIZATION), self.spin_gap())),
            Named::new("specific_heat", self.specific_heat()),
            Named::new("chi", chi),
        ]
    }

    fn specific_heat(&self) -> Estimate {
        let variance = |means: &Vec<f64>| means[ENERGY_SQUARED] - means[FIRST_TERM + ENERGY].powi(2);
        let heat = self.worth.jackknife(self.blocks, |means| self.sites() * variance(means) / self.temperature.powi(2));
        // When cold, one excitation would be a huge heat, but the Boltzmann factor leaves no room for one.
        let scaled_gap = self.gap / self.temperature;
        let most_excitations = self.worth.effective * self.sites() * MOST_STATES as f64 * (-scaled_gap).exp();
        let heat = self
            .or_unseen(self.like_a_variance(heat, 1.0), most_excitations.clamp(f64::EPSILON, 1.0) * scaled_gap.powi(2));
        if self.has_variance { heat } else { Estimate::UNKNOWN }
    }

    pub fn binder(&self) -> Named {
        let excess = |means: &Vec<f64>| means[MAGNETIZATION_FOURTH] / means[MAGNETIZATION_SQUARED].powi(2) - 1.0;
        let relative_variance = self.like_a_variance(self.worth.jackknife(self.blocks, excess), 1.0);
        let Estimate { value, error } = self.or_unseen(relative_variance, 4.0 * self.spin_gap().powi(2) / self.sites());
        let binder = Estimate { value: (2.0 - value) / 3.0, error: error.hypot(self.unseen_ordered_sample()) / 3.0 };
        Named::new("binder", if self.has_variance { binder } else { Estimate::UNKNOWN })
    }

    /// What one more sample from the ordered phase would add to ⟨m⁴⟩/⟨m²⟩². A few such samples can rule that ratio.
    fn unseen_ordered_sample(&self) -> f64 {
        /// How many times the mean its m² is taken to be. Further out, such samples are too rare to matter.
        const REACH: f64 = 20.0;
        if !self.may_change_phase {
            return 0.0;
        }
        let mean_square = self.mean_at(MAGNETIZATION_SQUARED).value;
        (REACH.min(1.0 / mean_square) - 1.0).powi(2) / self.worth.effective
    }

    /// For a system with the term of [`super::SpinSums`].
    pub fn correlation_length(&self) -> Named {
        let factor = self.place(STRUCTURE_FACTOR);
        let ratio =
            self.worth.jackknife(self.blocks, |means| means[factor] / (self.sites() * means[MAGNETIZATION_SQUARED]));
        // A frozen lattice has no structure, and no length that its samples could measure. The value is then the
        // length that one excitation would give, and the error is as large.
        let one_event = self.spin_gap() / (self.sites().powi(2) * self.worth.effective);
        let length =
            |ratio: f64| (ratio.recip() - 1.0).clamp(0.0, f64::INFINITY).sqrt() / (2.0 * (PI / self.size as f64).sin());
        let error = ratio.error.hypot(one_event);
        let ratio = if ratio.value < one_event { one_event } else { ratio.value };
        // Noise takes the ratio above one where the length is far under the lattice spacing. The root is steep
        // there, so the error is the longer of its two sides.
        let (value, longest) = (length(ratio), length((ratio.min(1.0) - error).clamp(ratio.min(1.0) / 4.0, 1.0)));
        let error = (longest - value).max(value - length(ratio + error));
        Named::new("correlation_length", Estimate { value, error })
    }
}
