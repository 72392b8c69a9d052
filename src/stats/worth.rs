//! What a set of samples is worth: how many independent ones it equals, and what errors it can support.

use std::fmt;

use itertools::Itertools;

use super::autocorrelation::inefficiency;
use super::estimate::{BLOCKS, Block, Estimate, jackknife, students_widening};

/// An error needs at least this many independent runs of samples.
const FEWEST_RUNS: usize = 8;
/// With fewer effective samples than this, weights and repeats bias the means themselves.
const FEWEST_EFFECTIVE: f64 = 100.0;
/// If fewer samples than this carry the variance, heavier ones have probably not been drawn yet,
const FEWEST_CARRIERS: f64 = 30.0;
/// unless there are so many effective samples that no single one can move a mean far.
const PLENTY_EFFECTIVE: f64 = 2000.0;

/// Standard errors by which a correlation must stand out to lengthen the jackknife's runs, which costs little,
const HINT: f64 = 1.5;
/// and to lower the effective count, which moves a score's ceiling.
const PROOF: f64 = 4.0;

/// Why samples cannot give all that is asked of them.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// Nothing is known: a few heavy weights or long repeats rule every mean.
    RuledByFew,
    /// The means are known, but not their errors.
    TooFew,
    /// The same, because the samples follow one another too closely.
    TooCorrelated,
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::RuledByFew => {
                "a few heavy weights or long repeats rule the means and leave too few effective samples, so what they cannot tell is NaN; \
                 draw more, or train the model longer"
            }
            Self::TooFew => "fewer than 8 samples are too few for an error, so the errors are NaN; draw more",
            Self::TooCorrelated => {
                "the samples are so correlated that too few are independent, so the errors are NaN; \
                 draw more, or further apart"
            }
        })
    }
}

/// Whether independent samples can have the very same observables.
#[derive(Clone, Copy, PartialEq)]
pub enum Repetition {
    Never,
    ByChance,
}

/// The samples that do not merely repeat the one before.
fn fresh_samples(observables: [&[f64]; 2], repeats: Repetition) -> Vec<usize> {
    /// A run is put down to chance if at least this many as long are to be expected.
    const PLAUSIBLE: f64 = 1e-3;
    let keys =
        observables[0].iter().zip(observables[1]).map(|(one, other)| [one.to_bits(), other.to_bits()]).collect_vec();
    let occurrences = (repeats == Repetition::ByChance).then(|| keys.iter().counts());
    let (mut fresh, mut first) = (Vec::new(), 0);
    for run in keys.chunk_by(|one, other| one == other) {
        let is_chance = occurrences.as_ref().is_some_and(|occurrences| {
            let share = occurrences[&run[0]] as f64 / keys.len() as f64;
            let possible_starts = 1.0 + keys.len() as f64 * (1.0 - share);
            possible_starts * share.powf(run.len() as f64) >= PLAUSIBLE
        });
        fresh.extend(first..first + if is_chance { run.len() } else { 1 });
        first += run.len();
    }
    fresh
}

/// How many of the values carry the sum of their powers.
fn kish(values: &[f64], power: i32) -> f64 {
    let powers = values.iter().map(|value| value.powi(power));
    powers.clone().sum::<f64>().powi(2) / powers.map(|value| value * value).sum::<f64>()
}

/// What an error is multiplied by if only so many samples carry the variance, and not the `usual` number.
fn allowance_for_skew(carriers: f64, usual: f64) -> f64 {
    1.0 + 2.0 * (carriers.powf(-0.5) - usual.powf(-0.5))
}

#[derive(Clone, Copy)]
pub struct Worth {
    /// The number of independent, equally weighted samples that would be as good.
    pub effective: f64,
    pub doubt: Option<Doubt>,
    /// How many runs of consecutive samples count as independent. It divides [`BLOCKS`].
    runs: usize,
    /// What a plain error must be multiplied by to cover the truth.
    widening: f64,
}

impl Worth {
    /// Equally weighted samples that fall into `runs` independent runs of equal length, such as Markov chains.
    pub fn of_runs(samples: usize, runs: usize) -> Self {
        let doubt = (samples < FEWEST_RUNS).then_some(Doubt::TooFew);
        Self { effective: samples as f64, doubt, runs, widening: students_widening(runs.min(samples)) }
    }

    /// Samples that were drawn independently, and then weighted.
    pub fn of_weights(weights: &[f64]) -> Self {
        Self::of_runs(weights.len(), BLOCKS).weighted(weights, weights.len())
    }

    /// Samples of unknown history, judged by two observables of each. A run of repeats counts as one heavy sample,
    /// unless chance explains it.
    pub fn of_series(observables: [&[f64]; 2], weights: &[f64], repeats: Repetition) -> Self {
        let samples = weights.len();
        let firsts = fresh_samples(observables, repeats);
        let edges = firsts.iter().copied().chain([samples]).tuple_windows();
        let joined_weights = edges.map(|(first, next)| weights[first..next].iter().sum()).collect_vec();

        let (mut with_repeats, mut without_repeats) = (1.0f64, 1.0f64);
        for values in observables {
            with_repeats = with_repeats.max(inefficiency(values.to_vec(), HINT));
            let distinct = firsts.iter().map(|&sample| values[sample]).collect();
            without_repeats = without_repeats.max(inefficiency(distinct, PROOF));
        }
        let worth = Self::correlated(samples, with_repeats).weighted(&joined_weights, samples);
        Self { effective: worth.effective / without_repeats, ..worth }
    }

    /// Takes as many runs as the correlation allows, and makes up for what still leaks from one into the next.
    fn correlated(samples: usize, inefficiency: f64) -> Self {
        const NEGLIGIBLE: f64 = 0.1;
        const BEYOND_REPAIR: f64 = 0.35;
        // The share of the variance that runs of this length miss, if the correlation decays exponentially.
        let missed = |runs: usize| (inefficiency - inefficiency.recip()) / 2.0 * runs as f64 / samples as f64;
        let runs = [BLOCKS, BLOCKS / 2, BLOCKS / 4].into_iter().find(|&runs| missed(runs) < NEGLIGIBLE);
        let mut worth = Self::of_runs(samples, runs.unwrap_or(FEWEST_RUNS));
        if missed(worth.runs) > BEYOND_REPAIR {
            worth.doubt = Some(Doubt::TooCorrelated);
        }
        worth.widening /= (1.0 - missed(worth.runs)).sqrt();
        worth
    }

    fn weighted(mut self, weights: &[f64], samples: usize) -> Self {
        // A mean rests on the weights, and its variance on their squares, so on fewer samples still.
        let (effective, carriers, half) = (kish(weights, 1), kish(weights, 2), samples as f64 / 2.0);
        let is_sound = effective >= FEWEST_EFFECTIVE.min(half)
            && (carriers >= FEWEST_CARRIERS.min(half) || effective >= PLENTY_EFFECTIVE);
        if !is_sound {
            self.doubt = Some(Doubt::RuledByFew);
        }
        // Weights are skewed, so most sets lack their share of heavy ones, and scatter too little.
        self.widening *= allowance_for_skew(carriers, samples as f64);
        Self { effective, ..self }
    }

    /// For the mean of the weights themselves. Where nearly all are equal, its error rests on the count of the few
    /// that differ, and a set that lacks its share of those is both far off and sure of itself.
    pub fn of_mean_weight(mut self, weights: &[f64]) -> Self {
        let samples = weights.len() as f64;
        let mean = weights.iter().sum::<f64>() / samples;
        let deviations = weights.iter().map(|weight| weight - mean).collect_vec();
        // A third of Gaussian deviations carry their variance.
        let needed = allowance_for_skew(kish(&deviations, 2), samples / 3.0);
        self.widening *= (needed / allowance_for_skew(kish(weights, 2), samples)).max(1.0);
        self
    }

    /// Allows for a sample one level above the heaviest, where the weights come in levels, as for discrete spins from
    /// a crude model. All that was drawn can then look tame, while the level that matters most is missing.
    pub fn with_unseen_level(mut self, weights: &[f64]) -> Self {
        const SAME_LEVEL: f64 = 1.0 - 1e-4;
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        let (top, rest): (Vec<f64>, Vec<f64>) = weights.iter().partition(|&&weight| weight > SAME_LEVEL * heaviest);
        let second = rest.iter().copied().fold(0.0, f64::max);
        if top.len() > 1 && second > 0.0 {
            // The ground state lies twice as far below the first level as that does below the second.
            let share = heaviest * (heaviest / second).powi(2) / weights.iter().sum::<f64>();
            // Against the error of a mean, which goes as one over the root of the effective count.
            self.widening *= (2.0 * share.min(1.0) * self.effective.sqrt()).hypot(1.0);
        }
        self
    }

    /// Estimates `statistic` of weighted means. Each of the [`BLOCKS`] blocks holds its weight, then its weighted sums.
    pub fn jackknife<B: Block>(&self, blocks: &[B], statistic: impl Fn(&B) -> f64) -> Estimate {
        match self.doubt {
            Some(Doubt::RuledByFew) => Estimate::UNKNOWN,
            _ => jackknife(blocks, self.runs, statistic).widened(self.widening()),
        }
    }

    /// What an error that takes the effective samples for independent ones must be multiplied by; NaN in doubt.
    pub fn widening(&self) -> f64 {
        if self.doubt.is_some() { f64::NAN } else { self.widening }
    }
}
