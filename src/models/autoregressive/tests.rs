//! The hand-written derivatives against finite differences, the draws against the density that they report, and the
//! GPU against the CPU.

use std::f32::consts::{PI, TAU};

use burn::backend::Flex;
use burn::prelude::Tensor;
use fearless_simd::dispatch;
use itertools::Itertools;
use rand::RngExt;
use serde_json::json;

use super::density::{Density, WantedSample, WeightedRows, rows_of};
use super::lattice::Lattice;
use super::law::Grid;
use super::order::Order;
use super::residuals::Residuals;
use super::*;
use crate::models::noise::{Key, normals};
use crate::random::{self, Stream};
use crate::simd::{self, LANES, Lanes, Words};

const TEMPERATURE: f32 = 2.2;

/// A model with random weights, and four of its samples.
struct Fixture {
    model: Conditionals,
    order: Order,
    grid: Grid,
    weights: Vec<f32>,
    angles: Vec<Vec<f32>>,
    drawn_log_densities: Vec<f64>,
    rng: Stream,
}

impl Fixture {
    fn new(system: serde_json::Value, size: usize) -> Self {
        let model = Autoregressive { width: 7, layers: 2 }.conditionals(&system.try_into().unwrap());
        let mut rng = random::stream("autoregressive test", &[]);
        let mut fixture = Self {
            order: Order::new(size, &model.stencil.offsets),
            grid: Grid::new(&model.bond, model.stencil.harmonics, TEMPERATURE),
            weights: normals(&mut rng, model.stack.weight_count()).iter().map(|one| 0.1 * one).collect(),
            angles: Vec::new(),
            drawn_log_densities: Vec::new(),
            model,
            rng,
        };
        let wanted = (0..4).map(|seed| WantedSample { temperature: TEMPERATURE, key: Key([seed, 0]) });
        let drawn = fixture.with(&fixture.weights, |density| density.draw(&wanted.collect_vec()));
        fixture.angles = drawn.angles.chunks(size * size).map(<[f32]>::to_vec).collect();
        fixture.drawn_log_densities = drawn.log_density;
        fixture
    }

    fn with<T>(&self, weights: &[f32], work: impl FnOnce(&Density) -> T) -> T {
        let evaluator = Flex::evaluator(&self.model, Tensor::from_data(weights, &Default::default()), &());
        work(&Density { model: &self.model, order: &self.order, evaluator: &*evaluator, grid: &self.grid })
    }

    fn lattices(&self) -> Vec<Lattice> {
        self.angles.iter().map(|angles| Lattice::from_angles(angles, TEMPERATURE)).collect()
    }

    /// Holds `gradient` to the change of `loss` along itself, which is where an error would show most.
    fn assert_gradient(&self, what: &str, gradient: &[f32], loss: impl Fn(&Density) -> f64) {
        const STEP: f32 = 3e-3;
        let length = gradient.iter().map(|one| one * one).sum::<f32>().sqrt();
        let [below, above] = [-STEP, STEP].map(|step| {
            let moved = self.weights.iter().zip(gradient).map(|(weight, slope)| weight + step * slope / length);
            self.with(&moved.collect_vec(), &loss)
        });
        let change = (above - below) as f32 / (2.0 * STEP);
        assert!((change / length - 1.0).abs() < 0.01, "{what}: the loss changes by {change}, not {length}");
    }
}

fn systems() -> [serde_json::Value; 5] {
    [
        json!("xy"),
        json!({"model": "xy", "harmonics": [0.3, 0, 0.4]}),
        json!("ising"),
        json!({"model": "clock", "states": 6}),
        json!({"model": "potts", "states": 4}),
    ]
}

#[test]
fn the_likelihoods_gradient_is_its_derivative() {
    for (system, size) in itertools::iproduct!(systems(), [3, 10]) {
        let fixture = Fixture::new(system.clone(), size);
        let (lattices, mut weighted) = (fixture.lattices(), WeightedRows::default());
        rows_of(4, 0..fixture.order.learned).for_each(|row| weighted.add(row, 1.0 + row.lattice as f32));
        let gradient = fixture.with(&fixture.weights, |density| density.descent(&lattices, &weighted).gradient);
        fixture.assert_gradient(&system.to_string(), &gradient, |density| density.descent(&lattices, &weighted).loss);
    }
}

#[test]
fn slopes_are_the_derivatives_of_the_log_density_and_of_the_energy() {
    const STEP: f32 = 0.01;
    for (system, size) in itertools::iproduct!(&systems()[..2], [3, 7]) {
        let fixture = Fixture::new(system.clone(), size);
        let (lattices, bond) = (fixture.lattices(), &fixture.model.bond);
        fixture.with(&fixture.weights, |density| {
            let slopes = &density.slopes(&lattices)[0].slopes;
            for site in 0..size * size {
                let turned = [-STEP, STEP].map(|step| {
                    let mut angles = fixture.angles[0].clone();
                    angles[site] += step;
                    Lattice::from_angles(&angles, TEMPERATURE)
                });
                let derivative = |values: &[f64]| (values[1] - values[0]) as f32 / (2.0 * STEP);
                let of_density = derivative(&density.log_densities(&turned));
                let of_energy = derivative(&turned.each_ref().map(|lattice| lattice.log_boltzmann(bond)));
                assert!((slopes[site] - of_density).abs() < 5e-3, "{system}: {} against {of_density}", slopes[site]);
                assert!((lattices[0].slope(bond, site) - of_energy).abs() < 5e-3, "{system}: the energy's slope");
            }
        });
    }
}

#[test]
fn the_gradient_from_the_energy_is_the_derivative_of_its_loss() {
    for system in systems() {
        let fixture = Fixture::new(system.clone(), 6);
        let involving = fixture.order.turns_involving();
        let residuals = |density: &Density| match fixture.model.bond.states {
            Some(_) => {
                Residuals::of_discrete_spins(density, &involving, fixture.lattices(), 4, &mut fixture.rng.clone())
            }
            None => Residuals::of_continuous_spins(density, &fixture.lattices(), 4),
        };
        let gradient = fixture.with(&fixture.weights, |density| {
            let Residuals { lattices, weighted, .. } = residuals(density);
            density.descent(&lattices, &weighted).gradient
        });
        fixture.assert_gradient(&system.to_string(), &gradient, |density| {
            let Residuals { spread, local, .. } = residuals(density);
            spread + local
        });
    }
}

#[test]
fn a_draws_density_is_the_one_that_training_sees() {
    for (system, size) in itertools::iproduct!(systems(), [3, 4, 9]) {
        let fixture = Fixture::new(system.clone(), size);
        let smooth = fixture.with(&fixture.weights, |density| density.log_densities(&fixture.lattices()));
        for (smooth, drawn) in smooth.iter().zip(&fixture.drawn_log_densities) {
            assert!((smooth - drawn).abs() < 0.01 * size as f64, "{system} at L = {size}: {drawn} against {smooth}");
        }
    }
}

/// Over draws of any density q, the mean of 1/q inside an interval is that interval's length. The series are also far
/// sharper than the grid is meant for, where the smooth density would be badly wrong.
#[test]
fn draws_follow_exactly_the_density_that_they_report() {
    const BINS: usize = 40;
    const ROUNDS: usize = 30_000;
    let grid = Grid::new(&Bond::of(&System::default()), 2, 100.0);
    let mut rng = random::stream("law test", &[]);
    for (first, second, reach) in [(0.0, 0.0, PI), (1.5, -0.8, PI), (400.0, 0.0, 0.12), (60.0, 90.0, 0.12)] {
        let direction: f32 = rng.random_range(0.0..TAU);
        let (one, two) = (direction.sin_cos(), (2.0 * direction).sin_cos());
        let series = [first * one.1, first * one.0, second * two.1, second * two.0].map(|value| Lanes([value; LANES]));
        let (mut room, mut sums) = (Lanes::zeros(grid.points()), [[0.0; 2]; BINS]);
        for _ in 0..ROUNDS {
            let words = [0; 2].map(|_| Words(rng.random()));
            for draw in dispatch!(simd::level(), simd => grid.draw(simd, &series, words.map(|words| words.load(simd)), &mut room))
            {
                let from_peak = (draw.angle - direction + PI).rem_euclid(TAU) - PI;
                if let Some(sums) =
                    sums.get_mut(((from_peak / reach + 1.0) / 2.0 * BINS as f32).floor() as isize as usize)
                {
                    let inverse = f64::from(-draw.log_density).exp();
                    *sums = [sums[0] + inverse, sums[1] + inverse * inverse];
                }
            }
        }
        // The height of the chosen point alone would pass that test too, but is no function of the angle.
        let step = TAU / grid.points() as f32;
        let peak = first + second;
        let height = |point: f32| {
            let from_peak = point * step - direction;
            (first * from_peak.cos() + second * (2.0 * from_peak).cos() - peak).exp()
        };
        let area = step * (0..grid.points()).map(|point| height(point as f32)).sum::<f32>();
        let words = [0; 2].map(|_| Words(rng.random()));
        for draw in
            dispatch!(simd::level(), simd => grid.draw(simd, &series, words.map(|words| words.load(simd)), &mut room))
        {
            let (below, share) = ((draw.angle / step).floor(), (draw.angle / step).rem_euclid(1.0));
            let on_the_line = ((1.0 - share) * height(below) + share * height(below + 1.0)) / area;
            assert!((draw.log_density - on_the_line.ln()).abs() < 1e-3, "at {} for {first}, {second}", draw.angle);
        }
        let expected = f64::from(2.0 * reach) / BINS as f64 * (ROUNDS * LANES) as f64;
        let chi_square: f64 = sums.iter().map(|[sum, squares]| (sum - expected).powi(2) / squares).sum();
        assert!(chi_square < 2.0 * BINS as f64, "χ² is {chi_square} for the series {first}, {second}");
    }
}

/// All that a density gives for some lattices, by name.
#[cfg(feature = "gpu")]
fn everything(density: &Density, lattices: &[Lattice]) -> Vec<(&'static str, Vec<f32>)> {
    let narrow = |values: Vec<f64>| values.into_iter().map(|value| value as f32).collect_vec();
    let wanted = (0..3).map(|seed| WantedSample { temperature: TEMPERATURE + seed as f32, key: Key([7, seed]) });
    let drawn = density.draw(&wanted.collect_vec());
    let Residuals { spread, local, lattices: changed, weighted } = match density.model.bond.states {
        Some(_) => {
            let (involving, mut rng) = (density.order.turns_involving(), random::stream("changes", &[]));
            Residuals::of_discrete_spins(density, &involving, lattices.to_vec(), 4, &mut rng)
        }
        None => Residuals::of_continuous_spins(density, lattices, 4),
    };
    // The weights from the energy nearly cancel, which would magnify rounding.
    let weighted = WeightedRows { weights: weighted.weights.iter().map(|weight| weight.abs()).collect(), ..weighted };
    let descent = density.descent(&changed, &weighted);
    let sites = lattices[0].size.pow(2);
    vec![
        ("drawn spins", simd::unit_vectors(&drawn.angles)),
        ("drawn densities", narrow(drawn.log_density)),
        ("conditionals", density.log_conditionals(lattices, &density.all_rows(lattices.len()))),
        ("slopes", density.slopes(lattices).iter().flat_map(|one| one.slopes[..sites].to_vec()).collect()),
        ("losses", narrow(vec![spread, local, descent.loss])),
        ("gradient", descent.gradient),
    ]
}

#[cfg(feature = "gpu")]
#[test]
fn draws_densities_and_derivatives_have_parity_on_the_gpu() -> Result<()> {
    use crate::models::backend::on_device;
    use crate::models::stack::tests::assert_close;

    let Some(gpu) = *crate::models::parity::GPU else { return Ok(()) };
    for (system, size) in itertools::iproduct!(systems(), [3, 11]) {
        let fixture = Fixture::new(system.clone(), size);
        let (Fixture { model, order, grid, weights, .. }, lattices) = (&fixture, fixture.lattices());
        let expected = fixture.with(weights, |density| everything(density, &lattices));
        let evaluator: Result<_> = on_device!(gpu, |B, device| {
            Ok(B::evaluator(model, Tensor::from_data(weights.as_slice(), &device), &Default::default()))
        });
        let found = everything(&Density { model, order, grid, evaluator: &*evaluator? }, &lattices);
        for ((name, found), (_, expected)) in found.iter().zip(&expected) {
            // A discrete spin has no slopes.
            if *name != "slopes" || model.bond.states.is_none() {
                assert_close(&format!("{name} of {system} at L = {size}"), found, expected, 2e-5);
            }
        }
    }
    Ok(())
}
