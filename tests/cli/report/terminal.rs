//! The comparison as the terminal shows it.

use itertools::Itertools;

use crate::project::{Project, STUDY};

#[test]
fn the_terminal_shows_headlines_and_the_rest_on_request_and_sorts_the_best_first() {
    let project = Project::new(
        "
sweep: {samples: [60, 200, 2000]}
stages:
  truth: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: 500}
  other: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: $samples}
  scores: {kind: metrics, inputs: {samples: other, reference: truth}, zones: {cold: 0.5}}",
    );
    let printed = project.xyexp("run e.yaml").exits(0).out;
    assert!(
        printed.contains("overlap e (%)") && printed.contains("distance e (σ)") && !printed.contains("EMD"),
        "{printed}"
    );
    assert_eq!(printed.matches("ceiling").count(), 6, "each count of samples has its own, in each zone");

    let compare = |arguments: &str| project.xyexp(&format!("compare e.yaml {arguments}"));
    assert!(compare("--sort emd_energy").exits(0).out.contains("EMD e"));
    let sorted = |by: &str, column: &str| {
        project.comparison(&format!("--sort {by}")).iter().map(|row| row[column].as_f64().unwrap()).collect_vec()
    };
    assert!(sorted("cold_emd_energy", "cold_emd_energy").is_sorted_by(|a, b| a < b));
    assert!(sorted("-emd_energy", "emd_energy").is_sorted_by(|a, b| a > b));
    assert!(sorted("overlap_energy", "overlap_energy").is_sorted_by(|a, b| a > b));

    let chosen = compare("--columns cold_emd_energy,ceiling_emd_energy --sort cold_emd_energy").exits(0).out;
    let lines = chosen.lines().collect_vec();
    assert_eq!(
        lines[0].split_whitespace().collect_vec(),
        ["stage", "samples", "cold_emd_energy", "ceiling_emd_energy"]
    );
    assert!(lines.len() == 4 && lines[1].contains('*') && chosen.matches('*').count() == 1, "{chosen}");
    assert_eq!(compare("--columns all").exits(0).out.lines().next().unwrap().split_whitespace().count(), 2 + 24);
    assert!(
        compare("--columns emd_energy --format csv")
            .exits(0)
            .out
            .starts_with("stage,samples,n,emd_energy,emd_energy_stderr,keys\n")
    );
    compare("--columns emd_enrgy").exits(2).says(&["did you mean `emd_energy`?"]);
}

#[test]
fn a_stage_without_headline_scores_is_shown_when_it_is_asked_for_or_alone() {
    let project = Project::new(&STUDY.replace(
        "  report:",
        "  measures: {kind: transition, inputs: {model: model}, temperatures: 1, samples: 16}\n  report:",
    ));
    assert!(project.xyexp("run e.yaml measures").exits(0).out.contains("fidelity"));
    let whole = project.xyexp("run e.yaml").exits(0).out;
    assert!(!whole.contains("fidelity") && !whole.contains("\n\n"), "{whole}");
    assert_eq!(project.xyexp("compare e.yaml --format latex").exits(0).out.matches("\\begin").count(), 1);
    let named = project.xyexp("compare e.yaml scores measures").exits(0).out;
    assert!(named.contains("fidelity") && named.contains("overlap e") && !named.contains("EMD"), "{named}");
}
