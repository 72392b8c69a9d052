//! Monte Carlo and the observables against independent references.

mod critical_points;
mod discrete;
mod sticking;
pub mod systems;

use std::f64::consts::{PI, TAU};

use itertools::{Itertools, iproduct, izip};

use crate::project::{Project, assert_within_4_sigma, estimates, npy, read_npy, reference, reference_observables};

const ALGORITHMS: [&str; 2] = ["metropolis", "wolff"];

/// A project for each vector path of this machine and each algorithm, which `$algorithm` stands for.
fn every_variant(stages: &str) -> Vec<(String, Project)> {
    let devices = Project::new("").xyexp("devices").exits(0).out;
    let paths = devices.lines().next().unwrap().split("vector paths ").nth(1).unwrap().split(", ").collect_vec();
    assert!(paths.contains(&"portable"));
    let variant = |(path, algorithm): (&str, &str)| {
        let project = Project::new(&format!("params: {{algorithm: {algorithm}}}\n{stages}")).with("XYEXP_SIMD", path);
        project.run("");
        (format!("{algorithm} on {path}"), project)
    };
    iproduct!(paths, ALGORITHMS).map(variant).collect()
}

#[test]
fn every_algorithm_and_path_agrees_with_the_reference_program() {
    let table = reference_observables();
    let points = izip!(table.numbers("size").unwrap(), table.numbers("temperature").unwrap()).collect_vec();
    let stage = |(row, (size, temperature))| {
        format!(
            "  s{row}: {{kind: mcmc, size: {size}, temperatures: {temperature}, samples: 12000, keep: false, algorithm: $algorithm}}\n"
        )
    };
    for (variant, project) in
        every_variant(&format!("stages:\n{}", points.iter().copied().enumerate().map(stage).join("")))
    {
        for (row, &(size, temperature)) in points.iter().enumerate() {
            let measured = project.table(&format!("s{row}"), "observables.csv");
            for column in ["energy", "magnetization", "specific_heat", "helicity", "vortex_density", "chi"] {
                let what = format!("{variant}: {column} at L = {size}, T = {temperature}");
                assert_within_4_sigma(&what, estimates(&measured, column)[0], reference(column, size, temperature));
            }
            let diagnostics = project.table(&format!("s{row}"), "diagnostics.csv");
            for column in ["autocorrelation_energy", "autocorrelation_magnetization"] {
                assert!(diagnostics.numbers(column).unwrap()[0].abs() < 0.1, "{variant}: {column} in row {row}");
            }
        }
    }
}

#[test]
fn every_algorithm_and_path_agrees_with_hasenbusch() {
    // cond-mat/0502556, Table 1, at 1/T = 1.1199: helicity/T, chi and correlation_length/L.
    let published: [(usize, &[(f64, f64)]); 4] = [
        (16, &[(0.72536, 7e-5), (133.011, 0.009), (0.79953, 1.7e-4)]),
        (32, &[(0.70883, 7e-5), (452.114, 0.031), (0.79231, 1.8e-4)]),
        (64, &[(0.69785, 7e-5)]),
        (128, &[(0.69001, 7e-5)]),
    ];
    let temperature = 1.0 / 1.1199;
    let stages = format!(
        "x-run: &run {{kind: mcmc, temperatures: {temperature}, keep: false, algorithm: $algorithm}}
stages:
  s16: {{<<: *run, size: 16, samples: 40000}}
  s32: {{<<: *run, size: 32, samples: 8000}}
  s64: {{<<: *run, size: 64, samples: 2048, burn_in: 200, thin: 3}}
  s128: {{<<: *run, size: 128, samples: 1024, burn_in: 150, thin: 2}}"
    );
    for (variant, project) in every_variant(&stages) {
        for (size, values) in published {
            let measured = project.table(&format!("s{size}"), "observables.csv");
            for (&theirs, (column, unit)) in
                values.iter().zip([("helicity", temperature), ("chi", 1.0), ("correlation_length", size as f64)])
            {
                let (value, error) = estimates(&measured, column)[0];
                assert_within_4_sigma(
                    &format!("{variant}: {column} at L = {size}"),
                    (value / unit, error / unit),
                    theirs,
                );
            }
        }
    }
}

#[test]
fn the_ends_of_the_temperature_range_follow_their_expansions() {
    let stages = "sweep: {size: [3, 5, 12]}\nstages: {s: {kind: mcmc, size: $size, temperatures: [0.01, 100], samples: 4000, algorithm: $algorithm}}";
    for (variant, project) in every_variant(stages) {
        let table = project.table("s", "observables.csv");
        for (size, temperature, energy) in
            izip!(table.numbers("size").unwrap(), table.numbers("temperature").unwrap(), estimates(&table, "energy"))
        {
            // Each with the size of the next term of its series.
            let expected = if temperature < 1.0 {
                (-2.0 + temperature / 2.0 * (1.0 - 1.0 / (size * size)), 1e-4 / 16.0)
            } else {
                (-0.01, 5e-5)
            };
            assert_within_4_sigma(&format!("{variant}: L = {size}, T = {temperature}"), energy, expected);
        }
    }
}

#[test]
fn stored_samples_are_independent_and_depend_on_nothing_but_their_own_request() {
    let project = Project::new("stages: {s: {kind: mcmc, size: 7, temperatures: [1.1], samples: 70000}}");
    project.run("--jobs 1");
    let bytes = project.bytes("s");
    project.run("--jobs 3 --force s");
    assert_eq!(project.bytes("s"), bytes);

    let (shape, angles) = read_npy::<f32>(&project.export("s").join("angles.npy"));
    assert_eq!(shape, [1, 70000, 7, 7]);
    let energies = angles.chunks(49).map(|sample| Plain::new(sample).energy()).collect_vec();
    assert_eq!(energies.iter().map(|energy| energy.to_bits()).unique().count(), 70000);
    let mean = energies.iter().sum::<f64>() / 7e4;
    let covariance =
        |lag: usize| energies.iter().zip(&energies[lag..]).map(|(a, b)| (a - mean) * (b - mean)).sum::<f64>();
    let reported = project.table("s", "diagnostics.csv").numbers("autocorrelation_energy").unwrap()[0];
    assert!(reported < 0.1 && (covariance(1) / covariance(0) - reported).abs() < 0.002);

    project.run("--set s.temperatures=[0.4,1.1]");
    assert_eq!(
        read_npy::<f32>(&project.export("s --set s.temperatures=[0.4,1.1]").join("angles.npy")).1[angles.len()..],
        angles
    );
}

#[test]
fn errors_cover_the_scatter_between_seeds_even_for_correlated_samples() {
    let seeds = (0..60).join(", ");
    let project = Project::new(&format!(
        "sweep: {{seed: [{seeds}]}}\nstages: {{s: {{kind: mcmc, size: 6, temperatures: 1, samples: 16000, thin: 1, keep: false, seed: $seed}}}}"
    ));
    project.run("");
    for column in ["energy", "specific_heat", "helicity"] {
        let all = estimates(&project.table("s", "observables.csv"), column);
        let mean = all.iter().map(|one| one.0).sum::<f64>() / 60.0;
        let ratio = (all.iter().map(|(value, error)| ((value - mean) / error).powi(2)).sum::<f64>() / 59.0).sqrt();
        assert!((0.65..1.4).contains(&ratio), "{column}: the scatter is {ratio} times the stated error");
    }
}

/// One configuration, measured straight from the definitions.
pub struct Plain {
    size: usize,
    angles: Vec<f64>,
}

impl Plain {
    pub fn new(angles: &[f32]) -> Self {
        Self { size: angles.len().isqrt(), angles: angles.iter().map(|&angle| angle.into()).collect() }
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.angles[row % self.size * self.size + column % self.size]
    }

    fn mean(&self, of: impl Fn(usize, usize) -> f64) -> f64 {
        iproduct!(0..self.size, 0..self.size).map(|(row, column)| of(row, column)).sum::<f64>()
            / self.angles.len() as f64
    }

    pub fn energy(&self) -> f64 {
        -self.mean(|r, c| (self.at(r, c) - self.at(r + 1, c)).cos() + (self.at(r, c) - self.at(r, c + 1)).cos())
    }

    pub fn mean_spin(&self) -> (f64, f64) {
        (self.mean(|r, c| self.at(r, c).cos()), self.mean(|r, c| self.at(r, c).sin()))
    }

    /// The share of places at which a loop's winding passes `counts`.
    fn windings(&self, path: &[(usize, usize)], counts: fn(i32) -> bool) -> f64 {
        self.mean(|r, c| {
            let steps = path.iter().map(|(down, right)| self.at(r + down, c + right)).circular_tuple_windows();
            let total: f64 = steps.map(|(from, to)| (to - from + PI).rem_euclid(TAU) - PI).sum();
            f64::from(u8::from(counts((total / TAU).round() as i32)))
        })
    }
}

#[test]
fn observables_follow_their_definitions() {
    let project = Project::new(
        "stages: {s: {kind: mcmc, size: 5, temperatures: 1.6, samples: 37}, o: {kind: observables, inputs: {samples: s}}}",
    );
    project.run("");
    let angles = read_npy::<f32>(&project.export("s").join("angles.npy")).1;
    let samples = angles.chunks(25).map(Plain::new).collect_vec();
    let mean = |of: &dyn Fn(&Plain) -> f64| samples.iter().map(of).sum::<f64>() / 37.0;
    let from_mean_direction = |one: &Plain, site: usize| one.angles[site] - one.mean_spin().1.atan2(one.mean_spin().0);
    let pairs = |site| iproduct!(0..37, 0..37).filter(|(a, b)| a != b).map(move |(a, b)| (site, a, b));
    let between = |(site, a, b): (usize, usize, usize)| {
        (from_mean_direction(&samples[a], site) - from_mean_direction(&samples[b], site)).cos()
    };
    let m_squared = |one: &Plain| one.mean_spin().0.powi(2) + one.mean_spin().1.powi(2);
    let ring = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)];
    let expected = [
        ("energy", mean(&Plain::energy)),
        ("binder", 1.0 - mean(&|one| m_squared(one).powi(2)) / (3.0 * mean(&m_squared).powi(2))),
        ("vortex_density", mean(&|one| one.windings(&[(0, 0), (0, 1), (1, 1), (1, 0)], |winding| winding != 0))),
        ("vorticity", mean(&|one| one.windings(&ring, |winding| winding == 1))),
        (
            "kappa",
            (0..25).map(|site| (pairs(site).map(between).sum::<f64>() / (37.0 * 36.0)).abs()).sum::<f64>() / 25.0,
        ),
    ];
    for (stage, (column, value)) in iproduct!(["s", "o"], expected) {
        let measured = project.table(stage, "observables.csv").numbers(column).unwrap()[0];
        assert!(value != 0.0 && (measured - value).abs() < 1e-5, "{column} of {stage}: {measured} against {value}");
    }
}

#[test]
fn scores_follow_their_definitions_and_monte_carlo_reaches_the_ceiling() {
    let project = Project::new(
        "
params: {critical: {from: 0.75, to: 1.25, count: 15}}
sweep: {seed: [1, 2, 3]}
stages:
  truth: {kind: mcmc, size: 8, temperatures: $critical, samples: 500}
  other: {kind: mcmc, size: 8, temperatures: $critical, samples: 500, seed: $seed}
  perfect: {kind: metrics, inputs: {samples: other, reference: truth}, zones: {cold: 0.75}}
  ours: {kind: import, path: ours.npy, temperatures: 1, unit: radians}
  theirs: {kind: import, path: theirs.npy, temperatures: 1, unit: radians}
  known: {kind: metrics, inputs: {samples: ours, reference: theirs}}
",
    );
    // Ordered samples have m = 1 and e = -2; striped ones have m = 0 and e = 0.
    let sample = |(striped, turn): (bool, f32)| {
        (0..16).map(move |site| turn + if striped && site % 2 == 1 { PI as f32 } else { 0.0 })
    };
    project.write(
        "ours.npy",
        npy(&[4, 4, 4], [(false, 0.1), (false, 0.2), (false, 0.3), (true, 0.4)].into_iter().flat_map(sample)),
    );
    project.write("theirs.npy", npy(&[2, 4, 4], [(false, 0.5), (true, 0.6)].into_iter().flat_map(sample)));
    project.run("");
    let value = |stage: &str, column: &str| project.comparison(stage)[0][column].as_f64().unwrap();
    for (column, expected) in [
        ("overlap_magnetization", 75.0),
        ("overlap_energy", 75.0),
        ("emd_magnetization", 0.25 * 0.975),
        ("emd_energy", 0.25 * 1.975),
    ] {
        assert!((value("known", column) - expected).abs() < 1e-9, "{column}");
    }
    // Independent sets of 500 score 90.1 and 87.7 on average.
    for (column, typical) in [("overlap_magnetization", 90.1), ("overlap_energy", 87.7)] {
        assert!(
            (value("perfect", column) - typical).abs() < 1.5
                && (value("perfect", &format!("ceiling_{column}")) - typical).abs() < 1.0
        );
    }
    let cold = project.table("perfect", "metrics.csv").filtered("temperature", |cell| cell.number() == 0.75).unwrap();
    assert!(
        (value("perfect", "cold_emd_energy") - cold.numbers("emd_energy").unwrap().iter().sum::<f64>() / 3.0).abs()
            < 1e-12
    );
}

#[test]
fn refine_brings_wrong_samples_to_equilibrium_and_tracks_all_starts() {
    let project = Project::new(
        "
stages:
  source: {kind: import, path: flat.npy, temperatures: 0.9, unit: radians}
  refined: {kind: refine, inputs: {samples: source}, sweeps: 60}
  measured: {kind: observables, inputs: {samples: refined}}
",
    );
    project.write("flat.npy", npy(&[2001, 8, 8], (0..2001 * 64).map(|site| (site % 2) as f32 * 2.0)));
    project.run("");
    assert_within_4_sigma(
        "energy",
        estimates(&project.table("measured", "observables.csv"), "energy")[0],
        reference("energy", 8.0, 0.9),
    );
    let table = project.table("refined", "relaxation.csv");
    assert_eq!(table.rows.len(), 3 * 61);
    let first = estimates(&table.filtered("sweep", |cell| cell.number() == 0.0).unwrap(), "energy");
    assert!(
        (first[0].0 + 1.0 + 2f64.cos()).abs() < 1e-6 && first[1].0.abs() < 4.0 * first[1].1 && first[2].0 == -2.0,
        "{first:?}"
    );
}

#[test]
fn bkt_finds_the_transition_and_refuses_a_range_beside_it() {
    let project = Project::new(
        "
params: {range: {from: 0.82, to: 0.98, count: 5}}
sweep: {size: [12, 16, 24, 32]}
stages:
  s: {kind: mcmc, size: $size, temperatures: $range, samples: 20000, keep: false}
  fit: {kind: bkt, inputs: {observables: s}, gather: [size], min_size: 12}
  report: {kind: report, inputs: {results: [fit]}}
",
    );
    project.run("");
    let fit = &project.comparison("")[0];
    let (value, error) = (fit["t_bkt"].as_f64().unwrap(), fit["t_bkt_error"].as_f64().unwrap());
    assert_within_4_sigma("T_BKT", (value, error), (0.8929, 0.0));
    assert!(error < 0.01 && fit["chi2_per_dof"].as_f64().unwrap() < 8.0, "{fit}");
    assert!(project.read("results/e/report.html").contains("2T/π"));
    for range in ["{from: 0.6, to: 0.8, count: 3}", "{from: 1, to: 1.3, count: 3}"] {
        project
            .xyexp(&format!("run e.yaml --set 'range={range}' --set s.samples=4000"))
            .exits(1)
            .says(&["do not bracket"]);
    }
}
