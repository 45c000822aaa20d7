//! Timing GPU work with events, without waiting for it. docs/gpu-timing.md has the method and its limits.
//!
//! On the launching thread, the [`Timer`] takes events from the context's `EventPool`, puts them
//! around the work, and adds it to the device's `Submissions`. The `Poller`'s thread asks the vendor
//! for the times, reports them, and gives the events back. Vendors implement [`EventApi`].

mod alignment;
mod device_timings;
mod event_api;
mod event_cache;
mod event_pool;
mod kernel_launch;
mod lazy_event_api;
mod poller;
mod queue_lookup;
mod sampling;
pub(super) mod streams;
mod submissions;
mod timed_work;
mod timer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use event_api::{
    ContextKey, Conventions, DeviceClock, EventApi, GpuQueue, Handle, QueuePlace, StartEvent, Ticks,
};
pub(crate) use event_pool::MOST_EVENTS;
pub(crate) use kernel_launch::{Arguments, KernelLaunch, Launch, Stamps};
pub(crate) use lazy_event_api::LazyEventApi;
pub(crate) use timed_work::{GpuSpan, ResultListener, TimingRequest};
pub(crate) use timer::Timer;

use super::{Failure, Result};

/// What `accmon doctor` says of a library that works.
pub(super) fn describe_devices(
    library: &str,
    version: &str,
    prefix: &str,
    models: &[String],
) -> Result<String> {
    if models.is_empty() {
        return Err(Failure::unavailable(format!("{library} finds no device")));
    }
    let devices: Vec<_> = (models.iter().enumerate())
        .map(|(ordinal, model)| format!("{prefix}{ordinal} is {model}"))
        .collect();
    Ok(format!("{version}; {}", devices.join(", ")))
}

/// A panic is counted at the C ABI, and must not make every later call fail too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Brings over cache lines that the poller touched last, and that the next launch will write.
#[inline(always)]
fn prefetch<T>(start: *const T, lines: usize) {
    for line in (0..lines).map(|line| start.cast::<u8>().wrapping_add(64 * line)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}
