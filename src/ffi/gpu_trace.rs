//! Tracing all CUDA work and device memory through CUPTI.

use std::ffi::c_int;
use std::time::Duration;

use super::boundary::{guarded, guarded_or};
use super::error::{
    ACCMON_ERROR_BAD_ARGUMENT, ACCMON_ERROR_INTERNAL, ACCMON_ERROR_TIMEOUT,
    ACCMON_ERROR_UNAVAILABLE, ACCMON_ERROR_VENDOR, ACCMON_OK, accmon_error_t, accmon_status_t,
    fail,
};
use crate::gpu::trace::{Failure, Mode};
use crate::runtime::{self, services::gpu_trace};

/// Another profiler holds CUPTI.
pub const ACCMON_ERROR_TRACE_BUSY: accmon_status_t = 300;
/// The CUPTI that was found is not that of CUDA 12 or 13.
pub const ACCMON_ERROR_TRACE_VERSION: accmon_status_t = 301;
/// Tracing has started in the other mode, or it is too late for whole-graph mode.
pub const ACCMON_ERROR_TRACE_MODE: accmon_status_t = 302;

/// One of the `ACCMON_CUDA_TRACE_` values.
pub type accmon_cuda_trace_mode_t = i32;

/// Every kernel and copy, those inside graphs too.
pub const ACCMON_CUDA_TRACE_KERNELS: accmon_cuda_trace_mode_t = 0;
/// One record for each launch of a graph, which is far cheaper. It must start before CUDA does.
pub const ACCMON_CUDA_TRACE_WHOLE_GRAPHS: accmon_cuda_trace_mode_t = 1;

/// Starts tracing the whole process's CUDA kernels, copies and device memory. Starts nest, and the
/// first that succeeds fixes the mode. It may block while CUPTI loads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_cuda_trace_start(
    mode: accmon_cuda_trace_mode_t,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    guarded_or(ACCMON_ERROR_INTERNAL, || {
        let mode = match mode {
            ACCMON_CUDA_TRACE_KERNELS => Mode::Kernels,
            ACCMON_CUDA_TRACE_WHOLE_GRAPHS => Mode::WholeGraphs,
            _ => {
                let cause = format_args!("{mode} is not a mode of CUDA tracing");
                // SAFETY: the caller vouches for `error`.
                return unsafe { fail(error, ACCMON_ERROR_BAD_ARGUMENT, 0, cause) };
            }
        };
        let Err(failure) = gpu_trace::start(mode) else {
            return ACCMON_OK;
        };
        let (status, vendor_code) = match failure {
            Failure::Unavailable(_) => (ACCMON_ERROR_UNAVAILABLE, 0),
            Failure::UnknownVersion(_) => (ACCMON_ERROR_TRACE_VERSION, 0),
            Failure::AnotherProfiler => (ACCMON_ERROR_TRACE_BUSY, 0),
            Failure::TooLate | Failure::OtherMode => (ACCMON_ERROR_TRACE_MODE, 0),
            Failure::Vendor { code, .. } => (ACCMON_ERROR_VENDOR, code),
        };
        // SAFETY: the caller vouches for `error`.
        unsafe { fail(error, status, vendor_code, failure) }
    })
}

/// Ends one start, after waiting up to a second for the work launched so far. After the last,
/// kernels and copies are no longer traced, but memory still is. An extra stop does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_cuda_trace_stop() {
    guarded(gpu_trace::end);
}

/// Waits until the work launched so far has finished and is in every view, as a snapshot needs.
/// Gives `ACCMON_ERROR_TIMEOUT` if some is still running after `timeout_ms`; it is reported later.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_cuda_trace_flush(timeout_ms: u32) -> accmon_status_t {
    guarded_or(ACCMON_ERROR_INTERNAL, || {
        if gpu_trace::flush(Duration::from_millis(timeout_ms.into())) {
            ACCMON_OK
        } else {
            ACCMON_ERROR_TIMEOUT
        }
    })
}

/// The CUDA driver calls this as it starts, in the library that `CUDA_INJECTION64_PATH` names.
/// It always succeeds, so that the program runs on even if it cannot be traced.
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    guarded(runtime::forward_injection);
    1
}
