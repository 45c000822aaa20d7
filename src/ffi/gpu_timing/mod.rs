//! The event cache and timed GPU work. Vendors' handles cross as `void *`.

pub mod events;
pub mod options;
pub mod results;
pub mod work;

use super::boundary::read_sized;
use super::error::{accmon_error_t, accmon_status_t};
use super::gpu_failure;
use crate::gpu::timing::EventApi;
use crate::gpu::{Failure, Problem, Result, vendors};
use crate::runtime::services::gpus::{misused, timer};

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

/// Like [`gpu_failure::answer`], and counts a failure that is the caller's fault.
///
/// # Safety
/// `error` is null, or valid for the size that it states.
#[inline(always)]
unsafe fn answer(error: *mut accmon_error_t, call: impl FnOnce() -> Result<()>) -> accmon_status_t {
    // SAFETY: the caller vouches for `error`.
    unsafe { gpu_failure::answer(error, || call().inspect_err(count_misuse)) }
}

#[cold]
fn count_misuse(failure: &Failure) {
    if let Problem::BadArgument | Problem::EventReleased | Problem::StillSignalled = failure.problem
    {
        misused(format_args!("a GPU call was refused: {failure}"));
    }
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

fn vendor(api: accmon_gpu_api_t) -> Result<&'static dyn EventApi> {
    vendors::event_api(api, timer()?)
}
