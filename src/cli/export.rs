//! `xyexp export`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::chosen::StageChoice;
use super::say;
use crate::formats::files::copy_out;
use crate::formats::{ANGLES, LOG_DENSITY, LOG_WEIGHT};
use crate::results::folder_name;
use crate::stage::Registry;

/// Copy a stage's files out of the cache, into a folder for each combination of its axes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp export limited.yaml generated --set gamma=0 --to samples")]
pub struct Export {
    #[command(flatten)]
    choice: StageChoice,
    /// The folder to copy into
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

impl Export {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (store, chosen) = self.choice.open(kinds)?;
        let mut jobs = Vec::new();
        for job in chosen {
            jobs.push((self.to.join(folder_name(&job.axes)), store.files(&job.record).context(job.name)?));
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
