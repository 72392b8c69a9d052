//! A cache that is shared, damaged, cleaned and copied, and still tells the truth.

mod attempts;
mod formats;
mod gc;
mod history;
mod locks;
mod support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::project::{Finished, Project, STUDY, files_in, wait_until};

const NOTHING: [&str; 0] = [];
const MEASURED: &str = "stages: {data: {kind: mcmc, size: 5, temperatures: 1, samples: 300}, measured: {kind: observables, inputs: {samples: data}}}";

/// A plugin that counts its runs, and waits while the project has a file `hold`.
fn add_gate(project: &Project) {
    project.plugin(
        "gate",
        "inputs: {after: any}",
        "echo at the gate; echo >> \"$PROJECT/count\"; while [ -e \"$PROJECT/hold\" ]; do sleep 0.02; done",
    );
}

fn object(project: &Project, stage: &str, file: &str) -> PathBuf {
    let hash = &project.bytes(stage)[std::path::Path::new(file)];
    let path = files_in(&project.path("cache/objects")).into_iter().find(|path| path.ends_with(hash)).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    path
}

/// Changes one bit, and keeps the size and the modification time.
fn flip(path: &PathBuf) {
    let (mut bytes, modified) = (fs::read(path).unwrap(), fs::metadata(path).unwrap().modified().unwrap());
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
    fs::File::open(path).unwrap().set_modified(modified).unwrap();
}

#[test]
fn four_runs_at_once_all_succeed_and_compute_each_job_once() {
    let project = Project::new(&format!("{STUDY}  gate: {{kind: gate, inputs: {{after: data}}}}"));
    add_gate(&project);
    let runs: Vec<_> = (0..4).map(|_| project.start("run e.yaml --json")).collect();
    let mut ran: Vec<String> = runs.into_iter().flat_map(|run| Finished::of(run).exits(0).with_status("ran")).collect();
    ran.sort();
    assert!(ran.len() == 16 && ran.windows(2).all(|pair| pair[0] != pair[1]), "{ran:?}");
    assert_eq!(project.read("count"), "\n");
    assert!(project.read("results/study/report.html").ends_with("</html>"));
}

#[test]
fn other_commands_work_during_a_run_and_gc_takes_nothing_from_it() {
    let project = Project::new(&format!(
        "{STUDY}  gate: {{kind: gate, inputs: {{after: scores}}, gather: all}}\n  last: {{kind: report, inputs: {{results: [gate, generated]}}}}"
    ));
    add_gate(&project);
    project.write("hold", "");
    let run = project.start("run e.yaml --json");
    wait_until("the gate is reached", || project.path("count").exists());
    assert!(project.xyexp("plan e.yaml --json").exits(0).with_status("running").contains(&"gate".to_owned()));
    assert_eq!(project.comparison("").len(), 4);
    assert!(project.xyexp("logs e.yaml gate").exits(0).out.contains("at the gate"));
    project.xyexp("cache gc --yes").exits(0);
    fs::remove_file(project.path("hold")).unwrap();
    assert_eq!(Finished::of(run).exits(0).with_status("ran").len(), 17);
    assert_eq!(project.run(""), NOTHING);
}

#[test]
fn an_index_that_is_deleted_damaged_or_locked_costs_nothing() {
    let project = Project::new(STUDY);
    project.run("");
    let index = project.path("cache/index.sled");
    fs::remove_dir_all(&index).unwrap();
    assert_eq!(project.run(""), NOTHING);
    let damages: [fn(Vec<u8>) -> Vec<u8>; 3] = [
        |bytes| bytes.iter().map(|byte| byte ^ 0x5a).collect(),
        |bytes| bytes[..bytes.len() / 3].to_vec(),
        |bytes| bytes.iter().enumerate().map(|(place, &byte)| if place % 997 == 996 { !byte } else { byte }).collect(),
    ];
    for damage in damages {
        files_in(&index).iter().for_each(|file| fs::write(file, damage(fs::read(file).unwrap())).unwrap());
        assert_eq!(project.run(""), NOTHING);
    }
    let lock = fs::File::open(index.join("db")).unwrap();
    lock.lock().unwrap();
    assert_eq!(project.run(""), NOTHING);
    assert_eq!(project.run("truth --set truth.seed=1"), ["truth"]);
    drop(lock);
    assert_eq!(project.run("truth --set truth.seed=1"), NOTHING);
}

#[test]
fn a_damaged_object_or_record_is_found_and_computed_again() {
    let project = Project::new(MEASURED);
    project.run("");
    let good = project.bytes("data");
    let damages: [fn(&PathBuf); 3] =
        [flip, |path| fs::write(path, "short").unwrap(), |path| fs::remove_file(path).unwrap()];
    for damage in damages {
        damage(&object(&project, "data", "angles.npy"));
        assert_eq!(project.run(""), ["data"]);
        assert_eq!(project.bytes("data"), good);
    }
    files_in(&project.path("cache/records")).iter().for_each(flip);
    assert_eq!(project.run(""), ["data", "measured"]);
}

#[test]
fn silent_damage_is_never_read_as_good() {
    let project = Project::new(MEASURED);
    // A record newer than the damage leaves no sign of it, like a bit that flips on the disk.
    let rot = |file: &str| {
        flip(&object(&project, "data", file));
        std::thread::sleep(std::time::Duration::from_millis(20));
        files_in(&project.path("cache/records"))
            .iter()
            .for_each(|record| fs::write(record, fs::read(record).unwrap()).unwrap());
        assert!(project.xyexp("plan e.yaml data --json").exits(0).with_status("stale").is_empty());
    };
    project.run("data");
    rot("angles.npy");
    assert_eq!(project.run(""), ["data", "measured"]);
    rot("angles.npy");
    project.xyexp("export e.yaml data --to out").exits(1).says(&["damaged"]);
    assert_eq!(project.run(""), ["data"]);
    rot("diagnostics.csv");
    assert_eq!(project.run("--out fresh"), ["data"]);
    rot("angles.npy");
    assert!(project.xyexp("cache verify").exits(0).out.contains("evicted 1 damaged files and 1 jobs"));
    assert_eq!(project.run(""), ["data"]);
}

#[test]
fn edits_to_exports_and_to_a_plugins_inputs_leave_the_store_whole() {
    let project = Project::new(&MEASURED.replace("kind: observables", "kind: vandal"));
    let script = "input=$(sed -n 's/.*\"samples\": \"\\(.*\\)\".*/\\1/p' \"$XYEXP_JOB\"); echo x >> \"$input/angles.npy\" && rm \"$input/observables.csv\"";
    project.plugin("vandal", "inputs: {samples: configurations}", script);
    project.run("");
    files_in(&project.export("data"))
        .iter()
        .chain(&files_in(&project.path("results/e/data")))
        .for_each(|file| fs::write(file, "edited").unwrap());
    assert!(project.xyexp("cache verify").exits(0).out.contains("all are whole"));
    assert_eq!(project.run(""), NOTHING);
}

#[test]
fn gc_frees_what_is_unused_and_none_of_the_users_files() {
    let project = Project::new(MEASURED).with("XYEXP_CACHE", ".");
    let hash = "ab".repeat(32);
    let own = [
        "notes.txt",
        "objects/a/mine.npy",
        "records/thesis.jsonl",
        "logs/old.log",
        "work/draft/chapter.tex",
        "runs/today.json",
    ]
    .map(str::to_owned);
    let own = [&own[..], &[format!("objects/{hash}"), format!("logs/{hash}.txt")]].concat();
    own.iter().for_each(|name| project.write(name, "mine"));
    project.run("--set data.seed=1");
    project.run("");
    assert!(project.xyexp("cache info").exits(0).out.contains("e: 2 jobs"));
    assert!(project.xyexp("cache gc --dry-run").exits(0).out.contains("mcmc: 1 unused jobs"));
    assert_eq!(project.xyexp("plan e.yaml --json --set data.seed=1").with_status("cached").len(), 2);
    project.xyexp("cache gc --yes").exits(0);
    assert!(own.iter().all(|name| project.read(name) == "mine"));
    assert_eq!(project.run(""), NOTHING);
    assert_eq!(project.run("--set data.seed=1").len(), 2);
}

#[test]
fn a_copy_serves_another_project_and_survives_its_gc() {
    let (project, other) = (Project::new(STUDY), Project::new(STUDY));
    project.run("");
    project
        .xyexp(&format!("cache copy e.yaml --to {}", shlex::try_quote(other.path("cache").to_str().unwrap()).unwrap()))
        .exits(0);
    other.xyexp("cache gc --yes").exits(0);
    assert_eq!(other.run(""), NOTHING);
}

#[test]
fn a_failed_forced_run_keeps_the_old_result() {
    let project = Project::new("stages: {s: {kind: fickle}}");
    project.plugin("fickle", "", "cp \"$PROJECT/source\" result");
    project.write("source", "first");
    project.run("");
    let result = || fs::read_to_string(project.export("s").join("result")).unwrap();
    fs::remove_file(project.path("source")).unwrap();
    project.xyexp("run e.yaml --force s").exits(1);
    assert_eq!(result(), "first");
    project.write("source", "second");
    assert_eq!((project.run("--force s"), result()), (vec!["s".to_owned()], "second".to_owned()));
}
