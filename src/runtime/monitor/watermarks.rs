//! A watermark's signal is an eventfd: a hook can raise it without blocking or calling back, and
//! any event loop, GHC's included, can wait for it.

use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use crate::ledger::{Refusal, WatchId};
use crate::model::PoolId;
use crate::os::SavedErrno;
use crate::os::output::above_standard_streams;
use crate::runtime::Monitor;

fn new_signal() -> Option<OwnedFd> {
    // SAFETY: no preconditions.
    let signal = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let signal = (signal >= 0).then(|| unsafe { OwnedFd::from_raw_fd(signal) })?;
    above_standard_streams(signal).ok()
}

pub fn fire(signal: RawFd) {
    let _errno = SavedErrno::save();
    // SAFETY: takes no pointer.
    unsafe { libc::eventfd_write(signal, 1) };
}

impl Monitor {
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
        let _errno = SavedErrno::save();
        // SAFETY: the count is valid for writes.
        unsafe { libc::eventfd_read(signal, &mut 0) };
        Some(signal)
    }

    pub fn remove_watermark(&mut self, watermark: WatchId) {
        let signal = self
            .ledger
            .remove_watermark(watermark)
            .ok_or(Refusal::Handle);
        if let Some(signal) = self.accepted(signal) {
            // SAFETY: the ledger owned the descriptor, and has given it up.
            drop(unsafe { OwnedFd::from_raw_fd(signal) });
        }
    }

    /// Gives a forked child signals of its own, so that it cannot wake its parent.
    pub fn detach_watermarks(&self) {
        for shared in self.ledger.watermark_signals() {
            if let Some(own) = new_signal() {
                // SAFETY: both descriptors are ours.
                unsafe { libc::dup3(own.as_raw_fd(), shared, libc::O_CLOEXEC) };
            }
        }
    }
}
