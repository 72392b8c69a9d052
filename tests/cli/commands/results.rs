//! The results folder loses nothing: not another stage's files, another experiment's, the user's, nor a column.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::project::{FILE, Project, copy_tree, files_in, wait_until};

const STUDY: &str = "
name: study
sweep: {x: [1, 2]}
stages:
  first: {kind: score, value: $x}
  second: {kind: score, value: 5}
  follower: {kind: follow, inputs: {after: first}, only: {x: 1}}
  report: {kind: report, inputs: {results: [first, second]}}
";
const OTHER: &str = "name: study\nstages: {other: {kind: score, value: 9}}";

fn study() -> Project {
    let project = Project::new(STUDY);
    let script = r#"value=$(sed -n 's/.*"value": //p' "$XYEXP_JOB")
        echo "{\"score\": $value}" > summary.json; printf 'r,g\n1,%s\n2,0\n' "$value" > table.csv"#;
    project.plugin("score", "params: {value: 0}", script);
    project.plugin("follow", "inputs: {after: any}", "echo done > note.csv");
    project
}

/// The text of each visible file, by its name within `folder`.
fn contents(project: &Project, folder: &str) -> BTreeMap<String, String> {
    let folder = project.path(folder);
    let entry = |path: PathBuf| {
        (
            path.strip_prefix(&folder).unwrap().to_str().unwrap().to_owned(),
            String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned(),
        )
    };
    files_in(&folder).into_iter().map(entry).filter(|(name, _)| !name.starts_with('.')).collect()
}

/// Runs `second` alone with another value, and asserts that only its table and its row change.
#[track_caller]
fn assert_only_second_changes(project: &Project) {
    let mut expected = contents(project, "results/study");
    assert!(expected.contains_key("report.html") && expected["comparison.csv"].contains("second,,1,5,"));
    project.run("second --set second.value=7 --sweep x=1,3");
    expected.insert("second/table.csv".to_owned(), "r,g\n1,7\n2,0\n".to_owned());
    let row = |value| {
        let key = &project.comparison(&format!("second --set second.value={value}"))[0]["keys"][0];
        format!("second,,1,{value},,{}", key.as_str().unwrap())
    };
    expected.insert("comparison.csv".to_owned(), expected["comparison.csv"].replace(&row(5), &row(7)));
    assert_eq!(contents(project, "results/study"), expected);
}

#[test]
fn a_run_of_some_stages_touches_nothing_of_the_others() {
    let project = study();
    project.run("");
    assert_only_second_changes(&project);
    // This needs one of the two jobs of `first`.
    let before = contents(&project, "results/study");
    project.run("follower --set first.value=8 --sweep x=1,2 --set 'first.resources={cpus: $x}'");
    assert_eq!(contents(&project, "results/study"), before);

    project.write(FILE, STUDY.replace("second", "third"));
    project.run("third");
    assert!(project.path("results/study/second").exists());
    project.run("");
    assert!(!project.path("results/study/second").exists());
    assert!(!project.read("results/study/comparison.csv").contains("second"));
}

#[test]
fn runs_of_single_stages_add_up_to_the_whole_comparison() {
    let project = study();
    project.run("second");
    project.run("first");
    let comparison = project.read("results/study/comparison.csv");
    let without_keys: Vec<_> = comparison.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(without_keys, ["stage,x,n,score,score_stderr", "second,,1,5,", "first,1,1,1,", "first,2,1,2,"]);
}

#[test]
fn a_second_file_of_the_same_name_gets_its_own_folder_and_both_keep_theirs() {
    let project = study();
    project.write("b.yaml", OTHER);
    project.run("");
    let own = contents(&project, "results/study");
    project.xyexp("run b.yaml").exits(0).says(&["is the folder of e.yaml", "results/study-b"]);
    assert_eq!(contents(&project, "results/study"), own);

    let moved = Project::new("");
    copy_tree(project.folder.path(), moved.folder.path());
    fs::rename(moved.path(FILE), moved.path("renamed.yaml")).unwrap();
    fs::remove_file(moved.path("b.yaml")).unwrap();
    moved.write("c.yaml", OTHER.replace('9', "8"));
    moved.xyexp("run c.yaml").exits(0);
    assert!(!moved.xyexp("run renamed.yaml").exits(0).err.contains("note:"));
    assert_eq!(contents(&moved, "results/study"), own);
    assert!(moved.read("results/study-b/other/table.csv").contains("1,8"));
    assert_eq!(fs::read_dir(moved.path("results")).unwrap().count(), 2);
}

#[test]
fn a_folder_that_is_taken_during_the_run_is_left_to_its_owner() {
    let project = study();
    project.write("b.yaml", "name: study\nstages: {slow: {kind: slow}}");
    project.plugin("slow", "", "touch \"$PROJECT/started\" t.csv; until [ -e \"$PROJECT/go\" ]; do sleep 0.02; done");
    let slow = project.start("run b.yaml");
    wait_until("the plugin runs", || project.path("started").exists());
    let first = project.xyexp("run e.yaml");
    project.write("go", "");
    first.exits(0);
    crate::project::Finished::of(slow).exits(0).says(&["results/study-b"]);
    assert!(project.path("results/study/report.html").exists());
}

#[test]
fn files_that_share_a_folder_with_out_keep_each_others_results() {
    let project = study();
    project.write("b.yaml", OTHER);
    project.run("--out both");
    project.xyexp("run b.yaml --out both").exits(0);
    project.run("--out both");
    let both = contents(&project, "both");
    assert!(["report.html", "first/table.csv", "other/table.csv"].iter().all(|name| both.contains_key(*name)));
    assert!(both["comparison.csv"].contains("\nother,,1,9,") && both["comparison.csv"].contains("\nsecond,,1,5,"));
}

#[test]
fn a_file_that_xyexp_did_not_write_is_never_replaced() {
    for name in ["mine/report.html", "mine/comparison.csv", "mine/first", "mine"] {
        let project = study();
        project.write(name, "my own");
        project.xyexp("run e.yaml --out mine").exits(2).says(&[name, "--out"]);
        assert!(project.read(name) == "my own" && !project.path("cache").exists());
    }
    // Only its job tells what a table is called.
    let project = study();
    project.write("mine/second/table.csv", "my own");
    project.xyexp("run e.yaml --out mine").exits(1).says(&["mine/second/table.csv is in the way"]);
    assert_eq!(contents(&project, "mine").into_values().collect::<Vec<_>>(), ["my own"]);
}

#[test]
fn an_edited_file_is_kept_under_another_name() {
    let project = study();
    project.run("");
    for (edit, kept) in [("one", "table.edited.csv"), ("two", "table.edited-2.csv")] {
        project.write("results/study/second/table.csv", edit);
        project.xyexp("run e.yaml").exits(0).says(&["had been edited", kept]);
        assert_eq!(project.read(&format!("results/study/second/{kept}")), edit);
        assert_eq!(project.read("results/study/second/table.csv"), "r,g\n1,5\n2,0\n");
    }
    project.write("results/study/second/table.csv", "three");
    project.write(FILE, STUDY.replace("second", "third"));
    project.run("");
    assert_eq!(project.read("results/study/second/table.edited-3.csv"), "three");
}

#[test]
fn a_folder_with_the_plain_list_of_version_0_1_goes_on_working() {
    let project = study();
    project.run("");
    project.write("results/study/gone/table.csv", "of a stage that is no more");
    let files: Vec<String> = contents(&project, "results/study").into_keys().collect();
    let list = serde_json::json!({"digest": "ab".repeat(32), "files": files});
    project.write("results/study/.xyexp-results.json", list.to_string());
    assert_only_second_changes(&project);
    assert!(!project.xyexp("run e.yaml --set second.value=6").exits(0).err.contains("note:"));
    assert!(!project.path("results/study/gone").exists());
}

#[test]
fn a_kill_while_files_are_moved_in_leaves_none_for_foreign() {
    let project = Project::new("name: study\nstages: {many: {kind: many}}");
    project.plugin("many", "", "for n in $(seq 1000 3000); do echo x > $n.csv; done");
    let mut run = project.start("run e.yaml");
    let first = project.path("results/study/many/1000.csv");
    // No sleep: the move is over within milliseconds.
    while !first.exists() && run.try_wait().unwrap().is_none() {}
    run.kill().unwrap();
    run.wait().unwrap();
    project.plugin("many", "", "echo y > 1000.csv");
    assert!(!project.xyexp("run e.yaml").exits(0).err.contains("note:"));
    let left = files_in(&project.path("results/study"));
    assert_eq!(left, [project.path("results/study/.xyexp-results.json"), first]);
}

#[test]
fn every_column_of_a_plugins_table_is_published_and_drawn() {
    let numbered = "seed,column_1,column_2,column_3\n1,1,-2,3\n1,4,5,6\n";
    let named = "seed,x,y,z\n1,1,-2,3\n1,4,5,6\n";
    let cases = [
        ("repeated", "x,y,y\n1,-2,3\n4,5,6\n", "seed,x,y,y_2\n1,1,-2,3\n1,4,5,6\n"),
        ("taken", "y,y,y_2\n1,-2,3\n4,5,6\n", "seed,y,y_3,y_2\n1,1,-2,3\n1,4,5,6\n"),
        ("longer", "x,y\n1,-2\n4,5,6\n", "seed,x,y,column_3\n1,1,-2,\n1,4,5,6\n"),
        ("index", ",y,z\n1,-2,3\n4,5,6\n", "seed,column_1,y,z\n1,1,-2,3\n1,4,5,6\n"),
        ("equal", "1,1,1\n4,5,6\n", "seed,column_1,column_2,column_3\n1,1,1,1\n1,4,5,6\n"),
        ("commas", "1, -2, 3,\n4, 5, 6,\n", numbered),
        ("spaces", "# some results\n  1 -2  3\n  4  5  6\n# a footer\n", numbered),
        ("comment", "# a title\n# x y z\n1 -2 3\n4 5 6\n", named),
        ("mixed", "# x,y,z\n1 -2 3\n4 5 6\n", named),
        ("bare", "x y z\n1 -2 3\n4 5 6\n", named),
        ("windows", "\u{feff}x\ty\tz\r\n1\t-2\t3\r\n4\t5\t6\r\n", named),
        ("counts", "what,n\n# of vortices,3\n# a remark\n", "seed,what,n\n1,# of vortices,3\n"),
        ("words", "the colour\n#ff0000\nlight blue\n", "seed,the colour\n1,#ff0000\n1,light blue\n"),
    ];
    let project = Project::new(
        "sweep: {seed: [1]}\nstages: {s: {kind: tables, seed: $seed}, r: {kind: report, inputs: {results: s}}}",
    );
    project.plugin("tables", "params: {seed: 0}", "cp \"$(dirname \"$0\")\"/*.csv .");
    cases.iter().for_each(|(name, written, _)| project.write(&format!("plugins/tables/{name}.csv"), written));
    project.run("");
    for (name, _, published) in cases {
        assert_eq!(project.read(&format!("results/e/s/{name}.csv")), published, "{name}");
    }
    let page = project.read("results/e/report.html");
    assert!(page.contains("y_3") && page.contains("column_3") && !page.contains("Not drawn"));
}
