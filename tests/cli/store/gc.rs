//! What `gc` keeps, and what it says.

use std::fs;

use bytesize::ByteSize;
use rustix::process::Signal;

use super::support::{has_resumed, long_project, scoring, stop_after_a_checkpoint, work_folders};
use crate::project::{FILE, Finished, Project, copy_tree, skip};

const SWEEP: &str = "sweep: {x: [0, 1, 10]}\nstages: {s: {kind: score, x: $x}}";

/// Which of the values of `x` that the tests use have a result.
fn cached(project: &Project) -> Vec<String> {
    project.write("probe.yaml", SWEEP.replace("10]", "10, 20, 30, 40]"));
    let cached = project.xyexp("plan probe.yaml --json").exits(0).with_status("cached");
    fs::remove_file(project.path("probe.yaml")).unwrap();
    cached.iter().map(|job| job.trim_matches(|letter: char| !letter.is_ascii_digit()).to_owned()).collect()
}

fn collect(project: &Project) -> String {
    project.xyexp("cache gc --yes").exits(0).out
}

/// Has run the file, and then with `x` at 20, at 30 under a name, and at 40.
fn explored() -> Project {
    let project = scoring(SWEEP);
    for arguments in ["", "--set x=20", "--set x=30 --name kept", "--set x=40"] {
        project.run(arguments);
    }
    project
}

#[test]
fn gc_keeps_what_is_declared_latest_or_named_and_deletes_only_when_told() {
    let project = explored();
    let listed = project.xyexp("cache gc").exits(0).says(&["nothing was deleted", "--yes"]).out;
    assert!(
        listed.starts_with("from run 2 (e.yaml --set x=20)") && listed.contains("score: 1 unused jobs"),
        "{listed}"
    );
    project.xyexp("cache gc --yes --dry-run").exits(0);
    assert_eq!(cached(&project).len(), 6);
    collect(&project);
    assert_eq!(cached(&project), ["0", "10", "1", "30", "40"]);
    project.write(FILE, SWEEP.replace("0, 1, 10", "1"));
    project.xyexp("history --forget kept").exits(0);
    collect(&project);
    assert_eq!(cached(&project), ["1", "40"]);
}

#[test]
fn a_broken_file_keeps_all_its_runs_a_renamed_one_its_own_and_a_deleted_one_none() {
    let project = explored();
    project.write(FILE, "stages: [");
    assert_eq!(collect(&project), "nothing to delete\n");
    fs::remove_file(project.path(FILE)).unwrap();
    project.write("experiments/renamed.yaml", SWEEP);
    collect(&project);
    assert_eq!(cached(&project), ["0", "10", "1", "30", "40"]);
    fs::remove_file(project.path("experiments/renamed.yaml")).unwrap();
    collect(&project);
    assert_eq!(cached(&project), ["30"]);
}

#[test]
fn moving_a_project_or_its_cache_loses_nothing() {
    let (project, moved) = (explored(), Project::new(""));
    copy_tree(project.folder.path(), moved.folder.path());
    drop(project);
    collect(&moved);
    assert_eq!(cached(&moved), ["0", "10", "1", "30", "40"]);
    fs::remove_file(moved.path(FILE)).unwrap();
    collect(&moved);
    assert_eq!(cached(&moved), ["30"]);

    let (project, scratch) = (explored(), tempfile::tempdir().unwrap());
    let cache = scratch.path().join("cache");
    fs::rename(project.path("cache"), &cache).unwrap();
    let project = project.with("XYEXP_CACHE", cache.to_str().unwrap());
    collect(&project);
    assert_eq!(cached(&project), ["0", "10", "1", "30", "40"]);

    let cache = scratch.path().join("shared");
    let project = scoring(SWEEP).with("XYEXP_CACHE", cache.to_str().unwrap());
    project.run("");
    let moved = scoring(SWEEP).with("XYEXP_CACHE", cache.to_str().unwrap());
    drop(project);
    assert_eq!(collect(&moved), "nothing to delete\n");
}

#[test]
fn every_copy_into_a_cache_is_kept_there() {
    let (project, laptop) = (explored(), scoring(SWEEP));
    let cache = laptop.path("cache");
    for x in [20, 40] {
        project
            .xyexp(&format!(
                "cache copy e.yaml --set x={x} --to {}",
                shlex::try_quote(cache.to_str().unwrap()).unwrap()
            ))
            .exits(0);
    }
    drop(project);
    laptop.run("--set x=1");
    fs::remove_file(laptop.path(FILE)).unwrap();
    collect(&laptop);
    assert_eq!(cached(&laptop), ["20", "40"]);
    assert_eq!(laptop.comparison("--run 1")[0]["score"], 20.0);
}

#[test]
fn a_checkpoint_outlives_later_runs_of_its_file_but_not_the_file() {
    for stop in [Signal::INT, Signal::KILL] {
        let project = long_project();
        let stop_with = |seed: u8| {
            stop_after_a_checkpoint(&project, || project.start(&format!("run e.yaml --set data.seed={seed}")), stop);
        };
        stop_with(1);
        project.run("--set data.size=3");
        collect(&project);
        project.write(FILE, project.read(FILE).replace("size:", "seed: 1, size:"));
        project.run("");
        assert!(has_resumed(&project));
        stop_with(2);
        fs::remove_file(project.path(FILE)).unwrap();
        assert!(collect(&project).contains("unfinished: 1 unused jobs") && work_folders(&project) == 0);
    }
}

#[test]
fn gc_deletes_nothing_while_it_cannot_read_a_run() {
    let project = explored();
    project.write("cache/runs/history/3.jsonl", "{\"number\":3");
    project.xyexp("cache gc --yes").exits(1).says(&["run 3 is damaged", "--forget 3"]);
    assert!(project.xyexp("cache verify").exits(0).out.contains("1 files of the history are damaged"));
    project.run("--set x=40");
    assert_eq!(cached(&project).len(), 6);
    project.xyexp("history --forget 3").exits(0);
    collect(&project);
    assert_eq!(cached(&project), ["0", "10", "1", "40"]);
}

#[test]
fn gc_works_on_a_full_disk() {
    // The index is removed first, since opening it can free some space.
    let project = scoring(SWEEP);
    let script = "mkdir cache && mount -t tmpfs -o size=4m tmpfs cache || exit 77
        \"$0\" run e.yaml --set x=20 && \"$0\" run e.yaml || exit 1
        rm -r cache/index.sled; cat /dev/zero > cache/filler; \"$0\" cache gc --yes";
    let mut unshare = project.program("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_xyexp")]);
    match unshare.spawn().map(Finished::of) {
        Ok(run) if run.err.contains("ran in") => {
            assert!(run.exits(0).says(&["No space left"]).out.contains("\nfreed "))
        }
        _ => skip("the test of gc on a full disk", "a private tmpfs cannot be mounted here"),
    }
}

#[test]
fn sizes_are_those_on_the_disk() {
    let seeds: Vec<_> = (0..100).collect();
    let project = Project::new(&format!(
        "sweep: {{seed: {seeds:?}}}\nstages: {{s: {{kind: mcmc, size: 3, temperatures: 1, samples: 4, seed: $seed}}}}"
    ));
    project.run("");
    let du = |paths: &str| {
        let listed =
            Finished::of(project.program("sh").args(["-c", &format!("du -skc {paths} | tail -1")]).spawn().unwrap());
        listed.exits(0).out.split('\t').next().unwrap().parse::<f64>().unwrap() * 1024.0
    };
    let assert_says = |text: &str, before: &str, bytes: f64| {
        let size = text.rsplit(before).next().unwrap().split_whitespace().take(2).collect::<String>();
        let said = size.parse::<ByteSize>().unwrap().0 as f64;
        assert!((said / bytes - 1.0).abs() < 0.1, "{bytes} bytes, but: {text}");
    };
    assert_says(&project.xyexp("cache info").exits(0).out, "100 jobs, ", du("cache"));
    let results = "cache/objects cache/records cache/logs";
    let before = du(results);
    fs::remove_file(project.path(FILE)).unwrap();
    assert_says(&collect(&project), "freed ", before - du(results));
}
