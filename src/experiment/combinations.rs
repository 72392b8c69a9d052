//! Which points of the sweep a stage runs over: a join of its inputs and its own axes.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::ids::{AxisId, JobId};
use super::sweep::Point;

/// Points over the same axes, each with the jobs that stand behind it.
pub type Relation = IndexMap<Point, Vec<JobId>>;

/// One point, with the row that it takes from each relation.
pub struct Combination {
    pub point: Point,
    pub rows: Vec<usize>,
}

/// The combinations on which all relations agree, or `None` if they pass `most`.
pub fn join<'a>(relations: impl IntoIterator<Item = &'a Relation>, most: usize) -> Option<Vec<Combination>> {
    let mut joined = vec![Combination { point: Point::new(), rows: Vec::new() }];
    for relation in relations {
        joined = join_with(joined, relation, most)?;
    }
    joined.sort_by(|a, b| a.point.cmp(&b.point));
    Some(joined)
}

fn join_with(joined: Vec<Combination>, relation: &Relation, most: usize) -> Option<Vec<Combination>> {
    let (Some(left), Some(right)) = (joined.first(), relation.keys().next()) else { return Some(Vec::new()) };
    let shared: Vec<AxisId> =
        right.iter().map(|at| at.axis).filter(|&axis| left.point.iter().any(|at| at.axis == axis)).collect();
    let mut agreeing = HashMap::<Point, Vec<(usize, &Point)>>::new();
    for (row, point) in relation.keys().enumerate() {
        agreeing.entry(project(point, |axis| shared.contains(&axis))).or_default().push((row, point));
    }
    let mut next = Vec::new();
    for combination in joined {
        let Some(matches) = agreeing.get(&project(&combination.point, |axis| shared.contains(&axis))) else { continue };
        // This clones the rows for all but the last match, so a long list of inputs takes linear time.
        for (&(row, point), mut rows) in matches.iter().zip(std::iter::repeat_n(combination.rows, matches.len())) {
            let mut point = [&combination.point[..], point].concat();
            point.sort_unstable();
            point.dedup();
            rows.push(row);
            next.push(Combination { point, rows });
        }
        if next.len() > most {
            return None;
        }
    }
    Some(next)
}

/// The coordinates of `point` on the axes that are `kept`.
pub fn project(point: &Point, kept: impl Fn(AxisId) -> bool) -> Point {
    point.iter().copied().filter(|at| kept(at.axis)).collect()
}
