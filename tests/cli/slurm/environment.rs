//! The environment that a task runs in, and its part in a key.

use super::{ON_SLURM, on_cluster};
use crate::project::Project;

/// A plugin whose fingerprint is the variable `LIBRARY`, and one that reads its result.
fn with_fingerprint() -> Option<Project> {
    let project = on_cluster("stages: {made: {kind: make}, used: {kind: use, inputs: {it: made}}}")?;
    let script = "echo $LIBRARY | tee library >> \"$PROJECT/calls\"";
    project.plugin("make", "fingerprint: [sh, -c, 'echo $LIBRARY']", script);
    project.plugin("use", "inputs: {it: any}", "true");
    project.write("slurm.yaml", "setup: [export LIBRARY=new]");
    Some(project)
}

#[test]
fn a_fingerprint_that_setup_changes_is_named_before_anything_is_computed_and_the_cure_works() {
    let Some(project) = with_fingerprint() else { return };
    let run = project.xyexp("run e.yaml --executor slurm --json").exits(1);
    let run = run.says(&["`fingerprint` of the plugin `make`", "run the `setup` lines in your own shell"]);
    assert_eq!([run.with_status("failed"), run.with_status("skipped")], [["made"], ["used"]]);
    assert!(!project.path("calls").exists());

    let project = project.with("LIBRARY", "new");
    assert_eq!(project.run(ON_SLURM), ["made", "used"]);
    assert!(project.run("").is_empty());
}

#[test]
fn a_task_finds_an_input_that_was_made_under_another_fingerprint() {
    let Some(project) = with_fingerprint() else { return };
    let project = project.with("LIBRARY", "old");
    assert_eq!(project.run("made"), ["made"]);
    assert_eq!(project.run(ON_SLURM), ["used"]);
    assert_eq!(project.read("calls"), "old\n");
}

/// What a plugin finds in `$LOADEDMODULES` and `$PATH`, a line each.
fn seen_by_a_plugin(project: &Project) -> String {
    project.plugin("look", "", "printf '%s\\n' \"$LOADEDMODULES\" \"$PATH\" > seen");
    project.run(ON_SLURM);
    std::fs::read_to_string(project.export("look").join("seen")).unwrap()
}

const LOOK: &str = "stages: {look: {kind: look}}";

#[test]
fn module_works_in_setup_when_no_environment_is_exported() {
    let Some(project) = on_cluster(LOOK) else { return };
    project.write("slurm.yaml", "options: [--export=NONE]\nsetup: [module load cuda]");
    assert!(seen_by_a_plugin(&project).starts_with("cuda\n"));
}

#[test]
fn module_works_from_a_shell_that_does_not_export_it_and_the_users_path_still_comes_first() {
    let Some(project) = on_cluster(LOOK) else { return };
    let project = project.with("PATH", &format!("/my/venv:{}", std::env::var("PATH").unwrap()));
    project.write("slurm.yaml", "setup: [module load cuda]");
    assert!(seen_by_a_plugin(&project).starts_with("cuda\n/my/venv:"));
}
