//! What tables, legends and sentences call stages, axes and their labels.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::figures::{Column, TEMPERATURE};
use crate::stage::{Axes, SEED, job_name};
use crate::text;

/// One stage at one combination of axes, over all its seeds.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Case {
    pub stage: String,
    pub axes: Axes,
}

impl Hash for Case {
    /// Like equality, this ignores the order of the axes.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.stage, self.axes.iter().sorted().collect_vec()).hash(state);
    }
}

impl Case {
    pub fn of_job(stage: &str, axes: &Axes) -> Self {
        Self { stage: stage.to_owned(), axes: axes.clone() }.without(&[SEED])
    }

    pub fn without(mut self, axes: &[impl AsRef<str>]) -> Self {
        self.axes.retain(|axis, _| axes.iter().all(|other| other.as_ref() != axis));
        self
    }

    /// As the command line has it.
    pub fn name(&self) -> String {
        job_name(&self.stage, &self.axes)
    }
}

/// The Greek letters in their order, with the names that LaTeX gives them.
pub const GREEK: [&str; 25] = [
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu", "nu", "xi",
    "omicron", "pi", "rho", "varsigma", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega",
];

/// By default everything keeps the name by which it is typed.
#[derive(Default)]
pub struct Names {
    own: BTreeMap<String, String>,
    writes_greek: bool,
}

impl Names {
    /// The user's `own` words for some names, and its letter for an axis such as `gamma`.
    pub fn for_readers(own: BTreeMap<String, String>) -> Self {
        Self { own, writes_greek: true }
    }

    pub fn own(&self, name: &str) -> Option<&String> {
        self.own.get(name)
    }

    /// A stage or a label.
    pub fn word(&self, name: &str) -> String {
        self.own(name).map_or(name, String::as_str).to_owned()
    }

    /// An axis or a column.
    pub fn quantity(&self, name: &str) -> String {
        let letter = GREEK.iter().zip('α'..).find(|(greek, _)| self.writes_greek && **greek == name);
        letter.filter(|_| self.own(name).is_none()).map_or_else(|| self.word(name), |(_, letter)| letter.into())
    }

    /// A column under the user's label, if there is one.
    pub fn column(&self, column: &Column) -> Column {
        let is_renamed = self.own(&column.name).is_some() || (column.label == column.name && column.heading.is_none());
        if is_renamed {
            Column { label: self.quantity(&column.name), heading: None, ..column.clone() }
        } else {
            column.clone()
        }
    }

    /// The summary's number that has this prefix before the name of a described column.
    pub fn in_zone(&self, column: &Column, prefix: &str) -> Column {
        let Some(zone) = prefix.strip_suffix('_') else { return self.column(column) };
        let name = format!("{prefix}{}", column.name);
        self.column(&Column { name, ..self.column(column).qualified(&self.word(zone)) })
    }

    /// What stands before a value of an axis or a column.
    pub fn symbol(&self, name: &str) -> String {
        if name == TEMPERATURE && self.own(name).is_none() { "T".to_owned() } else { self.quantity(name) }
    }

    /// `γ = 10`, or a label alone where it speaks for itself.
    pub fn setting(&self, axis: &str, label: &str) -> String {
        let is_plain_value = text::number(label).is_some() || ["true", "false", "null"].contains(&label);
        if is_plain_value { format!("{} = {}", self.symbol(axis), self.word(label)) } else { self.word(label) }
    }

    pub fn settings(&self, axes: &Axes) -> String {
        axes.iter().map(|(axis, label)| self.setting(axis, label)).join(", ")
    }

    /// What some cases have in common, as a heading.
    pub fn common(&self, cases: &[&Case]) -> String {
        let mut shared = cases.first().map(|case| case.axes.clone()).unwrap_or_default();
        shared.retain(|axis, label| cases.iter().all(|case| case.axes.get(axis) == Some(label)));
        let stages = cases.iter().map(|case| &case.stage).unique().map(|stage| self.word(stage)).join(", ");
        if shared.is_empty() { stages } else { format!("{stages}: {}", self.settings(&shared)) }
    }
}

/// What tells some cases apart.
pub struct Contrast {
    pub has_stage: bool,
    axes: IndexSet<String>,
}

impl Contrast {
    pub fn among<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Self {
        let (mut stages, mut labels) = (IndexSet::new(), IndexMap::<_, IndexSet<_>>::new());
        for case in cases {
            stages.insert(&case.stage);
            case.axes.iter().for_each(|(axis, label)| _ = labels.entry(axis).or_default().insert(label));
        }
        labels.retain(|_, labels| labels.len() > 1);
        Self { has_stage: stages.len() > 1, axes: labels.into_keys().cloned().collect() }
    }

    /// Never empty: a case that is alone goes by its stage.
    pub fn label(&self, case: &Case, names: &Names) -> String {
        let telling = case.axes.iter().filter(|(axis, _)| self.axes.contains(*axis));
        let mut parts = telling.map(|(axis, label)| names.setting(axis, label)).collect_vec();
        if self.has_stage || parts.is_empty() {
            parts.insert(0, names.word(&case.stage));
        }
        parts.join(", ")
    }
}
