//! The cores, memory and GPUs that running jobs hold.

use crate::experiment::{Experiment, JobId, Resources};
use crate::stage::Device;

/// What the engine needs to know of this machine's GPUs.
pub trait Gpus {
    /// The GPUs of which a job may take any one; none means the CPU.
    fn for_job(&self, experiment: &Experiment, job: JobId) -> Vec<Device>;

    /// Advice for a built-in job that has failed on `device`, if that was the device's doing.
    fn advice(&self, device: Device, cause: &str) -> Option<String>;
}

/// What one running job holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub cpus: usize,
    pub device: Device,
    memory: u64,
}

/// What a ready job would like.
pub struct Wish<'a> {
    pub resources: Resources,
    /// The GPUs that it may use; none means the CPU.
    pub gpus: &'a [Device],
    /// Its part of the work of all ready jobs.
    pub share: f64,
    /// Whether it runs another program, whose threads are its own affair.
    pub is_external: bool,
}

pub struct Slots {
    cores: usize,
    memory: u64,
    held: Vec<Slot>,
}

impl Slots {
    pub fn new(cores: usize, memory: u64) -> Self {
        Self { cores, memory, held: Vec::new() }
    }

    pub fn free_cores(&self) -> usize {
        self.cores - self.held.iter().map(|slot| slot.cpus).sum::<usize>()
    }

    pub fn free_gpu(&self, gpus: &[Device]) -> Option<Device> {
        gpus.iter().copied().find(|&gpu| self.held.iter().all(|slot| slot.device != gpu))
    }

    /// A slot for the job if one is free now. A job that asks for more than the machine has runs alone.
    pub fn take(&mut self, wish: &Wish) -> Option<Slot> {
        let device = match wish.gpus {
            [] => Device::Cpu,
            gpus => self.free_gpu(gpus)?,
        };
        let free = self.free_cores();
        let usual = match device {
            _ if wish.is_external => 1,
            Device::Cpu => ((free as f64 * wish.share).round() as usize).min(free),
            Device::Cuda(_) | Device::Wgpu(_) => 1 + Device::GPU_THREADS,
        };
        let cpus = wish.resources.cpus.unwrap_or(usual).clamp(1, self.cores);
        let memory = wish.resources.memory.unwrap_or(0).min(self.memory);
        let fits = cpus <= free && memory <= self.memory - self.held.iter().map(|slot| slot.memory).sum::<u64>();
        let slot = fits.then_some(Slot { cpus, device, memory })?;
        self.held.push(slot);
        Some(slot)
    }

    pub fn release(&mut self, slot: Slot) {
        if let Some(place) = self.held.iter().position(|held| *held == slot) {
            self.held.swap_remove(place);
        }
    }
}

#[cfg(target_os = "linux")]
pub fn physical_memory() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}

#[cfg(not(target_os = "linux"))]
pub fn physical_memory() -> u64 {
    u64::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    const CARDS: [Device; 3] = [Device::Cuda(0), Device::Cuda(1), Device::Cuda(2)];

    fn wish(gpus: &[Device], share: f64) -> Wish<'_> {
        Wish { resources: Resources::default(), gpus, share, is_external: false }
    }

    #[test]
    fn jobs_spread_over_the_cards_while_cpu_jobs_run_beside_them() {
        let mut slots = Slots::new(14, u64::MAX);
        let taken: Vec<_> = std::iter::from_fn(|| slots.take(&wish(&CARDS, 1.0))).collect();
        assert_eq!(taken.iter().map(|slot| (slot.device, slot.cpus)).collect::<Vec<_>>(), CARDS.map(|card| (card, 3)));
        assert_eq!(slots.take(&wish(&[], 0.8)).map(|slot| (slot.device, slot.cpus)), Some((Device::Cpu, 4)));
        slots.release(taken[1]);
        assert_eq!(slots.take(&wish(&CARDS[..1], 1.0)), None);
        assert_eq!(slots.take(&wish(&CARDS, 1.0)).map(|slot| slot.device), Some(Device::Cuda(1)));
    }

    #[test]
    fn a_free_card_still_needs_its_cores() {
        for (cores, is_external, jobs) in [(2, true, 2), (2, false, 1), (8, false, 2)] {
            let (mut slots, wish) = (Slots::new(cores, u64::MAX), Wish { is_external, ..wish(&CARDS, 0.1) });
            assert_eq!(std::iter::from_fn(|| slots.take(&wish)).count(), jobs);
        }
    }

    #[test]
    fn stated_cores_and_memory_are_waited_for() {
        let mut slots = Slots::new(4, 100);
        let asking = |cpus, memory| Wish {
            resources: Resources { cpus, memory, ..Resources::default() },
            gpus: &[],
            share: 0.0,
            is_external: false,
        };
        let first = slots.take(&asking(None, Some(60))).unwrap();
        assert_eq!(slots.take(&asking(None, Some(60))), None);
        assert_eq!(slots.take(&asking(Some(64), None)), None);
        slots.release(first);
        assert_eq!(slots.take(&asking(Some(64), Some(1000))).map(|slot| slot.cpus), Some(4));
    }
}
