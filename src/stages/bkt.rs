//! `bkt`: the transition temperature, from the helicity modulus of several sizes.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use itertools::{Itertools, izip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::observables::OBSERVABLES;
use crate::formats::{Row, Source, TEMPERATURE_TOLERANCE, Table};
use crate::stage::figures::{Column, Guide, Mark, Plot, Results, Split, TableDescription};
use crate::stage::{About, Artifact, Job, Outlook, Port, Problem, SEED, Sort, Stage, Summary, Surroundings, job_name};
use crate::stats::Estimate;
use crate::xy::{self, Helicity, HelicityCurve, fit_transition};

const CURVES: &str = "bkt.csv";

/// Below this size, corrections in 1/L² show against the usual errors.
const SMALLEST_CLEAN: usize = 16;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Bkt {
    /// The smallest size that enters the fit. By default, sizes below 16 stay out as long as three others remain.
    #[serde(default)]
    min_size: Option<usize>,
}

/// One row of one input.
struct Measured<'a> {
    helicity: Helicity,
    input: &'a Artifact,
    is_monte_carlo: bool,
}

impl Measured<'_> {
    /// Whether two rows at one size and temperature measure the same thing. All our Monte Carlo does, and so do the
    /// seeds of one model; two models do not.
    fn repeats(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.input.axes, &other.input.axes);
        let differs = |axis: &&String| ours.get(*axis) != theirs.get(*axis);
        (self.is_monte_carlo && other.is_monte_carlo)
            || ours.keys().chain(theirs.keys()).filter(differs).dedup().eq([SEED])
    }
}

/// The weighted mean of the rows at one size and temperature. If they scatter beyond their errors, so does the mean.
fn average(size: usize, rows: &[Measured]) -> Result<Helicity> {
    let distinct = rows.iter().unique_by(|row| row.helicity.modulus.value.to_bits()).collect_vec();
    let (first, temperature) = (distinct[0], distinct[0].helicity.temperature);
    for other in &distinct[1..] {
        let [first_name, other_name] = [first, other].map(|row| job_name("the input", &row.input.axes));
        ensure!(
            first.repeats(other),
            "{first_name} and {other_name} both give the helicity at L = {size} and T = {temperature}, but are not \
             seeds of one sampler; fit each by itself, with `gather: [size]` or a stage of its own"
        );
    }
    let moduli = distinct.iter().map(|row| row.helicity.modulus).collect_vec();
    let weight: f64 = moduli.iter().map(|one| one.error.powi(-2)).sum();
    let value = moduli.iter().map(|one| one.value / one.error.powi(2)).sum::<f64>() / weight;
    let chi_squared: f64 = moduli.iter().map(|one| ((one.value - value) / one.error).powi(2)).sum();
    let excess = (chi_squared / (moduli.len() - 1).max(1) as f64).max(1.0);
    Ok(Helicity { temperature, modulus: Estimate { value, error: (excess / weight).sqrt() } })
}

/// A curve for each size, rising.
fn curves(inputs: &[Artifact]) -> Result<Vec<HelicityCurve>> {
    let mut sizes = BTreeMap::<usize, Vec<Measured>>::new();
    for input in inputs {
        let is_monte_carlo = input.manifest()?.is_some_and(|manifest| matches!(manifest.source, Source::MonteCarlo(_)));
        let table = Table::read(input.file(OBSERVABLES)?)?;
        let column = |name| table.numbers(name);
        for (size, temperature, value, error) in
            izip!(column("size")?, column("temperature")?, column("helicity")?, column("helicity_error")?)
        {
            if size >= 1.0 && temperature.is_finite() && value.is_finite() && error > 0.0 {
                let helicity = Helicity { temperature, modulus: Estimate { value, error } };
                sizes.entry(size as usize).or_default().push(Measured { helicity, input, is_monte_carlo });
            }
        }
    }
    let mut curves = Vec::new();
    for (size, mut rows) in sizes {
        rows.sort_by(|a, b| a.helicity.temperature.total_cmp(&b.helicity.temperature));
        let repeats = rows.chunk_by(|a, b| b.helicity.temperature - a.helicity.temperature <= TEMPERATURE_TOLERANCE);
        curves.push(HelicityCurve { size, points: repeats.map(|rows| average(size, rows)).try_collect()? });
    }
    Ok(curves)
}

fn results() -> Results {
    let transition = Column::new("t_bkt", "fitted transition: T");
    let plot = Plot {
        split: Split::Curves(Column::new("size", "L")),
        guide: Some(Guide { label: "2T/π".into(), slope: std::f64::consts::FRAC_2_PI }),
        headline: Some(transition.clone()),
        ..Plot::against_temperature(xy::column("helicity"), Mark::Bars)
    };
    let table = TableDescription {
        file: CURVES.into(),
        title: "The BKT transition".into(),
        caption: "In an infinite system the helicity modulus jumps to zero where it meets 2T/π.".into(),
        rank: 70,
        plots: vec![plot],
        ..TableDescription::default()
    };
    Results {
        summary: vec![transition, Column::new("chi2_per_dof", "χ² per degree of freedom")], tables: vec![table]
    }
}

impl Stage for Bkt {
    fn about() -> About {
        About {
            name: "bkt".into(),
            version: 2,
            description: "T_BKT from the logarithmic size dependence of the helicity modulus".into(),
            inputs: vec![Port::many("observables", Sort::Table)],
            files: "bkt.csv, summary.json".into(),
            results: results(),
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
            curve.points.iter().map(move |&Helicity { temperature, modulus: Estimate { value, error } }| {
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
