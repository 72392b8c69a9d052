//! The scores of samples against a reference at one temperature.

use indexmap::IndexMap;
use rand::SeedableRng;

use crate::formats::Row;
use crate::random::{self, Stream};
use crate::stages::notes::Notes;
use crate::stages::survey::Survey;
use crate::stats::{Bins, Distribution, Score};
use crate::system::System;

/// The paper's bins.
const MAGNETIZATION_BINS: Bins = Bins { from: 0.0, to: 1.0, count: 40 };

/// From the ground state to zero. For the XY model these are the paper's too.
fn energy_bins(system: &System) -> Bins {
    Bins { from: system.physics().ground_energy(), to: 0.0, count: 80 }
}

/// A smaller reference does not show its law well enough for a ceiling within a point.
const FEWEST_FOR_CEILING: f64 = 40.0;

/// One temperature's part of each output.
pub struct Scored {
    /// The row of `metrics.csv`.
    pub row: Row,
    /// The rows of `histograms.csv`.
    pub bars: Vec<Row>,
    pub notes: Notes,
}

/// One observable on both sides.
struct Sides {
    name: &'static str,
    ours: Distribution,
    theirs: Distribution,
}

pub struct Scoring<'a> {
    pub size: usize,
    pub samples: &'a Survey,
    pub reference: &'a Survey,
}

impl Scoring<'_> {
    pub fn score(&self, seed: u64) -> Scored {
        let (samples, reference, temperature) = (self.samples, self.reference, self.samples.temperature);
        let all: IndexMap<_, _> = reference.series.keys().map(|&name| (name, self.sides(name))).collect();
        let (magnetization, energy) = (&all["magnetization"], &all["energy"]);

        let mut row = self
            .place()
            .count("samples", samples.weights.len())
            .count("reference_samples", reference.weights.len())
            .number("effective_samples", samples.worth.effective);
        let (mut rng, mut bars) =
            (random::stream("metrics", &[seed, random::temperature_word(temperature)]), Vec::new());
        for (sides, bins) in [(magnetization, MAGNETIZATION_BINS), (energy, energy_bins(&reference.system))] {
            row = self.with_scores(row, sides, bins, &mut rng);
            bars.extend(self.bars(sides, bins));
        }
        for (prefix, survey) in [("", samples), ("reference_", reference)] {
            for Sides { name, ours, theirs } in all.values() {
                let values = if prefix.is_empty() { ours } else { theirs };
                row = row
                    .number(format!("{prefix}{name}"), values.mean)
                    .number(format!("{prefix}{name}_spread"), values.spread);
            }
            if let Some(kappa) = survey.observables.kappa {
                row = row.number(format!("{prefix}kappa"), kappa);
            }
        }
        Scored { row, bars, notes: self.notes([magnetization, energy]) }
    }

    fn place(&self) -> Row {
        Row::default().count("size", self.size).number("temperature", self.samples.temperature)
    }

    fn sides(&self, name: &'static str) -> Sides {
        let is_discrete = self.reference.system.states().is_some();
        let of = |survey: &Survey| {
            Distribution::new(&survey.series[name], &survey.weights, survey.worth.effective, is_discrete)
        };
        Sides { name, ours: of(self.samples), theirs: of(self.reference) }
    }

    fn has_ceiling(&self) -> bool {
        self.reference.worth.effective >= FEWEST_FOR_CEILING
    }

    /// Adds the overlap, the EMD and the distance of one observable, each with its error and its ceiling.
    fn with_scores(&self, row: Row, Sides { name, ours, theirs }: &Sides, bins: Bins, rng: &mut Stream) -> Row {
        let counts = [self.samples, self.reference].map(|survey| survey.worth.effective);
        let (our_law, their_law) = (ours.law(), theirs.law());
        let (our_smoothed, their_smoothed) = (our_law.histogram(bins), their_law.histogram(bins));
        // Its own stream, so that the ceiling is the same for every model scored against this reference.
        let (mut ceiling_rng, mut error_rng) = (Stream::from_rng(rng), Stream::from_rng(rng));
        let (ceiling, distance_ceiling) = match self.has_ceiling() {
            true => (
                their_smoothed.resampled_score(&their_smoothed, counts, &mut ceiling_rng).mean,
                their_law.distance_ceiling(counts),
            ),
            false => (Score { overlap: f64::NAN, emd: f64::NAN }, f64::NAN),
        };

        // A sum, so that a side in doubt makes every error NaN.
        let widening = self.samples.worth.widening() + self.reference.worth.widening() - 1.0;
        let scatter = our_smoothed.resampled_score(&their_smoothed, counts, &mut error_rng).spread;
        // Resamples of a single bin never differ, although one more sample might fall outside it.
        let one_sample = counts[0].min(counts[1]).recip();
        let overlap_error = widening * scatter.overlap.hypot(100.0 * one_sample);
        let emd_error = widening * scatter.emd.hypot(bins.width() * one_sample);

        let score = ours.histogram(bins).score(&theirs.histogram(bins));
        let distance = ours.distance_from(theirs).widened(widening);
        row.with_error(&format!("overlap_{name}"), score.overlap, overlap_error)
            .number(format!("ceiling_overlap_{name}"), ceiling.overlap)
            .with_error(&format!("emd_{name}"), score.emd, emd_error)
            .number(format!("ceiling_emd_{name}"), ceiling.emd)
            .with_error(&format!("distance_{name}"), distance.value, distance.error)
            .number(format!("ceiling_distance_{name}"), distance_ceiling)
    }

    /// A row for each bin that either side reaches.
    fn bars(&self, sides: &Sides, bins: Bins) -> Vec<Row> {
        let (ours, theirs) = (sides.ours.histogram(bins).shares, sides.theirs.histogram(bins).shares);
        let bar = |bin: usize| {
            self.place()
                .text("observable", sides.name)
                .number("centre", bins.centre(bin))
                .number("width", bins.width())
                .number("samples", ours[bin])
                .number("reference", theirs[bin])
        };
        (0..bins.count).filter(|&bin| ours[bin] + theirs[bin] > 0.0).map(bar).collect()
    }

    fn notes(&self, scored: [&Sides; 2]) -> Notes {
        let (mut notes, temperature) = (Notes::default(), self.samples.temperature);
        for (side, survey) in [("scored samples", self.samples), ("reference", self.reference)] {
            if let Some(doubt) = survey.worth.doubt {
                notes.add(format!("for the {side}, {doubt}"), temperature);
            }
        }
        if !self.has_ceiling() {
            let reason =
                format!("the reference has under {FEWEST_FOR_CEILING} effective samples, so the ceilings are NaN");
            notes.add(reason, temperature);
        }
        for Sides { name, .. } in scored.into_iter().filter(|sides| !sides.theirs.varies()) {
            let reason = format!("the reference's {name} does not vary, so its distance is NaN and out of the means");
            notes.add(reason, temperature);
        }
        notes
    }
}
