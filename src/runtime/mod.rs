//! The only global state: the monitor behind its lock, and its start, fork and exit.

pub mod boundary;
mod lifecycle;
pub mod monitor;
pub mod services;

pub use lifecycle::copies::{DIRECTORY_AT, forward_injection};
pub use monitor::Allocation;
pub use monitor::anomalies::note_unseen;
pub use monitor::outputs::{any_view_is_on, timeline_is_on};
pub use monitor::{Detail, KeptSnapshot, Monitor, snapshot};

use std::mem::offset_of;

use crate::ledger::inspect::{Directory, Surroundings};
use crate::model::{Anomaly, Counter};
use crate::os::lock::{CORES, Core, Exclusive, PhasedLock};
use lifecycle::start::{ensure_started, is_running};
use monitor::{PerCore, anomalies, counters};

static PER_CORE: [Core<PerCore>; CORES] = [const { Core::new(PerCore::new()) }; CORES];

/// Whoever locks it has the whole monitor as one thread would have left it. Only the memory hooks
/// share it, during parallel phases.
// SAFETY: nothing else locks these cores.
static MONITOR: PhasedLock<Monitor> = unsafe { PhasedLock::new(Monitor::new(), &PER_CORE) };

pub type Entered = Exclusive<'static, Monitor>;

/// Where everything is, for another process to read.
fn directory() -> Directory {
    let (owner, cores_in_use, monitor) = MONITOR.addresses();
    let address = |pointer: *const ()| pointer.addr() as u64;
    let within =
        |pointer: *const Monitor, offset| address(pointer.wrapping_byte_add(offset).cast());
    let around = Surroundings {
        owner: address(owner.cast()),
        cores_in_use: address(cores_in_use.cast()),
        first_core: address(PER_CORE.as_ptr().cast()),
        first_changes: address(PER_CORE[0].state_address().cast()) + PerCore::CHANGES_AT,
        core_size: size_of::<Core<PerCore>>() as u64,
        counters: Counter::ALL.map(|it| address(std::ptr::from_ref(counters::cell(it)).cast())),
        anomalies: [
            within(monitor, offset_of!(Monitor, anomalies.counts)),
            address(anomalies::UNSEEN.as_ptr().cast()),
        ],
        anomaly_kinds: Anomaly::ALL.len() as u64,
    };
    let ledger = monitor.wrapping_byte_add(offset_of!(Monitor, ledger));
    Directory::new(ledger.cast(), around)
}

/// The monitor, for a call from the host. `None`, and counted, if the call interrupted another on
/// the same thread.
#[inline]
pub fn enter() -> Option<Entered> {
    enter_quickly().or_else(enter_ordinarily)
}

/// The case that cannot wait or panic.
#[inline(always)]
fn enter_quickly() -> Option<Entered> {
    is_running().then(|| MONITOR.try_lock())?
}

#[inline(never)]
fn enter_ordinarily() -> Option<Entered> {
    ensure_started();
    let monitor = MONITOR.lock();
    if monitor.is_none() {
        note_unseen(Anomaly::DroppedEvent);
    }
    monitor
}
