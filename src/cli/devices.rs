//! `xyexp devices`, and the choice of GPUs for a run.

use std::cell::{Cell, LazyCell};

use anyhow::Result;

use super::{print, say};
use crate::experiment::Experiment;
use crate::models::Hardware;
use crate::source::Invalid;
use crate::stage::{Device, DeviceChoice, GpuUse};

pub fn list() -> Result<()> {
    let hardware = Hardware::probe();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let paths = itertools::join(crate::simd::paths().iter().map(|(name, _)| name), ", ");
    let mut text = format!("cpu: usable, {cores} cores, vector paths {paths}\n");
    for (backend, probe) in [("cuda", &hardware.cuda), ("wgpu", &hardware.wgpu)] {
        for gpu in probe.iter().flatten() {
            text += &format!(
                "{}: usable, {}{}\n",
                gpu.device,
                gpu.name,
                if gpu.is_software { " (software: only with --device wgpu)" } else { "" }
            );
        }
        text.extend(probe.as_ref().err().map(|missing| format!("{backend}: not usable: {missing}\n")));
    }
    print(text)
}

/// Which GPUs the network jobs of one run may use. The hardware is probed only if that matters.
pub struct Placement {
    chosen: DeviceChoice,
    hardware: LazyCell<Hardware>,
    explained: Cell<bool>,
}

impl Placement {
    /// Refuses, before any job starts, a device that is asked for and is not there.
    pub fn new(chosen: DeviceChoice, experiment: &Experiment, jobs: &[usize]) -> Result<Self, Invalid> {
        let placement = Self { chosen, hardware: LazyCell::new(Hardware::probe), explained: Cell::new(false) };
        let networks = jobs.iter().filter(|&&job| experiment.capabilities(job).gpu == GpuUse::Preferred);
        let stated = networks.map(|&job| (chosen.or(experiment.jobs[job].resources.device), Some(job)));
        for (wanted, job) in [(chosen, None)]
            .into_iter()
            .chain(stated)
            .filter(|(wanted, _)| !matches!(wanted, DeviceChoice::Auto | DeviceChoice::Cpu))
        {
            placement.hardware.gpus(wanted).map_err(|missing| {
                let asker = job
                    .map_or("--device".to_owned(), |job| format!("`resources.device` of {}", experiment.job_name(job)));
                Invalid::new(
                    format!("{asker} asks for {wanted}, but {missing}"),
                    "`xyexp devices` lists what is usable; --device cpu always is",
                )
            })?;
        }
        Ok(placement)
    }

    /// The GPUs for a job whose `resources.device` is `stated`; none means the CPU.
    pub fn gpus(&self, stated: DeviceChoice) -> Vec<Device> {
        match self.chosen.or(stated) {
            DeviceChoice::Cpu => Vec::new(),
            wanted => {
                if wanted == DeviceChoice::Auto && !self.explained.replace(true) {
                    say(format_args!("--device auto: {}", self.hardware.explain_auto()));
                }
                self.hardware.gpus(wanted).unwrap_or_default()
            }
        }
    }
}
