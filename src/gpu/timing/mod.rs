//! Timing GPU work with events, without waiting for it: one event cache and one timer over the
//! [`Vendor`] trait. docs/gpu-timing.md has the method and its limits.

mod alignment;
mod cache;
pub(super) mod failure;
mod harvester;
mod inbox;
mod inventory;
mod routes;
mod sampling;
mod station;
pub(super) mod streams;
pub(super) mod table;
mod timer;
pub(super) mod vendor;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use super::{amd::hip, intel::level_zero, nvidia::timing as cuda};
pub(crate) use failure::{Failure, Result};
pub(crate) use inventory::MOST_EVENTS;
pub(crate) use timer::Timer;
pub(crate) use vendor::{Arguments, Handle, Kernel, Queue, Vendor};
pub(crate) use work::{Listener, Request, Sink, Span};

/// A panic is counted at the C ABI, and must not make every later call fail too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Brings over cache lines that the harvester touched last, and that the next launch will write.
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
