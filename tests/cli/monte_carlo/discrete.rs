//! Discrete spins in the stages after `mcmc`.

use std::f32::consts::PI;

use itertools::{Itertools, iproduct};
use rand::{RngExt, SeedableRng};

use super::systems::references;
use crate::project::{Project, assert_within_4_sigma, estimates, npy};

fn mean(values: Vec<f64>) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn monte_carlo_reaches_the_ceiling_and_chance_repeats_count_in_full() {
    let project = Project::new(&format!(
        "sweep:
  seed: [{}]
  case:
    ising: {{system: ising, size: 4, temperatures: [1.5, 2, 2.5, 3]}}
    potts: {{system: {{model: potts, states: 3}}, size: 6, temperatures: [0.8, 1, 1.2, 1.4]}}
    clock: {{system: {{model: clock, states: 6}}, size: 4, temperatures: [0.4, 0.6, 0.8, 1]}}
stages:
  ours: {{kind: mcmc, system: $case.system, size: $case.size, temperatures: $case.temperatures, samples: 501, seed: $seed}}
  truth: {{kind: mcmc, system: $case.system, size: $case.size, temperatures: $case.temperatures, samples: 500, seed: $seed}}
  scores: {{kind: metrics, inputs: {{samples: ours, reference: truth}}}}",
        (0..16).join(", ")
    ));
    project.run("");
    for (case, observable) in iproduct!(["ising", "potts", "clock"], ["magnetization", "energy"]) {
        let rows = project.table("scores", "metrics.csv").filtered("case", |cell| cell.to_string() == case).unwrap();
        let [overlap, ceiling, distance, distance_ceiling] =
            ["overlap", "ceiling_overlap", "distance", "ceiling_distance"]
                .map(|score| mean(rows.numbers(&format!("{score}_{observable}")).unwrap()));
        let what = format!("{observable} of {case}: {overlap} and {ceiling}, {distance} and {distance_ceiling}");
        assert!((overlap - ceiling).abs() < 1.0 && (distance / distance_ceiling - 1.0).abs() < 0.25, "{what}");
        assert!(mean(rows.numbers("effective_samples").unwrap()) > 480.0, "{what}");
    }
}

#[test]
fn a_value_on_an_edge_is_in_the_upper_bin_however_it_rounds() {
    // One turned spin of six states has e = -2 + 2/16, which is the edge between the bins 4 and 5.
    let project = Project::new(
        "
x-file: &file {kind: import, system: {model: clock, states: 6}, temperatures: 1, unit: states, equilibrium: false}
stages:
  ours: {<<: *file, path: ours.npy}
  theirs: {<<: *file, path: theirs.npy}
  scores: {kind: metrics, inputs: {samples: ours, reference: theirs}}",
    );
    let sample =
        |state: usize, turned: usize| (0..16).map(move |site| ((state + usize::from(site == turned)) % 6) as f32);
    project.write("ours.npy", npy(&[6, 4, 4], (0..6).flat_map(|state| sample(state, 3))));
    project.write("theirs.npy", npy(&[6, 4, 4], (0..6).flat_map(|state| sample(state, 5))));
    project.run("");
    let bars = project.table("scores", "histograms.csv").filtered("observable", |cell| cell.to_string() == "energy");
    let centres = bars.unwrap().numbers("centre").unwrap();
    assert!(centres.len() == 1 && (centres[0] + 1.8625).abs() < 1e-9, "{centres:?}");
}

/// A project whose stage `raw` hands on what lies in its folder `given`, as a plugin's samples of the Ising model.
fn with_given_samples(stages: &str, angles: &[f32], log_density: f32) -> Project {
    let project = Project::new(&format!("stages:\n  raw: {{kind: given}}\n{stages}"));
    project.plugin("given", "", "cp \"$PROJECT\"/given/* .");
    let samples = angles.len() as u64 / 16;
    project.write("given/angles.npy", npy(&[1, samples, 4, 4], angles.iter().copied()));
    project.write("given/temperatures.npy", npy(&[1], [2.0]));
    project.write("given/log_density.npy", npy(&[1, samples], vec![log_density; samples as usize]));
    project.write("given/xyexp-manifest.json", r#"{"system": {"model": "ising"}}"#);
    project
}

#[test]
fn correcting_uniform_spins_gives_the_exact_free_energy() {
    // Every configuration once, in a random order, is a sample of the uniform law without the noise of its weights.
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let shuffled = (0..1u32 << 16).sorted_by_cached_key(|_| rng.random::<u64>());
    let angles = shuffled.flat_map(|bits| (0..16).map(move |site| ((bits >> site) & 1) as f32 * PI)).collect_vec();
    let stages = "  exact: {kind: correct, inputs: {samples: raw}, method: reweight}
  chain: {kind: correct, inputs: {samples: raw}}
  measured: {kind: observables, inputs: {samples: chain}}";
    let project = with_given_samples(stages, &angles, -16.0 * 2f32.ln());
    // A chain that is offered so few good samples is stuck, although its spins are discrete.
    project.xyexp("run e.yaml").exits(0).says(&["too few effective samples"]);
    assert!(project.table("measured", "observables.csv").numbers("energy").unwrap()[0].is_nan());
    let (_, log_weights) = crate::project::read_npy::<f64>(&project.export("exact").join("log_weight.npy"));
    let free_energy = -2.0 * mean(log_weights.iter().map(|log| log.exp()).collect()).ln() / 16.0;
    assert!((free_energy - references()[0].free_energy).abs() < 1e-6, "{free_energy}");
}

#[test]
fn angles_that_are_no_states_are_refused_by_every_reader() {
    for kind in ["observables", "refine", "correct"] {
        let project = with_given_samples(&format!("  s: {{kind: {kind}, inputs: {{samples: raw}}}}"), &[0.5; 32], 0.0);
        project.xyexp("run e.yaml").exits(1).says(&["the angle 0.5", "no state of the system ising"]);
    }
}

#[test]
fn refine_keeps_the_system_and_the_report_draws_it() {
    let project = Project::new(
        "
stages:
  hot: {kind: mcmc, system: {model: potts, states: 3}, size: 4, temperatures: 100, samples: 4000}
  source: {kind: import, system: {model: potts, states: 3}, path: hot/angles.npy, temperatures: 1, unit: radians}
  refined: {kind: refine, inputs: {samples: source}, sweeps: 60}
  measured: {kind: observables, inputs: {samples: refined}}
  report: {kind: report, inputs: {results: [refined, measured]}}",
    );
    project.write("hot/angles.npy", npy(&[1, 1, 4, 4], [0.0; 16]));
    project.run("hot");
    project.xyexp("export e.yaml hot --to hot").exits(0);
    project.run("");
    let exact = references().into_iter().find(|row| row.system.contains("potts") && row.size == 4.0).unwrap().energy;
    assert_within_4_sigma("refined", estimates(&project.table("measured", "observables.csv"), "energy")[0], exact);
    let last = project.table("refined", "relaxation.csv").filtered("sweep", |cell| cell.number() == 60.0).unwrap();
    estimates(&last, "energy").into_iter().for_each(|energy| assert_within_4_sigma("a start", energy, exact));
    let picture = project.read("results/e/figures/automatic/spins-refined.svg");
    let outlines = picture.split(" d=\"").skip(1).flat_map(|rest| rest.split('"').next().unwrap().split('M').skip(1));
    let corners: Vec<_> = outlines.map(|outline| outline.split(' ').count()).collect();
    assert!(corners.len() >= 4 && corners.iter().all(|&count| count == 4), "tiles, not arrows: {corners:?}");
    assert!(!project.read("results/e/report.html").contains("Not drawn"));
}

#[test]
fn errors_allow_for_a_ground_state_that_a_crude_model_never_drew() {
    // Uniform spins at T = 2 would need their two ground states, which hold two thirds of the weight.
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let excited = (1..(1u32 << 16) - 1).cycle().take(4 << 16).sorted_by_cached_key(|_| rng.random::<u64>());
    let angles = excited.flat_map(|bits| (0..16).map(move |site| ((bits >> site) & 1) as f32 * PI)).collect_vec();
    let stages = "  exact: {kind: correct, inputs: {samples: raw}, method: reweight}
  measured: {kind: observables, inputs: {samples: exact}}";
    let project = with_given_samples(stages, &angles, -16.0 * 2f32.ln());
    project.run("");
    let free_energy = estimates(&project.table("exact", "efficiency.csv"), "free_energy")[0];
    assert_within_4_sigma("free energy", free_energy, (references()[0].free_energy, 0.0));
    let energy = estimates(&project.table("measured", "observables.csv"), "energy")[0];
    assert_within_4_sigma("energy", energy, references()[0].energy);
}

#[test]
fn noise_is_not_taken_for_cold_data_but_hot_data_pass() {
    let project = Project::new(
        "stages:
  hot: {kind: mcmc, system: ising, size: 5, temperatures: 100, samples: 200}
  theirs: {kind: import, system: ising, path: hot/angles.npy, temperatures: 100, unit: radians}
  ours: {kind: mcmc, system: ising, size: 5, temperatures: [0.01, 2.27, 100], samples: 50}
  scores: {kind: metrics, inputs: {samples: other, reference: theirs}}
  other: {kind: mcmc, system: ising, size: 5, temperatures: 100, samples: 50}",
    );
    project.write("hot/angles.npy", npy(&[1, 1, 5, 5], [0.0; 25]));
    project.run("hot");
    project.xyexp("export e.yaml hot --to hot").exits(0);
    project.run("");
    // Nor does a frozen lattice's specific heat get an error that dwarfs all others.
    assert!(estimates(&project.table("ours", "observables.csv"), "specific_heat")[0].1 < 1e-6);
    let colder = project.xyexp("run e.yaml --set theirs.temperatures=2.27 --set other.temperatures=2.27");
    colder.exits(1).says(&["not in equilibrium at T = 2.27", "infinite temperature"]);
}
