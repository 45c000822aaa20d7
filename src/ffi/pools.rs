//! Pool handles, which skip the name look-up.

use std::ffi::{c_char, c_void};

use super::boundary::with_monitor;
use super::labels::{accmon_label_t, accmon_site_t, origin};
use crate::ledger::{ID_BITS, Tenure};
use crate::model::{Address, Counter, PoolId, PoolRole, limits};
use crate::os::c_text::CText;
use crate::runtime::Monitor;
use crate::runtime::monitor::arguments::InTask;
use crate::runtime::monitor::hooks::{alloc, evict, free, reject};

/// A pool. 0 is no pool: calls with it are counted and ignored. The first 2,048 handles last for the
/// life of the process; a later one may give way once 4,096 pools exist and it holds nothing.
pub type accmon_pool_t = u32;

/// A handle has its pool's counter in two bits that an id never uses, so a hook need not look it up.
const COUNTER_SHIFT: u32 = ID_BITS - 2;
const COUNTERS: [Option<Counter>; 3] = [
    None,
    Some(Counter::AllocatedLocal),
    Some(Counter::AllocatedRemote),
];

fn handle(monitor: &Monitor, pool: Option<PoolId>) -> accmon_pool_t {
    let name = pool.and_then(|pool| monitor.ledger.pool_name(pool));
    let counter = match name.map(PoolRole::of) {
        Some(PoolRole::Local) => 1,
        Some(PoolRole::Device) => 2,
        _ => 0,
    };
    pool.map_or(0, |pool| monitor.ledger.pool_handle(pool).0) | counter << COUNTER_SHIFT
}

#[inline(always)]
fn unpack(handle: accmon_pool_t) -> (PoolId, Option<Counter>) {
    match COUNTERS.get((handle >> COUNTER_SHIFT & 3) as usize) {
        Some(&counter) => (PoolId(handle & !(3 << COUNTER_SHIFT)), counter),
        None => (PoolId::NONE, None),
    }
}

/// As a hook takes it.
#[inline(always)]
pub(super) fn pool_id(handle: accmon_pool_t) -> PoolId {
    unpack(handle).0
}

/// Runs `call` with the monitor and the pool. A bad handle is counted, and the result is zero.
pub(super) fn with_pool<T: Default>(
    handle: accmon_pool_t,
    call: impl FnOnce(&mut Monitor, PoolId) -> T,
) -> T {
    with_monitor(|monitor| match monitor.known_pool(pool_id(handle)) {
        Some(pool) => call(monitor, pool),
        None => T::default(),
    })
}

/// The pool called `name`, made if it is new. The name decides what allocations through the handle
/// count as: "local" is host memory; "nursery", "X/nursery" and "X/driver" move no counter; any
/// other is remote memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_pool(name: *const c_char) -> accmon_pool_t {
    // SAFETY: the ABI's contract.
    let Some(name) = (unsafe { CText::new(name) }) else {
        reject(0);
        return 0;
    };
    with_monitor(|monitor| {
        let pool = monitor.keep_pool(name.prefix(limits::NAME_BYTES + 1), Tenure::Leased);
        handle(monitor, pool)
    })
}

/// The nursery of a device: the pool "DEVICE/nursery", which reports show as cached.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_nursery(device: accmon_pool_t) -> accmon_pool_t {
    with_monitor(|monitor| {
        let nursery = monitor.companion_pool(pool_id(device), PoolRole::NURSERY_SUFFIX);
        handle(monitor, nursery)
    })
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
    alloc(pool, ptr, bytes, counter, InTask::default());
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

/// Every block that begins in the `bytes` from `start` leaves the pool, as when an arena is rewound.
/// Returns how many there were.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_free_range(
    pool: accmon_pool_t,
    start: *const c_void,
    bytes: i64,
) -> u64 {
    let Ok(length) = u64::try_from(bytes) else {
        reject(bytes);
        return 0;
    };
    let start = Address(start.addr() as u64);
    with_pool(pool, |monitor, pool| {
        monitor.free_range(pool, start, length)
    })
    .unwrap_or(0)
}

/// Every block leaves the pool.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_clear(pool: accmon_pool_t) {
    drop(with_pool(pool, Monitor::clear));
}

/// The pool's peak becomes its live bytes.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_pool_reset_peak(pool: accmon_pool_t) {
    with_pool(pool, Monitor::reset_peak);
}
