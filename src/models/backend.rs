//! The Burn backend behind each device. No other module names one.

use super::autoregressive::DensityBackend;
use super::operations::Operations;

/// A device that can run every model.
pub trait ModelBackend: Operations + DensityBackend {}

impl<B: Operations + DensityBackend> ModelBackend for B {}

/// Evaluates a `Result` with a type name bound to the device's backend, and a variable to its handle.
macro_rules! on_device {
    ($chosen:expr, |$backend:ident, $device:ident| $body:expr) => {
        match $chosen {
            $crate::stage::Device::Cpu => {
                type $backend = burn::backend::Flex;
                let $device = burn::backend::flex::FlexDevice;
                $body
            }
            #[cfg(feature = "cuda")]
            $crate::stage::Device::Cuda(index) => {
                type $backend = burn::backend::Cuda;
                let $device = burn::backend::cuda::CudaDevice { index };
                $body
            }
            #[cfg(feature = "wgpu")]
            $crate::stage::Device::Wgpu(index) => {
                type $backend = burn::backend::Wgpu;
                let $device = $crate::models::devices::wgpu_device(index)?;
                $body
            }
            #[allow(unreachable_patterns, reason = "a build with every backend has no other device")]
            other => anyhow::bail!("this xyexp was built without support for {other}"),
        }
    };
}
pub(super) use on_device;
