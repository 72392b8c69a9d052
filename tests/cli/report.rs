//! The HTML report and its figures.

mod declared;
mod plotted;
mod plugins;
mod slips;
mod terminal;

use rand::{RngExt, SeedableRng};

use crate::project::{Project, files_in, npy};

/// A row of one of the page's tables.
pub struct Row {
    pub class: String,
    pub cells: Vec<String>,
    /// The markup of its cells.
    pub markup: String,
}

fn without_tags(markup: &str) -> String {
    markup.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect()
}

/// The rows of all tables of a page, without their headings.
pub fn rows(page: &str) -> Vec<Row> {
    let row = |line: &str| {
        let (class, markup) = line.strip_prefix("<tr class=\"")?.split_once("\">")?;
        let cells = markup.replace("</td>", "</th>").split("</th>").map(without_tags).collect();
        Some(Row { class: class.to_owned(), cells, markup: markup.to_owned() })
    };
    page.lines().filter_map(row).collect()
}

/// The sentences that a page opens with.
fn findings(page: &str) -> Vec<String> {
    let items = page.lines().filter(|line| line.starts_with("<li class="));
    items.map(|item| without_tags(item).replace('\u{a0}', " ")).collect()
}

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
    for hostile in ["<script>alert", "<img", "<i>", "href=\"http", "src=\""] {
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
    let top: Vec<_> = std::fs::read_dir(project.path("out")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(top.iter().filter(|path| path.is_file()).count(), 3, "the page, the comparison and the inventory");
    let figures: Vec<_> = files_in(&project.path("out/figures"))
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
        assert!(parsed.descendants().all(|node| !node.has_tag_name("img")), "{}", figure.display());
        for part in parsed.root_element().children().filter(|node| node.has_tag_name("svg")) {
            assert!(page.contains(&svg[part.range()]), "{}", figure.display());
        }
        assert!(std::fs::read(figure.with_extension("pdf")).unwrap().starts_with(b"%PDF-"));
    }
    let spins = project.read("out/figures/automatic/spins-corrected-generated.svg");
    assert!(spins.find(">Monte Carlo<").unwrap() < spins.find(">corrected<").unwrap());
}

#[test]
fn the_page_says_only_what_is_so_of_seeds_gaps_and_parameters() {
    let project = Project::new(
        "
description: Is it so?
sweep:
  variant: {gan: {model: implicit-gan, exclude: [0.75, 1.25]}, vae: {model: c-hg-vae, exclude: null}}
stages:
  data: {kind: mcmc, size: 4, temperatures: [0.5, 1, 1.5], samples: 64}
  truth: {kind: mcmc, size: 4, temperatures: [0.5, 0.9, 1.1], samples: 50}
  model: {kind: train, inputs: {data: data}, model: $variant.model, exclude: $variant.exclude, steps: 10}
  generated: {kind: sample, inputs: {model: model}, temperatures: [0.5, 0.9, 1.1], samples: 50}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  report: {kind: report, inputs: {results: [scores]}}",
    );
    project.run("");
    let page = project.read("results/e/report.html");
    assert!(page.contains("<h1>Is it so?</h1>") && page.contains("One seed, so no errors."));
    assert!(!page.contains("standard error over seeds") && !page.contains("their standard error"));
    assert!(page.contains(">left out of training (gan)<") && !page.contains(">left out of training<"));

    let overlaps = project.table("scores", "metrics.csv").numbers("overlap_energy").unwrap();
    let stated = format!("overlap of e is {:.1}", (overlaps[1] + overlaps[2]) / 2.0);
    let unseen = &findings(&page)[0];
    assert!(
        unseen.contains("“scores: gan” never saw T between 0.75 and 1.25. Over the 2 ") && unseen.contains(&stated),
        "{unseen}"
    );

    let rows = rows(&page);
    for stage in ["data", "truth", "model", "generated", "scores"] {
        assert!(rows.iter().any(|row| row.cells[..2] == [stage, "cpu"]), "the timings lack {stage}");
    }
    let jobs = project.xyexp("plan e.yaml --json").jobs();
    for (variant, own, foreign) in [("gan", "implicit-gan", "c-hg-vae"), ("vae", "c-hg-vae", "implicit-gan")] {
        let row = rows.iter().find(|row| row.cells[0] == variant).unwrap();
        let anchor = row.markup.split("href=\"#").nth(1).unwrap().split('"').next().unwrap();
        let details = page.split(&format!("id=\"{anchor}\"")).nth(1).unwrap().split("</div>").next().unwrap();
        let job = jobs.iter().find(|job| job["stage"] == "scores" && job["axes"]["variant"] == variant).unwrap();
        assert!(details.contains(job["key"].as_str().unwrap()) && details.contains("core time"), "{details}");
        assert!(
            details.contains(own) && !details.contains(foreign) && details.contains("lambda") == (variant == "gan")
        );
    }
}

#[test]
fn the_findings_name_the_best_row_and_whether_seeds_could_explain_its_lead() {
    // Relaxed from a hot set, chains of one sweep are far off, and those of 40 and 41 are alike.
    let project = Project::new(
        "
sweep: {seed: [0, 1, 2], sweeps: [1, 40]}
stages:
  hot: {kind: import, path: hot.npy, temperatures: 0.5, unit: radians, equilibrium: false}
  truth: {kind: mcmc, size: 4, temperatures: 0.5, samples: 200}
  relaxed: {kind: refine, inputs: {samples: hot}, sweeps: $sweeps, seed: $seed}
  scores: {kind: metrics, inputs: {samples: relaxed, reference: truth}}
  report:
    kind: report
    inputs: {results: [scores]}
    claims: [{says: Haste pays, stage: scores, higher: {sweeps: 1}, lower: {sweeps: 40}}]",
    );
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    project.write("hot.npy", npy(&[1, 200, 4, 4], (0..3200).map(|_| rng.random_range(-3.1..3.1))));
    project.run("");
    let best = &project.comparison("--sort overlap_energy")[0];
    let (value, error) = (best["overlap_energy"].as_f64().unwrap(), best["overlap_energy_stderr"].as_f64().unwrap());
    let found = findings(&project.read("results/e/report.html"));
    assert!(found[0].starts_with("Refuted: “Haste pays”"), "{found:?}");
    let stated =
        format!("The best overlap of e is {value:.1} ± {error:.1} %, for “sweeps = 40”; it beats “sweeps = 1” beyond");
    assert!(found[1].contains(&stated), "{stated} in {found:?}");

    project.run("--sweep seed=0");
    let found = findings(&project.read("results/e/report.html"));
    assert!(
        found[0].starts_with("Not tested") && found[1].ends_with("a lead cannot be told from chance."),
        "{found:?}"
    );

    project.run("--sweep sweeps=40,41");
    let page = project.read("results/e/report.html");
    assert!(findings(&page)[1].contains("is within the scatter of seeds (p = "));
    assert_eq!(rows(&page).iter().filter(|row| row.class == "ceiling").count(), 1);
}

#[test]
fn a_claim_is_tested_at_each_label_of_the_axes_that_it_does_not_name() {
    let project = Project::new(
        "
sweep: {seed: [0, 1, 2], size: [3, 4], samples: [10, 2000]}
stages:
  truth: {kind: mcmc, size: $size, temperatures: 1, samples: 1000}
  other: {kind: mcmc, size: $size, temperatures: 1, samples: $samples, seed: $seed}
  scores: {kind: metrics, inputs: {samples: other, reference: truth}}
  report:
    kind: report
    inputs: {results: [scores]}
    labels: {size: L, overlap_energy: OL}
    claims: [{says: More pays, stage: scores, higher: {samples: 2000}, lower: {samples: 10}, columns: [overlap_energy]}]",
    );
    project.run("");
    let (rows, means) = (rows(&project.read("results/e/report.html")), project.comparison(""));
    for size in ["3", "4"] {
        let row = rows.iter().find(|row| row.cells[1] == format!("OL, L = {size} (%)")).unwrap();
        let mean = |samples: &str| {
            let row = means.iter().find(|row| row["axes"]["size"] == size && row["axes"]["samples"] == samples);
            row.unwrap()["overlap_energy"].as_f64().unwrap()
        };
        assert!(row.class == "holds" && row.cells[3].starts_with(&format!("{:.1} ±", mean("2000") - mean("10"))));
    }
    let claim = "{says: Again, stage: scores, higher: {samples: 2000}, lower: {samples: 10}}, ";
    let study = project.read("e.yaml");
    project.write("e.yaml", study.replace("claims: [", &format!("claims: [{}", claim.repeat(9))));
    project.run("");
    let page = project.read("results/e/report.html");
    assert!(page.split("Further findings").next().unwrap().contains("“More pays”"), "ten claims stand in the open");
    project.write("e.yaml", study);
    project.xyexp("run e.yaml --set samples=10").exits(0).says(&["the claim “More pays” is not tested"]);
}
