//! NVIDIA: CUDA events, CUPTI's tracing and PM sampling, and NVML.

pub(super) mod devices;
mod driver;
pub(super) mod nvml;
pub(super) mod pm_sampling;
pub(crate) mod timing;
pub mod trace;
