//! `xyexp export`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::say;
use super::target::Target;
use super::view::{self, JobResult};
use crate::formats::files::copy_out;
use crate::formats::{ANGLES, LOG_DENSITY, LOG_WEIGHT};
use crate::results::folder_name;
use crate::stage::Registry;

/// Copy a stage's files out of the cache, into a folder for each combination of its axes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp export limited.yaml generated --set gamma=0 --to samples")]
pub struct Export {
    #[command(flatten)]
    target: Target,
    stage: String,
    /// Read this run of `xyexp history`, whatever the file says now
    #[arg(long, value_name = "NUMBER|NAME", conflicts_with_all = ["set", "sweep"])]
    run: Option<String>,
    /// The folder to copy into
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

impl Export {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (store, viewed) = view::of_stage(&self.target, &self.run, &self.stage, kinds)?;
        let mut jobs = Vec::new();
        for job in viewed {
            let name = job.name();
            let record = match (job.result, &self.run) {
                (JobResult::Stored(record), _) => record,
                (JobResult::Deleted, _) => bail!("the result of {name} in that run has been deleted from the cache"),
                (JobResult::NotComputed, Some(_)) => bail!("{name} has no result in that run"),
                (JobResult::NotComputed, None) => {
                    bail!("{name} has no current result; `xyexp run` with the same options computes it")
                }
            };
            jobs.push((self.to.join(folder_name(&job.axes)), store.files(&record).context(name)?));
        }
        for (folder, files) in &jobs {
            let is_stray =
                |name: &&str| files.contains_key(ANGLES) && !files.contains_key(*name) && folder.join(name).exists();
            if let Some(name) = [LOG_WEIGHT, LOG_DENSITY].into_iter().find(is_stray) {
                bail!(
                    "{} belongs to other samples and would be taken for these; remove it, or export elsewhere",
                    folder.join(name).display()
                );
            }
            files.iter().try_for_each(|(name, path)| copy_out(path, &folder.join(name)))?;
        }
        say(format_args!(
            "exported {} files to {}",
            jobs.iter().map(|(_, files)| files.len()).sum::<usize>(),
            self.to.display()
        ));
        Ok(())
    }
}
