//! Nothing is scored against what it was trained on, and no model learns from data that are not what they claim.

use std::f32::consts::PI;

use itertools::Itertools;
use rand::{RngExt, SeedableRng};

use crate::project::{Project, assert_within_4_sigma, estimates, npy, read_npy};

const IMPORTED: &str = "
params: {temperature: 0.9}
stages:
  data: {kind: import, path: data.npy, temperatures: $temperature, unit: radians}
  truth: {kind: import, path: truth.npy, temperatures: $temperature, unit: radians}
  model: {kind: train, inputs: {data: data}, steps: 2}
  generated: {kind: sample, inputs: {model: model}, temperatures: $temperature, samples: 50}
  refined: {kind: refine, inputs: {samples: generated}, sweeps: 1}
  scores: {kind: metrics, inputs: {samples: refined, reference: truth}}
";

/// True samples of a 4 x 4 lattice.
fn monte_carlo(temperature: f64, samples: usize) -> Vec<f32> {
    let project = Project::new(&format!(
        "stages: {{s: {{kind: mcmc, size: 4, temperatures: {temperature}, samples: {samples}}}}}"
    ));
    project.run("");
    read_npy(&project.export("s").join("angles.npy")).1
}

fn write(project: &Project, name: &str, angles: &[f32]) {
    project.write(name, npy(&[1, angles.len() as u64 / 16, 4, 4], angles.iter().copied()));
}

#[test]
fn one_sample_shared_with_the_training_data_is_a_leak() {
    let (project, data, fresh) = (Project::new(IMPORTED), monte_carlo(0.9, 200), monte_carlo(0.9, 100));
    write(&project, "data.npy", &data);
    write(&project, "truth.npy", &fresh);
    project.run("");
    let wrapped = data.iter().map(|angle| angle.rem_euclid(2.0 * PI)).collect_vec();
    for leak in [data[16..].to_vec(), [&fresh, &data[77 * 16..78 * 16]].concat(), wrapped] {
        write(&project, "truth.npy", &leak);
        project.xyexp("run e.yaml").exits(1).says(&["repeats the training data"]);
    }
    write(&project, "truth.npy", &[&fresh, &data[77 * 16..78 * 16]].concat());
    project.xyexp("run e.yaml --set scores.inputs.samples=data").exits(1).says(&["repeats the scored samples"]);
}

#[test]
fn discrete_sets_may_share_configurations_but_not_a_long_run_of_them() {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let mut cold_ising = || (0..500 * 16).map(|_| if rng.random_bool(0.05) { PI } else { 0.0 }).collect_vec();
    let (project, data) = (Project::new(&IMPORTED.replace("radians", "radians, equilibrium: false")), cold_ising());
    write(&project, "data.npy", &data);
    write(&project, "truth.npy", &cold_ising());
    project.run("");
    write(&project, "truth.npy", &data[16 * 100..16 * 200]);
    project.xyexp("run e.yaml").exits(1).says(&["repeats the training data"]);
}

#[test]
fn the_measured_temperature_is_the_true_one() {
    let project =
        Project::new("stages: {s: {kind: mcmc, size: 7, temperatures: [0.01, 0.5, 0.9, 2, 10], samples: 5000}}");
    project.run("");
    let table = project.table("s", "observables.csv");
    for (temperature, measured) in
        table.numbers("temperature").unwrap().into_iter().zip(estimates(&table, "measured_temperature"))
    {
        assert!(measured.1 < 0.04 * temperature);
        assert_within_4_sigma("the measured temperature", measured, (temperature, 0.0));
    }
}

#[test]
fn imports_that_are_not_at_their_temperature_are_neither_learned_nor_trusted() {
    let project = Project::new(&IMPORTED.replace("0.9", "0.1"));
    let staggered = |angles: Vec<f32>| {
        let is_odd = |site: usize| (site / 4 + site % 4) % 2 == 1;
        angles.into_iter().enumerate().map(|(site, angle)| if is_odd(site) { angle + PI } else { angle }).collect_vec()
    };
    write(&project, "data.npy", &staggered(monte_carlo(0.1, 200)));
    write(&project, "truth.npy", &monte_carlo(0.2, 100));
    project.xyexp("run e.yaml").exits(1).says(&[
        "training data are not in equilibrium",
        "sign",
        "`equilibrium: false`",
    ]);
    project
        .xyexp("run e.yaml --set data.equilibrium=false")
        .exits(1)
        .says(&["reference samples are not in equilibrium"]);
    project.run("--set data.equilibrium=false --set truth.equilibrium=false");
    // Scored samples claim nothing, a fifth is within the bound, and three samples cannot be measured.
    write(&project, "truth.npy", &monte_carlo(0.12, 4000));
    project.run("scores --set scores.inputs.samples=data");
    write(&project, "data.npy", &staggered(monte_carlo(0.1, 3)));
    project.run("");
}

#[test]
fn what_a_model_has_seen_is_known_through_plugins_and_through_other_models() {
    const ROUTES: &str = "
params: {learns: data, draws: model, exclude: null}
stages:
  data: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: 60}
  teacher: {kind: train, inputs: {data: data}, steps: 1}
  taught: {kind: sample, inputs: {model: teacher}, temperatures: [0.5, 1], samples: 60}
  altered: {kind: alter, inputs: {samples: data}}
  model: {kind: train, inputs: {data: $learns}, steps: 1, exclude: $exclude}
  handed: {kind: hand, inputs: {model: model}}
  generated: {kind: sample, inputs: {model: $draws}, temperatures: 1, samples: 50}
  scores: {kind: metrics, inputs: {samples: generated, reference: data}}
";
    let project = Project::new(ROUTES);
    // Its samples share no mark with those that it was handed.
    project.write("other.npy", npy(&[2, 60, 4, 4], (0..1920).map(|site| (site as f32).sin())));
    let alter = "inputs: {samples: configurations}\noutputs: {configurations: {}}";
    project.plugin("alter", alter, "cp \"$PROJECT/other.npy\" angles.npy");
    let script = r#"cp "$(sed -n 's/.*"model": "\(.*\)".*/\1/p' "$XYEXP_JOB" | head -1)"/model.* ."#;
    project.plugin("hand", "inputs: {model: model}", script);
    for (route, code) in [("learns=taught", 2), ("learns=altered", 2), ("draws=handed", 1)] {
        project.xyexp(&format!("run e.yaml scores --set {route}")).exits(code).says(&["repeats the training data"]);
    }
    project.run("scores --set learns=altered --set exclude=[0.9,1.1]");
    let limited_in_name = project.xyexp("run e.yaml --set learns=taught --set exclude=[0.9,1.1]");
    limited_in_name.exits(2).says(&["a model that was trained at T = 1", "would not be limited"]);
}

#[test]
fn imported_data_are_held_to_their_temperature_also_after_another_stage() {
    let between =
        "  between: {kind: refine, inputs: {samples: data}, sweeps: 0}\n  model: {kind: train, inputs: {data: between}";
    let project = Project::new(&IMPORTED.replace("  model: {kind: train, inputs: {data: data}", between));
    write(&project, "data.npy", &monte_carlo(0.3, 200));
    write(&project, "truth.npy", &monte_carlo(0.9, 100));
    project.xyexp("run e.yaml model").exits(1).says(&["not in equilibrium at T = 0.9"]);
}
