//! From an experiment file to checked jobs.

mod combinations;
mod document;
mod expand;
mod ids;
mod overrides;
mod references;
mod resources;
mod spec;
mod stages;
mod sweep;

use std::path::PathBuf;

use petgraph::graph::{DiGraph, node_index};
use petgraph::visit::{Dfs, Reversed, Walker};

use ids::Id;
pub use ids::{ById, JobId, StageId};
pub use overrides::Overrides;
pub use resources::Resources;
pub use spec::{Feed, JobSpec, StageSpec};

use crate::source::{Invalid, Source};
use crate::stage::{Capabilities, DeviceChoice, Registry, job_name};
use crate::text;

/// A checked experiment. Stages and jobs stand after all that they read.
pub struct Experiment {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
    pub project: PathBuf,
    /// The overrides that change something, in a canonical form.
    pub overrides: Vec<String>,
    pub stages: ById<StageId, StageSpec>,
    /// A node for each stage, in the same order, and an edge for each input, with its name.
    pub graph: DiGraph<StageId, String>,
    pub jobs: ById<JobId, JobSpec>,
}

impl Experiment {
    pub fn load(source: &Source, project: PathBuf, overrides: &Overrides, kinds: &Registry) -> Result<Self, Invalid> {
        let mut document = document::Document::read(source.parse()?).map_err(|fault| source.locate(fault))?;
        let overrides = overrides.apply(&mut document)?;
        let locate = |fault| source.locate(document.blame_overrides(fault));
        let expand::Expanded { stages, graph, jobs } =
            expand::expand(&document, &project, kinds, !overrides.is_empty()).map_err(locate)?;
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

    pub fn stage_of(&self, job: JobId) -> &StageSpec {
        &self.stages[self.jobs[job].stage]
    }

    pub fn capabilities(&self, job: JobId) -> Capabilities {
        self.jobs[job].outlook.capabilities.unwrap_or(self.stage_of(job).kind.about().capabilities)
    }

    /// The device that a job asks for, given the command line's choice.
    pub fn device_wanted(&self, job: JobId, chosen: DeviceChoice) -> DeviceChoice {
        chosen.for_job(self.jobs[job].resources.device, self.capabilities(job))
    }

    pub fn job_name(&self, job: JobId) -> String {
        job_name(&self.stage_of(job).name, &self.jobs[job].axes)
    }

    /// The stage that the command line names.
    pub fn stage_named(&self, name: &str) -> Result<StageId, Invalid> {
        self.stages.ids().find(|&stage| self.stages[stage].name == name).ok_or_else(|| {
            let advice = text::suggest(name, self.stages.iter().map(|stage| &stage.name));
            Invalid::new(format!("{} has no stage `{name}`", self.file.display()), advice)
        })
    }

    /// The stages that `stage` reads directly, each once for every input that names it.
    pub fn sources(&self, stage: StageId) -> impl Iterator<Item = StageId> {
        self.graph.neighbors_directed(node_index(stage.place()), petgraph::Incoming).map(|node| self.graph[node])
    }

    /// This stage and all that it reads, directly or not.
    pub fn ancestry(&self, stage: StageId) -> impl Iterator<Item = StageId> {
        let reversed = Reversed(&self.graph);
        Dfs::new(reversed, node_index(stage.place())).iter(reversed).map(|node| self.graph[node])
    }

    /// The jobs of the named stages.
    pub fn jobs_of_stages(&self, names: &[String]) -> Result<Vec<JobId>, Invalid> {
        let mut jobs = Vec::new();
        for name in names {
            jobs.extend(&self.stages[self.stage_named(name)?].jobs);
        }
        Ok(jobs)
    }

    /// The jobs of the named stages and all that they need, in order; every job if none is named.
    pub fn select(&self, names: &[String]) -> Result<Vec<JobId>, Invalid> {
        if names.is_empty() {
            return Ok(self.jobs.ids().collect());
        }
        Ok(self.with_ancestors(self.jobs_of_stages(names)?))
    }

    /// These jobs and all that they need, in order.
    pub fn with_ancestors(&self, jobs: impl IntoIterator<Item = JobId>) -> Vec<JobId> {
        let mut wanted = self.jobs.map(|_| false);
        jobs.into_iter().for_each(|job| wanted[job] = true);
        for job in self.jobs.ids().rev() {
            if wanted[job] {
                self.jobs[job].parents().for_each(|parent| wanted[parent] = true);
            }
        }
        self.jobs.ids().filter(|&job| wanted[job]).collect()
    }
}
