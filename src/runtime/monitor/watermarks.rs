//! A watermark's signal is an eventfd: a hook can raise it without blocking or calling back, and
//! any event loop, GHC's included, can wait for it.

use std::os::fd::RawFd;

use portable_atomic::{AtomicU64, Ordering};

use super::Monitor;
use crate::ledger::{Refusal, WatchId};
use crate::model::PoolId;
use crate::os::signal_descriptor::SignalDescriptor;

/// Signals that are raised now.
static RAISED: AtomicU64 = AtomicU64::new(0);

fn lower(signal: RawFd) {
    RAISED.sub(SignalDescriptor(signal).lower(), Ordering::Relaxed);
}

pub fn fire(signal: RawFd) {
    RAISED.add(1, Ordering::Relaxed);
    if !SignalDescriptor(signal).raise() {
        RAISED.sub(1, Ordering::Relaxed);
    }
}

impl Monitor {
    pub fn any_watermark_is_reached() -> bool {
        RAISED.load(Ordering::Relaxed) != 0
    }

    pub fn add_watermark(&mut self, pool: PoolId, level: u64) -> Option<WatchId> {
        let signal = self.accepted(SignalDescriptor::open().ok_or(Refusal::Limit("open files")))?;
        let watermark = self.ledger.add_watermark(pool, level, signal.0);
        self.accepted(watermark.inspect_err(|_| signal.close()))
    }

    pub fn arm_watermark(&mut self, watermark: WatchId) -> Option<RawFd> {
        let signal = self.ledger.arm_watermark(watermark);
        let signal = signal.filter(|&signal| SignalDescriptor(signal).is_ours());
        let signal = self.accepted(signal.ok_or(Refusal::Handle))?;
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
            SignalDescriptor(signal).close();
        }
    }

    /// Gives a forked child signals of its own, so that it cannot wake its parent.
    pub fn detach_watermarks(&self) {
        RAISED.store(0, Ordering::Relaxed);
        (self.ledger.watermark_signals()).for_each(|shared| SignalDescriptor(shared).renew());
    }
}
