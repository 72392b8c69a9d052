//! `bkt`: the transition temperature, from the helicity modulus of several sizes.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::{Itertools, izip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::observables::OBSERVABLES;
use crate::formats::{Row, TEMPERATURE_TOLERANCE, Table};
use crate::stage::{About, Artifact, Job, Outlook, Port, Problem, Sort, Stage, Summary, Surroundings};
use crate::stats::Estimate;
use crate::xy::{HelicityCurve, fit_transition};

/// Below this size, corrections in 1/L² show against the usual errors.
const SMALLEST_CLEAN: usize = 16;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Bkt {
    /// The smallest size that enters the fit. By default, sizes below 16 stay out as long as three others remain.
    #[serde(default)]
    min_size: Option<usize>,
}

/// A curve for each size, rising. Repeats of a point, as from several seeds, are averaged.
fn curves(inputs: &[Artifact]) -> Result<Vec<HelicityCurve>> {
    let mut sizes = BTreeMap::<usize, Vec<(f64, Estimate)>>::new();
    for input in inputs {
        let table = Table::read(input.file(OBSERVABLES)?)?;
        let column = |name| table.numbers(name);
        for (size, temperature, value, error) in
            izip!(column("size")?, column("temperature")?, column("helicity")?, column("helicity_error")?)
        {
            if value.is_finite() && error > 0.0 {
                sizes.entry(size as usize).or_default().push((temperature, Estimate { value, error }));
            }
        }
    }
    let average = |a: (f64, Estimate), b: (f64, Estimate)| {
        if b.0 - a.0 > TEMPERATURE_TOLERANCE {
            return Err((a, b));
        }
        let (first, second) = (a.1.error.powi(-2), b.1.error.powi(-2));
        Ok((
            a.0,
            Estimate {
                value: (first * a.1.value + second * b.1.value) / (first + second),
                error: (first + second).powf(-0.5),
            },
        ))
    };
    let curve = |(size, points): (usize, Vec<(f64, Estimate)>)| {
        let distinct = points.into_iter().unique_by(|point| (point.0.to_bits(), point.1.value.to_bits()));
        HelicityCurve { size, points: distinct.sorted_by(|a, b| a.0.total_cmp(&b.0)).coalesce(average).collect() }
    };
    Ok(sizes.into_iter().map(curve).collect())
}

impl Stage for Bkt {
    fn about() -> About {
        About {
            name: "bkt".into(),
            version: 1,
            description: "T_BKT from the logarithmic size dependence of the helicity modulus".into(),
            inputs: vec![Port::many("observables", Sort::Table)],
            files: "bkt.csv, summary.json".into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        let given = surroundings.inputs.get("observables").map_or(0, Vec::len);
        if given < 3 {
            let cause = format!("the fit needs the observables of at least three sizes, but gets {given}");
            return Err(Problem::new(
                "inputs",
                cause,
                "sweep the size over three values or more, and add `gather: [size]`",
            ));
        }
        Ok(Outlook { provides: vec![Sort::Table], ..Outlook::default() })
    }

    fn run(&self, job: &Job) -> Result<()> {
        let curves = curves(job.inputs("observables"))?;
        let below = |size: usize| curves.partition_point(|curve| curve.size < size);
        let left_out = self.min_size.map_or(below(SMALLEST_CLEAN).min(curves.len().saturating_sub(3)), below);
        let fit = fit_transition(&curves[left_out..])?;
        let rows = curves.iter().enumerate().flat_map(|(place, curve)| {
            curve.points.iter().map(move |&(temperature, Estimate { value, error })| {
                let at = Row::default().count("size", curve.size).number("temperature", temperature);
                at.with_error("helicity", value, error).count("in_fit", usize::from(place >= left_out))
            })
        });
        Table::from_iter(rows).write(&job.folder().join("bkt.csv"))?;
        job.write_summary(Summary::from([
            ("t_bkt".to_owned(), fit.temperature.value),
            ("t_bkt_error".to_owned(), fit.temperature.error),
            ("chi2_per_dof".to_owned(), fit.chi_squared_per_degree),
        ]))
    }
}
