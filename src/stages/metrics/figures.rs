//! What `metrics` tells the report of its scores and figures.

use super::{HISTOGRAMS, METRICS};
use crate::figures::{
    Better, Column, Mark, Plot, Reach, Reference, Results, Rows, Split, TEMPERATURE, TableDescription,
};
use crate::systems::column;

/// The scored observables, each with its symbol.
pub const SCORED: [(&str, &str); 2] = [("magnetization", "m"), ("energy", "e")];

fn overlap((observable, symbol): (&str, &str)) -> Column {
    let column = Column::new(&format!("overlap_{observable}"), &format!("%OL of {symbol}")).better(Better::Higher);
    Column { companion: Some(format!("distance_{observable}")), ..column }
}

fn distance((observable, symbol): (&str, &str)) -> Column {
    Column::new(&format!("distance_{observable}"), &format!("distance of {symbol}")).in_unit("σ").better(Better::Lower)
}

fn emd((observable, symbol): (&str, &str)) -> Column {
    Column::new(&format!("emd_{observable}"), &format!("EMD of {symbol}")).better(Better::Lower)
}

fn ceiling_of(score: &Column) -> Column {
    Column::new(&format!("ceiling_{}", score.name), &format!("ceiling of the {}", score.label))
}

/// The scores that say most about a model.
pub fn headline_scores() -> Vec<Column> {
    [SCORED.map(overlap), SCORED.map(distance)].concat()
}

pub fn results() -> Results {
    let scores = [overlap, distance, emd].map(|score| SCORED.map(score)).concat();
    let summary = scores.iter().flat_map(|score| [score.clone(), ceiling_of(score)]).collect();
    Results { summary, tables: vec![means_and_scores(), histograms()] }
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
            y: ceiling_of(&score).name,
            rows: None,
            mark: Mark::Dashed,
        }],
        ..Plot::against_temperature(score, Mark::Band)
    };
    let means = ["magnetization", "energy", "vorticity", "kappa"].map(mean);
    TableDescription {
        file: METRICS.into(),
        title: "Models against Monte Carlo".into(),
        caption: "Means against T. Bands are one standard deviation over samples; for the scores, one standard error. \
                  The ceiling is what a perfect sampler would score."
            .into(),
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
        caption: "The share of samples in each of the scored bins, averaged over seeds.".into(),
        rank: 20,
        plots: SCORED.map(histogram).into(),
        ..TableDescription::default()
    }
}
