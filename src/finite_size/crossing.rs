//! A critical point: where the Binder cumulants of different sizes cross, and how the susceptibility grows there.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{Curve, Point};
use crate::random::{self, Stream};
use crate::stats::Estimate;

const REPLICAS: usize = 400;
/// A crossing nears T_c as L to minus this power, or faster: the power is 2.75 for the Ising model, 2 for the Potts
/// model of three states, and 1.5 with logarithms for four.
const SLOWEST_CROSSING: f64 = 1.5;
/// The same for the apparent η, which only has the correction to scaling itself.
const SLOWEST_ETA: f64 = 0.8;
/// Errors by which the larger lattice must be more ordered at some T below a crossing, and less at some T above.
const CLEAR: f64 = 2.0;
/// If a cumulant falls by more than this from one temperature to the next, no interpolation can follow it.
const STEEPEST_STEP: f64 = 0.25;

/// The observables of one lattice size.
#[derive(Clone)]
pub struct Lattice {
    pub binder: Curve,
    /// The logarithm of the susceptibility N⟨m²⟩.
    pub log_chi: Curve,
}

impl Lattice {
    /// `chi` must be positive.
    pub fn new(binder: Curve, chi: &Curve) -> Self {
        let logarithm = |&Point { temperature, estimate: Estimate { value, error } }| Point {
            temperature,
            estimate: Estimate { value: value.ln(), error: error / value },
        };
        Self { binder, log_chi: Curve { size: chi.size, points: chi.points.iter().map(logarithm).collect() } }
    }

    fn size(&self) -> f64 {
        self.binder.size as f64
    }
}

/// What one pair of sizes gives.
pub struct Crossing {
    pub sizes: [usize; 2],
    /// Its error covers resampling and interpolation, but not the drift with the size.
    pub temperature: Estimate,
}

pub struct CriticalPoint {
    pub temperature: Estimate,
    pub eta: Estimate,
    /// From the smallest pair of sizes to the largest.
    pub crossings: Vec<Crossing>,
}

#[derive(Clone, Copy)]
struct Pair<'a> {
    small: &'a Lattice,
    large: &'a Lattice,
}

/// Pairs that lie about half the list apart, since close sizes cross at too flat an angle.
fn pairs(lattices: &[Lattice]) -> Vec<Pair<'_>> {
    let apart = (lattices.len() - 1) / 2;
    lattices.iter().zip(&lattices[apart..]).map(|(small, large)| Pair { small, large }).collect()
}

impl Pair<'_> {
    /// The larger lattice's cumulant less the smaller one's. It is positive in the ordered phase.
    fn lead(&self, temperature: f64) -> Estimate {
        let (small, large) = (self.small.binder.at(temperature), self.large.binder.at(temperature));
        Estimate { value: large.value - small.value, error: large.error.hypot(small.error) }
    }

    /// The lead in errors, at each temperature that either size has within their shared range.
    fn leads(&self) -> Vec<(f64, f64)> {
        let curves = [&self.small.binder, &self.large.binder];
        let [from, to] = Curve::shared_range(curves);
        let temperatures = curves.into_iter().flat_map(|curve| &curve.points).map(|point| point.temperature);
        let shared = temperatures.filter(|one| (from..=to).contains(one)).sorted_by(f64::total_cmp).dedup();
        shared.map(|one| (one, self.lead(one))).map(|(one, lead)| (one, lead.value / lead.error)).collect()
    }

    /// Far from the transition the cumulants agree, and noise makes them cross many times. The true crossing is
    /// the one with the most lead below it and the least above.
    fn crossing(&self) -> Option<f64> {
        let leads = self.leads();
        let mut so_far = 0.0;
        let sums = leads.iter().map(|(_, lead)| {
            so_far += lead;
            so_far
        });
        let last_ahead = sums.position_max_by(f64::total_cmp)?;
        let (mut low, mut high) = (leads[last_ahead].0, leads.get(last_ahead + 1)?.0);
        if leads[last_ahead].1 <= 0.0 {
            return None;
        }
        for _ in 0..40 {
            let middle = (low + high) / 2.0;
            if self.lead(middle).value > 0.0 { low = middle } else { high = middle }
        }
        Some(low)
    }

    /// The crossing, unless the data do not clearly show one.
    fn clear_crossing(&self) -> Result<f64> {
        let leads = self.leads();
        let is_clear = |crossing: &f64| {
            leads.iter().any(|(temperature, lead)| temperature <= crossing && *lead > CLEAR)
                && leads.iter().any(|(temperature, lead)| temperature > crossing && *lead < -CLEAR)
        };
        let crossing = self.crossing().filter(is_clear).with_context(|| self.unbracketed())?;
        let [low, high] = self.large.binder.bracket(crossing);
        ensure!(
            (low.estimate.value - high.estimate.value).abs() <= STEEPEST_STEP,
            "the cumulant of L = {} falls too far between T = {:.4} and {:.4} to place a crossing there; add \
             temperatures between these",
            self.large.size(),
            low.temperature,
            high.temperature
        );
        Ok(crossing)
    }

    /// The crossing and η there, with the scatter over replicas of the data as their errors.
    fn estimate(&self, rng: &mut Stream) -> Result<(Crossing, Estimate)> {
        let value = self.clear_crossing()?;
        let (mut temperatures, mut exponents) = (Vec::new(), Vec::new());
        for _ in 0..REPLICAS {
            let [small, large] = [self.small, self.large].map(|lattice| Lattice {
                binder: lattice.binder.replica(value, 0.0, rng),
                log_chi: lattice.log_chi.replica(value, 0.0, rng),
            });
            let replica = Pair { small: &small, large: &large };
            if let Some(temperature) = replica.crossing() {
                temperatures.push(temperature);
                exponents.push(replica.eta(temperature));
            }
        }
        let [low, high] = self.large.binder.bracket(value);
        ensure!(
            temperatures.len() > REPLICAS * 5 / 6,
            "the cumulants of L = {} and {} cross near T = {value:.2}, but too uncertainly for an error; add \
             temperatures between {:.4} and {:.4} and on both sides, or take more samples",
            self.small.size(),
            self.large.size(),
            low.temperature,
            high.temperature
        );
        let sizes = [self.small.binder.size, self.large.binder.size];
        let temperature = Estimate { value, error: scatter(&temperatures, value) };
        let eta = Estimate { value: self.eta(value), error: scatter(&exponents, self.eta(value)) };
        Ok((Crossing { sizes, temperature }, eta))
    }

    fn unbracketed(&self) -> String {
        format!(
            "the temperatures do not bracket a crossing of the Binder cumulants of L = {} and {} within the errors; \
             widen their range, or take more samples",
            self.small.size(),
            self.large.size()
        )
    }

    /// At a critical point, the susceptibility grows as L^(2 - η).
    fn eta(&self, temperature: f64) -> f64 {
        let growth = self.large.log_chi.at(temperature).value - self.small.log_chi.at(temperature).value;
        2.0 - growth / (self.large.size() / self.small.size()).ln()
    }

    fn scale(&self) -> f64 {
        (self.small.size() * self.large.size()).sqrt()
    }
}

/// The root mean square distance of `replicas` from `value`.
fn scatter(replicas: &[f64], value: f64) -> f64 {
    (replicas.iter().map(|replica| (replica - value).powi(2)).sum::<f64>() / replicas.len() as f64).sqrt()
}

/// Takes T_c and η from the largest pair of sizes. `lattices` rise in size.
///
/// Each error joins the scatter over replicas of the data with the drift that may be left beyond the largest pair:
/// the change since the smallest pair, continued as the slowest power that is to be expected.
pub fn find_critical_point(lattices: &[Lattice]) -> Result<CriticalPoint> {
    ensure!(lattices.len() >= 3, "the drift of the crossings needs three lattice sizes, but has {}", lattices.len());
    for Lattice { binder, log_chi } in lattices {
        let count = binder.points.len().min(log_chi.points.len());
        ensure!(count >= 3, "a crossing needs three temperatures or more, but L = {} has {count}", binder.size);
    }
    let (mut all, mut rng) = (pairs(lattices), random::stream("crossing", &[]));
    // The smallest sizes may cross far from T_c, outside the range. They are not needed while two pairs remain.
    while all.len() > 2 && all[0].clear_crossing().is_err() {
        all.remove(0);
    }
    let (mut crossings, mut etas) = (Vec::new(), Vec::new());
    for pair in &all {
        let (crossing, eta) = pair.estimate(&mut rng)?;
        crossings.push(crossing);
        etas.push(eta);
    }
    let (last, growth) = (all.len() - 1, all[all.len() - 1].scale() / all[0].scale());
    let with_drift = |first: Estimate, last: Estimate, power: f64| {
        let drift = (last.value - first.value) / (growth.powf(power) - 1.0);
        Estimate { error: last.error.hypot(drift), ..last }
    };
    Ok(CriticalPoint {
        temperature: with_drift(crossings[0].temperature, crossings[last].temperature, SLOWEST_CROSSING),
        eta: with_drift(etas[0], etas[last], SLOWEST_ETA),
        crossings,
    })
}
