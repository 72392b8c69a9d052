//! What every plugin gets: a checkpoint, progress, declared outputs, ranges and nulls, shared code and linked inputs.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::project::{Finished, Project, signal, wait_until};

/// Shell lines that define `key NAME`, which prints a text value of the job's file.
pub const KEY: &str = r#"key() { sed -n "s/^ *\"$1\": \"\(.*\)\",\{0,1\}\$/\1/p" "$XYEXP_JOB" | head -n 1; }
"#;

pub fn exported_job(project: &Project, stage: &str) -> Value {
    serde_json::from_slice(&fs::read(project.export(stage).join("job.json")).unwrap()).unwrap()
}

#[test]
fn a_checkpoint_survives_an_interrupt_a_kill_and_a_failure_but_not_success() {
    let project = Project::new("stages: {s: {kind: counter}}");
    let script = r#"test -z "$(ls -A)" || exit 9
        echo turn >> "$(key checkpoint)/turns"; cp "$(key checkpoint)/turns" .; touch "$PROJECT/started"
        test -e "$PROJECT/fail" && exit 1; while [ -e "$PROJECT/hold" ]; do sleep 0.02; done"#;
    project.plugin("counter", "resumable: true", &format!("{KEY}{script}"));
    project.write("hold", "");
    for stop in [Signal::INT, Signal::KILL] {
        let run = project.start("run e.yaml");
        wait_until("the plugin runs", || fs::remove_file(project.path("started")).is_ok());
        signal(&run, stop);
        Finished::of(run);
    }
    fs::rename(project.path("hold"), project.path("fail")).unwrap();
    project.xyexp("run e.yaml").exits(1);
    fs::remove_file(project.path("fail")).unwrap();
    let turns = |arguments| {
        project.run(arguments);
        fs::read_to_string(project.export("s").join("turns")).unwrap().lines().count()
    };
    assert_eq!([turns(""), turns("--force s")], [4, 1]);
}

#[test]
fn a_plugins_progress_reaches_the_run() {
    let project = Project::new("stages: {s: {kind: slow}}");
    let script =
        r#"echo "1/4" >> "$(key progress)"; echo "3/4 loss 0.25" >> "$(key progress)"; while :; do sleep 0.1; done"#;
    project.plugin("slow", "", &format!("{KEY}{script}"));
    let mut run = project.start("run e.yaml");
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(run.stderr.take().unwrap()));
    let line = lines.next().unwrap().unwrap();
    signal(&run, Signal::INT);
    run.wait().unwrap();
    assert!(line.starts_with("s (loss 0.25): 75%"), "{line}");
}

#[test]
fn parameters_take_ranges_and_null() {
    let project = Project::new(
        "params: {critical: {from: 0.5, to: 1.5, count: 3}}
stages: {s: {kind: echo, temperatures: $critical, grid: [0.1, $critical], rate: null, exclude: null, names: [a, 7]}}",
    );
    let params = "params: {temperatures: [1.0], grid: [], rate: 0.5, exclude: [0.75, 1.25], names: [x]}";
    project.plugin("echo", params, "cp \"$XYEXP_JOB\" job.json");
    project.run("");
    let expected = json!({"temperatures": [0.5, 1, 1.5], "grid": [0.1, 0.5, 1, 1.5], "rate": null, "exclude": null, "names": ["a", 7]});
    assert_eq!(exported_job(&project, "s")["params"], expected);
    assert!(project.run("--set s.temperatures=[0.5,1,1.5]").is_empty());
    project.xyexp("run e.yaml --set s.names=3").exits(2).says(&["must be a list"]);
    project.xyexp("run e.yaml --set critical.count=0").exits(2).says(&["`count` is 0"]);
}

#[test]
fn declared_outputs_are_checked_before_the_run_and_after_the_job() {
    let project = Project::new(
        "stages:
  data: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: 50}
  truth: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: 60}
  copied: {kind: copier, inputs: {samples: data}}
  scores: {kind: metrics, inputs: {samples: copied, reference: truth}}",
    );
    let declared = |outputs: &str| {
        let manifest = format!("inputs: {{samples: configurations}}\nparams: {{count: 50}}\noutputs: {outputs}");
        project.plugin("copier", &manifest, &format!("{KEY}cp \"$(key samples)\"/* ."));
    };
    declared("{files: [observables.csv]}");
    project.xyexp("plan e.yaml").exits(2).says(&["needs configurations", "`copied` gives a table"]);
    declared("{configurations: {size: 5}}");
    project.xyexp("plan e.yaml").exits(2).says(&["the samples have size 5"]);
    declared("{configurations: {samples: $cont}}");
    project.xyexp("plan e.yaml").exits(2).says(&["plugin.yaml:4:", "did you mean `count`?"]);
    declared("{configurations: {samples: $count}, files: [notes.csv]}");
    project.xyexp("run e.yaml").exits(1).says(&["copied failed", "left no notes.csv"]);
    declared("{configurations: {samples: $count}}");
    project.run("");
    project.xyexp("run e.yaml --set copied.count=7").exits(1).says(&[
        "copied failed",
        "[2, 50, 4, 4]; expected",
        "[2, 7, 4, 4]",
    ]);
}

#[test]
fn shared_code_is_in_the_key_of_those_that_use_it() {
    let project = Project::new("stages: {first: {kind: first}, second: {kind: second}, alone: {kind: alone}}");
    for name in ["first", "second"] {
        project.plugin(
            name,
            "uses: [../common]",
            ". \"$(dirname \"$0\")/../common/lib.sh\"; echo \"$PYTHONPATH\" | grep -q plugins/common",
        );
    }
    project.plugin("alone", "", "test ! -e \"$(dirname \"$0\")/../common\"");
    project.write("plugins/common/lib.sh", "echo 1 > out");
    project.run("");
    project.write("plugins/common/lib.sh", "echo 2 > out");
    assert!(project.xyexp("plan e.yaml").out.contains("plugins/common: lib.sh changed"));
    assert_eq!(project.run(""), ["first", "second"]);
    project.plugin("first", "uses: [../../..]", "");
    project.xyexp("run e.yaml").exits(2).says(&["no file or folder of the project"]);
}

#[test]
fn large_inputs_are_linked_for_a_plugin_that_leaves_them_alone() {
    let project = Project::new(
        "stages: {data: {kind: mcmc, size: 32, temperatures: 5, samples: 4200, burn_in: 0, thin: 1}, s: {kind: reader, inputs: {samples: data}}}",
    );
    let reader = |modifies: bool, script: &str| {
        let manifest = format!("inputs: {{samples: configurations}}\nmodifies_inputs: {modifies}");
        project.plugin("reader", &manifest, &format!("{KEY}angles=\"$(key samples)/angles.npy\"\n{script}"));
    };
    reader(false, "test -L \"$angles\"");
    project.run("");
    reader(true, "echo x >> \"$angles\"");
    assert_eq!(project.run(""), ["s"]);
    let whole = project.bytes("data");
    reader(false, "chmod u+w \"$angles\"; echo x >> \"$angles\"");
    project.xyexp("run e.yaml").exits(1).says(&["changed its input angles.npy"]);
    assert_eq!((project.run("data"), project.bytes("data")), (vec!["data".to_owned()], whole));
}
