//! Each kind's output on a tiny job. If it changes, old results in users' caches are stale: raise the kind's version.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xyexp::formats::Table;

use crate::project::{Project, files_in, npy, read_npy, repository};

const PINS: &str = "tests/data/pins.json";

/// Chains are short and start from fixed data, so that another CPU's rounding cannot grow.
const TINY: &str = "
sweep:
  model: [implicit-gan, c-gan, c-hg-vae, autoregressive]
  algorithm: [metropolis, wolff]
  size: [3, 4, 6]
stages:
  mcmc: {kind: mcmc, size: 4, temperatures: 1, samples: 16, burn_in: 0, thin: 1, algorithm: $algorithm}
  import: {kind: import, path: fixed.npy, temperatures: [0.5, 1], unit: radians}
  train: {kind: train, inputs: {data: import}, model: $model, steps: 2, batch: 4, gamma: 1}
  sample: {kind: sample, inputs: {model: train}, temperatures: 1, samples: 4}
  refine: {kind: refine, inputs: {samples: import}, sweeps: 1}
  correct: {kind: correct, inputs: {samples: sample}, only: {model: autoregressive}}
  observables: {kind: observables, inputs: {samples: import}}
  metrics: {kind: metrics, inputs: {samples: refine, reference: import}}
  transition: {kind: transition, inputs: {model: train}, only: {model: implicit-gan}, temperatures: 1, samples: 4}
  curves: {kind: curves, size: $size}
  bkt: {kind: bkt, inputs: {observables: curves}, gather: all}
  report: {kind: report, inputs: {results: [metrics, observables, bkt]}}
";
const CURVES: &str = r#"awk '/"size"/ { print "size,temperature,helicity,helicity_error"
    for (t = 0.8; t < 1.01; t += 0.1) print $2 "," t "," 0.7 - 0.02 * log($2) - (t - 0.9) * $2 / 10 ",0.001" }' "$XYEXP_JOB" > observables.csv"#;

#[derive(Serialize, Deserialize)]
struct Pin {
    version: u32,
    /// For each file, a sum in which every number counts by its place.
    files: BTreeMap<String, f64>,
}

fn digest(path: &std::path::Path) -> f64 {
    let numbers: Vec<f64> = match path.extension().unwrap().to_str().unwrap() {
        "csv" => Table::read(path)
            .unwrap()
            .rows
            .concat()
            .iter()
            .map(|cell| cell.number())
            .filter(|number| number.is_finite())
            .collect(),
        "npy" if path.ends_with("angles.npy") => {
            read_npy::<f32>(path).1.into_iter().map(|angle| f64::from(angle.cos())).collect()
        }
        "npy" => read_npy(path).1,
        _ => Vec::new(),
    };
    numbers.iter().enumerate().map(|(place, number)| number.asinh() * (1.0 + (place % 7) as f64)).sum()
}

#[test]
fn a_kind_whose_output_changes_has_a_new_version() {
    let project = Project::new(TINY);
    project.write("fixed.npy", npy(&[2, 16, 4, 4], (0..512).map(|place| (place as f32 * 0.731).sin() * 1.3)));
    project.plugin("curves", "params: {size: 0}", CURVES);
    project.run("--device cpu");
    let pin = |about: &xyexp::stage::About| {
        let folder = project.export(&about.name);
        let file =
            |path: std::path::PathBuf| (path.strip_prefix(&folder).unwrap().display().to_string(), digest(&path));
        (about.name.clone(), Pin { version: about.version, files: files_in(&folder).into_iter().map(file).collect() })
    };
    let now: BTreeMap<String, Pin> = xyexp::stages::registry().kinds().map(|kind| pin(kind.about())).collect();
    let pinned: BTreeMap<String, Pin> =
        serde_json::from_slice(&std::fs::read(repository().join(PINS)).unwrap()).unwrap();
    let mut is_outdated = false;
    for (kind, now) in &now {
        let Some(pinned) = pinned.get(kind).filter(|pinned| pinned.version == now.version) else {
            is_outdated = true;
            continue;
        };
        assert!(now.files.keys().eq(pinned.files.keys()), "the files of `{kind}` changed: raise its version");
        for ((file, now), pinned) in now.files.iter().zip(pinned.files.values()) {
            assert!(
                (now - pinned).abs() < 0.01,
                "{file} of `{kind}` changed from {pinned} to {now}: raise the version"
            );
        }
    }
    if is_outdated {
        crate::manual::assert_generated(PINS, &(serde_json::to_string_pretty(&now).unwrap() + "\n"));
    }
}
