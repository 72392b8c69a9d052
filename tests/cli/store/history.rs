//! `history`, `--name` and `--run`.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::add_gate;
use super::support::{history, scoring};
use crate::project::{FILE, Finished, Project, files_in, signal, skip, wait_until};

const ONE: &str = "stages: {s: {kind: score, x: 1}}";

fn made(project: &Project, arguments: &str) -> String {
    fs::read_to_string(project.export(&format!("s {arguments}")).join("made")).unwrap()
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn every_run_is_recorded_with_what_it_was_asked_and_how_it_ended() {
    let project = scoring(ONE);
    project.write(
        "experiments/other.yaml",
        "stages: {data: {kind: mcmc, size: 3, temperatures: 1}, gate: {kind: gate, inputs: {after: data}}}",
    );
    add_gate(&project);
    assert!(history(&project, "").is_empty() && !project.path("cache").exists());
    project.run("--set s.x=2 --name 'two words'");
    fs::remove_file(project.path("source")).unwrap();
    project.xyexp("run e.yaml").exits(1).says(&["(run 2)"]);
    project.xyexp("run e.yaml --set nothing=1").exits(2);
    project.write("hold", "");
    for (attempt, stop) in [Signal::INT, Signal::KILL].into_iter().enumerate() {
        let run = project.start("run other.yaml");
        wait_until("the gate is reached", || fs::read(project.path("count")).is_ok_and(|count| count.len() > attempt));
        let during = project.xyexp("history");
        signal(&run, stop);
        Finished::of(run);
        assert!(during.out.lines().last().unwrap().contains("running"));
    }

    let runs = history(&project, "");
    assert_eq!(column(&runs, "number"), json!([1, 2, 3, 4]));
    assert_eq!(column(&runs, "outcome"), json!(["done", "failed", "interrupted", "killed"]));
    assert_eq!(column(&runs, "name"), json!(["two words", null, null, null]));
    assert!(runs[0]["overrides"] == json!(["--set s.x=2"]) && runs[0]["version"] == env!("CARGO_PKG_VERSION"));
    assert!(humantime::parse_rfc3339(runs[0]["time"].as_str().unwrap()).is_ok());
    project.xyexp("export other.yaml data --run 4 --to killed").exits(0);
    assert!(project.path("killed/angles.npy").exists());

    let script = project.read("plugins/score/main.sh");
    fs::remove_dir_all(project.path("plugins")).unwrap();
    fs::remove_file(project.path("experiments/other.yaml")).unwrap();
    project.write(FILE, "broken: [");
    assert_eq!(column(&history(&project, "e.yaml"), "number"), json!([1, 2]));
    assert_eq!(
        column(&history(&project, "other.yaml"), "file"),
        json!(["experiments/other.yaml", "experiments/other.yaml"])
    );
    project.xyexp("history e.yml").exits(2).says(&["did you mean `e.yaml`?"]);
    let shown: Value = serde_json::from_str(&project.xyexp("history --run 1 --json").exits(0).out).unwrap();
    assert!(shown["text"] == ONE && shown["plugins"]["plugins/score/main.sh"]["text"] == script, "{shown}");
    assert!(project.xyexp("history --run 'two words'").exits(0).out.contains(&format!("==> e.yaml <==\n{ONE}\n")));
}

#[test]
fn a_run_has_its_projects_git_commit() {
    let project = scoring(ONE);
    let script = "git init -q . && git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m a && git rev-parse HEAD";
    let git = Finished::of(project.program("sh").args(["-c", script]).spawn().unwrap());
    if git.code != 0 {
        return skip("the test of a run's commit", "git cannot commit here");
    }
    project.run("");
    assert_eq!(history(&project, "")[0]["commit"], git.out.trim());
}

#[test]
fn a_run_is_read_whatever_became_of_its_file_and_whatever_was_forced_since() {
    let project = scoring(ONE);
    project.run("--name paper");
    project.write("source", "second");
    project.run("--force s");
    fs::remove_file(project.path("source")).unwrap();
    project.xyexp("run e.yaml --force s").exits(1);
    project.write("source", "third");
    project.run("--force s");
    let log = |run: &str| project.xyexp(&format!("logs e.yaml s --run {run}")).exits(0).out;
    assert_eq!(["", "--run paper", "--run 2"].map(|run| made(&project, run)), ["third", "first", "second"]);
    assert!(
        log("1").contains("first")
            && log("2").contains("second")
            && log("3").contains("stopped")
            && log("4").contains("third")
    );
    project.xyexp("export e.yaml s --run 3 --to out").exits(1).says(&["no result in that run"]);

    assert!(project.xyexp("cache gc --yes").exits(0).out.contains("from run 2 ("));
    project.xyexp("export e.yaml s --run 2 --to out").exits(1).says(&["deleted"]);
    project.write(FILE, "stages: [");
    assert_eq!(made(&project, "--run 4"), "third");
    fs::remove_file(project.path(FILE)).unwrap();
    fs::remove_dir_all(project.path("plugins")).unwrap();
    project.xyexp("cache gc --yes").exits(0);
    assert!(made(&project, "--run paper") == "first" && log("paper").contains("first"));
    assert_eq!(project.comparison("--run paper")[0]["score"], 1.0);
    assert!(project.xyexp("cache verify").exits(0).out.contains("all are whole"));
}

#[test]
fn a_killed_run_keeps_its_results_when_they_are_forced_later() {
    let project = scoring("stages: {s: {kind: score}, gate: {kind: gate, inputs: {after: s}}}");
    add_gate(&project);
    project.write("hold", "");
    let run = project.start("run e.yaml --set s.x=5 --name early");
    wait_until("the gate is reached", || project.path("count").exists());
    signal(&run, Signal::KILL);
    Finished::of(run);
    project.write("source", "second");
    project.run("s --set s.x=5 --force s");
    project.xyexp("cache gc --yes").exits(0);
    assert_eq!(["--run early", "--run 2"].map(|run| made(&project, run)), ["first", "second"]);
}

#[test]
fn a_detached_run_is_read_and_kept_once_its_jobs_have_left_the_queue() {
    if std::env::var_os("XYEXP_TEST_SLURM").is_none() {
        return skip("a Slurm test", "run it through scripts/with-slurm");
    }
    let project =
        scoring("stages: {data: {kind: mcmc, size: 3, temperatures: 1}, s: {kind: score, inputs: {after: data}}}");
    project.write("plugins/score/plugin.yaml", "command: [sh, main.sh]\nparams: {x: 0}\ninputs: {after: any}");
    project.run("--set data.seed=1 --executor slurm --detach --name night");
    assert_eq!(history(&project, "")[0]["outcome"], "submitted");
    project.xyexp("run e.yaml --name night").exits(2).says(&["already stands for run 1"]);
    project.xyexp("cache gc --yes").exits(0);
    wait_until("its last job has a result", || !project.comparison("--run night").is_empty());
    project.write("source", "second");
    project.run("--set data.seed=1 --force s");
    project.run("");
    project.xyexp("cache gc --yes").exits(0);
    assert_eq!(made(&project, "--run night"), "first");
}

#[test]
fn a_name_stands_for_one_set_of_results() {
    let project = scoring(ONE);
    for wrong in ["12", "''", "'a\nb'"] {
        project.xyexp(&format!("run e.yaml --name {wrong}")).exits(2).says(&["--name"]);
    }
    project.run("--name paper");
    project.run("--name paper");
    for change in ["--set s.x=2", "--force s"] {
        project.xyexp(&format!("run e.yaml --name paper {change}")).exits(2).says(&["already stands for run 2"]);
    }
    project.write("other.yaml", ONE.replace('1', "7"));
    project.xyexp("run other.yaml --name paper").exits(0);
    assert_eq!(project.comparison("--run paper")[0]["score"], 1.0);
    project.xyexp("history --run paper").exits(2).says(&["several files"]);
    project.xyexp("compare e.yaml --run papre").exits(2).says(&["did you mean `paper`"]);
    project.xyexp("compare e.yaml --run 9").exits(2).says(&["no run 9"]);
    project.xyexp("export e.yaml t --run 1 --to out").exits(2).says(&["no stage `t`"]);
    project.xyexp("compare e.yaml --run 1 --set s.x=2").exits(2).says(&["cannot be used with"]);
    project.xyexp("history e.yaml --forget paper").exits(0);
    project.xyexp("history --forget 3").exits(0);
    project.run("--name paper --set s.x=2");
    assert_eq!(column(&history(&project, ""), "number"), json!([4]));
}

#[test]
fn compare_shows_what_differs_between_runs_and_the_keys_of_each_row() {
    let project = Project::new(
        "sweep: {seed: [1, 2], size: [3, 4]}
stages:
  data: {kind: mcmc, size: $size, temperatures: 1, samples: 40, seed: $seed}
  truth: {kind: mcmc, size: $size, temperatures: 1, samples: 50}
  scores: {kind: metrics, inputs: {samples: data, reference: truth}}",
    );
    let jobs = project.xyexp("run e.yaml --json --name =old").exits(0).jobs();
    project.run("--set data.samples=60");
    let rows = project.comparison("scores --run =old --run 2");
    let labels = [("=old", "3", "40"), ("=old", "4", "40"), ("2", "3", "60"), ("2", "4", "60")];
    let labels = labels.map(|(run, size, samples)| json!({"run": run, "size": size, "data.samples": samples}));
    assert_eq!(column(&rows, "axes"), json!(labels));
    assert_eq!(column(&rows[..2], "overlap_energy"), column(&project.comparison("scores"), "overlap_energy"));

    let is_in_first_row = |job: &&Value| job["stage"] == "scores" && job["axes"]["size"] == "3";
    let keys: Vec<_> = jobs.iter().filter(is_in_first_row).map(|job| job["key"].as_str().unwrap()).collect();
    assert!(keys.len() == 2 && rows[0]["keys"] == json!(keys) && rows[2]["keys"] != json!(keys));
    assert_eq!(project.comparison("scores")[0]["keys"], json!(keys));
    let csv = project.xyexp("compare e.yaml scores --run =old --run 2 --format csv").exits(0).out;
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines[0].starts_with("stage,run,size,data.samples,n,") && lines[0].ends_with(",keys"), "{csv}");
    assert!(lines[1].starts_with("scores,'=old,3,40,2,") && lines[1].ends_with(&keys.join(" ")), "{csv}");
}

#[test]
fn a_run_with_nothing_to_do_adds_one_small_file() {
    let seeds: Vec<_> = (0..100).collect();
    let project = Project::new(&format!(
        "sweep: {{seed: {seeds:?}}}\nstages: {{s: {{kind: mcmc, size: 3, temperatures: 1, samples: 4, seed: $seed}}}}"
    ));
    project.run("");
    let before = files_in(&project.path("cache"));
    project.run("");
    let is_new =
        |file: &std::path::PathBuf| !before.contains(file) && !file.starts_with(project.path("cache/index.sled"));
    let added: Vec<_> = files_in(&project.path("cache")).into_iter().filter(is_new).collect();
    assert!(added.len() == 1 && added[0].metadata().unwrap().len() < 1000, "{added:?}");
}

#[test]
fn a_command_about_one_file_or_stage_leaves_the_others_out() {
    let project = Project::new(
        "stages: {early: {kind: say, n: 1}, shown: {kind: follow, inputs: {after: early}}, aside: {kind: say, n: 2}}",
    );
    let script = r#"grep '"n"' "$XYEXP_JOB" > n.txt; echo '{"x": 1}' > summary.json"#;
    project.plugin("say", "params: {n: 0}", script);
    project.plugin("follow", "inputs: {after: any}", script);
    project.run("--name paper");
    project.run("--set early.n=3 --set aside.n=4");
    let row = &project.comparison("shown --run 1 --run 2")[1];
    assert_eq!(row["axes"], serde_json::json!({"run": "2", "early.n": "3"}));

    project.write("other.yaml", "stages: {a: {kind: say}}");
    project.xyexp("history other.yaml --forget paper").exits(2).says(&["a run of another file"]);
    project.xyexp("compare e.yaml --run paper").exits(0);
}
