//! What plugins leave, in the report and the results folder.

use std::fs;

use itertools::Itertools;

use crate::project::{FILE, Project};

const ONE_PLUGIN: &str =
    "sweep: {seed: [7]}\nstages: {s: {kind: own, seed: $seed}, r: {kind: report, inputs: {results: s}}}";

#[test]
fn a_table_of_a_million_rows_is_thinned_and_keeps_its_peak() {
    let project = Project::new(ONE_PLUGIN);
    let script = "awk 'BEGIN { print \"x,y\"; for (i = 0; i < 1000000; i++) print i \",\" (i == 123457 ? 5000 : i % 97) }' > long.csv";
    project.plugin("own", "params: {seed: 0}", script);
    project.run("");
    let page = project.read("results/e/report.html");
    assert!(page.len() < 200_000 && page.contains("thinned"), "{} bytes", page.len());
    assert!(project.read("results/e/figures/automatic/long-s.csv").contains("y,123457,5000\n"));
    assert_eq!(project.read("results/e/s/long.csv").lines().count(), 1_000_001);
}

#[test]
fn a_plugins_pictures_and_log_reach_the_page_and_the_pictures_the_results_folder() {
    let project = Project::new(ONE_PLUGIN);
    let script = "mkdir plots; printf '<svg><script>alert(1)</script></svg>' > plots/a.svg; printf PNG > b.PNG; printf PDF > c.pdf
        head -c 7000000 /dev/zero > huge.png; echo '<b>my last words</b>'";
    project.plugin("own", "params: {seed: 0}", script);
    project.run("");
    for (name, bytes) in [("plots/a.svg", 36), ("b.PNG", 3), ("c.pdf", 3), ("huge.png", 7_000_000)] {
        assert_eq!(fs::metadata(project.path(&format!("results/e/s/seed=7/{name}"))).unwrap().len(), bytes);
    }
    let page = project.read("results/e/report.html");
    let held = [
        "src=\"data:image/svg+xml;base64,PHN2Zz48c2Ny",
        "src=\"data:image/png;base64,UE5H\"",
        "href=\"data:application/pdf;base64,UERG\"",
    ];
    assert!(held.iter().all(|address| page.contains(address)) && !page.contains("alert(1)"));
    assert!(page.len() < 200_000 && page.contains("1 more would make the page too large"));
    assert!(page.contains("&lt;b&gt;my last words"));
}

#[test]
fn a_number_and_its_error_share_one_cell() {
    let project = Project::new(ONE_PLUGIN);
    project.plugin("own", "params: {seed: 0}", r#"echo '{"eta": 12.31, "eta_error": 0.0496}' > summary.json"#);
    let printed = project.xyexp("run e.yaml").exits(0).out;
    assert!(printed.contains("12.31 ± 0.05") && !printed.contains("eta_error"), "{printed}");
    let page = project.read("results/e/report.html");
    assert!(page.contains("<td data-name=\"η\">12.31 ± 0.05</td>") && !page.contains("eta_error"));
    assert_eq!(project.comparison("")[0]["eta_error"], 0.0496);
}

#[test]
fn many_columns_of_one_long_table_cost_hardly_more_than_one() {
    let project = Project::new("");
    let script = "awk 'BEGIN { print \"x,y\"; for (i = 0; i < 200000; i++) print i \",\" i / 7 }' > long.csv";
    project.plugin("own", "", script);
    let core_seconds = |count: usize| {
        let columns = (0..count).map(|x| format!("{{column: y, where: {{x: {x}}}}}")).join(", ");
        let report =
            format!("kind: report, inputs: {{results: s}}, tables: [{{name: t, stage: s, columns: [{columns}]}}]");
        project.write(FILE, format!("stages: {{s: {{kind: own}}, r: {{{report}}}}}"));
        project.xyexp("run e.yaml --json").exits(0).jobs()[1]["core_seconds"].as_f64().unwrap()
    };
    // Parsing the file for each column makes that ratio about 20.
    let (one, forty) = (core_seconds(1), core_seconds(40));
    assert!(forty < 6.0 * one, "{forty} s against {one} s");
}

#[test]
fn a_table_says_where_seeds_that_gave_nan_are_left_out() {
    let project = Project::new(
        "
sweep: {seed: [1, 2, 3]}
stages:
  s: {kind: own, seed: $seed}
  r: {kind: report, inputs: {results: s}, tables: [{name: t, stage: s, columns: [whole, tabulated]}]}",
    );
    let script = r#"if grep -q '"seed": *3' "$XYEXP_JOB"; then value=NaN; else value=1; fi
        printf 'tabulated,other\n%s,1\n' $value > t.csv; echo "{\"whole\": 1, \"summed\": $value}" > summary.json"#;
    project.plugin("own", "params: {seed: 0}", script);
    project.run("");
    let page = project.read("results/e/report.html");
    for column in ["tabulated", "summed"] {
        assert!(page.contains(&format!("Under “{column}”, some seeds gave NaN")), "{column}");
    }
}
