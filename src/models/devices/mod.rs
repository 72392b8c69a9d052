//! Which GPUs this machine and this build can use, and what is missing for the others.

#[cfg(feature = "cuda")]
mod cuda;

use std::path::Path;

use crate::stage::{Device, DeviceChoice};

/// A card must beat the many cores that stand beside it, although it runs one job at a time and may need 20 s to
/// start. So a job must be worth this many core-seconds,
const LEAST_WORK: f64 = 240.0;
/// and each step of a training this many, since its launches take about a millisecond however little they compute.
const LEAST_WORK_IN_STEP: f64 = 0.016;

/// Whether `auto` should give a card to so many core-seconds of work, in steps that wait for each other.
pub fn gains_from_gpu(work: f64, steps: usize) -> bool {
    work >= LEAST_WORK && work / steps as f64 >= LEAST_WORK_IN_STEP
}

#[derive(Clone)]
pub struct Gpu {
    pub device: Device,
    pub name: String,
    /// A CPU that poses as a GPU. It is used only when asked for.
    pub is_software: bool,
}

/// The GPUs of one backend, or the piece that is missing.
pub type Probe = Result<Vec<Gpu>, String>;

pub struct Hardware {
    pub cuda: Probe,
    pub wgpu: Probe,
}

impl Hardware {
    pub fn probe() -> Self {
        Self { cuda: probe_cuda(), wgpu: probe_wgpu() }
    }

    /// The GPUs that `choice` stands for; none means the CPU.
    pub fn gpus(&self, choice: DeviceChoice) -> Result<Vec<Device>, String> {
        let real = |probe: &Probe| -> Vec<_> {
            probe.iter().flatten().filter(|gpu| !gpu.is_software).map(|gpu| gpu.device).collect()
        };
        let (probe, wanted) = match choice {
            DeviceChoice::Cpu => return Ok(Vec::new()),
            DeviceChoice::Auto => {
                return Ok([&self.cuda, &self.wgpu]
                    .into_iter()
                    .map(real)
                    .find(|gpus| !gpus.is_empty())
                    .unwrap_or_default());
            }
            DeviceChoice::Cuda(index) => (&self.cuda, index.map(Device::Cuda)),
            DeviceChoice::Wgpu(index) => (&self.wgpu, index.map(Device::Wgpu)),
        };
        let all: Vec<Device> = probe.clone()?.iter().map(|gpu| gpu.device).collect();
        match wanted {
            Some(device) if all.contains(&device) => Ok(vec![device]),
            Some(device) => Err(format!("there is no {device}, only {}", itertools::join(all, ", "))),
            None => Ok(Some(real(probe)).filter(|gpus| !gpus.is_empty()).unwrap_or(all)),
        }
    }

    /// Advice for a network that failed on `device`, if it ran out of memory. Drivers say so only in words.
    pub fn memory_advice(device: Device, cause: &str) -> Option<String> {
        let words = cause.to_lowercase().replace([' ', '_'], "");
        let is_exhausted = ["outofmemory", "buffertoobig", "can'tallocate"].iter().any(|sign| words.contains(sign));
        (is_exhausted && device != Device::Cpu).then(|| {
            format!(
                "{device} ran out of memory: lower `batch`, the widths or the size of the data set, or use --device cpu"
            )
        })
    }

    /// What `auto` chooses, and why.
    pub fn explain_auto(&self) -> String {
        match (self.gpus(DeviceChoice::Auto).unwrap_or_default().as_slice(), &self.cuda) {
            ([], Err(missing)) => format!("networks run on the cpu: {missing}"),
            ([], Ok(_)) => "networks run on the cpu".to_owned(),
            (gpus, _) => format!(
                "networks run on {}, but on the cpu if they are too small to gain from a GPU",
                itertools::join(gpus, ", ")
            ),
        }
    }
}

#[cfg(any(test, not(all(feature = "cuda", feature = "wgpu"))))]
fn rebuild_with(feature: &str) -> String {
    format!("run `cargo install --locked --path . --features {feature}` in its source folder")
}

#[cfg(any(test, not(feature = "cuda")))]
fn without_cuda_feature(has_driver: bool) -> String {
    if has_driver {
        format!("this machine has an NVIDIA driver, but xyexp was built without `cuda`; {}", rebuild_with("cuda"))
    } else {
        "this machine has no NVIDIA driver, and xyexp was built without the `cuda` feature".to_owned()
    }
}

#[cfg(not(feature = "cuda"))]
fn probe_cuda() -> Probe {
    let signs = ["/proc/driver/nvidia/version", "/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so"];
    Err(without_cuda_feature(signs.iter().any(|sign| std::path::Path::new(sign).exists())))
}

#[cfg(feature = "cuda")]
use cuda::probe as probe_cuda;

/// Readies a worker for its job on `device`, before it has other threads. Kernels are kept below `kernels`.
#[cfg(feature = "cuda")]
#[expect(unsafe_code, reason = "CubeCL takes the toolkit's place from the environment alone")]
pub fn prepare_worker(device: Device, kernels: &Path, program: &Path) -> anyhow::Result<()> {
    use burn::cubecl::config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig};

    let Device::Cuda(index) = device else { return Ok(()) };
    if let Some(toolkit) = cuda::toolkit() {
        // SAFETY: no other thread has been started, not even the driver's.
        unsafe { std::env::set_var("CUDA_PATH", toolkit) };
    }
    // The program stands for the kernels' source.
    let program = blake3::Hasher::new().update_reader(std::fs::File::open(program)?)?.finalize().to_hex();
    let folder = kernels.join(format!("{}-{}", cuda::compiler_and_card(index)?, &program[..16]));
    let mut config = CubeClRuntimeConfig::default().override_from_env();
    config.compilation.cache = Some(CacheConfig::File(folder));
    CubeClRuntimeConfig::set(config);
    Ok(())
}

/// Only CUDA's kernels are compiled by us, and kept.
#[cfg(not(feature = "cuda"))]
pub fn prepare_worker(_: Device, _: &Path, _: &Path) -> anyhow::Result<()> {
    Ok(())
}

#[cfg(not(feature = "wgpu"))]
fn probe_wgpu() -> Probe {
    Err(format!("xyexp was built without the `wgpu` feature; {}", rebuild_with("wgpu")))
}

#[cfg(feature = "wgpu")]
fn probe_wgpu() -> Probe {
    let gpu = |(index, (handle, name))| Gpu {
        device: Device::Wgpu(index),
        name,
        is_software: handle == burn::backend::wgpu::WgpuDevice::Cpu,
    };
    let gpus: Vec<Gpu> = wgpu_adapters().into_iter().enumerate().map(gpu).collect();
    if gpus.is_empty() {
        Err("no Vulkan or Metal adapter was found; install the card's Vulkan driver".to_owned())
    } else {
        Ok(gpus)
    }
}

/// Burn's handle for each adapter of the best type that the machine has, with its name.
#[cfg(feature = "wgpu")]
fn wgpu_adapters() -> Vec<(burn::backend::wgpu::WgpuDevice, String)> {
    use burn::backend::wgpu::WgpuDevice;
    use burn::backend::wgpu::graphics::{AutoGraphicsApi, GraphicsApi};
    use wgpu::DeviceType;

    let backends = AutoGraphicsApi::backend().into();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = burn::cubecl::future::block_on(instance.enumerate_adapters(backends));
    let of_type = |wanted: DeviceType, handle: fn(usize) -> WgpuDevice| -> Vec<_> {
        let infos = adapters.iter().map(wgpu::Adapter::get_info).filter(|info| info.device_type == wanted);
        infos.enumerate().map(|(index, info)| (handle(index), info.name)).collect()
    };
    let best_first = [
        of_type(DeviceType::DiscreteGpu, WgpuDevice::DiscreteGpu),
        of_type(DeviceType::IntegratedGpu, WgpuDevice::IntegratedGpu),
        of_type(DeviceType::VirtualGpu, WgpuDevice::VirtualGpu),
        of_type(DeviceType::Cpu, |_| WgpuDevice::Cpu),
    ];
    best_first.into_iter().find(|adapters| !adapters.is_empty()).unwrap_or_default()
}

#[cfg(feature = "wgpu")]
pub(super) fn wgpu_device(index: usize) -> anyhow::Result<burn::backend::wgpu::WgpuDevice> {
    wgpu_adapters()
        .into_iter()
        .nth(index)
        .map(|(handle, _)| handle)
        .ok_or_else(|| anyhow::anyhow!("there is no wgpu:{index}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cards(devices: &[Device], is_software: bool) -> Probe {
        Ok(devices.iter().map(|&device| Gpu { device, name: String::new(), is_software }).collect())
    }

    #[test]
    fn choices_on_a_machine_with_two_cards() {
        let both = [Device::Cuda(0), Device::Cuda(1)];
        let hardware = Hardware { cuda: cards(&both, false), wgpu: cards(&[Device::Wgpu(0)], false) };
        assert_eq!(hardware.gpus(DeviceChoice::Auto).unwrap(), both);
        assert_eq!(hardware.gpus(DeviceChoice::Cuda(Some(1))).unwrap(), [Device::Cuda(1)]);
        assert_eq!(hardware.gpus(DeviceChoice::Cuda(Some(2))).unwrap_err(), "there is no cuda:2, only cuda:0, cuda:1");
        assert_eq!(hardware.gpus(DeviceChoice::Cpu).unwrap(), []);
    }

    #[test]
    fn a_gpu_that_runs_out_of_memory_gets_advice() {
        for cause in [
            "DriverError(CUDA_ERROR_OUT_OF_MEMORY)",
            "can't allocate buffer of size: 8589934592",
            "wgpu error: Out of Memory",
        ] {
            let advice = Hardware::memory_advice(Device::Cuda(1), cause).unwrap();
            assert!(advice.starts_with("cuda:1 ran out of memory: lower `batch`"));
        }
        assert_eq!(Hardware::memory_advice(Device::Cuda(0), "the loss is NaN"), None);
    }

    #[test]
    fn auto_passes_over_software_and_names_the_missing_feature() {
        let hardware = Hardware { cuda: Err(without_cuda_feature(true)), wgpu: cards(&[Device::Wgpu(0)], true) };
        assert_eq!(hardware.gpus(DeviceChoice::Auto).unwrap(), []);
        assert_eq!(hardware.gpus(DeviceChoice::Wgpu(None)).unwrap(), [Device::Wgpu(0)]);
        let said = hardware.explain_auto();
        assert!(
            said.contains("has an NVIDIA driver, but xyexp was built without `cuda`")
                && said.contains("--features cuda")
        );
    }
}
