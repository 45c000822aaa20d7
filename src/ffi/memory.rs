//! The bodies that the memory hooks share, whether a pool is given by name or by handle.

use std::ffi::c_void;

use super::boundary::{guarded, with_monitor};
use crate::ledger::{Origin, Refusal};
use crate::model::{Address, Counter, Event, PoolId, limits};
use crate::os::c_text::CText;
use crate::runtime::{self, Allocation, Monitor, counters};

/// How a hook names its pool.
pub(super) trait PoolArgument: Copy {
    /// False for a null name or a zero handle.
    fn is_given(self) -> bool;
    /// False for a handle that was never given out.
    fn is_valid(self, monitor: &Monitor) -> bool;
    fn find(self, monitor: &mut Monitor) -> PoolId;
    fn find_or_make(self, monitor: &mut Monitor) -> Option<PoolId>;
    fn report_unmatched(self, monitor: &mut Monitor, address: Address);
}

impl PoolArgument for Option<CText<'_>> {
    #[inline(always)]
    fn is_given(self) -> bool {
        self.is_some()
    }

    #[inline(always)]
    fn is_valid(self, _: &Monitor) -> bool {
        true
    }

    #[inline(always)]
    fn find(self, monitor: &mut Monitor) -> PoolId {
        self.and_then(|name| monitor.ledger.find_pool(name))
            .unwrap_or_default()
    }

    #[inline(always)]
    fn find_or_make(self, monitor: &mut Monitor) -> Option<PoolId> {
        monitor.pool(self?)
    }

    fn report_unmatched(self, monitor: &mut Monitor, address: Address) {
        let name = self.map_or(&[][..], |name| name.prefix(limits::NAME_BYTES));
        monitor.unmatched_free(name, address);
    }
}

impl PoolArgument for PoolId {
    #[inline(always)]
    fn is_given(self) -> bool {
        self != Self::NONE
    }

    #[inline(always)]
    fn is_valid(self, monitor: &Monitor) -> bool {
        monitor.ledger.has_pool(self)
    }

    #[inline(always)]
    fn find(self, _: &mut Monitor) -> PoolId {
        self
    }

    #[inline(always)]
    fn find_or_make(self, _: &mut Monitor) -> Option<PoolId> {
        Some(self)
    }

    fn report_unmatched(self, monitor: &mut Monitor, address: Address) {
        let name = monitor.ledger.pool_raw_name(self).unwrap_or_default();
        monitor.unmatched_free(name, address);
    }
}

pub(super) fn local() -> Option<CText<'static>> {
    Some(c"local".into())
}

#[cold]
pub(super) fn reject(bytes: i64) {
    with_monitor(|monitor| {
        monitor.bad_argument(if bytes < 0 {
            "negative size"
        } else {
            "no pool"
        })
    });
}

/// Checks the arguments, moves the counters and then runs `track`. The counters move under the
/// lock, so that they agree with a recording; and they move even if the lock is refused.
#[inline(always)]
fn hook(
    pool: impl PoolArgument,
    bytes: i64,
    count: impl FnOnce(u64),
    track: impl FnOnce(&mut Monitor, u64),
) {
    if bytes < 0 || !pool.is_given() {
        return reject(bytes);
    }
    guarded(|| match runtime::enter() {
        Some(mut monitor) if !pool.is_valid(&monitor) => monitor.refused(Refusal::Handle),
        Some(mut monitor) => {
            count(bytes as u64);
            track(&mut monitor, bytes as u64);
        }
        None => count(bytes as u64),
    });
}

#[inline(always)]
pub(super) fn alloc(
    pool: impl PoolArgument,
    ptr: *const c_void,
    bytes: i64,
    counted: Option<Counter>,
    identify: impl FnOnce(&mut Monitor) -> (Origin, u64),
) {
    let count = |bytes| counted.map_or((), |counter| counters::add(counter, bytes));
    hook(
        pool,
        bytes,
        count,
        #[inline(always)]
        |monitor, bytes| {
            let pool = pool.find_or_make(monitor);
            let (origin, key) = identify(monitor);
            let address = Address(ptr.addr() as u64);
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
        },
    );
}

#[inline(always)]
pub(super) fn anonymous(_: &mut Monitor) -> (Origin, u64) {
    (Origin::default(), 0)
}

#[inline(always)]
pub(super) fn free(pool: impl PoolArgument, ptr: *const c_void) {
    hook(
        pool,
        0,
        drop,
        #[inline(always)]
        |monitor, _| {
            let (id, address) = (pool.find(monitor), Address(ptr.addr() as u64));
            if !monitor.free(id, address) {
                pool.report_unmatched(monitor, address);
            }
        },
    );
}

pub(super) fn evict(pool: impl PoolArgument, ptr: *const c_void, bytes: i64, copied: bool) {
    let count = |bytes| {
        counters::add(Counter::Evictions, 1);
        counters::add(Counter::EvictedFromRemote, bytes);
        if copied {
            counters::add(Counter::CopiedFromRemote, bytes);
        }
    };
    hook(pool, bytes, count, |monitor, bytes| {
        let (id, address) = (pool.find(monitor), Address(ptr.addr() as u64));
        if !monitor.evict(id, address, bytes, copied) {
            pool.report_unmatched(monitor, address);
        }
    });
}

/// Adds to a counter, taking the lock only if a view wants the event.
pub(super) fn count(counter: Counter, amount: i64) {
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
