//! The event cache.

use std::ffi::c_void;

use super::{accmon_gpu_api_t, answer, vendor};
use crate::ffi::boundary::guarded;
use crate::ffi::error::{accmon_error_t, accmon_status_t};
use crate::gpu::Failure;
use crate::gpu::timing::{Handle, MOST_EVENTS};
use crate::runtime::services::gpus::timer;

/// Lends an unsignalled event. `context` is a `CUcontext` (null for the current one), a HIP device's
/// ordinal or a `ze_context_handle_t`. `flags` are the vendor's event flags; on Level Zero they are
/// the pool's, and host visibility is added. `lease`, unless null, receives a number that no other
/// loan has. A context has at most 65,536 events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_event_get(
    api: accmon_gpu_api_t,
    context: *mut c_void,
    flags: u32,
    event: *mut *mut c_void,
    lease: *mut u64,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        answer(error, || {
            let event = (event.as_mut()).ok_or(Failure::bad_argument("`event` is null"))?;
            *event = std::ptr::null_mut();
            let (handle, number) =
                (timer()?.cache).get(vendor(api)?, Handle::new(context), flags)?;
            *event = handle.pointer();
            if let Some(lease) = lease.as_mut() {
                *lease = number;
            }
            Ok(())
        })
    }
}

/// Whether the cache made this event, in a context that is still there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_event_is_ours(event: *const c_void) -> bool {
    // SAFETY: the vendor is given only events that it made for the cache.
    guarded(|| timer().is_ok_and(|timer| timer.cache.is_ours(unsafe { Handle::new(event) })))
}

/// Makes a lent event unsignalled. CUDA and HIP have nothing to do: the next record replaces the
/// last. `lease` is as for `accmon_gpu_event_release`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_event_reset(
    event: *mut c_void,
    lease: u64,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe { answer(error, || timer()?.cache.reset(Handle::new(event), lease)) }
}

/// Resets a lent event and takes it back. With its `lease`, a second release is refused even if the
/// event has since been lent again; 0 matches any loan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_event_release(
    event: *mut c_void,
    lease: u64,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe { answer(error, || timer()?.cache.release(Handle::new(event), lease)) }
}

/// Sets how many events the cache makes at a time from now on: 1 to 65,536, at first 1,024.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_set_event_pool_size(
    events: u32,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    let set = || {
        if !(1..=MOST_EVENTS).contains(&events) {
            return Err(Failure::bad_argument("a pool has 1 to 65,536 events"));
        }
        timer().map(|timer| timer.cache.set_pool_size(events))
    };
    // SAFETY: the ABI's contract.
    unsafe { answer(error, set) }
}

/// Collects a context's finished timings and destroys its events. If some are lent, or are timing
/// unfinished work, it returns `ACCMON_ERROR_EVENTS_OUT`, and completes when the last comes back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_context_release(
    api: accmon_gpu_api_t,
    context: *mut c_void,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        answer(error, || {
            timer()?.release_context(vendor(api)?, Handle::new(context))
        })
    }
}

/// For a context that must go although events are out: they are dropped without a call to the
/// vendor, and its pending timings count as lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_context_forget(
    api: accmon_gpu_api_t,
    context: *mut c_void,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        answer(error, || {
            timer()?.forget_context(vendor(api)?, Handle::new(context));
            Ok(())
        })
    }
}
