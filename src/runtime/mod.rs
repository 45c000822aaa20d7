//! The only global state: the monitor behind its lock, and its start, fork and exit.

pub mod boundary;
mod lifecycle;
pub mod monitor;
pub mod services;

pub use lifecycle::copies::forward_injection;
pub use monitor::Allocation;
pub use monitor::anomalies::note_unseen;
pub use monitor::outputs::{any_view_is_on, timeline_is_on};
pub use monitor::{Detail, Monitor, snapshot};

use crate::model::Anomaly;
use crate::os::biased::{BiasedLock, Guard};
use lifecycle::start;

/// One lock covers everything. The counters are shared by contract, so hooks could not scale past
/// one cache line anyway; and a single order of events makes peaks, recordings and replays exact.
static MONITOR: BiasedLock<Monitor> = BiasedLock::new(Monitor::new());

pub type Entered = Guard<'static, Monitor>;

/// The monitor, for a call from the host. `None`, and counted, if the call interrupted another on
/// the same thread.
#[inline]
pub fn enter() -> Option<Entered> {
    enter_quickly().or_else(enter_ordinarily)
}

/// The cases that cannot wait or panic. A thread is favoured only after start-up.
#[inline(always)]
pub fn enter_quickly() -> Option<Entered> {
    match MONITOR.lock_if_favoured() {
        None if start::is_running() => MONITOR.lock_if_free(),
        favoured => favoured,
    }
}

#[inline(never)]
pub fn enter_ordinarily() -> Option<Entered> {
    start::ensure_started();
    let monitor = MONITOR.lock_and_earn_favour();
    if monitor.is_none() {
        note_unseen(Anomaly::DroppedEvent);
    }
    monitor
}
