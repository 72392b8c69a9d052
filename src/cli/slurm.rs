//! `xyexp cancel`, and the hidden command that a Slurm task runs.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::print;
use super::signals::stop_flag;
use super::target::{self, Target};
use crate::engine::slurm::{self, Frozen, task};
use crate::models::Hardware;
use crate::stage::{DeviceChoice, Registry};
use crate::store::Store;

/// Cancel this experiment's Slurm jobs, and no others; their checkpoints are kept
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp cancel limited.yaml")]
pub struct Cancel {
    #[command(flatten)]
    target: Target,
}

impl Cancel {
    pub fn run(self) -> Result<()> {
        // The file is not parsed: it may be in the middle of an edit.
        let (source, project) = self.target.experiment.read()?;
        let store = Store::open(&self.target.cache.folder(&project))?;
        print(format!("cancelled {} Slurm tasks\n", slurm::cancel(&store, &source.path)?))
    }
}

#[derive(clap::Args)]
pub struct Task {
    submission: PathBuf,
    array: String,
    #[arg(long)]
    device: DeviceChoice,
}

impl Task {
    pub fn run(self, kinds: Registry) -> Result<()> {
        // Slurm numbers the card that it grants from zero, whichever was asked for.
        let gpus = || match self.device {
            DeviceChoice::Cpu | DeviceChoice::Auto => Ok(Vec::new()),
            DeviceChoice::Cuda(_) => {
                Hardware::probe().gpus(DeviceChoice::Cuda(None)).map_err(|missing| anyhow!(missing))
            }
            DeviceChoice::Wgpu(_) => {
                Hardware::probe().gpus(DeviceChoice::Wgpu(None)).map_err(|missing| anyhow!(missing))
            }
        };
        let load =
            |frozen: &Frozen| target::load(&frozen.source, frozen.project.clone(), &frozen.overrides, kinds.clone());
        task::run(&self.submission, &self.array, &task::Host { load: &load, gpus: &gpus, stop: stop_flag()? })
    }
}
