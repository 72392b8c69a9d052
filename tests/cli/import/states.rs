//! Files of discrete spins.

use std::f32::consts::{PI, TAU};

use itertools::Itertools;

use crate::project::{Project, npy, read_npy};

const STAGES: &str = "
stages:
  data: {kind: import, path: data.npy, temperatures: 2, unit: states}
  truth: {kind: mcmc, system: ising, size: 4, temperatures: 2, samples: 2000}
  scores: {kind: metrics, inputs: {samples: truth, reference: data}}";

fn write(project: &Project, values: &[f32]) {
    project.write("data.npy", npy(&[1, values.len() as u64 / 16, 4, 4], values.iter().copied()));
}

#[test]
fn states_become_angles_and_all_else_is_refused() {
    let project = Project::new(STAGES.split("\n  truth").next().unwrap());
    let states = (0..32).map(|site| (site % 5) as f32).collect_vec();
    write(&project, &states);
    project.xyexp("run e.yaml").exits(2).says(&["needs a system of discrete spins"]);
    let potts = |states: usize| format!("--set 'data.system={{model: potts, states: {states}}}'");
    project.run(&potts(5));
    let angles = read_npy::<f32>(&project.export(&format!("data {}", potts(5))).join("angles.npy")).1;
    assert!(angles.iter().zip(&states).all(|(angle, state)| (angle - TAU * state / 5.0).abs() < 1e-6));
    project.xyexp(&format!("run e.yaml {}", potts(4))).exits(1).says(&["it holds 4", "0 to 3", "array - 1"]);
    let as_radians = format!("run e.yaml {} --set data.unit=radians", potts(5));
    project.xyexp(&as_radians).exits(1).says(&["no state of the system", "`unit: states`"]);
}

#[test]
fn signs_are_ising_spins_and_are_held_to_their_temperature() {
    let project = Project::new(&STAGES.replace("unit: states", "unit: spins"));
    let signs_at = |temperature: f64| {
        let other = Project::new(&format!(
            "stages: {{s: {{kind: mcmc, system: ising, size: 4, temperatures: {temperature}}}}}"
        ));
        other.run("");
        let angles = read_npy::<f32>(&other.export("s").join("angles.npy")).1;
        angles.into_iter().map(|angle| if angle == PI { -1.0 } else { 1.0 }).collect_vec()
    };
    write(&project, &signs_at(2.0));
    assert!(project.run("").contains(&"scores".to_owned()));
    project.xyexp("run e.yaml --set data.system=xy").exits(2).says(&["the reference is of the system xy"]);
    write(&project, &signs_at(3.0));
    project.xyexp("run e.yaml").exits(1).says(&["not in equilibrium at T = 2"]);
}
