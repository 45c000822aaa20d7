//! The event cache and timed GPU work. Vendors' handles cross as `void *`.

pub mod events;
pub mod results;
pub mod work;

use super::boundary::guarded_or;
use super::error::*;
use crate::gpu::timing::{Failure, Result, Vendor};
use crate::runtime::gpu_timing::{CUDA, HIP, LEVEL_ZERO, misused};

/// One of the `ACCMON_GPU_` values below. The vendor's library is loaded at its first use.
pub type accmon_gpu_api_t = u32;

pub const ACCMON_GPU_CUDA: accmon_gpu_api_t = 1;
pub const ACCMON_GPU_HIP: accmon_gpu_api_t = 2;
pub const ACCMON_GPU_LEVEL_ZERO: accmon_gpu_api_t = 3;

/// The event is not the cache's, or its context is gone. It was left alone.
pub const ACCMON_ERROR_FOREIGN_EVENT: accmon_status_t = 100;
/// The event has been released already.
pub const ACCMON_ERROR_EVENT_RELEASED: accmon_status_t = 101;
/// The event must be reset before it is used again.
pub const ACCMON_ERROR_EVENT_SIGNALLED: accmon_status_t = 102;
/// The context is being released, and waits for events that are still out.
pub const ACCMON_ERROR_EVENTS_OUT: accmon_status_t = 103;
pub const ACCMON_ERROR_CONTEXT_GONE: accmon_status_t = 104;
/// In a result: the work was not sampled, or was captured into a graph.
pub const ACCMON_ERROR_NOT_TIMED: accmon_status_t = 105;
/// In a result: the device's timer gave an impossible interval.
pub const ACCMON_ERROR_INVALID_INTERVAL: accmon_status_t = 106;

/// The status, and the vendor's own code.
fn codes(failure: Failure) -> (accmon_status_t, i32) {
    let status = match failure {
        Failure::Vendor { code, .. } => return (ACCMON_ERROR_VENDOR, code),
        Failure::BadArgument(_) => ACCMON_ERROR_BAD_ARGUMENT,
        Failure::Unavailable(_) => ACCMON_ERROR_UNAVAILABLE,
        Failure::OverLimit(_) => ACCMON_ERROR_OVER_LIMIT,
        Failure::NoMemory => ACCMON_ERROR_NO_MEMORY,
        Failure::Timeout => ACCMON_ERROR_TIMEOUT,
        Failure::ForeignEvent => ACCMON_ERROR_FOREIGN_EVENT,
        Failure::NotHeld => ACCMON_ERROR_EVENT_RELEASED,
        Failure::StillSignalled => ACCMON_ERROR_EVENT_SIGNALLED,
        Failure::EventsOut(_) | Failure::Releasing => ACCMON_ERROR_EVENTS_OUT,
        Failure::ContextGone => ACCMON_ERROR_CONTEXT_GONE,
        Failure::NotTimed => ACCMON_ERROR_NOT_TIMED,
        Failure::InvalidInterval => ACCMON_ERROR_INVALID_INTERVAL,
    };
    (status, 0)
}

/// Runs `call` behind the panic boundary, and tells the caller how it went.
///
/// # Safety
/// `error` is null, or valid for the size that it states.
unsafe fn answer(
    error: *mut accmon_error_t,
    call: &mut dyn FnMut() -> Result<()>,
) -> accmon_status_t {
    let answered = guarded_or(None, || {
        let Err(failure) = call() else {
            return Some(ACCMON_OK);
        };
        if let Failure::BadArgument(_) | Failure::NotHeld | Failure::StillSignalled = failure {
            misused(format_args!("a GPU call was refused: {failure}"));
        }
        let (status, vendor_code) = codes(failure);
        // SAFETY: the caller vouches for `error`.
        Some(unsafe { fail(error, status, vendor_code, failure) })
    });
    // SAFETY: the caller vouches for `error`.
    answered.unwrap_or_else(|| unsafe { fail(error, ACCMON_ERROR_INTERNAL, 0, "internal error") })
}

fn vendor(api: accmon_gpu_api_t) -> Result<&'static dyn Vendor> {
    Ok(match api {
        ACCMON_GPU_CUDA => CUDA.get()?,
        ACCMON_GPU_HIP => HIP.get()?,
        ACCMON_GPU_LEVEL_ZERO => LEVEL_ZERO.get()?,
        _ => return Err(Failure::BadArgument("unknown GPU API")),
    })
}
