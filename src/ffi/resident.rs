//! Resident memory, and what a garbage collector knows.

use std::ffi::c_void;

use super::boundary::{guarded, on_timeline};
use super::pools::{accmon_pool_t, pool_id};
use crate::model::{Address, Event};
use crate::runtime::services::resident;

/// Brings the gauges of the device "resident" up to date, if `ACCMON_RESIDENT` or `ACCMON_HEAP`
/// is on. It takes about a millisecond for each 100 MiB.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_resident_sample() {
    guarded(resident::sample_when_free);
}

/// Says that a collector has found a live block's owner dead, and that its finalizer has yet to
/// run. The block stays in its pool, but `accmon check` no longer takes it for a leak.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_unreachable(pool: accmon_pool_t, ptr: *const c_void) {
    let (pool, address) = (pool_id(pool), Address(ptr.addr() as u64));
    on_timeline(|monitor| {
        if monitor.ledger.pool_name(pool).is_some() {
            monitor.emit(Event::Unreachable { pool, address });
        }
    });
}
