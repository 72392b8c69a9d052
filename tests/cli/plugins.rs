//! Stage kinds in other languages, and in Rust through the library.

mod abilities;
mod models;
mod python;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::project::{Finished, Project, wait_until};

const NOTHING: [&str; 0] = [];

#[test]
fn a_plugin_gets_typed_parameters_and_its_summary_is_compared() {
    let project = Project::new(
        "stages: {s: {kind: echo, rate: 2, count: '1_000', title: \"$$(touch x); 'a'\", flag: yes, resources: {cpus: 2}}}",
    );
    let manifest = "description: Repeats its job\nparams: {rate: 0.5, count: 1, title: none, flag: false, list: [1.0]}";
    project.plugin(
        "echo",
        manifest,
        "test -z \"$(ls -A)\" && cp \"$XYEXP_JOB\" job.json && echo '{\"score\": 7}' > summary.json",
    );
    project.run("--jobs 2");
    let job: Value = serde_json::from_slice(&fs::read(project.export("s").join("job.json")).unwrap()).unwrap();
    let params = json!({"count": 1000, "flag": true, "list": [1], "rate": 2.0, "title": "$(touch x); 'a'"});
    assert_eq!(json!([job["params"], job["inputs"], job["cpus"], job["device"]]), json!([params, {}, 2, "cpu"]));
    assert_eq!(project.comparison("")[0]["score"], 7.0);
    assert_eq!(project.run("--set s.rate=2.0 --set s.list=[1]"), NOTHING);
    assert!(project.xyexp("kinds echo").exits(0).out.contains("rate: 0.5"));
    project.xyexp("run e.yaml --set s.count=1.5").exits(2).says(&["whole number"]);
    project.xyexp("run e.yaml --set s.rat=1").exits(2).says(&["did you mean `rate`?"]);
}

#[test]
fn an_edit_to_a_helper_reruns_the_plugin_even_with_the_same_size_and_time() {
    let project = Project::new("stages: {s: {kind: sourced}}");
    project.plugin(
        "sourced",
        "fingerprint: [sh, -c, 'cat \"$PROJECT/libraries\"']",
        ". \"$(dirname \"$0\")/lib/helper.sh\"",
    );
    project.write("plugins/sourced/lib/helper.sh", "echo 1 > out");
    project.write("libraries", "one");
    // Long enough for the file's hash to be remembered.
    std::thread::sleep(std::time::Duration::from_millis(3200));
    project.run("");
    project.write("plugins/sourced/__pycache__/helper.pyc", "litter");
    assert_eq!(project.run(""), NOTHING);

    let helper = project.path("plugins/sourced/lib/helper.sh");
    let modified = fs::metadata(&helper).unwrap().modified().unwrap();
    fs::write(&helper, "echo 2 > out").unwrap();
    fs::File::open(&helper).unwrap().set_modified(modified).unwrap();
    assert!(project.xyexp("plan e.yaml").out.contains("lib/helper.sh changed"));
    assert_eq!(project.run(""), ["s"]);
    assert_eq!(fs::read_to_string(project.export("s").join("out")).unwrap(), "2\n");
    project.write("libraries", "two");
    assert_eq!(project.run(""), ["s"]);
}

#[test]
fn an_edit_during_the_run_is_not_recorded_as_the_old_codes_result() {
    let project = Project::new("stages: {s: {kind: patient}}");
    project.plugin("patient", "", "touch \"$PROJECT/started\"; until [ -e \"$PROJECT/go\" ]; do sleep 0.02; done");
    project.write("plugins/patient/helper", "old");
    let run = project.start("run e.yaml");
    wait_until("the plugin runs", || project.path("started").exists());
    project.write("plugins/patient/helper", "new");
    project.write("go", "");
    Finished::of(run).exits(1).says(&["changed during the run"]);
    project.write("plugins/patient/helper", "old");
    assert_eq!(project.run(""), ["s"]);
}

#[test]
fn a_failing_plugin_shows_the_end_of_its_output_and_its_log() {
    let project = Project::new("stages: {s: {kind: broken}}");
    project.plugin("broken", "", "seq 1 500; echo the last words >&2; exit 3");
    let run = project.xyexp("run e.yaml").exits(1).says(&["exit status: 3", "| 500", "| the last words", "log: "]);
    assert!(!run.err.contains("| 400") && project.xyexp("logs e.yaml s").out.contains("\n400\n"));
    project.plugin("broken", "", "echo '{\"a\": [1]}' > summary.json");
    project.xyexp("run e.yaml").exits(1).says(&["flat map from name to number"]);
    project.write("plugins/broken/plugin.yaml", "command: [no-such-program]");
    project.xyexp("run e.yaml").exits(1).says(&["cannot start `no-such-program`"]);
    project.write("plugins/broken/plugin.yaml", "description: x\ncommand: sh main.sh");
    project.xyexp("run e.yaml").exits(2).says(&["plugin.yaml:2:", "a list of words"]);
    assert_eq!(project.run("--set s.kind=mcmc --set s.size=3 --set s.temperatures=1"), ["s"]);
}

#[test]
fn linked_outputs_are_copied_and_their_targets_left_alone() {
    let project = Project::new("stages: {s: {kind: linker}}");
    project.write("mine/data.txt", "mine");
    project.plugin(
        "linker",
        "",
        "ln -s \"$PROJECT/mine\" folder; ln -s \"$PROJECT/mine/data.txt\" soft; ln \"$PROJECT/mine/data.txt\" hard",
    );
    project.run("");
    assert!(!fs::metadata(project.path("mine/data.txt")).unwrap().permissions().readonly());
    project.write("mine/data.txt", "changed");
    let exported = project.export("s");
    assert!(
        ["folder/data.txt", "soft", "hard"]
            .iter()
            .all(|name| fs::read_to_string(exported.join(name)).unwrap() == "mine")
    );
}

#[test]
fn a_plugins_configurations_are_checked_by_their_readers() {
    let project = Project::new(
        "stages: {s: {kind: copier}, truth: {kind: mcmc, size: 4, temperatures: 1}, m: {kind: metrics, inputs: {samples: s, reference: truth}}}",
    );
    project.plugin("copier", "", "cp \"$PROJECT\"/made/* .");
    project.run("truth");
    project.xyexp("export e.yaml truth --to made").exits(0);
    project.xyexp("run e.yaml").exits(1).says(&["repeats the scored samples", "`seed`"]);
    assert_eq!(project.run("--set truth.seed=1"), ["m", "truth"]);
    project.write("made/angles.npy", crate::project::npy(&[4, 4], [0.0; 16]));
    project.xyexp("run e.yaml --force s").exits(1).says(&["not [temperatures, samples, size, size]"]);
}

#[test]
fn a_rust_program_registers_a_kind_through_the_library() {
    let example = Path::new(env!("CARGO_BIN_EXE_xyexp")).with_file_name("examples").join("custom_kind");
    if !example.exists() {
        return crate::project::skip("the Rust example", "only a whole `cargo test` builds it");
    }
    let project = Project::new(
        "stages: {s: {kind: mcmc, size: 5, temperatures: 1}, n: {kind: nematic, inputs: {samples: s}, order: 1},
            r: {kind: report, inputs: {results: [n]}}}",
    );
    Finished::of(project.program(example.to_str().unwrap()).args(["run", "e.yaml"]).spawn().unwrap()).exits(0);
    let (order, magnetization) = (
        project.table("n", "nematic.csv").numbers("order"),
        project.table("s", "observables.csv").numbers("magnetization"),
    );
    assert!((order.unwrap()[0] - magnetization.unwrap()[0]).abs() < 1e-6);
    assert!(project.read("results/e/report.html").contains("Nematic order"));
    assert!(project.read("results/e/figures/automatic/nematic-n.svg").contains("nematic order"));
}
