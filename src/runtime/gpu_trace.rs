//! The process-wide state of CUDA tracing.

pub(super) fn start_if_asked() {}

pub(super) fn stop() {}

pub(super) fn forked() {}

/// CUDA has loaded a copy of the library as its injection; this runs in the copy that is in charge.
pub(super) extern "C" fn injected() {}

/// Whether CUPTI will report a CUDA kernel that is launched now. One atomic load.
#[allow(dead_code)]
pub fn reports_kernels() -> bool {
    false
}

/// Whether CUPTI fills the pools `cudaN/driver`. One atomic load.
#[allow(dead_code)]
pub fn reports_driver_memory() -> bool {
    false
}
