//! The run before the first sample. It shows that chains from different starts agree, and finds their spacing.

use serde::{Deserialize, Serialize};

use crate::simd::{LANES, PerLane};
use crate::stats::autocorrelation;
use crate::systems::updates::Start;

/// A pilot run must be this many times as long as the spacing that it finds.
pub const PILOT_SPACINGS: usize = 40;
pub const SHORTEST_PILOT: usize = 64;
/// A longer record is thinned, so that a slow system costs no more memory than a fast one.
const LONGEST_RECORD: usize = 2048;
/// With two starts, the chains before this one start ordered, and the rest random.
pub const FIRST_HOT_CHAIN: usize = LANES / 2;

/// One observable of all chains.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Series {
    /// How far each chain is from order, at every `stride`-th sweep.
    record: Vec<PerLane>,
    /// The sweep at which the chains from the hot start were first, on average, as ordered as the others.
    met: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Pilot {
    series: Vec<Series>,
    pub sweeps: usize,
    stride: usize,
    /// The sweep at which it is next judged.
    due: usize,
}

/// What a pilot run shows so far.
pub enum Verdict {
    /// The chains are in equilibrium, and forget their state in this many sweeps.
    Spacing(usize),
    /// The chains from the two starts have not met, or only lately.
    Apart,
    /// The run is too short for its correlations.
    Correlated,
}

impl Pilot {
    pub fn new() -> Self {
        Self { series: Vec::new(), sweeps: 0, stride: 1, due: SHORTEST_PILOT }
    }

    /// Counts a sweep, and gives a verdict now and then. `disorder` measures the watched observables, as distances
    /// from their values in the ground state.
    pub fn step(&mut self, start: Start, disorder: impl FnOnce() -> Vec<PerLane>) -> Option<Verdict> {
        self.sweeps += 1;
        if !self.sweeps.is_multiple_of(self.stride) {
            return None;
        }
        let watched = disorder();
        self.series.resize(watched.len(), Series::default());
        for (series, values) in self.series.iter_mut().zip(watched) {
            let (cold, hot) = values.split_at(FIRST_HOT_CHAIN);
            if !start.is_two_sided() || hot.iter().sum::<f64>() <= cold.iter().sum() {
                series.met.get_or_insert(self.sweeps);
            }
            series.record.push(values);
        }
        if self.sweeps == LONGEST_RECORD * self.stride {
            self.stride *= 2;
            for series in &mut self.series {
                series.record = series.record.iter().skip(1).step_by(2).copied().collect();
            }
        }
        (self.sweeps >= self.due).then(|| {
            self.due = self.sweeps + self.sweeps / 4;
            self.judge(start)
        })
    }

    fn judge(&self, start: Start) -> Verdict {
        let mut widest = 1;
        for Series { record, met } in &self.series {
            // The first quarter may still remember the start.
            let Some(met) = met.filter(|&met| met <= self.sweeps / 4) else { return Verdict::Apart };
            let settled = record[record.len() / 4..].as_flattened();
            let Some(spacing) = spacing(settled, record.len() / PILOT_SPACINGS) else { return Verdict::Correlated };
            widest = widest.max(spacing * self.stride).max(if start == Start::BothPhases { met } else { 1 });
        }
        Verdict::Spacing(widest)
    }

    /// Whether some chains have stayed far from the others, compared with their own movement, all the while.
    pub fn is_split(&self) -> bool {
        self.series.iter().any(|Series { record, .. }| {
            autocorrelation(record[record.len() / 4..].as_flattened(), LANES)(record.len() / 2) > 0.8
        })
    }
}

/// The steps after which a series has forgotten itself, unless that is more than `most`.
fn spacing(series: &[f64], most: usize) -> Option<usize> {
    // A correlation of 0.2 is well above the noise; decay at the same rate reaches 0.04 at twice that lag.
    const CLEAR: f64 = 0.2;
    let correlation = autocorrelation(series, LANES);
    let mut earlier = 1.0f64;
    for lag in 1..=most {
        let now = correlation(lag).abs();
        if now < CLEAR {
            let crossing = lag as f64 - (CLEAR / now.max(0.01)).ln() / (earlier / now.max(0.01)).ln();
            return Some((2.0 * crossing).ceil() as usize).filter(|&spacing| spacing <= most);
        }
        earlier = now;
    }
    None
}
