//! Which GPUs the jobs of one run may use.

use std::cell::LazyCell;
use std::sync::Once;

use super::cards::PluginCards;
use super::say;
use crate::engine::Gpus;
use crate::experiment::{Experiment, JobId};
use crate::models::Hardware;
use crate::source::Invalid;
use crate::stage::{Device, DeviceChoice};

/// Built-in networks reach a GPU through this build's backends, and plugins by their own means. Both number NVIDIA's
/// cards as CUDA does, so the scheduler never gives one card to two jobs. Nothing is probed unless it matters.
pub struct Placement {
    chosen: DeviceChoice,
    for_networks: LazyCell<Hardware>,
    for_plugins: LazyCell<PluginCards>,
    explain_networks: Once,
    explain_plugins: Once,
}

impl Placement {
    /// Refuses, before any job starts, a device that is asked for and is not there.
    pub fn new(chosen: DeviceChoice, experiment: &Experiment, jobs: &[JobId]) -> Result<Self, Invalid> {
        let placement = Self {
            chosen,
            for_networks: LazyCell::new(Hardware::probe),
            for_plugins: LazyCell::new(PluginCards::probe),
            explain_networks: Once::new(),
            explain_plugins: Once::new(),
        };
        let mut is_choice_checked = false;
        for &job in jobs {
            let wanted = experiment.device_wanted(job, chosen);
            if !wanted.demands_gpu() {
                continue;
            }
            is_choice_checked |= wanted == chosen;
            if let Err(missing) = placement.find(wanted, experiment.capabilities(job).external) {
                let asker = if wanted == experiment.jobs[job].resources.device {
                    format!("`resources.device` of {}", experiment.job_name(job))
                } else {
                    "--device".to_owned()
                };
                return Err(refusal(&asker, wanted, &missing));
            }
        }
        // Even if no job would use it, `--device` must name something that a network or a plugin could.
        if chosen.demands_gpu() && !is_choice_checked && placement.find(chosen, true).is_err() {
            placement.find(chosen, false).map_err(|missing| refusal("--device", chosen, &missing))?;
        }
        Ok(placement)
    }

    /// The GPUs that `wanted` stands for, or what is missing.
    fn find(&self, wanted: DeviceChoice, is_plugin: bool) -> Result<Vec<Device>, String> {
        match wanted {
            DeviceChoice::Cpu => Ok(Vec::new()),
            _ if !is_plugin => self.for_networks.gpus(wanted),
            DeviceChoice::Auto => Ok(self.for_plugins.for_auto()),
            DeviceChoice::Cuda(index) => self.for_plugins.requested(index),
            DeviceChoice::Wgpu(_) => Err("plugins cannot use wgpu".to_owned()),
        }
    }

    /// Says what `auto` has chosen, the first time that it matters.
    fn explain_auto(&self, is_plugin: bool) {
        if is_plugin {
            self.explain_plugins.call_once(|| match self.for_plugins.seen() {
                Ok(cards) => {
                    let devices = itertools::join(cards.iter().map(|card| card.device), ", ");
                    say(format_args!("--device auto: plugins run on {devices}"));
                }
                Err(missing) => say(format_args!("--device auto: plugins run on the cpu: {missing}")),
            });
        } else {
            self.explain_networks
                .call_once(|| say(format_args!("--device auto: {}", self.for_networks.explain_auto())));
        }
    }
}

fn refusal(asker: &str, wanted: DeviceChoice, missing: &str) -> Invalid {
    let advice = "`xyexp devices` lists what is usable; --device cpu always is";
    Invalid::new(format!("{asker} asks for {wanted}, but {missing}"), advice)
}

impl Gpus for Placement {
    fn for_job(&self, experiment: &Experiment, job: JobId) -> Vec<Device> {
        let (wanted, is_plugin) = (experiment.device_wanted(job, self.chosen), experiment.capabilities(job).external);
        if wanted == DeviceChoice::Auto {
            self.explain_auto(is_plugin);
            // Decided from the job's shape alone, so that its bytes never depend on what else is running.
            if !is_plugin && experiment.jobs[job].outlook.too_small_for_gpu {
                return Vec::new();
            }
        }
        self.find(wanted, is_plugin).unwrap_or_default()
    }

    fn advice(&self, device: Device, cause: &str) -> Option<String> {
        Hardware::memory_advice(device, cause)
    }
}
