//! A report's inputs as cases: one stage at one combination of axes, with all its seeds.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::{Itertools, izip};

use super::chart::{MOST_CURVES, Point};
use super::comparison::without_seed;
use crate::figures::Reach;
use crate::formats::Table;
use crate::stage::{Artifact, Axes, job_name};
use crate::stats::Estimate;

/// A page that drew every job of a large sweep could not be opened.
pub const MOST_FIGURES: usize = 12;

#[derive(Clone)]
pub struct Case<'a> {
    pub stage: &'a str,
    pub axes: Axes,
    pub seeds: Vec<&'a Artifact>,
}

/// The cases that have the file `name`.
pub fn cases_with<'a>(inputs: &'a [Artifact], name: &str) -> Vec<Case<'a>> {
    let mut cases = IndexMap::<String, Case>::new();
    for input in inputs.iter().filter(|input| input.files.contains_key(name)) {
        let axes = without_seed(&input.axes);
        cases
            .entry(job_name(&input.stage, &axes))
            .or_insert(Case { stage: &input.stage, axes, seeds: Vec::new() })
            .seeds
            .push(input);
    }
    cases.into_values().collect()
}

impl Case<'_> {
    pub fn name(&self) -> String {
        job_name(self.stage, &self.axes)
    }

    /// The table `name` of each seed.
    pub fn tables(&self, name: &str) -> Result<Vec<Table>> {
        self.seeds
            .iter()
            .map(|seed| Table::read(seed.file(name)?))
            .collect::<Result<_>>()
            .with_context(|| format!("cannot read {name} of {}", self.name()))
    }
}

/// Cases that share one set of charts.
pub struct Group<'a> {
    /// What they have in common.
    pub title: String,
    /// Each with what tells it from the others.
    pub cases: Vec<(String, Case<'a>)>,
}

impl<'a> Group<'a> {
    fn new(cases: Vec<Case<'a>>) -> Self {
        let one_stage = cases.iter().map(|case| case.stage).all_equal();
        let is_shared = |axis: &String| cases.iter().map(|case| case.axes.get(axis)).all_equal();
        let label =
            |case: &Case| {
                let own = case.axes.iter().filter(|(axis, _)| !is_shared(axis));
                let own = own.map(|(axis, label)| {
                    if crate::text::number(label).is_some() { format!("{axis} = {label}") } else { label.clone() }
                });
                (!one_stage || cases.len() == 1).then(|| case.stage.to_owned()).into_iter().chain(own).join(", ")
            };
        let shared: Axes = cases[0].axes.clone().into_iter().filter(|(axis, _)| is_shared(axis)).collect();
        let title = job_name(&cases.iter().map(|case| case.stage).unique().join(", "), &shared);
        Self { title, cases: cases.iter().map(|case| (label(case), case.clone())).collect() }
    }

    /// Splits `cases`, by stage and then by their last axes, until each part fits in one chart.
    pub fn split(cases: Vec<Case<'a>>) -> Vec<Self> {
        if cases.len() <= MOST_CURVES {
            return (!cases.is_empty()).then(|| Self::new(cases)).into_iter().collect();
        }
        let varying: BTreeSet<&String> =
            cases[0].axes.keys().filter(|axis| !cases.iter().map(|case| case.axes.get(*axis)).all_equal()).collect();
        let (one_stage, last) =
            (cases.iter().map(|case| case.stage).all_equal(), varying.last().map(|axis| axis.to_string()));
        if one_stage && varying.len() < 2 {
            return cases.chunks(MOST_CURVES).map(|chunk| Self::new(chunk.to_vec())).collect();
        }
        let mut parts = IndexMap::<Option<String>, Vec<Case>>::new();
        for case in cases {
            let part = if one_stage {
                last.as_ref().and_then(|axis| case.axes.get(axis)).cloned()
            } else {
                Some(case.stage.to_owned())
            };
            parts.entry(part).or_default().push(case);
        }
        parts.into_values().flat_map(Self::split).collect()
    }

    /// The interval that some of these models were trained without.
    pub fn excluded(&self) -> Option<[f64; 2]> {
        self.cases.iter().find_map(|(_, case)| case.seeds[0].manifest().ok()??.lineage.exclude)
    }
}

/// The column `y` against `x`, averaged over seeds.
pub fn points(seeds: &[Table], x: &str, y: &str, reach: Reach) -> Result<Vec<Point>> {
    let mut all = Vec::new();
    for table in seeds {
        let suffix = if matches!(reach, Reach::Spread) { "spread" } else { "error" };
        let reaches = table.numbers(&format!("{y}_{suffix}")).unwrap_or_else(|_| vec![0.0; table.rows.len()]);
        all.extend(izip!(table.numbers(x)?, table.numbers(y)?, reaches).map(|(x, y, reach)| Point { x, y, reach }));
    }
    all.sort_by(|a, b| a.x.total_cmp(&b.x));
    let mean = |same: &[Point]| {
        let (value, own) = (
            Estimate::mean_of(&same.iter().map(|point| point.y).collect_vec()),
            same.iter().map(|point| point.reach).sum::<f64>(),
        );
        // Seeds that share one result have no scatter, and still have its error.
        let over_seeds = matches!(reach, Reach::Error) && value.error > 0.0;
        Point { x: same[0].x, y: value.value, reach: if over_seeds { value.error } else { own / same.len() as f64 } }
    };
    Ok(all.chunk_by(|a, b| a.x == b.x).map(mean).collect())
}

/// Up to `count` of `values`, spread evenly and away from the ends.
pub fn a_few<T: Copy>(values: &[T], count: usize) -> Vec<T> {
    let count = count.min(values.len());
    (0..count).map(|place| values[(2 * place + 1) * values.len() / (2 * count)]).collect()
}
