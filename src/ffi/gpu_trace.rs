//! Tracing all CUDA work and device memory through CUPTI.

use std::ffi::c_int;
use std::time::Duration;

use super::boundary::{guarded, guarded_or};
use super::error::{
    ACCMON_ERROR_INTERNAL, ACCMON_ERROR_TIMEOUT, ACCMON_OK, accmon_error_t, accmon_status_t,
};
use super::gpu_failure::answer;
use super::labels::{accmon_label_t, accmon_site_t};
use crate::gpu::nvidia::trace::{self, TraceMode};
use crate::gpu::{Failure, Problem, vendors};
use crate::model::{SiteId, TextId};
use crate::runtime::{self, services::gpus};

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
    let start = || {
        let mode = match mode {
            ACCMON_CUDA_TRACE_KERNELS => TraceMode::Kernels,
            ACCMON_CUDA_TRACE_WHOLE_GRAPHS => TraceMode::WholeGraphs,
            _ => {
                return Err(Failure::new(
                    Problem::BadArgument,
                    format!("{mode} is not a mode of CUDA tracing"),
                ));
            }
        };
        trace::start(gpus::sink(), mode)
    };
    // SAFETY: the ABI's contract.
    unsafe { answer(error, start) }
}

/// Ends one start, after waiting up to a second for the work launched so far. After the last,
/// kernels and copies are no longer traced, but memory still is. An extra stop does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_cuda_trace_stop() {
    guarded(trace::end);
}

/// Waits until the work launched so far has finished and is in every view, as a snapshot needs.
/// Gives `ACCMON_ERROR_TIMEOUT` if some is still running after `timeout_ms`; it is reported later.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_cuda_trace_flush(timeout_ms: u32) -> accmon_status_t {
    guarded_or(ACCMON_ERROR_INTERNAL, || {
        if trace::flush(Duration::from_millis(timeout_ms.into())) {
            ACCMON_OK
        } else {
            ACCMON_ERROR_TIMEOUT
        }
    })
}

/// From now on, the kernels, copies and driver allocations that this OS thread makes are reported
/// under `label` and `site`; 0 for both ends that. Work with a site alone is labelled "file:line".
/// Returns the previous label in the low half and the previous site in the high half.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_thread_label(label: accmon_label_t, site: accmon_site_t) -> u64 {
    let (label, site) = vendors::set_thread_label(TextId(label), SiteId(site));
    u64::from(site.0) << 32 | u64::from(label.0)
}

/// For a program whose driver allocations fail in its ordinary course, as when it then evicts and
/// retries. Such a failure is no longer reported; call `accmon_out_of_memory` for a real one.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_gpu_expect_failures() {
    trace::expect_failures();
}

/// The CUDA driver calls this as it starts, in the library that `CUDA_INJECTION64_PATH` names.
/// It always succeeds, so that the program runs on even if it cannot be traced.
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    guarded(runtime::forward_injection);
    1
}
