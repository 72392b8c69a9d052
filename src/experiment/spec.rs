//! The stages and jobs of a checked experiment.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::ids::{JobId, StageId};
use super::resources::Resources;
use crate::stage::{Axes, Kind, Outlook};
use crate::text;

/// A stage as the experiment specifies it.
pub struct StageSpec {
    pub name: String,
    pub kind: Arc<dyn Kind>,
    /// The axes that it runs over.
    pub axes: Vec<String>,
    pub jobs: Vec<JobId>,
    /// Parameters that the file gives but that some job has no use for.
    pub unused: Vec<String>,
}

/// The jobs behind one input.
#[derive(Default)]
pub struct Feed {
    pub jobs: Vec<JobId>,
    /// Whether they are handed over as a list. If not, there is exactly one.
    pub gathered: bool,
}

/// A stage at one combination of its axes.
pub struct JobSpec {
    pub stage: StageId,
    pub axes: Axes,
    /// Complete and canonical, with every map sorted.
    pub params: Value,
    pub outlook: Outlook,
    pub inputs: BTreeMap<String, Feed>,
    pub resources: Resources,
}

impl JobSpec {
    /// Orders two jobs of one stage by the first of `axes` on which their labels differ.
    pub fn compare_on(&self, axes: &[&String], other: &Self) -> Ordering {
        let mut orders = axes.iter().map(|&axis| text::compare_labels(&self.axes[axis], &other.axes[axis]));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// The jobs that it reads.
    pub fn parents(&self) -> impl Iterator<Item = JobId> {
        self.inputs.values().flat_map(|feed| &feed.jobs).copied()
    }
}
