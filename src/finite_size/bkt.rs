//! The BKT temperature: where the helicity modulus falls with the size as theory says it does there.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::Curve;
use crate::random::{self, Stream};
use crate::stats::Estimate;

/// Hasenbusch's constants (cond-mat/0502556): 2/π and 1/π, corrected for configurations that wind round the torus.
const LIMIT: f64 = 0.636_508_18;
const AMPLITUDE: f64 = 0.318_899_45;

/// The law leaves out corrections in 1/L². From L = 4 to 32, helicity/T departs from it by up to this much over L²,
const SHARED_DEPARTURE: f64 = 0.2;
/// and from a pure 1/L² by about this much.
const OWN_DEPARTURE: f64 = 0.05;

/// Across a wider step in T, nothing tells how far an interpolation is off.
const WIDEST_STEP: f64 = 0.11;
const REPLICAS: usize = 200;

/// The change of a size's modulus, per unit of a departure from the law.
fn departure(curve: &Curve, temperature: f64) -> f64 {
    temperature / curve.size.pow(2) as f64
}

/// The curve as it might have come out, given also what is not known about the law at `fitted`.
fn replica(curve: &Curve, fitted: f64, shared_departure: f64, rng: &mut Stream) -> Curve {
    let own_departure = OWN_DEPARTURE * rng.sample::<f64, _>(StandardNormal);
    curve.replica(fitted, departure(curve, fitted) * (shared_departure + own_departure), rng)
}

pub struct Fit {
    pub temperature: Estimate,
    pub chi_squared_per_degree: f64,
}

/// Fits helicity/T = LIMIT + AMPLITUDE / (w + ln(w)/2), with w = ln L + C, over T and C.
///
/// The error is the scatter of the fit over replicas of the data, and grows with χ² if the law fits badly.
pub fn fit_transition(curves: &[Curve]) -> Result<Fit> {
    ensure!(curves.len() >= 3, "the fit needs at least three lattice sizes, but has {}", curves.len());
    if let Some(short) = curves.iter().find(|curve| curve.points.len() < 3) {
        bail!(
            "the fit needs the helicity at three temperatures or more for each size, but L = {} has {}; {ADD_USUAL_RANGE}",
            short.size,
            short.points.len()
        );
    }
    let [from, to] = Curve::shared_range(curves);
    ensure!(from < to, "the sizes share no range of temperatures; {ADD_USUAL_RANGE}");

    let best = best_fit(curves, from, to);
    let mut rng = random::stream("bkt", &[]);
    let mut replicas = Vec::new();
    for _ in 0..REPLICAS {
        let departure = SHARED_DEPARTURE * rng.sample::<f64, _>(StandardNormal);
        let replica = curves.iter().map(|curve| replica(curve, best.place, departure, &mut rng)).collect_vec();
        replicas.push(best_fit(&replica, from, to).place);
    }
    let scatter = (replicas.iter().map(|replica| (replica - best.place).powi(2)).sum::<f64>() / REPLICAS as f64).sqrt();

    let is_at_edge = |temperature: f64| (temperature - from).min(to - temperature) < 1e-4 * (to - from);
    ensure!(
        !is_at_edge(best.place) && replicas.iter().filter(|&&replica| is_at_edge(replica)).count() < REPLICAS / 6,
        "the temperatures from {from} to {to} do not bracket the transition within the error: the fit reaches their \
         edge; take more samples or larger lattices, or {ADD_USUAL_RANGE}"
    );
    curves.iter().try_for_each(|curve| refuse_wide_step(curve, best.place - scatter, best.place + scatter))?;
    let chi_squared_per_degree = best.value / (curves.len() - 2) as f64;
    let error = scatter * chi_squared_per_degree.max(1.0).sqrt();
    Ok(Fit { temperature: Estimate { value: best.place, error }, chi_squared_per_degree })
}

const ADD_USUAL_RANGE: &str = "add the temperatures {from: 0.75, to: 1.05, count: 13} for every size";

/// Refuses a curve that has a wide step in T anywhere between `low` and `high`.
fn refuse_wide_step(curve: &Curve, low: f64, high: f64) -> Result<()> {
    for (below, above) in curve.points.iter().map(|point| point.temperature).tuple_windows() {
        ensure!(
            above - below <= WIDEST_STEP || above <= low || high <= below,
            "the fit lies where L = {} has no helicity, between T = {below:.3} and {above:.3}, and would be a guess; \
             {ADD_USUAL_RANGE}",
            curve.size
        );
    }
    Ok(())
}

struct Minimum {
    place: f64,
    value: f64,
}

/// The temperature of least χ².
fn best_fit(curves: &[Curve], from: f64, to: f64) -> Minimum {
    // The search starts from the data's own temperatures, so that a far one cannot make it step over the transition.
    const MOST_STARTS: usize = 40;
    let inside =
        curves[0].points.iter().map(|point| point.temperature).filter(|&one| from < one && one < to).collect_vec();
    let nodes = [from].into_iter().chain(inside.iter().copied().step_by(inside.len() / MOST_STARTS + 1)).chain([to]);
    let grid =
        nodes.tuple_windows().flat_map(|(low, high)| [0.0, 0.25, 0.5, 0.75].map(|part| low + part * (high - low)));
    minimise(&grid.chain([to]).collect_vec(), |temperature| misfit(curves, temperature))
}

/// χ² at this temperature, for the best C. The curves rise in size.
fn misfit(curves: &[Curve], temperature: f64) -> f64 {
    let growths = curves.iter().map(|curve| (curve.size as f64 / curves[0].size as f64).ln()).collect_vec();
    let modulus_of = |curve: &Curve| {
        let modulus = curve.at(temperature);
        Estimate { error: modulus.error.hypot(OWN_DEPARTURE * departure(curve, temperature)), ..modulus }
    };
    let moduli = curves.iter().map(modulus_of).collect_vec();
    // The variable is 1/w at the smallest size, in which the form is nearly linear.
    let chi_squared = |inverse: f64| {
        let deviation = |(growth, modulus): (&f64, &Estimate)| {
            let w = inverse.recip() + growth;
            (modulus.value - temperature * (LIMIT + AMPLITUDE / (w + 0.5 * w.ln()))) / modulus.error
        };
        growths.iter().zip(&moduli).map(|point| deviation(point).powi(2)).sum()
    };
    minimise(&[1e-3, 0.375, 0.75, 1.125, 1.5], chi_squared).value
}

/// The best of a rising grid, refined by a ternary search between its neighbours.
fn minimise(grid: &[f64], function: impl Fn(f64) -> f64) -> Minimum {
    let best = grid.iter().map(|&place| function(place)).position_min_by(f64::total_cmp).unwrap_or(0);
    let (mut low, mut high) = (grid[best.saturating_sub(1)], grid[(best + 1).min(grid.len() - 1)]);
    for _ in 0..30 {
        let (left, right) = (0.55 * low + 0.45 * high, 0.45 * low + 0.55 * high);
        if function(left) < function(right) { high = right } else { low = left }
    }
    Minimum { place: low, value: function(low) }
}
