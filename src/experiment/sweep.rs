//! The axes of an experiment, and their labels.

use indexmap::IndexMap;
use serde_json::Value;

use super::ids::{AxisId, Id, LabelId};
use crate::stage::{Axes, SweepLabels};

/// Values by their labels.
pub type Axis = IndexMap<String, Value>;

/// One label on one axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Coordinate {
    pub axis: AxisId,
    pub label: LabelId,
}

/// Where a job lies in the sweep: a coordinate for each of its axes, ordered by axis.
pub type Point = Vec<Coordinate>;

/// All axes, in the order of the file.
#[derive(Default)]
pub struct Sweep(IndexMap<String, Axis>);

impl Sweep {
    pub fn new(axes: IndexMap<String, Axis>) -> Self {
        Self(axes)
    }

    pub fn axes(&self) -> impl Iterator<Item = AxisId> + use<> {
        (0..self.0.len()).map(AxisId::at)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn axis_named(&self, name: &str) -> Option<AxisId> {
        self.0.get_index_of(name).map(AxisId::at)
    }

    pub fn name(&self, axis: AxisId) -> &String {
        self.0.get_index(axis.place()).expect("ids come from this sweep").0
    }

    pub fn axis(&self, axis: AxisId) -> &Axis {
        &self.0[axis.place()]
    }

    pub fn label_named(&self, axis: AxisId, label: &str) -> Option<LabelId> {
        self.axis(axis).get_index_of(label).map(LabelId::at)
    }

    /// One for each label of `axis`.
    pub fn coordinates(&self, axis: AxisId) -> impl Iterator<Item = Coordinate> + use<> {
        (0..self.axis(axis).len()).map(move |place| Coordinate { axis, label: LabelId::at(place) })
    }

    pub fn value(&self, at: Coordinate) -> &Value {
        &self.axis(at.axis)[at.label.place()]
    }

    fn label(&self, at: Coordinate) -> &String {
        self.axis(at.axis).get_index(at.label.place()).expect("ids come from this sweep").0
    }

    pub fn all_labels(&self) -> SweepLabels {
        self.0.iter().map(|(name, axis)| (name.clone(), axis.keys().cloned().collect())).collect()
    }

    /// A point as users see it.
    pub fn labels(&self, point: &[Coordinate]) -> Axes {
        point.iter().map(|&at| (self.name(at.axis).clone(), self.label(at).clone())).collect()
    }
}
