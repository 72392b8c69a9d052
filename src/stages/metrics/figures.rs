//! What `metrics` tells the report of its scores and figures.

use super::{HISTOGRAMS, METRICS};
use crate::figures::{
    Better, Column, Mark, Plot, Reach, Reference, Results, Rows, Split, TEMPERATURE, TableDescription,
};
use crate::systems::column;

/// The scored observables, each with its symbol.
pub const SCORED: [(&str, &str); 2] = [("magnetization", "m"), ("energy", "e")];

/// `score` names it in files, and `label` in figures and tables.
fn score(score: &str, label: &str, (observable, symbol): (&str, &str), definition: &str) -> Column {
    let name = format!("{score}_{observable}");
    let definition = format!("{definition} of the {}, averaged over temperatures.", column(observable).label);
    let column = Column::new(&name, &format!("{label} of {symbol}")).defined(&format!("{label} {symbol}"), &definition);
    Column { ceiling: Some(format!("ceiling_{name}")), ..column }
}

fn overlap(scored: (&str, &str)) -> Column {
    let definition = "The share that the samples and the reference have in common in their histograms";
    let column = score("overlap", "overlap", scored, definition).in_unit("%").better(Better::Higher);
    Column { companion: Some(distance(scored).name), ..column }
}

fn distance(scored: (&str, &str)) -> Column {
    let definition = "The Wasserstein distance, in the reference's standard deviations, between the unbinned values";
    score("distance", "distance", scored, definition).in_unit("σ").better(Better::Lower)
}

fn emd(scored: (&str, &str)) -> Column {
    let definition = "The earth mover's distance, in the observable's own units, between the histograms";
    Column { is_secondary: true, ..score("emd", "EMD", scored, definition).better(Better::Lower) }
}

/// The scores that say most about a model.
pub fn headline_scores() -> Vec<Column> {
    [SCORED.map(overlap), SCORED.map(distance)].concat()
}

pub fn all_scores() -> Vec<Column> {
    [overlap, distance, emd].map(|score| SCORED.map(score)).concat()
}

pub fn results() -> Results {
    Results { summary: all_scores(), tables: vec![means_and_scores(), histograms()] }
}

fn monte_carlo(y: String, mark: Mark) -> Vec<Reference> {
    vec![Reference { label: "Monte Carlo".into(), y, rows: None, mark }]
}

fn means_and_scores() -> TableDescription {
    let mean = |name: &str| Plot {
        reach: Reach::Spread,
        references: monte_carlo(format!("reference_{name}"), Mark::Band),
        ..Plot::against_temperature(column(name), Mark::Band)
    };
    let score = |score: Column| Plot {
        references: vec![Reference {
            label: "ceiling".into(),
            y: score.ceiling.clone().unwrap_or_default(),
            rows: None,
            mark: Mark::Dashed,
        }],
        ..Plot::against_temperature(score, Mark::Band)
    };
    let means = ["magnetization", "energy", "vorticity", "kappa"].map(mean);
    TableDescription {
        file: METRICS.into(),
        title: "Models against Monte Carlo".into(),
        caption: "Means and scores against T. The ceiling is what a perfect sampler would score.".into(),
        rank: 10,
        plots: means.into_iter().chain(SCORED.map(overlap).map(score)).chain(SCORED.map(distance).map(score)).collect(),
        ..TableDescription::default()
    }
}

fn histograms() -> TableDescription {
    let histogram = |(observable, _): (&str, &str)| Plot {
        name: observable.into(),
        mark: Mark::Band,
        rows: Rows::with("observable", observable),
        split: Split::Panels(Column::new(TEMPERATURE, "T")),
        bin_width: Some("width".into()),
        references: monte_carlo("reference".into(), Mark::Area),
        ..Plot::new(Column::new("centre", &column(observable).label), Column::new("samples", "share of samples"))
    };
    TableDescription {
        file: HISTOGRAMS.into(),
        title: "Histograms".into(),
        caption: "The share of samples in each of the scored bins.".into(),
        rank: 20,
        plots: SCORED.map(histogram).into(),
        ..TableDescription::default()
    }
}
