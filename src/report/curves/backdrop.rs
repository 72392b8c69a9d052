//! What the cases of a chart are seen against: each one's own references, and the gap in its training.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Plotter, Request, own_rows};
use crate::figures::{Mark, Reference};
use crate::report::names::Case;
use crate::report::plotting::{Chart, Curve, Shade};
use crate::report::selection::Selection;

/// A reference curve, and the cases that have it.
struct Shared {
    curve: Curve,
    cases: Vec<Case>,
}

impl Plotter<'_> {
    /// One black curve if all cases agree on their reference. Otherwise each gets the name and colour of its cases.
    pub(super) fn references(
        &mut self,
        request: &Request,
        reference: &Reference,
        cases: &IndexMap<Case, Selection>,
    ) -> Result<Vec<Curve>> {
        let (mut distinct, [x, y]) = (Vec::<Shared>::new(), request.columns());
        // A reference has a measured x of its own: `reference_energy` goes with `reference_magnetization`.
        let own_x = match (request.is_x_measured, reference.y.strip_suffix(y)) {
            (false, _) => x.to_owned(),
            (true, Some(prefix)) => format!("{prefix}{x}"),
            (true, None) => return Ok(Vec::new()),
        };
        for (case, rows) in cases.iter().filter(|(_, rows)| rows.has(&own_x)) {
            let rows = own_rows(rows, reference.rows.as_ref().or(request.plot.rows.as_ref()));
            let label = self.study.names.word(&reference.label);
            let Some(curve) = self.curve(request, &rows, [&own_x, &reference.y], label)? else { continue };
            let is_alike = if request.is_x_measured { coincide } else { agree };
            match distinct.iter_mut().find(|shared| is_alike(&shared.curve, &curve)) {
                None => {
                    distinct.push(Shared { curve: Curve { mark: reference.mark, ..curve }, cases: vec![case.clone()] })
                }
                Some(shared) if request.is_x_measured => shared.cases.push(case.clone()),
                Some(shared) => {
                    let merged = shared.curve.points.iter().merge_by(&curve.points, |a, b| a.x <= b.x);
                    shared.curve.points = merged.dedup_by(|a, b| a.x == b.x).copied().collect();
                    shared.cases.push(case.clone());
                }
            }
        }
        let (is_common, all) = (distinct.len() == 1, cases.keys().collect_vec());
        let mut curves = Vec::new();
        for Shared { mut curve, cases: owners } in distinct {
            if !is_common || owners.len() < all.len() {
                curve.label = format!("{} ({})", curve.label, self.some_of(&owners.iter().collect_vec(), &all));
            }
            if !is_common {
                curve.subject = Some(self.subject(&owners[0], &cases[&owners[0]]));
                curve.mark = Mark::Dashed;
            }
            curves.push(curve);
        }
        Ok(curves)
    }

    /// Each interval that training left out, with the cases whose training did so unless all did.
    pub(super) fn gaps(&self, cases: &IndexMap<Case, Selection>, chart: &Chart) -> Vec<Shade> {
        let (mut trained, mut gaps) = (Vec::new(), IndexMap::<_, Vec<&Case>>::new());
        for (case, rows) in cases {
            let whole = rows.readings[0].whole_case();
            let gap = self.study.manifest(&whole).and_then(|manifest| manifest.lineage.exclude);
            trained.extend((gap.is_some() || self.study.model_of(&whole).is_some()).then_some(case));
            gap.into_iter().for_each(|ends| gaps.entry(ends.map(f64::to_bits)).or_default().push(case));
        }
        let xs = chart.curves.iter().flat_map(|curve| &curve.points).map(|point| point.x);
        let (first, last) = xs.minmax().into_option().unwrap_or_default();
        let mut shades = Vec::new();
        for (ends, owners) in gaps {
            let label = match owners.len() == trained.len() {
                true => "left out of training".to_owned(),
                false => format!("left out of training ({})", self.some_of(&owners, &trained)),
            };
            shades.push(Shade { label, ends: ends.map(f64::from_bits), tint: 0 });
        }
        shades.retain(|shade| shade.ends[0] < last && first < shade.ends[1]);
        shades
    }

    /// Names `some` of `all` cases: by a label that they alone have, or else one by one.
    fn some_of(&self, some: &[&Case], all: &[&Case]) -> String {
        let is_theirs = |&(axis, label): &(&String, &String)| {
            all.iter().all(|case| (case.axes.get(axis) == Some(label)) == some.contains(case))
        };
        match some[0].axes.iter().find(is_theirs) {
            Some((axis, label)) if some.len() > 1 => self.study.names.setting(axis, label),
            _ => some.iter().map(|case| self.label(case)).join("; "),
        }
    }
}

/// Whether two curves are the same wherever both have a point, and meet at all.
fn agree(one: &Curve, other: &Curve) -> bool {
    let pairs =
        one.points.iter().merge_join_by(&other.points, |a, b| a.x.total_cmp(&b.x)).filter_map(|pair| pair.both());
    let same = pairs.map(|(a, b)| are_close(a.y, b.y)).collect_vec();
    !same.is_empty() && same.into_iter().all(|is_same| is_same)
}

/// Whether they have all their points in common.
fn coincide(one: &Curve, other: &Curve) -> bool {
    let mut pairs = one.points.iter().zip(&other.points);
    one.points.len() == other.points.len() && pairs.all(|(a, b)| are_close(a.x, b.x) && are_close(a.y, b.y))
}

fn are_close(one: f64, other: f64) -> bool {
    (one - other).abs() <= 1e-9 * one.abs()
}
