//! File systems without locks or with locks on one node only, and runs on several nodes.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use super::add_gate;
use super::support::{Shim, has_resumed, long_project, stop_after_a_checkpoint, work_folders};
use crate::project::{Finished, Project, files_in, signal, wait_until};

const FILE_SYSTEMS: [&str; 2] = ["missing", "local"];

fn marks(project: &Project) -> Vec<PathBuf> {
    files_in(&project.path("cache/locks"))
}

/// Makes it look as if the owners of these marks had been silent for an hour.
fn age(marks: &[PathBuf]) {
    for mark in marks.iter().flat_map(File::open) {
        mark.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }
}

fn suspend(run: &Child) {
    signal(run, Signal::STOP);
    let is_stopped = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("stat")).unwrap().contains(") T ");
    wait_until("the run is suspended", || {
        fs::read_dir(format!("/proc/{}/task", run.id())).unwrap().flatten().all(is_stopped)
    });
}

fn start_with_errors_in(file: &str, shim: &Shim, node: &str, project: &Project, line: &str) -> Child {
    shim.on_node(node, project, line).stderr(File::create(project.path(file)).unwrap()).spawn().unwrap()
}

#[test]
fn checkpoints_resume_at_once_without_working_file_locks() {
    let Some(shim) = Shim::build() else { return };
    let undisturbed = long_project();
    undisturbed.run("");
    for file_system in FILE_SYSTEMS {
        let project = long_project().with("SHIM_FLOCK", file_system);
        for stop in [Signal::INT, Signal::KILL] {
            stop_after_a_checkpoint(&project, || shim.start("a", &project, "run e.yaml"), stop);
            shim.xyexp("a", &project, "cache gc --yes").exits(0);
        }
        let last = shim.xyexp("a", &project, "run e.yaml").exits(0);
        assert!(has_resumed(&project) && !last.err.contains("waiting"), "{}", last.err);
        assert_eq!(project.bytes("data"), undisturbed.bytes("data"));
        assert_eq!((work_folders(&project), marks(&project)), (0, Vec::new()));
    }
}

#[test]
fn a_second_run_says_that_it_waits_and_gc_takes_nothing_from_either() {
    let Some(shim) = Shim::build() else { return };
    for (file_system, node) in [("missing", "a"), ("local", "b")] {
        let stages =
            "stages: {data: {kind: mcmc, size: 4, temperatures: 1}, gate: {kind: gate, inputs: {after: data}}}";
        let project = Project::new(stages).with("SHIM_FLOCK", file_system);
        add_gate(&project);
        project.run("data --set data.seed=1");
        project.run("data");
        project.write("hold", "");
        let line = "run e.yaml --set data.seed=2";
        let first = shim.start("a", &project, line);
        wait_until("the gate is reached", || project.path("count").exists());
        let second = start_with_errors_in("said", &shim, node, &project, line);
        let waits = || project.read("said").contains("gate: waiting for another run");
        wait_until("the second run has come to the gate", || waits() || project.read("count").len() > 1);
        let collected = shim.xyexp(node, &project, "cache gc --yes");
        let planned = shim.xyexp(node, &project, "plan e.yaml --set data.seed=2 --json");
        fs::remove_file(project.path("hold")).unwrap();
        Finished::of(first).exits(0);
        Finished::of(second).exits(0);
        assert!(waits() && project.read("count") == "\n");
        assert!(collected.exits(0).out.contains("mcmc: 1 unused jobs"));
        assert_eq!(planned.with_status("running"), ["gate"]);
        assert!(project.run("--set data.seed=2").is_empty() && work_folders(&project) == 0);
    }
}

#[test]
fn a_run_keeps_its_marks_fresh_and_has_the_index_to_itself() {
    let Some(shim) = Shim::build() else { return };
    let project = Project::new(
        "stages: {data: {kind: mcmc, size: 4, temperatures: 1}, gate: {kind: gate, inputs: {after: data}}}",
    );
    add_gate(&project);
    project.write("hold", "");
    let first = shim.start("a", &project, "run e.yaml");
    wait_until("the gate is reached", || project.path("count").exists());
    let held = marks(&project);
    age(&held);
    let is_fresh = |mark: &PathBuf| {
        mark.metadata()
            .and_then(|data| data.modified())
            .is_ok_and(|time| time > SystemTime::now() - Duration::from_secs(1800))
    };
    wait_until("the heart beats", || held.iter().all(is_fresh));
    let index =
        || files_in(&project.path("cache/index.sled")).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    let before = index();
    let second = shim.xyexp("b", &project, "run e.yaml data --set data.seed=1");
    let after = index();
    fs::remove_file(project.path("hold")).unwrap();
    Finished::of(first).exits(0);
    second.exits(0);
    assert!(!held.is_empty() && !before.is_empty() && before == after);
}

#[test]
fn a_job_killed_on_one_node_resumes_on_another() {
    let Some(shim) = Shim::build() else { return };
    let undisturbed = long_project();
    undisturbed.run("");
    for is_requeued in [true, false] {
        let project = long_project().with("SLURM_JOB_ID", "77");
        stop_after_a_checkpoint(&project, || shim.start("a", &project, "run e.yaml"), Signal::KILL);
        let left = marks(&project);
        let project = project.with("SLURM_RESTART_COUNT", if is_requeued { "1" } else { "0" });
        let second = start_with_errors_in("said", &shim, "b", &project, "run e.yaml");
        if !is_requeued {
            wait_until("the second run speaks", || !project.read("said").is_empty());
            age(&left);
        }
        Finished::of(second).exits(0);
        assert_eq!(project.read("said").contains("waiting for another run"), !is_requeued);
        assert!(has_resumed(&project) && work_folders(&project) == 0);
        assert_eq!(project.bytes("data"), undisturbed.bytes("data"));
    }
}

#[test]
fn a_run_that_was_taken_for_dead_stores_nothing_and_spoils_nothing() {
    let Some(shim) = Shim::build() else { return };
    // It has a checkpoint, so its work is taken over, and it writes on through an open file and by path.
    let script = r#"echo $NODE >> ../checkpoint/nodes; exec 3>> out; folder=$PWD; touch "$PROJECT/started-$NODE"
        until [ -e "$PROJECT/go-$NODE" ]; do sleep 0.02; done
        echo $NODE >&3; mkdir -p "$folder"; echo $NODE >> "$folder/out"; touch "$PROJECT/ended-$NODE""#;
    let project = Project::new("stages: {s: {kind: writer}}");
    project.plugin("writer", "", script);
    let first = start_with_errors_in("said", &shim, "a", &project, "run e.yaml --json");
    wait_until("the first plugin runs", || project.path("started-a").exists());
    suspend(&first);
    age(&marks(&project));
    let second = shim.start("b", &project, "run e.yaml --json");
    wait_until("the second plugin runs", || project.path("started-b").exists());
    let saved = files_in(&project.path("cache/work")).into_iter().find(|file| file.ends_with("checkpoint/nodes"));
    assert_eq!(fs::read_to_string(saved.unwrap()).unwrap(), "a\nb\n");
    project.write("go-a", "");
    wait_until("the first plugin has ended", || project.path("ended-a").exists());
    signal(&first, Signal::CONT);
    wait_until("the first run speaks", || !project.read("said").is_empty());
    project.write("go-b", "");
    assert_eq!(Finished::of(second).exits(0).with_status("ran"), ["s"]);
    assert_eq!(Finished::of(first).exits(0).with_status("cached"), ["s"]);
    assert_eq!(fs::read_to_string(project.export("s").join("out")).unwrap(), "b\nb\n");
    assert_eq!(work_folders(&project), 0);
}

#[test]
fn runs_on_many_nodes_compute_each_job_once_while_gc_runs() {
    let Some(shim) = Shim::build() else { return };
    let seeds = (0..60).map(|seed| seed.to_string()).collect::<Vec<_>>().join(",");
    let line = format!("run e.yaml --json --sweep data.seed={seeds}");
    for file_system in FILE_SYSTEMS {
        let stages = "stages: {data: {kind: mcmc, size: 3, temperatures: 1, samples: 20}, measured: {kind: observables, inputs: {samples: data}}}";
        let project = Project::new(stages).with("SHIM_FLOCK", file_system);
        project.run("--set data.samples=21");
        project.run("");
        let runs = ["a", "a", "b", "c"].map(|node| shim.start(node, &project, &line));
        (0..5).for_each(|_| _ = shim.xyexp("d", &project, "cache gc --yes").exits(0));
        let ran: usize = runs.into_iter().map(|run| Finished::of(run).exits(0).with_status("ran").len()).sum();
        assert_eq!((ran, work_folders(&project)), (2 * 59, 0));
        assert!(project.xyexp("cache verify").exits(0).out.contains("of 120 jobs: all are whole"));
    }
}
