//! Whether NVIDIA's driver, compiler and headers can run our kernels on each card.
//!
//! CubeCL panics on a thread of its own when a piece is missing, so each is looked for here first.

use std::fmt;
use std::path::{Path, PathBuf};

use cudarc::driver::sys::CUdevice_attribute;
use cudarc::driver::{DriverError, result as driver};
use cudarc::nvrtc::{CompileError, CompileOptions, compile_ptx_with_opts};

use super::{Gpu, Probe};
use crate::stage::Device;

/// It includes what every kernel does.
const TRIAL: &str = "#include <cuda_runtime.h>\nextern \"C\" __global__ void trial() {}";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Version {
    major: i32,
    minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

/// The newest CUDA that the driver knows, and the compiler's own.
struct Versions {
    driver: Version,
    nvrtc: Version,
}

#[expect(unsafe_code, reason = "cudarc has no safe call for these")]
fn versions() -> Versions {
    let (mut driver, mut nvrtc) = (0, Version { major: 0, minor: 0 });
    // SAFETY: both write only the integers that they are given.
    unsafe {
        cudarc::driver::sys::cuDriverGetVersion(&mut driver);
        cudarc::nvrtc::sys::nvrtcVersion(&mut nvrtc.major, &mut nvrtc.minor);
    }
    Versions { driver: Version { major: driver / 1000, minor: driver % 1000 / 10 }, nvrtc }
}

struct Chip {
    name: String,
    /// As CubeCL names it to NVRTC, such as `sm_90a`.
    architecture: String,
}

#[expect(unsafe_code, reason = "cudarc has no safe call for it without a context, which takes a second")]
fn card(index: usize) -> Result<Chip, DriverError> {
    let handle = driver::device::get(index as i32)?;
    // SAFETY: the handle is one that the driver has just given.
    let attribute = |attribute| unsafe { driver::device::get_attribute(handle, attribute) };
    let number = 10 * attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let architecture = format!("sm_{number}{}", if number >= 90 { "a" } else { "" });
    Ok(Chip { name: driver::device::get_name(handle)?, architecture })
}

/// The folder of the toolkit's headers. CubeCL knows `CUDA_PATH` and the usual places, but modules often set only
/// `CUDA_HOME`.
pub fn toolkit() -> Option<PathBuf> {
    let named = ["CUDA_PATH", "CUDA_HOME"].into_iter().find_map(std::env::var_os);
    named.map(PathBuf::from).or_else(burn::cubecl::cuda::install::cuda_path)
}

/// Compiles a kernel as CubeCL would. That is the only sure test of the headers, and of the card's age.
fn try_compiler(card: &Chip, toolkit: &Path, nvrtc: Version) -> Result<(), String> {
    let Chip { name, architecture } = card;
    let include_paths = ["include", "include/cccl"].map(|folder| toolkit.join(folder).display().to_string()).into();
    let options = vec![format!("--gpu-architecture={architecture}")];
    let said = match compile_ptx_with_opts(TRIAL, CompileOptions { include_paths, options, ..Default::default() }) {
        Ok(_) => return Ok(()),
        Err(CompileError::CompileError { log, .. }) => {
            log.to_string_lossy().lines().next().unwrap_or_default().to_owned()
        }
        Err(other) => other.to_string(),
    };
    Err(if said.contains("--gpu-architecture") {
        format!("NVRTC {nvrtc} cannot compile for the {name} ({architecture}); use a CUDA toolkit that knows that card")
    } else {
        format!(
            "NVRTC {nvrtc} cannot compile with the headers in {} ({said}); set CUDA_PATH to a whole toolkit of that version",
            toolkit.display()
        )
    })
}

fn count_cards() -> Result<usize, String> {
    match driver::init().and_then(|()| driver::device::get_count()) {
        Ok(0) => Err("the NVIDIA driver shows no card; check CUDA_VISIBLE_DEVICES".to_owned()),
        Ok(count) => Ok(count as usize),
        Err(error) => {
            Err(format!("the NVIDIA driver shows no card ({error:?}); check nvidia-smi and CUDA_VISIBLE_DEVICES"))
        }
    }
}

#[expect(unsafe_code, reason = "cudarc can look for a library only by loading it")]
pub fn probe() -> Probe {
    // SAFETY: loading runs the library's initialisers. It is NVIDIA's, which Burn loads the same way.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err("this machine has no NVIDIA driver (libcuda.so was not found)".to_owned());
    }
    let count = count_cards()?;
    // SAFETY: as above.
    if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        let advice = "install the CUDA toolkit, or add its lib folder to LD_LIBRARY_PATH";
        return Err(format!("NVRTC (libnvrtc.so) was not found; {advice}"));
    }
    let Versions { driver, nvrtc } = versions();
    if nvrtc > driver {
        let advice = format!("use a CUDA toolkit of {driver} or older");
        return Err(format!("NVRTC {nvrtc} is newer than the driver, which cannot load its code; {advice}"));
    }
    let toolkit = toolkit()
        .ok_or("the CUDA headers were not found; set CUDA_PATH to the folder that holds include/cuda_runtime.h")?;

    let (mut usable, mut refusal, mut proven) = (Vec::new(), String::new(), Vec::new());
    for index in 0..count {
        let card =
            card(index).map_err(|error| format!("the NVIDIA driver cannot describe card {index} ({error:?})"))?;
        let verdict = if proven.contains(&card.architecture) { Ok(()) } else { try_compiler(&card, &toolkit, nvrtc) };
        match verdict {
            Ok(()) => {
                usable.push(Gpu { device: Device::Cuda(index), name: card.name, is_software: false });
                proven.push(card.architecture);
            }
            Err(cause) => refusal = cause,
        }
    }
    if usable.is_empty() { Err(refusal) } else { Ok(usable) }
}

/// All besides our own source that a compiled kernel depends on. CubeCL's own key has none of it.
pub fn compiler_and_card(index: usize) -> Result<String, DriverError> {
    driver::init()?;
    let (Chip { architecture, .. }, Versions { driver, nvrtc }) = (card(index)?, versions());
    Ok(format!("{architecture}-driver{driver}-nvrtc{nvrtc}"))
}
