//! A watermark's signal is an eventfd: a hook can raise it without blocking or calling back, and
//! any event loop, GHC's included, can wait for it.

use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use portable_atomic::{AtomicU64, Ordering};

use crate::ledger::{Refusal, WatchId};
use crate::model::PoolId;
use crate::os::SavedErrno;
use crate::os::output::above_standard_streams;
use crate::runtime::Monitor;

/// Signals that are raised now.
static RAISED: AtomicU64 = AtomicU64::new(0);

fn lower(signal: RawFd) {
    let _errno = SavedErrno::save();
    let mut count = 0u64;
    // SAFETY: the count is valid for writes. Unlike `read`, the bare call is no cancellation point.
    unsafe { libc::syscall(libc::SYS_read, signal, &raw mut count, size_of::<u64>()) };
    RAISED.sub(count, Ordering::Relaxed);
}

fn new_signal() -> Option<OwnedFd> {
    // SAFETY: no preconditions.
    let signal = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let signal = (signal >= 0).then(|| unsafe { OwnedFd::from_raw_fd(signal) })?;
    above_standard_streams(signal).ok()
}

pub fn fire(signal: RawFd) {
    let _errno = SavedErrno::save();
    RAISED.add(1, Ordering::Relaxed);
    let count = 1u64;
    // SAFETY: the count is valid for reads. Unlike `write`, the bare call is no cancellation point.
    unsafe { libc::syscall(libc::SYS_write, signal, &raw const count, size_of::<u64>()) };
}

impl Monitor {
    pub fn any_watermark_is_reached() -> bool {
        RAISED.load(Ordering::Relaxed) != 0
    }

    pub fn add_watermark(&mut self, pool: PoolId, level: u64) -> Option<WatchId> {
        let signal = self.accepted(new_signal().ok_or(Refusal::Limit("open files")))?;
        let watermark = self.ledger.add_watermark(pool, level, signal.as_raw_fd());
        let watermark = self.accepted(watermark)?;
        let _owned_by_the_ledger = signal.into_raw_fd();
        Some(watermark)
    }

    pub fn arm_watermark(&mut self, watermark: WatchId) -> Option<RawFd> {
        let signal = self.ledger.arm_watermark(watermark).ok_or(Refusal::Handle);
        let signal = self.accepted(signal)?;
        lower(signal);
        Some(signal)
    }

    pub fn remove_watermark(&mut self, watermark: WatchId) {
        let signal = self
            .ledger
            .remove_watermark(watermark)
            .ok_or(Refusal::Handle);
        if let Some(signal) = self.accepted(signal) {
            lower(signal);
            // SAFETY: the ledger owned the descriptor, and has given it up.
            drop(unsafe { OwnedFd::from_raw_fd(signal) });
        }
    }

    /// Gives a forked child signals of its own, so that it cannot wake its parent.
    pub fn detach_watermarks(&self) {
        RAISED.store(0, Ordering::Relaxed);
        for shared in self.ledger.watermark_signals() {
            if let Some(own) = new_signal() {
                // SAFETY: both descriptors are ours.
                unsafe { libc::dup3(own.as_raw_fd(), shared, libc::O_CLOEXEC) };
            }
        }
    }
}
