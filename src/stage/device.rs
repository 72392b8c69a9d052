//! The names of the hardware that a job can run on.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::capabilities::{Capabilities, GpuUse};

/// Where a job runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Device {
    /// The job's CPU cores.
    Cpu,
    /// An NVIDIA card, numbered among those that `CUDA_VISIBLE_DEVICES` leaves.
    Cuda(usize),
    /// A Vulkan or Metal adapter.
    Wgpu(usize),
}

impl Device {
    /// The threads that CubeCL keeps busy beside a network's own: one hands the card its work, and one waits for it.
    pub(crate) const GPU_THREADS: usize = 2;
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => write!(formatter, "cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::Wgpu(index) => write!(formatter, "wgpu:{index}"),
        }
    }
}

/// What `--device` or `resources.device` asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DeviceChoice {
    /// Every usable GPU, or else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// One NVIDIA card, or all of them.
    Cuda(Option<usize>),
    /// One wgpu adapter, or all of the best kind.
    Wgpu(Option<usize>),
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, index) = text.split_once(':').map_or((text, None), |(name, index)| (name, Some(index)));
        match (name, index.map(str::parse).transpose()) {
            ("auto", Ok(None)) => Ok(Self::Auto),
            ("cpu", Ok(None)) => Ok(Self::Cpu),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("wgpu", Ok(index)) => Ok(Self::Wgpu(index)),
            _ => Err(format!("`{text}` is not one of auto, cpu, cuda, cuda:N, wgpu and wgpu:N")),
        }
    }
}

impl DeviceChoice {
    /// What a job asks for, when this is the command line's choice and `stated` is its stage's.
    ///
    /// The command line wins, but a stage can keep itself on the CPU. Another program cannot use wgpu, so for its job
    /// that choice is passed over.
    pub fn for_job(self, stated: Self, capabilities: Capabilities) -> Self {
        let can_use = |choice: &Self| !(capabilities.external && matches!(choice, Self::Wgpu(_)));
        match (capabilities.gpu, stated) {
            (GpuUse::Never, _) | (GpuUse::OnRequest, Self::Auto) | (_, Self::Cpu) => Self::Cpu,
            (GpuUse::Preferred, Self::Auto) if self == Self::Auto => Self::Auto,
            _ => [self, stated].into_iter().filter(can_use).find(|&choice| choice != Self::Auto).unwrap_or(Self::Cpu),
        }
    }

    /// Whether a GPU must be there.
    pub fn demands_gpu(self) -> bool {
        matches!(self, Self::Cuda(_) | Self::Wgpu(_))
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Auto => write!(formatter, "auto"),
            Self::Cpu => Device::Cpu.fmt(formatter),
            Self::Cuda(None) => write!(formatter, "cuda"),
            Self::Cuda(Some(index)) => Device::Cuda(index).fmt(formatter),
            Self::Wgpu(None) => write!(formatter, "wgpu"),
            Self::Wgpu(Some(index)) => Device::Wgpu(index).fmt(formatter),
        }
    }
}
