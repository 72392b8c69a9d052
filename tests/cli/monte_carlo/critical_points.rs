//! `crossing` against exactly known critical points.

use itertools::Itertools;

use crate::project::Project;

const ISING: &str = "
params: {system: ising, range: {from: 2.2, to: 2.34, count: 5}, samples: 16000}
sweep: {size: [6, 12, 24], seed: [0]}
stages:
  s: {kind: mcmc, system: $system, size: $size, temperatures: $range, samples: $samples, keep: false, seed: $seed}
  fit: {kind: crossing, inputs: {observables: s}, gather: [size]}
  report: {kind: report, inputs: {results: [fit]}}";

/// The value and error of a number of the fit's summary, for each seed.
fn fits(project: &Project, name: &str) -> Vec<(f64, f64)> {
    let files = crate::project::files_in(&project.export("fit"));
    let read = |file: &std::path::PathBuf| {
        let summary: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        (summary[name].as_f64().unwrap(), summary[format!("{name}_error")].as_f64().unwrap())
    };
    files.iter().filter(|file| file.ends_with("summary.json")).map(read).collect()
}

#[test]
fn the_errors_cover_the_exact_values_also_where_small_lattices_drift() {
    let seeds = format!("seed: [{}]", (0..8).join(", "));
    let ising = ISING.replace("seed: [0]", &seeds);
    let tiny =
        ising.replace("[6, 12, 24]", "[4, 6, 9]").replace("16000", "40000").replace("2.2, to: 2.34", "2.15, to: 2.35");
    let potts = ising
        .replace("ising", "{model: potts, states: 3}")
        .replace("2.2, to: 2.34, count: 5", "0.93, to: 1.02, count: 7");
    let potts = potts.replace("[6, 12, 24]", "[4, 8, 16]");
    for (experiment, critical, eta, widest) in
        [(ising, 2.269185, 0.25, 0.015), (tiny, 2.269185, 0.25, 0.1), (potts, 0.994973, 4.0 / 15.0, 0.015)]
    {
        let project = Project::new(&experiment);
        project.run("");
        let (temperatures, exponents) = (fits(&project, "t_c"), fits(&project, "eta"));
        println!("{temperatures:.4?}\n{exponents:.4?}");
        assert!(temperatures.len() == 8 && temperatures.iter().all(|&(_, error)| error < widest));
        assert!(temperatures.iter().all(|(value, error)| (value - critical).abs() < 3.0 * error), "{temperatures:?}");
        assert!(exponents.iter().all(|(value, error)| (value - eta).abs() < 3.0 * error), "{exponents:?}");
        assert!(project.read("results/e/report.html").contains("Finite-size scaling"));
    }
}

#[test]
fn temperatures_that_cannot_place_a_crossing_are_refused() {
    let project = Project::new(ISING);
    for (range, says) in [
        ("{from: 1.6, to: 2.1, count: 4}", "do not bracket"),
        ("{from: 2.5, to: 4, count: 4}", "do not bracket"),
        ("[1.5, 2, 3, 3.5]", "add temperatures between"),
        ("[2.2, 2.3]", "three temperatures or more"),
    ] {
        project.xyexp(&format!("run e.yaml --set 'range={range}' --set samples=1000")).exits(1).says(&[says]);
    }
}
