//! What a perfect model would make zero, and the gradient of its square.
//!
//! The weight w = exp(−E/T)/q of a perfect model is the same for all configurations at one T. That gives equations
//! which hold on any sample, and whose noise shrinks with the model's error, unlike the likelihood's:
//!
//! - the *spread* of log w between samples. It is one equation a sample, but the only one that sees long waves;
//! - its *slope* by each continuous spin, or its *jump* when one discrete spin changes.

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand::seq::index;

use super::block::{Change, Row};
use super::density::{Density, WeightedRows, rows_of};
use super::lattice::Lattice;
use crate::random::Stream;
use crate::system::angle_of;

/// Beyond these bounds a residual counts linearly, so that no rare configuration rules a step.
const SPREAD_BOUND: f64 = 2.0;
const LOCAL_BOUND: f32 = 0.3;
/// The largest turn, in thermal widths, by which the gradient of the slopes is taken as a finite difference.
const LARGEST_TURN: f32 = 0.02;
/// A change costs some twenty conditionals, so a lattice gets at most one for this many learned sites.
const SITES_PER_CHANGE: usize = 8;

/// A step's loss.
pub struct Residuals {
    /// The sum of [`huber`] over the excesses of log w above their group's mean, per site.
    pub spread: f64,
    /// The same over the slopes or the jumps.
    pub local: f64,
    /// Rows of `lattices` whose weighted log densities have the loss's gradient.
    pub lattices: Vec<Lattice>,
    pub weighted: WeightedRows,
}

/// The square up to `bound`, and a straight line beyond.
fn huber(residual: f64, bound: f64) -> f64 {
    let bounded = residual.clamp(-bound, bound);
    bounded * (2.0 * residual - bounded)
}

fn local_loss(residuals: &[f32]) -> f64 {
    residuals.iter().map(|&residual| huber(residual.into(), LOCAL_BOUND.into())).sum()
}

struct Spread {
    loss: f64,
    /// The derivative of the loss by each lattice's log q.
    pulls: Vec<f32>,
}

fn spread(density: &Density, lattices: &[Lattice], log_densities: &[f64], group: usize) -> Spread {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let (mut loss, mut pulls) = (0.0, Vec::new());
    for (lattices, log_densities) in lattices.chunks(group).zip(log_densities.chunks(group)) {
        let log_weight =
            |(lattice, log_density): (&Lattice, &f64)| lattice.log_boltzmann(&density.model.bond) - log_density;
        let log_weights: Vec<f64> = lattices.iter().zip(log_densities).map(log_weight).collect();
        let excesses = log_weights.iter().map(|one| one - mean(&log_weights));
        loss += excesses.clone().map(|excess| huber(excess, SPREAD_BOUND)).sum::<f64>();
        let bounded: Vec<f64> = excesses.map(|excess| excess.clamp(-SPREAD_BOUND, SPREAD_BOUND)).collect();
        pulls.extend(bounded.iter().map(|excess| -2.0 * (excess - mean(&bounded)) as f32));
    }
    Spread { loss, pulls }
}

impl Residuals {
    /// Turns sums over the lattices into means over their sites.
    fn per_site(mut self, sites: usize) -> Self {
        self.weighted.weights.iter_mut().for_each(|weight| *weight /= sites as f32);
        Self { spread: self.spread / sites as f64, local: self.local / sites as f64, ..self }
    }

    /// The gradient of Σ slope² is that of log q's derivative along the slopes, which are held fixed. So it comes from
    /// two copies of each lattice that are turned a little, along the slopes and against them.
    pub fn of_continuous_spins(density: &Density, lattices: &[Lattice], group: usize) -> Self {
        let (bond, order, sloped) = (&density.model.bond, density.order, density.slopes(lattices));
        let log_densities: Vec<f64> = sloped.iter().map(|one| one.log_density).collect();
        let Spread { loss, pulls } = spread(density, lattices, &log_densities, group);
        let mut residuals = Self { spread: loss, local: 0.0, lattices: Vec::new(), weighted: WeightedRows::default() };
        for ((lattice, sloped), pull) in lattices.iter().zip(&sloped).zip(pulls) {
            // Slopes are taken over the angle that a spin wanders, so that all temperatures count alike.
            let width = (lattice.temperature / bond.stiffness()).min(1.0).sqrt();
            // The exact sites' conditionals cancel their bonds, so w does not depend on them.
            let learned = order.turns[..order.learned].iter().map(|turn| turn.site);
            let slopes = learned.clone().map(|site| width * (lattice.slope(bond, site) - sloped.slopes[site]));
            let slopes: Vec<f32> = slopes.collect();
            residuals.local += local_loss(&slopes);
            let steepest = slopes.iter().fold(1e-6, |steepest: f32, slope| steepest.max(slope.abs())).min(LOCAL_BOUND);
            let reach = LARGEST_TURN / steepest;
            for sense in [1.0, -1.0] {
                let mut turned = lattice.clone();
                for (site, slope) in learned.clone().zip(&slopes) {
                    let (angle, [x, y]) =
                        (sense * reach * width * slope.clamp(-LOCAL_BOUND, LOCAL_BOUND), turned.spins[site]);
                    let (cos, sin) = (1.0 - angle * angle / 2.0, angle - angle.powi(3) / 6.0);
                    turned.spins[site] = [x * cos - y * sin, x * sin + y * cos];
                }
                for turn in 0..order.learned {
                    residuals.weighted.add(Row::new(residuals.lattices.len(), turn), pull / 2.0 - sense / reach);
                }
                residuals.lattices.push(turned);
            }
        }
        residuals.per_site(lattices.len() * order.turns.len())
    }

    /// `involving` is [`super::order::Order::turns_involving`].
    pub fn of_discrete_spins(
        density: &Density,
        involving: &[Vec<usize>],
        lattices: Vec<Lattice>,
        group: usize,
        rng: &mut Stream,
    ) -> Self {
        let (bond, order, count) = (&density.model.bond, density.order, lattices.len());
        let changes: Vec<(usize, Change)> = (0..count)
            .flat_map(|number| {
                likely_changes(density, &lattices[number], rng).into_iter().map(move |change| (number, change))
            })
            .collect();

        // Each changed row, with the change that it belongs to; the learned ones first.
        let mut changed: Vec<(usize, Row)> = Vec::new();
        for (index, &(lattice, change)) in changes.iter().enumerate() {
            changed.extend(
                involving[change.site].iter().map(|&turn| (index, Row { lattice, turn, change: Some(change) })),
            );
        }
        changed.sort_by_key(|(_, row)| row.turn >= order.learned);
        let mut rows = density.all_rows(count);
        let plain = rows.len();
        rows.extend(changed.iter().map(|&(_, row)| row));
        let values = density.log_conditionals(&lattices, &rows);

        let mut before = vec![vec![0.0; order.turns.len()]; count];
        rows[..plain].iter().zip(&values).for_each(|(row, &value)| before[row.lattice][row.turn] = value);
        let log_densities: Vec<f64> = before.iter().map(|values| values.iter().copied().map(f64::from).sum()).collect();
        let Spread { loss, pulls } = spread(density, &lattices, &log_densities, group);

        let energy_jump = |&(number, Change { site, spin }): &(usize, Change)| {
            let lattice = &lattices[number];
            lattice.local_log_boltzmann(bond, site, spin) - lattice.local_log_boltzmann(bond, site, lattice.spins[site])
        };
        let mut jumps: Vec<f32> = changes.iter().map(energy_jump).collect();
        for (&(index, row), after) in changed.iter().zip(&values[plain..]) {
            jumps[index] -= after - before[row.lattice][row.turn];
        }

        let mut weighted = WeightedRows::default();
        rows_of(count, 0..order.learned).for_each(|row| weighted.add(row, pulls[row.lattice]));
        for &(index, row) in changed.iter().take_while(|(_, row)| row.turn < order.learned) {
            let pull = -2.0 * jumps[index].clamp(-LOCAL_BOUND, LOCAL_BOUND);
            weighted.add(row, pull);
            weighted.weights[row.lattice * order.learned + row.turn] -= pull;
        }
        Self { spread: loss, local: local_loss(&jumps), lattices, weighted }.per_site(count * order.turns.len())
    }
}

/// Changes of single learned sites, as a heat bath would make them: those are the ones that decide the weights.
fn likely_changes(density: &Density, lattice: &Lattice, rng: &mut Stream) -> Vec<Change> {
    let (bond, order) = (&density.model.bond, density.order);
    let states = bond.states.expect("the spins are discrete");
    let angles: Vec<f32> = (0..states).map(|state| angle_of(state as f32, states as f32)).collect();
    let spins = crate::simd::unit_vectors(&angles);
    let (spins, mut changes) = (spins.as_chunks::<2>().0, Vec::new());
    let most = order.learned.div_ceil(SITES_PER_CHANGE);
    for turn in index::sample(rng, order.learned, order.learned) {
        let site = order.turns[turn].site;
        let logits: Vec<f32> = spins.iter().map(|&spin| lattice.local_log_boltzmann(bond, site, spin)).collect();
        let peak = logits.iter().copied().fold(f32::MIN, f32::max);
        // A lattice of NaN has no changes, and the loss then says so.
        let Ok(heat_bath) = WeightedIndex::new(logits.iter().map(|logit| (logit - peak).exp())) else { break };
        let (spin, [x, y]) = (spins[rng.sample(heat_bath)], lattice.spins[site]);
        if (spin[0] - x).abs() + (spin[1] - y).abs() > 1e-3 {
            changes.push(Change { site, spin });
        }
        if changes.len() == most {
            break;
        }
    }
    changes
}
