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

#[test]
fn plotted_points_are_the_tables_numbers() {
    let project = Project::new(
        "stages: {s: {kind: mcmc, size: 4, temperatures: [0.3, 0.8, 1.1, 2]}, report: {kind: report, inputs: {results: [s]}}}",
    );
    project.run("");
    let table = project.table("s", "observables.csv");
    for column in ["energy", "magnetization", "specific_heat", "helicity", "binder"] {
        let text = project.read(&format!("results/e/observables-s-{column}.svg"));
        let svg = roxmltree::Document::parse(&text).unwrap();
        let number = |node: &roxmltree::Node, name: &str| node.attribute(name).unwrap().parse::<f64>().unwrap();
        // Each axis is read as a person would: from the places of its first and last labels.
        let read_off = |anchor: &str, coordinate: &str, dot_coordinate: &str| {
            let labels = svg.descendants().filter(|node| node.attribute("text-anchor") == Some(anchor));
            let label = |node: roxmltree::Node| {
                Some((number(&node, coordinate), node.text()?.trim().replace('−', "-").parse().ok()?))
            };
            let ticks: Vec<(f64, f64)> = labels.filter_map(label).collect();
            let (first, last) = (ticks[0], ticks[ticks.len() - 1]);
            let per_pixel = (last.1 - first.1) / (last.0 - first.0);
            let dots = svg.descendants().filter(|node| node.has_tag_name("circle"));
            (
                dots.map(|dot| first.1 + (number(&dot, dot_coordinate) - first.0) * per_pixel).collect::<Vec<_>>(),
                per_pixel,
            )
        };
        for (name, (plotted, per_pixel)) in
            [("temperature", read_off("middle", "x", "cx")), (column, read_off("end", "y", "cy"))]
        {
            let stated = table.numbers(name).unwrap();
            let agree = plotted.iter().zip(&stated).all(|(a, b)| (a - b).abs() < 3.0 * per_pixel.abs());
            assert!(plotted.len() == 4 && agree, "{name}: {plotted:?} against {stated:?}");
        }
    }
}
