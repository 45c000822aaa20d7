//! Pool handles, which skip the name look-up.

use std::ffi::{c_char, c_void};

use super::boundary::with_monitor;
use super::labels::{accmon_label_t, accmon_site_t, origin};
use crate::model::{Counter, PoolId, PoolRole};
use crate::os::c_text::CText;
use crate::runtime::monitor::arguments::{Anonymous, InTask, PoolArgument};
use crate::runtime::monitor::hooks::{alloc, evict, free, reject};

/// A pool, for the life of the process. 0 is no pool: calls with it are counted and ignored.
pub type accmon_pool_t = u32;

/// A handle is the pool's id with its counter above it, so a hook need not look the counter up.
const COUNTER_SHIFT: u32 = 16;
const COUNTERS: [Option<Counter>; 3] = [
    None,
    Some(Counter::AllocatedLocal),
    Some(Counter::AllocatedRemote),
];

fn handle(pool: Option<PoolId>, name: Option<&str>) -> accmon_pool_t {
    let counter = match name.map(PoolRole::of) {
        Some(PoolRole::Local) => 1,
        Some(PoolRole::Device) => 2,
        _ => 0,
    };
    pool.map_or(0, |pool| pool.0 | counter << COUNTER_SHIFT)
}

#[inline(always)]
fn unpack(handle: accmon_pool_t) -> (PoolId, Option<Counter>) {
    match COUNTERS.get((handle >> COUNTER_SHIFT) as usize) {
        Some(&counter) => (PoolId(handle & ((1 << COUNTER_SHIFT) - 1)), counter),
        None => (PoolId::NONE, None),
    }
}

#[inline(always)]
pub(super) fn pool_id(handle: accmon_pool_t) -> PoolId {
    unpack(handle).0
}

/// The pool called `name`, made if it is new. The name decides what allocations through the handle
/// count as: "local" is host memory; "nursery", "X/nursery" and "X/driver" move no counter; any
/// other is remote memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_pool(name: *const c_char) -> accmon_pool_t {
    // SAFETY: the ABI's contract.
    let name = unsafe { CText::new(name) };
    if !name.is_given() {
        reject(0);
    }
    with_monitor(|monitor| {
        let pool = name.find_or_make(monitor);
        handle(pool, pool.and_then(|pool| monitor.ledger.pool_name(pool)))
    })
}

/// The nursery of a device: the pool "DEVICE/nursery", which reports show as cached.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_nursery(device: accmon_pool_t) -> accmon_pool_t {
    let suffix = PoolRole::NURSERY_SUFFIX;
    with_monitor(|monitor| handle(monitor.companion_pool(pool_id(device), suffix), None))
}

/// Says how much of a device its driver reports as used, so that reports can show how much is
/// unaccounted. It becomes the size of the pool "DEVICE/driver".
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_set_driver_bytes(device: accmon_pool_t, bytes: i64) {
    let Ok(level) = u64::try_from(bytes) else {
        return reject(bytes);
    };
    with_monitor(|monitor| {
        let driver = monitor.companion_pool(pool_id(device), PoolRole::DRIVER_SUFFIX)?;
        monitor.set_level(driver, level);
        Some(())
    });
}

/// A block enters the pool.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_alloc(pool: accmon_pool_t, ptr: *const c_void, bytes: i64) {
    let (pool, counter) = unpack(pool);
    alloc(pool, ptr, bytes, counter, Anonymous);
}

/// A block enters the pool, with all that is known of it; any of the last four may be 0. `key`
/// identifies its array across evictions (else the label does). A label or site that is 0 is taken
/// from the scope that `accmon_task_label` gave `task`.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_alloc_from(
    pool: accmon_pool_t,
    ptr: *const c_void,
    bytes: i64,
    label: accmon_label_t,
    site: accmon_site_t,
    key: u64,
    task: u64,
) {
    let (pool, counter) = unpack(pool);
    alloc(
        pool,
        ptr,
        bytes,
        counter,
        InTask {
            task,
            origin: origin(label, site),
            key,
        },
    );
}

/// A block leaves the pool.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_free(pool: accmon_pool_t, ptr: *const c_void) {
    free(pool_id(pool), ptr);
}

/// A block is evicted from the pool. If `copied`, `bytes` also counts as copied back.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_evict(
    pool: accmon_pool_t,
    ptr: *const c_void,
    bytes: i64,
    copied: bool,
) {
    evict(pool_id(pool), ptr, bytes, copied);
}

/// Every block leaves the pool.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_clear(pool: accmon_pool_t) {
    drop(with_monitor(|monitor| monitor.clear(pool_id(pool))));
}

/// The pool's peak becomes its live bytes.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_reset_peak(pool: accmon_pool_t) {
    with_monitor(|monitor| monitor.reset_peak(pool_id(pool)));
}
