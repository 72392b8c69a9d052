use crate::stage::{About, Job, Nature, Outlook, Port, Problem, Sort, Stage, Surroundings};
use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {}
impl Stage for Report {
    fn about() -> About {
        About {
            name: "report".into(),
            inputs: vec![Port::many("results", Sort::Any)],
            nature: Nature::Report,
            ..About::default()
        }
    }
    fn check(&mut self, _: &Surroundings) -> Result<Outlook, Problem> {
        Ok(Outlook::default())
    }
    fn run(&self, _: &Job) -> Result<()> {
        Ok(())
    }
}
