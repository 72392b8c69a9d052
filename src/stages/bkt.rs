//! `bkt`: the transition temperature, from the helicity modulus of several sizes.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::over_sizes::{self, INPUT};
use crate::figures::{Column, Guide, Mark, Plot, Results, Split, TableDescription};
use crate::finite_size::Point;
use crate::finite_size::bkt::fit_transition;
use crate::formats::{Row, Table};
use crate::stage::{About, Contents, Job, Outlook, Port, Problem, Sort, Stage, Summary, Surroundings};
use crate::stats::Estimate;
use crate::system::System;
use crate::systems;

const CURVES: &str = "bkt.csv";

/// Below this size, corrections in 1/L² show against the usual errors.
const SMALLEST_CLEAN: usize = 16;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Bkt {
    /// The smallest size that enters the fit. By default, sizes below 16 stay out as long as three others remain.
    #[serde(default)]
    min_size: Option<usize>,
}

fn refuse_other_systems(system: &System) -> Result<(), Problem> {
    if system.is_plain_xy() {
        return Ok(());
    }
    let cause = format!("the constants of `bkt` hold for the plain XY model only, not for the system {system}");
    Err(Problem::new("inputs.observables", cause, "for a critical point of discrete spins, use `crossing`"))
}

fn results() -> Results {
    let transition = Column::new("t_bkt", "BKT temperature")
        .defined("T_BKT", "The temperature at which the helicity modulus best follows its logarithmic law over sizes.");
    let misfit = Column::new("chi2_per_dof", "χ² per degree of freedom")
        .defined("χ²/dof", "The fit's χ² for each degree of freedom, which is near 1 where the law holds.");
    let plot = Plot {
        split: Split::Curves(Column::new("size", "L")),
        guide: Some(Guide { label: "2T/π".into(), slope: std::f64::consts::FRAC_2_PI }),
        headline: Some(transition.clone()),
        ..Plot::against_temperature(systems::column("helicity"), Mark::Bars)
    };
    let table = TableDescription {
        file: CURVES.into(),
        title: "The BKT transition".into(),
        caption: "In an infinite system the helicity modulus jumps to zero where it meets 2T/π.".into(),
        rank: 70,
        plots: vec![plot],
        ..TableDescription::default()
    };
    Results { summary: vec![transition, misfit], tables: vec![table] }
}

impl Stage for Bkt {
    fn about() -> About {
        About {
            name: "bkt".into(),
            version: 2,
            description: "T_BKT from the logarithmic size dependence of the helicity modulus".into(),
            inputs: vec![Port::many(INPUT, Sort::Table)],
            files: "bkt.csv, summary.json".into(),
            results: results(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        over_sizes::check(surroundings, refuse_other_systems)
    }

    fn contents(&self, _: &Outlook) -> Option<Contents> {
        let contents = Contents::default()
            .numbers(["t_bkt", "t_bkt_error", "chi2_per_dof"])
            .columns(CURVES, ["size", "temperature", "in_fit"])
            .estimates(CURVES, ["helicity"]);
        Some(contents)
    }

    fn run(&self, job: &Job) -> Result<()> {
        over_sizes::stored_system(job)?.iter().try_for_each(refuse_other_systems)?;
        let curves = over_sizes::curves(job, "helicity")?;
        let below = |size: usize| curves.partition_point(|curve| curve.size < size);
        let left_out = self.min_size.map_or(below(SMALLEST_CLEAN).min(curves.len().saturating_sub(3)), below);
        let fit = fit_transition(&curves[left_out..])?;
        let rows = curves.iter().enumerate().flat_map(|(place, curve)| {
            curve.points.iter().map(move |&Point { temperature, estimate: Estimate { value, error } }| {
                let at = Row::default().count("size", curve.size).number("temperature", temperature);
                at.with_error("helicity", value, error).count("in_fit", usize::from(place >= left_out))
            })
        });
        Table::from_iter(rows).write(&job.folder().join(CURVES))?;
        job.write_summary(Summary::from([
            ("t_bkt".to_owned(), fit.temperature.value),
            ("t_bkt_error".to_owned(), fit.temperature.error),
            ("chi2_per_dof".to_owned(), fit.chi_squared_per_degree),
        ]))
    }
}
