//! Stores that released versions wrote, the upgrade, and the file `FORMAT`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::MEASURED;
use super::support::{Shim, history};
use crate::project::{FILE, Finished, Project, copy_tree, files_in, repository};

const OLD_RUN: &str = "0.1.0-e";

fn fixture(name: &str) -> Project {
    let project = Project::new("");
    copy_tree(&repository().join("tests/data").join(name), project.folder.path());
    project
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |file: PathBuf| (file.strip_prefix(folder).unwrap().to_owned(), fs::read(file).unwrap());
    files_in(folder).into_iter().map(read).collect()
}

/// Holds `history`, `export`, `logs` and `compare` to the files of the fixture of format 1.
#[track_caller]
fn assert_old_run_is_whole(project: &Project) {
    let cache = repository().join("tests/data/store-1/cache");
    let first_line = |path: PathBuf| {
        serde_json::from_str::<Value>(fs::read_to_string(path).unwrap().lines().next().unwrap()).unwrap()
    };
    let spread = |folder: &str, name: &str| cache.join(folder).join(&name[..1]).join(name);
    let mut stages = BTreeMap::<String, BTreeMap<PathBuf, Vec<u8>>>::new();
    for job in first_line(files_in(&cache.join("runs")).remove(0))["jobs"].as_array().unwrap() {
        let record = first_line(spread("records", job["key"].as_str().unwrap()).with_extension("jsonl"));
        let folder = job["axes"]["model"].as_str().map(|model| format!("model={model}")).unwrap_or_default();
        for (name, file) in record["files"].as_object().unwrap() {
            let bytes = fs::read(spread("objects", file["hash"].as_str().unwrap())).unwrap();
            stages
                .entry(job["stage"].as_str().unwrap().to_owned())
                .or_default()
                .insert(Path::new(&folder).join(name), bytes);
        }
    }
    assert_eq!(stages.len(), 5);
    for (stage, files) in stages {
        assert!(contents(&project.export(&format!("{stage} --run {OLD_RUN}"))) == files, "{stage}");
    }
    let old: Vec<_> = history(project, "e.yaml").into_iter().filter(|run| run["version"] == "0.1.0").collect();
    assert!(old.len() == 1 && old[0]["number"] == 1 && old[0]["name"] == OLD_RUN, "{old:?}");
    assert!(project.xyexp("logs e.yaml truth --run 1").exits(0).out.contains("mcmc"));
    assert!(project.comparison("--run 1")[0]["overlap_energy"].is_number());
}

#[test]
fn a_store_of_format_1_is_read_without_a_write() {
    let project = fixture("store-1");
    let before = contents(&project.path("cache"));
    assert_old_run_is_whole(&project);
    assert!(project.xyexp("cache verify").exits(0).out.contains("of 7 jobs: all are whole"));
    assert!(project.xyexp("cache info").exits(0).out.contains("e: 7 jobs"));
    assert_eq!(project.xyexp("plan e.yaml --json").exits(0).jobs().len(), 7);
    assert_eq!(project.xyexp("cache gc --yes").exits(0).out, "nothing to delete\n");
    assert!(contents(&project.path("cache")) == before && !project.path("cache/locks").exists());
}

#[test]
fn the_upgrade_and_gc_keep_all_of_format_1_until_it_is_forgotten() {
    let project = fixture("store-1");
    project.run("--force truth");
    assert_eq!(project.read("cache/FORMAT"), "xyexp store 2\n");
    fs::remove_file(project.path(FILE)).unwrap();
    project.xyexp("cache gc --yes").exits(0);
    assert_old_run_is_whole(&project);
    assert!(project.xyexp("cache verify").exits(0).out.contains("of 7 jobs: all are whole"));
    project.xyexp(&format!("history --forget {OLD_RUN}")).exits(0);
    project.xyexp("cache gc --yes").exits(0);
    assert!(files_in(&project.path("cache/objects")).is_empty());
}

#[test]
fn results_of_format_1_that_no_latest_run_has_are_kept_too() {
    let project = fixture("store-1");
    fs::remove_dir_all(project.path("cache/runs")).unwrap();
    project.write(FILE, MEASURED);
    project.run("");
    assert_eq!(project.xyexp("cache gc --yes").exits(0).out, "nothing to delete\n");
    assert!(project.export("mcmc --run 0.1.0-earlier").join("key=5c49a0087ea8/angles.npy").exists());
}

#[test]
fn the_upgrade_survives_a_kill_at_every_step() {
    let Some(shim) = Shim::build() else { return };
    for step in 1.. {
        let project = fixture("store-1");
        project.write(FILE, "stages: {s: {kind: mcmc, size: 3, temperatures: 1, samples: 4}}");
        let run = shim.on_node("a", &project, "run e.yaml").env("SHIM_KILL_AT", step.to_string()).spawn().unwrap();
        Finished::of(run).exits(-1);
        let runs = history(&project, "");
        assert_eq!(runs[0]["name"], OLD_RUN);
        shim.xyexp("a", &project, "run e.yaml").exits(0);
        project.xyexp("cache gc --yes").exits(0);
        assert_old_run_is_whole(&project);
        if runs.len() > 1 {
            return assert!(step > 10, "the shim saw too few of the steps");
        }
    }
}

#[test]
fn a_store_of_format_2_opens_whole() {
    let project = fixture("store-2");
    assert!(project.xyexp("cache verify").exits(0).out.contains("of 3 jobs: all are whole"));
    let runs = history(&project, "e.yaml");
    let told: Vec<_> = runs.iter().map(|run| json!([run["number"], run["name"], run["outcome"]])).collect();
    assert_eq!(json!(told), json!([[1, "first", "done"], [2, null, "failed"], [3, null, "done"]]));
    assert!(project.xyexp("history --run first").exits(0).out.contains("==> plugins/note/main.sh <=="));
    assert!(project.xyexp("logs e.yaml note --run 2").exits(0).out.contains("stopped"));
    assert_eq!(project.xyexp("cache gc --yes").exits(0).out, "nothing to delete\n");
    let rows = project.comparison("--run first --run 3");
    assert!(rows[0]["letters"] == 3.0 && rows[1]["letters"] == 6.0, "{rows:?}");
    let word = |run: &str| fs::read_to_string(project.export(&format!("note --run {run}")).join("word")).unwrap();
    assert_eq!([word("first"), word("3")], ["one", "second"]);
    let angles = crate::project::read_npy::<f32>(&project.export("data --run first").join("angles.npy"));
    assert_eq!(angles.0, [1, 4, 3, 3]);
    project.run("data");
    assert_eq!(history(&project, "")[3]["number"], 4);
}

#[test]
fn a_damaged_format_file_is_mended_and_a_later_format_is_refused() {
    let project = Project::new(MEASURED);
    project.run("--name kept");
    for damaged in [&b""[..], b"xyexp st", b"xyexp store ", b"xy\xffxp store 2\n", b"\0\0\0\0"] {
        for command in ["run e.yaml", "cache verify"] {
            project.write("cache/FORMAT", damaged);
            assert_eq!(project.xyexp("plan e.yaml --json").exits(0).with_status("cached").len(), 2);
            project.xyexp(command).exits(0).says(&["FORMAT", "damaged"]);
            assert_eq!(project.read("cache/FORMAT"), "xyexp store 2\n");
        }
    }
    assert_eq!(history(&project, "")[0]["name"], "kept");
    project.write("cache/FORMAT", "xyexp store 3\n");
    project.xyexp("run e.yaml").exits(1).says(&["upgrade xyexp"]);
}
