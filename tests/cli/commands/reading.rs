//! `files`, `table` and `--where`, through which other programs read results.

use std::fs;

use crate::project::Project;

fn swept() -> Project {
    let project = Project::new(
        "sweep: {size: [4, 0.5], word: ['=1+1', b]}\nstages: {note: {kind: note, size: $size, word: $word}}",
    );
    let script = "printf 'x,size\\n1,@a\\n' > one.csv; printf 'y\\n2\\n' > two.csv; cp \"$XYEXP_JOB\" job.txt";
    project.plugin("note", "params: {size: 1.0, word: a}", script);
    project.run("");
    project
}

#[test]
fn where_chooses_jobs_whose_files_are_read_in_place() {
    let project = swept();
    let jobs = project.xyexp("files e.yaml note --where size=5e-1 --where word==1+1 --json").exits(0).jobs();
    assert_eq!(jobs.len(), 1);
    let path = jobs[0]["files"]["job.txt"].as_str().unwrap();
    assert!(path.contains("/cache/objects/"), "{path}");
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains("0.5") && text.contains("=1+1"), "{text}");

    assert_eq!(project.bytes("note --run 1 --where size=4.0").len(), 2 * 3);
    project.xyexp("files e.yaml note --where size=5").exits(2).says(&["no job with size=5", "4, 0.5"]);
    project.xyexp("files e.yaml note --where sise=4").exits(2).says(&["no axis `sise`", "size"]);
}

#[test]
fn a_table_is_the_published_one_unless_it_is_wanted_verbatim() {
    let project = swept();
    assert_eq!(project.xyexp("table e.yaml note one.csv").exits(0).out, project.read("results/e/note/one.csv"));
    let verbatim = project.xyexp("table e.yaml note one.csv --where size=4 --verbatim").exits(0).out;
    assert_eq!(verbatim, "axis_size,word,x,size\n4,=1+1,1,@a\n4,b,1,@a\n");
    project.xyexp("table e.yaml note").exits(2).says(&["one.csv, two.csv"]);
    project.xyexp("table e.yaml note tow.csv").exits(2).says(&["no table tow.csv", "two.csv"]);
}

#[test]
fn a_padded_label_keeps_its_zeros() {
    let project = Project::new("sweep: {id: ['007', '7']}\nstages: {note: {kind: note, id: $id}}");
    project.plugin("note", "params: {id: a}", "printf 'x\\n1\\n' > t.csv");
    project.run("");
    assert_eq!(project.xyexp("table e.yaml note").exits(0).out, "id,x\n007,1\n7,1\n");
}
