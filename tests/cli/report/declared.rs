//! The tables and figures that an experiment file declares.

use xyexp::formats::Table;

use super::plotted::{mean, only, panels, points};
use crate::project::{FILE, Project};

pub const STUDY: &str = "
sweep: {size: [3, 4, 6], seed: [0, 1]}
stages:
  data: {kind: mcmc, size: $size, temperatures: [10, 20], samples: 64}
  truth: {kind: mcmc, size: $size, temperatures: [10, 20], samples: 50}
  gan: {kind: train, inputs: {data: data}, steps: 2, batch: 4}
  exact: {kind: train, inputs: {data: data}, model: autoregressive, steps: 2, batch: 4}
  gan_samples: {kind: sample, inputs: {model: gan}, temperatures: [10, 20], samples: 60, seed: $seed}
  raw: {kind: sample, inputs: {model: exact}, temperatures: [10, 20], samples: 60, seed: $seed}
  gan_scores: {kind: metrics, inputs: {samples: gan_samples, reference: truth}, zones: {hot: 20}}
  raw_scores: {kind: metrics, inputs: {samples: raw, reference: truth}, zones: {hot: 20}}
  corrected: {kind: correct, inputs: {samples: raw}, method: reweight}
  report:
    kind: report
    inputs: {results: [gan_scores, raw_scores, corrected]}
    labels: {size: L}
    tables:
      - name: Table 1
        stage: [gan_scores, raw_scores]
        columns:
          - hot_overlap_energy
          - {stage: corrected, column: ess, label: ESS}
          - {stage: corrected, column: free_energy, where: {temperature: 10}, label: f, unit: J}
    figures:
      - name: ess
        panels: [{stage: corrected, x: size, y: ess, log: xy}]
      - name: means
        width: 140
        panels:
          - {stage: corrected, x: size, y: ess, mean_over: temperature, log: xy}
          - {stage: corrected, x: size, y: ess, curves: temperature, log: xy}
";

#[test]
fn columns_are_joined_on_their_models_and_any_column_is_drawn_against_an_axis() {
    let project = Project::new(STUDY);
    project.run("");
    let (table, efficiency) = (
        Table::read(&project.path("results/e/tables/Table 1.csv")).unwrap(),
        project.table("corrected", "efficiency.csv"),
    );
    assert_eq!(table.rows.len(), 6, "one row for each model");
    let (mut over_all, mut at_20) = (Vec::new(), Vec::new());
    for size in ["3", "4", "6"] {
        let (rows, measured) = (only(&table, "L", size), only(&efficiency, "size", size));
        let (gan, exact) = (only(&rows, "stage", "gan"), only(&rows, "stage", "exact"));
        for (row, stage) in [(&gan, "gan_scores"), (&exact, "raw_scores")] {
            let scores = only(&only(&project.table(stage, "metrics.csv"), "size", size), "temperature", "20");
            assert!((mean(row, "overlap e, hot (%)") - mean(&scores, "overlap_energy")).abs() < 1e-9);
        }
        assert!(mean(&gan, "ESS").is_nan() && (mean(&exact, "ESS") - mean(&measured, "ess")).abs() < 1e-12);
        assert!((mean(&exact, "f (J)") - mean(&only(&measured, "temperature", "10"), "free_energy")).abs() < 1e-12);
        over_all.push([size.parse().unwrap(), mean(&measured, "ess")]);
        at_20.push([size.parse().unwrap(), mean(&only(&measured, "temperature", "20"), "ess")]);
    }
    assert!(project.read("results/e/tables/Table 1.tex").contains("& ESS & f (J) \\\\"));

    let (ess, means) = (project.read("results/e/figures/ess.svg"), project.read("results/e/figures/means.svg"));
    assert!(ess.contains("width=\"86mm\"") && means.contains("width=\"140mm\""));
    let (ess, means) = (panels(&ess, true), panels(&means, true));
    assert!(
        ess[0].line_through(&over_all).is_some() && ess[0].line_through(&over_all) == means[0].line_through(&over_all)
    );
    assert!(means[1].line_through(&at_20).is_some() && means[1].line_through(&over_all).is_none());
    let plotted = points(&Table::read(&project.path("results/e/figures/ess.csv")).unwrap(), "size", "corrected");
    assert!(
        plotted.len() == 3 && plotted.iter().zip(&over_all).all(|(a, b)| a[0] == b[0] && (a[1] - b[1]).abs() < 1e-12)
    );
}

/// The table that one more declaration gives.
fn declared(table: &str) -> Table {
    let project =
        Project::new(&STUDY.replace("    tables:\n", &format!("    tables:\n      - {{name: own, {table}}}\n")));
    project.run("");
    Table::read(&project.path("results/e/tables/own.csv")).unwrap()
}

#[test]
fn a_tables_where_holds_for_a_column_that_the_summary_has_too() {
    let columns = "[free_energy, {column: ess, label: inherited}, {column: ess, where: {temperature: 10}, label: own}]";
    let table = declared(&format!("stage: corrected, where: {{temperature: 10}}, columns: {columns}"));
    assert_eq!(table.numbers("inherited").unwrap(), table.numbers("own").unwrap());
}

#[test]
fn a_score_without_zones_stands_beside_those_of_a_zone() {
    let table = declared(
        "stage: raw_scores, zones: [hot], columns: [overlap_energy, {stage: corrected, column: ess, label: E}]",
    );
    assert!(only(&table, "zone", "hot").numbers("E").unwrap().iter().filter(|ess| ess.is_finite()).count() == 3);
}

#[test]
fn a_table_has_rows_for_each_temperature_and_ranks_only_within_one() {
    let columns = "[overlap_energy, {stage: corrected, column: free_energy, label: f}, hot_overlap_energy]";
    let own = format!("{{name: own, stage: [gan_scores, raw_scores], for_each: temperature, columns: {columns}}}");
    let study = STUDY.replace("    tables:\n", &format!("    tables:\n      - {own}\n"));
    let project = Project::new(&study.replace("[10, 20]", "[10, 13.333333333333334, 20]"));
    project.run("");
    let table = Table::read(&project.path("results/e/tables/own.csv")).unwrap();
    assert_eq!(table.rows.len(), 2 * 3 * 3, "models, sizes and temperatures");
    for (size, temperature) in [("3", "10"), ("6", "10"), ("4", "20")] {
        let rows = only(&only(&table, "L", size), "temperature", temperature);
        let stated = |stage, file| only(&only(&project.table(stage, file), "size", size), "temperature", temperature);
        let (gan, exact) = (only(&rows, "stage", "gan"), only(&rows, "stage", "exact"));
        let overlap = mean(&stated("gan_scores", "metrics.csv"), "overlap_energy");
        assert!((mean(&gan, "overlap e (%)") - overlap).abs() < 1e-9 && mean(&gan, "f").is_nan());
        assert!((mean(&exact, "f") - mean(&stated("corrected", "efficiency.csv"), "free_energy")).abs() < 1e-12);
    }
    assert!(table.columns.iter().any(|heading| heading == "overlap e, hot, not by T (%)"), "{:?}", table.columns);
    let latex = project.read("results/e/tables/own.tex");
    assert_eq!(latex.matches("& 13.33 &").count(), 6, "{latex}");
    assert_eq!(latex.matches("ceiling").count(), 9, "one group for each size and temperature: {latex}");

    project.write(FILE, study.replace("for_each: temperature", "for_each: temprature"));
    project.xyexp("plan e.yaml").exits(2).says(&["`for_each` names `temprature`", "`temperature`"]);
}

#[test]
fn rows_for_each_value_join_across_grids_axes_and_precisions_and_come_in_order() {
    let project = Project::new(
        "
sweep: {temperature: [2, 1.3333333333333333]}
stages:
  swept: {kind: mcmc, size: 4, temperatures: $temperature, samples: 50}
  listed: {kind: mcmc, size: 4, temperatures: [0.5, 2], samples: 60}
  own: {kind: own}
  report:
    kind: report
    inputs: {results: [swept, listed, own]}
    tables:
      - name: joined
        for_each: temperature
        columns:
          - {stage: own, column: total}
          - {stage: swept, column: energy, label: swept}
          - {stage: listed, column: energy, label: listed}
          - {stage: own, column: g, file: by_t.csv}
      - {name: sizes, stage: own, for_each: size, where: {size: [8, 4]}, columns: [{column: g, file: by_size.csv}]}",
    );
    let script = r#"printf 'temperature,g\n1.3333334,7\n' > by_t.csv; printf 'size,g\n4,1\n6,2\n8,3\n' > by_size.csv
        echo '{"total": 5}' > summary.json"#;
    project.plugin("own", "", script);
    project.run("");
    let table = |name: &str| Table::read(&project.path(&format!("results/e/tables/{name}.csv"))).unwrap();
    let known = |column| table("joined").numbers(column).unwrap().into_iter().map(f64::is_finite).collect::<Vec<_>>();
    assert_eq!(table("joined").numbers("temperature").unwrap(), [0.5, 1.333333, 2.0]);
    assert_eq!([known("swept"), known("listed")], [[false, true, true], [true, false, true]]);
    assert_eq!([known("g"), known("total, not by T")], [[false, true, false], [true; 3]]);
    assert_eq!(points(&table("sizes"), "size", "g"), [[8.0, 3.0], [4.0, 1.0]]);
    assert_eq!(project.read("results/e/tables/joined.tex").matches("hline").count(), 3);

    project.write(FILE, project.read(FILE).replace("for_each: size", "for_each: seed"));
    project.xyexp("plan e.yaml").exits(2).says(&["means over the seeds"]);
}

#[test]
fn a_heading_says_what_tells_its_column_from_the_others() {
    let columns = "[{column: overlap_energy, where: {size: 3}}, {column: overlap_energy, where: {size: 4}}, \
                   {stage: corrected, column: ess, where: {size: 3}}, \
                   {column: energy, where: {temperature: 10}}, {stage: gan_scores, column: energy, where: {temperature: 10}}]";
    let table = declared(&format!("stage: raw_scores, zones: [hot], columns: {columns}"));
    for heading in [
        "overlap e, L = 3 (%)",
        "overlap e, L = 4 (%)",
        "ESS, L = 3, not by zone",
        "energy per site e, T = 10, raw_scores",
        "energy per site e, T = 10, gan_scores",
    ] {
        assert!(table.columns.iter().any(|column| column == heading), "{heading} in {:?}", table.columns);
    }
}

#[test]
fn a_size_that_is_not_swept_serves_like_an_axis() {
    let project = Project::new(
        "
stages:
  truth: {kind: mcmc, size: 4, temperatures: [1, 2], samples: 50}
  other: {kind: mcmc, size: 4, temperatures: [1, 2], samples: 60}
  scores: {kind: metrics, inputs: {samples: other, reference: truth}}
  report:
    kind: report
    inputs: {results: [scores]}
    figures: [{name: f, panels: [{stage: scores, x: size, y: overlap_energy, where: {size: 4}}]}]",
    );
    project.run("");
    let plotted = points(&Table::read(&project.path("results/e/figures/f.csv")).unwrap(), "size", "scores");
    assert!(plotted.len() == 1 && plotted[0][0] == 4.0);
    assert!((plotted[0][1] - mean(&project.table("scores", "metrics.csv"), "overlap_energy")).abs() < 1e-9);
}

#[test]
fn a_stage_named_tables_shares_that_folder_and_loses_nothing() {
    let project = Project::new(
        "
stages:
  tables: {kind: mcmc, size: 4, temperatures: 1, samples: 50}
  report: {kind: report, inputs: {results: [tables]}, tables: [{name: ../own, stage: tables, columns: [energy]}]}",
    );
    project.run("");
    let (own, energy) = (project.read("results/e/tables/%2E%2E%2Fown.csv"), project.table("tables", "observables.csv"));
    assert!(own.contains(&energy.numbers("energy").unwrap()[0].to_string()));
    project.write(FILE, project.read(FILE).replace("../own", "observables"));
    project.xyexp("run e.yaml").exits(1).says(&["both have a file tables/observables.csv"]);
    assert_eq!(project.table("tables", "observables.csv").rows, energy.rows);
}

#[test]
fn the_run_names_the_letters_that_a_pdf_or_latex_cannot_show() {
    let study = "
stages:
  data: {kind: mcmc, size: 4, temperatures: 1, samples: 50}
  report:
    kind: report
    inputs: {results: [data]}
    tables: [{name: t, stage: data, columns: [{column: energy, label: λ² Ж}]}]
    figures: [{name: f, panels: [{stage: data, y: energy, title: λ² Ж 中}]}]";
    let project = Project::new(study);
    project.xyexp("run e.yaml").exits(0).says(&[
        "in figures/f.pdf, the typeface has only an empty box for 中 (U+4E2D);",
        "in tables/t.tex, pdfLaTeX gets only the code for Ж (U+0416);",
    ]);
    project.write(FILE, study.replace(['Ж', '中'], ""));
    assert!(!project.xyexp("run e.yaml").exits(0).err.contains("U+"));
}

#[test]
fn close_temperatures_get_labels_that_differ_and_a_remark_names_its_panel() {
    let project = Project::new(
        "
stages:
  s: {kind: own}
  report:
    kind: report
    inputs: {results: [s]}
    figures:
      - {name: curves, panels: [{stage: s, x: r, y: g, curves: temperature}]}
      - {name: panels, panels: [{stage: s, x: r, y: g, for_each: temperature}]}",
    );
    project.plugin("own", "", "printf 'temperature,r,g\\n2.2691,1,1\\n2.2692,1,2\\n2.2693,1,nan\\n' > g.csv");
    project.run("");
    assert!(project.read("results/e/figures/curves.csv").starts_with("panel,r,T = 2.2691,T = 2.2692\n"));
    assert!(project.read("results/e/figures/panels.csv").contains("g: T = 2.2692,1,2"));
    assert!(project.read("results/e/report.html").contains("For T = 2.2693: s has no curve of g"));
}
