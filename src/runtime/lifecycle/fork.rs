//! `fork`: the child gets a consistent ledger, and lets go of everything that is its parent's.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::time::Duration;

use super::start;
use crate::os::SavedErrno;
use crate::runtime::{MONITOR, Monitor, services};

/// A hook that holds the lock may be waiting for an allocator that has been locked for this fork.
const PATIENCE: Duration = Duration::from_secs(2);

thread_local! {
    static HOLDING: Cell<bool> = const { Cell::new(false) };
}

pub fn install_handlers() {
    // SAFETY: the handlers stay loaded, because the image is pinned.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

extern "C" fn before() {
    HOLDING.set(
        MONITOR
            .lock_within(PATIENCE)
            .map(std::mem::forget)
            .is_some(),
    );
}

extern "C" fn in_parent() {
    if HOLDING.take() {
        // SAFETY: `before` forgot a guard on this thread.
        drop(unsafe { MONITOR.resume() });
    }
}

impl Monitor {
    pub fn leave_parents_views(&mut self) {
        self.views.set_recorder(None);
        self.views.set_feed(None);
        self.ledger.abandon_census();
    }
}

extern "C" fn in_child() {
    let _errno = SavedErrno::save();
    _ = catch_unwind(|| {
        start::forked();
        MONITOR.forked();
        if HOLDING.take() {
            // SAFETY: `before` forgot a guard on the thread that this one is a copy of.
            let mut monitor = unsafe { MONITOR.resume() };
            monitor.leave_parents_views();
            monitor.detach_watermarks();
        }
        services::forked();
    });
}
