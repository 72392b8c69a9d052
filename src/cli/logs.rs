//! `xyexp logs`.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::print;
use super::target::{Target, jobs_of_stage};
use crate::stage::Registry;

/// Print the logs of a stage's jobs, also while they run or after they failed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp logs limited.yaml model --set gamma=10 --set training=limited")]
pub struct Logs {
    #[command(flatten)]
    target: Target,
    stage: String,
    /// Go on printing while a job runs
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (experiment, store) = self.target.open(kinds)?;
        let store = store.without_index();
        let (outcomes, mut found) = (jobs_of_stage(&experiment, &store, &self.stage)?, false);
        for outcome in &outcomes {
            let Some((key, mut log)) = outcome.key.and_then(|key| Some((key, File::open(store.log_path(key)).ok()?)))
            else {
                continue;
            };
            found = true;
            if outcomes.len() > 1 {
                print(format!("==> {} <==\n", experiment.job_name(outcome.job)))?;
            }
            loop {
                let (running, mut bytes) = (self.follow && store.is_running(key), Vec::new());
                while log.by_ref().take(1 << 20).read_to_end(&mut bytes)? > 0 {
                    print(std::mem::take(&mut bytes))?;
                }
                if !running {
                    break;
                }
                std::thread::sleep(Duration::from_millis(200));
            }
        }
        ensure!(found, "no job of `{}` has started with these settings, so there is no log", self.stage);
        Ok(())
    }
}
