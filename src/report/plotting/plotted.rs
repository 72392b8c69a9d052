//! The numbers that a figure shows, as CSV: a row for each panel and x, and columns for each curve.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexSet;
use itertools::Itertools;

use super::chart::Chart;
use super::curve::Curve;
use crate::figures::Reach;
use crate::report::tables::csv_text;

/// The values of x at which a chart has a point. Each gets a row, or several if one curve has it several times.
pub fn abscissae(chart: &Chart) -> Vec<f64> {
    let all = chart.curves.iter().flat_map(|curve| curve.points.iter().map(|point| point.x).zip(earlier_ties(curve)));
    all.sorted_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).dedup().map(|(x, _)| x).collect()
}

/// For each point, how many before it have the same x.
fn earlier_ties(curve: &Curve) -> impl Iterator<Item = usize> {
    let mut counts = HashMap::new();
    curve.points.iter().map(move |point| *counts.entry(point.x.to_bits()).and_modify(|count| *count += 1).or_insert(0))
}

fn reach_heading(curve: &Curve) -> Option<String> {
    let word = if curve.reach == Reach::Spread { "spread" } else { "error" };
    curve.points.iter().any(|point| point.reach > 0.0).then(|| format!("{} {word}", curve.label))
}

pub fn csv(charts: &[Chart]) -> Result<String> {
    let curves = charts.iter().flat_map(|chart| &chart.curves).into_group_map_by(|curve| &curve.label);
    let mut headings = IndexSet::new();
    for label in charts.iter().flat_map(|chart| &chart.curves).map(|curve| &curve.label).unique() {
        headings.insert(label.clone());
        headings.extend(curves[label].iter().copied().filter_map(reach_heading));
    }
    let x_name = charts.iter().map(|chart| chart.x.name.as_str()).all_equal_value().unwrap_or("x");
    let mut records = vec![["panel", x_name].map(str::to_owned).into_iter().chain(headings.clone()).collect_vec()];
    for chart in charts {
        let panel = [&chart.y.name, &chart.title].into_iter().filter(|words| !words.is_empty()).join(": ");
        let xs = abscissae(chart);
        let mut rows = vec![vec![String::new(); headings.len()]; xs.len()];
        for curve in &chart.curves {
            let value_column = headings.get_index_of(&curve.label).unwrap_or(0);
            let reach_column = reach_heading(curve).and_then(|heading| headings.get_index_of(&heading));
            for (point, ties) in curve.points.iter().zip(earlier_ties(curve)) {
                let row = &mut rows[xs.partition_point(|&x| x < point.x) + ties];
                row[value_column] = point.y.to_string();
                if let Some(column) = reach_column.filter(|_| point.reach > 0.0) {
                    row[column] = point.reach.to_string();
                }
            }
        }
        for (x, row) in xs.into_iter().zip(rows) {
            records.push([panel.clone(), chart.x.label_at(x)].into_iter().chain(row).collect());
        }
    }
    csv_text(records)
}
