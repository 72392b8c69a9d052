//! From an experiment file to checked jobs.

mod combinations;
mod document;
mod expand;
mod overrides;
mod references;
mod resources;
mod stages;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use petgraph::graph::DiGraph;
use petgraph::visit::{Dfs, Reversed, Walker};
use serde_json::Value;

pub use overrides::Overrides;
pub use resources::Resources;

use crate::source::{Invalid, Source};
use crate::stage::{Axes, Capabilities, Kind, Outlook, Registry, job_name};
use crate::text;

/// A stage of an experiment.
pub struct Stage {
    pub name: String,
    pub kind: Arc<dyn Kind>,
    /// The axes that it runs over.
    pub axes: Vec<String>,
    /// Its jobs, as places in [`Experiment::jobs`].
    pub jobs: Range<usize>,
    /// Parameters that the file gives but that some job has no use for.
    pub unused: Vec<String>,
}

/// The jobs behind one input.
pub struct Feed {
    pub jobs: Vec<usize>,
    pub gathered: bool,
}

/// A stage at one combination of its axes.
pub struct Job {
    pub stage: usize,
    pub axes: Axes,
    /// Complete and canonical.
    pub params: Value,
    pub outlook: Outlook,
    pub inputs: BTreeMap<String, Feed>,
    pub resources: Resources,
}

impl Job {
    /// The jobs that it reads.
    pub fn parents(&self) -> impl Iterator<Item = usize> {
        self.inputs.values().flat_map(|feed| &feed.jobs).copied()
    }
}

/// A checked experiment. Stages and jobs stand after all that they read.
pub struct Experiment {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
    pub project: PathBuf,
    /// The overrides that change something, in a canonical form.
    pub overrides: Vec<String>,
    pub stages: Vec<Stage>,
    /// A node for each stage, in the same order, and an edge for each input, with its name.
    pub graph: DiGraph<(), String>,
    pub jobs: Vec<Job>,
}

impl Experiment {
    pub fn load(source: &Source, project: PathBuf, overrides: &Overrides, kinds: &Registry) -> Result<Self, Invalid> {
        let mut document = document::Document::read(source.parse()?).map_err(|fault| source.locate(fault))?;
        let overrides = overrides.apply(&mut document)?;
        let locate = |fault| source.locate(document.blame_overrides(fault));
        let expand::Expanded { stages, graph, jobs } = expand::expand(&document, &project, kinds).map_err(locate)?;
        let stem = || source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = document.name.unwrap_or_else(stem);
        Ok(Self {
            name,
            description: document.description,
            file: source.path.clone(),
            project,
            overrides,
            stages,
            graph,
            jobs,
        })
    }

    pub fn stage_of(&self, job: usize) -> &Stage {
        &self.stages[self.jobs[job].stage]
    }

    pub fn capabilities(&self, job: usize) -> Capabilities {
        self.jobs[job].outlook.capabilities.unwrap_or(self.stage_of(job).kind.about().capabilities)
    }

    pub fn job_name(&self, job: usize) -> String {
        job_name(&self.stage_of(job).name, &self.jobs[job].axes)
    }

    /// The place of the stage that the command line names.
    pub fn stage_named(&self, name: &str) -> Result<usize, Invalid> {
        self.stages.iter().position(|stage| stage.name == name).ok_or_else(|| {
            let advice = text::suggest(name, self.stages.iter().map(|stage| &stage.name));
            Invalid::new(format!("{} has no stage `{name}`", self.file.display()), advice)
        })
    }

    /// This stage and all that it reads, directly or not.
    pub fn ancestry(&self, stage: usize) -> impl Iterator<Item = usize> {
        let reversed = Reversed(&self.graph);
        Dfs::new(reversed, petgraph::graph::node_index(stage)).iter(reversed).map(|node| node.index())
    }

    /// The jobs of the named stages and all that they need, in order; every job if none is named.
    pub fn select(&self, names: &[String]) -> Result<Vec<usize>, Invalid> {
        if names.is_empty() {
            return Ok((0..self.jobs.len()).collect());
        }
        let stages = names.iter().map(|name| self.stage_named(name)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.with_ancestors(stages.into_iter().flat_map(|stage| self.stages[stage].jobs.clone())))
    }

    /// These jobs and all that they need, in order.
    pub fn with_ancestors(&self, jobs: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut wanted = vec![false; self.jobs.len()];
        jobs.into_iter().for_each(|job| wanted[job] = true);
        for job in (0..wanted.len()).rev() {
            if wanted[job] {
                self.jobs[job].parents().for_each(|parent| wanted[parent] = true);
            }
        }
        (0..wanted.len()).filter(|&job| wanted[job]).collect()
    }
}
