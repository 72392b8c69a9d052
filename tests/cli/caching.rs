//! What is fresh is never computed again, and what is stale always is.

use crate::project::{FILE, Project, STUDY, copy_tree};

const NOTHING: [&str; 0] = [];

#[test]
fn cosmetic_changes_compute_nothing() {
    let project = Project::new(STUDY);
    assert_eq!(project.run("").len(), 15);
    assert_eq!(project.run(""), NOTHING);
    assert_eq!(project.run("--jobs 1 --device cpu"), NOTHING);
    assert_eq!(project.run("--set size=4.0 --sweep gamma=1e-1,0 --set model.steps=1e1"), NOTHING);

    let reordered = "\
stages:
  report: {inputs: {results: [generated, scores]}, kind: report}
  scores: {kind: metrics, inputs: {reference: truth, samples: generated}}
  generated: {samples: 50, kind: sample, inputs: {model: model}, temperatures: [1.2, 0.8, 1]}
  model: {steps: 10, gamma: '${gamma}', exclude: $training.exclude, inputs: {data: data}, kind: train, seed: 0}
  truth: {kind: mcmc, size: 4, temperatures: {count: 3, to: 1.2, from: 0.8}, samples: 50, resources: {cpus: 2}}
  data: {kind: mcmc, size: 4, temperatures: [0.2, {from: 0.8, to: 2, count: 3}], samples: 64, keep: true}
sweep:
  training: {limited: {exclude: [0.75, 1.25]}, full: {exclude: ~}}
  gamma: [0.1, 0]
name: study
";
    let merged = STUDY
        .replace("stages:\n", "x-a: &a {kind: mcmc}\nx-b: &b {<<: *a, size: 4}\nstages:\n")
        .replace("kind: mcmc, size: $size", "<<: *b");
    let utf16: Vec<u8> = format!("\u{feff}{STUDY}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let edits = [
        format!("# a comment\n{STUDY}\n\n").into_bytes(),
        format!("\u{feff}{}", STUDY.replace('\n', "\r\n")).into_bytes(),
        STUDY.replace("[0, 0.1]", "[0.0, 1e-1]").replace("size: 4", "size: \"4\"").into_bytes(),
        STUDY
            .replace("samples: 64", "samples: 6_4")
            .replace("from: 0.8", "from: .8")
            .replace("steps: 10", "steps: 1e1")
            .into_bytes(),
        reordered.into(),
        merged.into_bytes(),
        utf16,
    ];
    for edit in edits {
        project.write(FILE, &edit);
        assert_eq!(project.run(""), NOTHING, "{}", String::from_utf8_lossy(&edit));
    }

    project.write(FILE, STUDY.replace("truth", "no"));
    assert_eq!(project.run(""), ["report"]);
}

#[test]
fn a_new_value_runs_only_its_own_jobs_and_an_old_one_none() {
    let project = Project::new(STUDY);
    project.run("");
    project.write(FILE, STUDY.replace("[0, 0.1]", "[0, 0.1, 5]"));
    let own = [
        "generated[5,full]",
        "generated[5,limited]",
        "model[5,full]",
        "model[5,limited]",
        "report",
        "scores[5,full]",
        "scores[5,limited]",
    ];
    assert_eq!(project.run(""), own);
    project.write(FILE, STUDY);
    assert_eq!(project.run(""), NOTHING);
}

#[test]
fn plan_names_the_field_that_changed_and_runs_nothing() {
    let project = Project::new(STUDY);
    assert_eq!(project.xyexp("plan e.yaml --json").exits(0).with_status("stale").len(), 15);
    assert!(!project.path("cache").exists());
    project.run("");

    let plan = project.xyexp("plan e.yaml --set model.steps=20").exits(0).out;
    assert!(plan.contains("model[gamma=0.1,training=full]: steps 10 -> 20\n"), "{plan}");
    assert!(
        plan.contains("scores[gamma=0,training=limited]: waits for generated\n")
            && plan.ends_with("13 stale, 2 cached\n"),
        "{plan}"
    );
    let jobs = project.xyexp("plan e.yaml --json --set gamma=7 --set training=full").exits(0).jobs();
    let job = |stage: &str| jobs.iter().find(|job| job["stage"] == stage).unwrap();
    assert!(job("model")["reason"].as_str().unwrap().ends_with("-> 7") && job("model")["key"].is_string());
    assert!(job("generated")["key"].is_null());
}

#[test]
fn a_parameter_that_the_model_ignores_stays_out_of_the_key() {
    let project = Project::new(STUDY);
    assert_eq!(project.run("model --set model.model=c-hg-vae"), ["data", "model[0,full]", "model[0,limited]"]);
    let plan = project.xyexp("plan e.yaml model --set model.model=c-hg-vae --set gamma=3").exits(0).out;
    assert!(plan.contains("not in the key: gamma") && plan.ends_with("3 cached\n"), "{plan}");
}

#[test]
fn a_rerun_with_the_same_bytes_stops_there() {
    let project = Project::new(STUDY);
    project.run("scores");
    assert_eq!(project.run("scores --force data"), ["data"]);
}

#[test]
fn a_moved_and_touched_project_computes_nothing() {
    let project = Project::new(&format!("{STUDY}  note: {{kind: note}}\n"));
    project.plugin("note", "", "echo hello > note.txt");
    project.run("");
    let moved = Project::new("");
    copy_tree(project.folder.path(), moved.folder.path());
    assert_eq!(moved.run(""), NOTHING);
    assert!(moved.xyexp("plan e.yaml --set truth.seed=2").exits(0).out.contains("truth: seed 0 -> 2"));
}

#[test]
fn axes_spread_join_filter_and_gather() {
    let project = Project::new(
        "
sweep: {size: [3, 4], seed: [1, 2, 3], heat: {cold: {t: 0.5}, warm: {t: $warm}}}
params: {warm: 1.5}
stages:
  a: {kind: mcmc, size: $size, temperatures: $heat.t, samples: 20, seed: $seed, only: {seed: [1, 3]}}
  b: {kind: mcmc, size: $size, temperatures: [0.5, 1.5], samples: 30}
  joined: {kind: metrics, inputs: {samples: a, reference: b}, only: {heat: warm}}
  gathered: {kind: list, inputs: {parts: joined}, gather: [seed]}
",
    );
    project.plugin(
        "list",
        "inputs: {parts: table}",
        "grep '\"seed\"\\|\"size\"' \"$XYEXP_JOB\" | tr -d ' \\n' > labels.txt",
    );
    let ran = project.run("");
    assert_eq!(ran.iter().filter(|name| name.starts_with("a[")).count(), 8);
    let rest = [
        "b[3]",
        "b[4]",
        "gathered[3,warm]",
        "gathered[4,warm]",
        "joined[3,1,warm]",
        "joined[3,3,warm]",
        "joined[4,1,warm]",
        "joined[4,3,warm]",
    ];
    assert_eq!(ran[8..], rest);
    let labels = std::fs::read_to_string(project.export("gathered").join("size=4,heat=warm/labels.txt")).unwrap();
    assert_eq!(labels, r#""seed":"1""seed":"3""#);
    let swept = project.run("--sweep warm=1.5,0.5 --set size=3 --set seed=3");
    assert_eq!(swept, ["gathered[3,warm,0.5]", "gathered[3,warm,1.5]", "joined[3,3,warm,0.5]"]);
}
