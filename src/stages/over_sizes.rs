//! The input of the kinds that fit over lattice sizes: tables of observables, all of one system.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use itertools::{Itertools, izip};

use super::observables::OBSERVABLES;
use crate::finite_size::{Curve, Point};
use crate::formats::{Manifest, Source, TEMPERATURE_TOLERANCE, Table};
use crate::stage::{Artifact, Job, Outlook, Problem, SEED, Sort, Surroundings, job_name};
use crate::stats::Estimate;
use crate::system::System;

pub const INPUT: &str = "observables";

fn common_system<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Result<Option<&'a System>, Problem> {
    let systems = manifests.map(|manifest| &manifest.system).dedup().collect_vec();
    if let [one, other, ..] = systems[..] {
        let cause = format!("the observables are of different systems, {one} and {other}");
        return Err(Problem::new("inputs.observables", cause, "fit each system by itself, with `gather: [size]`"));
    }
    Ok(systems.first().copied())
}

/// Refuses too few tables, tables of different systems, and a system that the kind cannot serve.
pub fn check(surroundings: &Surroundings, serves: fn(&System) -> Result<(), Problem>) -> Result<Outlook, Problem> {
    let inputs = surroundings.inputs.get(INPUT).map_or(&[][..], Vec::as_slice);
    if inputs.len() < 3 {
        let cause = format!("the fit needs the observables of at least three sizes, but gets {}", inputs.len());
        return Err(Problem::new(
            "inputs",
            cause,
            "sweep the size over three values or more, and add `gather: [size]`",
        ));
    }
    let manifests = inputs.iter().filter_map(|input| input.manifest.as_deref());
    common_system(manifests)?.map_or(Ok(()), serves)?;
    Ok(Outlook { provides: vec![Sort::Table], ..Outlook::default() })
}

/// The system that the tables turned out to have, unless none of them says. Behind a plugin, [`check`] cannot know it.
pub fn stored_system(job: &Job) -> Result<Option<System>> {
    let manifests: Vec<Option<Manifest>> = job.inputs(INPUT).iter().map(Artifact::manifest).try_collect()?;
    Ok(common_system(manifests.iter().flatten())?.cloned())
}

/// One row of one input.
struct Measured<'a> {
    point: Point,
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
fn average(column: &str, size: usize, rows: &[Measured]) -> Result<Point> {
    let distinct = rows.iter().unique_by(|row| row.point.estimate.value.to_bits()).collect_vec();
    let (first, temperature) = (distinct[0], distinct[0].point.temperature);
    for other in &distinct[1..] {
        let [first_name, other_name] = [first, other].map(|row| job_name("the input", &row.input.axes));
        ensure!(
            first.repeats(other),
            "{first_name} and {other_name} both give `{column}` at L = {size} and T = {temperature}, but are not \
             seeds of one sampler; fit each by itself, with `gather: [size]` or a stage of its own"
        );
    }
    let estimates = distinct.iter().map(|row| row.point.estimate).collect_vec();
    let weight: f64 = estimates.iter().map(|one| one.error.powi(-2)).sum();
    let value = estimates.iter().map(|one| one.value / one.error.powi(2)).sum::<f64>() / weight;
    let chi_squared: f64 = estimates.iter().map(|one| ((one.value - value) / one.error).powi(2)).sum();
    let excess = (chi_squared / (estimates.len() - 1).max(1) as f64).max(1.0);
    Ok(Point { temperature, estimate: Estimate { value, error: (excess / weight).sqrt() } })
}

/// A curve of this column for each size, rising.
pub fn curves(job: &Job, column: &str) -> Result<Vec<Curve>> {
    let mut sizes = BTreeMap::<usize, Vec<Measured>>::new();
    for input in job.inputs(INPUT) {
        let is_monte_carlo = input.manifest()?.is_some_and(|manifest| matches!(manifest.source, Source::MonteCarlo(_)));
        let table = Table::read(input.file(OBSERVABLES)?)?;
        let numbers = |name: &str| table.numbers(name);
        for (size, temperature, value, error) in
            izip!(numbers("size")?, numbers("temperature")?, numbers(column)?, numbers(&format!("{column}_error"))?)
        {
            if size >= 1.0 && temperature.is_finite() && value.is_finite() && error > 0.0 {
                let point = Point { temperature, estimate: Estimate { value, error } };
                sizes.entry(size as usize).or_default().push(Measured { point, input, is_monte_carlo });
            }
        }
    }
    let mut curves = Vec::new();
    for (size, mut rows) in sizes {
        rows.sort_by(|a, b| a.point.temperature.total_cmp(&b.point.temperature));
        let repeats = rows.chunk_by(|a, b| b.point.temperature - a.point.temperature <= TEMPERATURE_TOLERANCE);
        curves.push(Curve { size, points: repeats.map(|rows| average(column, size, rows)).try_collect()? });
    }
    Ok(curves)
}
