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
#[allow(unused_imports)]
pub use copies::forward_injection;
pub use memory::Allocation;
pub use monitor::{Detail, Monitor, snapshot};
#[allow(unused_imports)]
pub use views::{any_view_is_on, timeline_is_on};

use crate::model::Anomaly;
use crate::os::lock::{Guard, Lock};

/// One lock covers everything. The counters are shared by contract, so hooks could not scale past
/// one cache line anyway; and a single order of events makes peaks, recordings and replays exact.
static MONITOR: Lock<Monitor> = Lock::new(Monitor::new());

/// The monitor, for a call from the host. `None`, and counted, if the call interrupted another on
/// the same thread.
#[inline(always)]
pub fn enter() -> Option<Guard<'static, Monitor>> {
    start::ensure_started();
    let monitor = MONITOR.lock();
    if monitor.is_none() {
        note_unseen(Anomaly::DroppedEvent);
    }
    monitor
}
