//! Scopes and watermarks.

use std::ffi::c_int;

use super::boundary::{with_monitor, write_sized};
use super::pools::{accmon_pool_t, with_pool};
use crate::ledger::{Refusal, Usage, WatchId};
use crate::runtime::Monitor;
use crate::runtime::monitor::hooks::reject;

/// An open scope; 0 if it could not be opened.
pub type accmon_scope_t = u64;
/// A watermark; 0 if it could not be made.
pub type accmon_watermark_t = u64;

/// What happened in a pool, on any thread, during a scope.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct accmon_usage_t {
    pub size: usize,
    /// The most that live bytes rose above their level at the start.
    pub peak_bytes: i64,
    pub total_bytes: i64,
    /// Live bytes at the end, less those at the start.
    pub net_bytes: i64,
}

/// Starts measuring a pool. Scopes may nest or overlap, and leave the pool's own peak alone.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_scope_begin(pool: accmon_pool_t) -> accmon_scope_t {
    with_pool(pool, |monitor, pool| {
        let scope = monitor.ledger.begin_scope(pool);
        monitor.accepted(scope).map_or(0, |scope| scope.0)
    })
}

/// Ends a scope, and says whether `usage` was filled in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_scope_end(
    scope: accmon_scope_t,
    usage: *mut accmon_usage_t,
) -> bool {
    let ended = with_monitor(|monitor| {
        let ended = monitor
            .ledger
            .end_scope(WatchId(scope))
            .ok_or(Refusal::Handle);
        monitor.accepted(ended)
    });
    ended.is_some_and(
        |Usage {
             peak_bytes,
             total_bytes,
             net_bytes,
         }| {
            // SAFETY: the ABI's contract.
            unsafe {
                write_sized(
                    usage,
                    accmon_usage_t {
                        size: 0,
                        peak_bytes,
                        total_bytes,
                        net_bytes,
                    },
                )
            }
        },
    )
}

/// Makes a watermark at `bytes`. Call `accmon_watermark_arm` to get what to wait on.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_watermark_new(pool: accmon_pool_t, bytes: i64) -> accmon_watermark_t {
    let Ok(level) = u64::try_from(bytes) else {
        reject(bytes);
        return 0;
    };
    with_pool(pool, |monitor, pool| {
        monitor.add_watermark(pool, level).map_or(0, |mark| mark.0)
    })
}

/// Returns a descriptor (always the same one; -1 for a bad handle) that becomes readable at the next
/// allocation that leaves the pool above the watermark, and stays so until this is called again.
/// Poll it; do not read or close it.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_watermark_arm(watermark: accmon_watermark_t) -> c_int {
    with_monitor(|monitor| monitor.arm_watermark(WatchId(watermark))).unwrap_or(-1)
}

/// Whether some watermark's descriptor is readable. It is one load, so a thread that must act before
/// it goes on can ask after each allocation, and only then look at its pool and arm the watermark.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_any_watermark_reached() -> bool {
    Monitor::any_watermark_is_reached()
}

/// Removes a watermark and closes its descriptor.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_watermark_free(watermark: accmon_watermark_t) {
    with_monitor(|monitor| monitor.remove_watermark(WatchId(watermark)));
}
