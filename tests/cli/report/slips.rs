//! Mistakes in what a report declares. Each is named as early as it can be known.

use itertools::Itertools;
use serde_json::{Value, json};
use xyexp::formats::Table;

use super::declared::STUDY;
use crate::project::{FILE, Finished, Project, files_in};

/// Runs the study with one change.
#[track_caller]
fn run_with(project: &Project, old: &str, new: &str) -> Finished {
    assert!(STUDY.contains(old));
    project.write(FILE, STUDY.replacen(old, new, 1));
    project.xyexp("run e.yaml")
}

#[test]
fn a_wrong_name_is_refused_with_its_line_before_any_job() {
    let project = Project::new(STUDY);
    let refused = |old: &str, new: &str, line: usize, words: &str| {
        run_with(&project, old, new).exits(2).says(&[&format!("e.yaml:{line}:"), words]);
    };
    refused("{stage: corrected, column: ess", "{stage: raw, column: ess", 22, "add it to `inputs.results`");
    refused("name: means", "name: ESS", 27, "two figures are named");
    refused("mean_over:", "mean_ovr:", 30, "mean_ovr");
    refused("width: 140", "width: 14", 28, "at least 40 mm");
    refused("log: xy}]", "log: xy, y_range: [0, 1]}]", 26, "above zero");

    refused("column: ess,", "column: acceptence,", 22, "did you mean `acceptance`?");
    refused("column: ess,", "column: ess, file: eficiency.csv,", 22, "did you mean `efficiency.csv`?");
    refused("column: ess,", "column: ess, where: {seed: 0},", 22, "averaged over all seeds");
    refused("hot_overlap_energy", "cold_overlap_energy", 21, "has no column `cold_overlap_energy`");
    refused("hot_overlap_energy", "samples", 21, "choose one with `file`");
    refused("{temperature: 10}", "{temperature: 10, sise: 3}", 23, "did you mean `size`?");
    refused("name: Table 1", "name: T\n        where: {temperatur: 10}", 19, "did you mean `temperature`?");
    refused("name: Table 1", "name: T\n        zones: [hott]", 19, "did you mean `hot`?");
    refused("y: ess, log", "y: free_energi, log", 26, "did you mean `free_energy`?");
    refused("x: size, y: ess, log", "y: least_ess, log", 26, "`least_ess` is one number for each job");
    refused("log: xy}]", "where: {size: 5}}]", 26, "no job has size = 5");
    refused("mean_over: temperature", "mean_over: seed", 30, "`seed`, which is no column");
    refused("log: xy}]", "log: true}]", 26, "expected `x`, `y` or `xy`");
    refused("curves: temperature", "curves: T", 31, "`curves` names `T`");

    let claim = |fields: &str, words: &str| {
        refused("labels: {size: L}", &format!("claims: [{{says: So, lower: {{size: 3}}, {fields}}}]"), 16, words);
    };
    claim("stage: raw_score, higher: {size: 4}", "did you mean `raw_scores`?");
    claim("stage: raw_scores, higher: {sise: 4}", "did you mean `size`?");
    claim("stage: raw_scores, higher: {size: 5}", "no job has size = 5");
    claim("stage: raw_scores, higher: {size: 4, seed: 0}", "`seed` selects none");
    claim("stage: raw_scores, higher: {size: 4}, columns: [hot_overlap_enrgy]", "did you mean `hot_overlap_energy`?");
    claim("stage: corrected, higher: {size: 4}, columns: [free_energy]", "it is a column of efficiency.csv");
    let published = |fields: &str, words: &str| {
        refused("labels: {size: L}", &format!("published: [{{source: Us, stage: corrected, {fields}}}]"), 16, words);
    };
    published("values: {esss: 1}", "did you mean `ess`?");
    published("axes: {size: 5}, values: {ess: 1}", "no job has size = 5");
    assert!(!project.path("cache").exists());
}

#[test]
fn what_only_the_results_tell_fails_the_report_unless_the_command_line_may_be_the_cause() {
    let project = Project::new(STUDY);
    run_with(&project, "y: ess, log", "y: free_energy, log").exits(1).says(&[
        "has 2 values of `free_energy`",
        "`temperature`",
        "mean_over",
    ]);
    run_with(&project, "{temperature: 10}", "{temperature: 11}")
        .exits(1)
        .says(&["no row has temperature = 11; there are 10, 20"]);
    run_with(&project, "log: xy}]", "where: {size: 6}}]").exits(0);
    project.xyexp("run e.yaml --sweep size=3,4").exits(0).says(&["the figure `ess` is left out"]);
    assert!(
        project.path("results/e/figures/means.pdf").exists() && !project.path("results/e/figures/ess.pdf").exists()
    );
}

#[test]
fn a_column_depends_on_the_system_and_a_plugins_on_its_results() {
    let study = "
stages:
  data: {kind: mcmc, system: xy, size: 4, temperatures: [1, 2], samples: 50}
  own: {kind: own}
  report:
    kind: report
    inputs: {results: [data, own]}
    figures: [{name: stiff, panels: [{stage: data, y: helicity}]}]
    tables: [{name: t, stage: own, columns: [known, unknown]}]";
    let project = Project::new(study);
    project.plugin("own", "", r#"echo '{"known": 1, "unknown": NaN}' > summary.json"#);
    project.xyexp("run e.yaml --set data.system=ising").exits(0).says(&["the figure `stiff` is left out"]);
    project.write(FILE, study.replace("system: xy", "system: ising"));
    project.xyexp("plan e.yaml").exits(2).says(&["e.yaml:8:", "`data` has no column `helicity`"]);
    project.write(FILE, study.replace("helicity", "helicty"));
    project.xyexp("plan e.yaml --set data.samples=60").exits(2).says(&["did you mean `helicity`?"]);
    project.write(FILE, study.replace("[known,", "[knwon,"));
    project.xyexp("run e.yaml").exits(1).says(&["the table `t`", "did you mean `known`?"]);
}

/// One stage for each kind that foresees its names, with everything that those depend on.
fn every_kind() -> Value {
    let systems = json!({
        "xy": "xy",
        "harmonics": {"model": "xy", "harmonics": [0.3, 0.7]},
        "ising": "ising",
        "clock": {"model": "clock", "states": 6},
        "potts": {"model": "potts", "states": 3},
    });
    let mut stages = json!({});
    for (name, system) in systems.as_object().unwrap() {
        let (samples, refined) = (json!({"samples": name}), format!("{name}-refine"));
        stages[name] = json!({"kind": "mcmc", "system": system, "size": 4, "temperatures": [2, 20], "samples": 64});
        stages[&refined] = json!({"kind": "refine", "inputs": samples, "sweeps": 3});
        stages[format!("{name}-observables")] = json!({"kind": "observables", "inputs": samples});
        stages[format!("{name}-metrics")] =
            json!({"kind": "metrics", "inputs": {"samples": refined, "reference": name}, "zones": {"hot": 20}});
    }
    for model in ["c-gan", "autoregressive"] {
        stages[model] = json!({"kind": "train", "inputs": {"data": "xy"}, "model": model, "steps": 2, "batch": 4});
        stages[format!("{model}-transition")] =
            json!({"kind": "transition", "inputs": {"model": model}, "temperatures": 20, "samples": 16});
    }
    stages["raw"] = json!({"kind": "sample", "inputs": {"model": "autoregressive"}, "temperatures": 20});
    stages["correct"] = json!({"kind": "correct", "inputs": {"samples": "raw"}});
    for (fit, system, from, to) in [("bkt", "xy", 0.8, 1.0), ("crossing", "ising", 2.1, 2.4)] {
        let (curves, grid) = (format!("{fit}-curves"), json!({"from": from, "to": to, "count": 6}));
        stages[&curves] = json!({"kind": "mcmc", "system": system, "size": "$size", "temperatures": grid, "samples": 4000, "keep": false});
        stages[fit] = json!({"kind": fit, "inputs": {"observables": curves}, "gather": "all"});
    }
    json!({"sweep": {"size": [8, 12, 16]}, "stages": stages})
}

#[test]
fn every_name_that_a_kind_writes_passes_the_check_and_no_other() {
    let mut study = every_kind();
    let project = Project::new(&study.to_string());
    project.run("");
    let is_foreseen = |(_, stage): &(&String, &Value)| stage["kind"] != "train" && stage["kind"] != "sample";
    let names = study["stages"].as_object().unwrap().iter().filter(is_foreseen).map(|(name, _)| name.clone());
    let names = names.collect_vec();
    let folders = names.iter().map(|stage| project.export(stage)).collect_vec();
    let mut plan = |tables: Vec<Value>| {
        study["stages"]["report"] = json!({"kind": "report", "inputs": {"results": names}, "tables": tables});
        project.write(FILE, study.to_string());
        project.xyexp("plan e.yaml")
    };
    for (stage, folder) in names.iter().zip(folders) {
        let mut columns = Vec::new();
        for path in files_in(&folder) {
            let file = path.file_name().unwrap().to_str().unwrap();
            if file.ends_with(".csv") {
                columns.extend(
                    Table::read(&path).unwrap().columns.iter().map(|name| json!({"file": file, "column": name})),
                );
            } else if file == "summary.json" {
                let summary: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
                columns.extend(summary.as_object().unwrap().keys().map(|name| json!(name)));
            }
        }
        assert!(!columns.is_empty(), "{stage}");
        let table = |(name, columns): (usize, &[Value])| json!({"name": name, "stage": stage, "columns": columns});
        plan(columns.chunks(40).enumerate().map(table).collect()).exits(0);
        plan(vec![table((0, &[json!("nonsense")]))]).exits(2).says(&["has no column `nonsense`"]);
    }
}
