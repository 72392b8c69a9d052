//! The HTML report and its figures.

use crate::project::{Project, files_in};

const EVERYTHING: &str = r#"
name: "<script>alert(1)</script>"
params: {size: 4, grid: {from: 0.5, to: 1.5, count: 3}}
sweep:
  lambda: [0, 1]
  gamma: [0, 1]
  seed: [0, 1]
  training: {"<img src=x onerror=alert(2)> & co": [0.75, 1.25]}
stages:
  data: {kind: mcmc, size: $size, temperatures: $grid, samples: 64}
  truth: {kind: mcmc, size: $size, temperatures: $grid, samples: 50}
  model: {kind: train, inputs: {data: data}, exclude: $training, lambda: $lambda, gamma: $gamma, seed: $seed, steps: 10}
  generated: {kind: sample, inputs: {model: model}, temperatures: $grid, samples: 50}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  measures: {kind: transition, inputs: {model: model}, temperatures: $grid, samples: 10}
  refined: {kind: refine, inputs: {samples: generated}, sweeps: 3}
  exact: {kind: train, inputs: {data: data}, model: autoregressive, steps: 50}
  raw: {kind: sample, inputs: {model: exact}, temperatures: $grid}
  corrected: {kind: correct, inputs: {samples: raw}}
  odd: {kind: odd}
  report:
    kind: report
    inputs: {results: [truth, model, generated, scores, measures, refined, exact, raw, corrected, odd]}
    published:
      - {source: "Table <i>", stage: scores, axes: {lambda: 1, gamma: 0}, size: 4, values: {overlap_energy: 12.34}}
      - {source: another size, stage: scores, size: 8, values: {overlap_energy: 56.78}}
    claims:
      - {says: It makes no difference, stage: scores, higher: {lambda: 0, gamma: 0}, lower: {lambda: 0, gamma: 0}}
"#;

#[test]
fn the_report_draws_all_that_its_inputs_hold_and_keeps_labels_text() {
    let project = Project::new(EVERYTHING);
    let script = "printf 'distance,decay\\n1,0.5\\n2,nan\\n3,0.1\\n' > decay.csv; echo x > metrics.csv; printf 'a,b\\n1\\n' > ragged.csv; : > empty.csv";
    project.plugin("odd", "", script);
    project.run("--out out --set data.samples=65");
    let page = project.read("out/report.html");
    for hostile in ["<script", "<img", "<i>", "href=\"http", "src=\""] {
        assert!(!page.contains(hostile), "{hostile}");
    }
    let expected = [
        "&lt;img src=x",
        "12.34",
        "no clear difference",
        "left out of training",
        "--set data.samples=65",
        "core-µs each",
        "Not drawn",
        "cpu",
    ];
    for words in expected.into_iter().chain([env!("CARGO_PKG_VERSION")]) {
        assert!(page.contains(words), "{words}");
    }
    assert!(!page.contains("56.78"));
    let figures: Vec<_> = files_in(&project.path("out"))
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "svg"))
        .collect();
    for start in [
        "heatmap",
        "metrics",
        "histograms",
        "observables",
        "transition",
        "relaxation",
        "efficiency",
        "losses",
        "spins",
        "decay",
        "graph",
    ] {
        assert!(figures.iter().any(|file| file.file_name().unwrap().to_str().unwrap().starts_with(start)), "{start}");
    }
    for figure in figures {
        let svg = std::fs::read_to_string(&figure).unwrap();
        let parsed = roxmltree::Document::parse(&svg).unwrap();
        assert!(
            parsed.descendants().all(|node| !node.has_tag_name("img")) && page.contains(&svg),
            "{}",
            figure.display()
        );
    }
}
