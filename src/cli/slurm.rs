//! `xyexp cancel`, and the hidden command that a Slurm task runs.

use std::path::PathBuf;

use anyhow::Result;

use super::placement::Placement;
use super::print;
use super::signals::stop_flag;
use super::target::{self, Target};
use crate::engine::Gpus;
use crate::engine::slurm::{self, Frozen, task};
use crate::experiment::{Experiment, JobId};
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
        let device = match self.device {
            DeviceChoice::Cpu | DeviceChoice::Auto => DeviceChoice::Cpu,
            DeviceChoice::Cuda(_) => DeviceChoice::Cuda(None),
            DeviceChoice::Wgpu(_) => DeviceChoice::Wgpu(None),
        };
        task::run(&self.submission, &self.array, &ComputeNode { kinds, device }, &stop_flag()?)
    }
}

struct ComputeNode {
    kinds: Registry,
    /// What Slurm has reserved for the task.
    device: DeviceChoice,
}

impl task::Host for ComputeNode {
    fn load(&self, frozen: &Frozen) -> Result<Experiment> {
        target::load(&frozen.source, frozen.project.clone(), &frozen.overrides, self.kinds.clone())
    }

    fn gpus(&self, experiment: &Experiment, jobs: &[JobId]) -> Result<Box<dyn Gpus>> {
        Ok(Box::new(Placement::new(self.device, experiment, jobs)?))
    }
}
