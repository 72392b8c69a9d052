//! `report`: one self-contained page, with its figures and tables as files.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::figures::Picture;
use crate::formats::Configurations;
use crate::report::{self, Picturing, Wishes};
use crate::stage::{About, Capabilities, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Report(Wishes);

impl Stage for Report {
    fn about() -> About {
        About {
            name: "report".into(),
            version: 4,
            description: "An HTML page that works offline, states the findings and draws whatever its inputs hold"
                .into(),
            inputs: vec![Port::many("results", Sort::Any)],
            files: format!("{}; figures/ as SVG, PDF and CSV; tables/ as LaTeX and CSV", report::PAGE),
            capabilities: Capabilities { surveys_experiment: true, ..Capabilities::default() },
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        surroundings.listing.iter().try_for_each(|listing| self.0.check(listing))?;
        Ok(Outlook::default())
    }

    fn run(&self, job: &Job) -> Result<()> {
        let caption = "The first sample at each temperature, coloured by angle or state. Between continuous spins, a \
                       filled circle is a vortex, an open one an antivortex.";
        report::write(job, job.inputs("results"), &self.0, &Picturing { caption, picture: &picture })
    }
}

fn picture(data: &Configurations, angles: &[f32]) -> Picture {
    data.system.physics().picture(&data.system.batch(data.size(), angles))
}
