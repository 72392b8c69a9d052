//! An archive is a whole project, wherever it is unpacked.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::project::{FILE, Project, STUDY, files_in, npy};

/// A new project that holds the archive's files and nothing else.
fn unpacked(project: &Project, name: &str) -> Project {
    let elsewhere = Project::new("");
    fs::remove_file(elsewhere.path(FILE)).unwrap();
    let mut zip = npyz::zip::ZipArchive::new(fs::File::open(project.path(name)).unwrap()).unwrap();
    zip.extract(elsewhere.folder.path()).unwrap();
    elsewhere
}

fn lattices(angle: f32) -> Vec<u8> {
    npy(&[1, 3, 4, 4], (0..48).map(|site| 2.0 + angle * site as f32))
}

#[test]
fn an_unpacked_archive_computes_nothing_and_has_the_same_results() {
    let project = Project::new(STUDY);
    project.run("--set size=5");
    project.run("");
    project.xyexp("archive e.yaml --to out/study.zip").exits(0).says(&["archived 15 jobs"]);
    assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 1, "it left its unfinished files");

    let elsewhere = unpacked(&project, "out/study.zip");
    for name in ["report.html", "comparison.csv", "scores/metrics.csv"] {
        let name = &format!("results/study/{name}");
        assert_eq!(elsewhere.read(name), project.read(name), "{name}");
    }
    assert_eq!(elsewhere.run(""), [""; 0]);
    assert_eq!(elsewhere.comparison(""), project.comparison(""));
    assert_eq!(elsewhere.bytes("model --run archive"), project.bytes("model"));
    elsewhere.xyexp("cache gc --yes").exits(0);
    assert!(elsewhere.xyexp("cache verify").exits(0).out.contains("of 15 jobs: all are whole"));
    assert_eq!(fs::read_dir(elsewhere.path("results")).unwrap().count(), 1);

    elsewhere.xyexp("run e.yaml --set size=5 --name archive").exits(2).says(&["already stands for"]);

    let provenance: Value = serde_json::from_str(&elsewhere.read("provenance.json")).unwrap();
    let data = &provenance["jobs"][0];
    assert_eq!((&data["stage"], &data["recipe"]["params"]["samples"]), (&"data".into(), &64.into()));
    assert_eq!(data["files"]["angles.npy"]["hash"], project.bytes("data")[std::path::Path::new("angles.npy")]);
}

#[test]
fn imports_and_named_plugins_come_along_and_nothing_else() {
    let outside = Project::new("");
    outside.write("far.npy", lattices(0.01));
    outside.write("up/far.npy", lattices(0.02));
    let up = format!("../{}/up/far.npy", outside.folder.path().file_name().unwrap().display());
    let project = Project::new("");
    let absolute_within = project.path("data/own.npy");
    let import =
        |path: &str| format!("{{kind: import, path: {path:?}, temperatures: 1, unit: radians, equilibrium: false}}");
    let text = format!(
        "sweep: {{tool: [a, b]}}  # not with secret yet
stages:
  near: {}
  far: {}
  up: {}
  own: {}
  count: {{kind: count, inputs: {{all: [near, far, up, own]}}, word: $tool}}
  idle: {{kind: idle, only: {{tool: [b]}}}}
",
        import("./data/near.npy"),
        import(outside.path("far.npy").to_str().unwrap()),
        import(&up),
        import(absolute_within.to_str().unwrap()),
    );
    project.write("experiments/far away.yaml", text);
    project.write("data/near.npy", lattices(0.03));
    project.write("data/own.npy", lattices(0.04));
    project.write("data/private.npy", lattices(0.05));
    project.write("plugins/common/run.sh", "#!/bin/sh\necho made > made.txt");
    fs::set_permissions(project.path("plugins/common/run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    project.write(
        "plugins/count/plugin.yaml",
        "command: [../common/run.sh]\nuses: [../common]\ninputs: {all: any}\nparams: {word: x}",
    );
    project.plugin("idle", "", "true");
    project.plugin("secret", "", "true");
    project.xyexp("run 'far away.yaml' --set tool=a").exits(0);
    project.xyexp("archive 'far away.yaml' --set tool=a --to a.zip").exits(0);

    let elsewhere = unpacked(&project, "a.zip");
    // Where the original is at hand, a change to it counts.
    outside.write("far.npy", lattices(0.06));
    assert_eq!(elsewhere.xyexp("plan 'far away.yaml' far --json").exits(0).with_status("stale"), ["far"]);
    drop((project, outside));
    fs::set_permissions(elsewhere.path("plugins/common/run.sh"), fs::Permissions::from_mode(0o644)).unwrap();
    let names = files_in(elsewhere.folder.path()).iter().map(|path| path.display().to_string()).collect::<String>();
    assert!(!names.contains("secret") && !names.contains("private"), "{names}");
    let readme = elsewhere.read("README.md");
    let command = readme.lines().find_map(|line| line.strip_prefix("    xyexp run ")).unwrap();
    assert_eq!(elsewhere.xyexp(&format!("run {command} --json")).exits(0).with_status("ran"), [""; 0]);
    // The work can go on there, from the imports' copies and with a script that is no longer executable.
    let further = elsewhere.xyexp("run 'far away.yaml' --force far --json").exits(0);
    assert_eq!(further.with_status("ran"), ["count[b]", "far", "idle[b]"]);
}

#[test]
fn no_archive_is_written_of_stale_results_or_over_another_file() {
    let project = Project::new("stages: {data: {kind: mcmc, size: 4, temperatures: 1, samples: 40}}");
    project.xyexp("archive e.yaml --to a.zip").exits(1).says(&["data has no current result"]);
    assert!(!project.path("a.zip").exists());
    project.run("");
    project.xyexp("archive e.yaml --to e.yaml").exits(2).says(&["e.yaml is there already"]);
    project.xyexp("archive e.yaml --to a.zip").exits(0);
    project.xyexp("archive e.yaml --to a.zip").exits(0);

    let whole = fs::read(project.path("a.zip")).unwrap();
    let object = files_in(&project.path("cache/objects")).remove(0);
    fs::remove_file(&object).unwrap();
    fs::write(object, "damaged").unwrap();
    project.xyexp("archive e.yaml --to a.zip").exits(1);
    assert_eq!(fs::read(project.path("a.zip")).unwrap(), whole);
}

#[test]
fn a_plugins_hidden_files_are_not_published_unasked() {
    let project = Project::new("stages: {a: {kind: note}}");
    project.plugin("note", "", "true");
    project.write("plugins/note/.env", "TOKEN=1");
    project.run("");
    project.xyexp("archive e.yaml --to a.zip").exits(2).says(&["plugins/note/.env", "--with-hidden-files"]);
    assert!(!project.path("a.zip").exists());
    project.xyexp("archive e.yaml --to a.zip --with-hidden-files").exits(0);
    assert_eq!(unpacked(&project, "a.zip").run(""), [""; 0]);
}
