//! Training and sampling.

use serde_json::Value;

use crate::project::{Project, STUDY, read_npy};

const DATA: &str = "stages:\n  data: {kind: mcmc, size: 6, temperatures: [0.4, 1, 1.6], samples: 200}\n";

#[test]
fn every_model_and_switch_gives_the_same_bytes_on_one_core_and_two() {
    let project = Project::new(
        "
sweep:
  size: [3, 7, 12]
  setting:
    implicit: &all {model: implicit-gan, site_noise: null, vectors: null, noise: null, auxiliary_data: both}
    gaussian-vectors: {<<: *all, site_noise: true, noise: vector, auxiliary_data: generated}
    angles: {<<: *all, vectors: false}
    plain: {<<: *all, model: c-gan}
    vae: {<<: *all, model: c-hg-vae}
    exact: {<<: *all, model: autoregressive}
stages:
  data: {kind: mcmc, size: $size, temperatures: [0.5, 1.5], samples: 40}
  model:
    {kind: train, inputs: {data: data}, steps: 6, batch: 70, gamma: 1, lambda: 1, resources: {cpus: 2}, model: $setting.model,
     site_noise: $setting.site_noise, vectors: $setting.vectors, noise: $setting.noise, auxiliary_data: $setting.auxiliary_data}
  generated: {kind: sample, inputs: {model: model}, temperatures: [0.7, 1], samples: 1000, resources: {cpus: 2}}
",
    );
    project.run("--jobs 1");
    project.run("--jobs 2 --cache other");
    for stage in ["model", "generated"] {
        assert_eq!(project.bytes(stage), project.bytes(&format!("{stage} --cache other")));
    }
    let (shape, angles) = read_npy::<f32>(&project.export("generated").join("size=7,setting=plain/angles.npy"));
    assert!(shape == [2, 1000, 7, 7] && angles.iter().all(|angle| angle.abs() <= std::f32::consts::PI + 1e-6));
}

#[test]
fn the_limited_gan_learns_the_gap_that_it_never_saw() {
    let project = Project::new(
        "
params: {critical: {from: 0.75, to: 1.25, count: 15}}
stages:
  data: {kind: mcmc, size: 8, temperatures: {from: 0.05, to: 2.05, count: 32}, samples: 10000}
  truth: {kind: mcmc, size: 8, temperatures: $critical, samples: 500}
  model: {kind: train, inputs: {data: data}, exclude: [0.75, 1.25]}
  generated: {kind: sample, inputs: {model: model}, temperatures: $critical}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  measures: {kind: transition, inputs: {model: model}, temperatures: [0.05, 0.5, 1]}
",
    );
    project.run("");
    let scores = &project.comparison("")[0];
    // The paper has 74.6 and 60.7.
    assert!(
        scores["overlap_magnetization"].as_f64().unwrap() > 82.0 && scores["overlap_energy"].as_f64().unwrap() > 82.0,
        "{scores}"
    );
    let measures = project.table("measures", "transition.csv");
    // A guess that follows the temperature has a slope near one, and a fooled discriminator answers one half.
    assert!((0.6..1.5).contains(&measures.numbers("divergence").unwrap()[1]));
    assert!((0.4..0.6).contains(&measures.numbers("discriminator").unwrap()[1]));
    let angles = read_npy::<f32>(&project.export("generated").join("angles.npy")).1;
    let along_x = angles.iter().map(|angle| angle.cos()).sum::<f32>() / angles.len() as f32;
    assert!(along_x.abs() < 0.03, "samples must point in every direction, but their mean cosine is {along_x}");
}

#[test]
fn the_papers_networks_have_the_published_shapes_and_learn() {
    let project = Project::new(
        "
params: {size: 8, steps: 2500}
sweep: {seed: [0, 1, 2]}
stages:
  data: {kind: mcmc, size: $size, temperatures: {from: 0.2, to: 2, count: 10}}
  truth: {kind: mcmc, size: $size, temperatures: [0.8, 1.4, 2], samples: 500}
  model: {kind: train, inputs: {data: data}, networks: paper, steps: $steps, seed: $seed}
  generated: {kind: sample, inputs: {model: model}, temperatures: [0.8, 1.4, 2]}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  measures: {kind: transition, inputs: {model: model}, temperatures: [0.5, 1, 1.5], samples: 20}
",
    );
    project.run("");
    let stored = std::fs::read(project.export("model").join("seed=0/model.safetensors")).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&stored).unwrap().tensors();
    let weights = |network: &str| -> usize {
        tensors.iter().filter(|(name, _)| name.starts_with(network)).map(|(_, tensor)| tensor.data().len() / 4).sum()
    };
    assert_eq!([weights("generator"), weights("discriminator")], [8842, 9131]);
    let scores = &project.comparison("scores")[0];
    // Untrained, both are below 1. One seed in eight is still below the bound after so few steps.
    assert!(
        ["overlap_magnetization", "overlap_energy"].iter().all(|name| scores[name].as_f64().unwrap() > 30.0),
        "{scores}"
    );

    project.run("--sweep seed=0");
    let fidelity = project.table("measures", "transition.csv").numbers("fidelity").unwrap();
    let summary = &project.comparison("measures --sweep seed=0")[0];
    let peak = (summary["fidelity_peak"].as_f64().unwrap() * 2.0) as usize - 1;
    assert!(fidelity.iter().all(|&one| one <= fidelity[peak]), "{summary}");
    assert!((summary["fidelity"].as_f64().unwrap() - fidelity.iter().sum::<f64>() / 3.0).abs() < 1e-9, "{summary}");

    project
        .run("--set size=13 --set steps=3 --set model.width=5 --set model.site_noise=true --set model.periodic=false");
    project.xyexp("run e.yaml --set size=7").exits(2).says(&["need L ≥ 8"]);
    project.xyexp("run e.yaml --set model.model=c-gan").exits(2).says(&["noise on the lattice"]);
}

#[test]
fn a_collapse_of_the_papers_networks_starts_their_training_again() {
    // Against a generator that hardly moves, the discriminator wins at once.
    let project = Project::new(
        "
stages:
  data: {kind: mcmc, size: 8, temperatures: [1.5, 2], samples: 200}
  model: &hasty {kind: train, inputs: {data: data}, networks: paper, steps: 1000,
    learning_rate: 1e-7, discriminator_rate: 50000}
  further: {<<: *hasty, inputs: {data: data, start: model}}
",
    );
    project.xyexp("run e.yaml").exits(0).says(&["its training has collapsed"]);
    let losses = project.table("model", "losses.csv").numbers("discriminator").unwrap();
    let collapse = losses.iter().position(|&loss| loss < 0.02).unwrap();
    assert!(collapse < 10 && losses[collapse + 1] > 0.02, "{losses:?}");
    assert!(project.xyexp("logs e.yaml model").out.contains("starts again"));
    assert!(!project.xyexp("logs e.yaml further").out.contains("starts again"), "it would lose its parent");
}

#[test]
fn the_baselines_learn_and_sample_at_any_temperature() {
    let project = Project::new(
        "
sweep: {model: [c-gan, c-hg-vae], steps: [1, 1500]}
stages:
  data: {kind: mcmc, size: 4, temperatures: {from: 0.2, to: 2, count: 10}}
  truth: {kind: mcmc, size: 4, temperatures: [0.4, 1, 1.8], samples: 500}
  model: {kind: train, inputs: {data: data}, model: $model, steps: $steps}
  generated: {kind: sample, inputs: {model: model}, temperatures: [0.4, 1, 1.8]}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  extremes: {kind: sample, inputs: {model: model}, temperatures: [0.01, 100]}
  wide_data: {kind: mcmc, size: 8, temperatures: [0.01, 1, 100], samples: 100}
  wide_model: {kind: train, inputs: {data: wide_data}, model: $model, steps: 200}
  wide_samples: {kind: sample, inputs: {model: wide_model}, temperatures: [0.01, 100]}
",
    );
    project.run("");
    for pair in project.comparison("").chunks(2) {
        for column in ["distance_magnetization", "distance_energy"] {
            let [untrained, trained] = [0, 1].map(|place| pair[place][column].as_f64().unwrap());
            println!("{} {column}: {untrained} {trained}", pair[0]["axes"]);
            assert!(trained < untrained / 2.0, "{column} went from {untrained} to {trained}: {}", pair[1]["axes"]);
        }
    }
}

#[test]
fn nothing_from_the_excluded_interval_reaches_the_model() {
    let project = Project::new(&format!(
        "{DATA}  model: {{kind: train, inputs: {{data: data}}, exclude: [0.4, 1.6], steps: 30}}"
    ));
    project.run("");
    let other_gap = "--set data.temperatures=[0.4,0.5,1.3,1.6]";
    assert_eq!(project.run(other_gap), ["data", "model"]);
    assert_eq!(project.bytes("model"), project.bytes(&format!("model {other_gap}")));
}

#[test]
fn a_model_trained_further_carries_its_parents_temperatures() {
    let project = Project::new(&format!(
        "{DATA}  parent: {{kind: train, inputs: {{data: data}}, steps: 20}}
  more: {{kind: mcmc, size: 6, temperatures: [0.2], samples: 100}}
  child: {{kind: train, inputs: {{data: more, start: parent}}, steps: 5, learning_rate: 0}}"
    ));
    project.run("");
    let card: Value =
        serde_json::from_slice(&std::fs::read(project.export("child").join("model.json")).unwrap()).unwrap();
    assert_eq!((&card["temperatures"], &card["steps"]), (&serde_json::json!([0.2, 0.4, 1.0, 1.6]), &25.into()));
    let weights = |stage| project.bytes(stage)[std::path::Path::new("model.safetensors")].clone();
    assert_eq!(weights("parent"), weights("child"));
    project
        .xyexp("run e.yaml --set child.exclude=[0.75,1.25]")
        .exits(2)
        .says(&["trained at T = 1", "would not be limited"]);
    project.xyexp("run e.yaml --set child.width=8").exits(2).says(&["other networks", "`width` is 16, not 8"]);
    for switch in ["periodic", "align"] {
        let named = format!("`{switch}` is true, not false");
        project.xyexp(&format!("run e.yaml --set child.{switch}=false")).exits(2).says(&[&named]);
    }
    project.run("--set child.gamma=1 --set child.lambda=0");
}

#[test]
fn a_loss_that_turns_nan_fails_its_job_and_costs_no_other() {
    let project = Project::new(STUDY);
    let broken = "--sweep model.learning_rate=1e30,0.001 --set gamma=0 --set training=full";
    let run = project.xyexp(&format!("run e.yaml --json --keep-going {broken}")).exits(1).says(&[
        "NaN",
        "learning_rate",
        "log: ",
    ]);
    assert_eq!(run.with_status("failed"), ["model[0,full,1e+30]"]);
    assert_eq!(run.with_status("skipped"), ["generated[0,full,1e+30]", "report", "scores[0,full,1e+30]"]);
    assert_eq!(run.with_status("ran").len(), 5);
    let plan = project.xyexp(&format!("plan e.yaml --json {broken}")).exits(0);
    assert_eq!((plan.with_status("cached").len(), plan.with_status("stale").len()), (5, 4));
    assert!(project.xyexp(&format!("logs e.yaml model {broken}")).exits(0).out.contains("the loss turned NaN"));
    assert!(!project.path("results").exists());
}
