//! `report`: one self-contained page, and its figures as SVG.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::{self, Claim, Published};
use crate::stage::{About, Job, Nature, Outlook, Port, Problem, Sort, Stage, Surroundings};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// A list of {source, stage, axes, size, values}: numbers from the literature, each shown under the measured row that it matches.
    #[serde(default)]
    published: Vec<Published>,
    /// A list of {says, stage, higher, lower, columns}: statements that one row beats another, each given a verdict over seeds.
    #[serde(default)]
    claims: Vec<Claim>,
}

impl Stage for Report {
    fn about() -> About {
        About {
            name: "report".into(),
            version: 2,
            description: "An HTML page that works offline and draws whatever its inputs hold".into(),
            inputs: vec![Port::many("results", Sort::Any)],
            files: "report.html, figures as SVG".into(),
            nature: Nature::Report,
        }
    }

    fn check(&mut self, _: &Surroundings) -> Result<Outlook, Problem> {
        Ok(Outlook::default())
    }

    fn run(&self, job: &Job) -> Result<()> {
        let experiment = job.order.experiment.as_ref().context("a report needs the experiment's description")?;
        report::write(job.inputs("results"), experiment, &self.published, &self.claims, job.folder())
    }
}
