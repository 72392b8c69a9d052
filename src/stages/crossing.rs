//! `crossing`: a critical temperature and the exponent η, from the observables of several sizes.

use anyhow::{Result, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::over_sizes::{self, INPUT};
use crate::figures::{Column, Mark, Plot, Results, Split, TableDescription};
use crate::finite_size::crossing::{Crossing, Lattice, find_critical_point};
use crate::formats::{Row, Table};
use crate::stage::{About, Contents, Job, Outlook, Port, Problem, Sort, Stage, Summary, Surroundings};
use crate::stats::Estimate;
use crate::system::System;
use crate::systems::{self, Transition};

const CURVES: &str = "finite_size.csv";
const CROSSINGS: &str = "crossings.csv";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct BinderCrossing {
    /// The smallest size that is used. By default, all are.
    #[serde(default)]
    min_size: Option<usize>,
}

fn refuse_bkt(system: &System) -> Result<(), Problem> {
    if system.physics().transition() != Transition::Bkt {
        return Ok(());
    }
    let cause = format!("`crossing` cannot serve the system {system}: it has a BKT transition, where cumulants merge");
    let advice = "for the plain XY model, use `bkt`; for any other, read `binder` and `helicity` from its observables";
    Err(Problem::new("inputs.observables", cause, advice))
}

/// The cumulant, and the susceptibility over its critical growth. The sizes cross at T_c in both.
fn curve_rows(lattice: &Lattice, eta: f64) -> impl Iterator<Item = Row> {
    let size = lattice.binder.size;
    lattice.binder.points.iter().map(move |point| {
        let log_chi = lattice.log_chi.at(point.temperature);
        let scaled = log_chi.value.exp() / (size as f64).powf(2.0 - eta);
        Row::default()
            .count("size", size)
            .number("temperature", point.temperature)
            .with_error("binder", point.estimate.value, point.estimate.error)
            .with_error("scaled_chi", scaled, scaled * log_chi.error)
    })
}

fn crossing_row(&Crossing { sizes: [small, large], temperature }: &Crossing) -> Row {
    let sizes = Row::default().count("smaller_size", small).count("size", large);
    sizes.with_error("crossing", temperature.value, temperature.error)
}

fn results() -> Results {
    let critical = Column::new("t_c", "critical temperature")
        .defined("T_c", "Where the Binder cumulants of the two largest sizes cross.");
    let eta = Column::new("eta", "η").defined("η", "From the susceptibility's growth as L^(2 − η) at T_c.");
    let by_size = |y: Column, headline: &Column| Plot {
        split: Split::Curves(Column::new("size", "L")),
        headline: Some(headline.clone()),
        ..Plot::against_temperature(y, Mark::Bars)
    };
    let curves = TableDescription {
        file: CURVES.into(),
        title: "Finite-size scaling".into(),
        caption: "At a critical point the Binder cumulant does not depend on the size, and the susceptibility grows \
                  as L^(2 − η). So the curves of all sizes cross there."
            .into(),
        rank: 70,
        plots: vec![
            by_size(systems::column("binder"), &critical),
            by_size(Column::new("scaled_chi", "χ / L^(2 − η)"), &eta),
        ],
        ..TableDescription::default()
    };
    let crossings = TableDescription {
        file: CROSSINGS.into(),
        title: "Drift of the crossings".into(),
        caption: "Where the cumulants of each pair of sizes cross. The last is the estimate, and the change along the \
                  curve enters its error."
            .into(),
        rank: 71,
        plots: vec![Plot::new(Column::new("size", "larger L of the pair"), Column::new("crossing", "crossing: T"))],
        ..TableDescription::default()
    };
    Results { summary: vec![critical, eta], tables: vec![curves, crossings] }
}

impl Stage for BinderCrossing {
    fn about() -> About {
        About {
            name: "crossing".into(),
            version: 1,
            description: "T_c from the crossings of the Binder cumulant, and η from the susceptibility".into(),
            inputs: vec![Port::many(INPUT, Sort::Table)],
            files: "finite_size.csv, crossings.csv, summary.json".into(),
            results: results(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        over_sizes::check(surroundings, refuse_bkt)
    }

    fn contents(&self, _: &Outlook) -> Option<Contents> {
        let contents = Contents::default()
            .numbers(["t_c", "t_c_error", "eta", "eta_error"])
            .columns(CURVES, ["size", "temperature"])
            .estimates(CURVES, ["binder", "scaled_chi"])
            .columns(CROSSINGS, ["smaller_size", "size"])
            .estimates(CROSSINGS, ["crossing"]);
        Some(contents)
    }

    fn run(&self, job: &Job) -> Result<()> {
        let system = over_sizes::stored_system(job)?;
        system.iter().try_for_each(refuse_bkt)?;
        let (binders, chis) = (over_sizes::curves(job, "binder")?, over_sizes::curves(job, "chi")?);
        let mut lattices = Vec::new();
        for binder in binders.into_iter().filter(|binder| binder.size >= self.min_size.unwrap_or(0)) {
            if let Some(chi) = chis.iter().find(|chi| chi.size == binder.size) {
                ensure!(chi.points.iter().all(|point| point.estimate.value > 0.0), "`chi` must be positive");
                lattices.push(Lattice::new(binder, chi));
            }
        }
        let found = find_critical_point(&lattices)?;
        let mut eta = found.eta;
        if system.is_some_and(|system| system.physics().transition() == Transition::FirstOrder) {
            job.write_notes(&["the transition is of first order, so it has no η".to_owned()])?;
            eta = Estimate::UNKNOWN;
        }
        let rows = lattices.iter().flat_map(|lattice| curve_rows(lattice, eta.value)).collect_vec();
        Table::from_iter(rows).write(&job.folder().join(CURVES))?;
        Table::from_iter(found.crossings.iter().map(crossing_row)).write(&job.folder().join(CROSSINGS))?;
        job.write_summary(Summary::from([
            ("t_c".to_owned(), found.temperature.value),
            ("t_c_error".to_owned(), found.temperature.error),
            ("eta".to_owned(), eta.value),
            ("eta_error".to_owned(), eta.error),
        ]))
    }
}
