//! Which Python a plugin gets. Shell scripts stand in for the interpreters; tests/python has real ones.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::project::Project;

/// An environment whose `python3` says who it is, and lists one library.
fn environment(project: &Project, name: &str) -> String {
    let script = format!("#!/bin/sh\nif [ \"$1\" = -c ]; then echo numpy-{name}; else echo {name} > who.txt; fi");
    let interpreter = format!("{name}/bin/python3");
    project.write(&interpreter, script);
    fs::set_permissions(project.path(&interpreter), fs::Permissions::from_mode(0o755)).unwrap();
    name.to_owned()
}

fn who(project: &Project, stage: &str) -> String {
    fs::read_to_string(project.export(stage).join("who.txt")).unwrap().trim().to_owned()
}

#[test]
fn the_interpreter_is_chosen_outside_the_key_and_its_libraries_are_recorded() {
    let project = Project::new("stages: {a: {kind: direct}, b: {kind: my-own}, c: {kind: wrapped}}");
    project.write("plugins/direct/plugin.yaml", "command: [python3, a.py]");
    project.write("plugins/my-own/plugin.yaml", "command: [python, b.py]");
    project.plugin("wrapped", "", "python3 c.py");
    let (general, own) = (environment(&project, "1.0"), environment(&project, "2.0") + "/bin/python3");
    let project = project.with("XYEXP_PYTHON", &general).with("XYEXP_PYTHON_MY_OWN", &own);
    project.run("");
    assert_eq!(["a", "b", "c"].map(|stage| who(&project, stage)), ["1.0", "2.0", "1.0"]);

    let project = project.with("XYEXP_PYTHON", "nowhere");
    assert_eq!(project.run(""), [""; 0]);
    // The second run computed nothing, and still knows what its results were made with.
    let run: Value = serde_json::from_str(&project.xyexp("history --run 2 --json").exits(0).out).unwrap();
    assert_eq!(run["software"], serde_json::json!({"a": {"numpy": ["1.0"]}, "b": {"numpy": ["2.0"]}}));
    assert!(project.xyexp("history --run 2").exits(0).out.contains("numpy 2.0"));
    project.xyexp("run e.yaml --force a").exits(1).says(&["nowhere", "XYEXP_PYTHON must be"]);
}

#[test]
fn the_package_is_on_the_path_also_where_the_cache_has_a_colon() {
    let project = Project::new("stages: {a: {kind: look}}");
    project.plugin("look", "", "cp \"${PYTHONPATH%%:*}\" package.zip");
    project.run("--cache 12:00");
    let handed = project.export("a --cache 12:00");
    npyz::zip::ZipArchive::new(fs::File::open(handed.join("package.zip")).unwrap()).unwrap().extract(&handed).unwrap();
    for file in fs::read_dir(crate::project::repository().join("python/xyexp")).unwrap().flatten() {
        if file.path().extension().is_some_and(|ending| ending == "py") {
            assert_eq!(
                fs::read(handed.join("xyexp").join(file.file_name())).ok(),
                fs::read(file.path()).ok(),
                "{file:?}"
            );
        }
    }
}
