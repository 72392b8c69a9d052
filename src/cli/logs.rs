//! `xyexp logs`.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::print;
use super::target::Target;
use super::view;
use crate::stage::Registry;
use crate::text;

/// Print the logs of a stage's jobs, also while they run or after they failed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp logs limited.yaml model --set gamma=10 --set training=limited")]
pub struct Logs {
    #[command(flatten)]
    target: Target,
    stage: String,
    /// Read this run of `xyexp history`, whatever the file says now
    #[arg(long, value_name = "NUMBER|NAME", conflicts_with_all = ["set", "sweep"])]
    run: Option<String>,
    /// Go on printing while a job runs
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (store, jobs) = view::of_stage(&self.target, &self.run, &self.stage, kinds)?;
        // Following a log can take long, and a run should have the index meanwhile.
        let (store, mut found) = (store.without_index(), false);
        for job in &jobs {
            let Some((key, path)) = job.key.zip(job.log.as_ref()) else { continue };
            let Ok(mut log) = File::open(path) else { continue };
            found = true;
            if jobs.len() > 1 {
                print(format!("==> {} <==\n", text::printable(&job.name())))?;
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
        ensure!(found || self.run.is_none(), "the cache has no log of `{}` from that run", self.stage);
        ensure!(found, "no job of `{}` has started with these settings, so there is no log", self.stage);
        Ok(())
    }
}
