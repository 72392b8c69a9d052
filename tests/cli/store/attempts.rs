//! What a stopped or failed attempt leaves for the next one.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use super::support::{checkpoint, has_resumed, long_project, stop_after_a_checkpoint, work_folders};
use crate::project::{Finished, Project, copy_tree, files_in, signal, wait_until};

/// Finishes the job on one core, and returns its core-seconds for each of its seconds.
fn mean_cores(project: &Project) -> f64 {
    let job = &project.xyexp("run e.yaml --jobs 1 --json").exits(0).jobs()[0];
    job["core_seconds"].as_f64().unwrap() / job["seconds"].as_f64().unwrap()
}

#[test]
fn a_resumed_jobs_time_is_the_sum_over_the_attempts_whose_work_it_kept() {
    // Only a time that holds attempts on both two cores and one has a mean between the two.
    for stops in [&[Signal::INT][..], &[Signal::KILL], &[Signal::KILL, Signal::TERM]] {
        let project = long_project();
        for (attempt, &stop) in stops.iter().enumerate() {
            let cores = if attempt == 0 { 2 } else { 1 };
            stop_after_a_checkpoint(&project, || project.start(&format!("run e.yaml --jobs {cores}")), stop);
        }
        let cores = mean_cores(&project);
        assert!(has_resumed(&project) && 1.0 < cores && cores < 2.0, "{cores}");
    }
    let project = long_project();
    stop_after_a_checkpoint(&project, || project.start("run e.yaml --jobs 2"), Signal::INT);
    fs::write(checkpoint(&project).unwrap(), "of no use").unwrap();
    assert_eq!(mean_cores(&project), 1.0);
}

#[test]
fn damage_to_what_the_engine_keeps_in_a_work_folder_changes_nothing() {
    let (stopped, undisturbed) = (long_project(), long_project());
    undisturbed.run("");
    stop_after_a_checkpoint(&stopped, || stopped.start("run e.yaml"), Signal::INT);
    let folder =
        checkpoint(&stopped).unwrap().parent().unwrap().strip_prefix(stopped.folder.path()).unwrap().to_owned();
    let cut: fn(&Path) = |path| fs::write(path, &fs::read(path).unwrap()[..20]).unwrap();
    let make_a_file: fn(&Path) = |path| {
        let _ = fs::remove_dir_all(path);
        fs::write(path, "").unwrap();
    };
    let make_a_folder: fn(&Path) = |path| {
        fs::remove_file(path).unwrap();
        fs::create_dir(path).unwrap();
    };
    let damages = [
        ("attempts", cut),
        ("attempts", make_a_folder),
        ("checkpoint", cut),
        ("scratch", make_a_file),
        ("output", make_a_file),
    ];
    for (name, damage) in damages {
        let project = Project::new("");
        copy_tree(stopped.folder.path(), project.folder.path());
        damage(&project.folder.path().join(&folder).join(name));
        assert_eq!(project.run(""), ["data"]);
        assert_eq!(has_resumed(&project), ["attempts", "scratch"].contains(&name), "{name}");
        assert_eq!(project.bytes("data"), undisturbed.bytes("data"), "{name}");
    }
}

#[test]
fn numbers_that_are_not_finite_are_missing_values() {
    let project = Project::new("stages: {s: {kind: python}}");
    let summary = r#"{"a": NaN, "b": Infinity, "c": -Infinity, "say \"NaN\" or Infinity": 2, "info": 3}"#;
    project.plugin("python", "", &format!("cat > summary.json <<'END'\n{summary}\nEND"));
    project.run("");
    let row = &project.comparison("")[0];
    assert!(["a", "b", "c"].iter().all(|name| row[name].is_null()));
    assert!(row["say \"NaN\" or Infinity"] == 2.0 && row["info"] == 3.0, "{row}");
    assert_eq!(fs::read_to_string(project.export("s").join("summary.json")).unwrap().trim(), summary);
}

#[test]
fn a_failed_plugins_files_stay_until_the_next_attempt() {
    for ending in ["exit 3", "echo '[' > summary.json"] {
        let project = Project::new("stages: {s: {kind: frail}}");
        project.plugin(
            "frail",
            "",
            &format!("ls > seen; echo hours > weights; [ -e \"$PROJECT/mended\" ] || {ending}"),
        );
        let said = project.xyexp("run e.yaml").exits(1).err;
        assert!(!said.contains("afresh"), "it left no checkpoint: {said}");
        project.xyexp("cache gc --yes").exits(0);
        let weights = files_in(&project.path("cache/work")).into_iter().find(|file| file.ends_with("weights")).unwrap();
        assert!(said.contains(weights.parent().unwrap().to_str().unwrap()), "{said}");
        project.write("mended", "");
        project.run("");
        assert_eq!(fs::read_to_string(project.export("s").join("seen")).unwrap(), "seen\n");
        assert_eq!(work_folders(&project), 0);
    }
}

/// Counts its attempts in its checkpoint, and then does as the project's file `then` says.
fn counting_plugin() -> Project {
    let project = Project::new("stages: {s: {kind: count}}");
    let script = r#"checkpoint=$(sed -n 's/.*"checkpoint": "\(.*\)".*/\1/p' "$XYEXP_JOB")
        printf x >> "$checkpoint/attempts"; cp "$checkpoint/attempts" .; . "$PROJECT/then""#;
    project.plugin("count", "resumable: true", script);
    project
}

fn attempts_kept(project: &Project, arguments: &str) -> usize {
    project.write("then", "true");
    project.run(arguments);
    fs::read(project.export("s").join("attempts")).unwrap().len()
}

#[test]
fn force_starts_afresh_after_a_failure_but_not_after_an_interrupt() {
    for (arguments, kept) in [("", 2), ("--force s", 1)] {
        let project = counting_plugin();
        project.write("then", "exit 3");
        project.xyexp("run e.yaml").exits(1).says(&["to start afresh, run with `--force s`"]);
        assert_eq!(attempts_kept(&project, arguments), kept, "{arguments}");
    }
    let project = counting_plugin();
    project.write("then", "exit 3");
    project.xyexp("run e.yaml").exits(1);
    project.write("then", "touch \"$PROJECT/started\"; sleep 600");
    let run = project.start("run e.yaml");
    wait_until("the plugin runs", || project.path("started").exists());
    signal(&run, Signal::INT);
    Finished::of(run).exits(130);
    assert_eq!(attempts_kept(&project, "--force s"), 3);
}
