//! The bodies that the memory hooks share, whether a pool is given by name or by handle.

use std::ffi::c_void;

use super::arguments::{PoolArgument, Provenance};
use super::counters;
use crate::ledger::{Block, Refusal};
use crate::model::{Address, Counter, Event, HolderId};
use crate::runtime::boundary::{guarded, with_monitor};
use crate::runtime::{self, Allocation, Entered, Monitor};

#[cold]
pub fn reject(bytes: i64) {
    with_monitor(|monitor| {
        monitor.bad_argument(if bytes < 0 {
            "negative size"
        } else {
            "no pool"
        })
    });
}

// `alloc` and `free` first try the usual case, which cannot panic. Every other
// path leaves through a function that is not inlined, and has the panic boundary.

#[inline(never)]
fn enter_ordinarily() -> Option<Entered> {
    guarded(runtime::enter_ordinarily)
}

/// Checks the arguments, takes the lock and moves the counters. They move under the lock, so that
/// they agree with a recording; and they move even if the lock is refused.
#[inline(always)]
fn begin(pool: impl PoolArgument, bytes: i64, count: impl FnOnce(u64)) -> Option<Entered> {
    if bytes < 0 || !pool.is_given() {
        reject(bytes);
        return None;
    }
    let mut monitor = runtime::enter_quickly().or_else(enter_ordinarily);
    match &mut monitor {
        Some(monitor) if !pool.is_valid(monitor) => {
            reject_handle(monitor);
            return None;
        }
        _ => count(bytes as u64),
    }
    monitor
}

#[cold]
fn reject_handle(monitor: &mut Monitor) {
    guarded(|| monitor.refused(Refusal::Handle));
}

#[inline(always)]
pub fn alloc(
    pool: impl PoolArgument,
    ptr: *const c_void,
    bytes: i64,
    counted: Option<Counter>,
    from: impl Provenance,
) {
    let count = |bytes| counted.map_or((), |counter| counters::add(counter, bytes));
    let Some(mut monitor) = begin(pool, bytes, count) else {
        return;
    };
    let (address, bytes, key) = (Address(ptr.addr() as u64), bytes as u64, from.key());
    if let Some(id) = pool.recall(&mut monitor)
        && let Some(origin) = from.recall(&mut monitor)
        && let Some(holder) = monitor.allocate_quickly(
            id,
            Allocation {
                address,
                bytes,
                origin,
                key,
                counted,
            },
        )
    {
        if monitor.has_listeners() {
            announce_alloc(&mut monitor, holder, address, bytes, key, counted);
        }
    } else {
        alloc_in_general(&mut monitor, pool, address, bytes, counted, from);
    }
}

#[inline(never)]
fn announce_alloc(
    monitor: &mut Monitor,
    holder: HolderId,
    address: Address,
    bytes: u64,
    key: u64,
    counted: Option<Counter>,
) {
    guarded(
        #[inline(always)]
        || monitor.announce_alloc(holder, address, bytes, key, counted),
    );
}

#[inline(never)]
fn alloc_in_general(
    monitor: &mut Monitor,
    pool: impl PoolArgument,
    address: Address,
    bytes: u64,
    counted: Option<Counter>,
    from: impl Provenance,
) {
    guarded(|| {
        let pool = pool.find_or_make(monitor);
        let (origin, key) = (from.find(monitor), from.key());
        monitor.allocate(
            pool,
            Allocation {
                address,
                bytes,
                origin,
                key,
                counted,
            },
        );
    });
}

#[inline(always)]
pub fn free(pool: impl PoolArgument, ptr: *const c_void) {
    let Some(mut monitor) = begin(pool, 0, drop) else {
        return;
    };
    let address = Address(ptr.addr() as u64);
    if let Some(id) = pool.recall(&mut monitor)
        && let Some(block) = monitor.ledger.release_quickly(id, address)
    {
        if monitor.has_listeners() {
            announce_free(&mut monitor, address, block);
        }
    } else {
        free_in_general(&mut monitor, pool, address);
    }
}

#[inline(never)]
fn announce_free(monitor: &mut Monitor, address: Address, block: Block) {
    guarded(
        #[inline(always)]
        || monitor.announce_free(address, block),
    );
}

#[inline(never)]
fn free_in_general(monitor: &mut Monitor, pool: impl PoolArgument, address: Address) {
    guarded(|| {
        let id = pool.find(monitor);
        if !monitor.free(id, address) {
            pool.report_unmatched(monitor, address);
        }
    });
}

pub fn evict(pool: impl PoolArgument, ptr: *const c_void, bytes: i64, copied: bool) {
    let count = |bytes| {
        counters::add(Counter::Evictions, 1);
        counters::add(Counter::EvictedFromRemote, bytes);
        if copied {
            counters::add(Counter::CopiedFromRemote, bytes);
        }
    };
    guarded(|| {
        let mut monitor = begin(pool, bytes, count)?;
        let (id, address) = (pool.find(&mut monitor), Address(ptr.addr() as u64));
        if !monitor.evict(id, address, bytes as u64, copied) {
            pool.report_unmatched(&mut monitor, address);
        }
        Some(())
    });
}

/// Adds to a counter, taking the lock only if a view wants the event.
pub fn count(counter: Counter, amount: i64) {
    let Ok(amount) = u64::try_from(amount) else {
        return reject(amount);
    };
    guarded(|| {
        let monitor = runtime::timeline_is_on().then(runtime::enter).flatten();
        counters::add(counter, amount);
        if let Some(mut monitor) = monitor {
            monitor.emit(Event::Count { counter, amount });
        }
    });
}
