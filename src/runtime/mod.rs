//! The only global state: the monitor behind its lock, and its start, fork and exit.

mod anomalies;
mod copies;
pub mod counters;
pub mod device_counters;
mod device_tables;
mod exit;
mod fork;
pub mod gpu_timing;
pub mod gpu_trace;
mod memory;
mod metrics;
mod monitor;
mod naming;
mod recording;
mod services;
mod start;
pub mod tracy;
mod views;
mod watermarks;

pub use anomalies::note_unseen;
pub use copies::forward_injection;
pub use memory::Allocation;
pub use monitor::{Detail, Monitor, snapshot};
pub use views::{any_view_is_on, timeline_is_on};

use crate::model::Anomaly;
use crate::os::biased::{BiasedLock, Guard};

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
