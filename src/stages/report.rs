//! `report`: one self-contained page, and its figures as SVG.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::figures::Picture;
use crate::formats::Configurations;
use crate::report::{Claim, Page, Picturing, Published};
use crate::stage::{About, Capabilities, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};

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
            capabilities: Capabilities { surveys_experiment: true, ..Capabilities::default() },
            ..About::default()
        }
    }

    fn check(&mut self, _: &Surroundings) -> Result<Outlook, Problem> {
        Ok(Outlook::default())
    }

    fn run(&self, job: &Job) -> Result<()> {
        let experiment = job.order.experiment.as_ref().context("a report needs the experiment's description")?;
        let caption = "The first sample at each temperature, coloured by angle or state. Between continuous spins, a \
                       filled circle is a vortex, an open one an antivortex.";
        let picturing = Picturing { caption, picture: &picture };
        let (inputs, published, claims) = (job.inputs("results"), &self.published, &self.claims);
        Page { inputs, experiment, published, claims, picturing }.write(job.folder())
    }
}

fn picture(data: &Configurations, angles: &[f32]) -> Picture {
    data.system.physics().picture(&data.system.batch(data.size(), angles))
}
