//! `compare`, `export`, `graph`, `kinds`, `init` and the results folder.

mod parameters;
mod reading;
mod results;

use crate::project::{Project, STUDY, files_in};

const LABELS: &str = r#"
name: ../outside
sweep:
  seed: [1, 2, 6]
  label: {"../x": 1, "a/b": 3, "=SUM(A1) & <b>50%</b>|": 2}
stages:
  s: {kind: score, base: $label, seed: $seed}
"#;

fn scored() -> Project {
    let project = Project::new(LABELS);
    let script = r#"echo "{\"score\": $(( $(sed -n 's/.*"base": \(.*\),/\1/p' "$XYEXP_JOB") * 10 + $(sed -n 's/.*"seed": //p' "$XYEXP_JOB") ))}" > summary.json
        printf 'x,y\n1,@cmd\n' > table.csv"#;
    project.plugin("score", "params: {base: 0, seed: 0}", script);
    project.run("");
    project
}

#[test]
fn compare_averages_over_seeds_sorts_and_keeps_labels_text() {
    let project = scored();
    let rows = project.comparison("--sort score");
    assert_eq!(rows.iter().map(|row| row["score"].as_f64().unwrap()).collect::<Vec<_>>(), [33.0, 23.0, 13.0]);
    assert!(rows[0]["n"] == 3 && (rows[0]["score_stderr"].as_f64().unwrap() - (7.0f64 / 3.0).sqrt()).abs() < 1e-12);
    assert_eq!(project.comparison("--sort -score")[0]["axes"]["label"], "../x");
    let formats = [
        ("table", "33.0 ± 1.5"),
        ("csv", "s,'=SUM(A1) & <b>50%</b>|,3,23,"),
        ("markdown", "| =SUM(A1) &amp; &lt;b>50%&lt;/b>\\| | 3 | 23.0 ± 1.5 |"),
        ("latex", "=SUM(A1) \\& \\textless{}b\\textgreater{}50\\%"),
    ];
    for (format, expected) in formats {
        let shown = project.xyexp(&format!("compare e.yaml --format {format}")).exits(0).out;
        assert!(shown.contains(expected), "{shown}");
    }
    project.xyexp("compare e.yaml --sort scor").exits(2).says(&["did you mean `score`?"]);
    project.xyexp("compare e.yaml --sweep seed=1,7").exits(0).says(&["3 of 6 jobs have no result"]);
}

#[test]
fn names_and_labels_cannot_lead_outside_their_folder() {
    let project = scored();
    let folder = project.export("s --set seed=1");
    let folders: Vec<_> = files_in(&folder).into_iter().filter(|file| file.ends_with("table.csv")).collect();
    assert!(folders.len() == 3 && folders.iter().all(|file| file.parent().unwrap().parent().unwrap() == folder));
    assert!(folder.join("seed=1,label=..%2Fx").exists());
    assert!(project.read("results/%2E%2E%2Foutside/s/table.csv").ends_with("6,'=SUM(A1) & <b>50%</b>|,1,'@cmd\n"));
    project.xyexp("export e.yaml s --set seed=9 --to out").exits(1).says(&["no current result"]);
}

#[test]
fn the_results_folder_drops_its_own_old_files_and_keeps_the_users() {
    let project = Project::new(STUDY);
    project.write("out/notes.txt", "mine");
    let table = project.xyexp("run e.yaml --out out").exits(0).out;
    assert!(table.contains("ceiling") && table.lines().count() == 6, "{table}");
    assert!(project.read("out/scores/metrics.csv").starts_with("gamma,training,size,temperature"));
    std::fs::remove_file(project.path("out/report.html")).unwrap();
    project.run("--out out");
    assert!(project.path("out/report.html").exists());
    project.write("e.yaml", STUDY.replace("scores", "marks"));
    project.run("--out out");
    assert!(
        project.path("out/marks/metrics.csv").exists()
            && !project.path("out/scores").exists()
            && project.read("out/notes.txt") == "mine"
    );
}

#[test]
fn graph_prints_both_languages_with_names_as_text() {
    let project = Project::new(&STUDY.replace("truth", "'the \"truth\"'"));
    let dot = project.xyexp("graph e.yaml").exits(0).out;
    assert!(
        dot.starts_with("digraph {") && dot.contains(r#"the \"truth\" (mcmc)"#) && dot.matches("->").count() == 6,
        "{dot}"
    );
    let mermaid = project.xyexp("graph e.yaml --format mermaid").exits(0).out;
    assert!(
        mermaid.contains("s1[\"the #34;truth#34; (mcmc)\"]") && mermaid.contains("s0 -->|\"data\"| s2"),
        "{mermaid}"
    );
}

#[test]
fn init_makes_a_project_in_which_every_bundled_experiment_plans() {
    let project = Project::new("");
    project.write("study/experiments/bkt.yaml", "stages: {mine: {kind: mcmc, size: 3, temperatures: 1}}");
    project.xyexp("init study").exits(0).says(&["kept the existing"]);
    assert!(project.read("study/experiments/bkt.yaml").contains("mine"));
    std::fs::remove_file(project.path("study/experiments/bkt.yaml")).unwrap();
    project.xyexp("init study").exits(0);
    for original in
        ["experiments", "plugins"].iter().flat_map(|folder| files_in(&crate::project::repository().join(folder)))
    {
        let name = format!("study/{}", original.strip_prefix(crate::project::repository()).unwrap().display());
        if name.contains("__pycache__") {
            continue;
        }
        assert_eq!(project.read(&name), std::fs::read_to_string(&original).unwrap(), "{name} is outdated");
        if name.starts_with("study/experiments") && name.ends_with(".yaml") {
            let fits_over_sizes = name.contains("bkt") || name.contains("ising");
            for arguments in ["", "--set size=16", "--set size=12"].iter().take(if fits_over_sizes { 1 } else { 3 }) {
                assert!(project.xyexp(&format!("plan {name} {arguments}")).exits(0).out.contains("report: waits for"));
            }
        }
    }
    assert!(project.xyexp("completions bash").exits(0).out.contains("--keep-going"));
}
