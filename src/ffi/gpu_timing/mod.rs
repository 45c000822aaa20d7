//! The event cache and timed GPU work. Vendors' handles cross as `void *`.

pub mod events;
pub mod results;
pub mod work;

use super::boundary::{guarded_or, read_sized};
use super::error::*;
use crate::gpu::timing::{Failure, Result, Vendor};
use crate::runtime::services::gpu_timing::{CUDA, HIP, LEVEL_ZERO, misused};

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
#[inline(always)]
unsafe fn answer(error: *mut accmon_error_t, call: impl FnOnce() -> Result<()>) -> accmon_status_t {
    match guarded_or(Err(None), || call().map_err(Some)) {
        Ok(()) => ACCMON_OK,
        // SAFETY: the caller vouches for `error`.
        Err(failure) => unsafe { refuse(error, failure) },
    }
}

/// # Safety
/// As for `answer`. No failure means a panic.
#[cold]
unsafe fn refuse(error: *mut accmon_error_t, failure: Option<Failure>) -> accmon_status_t {
    // SAFETY: the caller vouches for `error`.
    guarded_or(ACCMON_ERROR_INTERNAL, || unsafe {
        let Some(failure) = failure else {
            return fail(error, ACCMON_ERROR_INTERNAL, 0, "internal error");
        };
        if let Failure::BadArgument(_) | Failure::NotHeld | Failure::StillSignalled = failure {
            misused(format_args!("a GPU call was refused: {failure}"));
        }
        let (status, vendor_code) = codes(failure);
        fail(error, status, vendor_code, failure)
    })
}

/// A struct of any version: an older one is copied to `spare`, with zero for what it lacks. A whole
/// one is not, since a wide load of fresh fields waits for the last launch's writes to the device.
///
/// # Safety
/// As for `read_sized`, while the result is used; and zero is valid for every field.
#[inline(always)]
unsafe fn read<T: Copy>(given: *const T, spare: &mut Option<T>) -> &T {
    // SAFETY: the caller vouches for the size field, and for that many bytes.
    unsafe {
        match given.cast::<usize>().as_ref() {
            Some(&size) if size >= size_of::<T>() => &*given,
            _ => read_older(given, spare),
        }
    }
}

/// # Safety
/// As for `read`.
#[cold]
#[inline(never)]
unsafe fn read_older<T: Copy>(given: *const T, spare: &mut Option<T>) -> &T {
    // SAFETY: the caller vouches for both.
    spare.insert(unsafe { read_sized(given, std::mem::zeroed()) })
}

fn vendor(api: accmon_gpu_api_t) -> Result<&'static dyn Vendor> {
    Ok(match api {
        ACCMON_GPU_CUDA => CUDA.get()?,
        ACCMON_GPU_HIP => HIP.get()?,
        ACCMON_GPU_LEVEL_ZERO => LEVEL_ZERO.get()?,
        _ => return Err(Failure::BadArgument("unknown GPU API")),
    })
}
