//! The Slurm executor, against the real Slurm that `scripts/with-slurm` starts.

mod clusters;
mod endings;
mod environment;
mod limits;
mod options;
mod plugins;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Child;

use itertools::Itertools;

use crate::project::{FILE, Finished, Project, STUDY, files_in, repository, skip, wait_until};

const ON_SLURM: &str = "--executor slurm";
const DETACHED: &str = "run e.yaml --executor slurm --detach";
const HELD: &str = "options: [--hold]";
/// Tasks start, but compute nothing until the project has a file `go`.
const GATED: &str = "setup: ['until [ -e \"$PROJECT/go\" ]; do sleep 0.1; done']";
/// Two tasks, of which the second waits for the first.
const CHAIN: &str = "
stages:
  first: {kind: mcmc, size: 4, temperatures: 1, samples: 20}
  second: {kind: observables, inputs: {samples: first}}
";
const TRAINING: &str = "
stages:
  data: {kind: mcmc, size: 8, temperatures: [0.5, 1.5], samples: 200}
  model: {kind: train, inputs: {data: data}, steps: 2500, resources: {time: 10min, memory: 1G}}
  generated: {kind: sample, inputs: {model: model}, temperatures: 1}
";

/// A project, if the tests run beside their own Slurm. A user's real cluster is never touched.
fn on_cluster(experiment: &str) -> Option<Project> {
    if std::env::var_os("XYEXP_TEST_SLURM").is_none() {
        skip("a Slurm test", "run it through scripts/with-slurm");
        return None;
    }
    Some(Project::new(experiment))
}

fn shell(project: &Project, line: &str) -> String {
    Finished::of(project.program("sh").args(["-c", line]).spawn().unwrap()).exits(0).out
}

/// A line of squeue.
struct Task {
    id: String,
    state: String,
    name: String,
}

impl Task {
    fn is_active(&self) -> bool {
        ["PENDING", "RUNNING", "COMPLETING"].contains(&self.state.as_str())
    }
}

/// Runs one of Slurm's commands as it is, without the project's variables or its intercepted commands.
fn slurm(line: &str) -> String {
    shell(&Project::new(""), line)
}

/// This project's tasks, past or present.
fn tasks(project: &Project) -> Vec<Task> {
    let listed = slurm("squeue --noheader --array --states=all --sort=i --format='%i|%T|%j|%Z'");
    let ours = listed.lines().filter(|line| line.contains(project.folder.path().to_str().unwrap()));
    let task = |line: &str| {
        let [id, state, name] = line.split('|').map(str::to_owned).next_array().unwrap();
        Task { id, state, name }
    };
    ours.map(task).collect()
}

fn tasks_of(project: &Project, stage: &str) -> Vec<Task> {
    tasks(project).into_iter().filter(|task| task.name.starts_with(&format!("xy-{stage}-"))).collect()
}

fn arrays(project: &Project) -> usize {
    tasks(project).iter().map(|task| &task.name).unique().count()
}

fn active_tasks(project: &Project) -> usize {
    tasks(project).iter().filter(|task| task.is_active()).count()
}

fn wait_for_the_queue(project: &Project) {
    wait_until("the queue is empty", || active_tasks(project) == 0);
}

/// Asserts that Slurm has each of `settings` on record for the first task of `stage`.
#[track_caller]
fn assert_granted(project: &Project, stage: &str, settings: &[&str]) {
    let shown = slurm(&format!("scontrol show job {}", tasks_of(project, stage)[0].id));
    assert!(settings.iter().all(|setting| shown.split_whitespace().contains(setting)), "{settings:?} in:\n{shown}");
}

/// The files under `cache/slurm` whose names end in `ending`.
fn submitted_files(project: &Project, ending: &str) -> Vec<PathBuf> {
    files_in(&project.path("cache/slurm")).into_iter().filter(|file| file.to_string_lossy().ends_with(ending)).collect()
}

/// Waits until a running command has written `words` to standard error.
#[track_caller]
fn wait_to_hear(child: &mut Child, words: &str) {
    // Byte by byte, so that all that follows is left for `Finished`.
    let mut lines = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(words)), "it ended without saying `{words}`");
}

/// Waits until the model trains, and returns its task's number.
fn training_task(project: &Project) -> String {
    wait_until("the model trains", || project.xyexp("logs e.yaml model").out.contains("step=100"));
    tasks_of(project, "model").into_iter().find(|task| task.state == "RUNNING").unwrap().id
}

fn assert_resumed_with_the_same_bytes(project: &Project) {
    assert!(project.xyexp("logs e.yaml model").out.contains("resuming from a checkpoint"));
    let local = Project::new(TRAINING);
    local.run("");
    assert_eq!(project.bytes("generated"), local.bytes("generated"));
}

/// Puts a script in front of one of Slurm's commands. `$REAL` is the command itself.
fn intercept(project: Project, command: &str, script: &str) -> Project {
    let real = slurm(&format!("command -v {command}"));
    project.write(&format!("bin/{command}"), format!("#!/bin/sh\nREAL={real}\n{script}\n"));
    shell(&project, "chmod +x bin/*");
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    project.with("PATH", &path)
}

#[test]
fn scripts_can_be_seen_anywhere_and_keep_names_as_text() {
    let stage = "'a\"; touch $(x)\\n#SBATCH --wrong': {kind: train, inputs: {data: data}, resources: {cpus: 3, memory: 2GiB, time: '01:30:00', device: cuda}}";
    let project = Project::new(&format!("{STUDY}  {stage}")).with("PATH", "/nowhere");
    project.write(
        "slurm.yaml",
        "partition: short\naccount: 1234\noptions: [--qos=low]\nsetup: [module load cuda]\nmax_running: 5",
    );
    let shown = project.xyexp("run e.yaml --executor slurm --dry-run").exits(0).out;
    let expected = [
        "--partition=short",
        "--account=1234",
        "--qos=low",
        "\nmodule load cuda\n",
        "%5",
        "--cpus-per-task=3",
        "--mem=2048M",
        "--time=90",
    ];
    assert!(
        expected.iter().all(|words| shown.contains(words)) && shown.matches("--gres=gpu:1").count() == 1,
        "{shown}"
    );
    assert!(!shown.contains("$(x)") && !shown.contains("--wrong") && !project.path("cache").exists());
    project.write("slurm.yaml", "account: a\npartiton: short");
    project.xyexp("run e.yaml --executor slurm --dry-run").exits(2).says(&["slurm.yaml:2:", "`partition`"]);
    Project::new(STUDY).with("PATH", "/nowhere").xyexp("run e.yaml --executor slurm").exits(2).says(&["sbatch"]);
}

#[test]
fn quick_gives_the_same_bytes_as_locally_and_a_local_run_then_computes_nothing() {
    let quick = std::fs::read_to_string(repository().join("experiments/quick.yaml")).unwrap();
    let Some(project) = on_cluster(&quick) else { return };
    let (local, ran) = (Project::new(&quick), project.run(ON_SLURM));
    assert_eq!(ran.len(), local.run("").len());
    for stage in ["data", "model", "generated", "scores", "measures", "by_zone", "refined"] {
        assert_eq!(project.bytes(stage), local.bytes(stage), "{stage}");
    }
    assert!(project.path("results/quick/report.html").exists() && project.run("").is_empty());
    let submitted = arrays(&project);
    assert!(project.run(ON_SLURM).is_empty() && arrays(&project) == submitted);
}

#[test]
fn a_submitter_killed_midway_is_adopted_and_nothing_is_submitted_twice() {
    let Some(project) = on_cluster(STUDY) else { return };
    let script = "$REAL \"$@\"; case \"$*\" in *xy-model-*) [ -e \"$PROJECT/killed\" ] || { touch \"$PROJECT/killed\"; kill -9 $PPID; }; esac";
    let project = intercept(project, "sbatch", script);
    project.write("slurm.yaml", GATED);
    project.xyexp("run e.yaml --executor slurm").exits(-1);
    assert_eq!(arrays(&project), 3);
    assert_eq!(project.xyexp("plan e.yaml --json").exits(0).with_status("running").len(), 6);
    let detached =
        project.xyexp("run e.yaml --executor slurm --detach --json").exits(0).says(&["submitted 9 jobs", "adopted 6"]);
    assert_eq!(detached.with_status("submitted").len(), 15);
    project.xyexp("run e.yaml --executor slurm --detach").exits(0).says(&["submitted 0 jobs"]);
    project.write("go", "");
    project.run(ON_SLURM);
    assert_eq!(arrays(&project), 6);
}

#[test]
fn a_cancelled_training_is_reported_and_resumed() {
    let Some(project) = on_cluster(TRAINING) else { return };
    let run = project.start("run e.yaml --executor slurm --json");
    shell(&project, &format!("scancel {}", training_task(&project)));
    let run = Finished::of(run).exits(1).says(&["model failed", "CANCELLED", "log: "]);
    assert_eq!([run.with_status("failed"), run.with_status("skipped")], [["model"], ["generated"]]);
    assert_eq!(project.run(ON_SLURM), ["generated", "model"]);
    assert_resumed_with_the_same_bytes(&project);
}

#[test]
fn a_training_that_is_requeued_or_near_its_time_limit_resumes_by_itself() {
    for disturbance in ["scontrol requeue", "scancel --batch --signal=USR1"] {
        let Some(project) = on_cluster(TRAINING) else { return };
        let run = project.start("run e.yaml --executor slurm --json");
        shell(&project, &format!("{disturbance} {}", training_task(&project)));
        assert_eq!(Finished::of(run).exits(0).with_status("ran").len(), 3);
        assert_resumed_with_the_same_bytes(&project);
    }
}

#[test]
fn a_failing_plugin_leaves_no_dependent_waiting_and_a_failing_squeue_fails_nothing() {
    let stages =
        "sweep: {code: [0, 3]}\nstages: {first: {kind: quit, code: $code}, second: {kind: after, inputs: {it: first}}}";
    let Some(project) = on_cluster(stages) else { return };
    project.plugin("quit", "params: {code: 0}", "echo farewell; exit $(sed -n 's/.*\"code\": //p' \"$XYEXP_JOB\")");
    project.plugin("after", "inputs: {it: any}", "true");
    let project = intercept(
        project,
        "squeue",
        "echo >> \"$PROJECT/calls\"; case $(wc -l < \"$PROJECT/calls\") in 2|3) exit 1; esac; exec $REAL \"$@\"",
    );
    let run = project.xyexp("run e.yaml --executor slurm --json").exits(1).says(&[
        "unknown for now",
        "exit status: 3",
        "farewell",
        "log: ",
    ]);
    assert_eq!([run.with_status("failed"), run.with_status("skipped")], [["first[3]"], ["second[3]"]]);
    assert_eq!(run.with_status("ran"), ["first[0]", "second[0]"]);
}

#[test]
fn edits_while_jobs_are_queued_never_reach_their_results() {
    let stages = "stages: {data: {kind: mcmc, size: 4, temperatures: 1, samples: 20}, note: {kind: note}}";
    let Some(project) = on_cluster(stages) else { return };
    project.plugin("note", "", "echo old > note");
    project.write("slurm.yaml", GATED);
    project.xyexp("run e.yaml --executor slurm --detach").exits(0);
    project.write(FILE, stages.replace("20", "30"));
    project.plugin("note", "", "echo new > note");
    project.write("go", "");
    wait_for_the_queue(&project);
    project.xyexp("cache gc --yes").exits(0);
    let logs = submitted_files(&project, ".log").into_iter();
    assert!(logs.map(|log| std::fs::read_to_string(log).unwrap()).any(|log| log.contains("changed during the run")));
    assert_eq!(project.xyexp("plan e.yaml --json").with_status("stale"), ["data", "note"]);
    project.write(FILE, stages);
    project.plugin("note", "", "echo old > note");
    assert_eq!(project.run(""), ["note"]);
}

#[test]
fn a_sweep_past_the_array_limit_is_packed() {
    let (many, some) = ((0..10_000).join(", "), (0..45).join(", "));
    let stages = "stages: {s: {kind: mcmc, size: 3, temperatures: 1, samples: 1, thin: 1, burn_in: 0, seed: $seed}, p: {kind: idle, x: $x}}";
    let Some(project) = on_cluster(&format!("sweep: {{seed: [{many}], x: [{some}]}}\n{stages}")) else { return };
    project.plugin("idle", "params: {x: 0}", "true");
    assert_eq!(project.run(ON_SLURM).len(), 10_045);
    assert!(arrays(&project) == 2 && (16..=40).contains(&tasks(&project).len()));
}

#[test]
fn cancel_ends_this_experiments_jobs_and_no_others() {
    let Some(project) = on_cluster(TRAINING) else { return };
    project.write("other.yaml", TRAINING.replace("200", "201"));
    project.write("slurm.yaml", HELD);
    for file in [FILE, "other.yaml"] {
        project.xyexp(&format!("run {file} --executor slurm --detach")).exits(0);
    }
    assert!(project.xyexp("plan e.yaml").out.contains("model: queued ("));
    assert_eq!(project.xyexp("cancel e.yaml").exits(0).out, "cancelled 3 Slurm tasks\n");
    let running = |file: &str| project.xyexp(&format!("plan {file} --json")).with_status("running").len();
    assert_eq!([running(FILE), running("other.yaml")], [0, 3]);
    project.xyexp("cancel other.yaml").exits(0);
}
