//! Which combinations of labels a stage runs over: a join of its inputs and its own axes.

use std::collections::HashMap;

use indexmap::IndexMap;

/// Pairs of an axis's place and a label's place, ordered by axis.
pub type Labels = Vec<(usize, usize)>;

/// Combinations over the same axes, each with the jobs that stand behind it.
pub type Relation = IndexMap<Labels, Vec<usize>>;

/// One combination, with the row that it takes from each relation.
pub struct Combination {
    pub labels: Labels,
    pub rows: Vec<usize>,
}

/// The combinations on which all relations agree, or `None` if they pass `most`.
pub fn join<'a>(relations: impl IntoIterator<Item = &'a Relation>, most: usize) -> Option<Vec<Combination>> {
    let mut joined = vec![Combination { labels: Labels::new(), rows: Vec::new() }];
    for relation in relations {
        let (Some(left), Some((right, _))) = (joined.first(), relation.first()) else { return Some(Vec::new()) };
        let shared: Vec<usize> =
            right.iter().map(|pair| pair.0).filter(|axis| left.labels.iter().any(|pair| pair.0 == *axis)).collect();
        let on_shared =
            |labels: &Labels| -> Labels { labels.iter().copied().filter(|pair| shared.contains(&pair.0)).collect() };
        let mut matches = HashMap::<Labels, Vec<(usize, &Labels)>>::new();
        for (row, labels) in relation.keys().enumerate() {
            matches.entry(on_shared(labels)).or_default().push((row, labels));
        }
        let mut next = Vec::new();
        for mut combination in joined {
            let matching = matches.get(&on_shared(&combination.labels)).map_or(&[][..], Vec::as_slice);
            for (index, &(row, labels)) in matching.iter().enumerate() {
                let mut labels = [&combination.labels[..], labels].concat();
                labels.sort_unstable();
                labels.dedup();
                let mut rows = if index + 1 == matching.len() {
                    std::mem::take(&mut combination.rows)
                } else {
                    combination.rows.clone()
                };
                rows.push(row);
                next.push(Combination { labels, rows });
            }
            if next.len() > most {
                return None;
            }
        }
        joined = next;
    }
    joined.sort_by(|a, b| a.labels.cmp(&b.labels));
    Some(joined)
}
