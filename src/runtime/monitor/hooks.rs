//! The bodies that the memory hooks share.
//!
//! A hook goes one of three ways. If the lock is free it takes it, and if threads are working in
//! parallel it joins them: either way it tries the usual case in line, with nothing that can panic.
//! Anything else is done in general, alone and behind the panic boundary.

use std::ffi::c_void;

use portable_atomic::Ordering;

use super::arguments::{PoolArgument, Provenance};
use super::{Allocation, Monitor, counters, entering, parallel};
use crate::ledger::{Block, Origin, Refusal};
use crate::model::{Address, Counter, Event, HolderId, PoolId, TextId};
use crate::runtime::boundary::{caught, guarded, with_monitor};
use crate::runtime::services::heap;
use crate::runtime::{self, MONITOR};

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

#[derive(Clone, Copy)]
pub(super) struct AllocCall<'a> {
    pub pool: PoolArgument<'a>,
    pub address: Address,
    pub bytes: u64,
    pub counted: Option<Counter>,
    pub from: Provenance<'a>,
}

impl AllocCall<'_> {
    /// Counters move while the monitor is held, so that they agree with a recording.
    #[inline(always)]
    pub fn count(&self) {
        if let Some(counter) = self.counted {
            counters::add(counter, self.bytes);
        }
    }

    #[inline(always)]
    pub fn event(&self, holder: HolderId) -> Event<'static> {
        Event::Alloc {
            holder,
            address: self.address,
            bytes: self.bytes,
            key: self.from.known.key,
            counted: self.counted,
        }
    }
}

#[inline(always)]
pub fn alloc<'a>(
    pool: impl Into<PoolArgument<'a>>,
    ptr: *const c_void,
    bytes: i64,
    counted: Option<Counter>,
    from: impl Into<Provenance<'a>>,
) {
    let (pool, mut from) = (pool.into(), from.into());
    if bytes < 0 || matches!(pool, PoolArgument::Missing) {
        return reject(bytes);
    }
    if heap::WATCHES_HOOKS.load(Ordering::Relaxed) && from.known.origin.stack == TextId::NONE {
        from.known.origin.stack = heap::on_hook_alloc(ptr, bytes);
    }
    let (address, bytes) = (Address(ptr.addr() as u64), bytes as u64);
    // Made where it is needed, so that the usual case keeps it in registers.
    let call = move || AllocCall {
        pool,
        address,
        bytes,
        counted,
        from,
    };
    let Some(mut monitor) = runtime::enter_quickly() else {
        return alloc_in_a_crowd(call);
    };
    let origin = monitor.scopes.complete(from.known.task, from.known.origin);
    let mut lookup = monitor.lookup();
    if let Some(id) = lookup.pool(pool)
        && let Some(holder) = lookup.holder(id, from.label, origin)
        && (monitor.ledger).admit_quickly(id, address, Block { holder, bytes })
    {
        call().count();
        if monitor.has_listeners() {
            announce_alloc(
                &mut monitor,
                holder,
                address,
                bytes,
                from.known.key,
                counted,
            );
        }
    } else {
        alloc_in_general(&mut monitor, call());
    }
}

/// For a caller with other work to do before [`alloc`], which can hide that call's cache miss.
#[inline(always)]
pub fn expect_alloc(pool: PoolId, ptr: *const c_void) {
    if let Some(mut monitor) = runtime::enter_quickly() {
        monitor.ledger.expect(pool, Address(ptr.addr() as u64));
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
    let event = Event::Alloc {
        holder,
        address,
        bytes,
        key,
        counted,
    };
    caught(
        #[inline(always)]
        || monitor.views.deliver(&monitor.ledger, event),
    );
}

#[inline(always)]
fn alloc_in_a_crowd<'a>(call: impl Fn() -> AllocCall<'a> + Copy) {
    let done = entering::run(
        || call().pool,
        #[inline(always)]
        |share| parallel::alloc(share, call),
        #[inline(always)]
        |monitor| alloc_in_general(monitor, call()),
    );
    if done.is_none() {
        call().count();
    }
}

#[inline(never)]
fn alloc_in_general(monitor: &mut Monitor, call: AllocCall) {
    guarded(|| {
        let pool = monitor.find_or_make_pool(call.pool);
        if pool.is_none() && matches!(call.pool, PoolArgument::Handle(_)) {
            return;
        }
        call.count();
        let mut origin = call.from.known.origin;
        if call.from.label.is_some() {
            origin.label = monitor.passing_text(call.from.label);
        }
        let allocation = Allocation {
            address: call.address,
            bytes: call.bytes,
            origin: monitor.scopes.complete(call.from.known.task, origin),
            key: call.from.known.key,
            counted: call.counted,
        };
        monitor.allocate(pool, allocation);
    });
}

#[inline(always)]
pub fn free<'a>(pool: impl Into<PoolArgument<'a>> + Copy, ptr: *const c_void) {
    let (pool, address) = (move || pool.into(), Address(ptr.addr() as u64));
    if matches!(pool(), PoolArgument::Missing) {
        return reject(0);
    }
    let Some(mut monitor) = runtime::enter_quickly() else {
        return free_in_a_crowd(pool, address);
    };
    if let Some(id) = monitor.lookup().pool(pool())
        && let Some(block) = monitor.ledger.release_quickly(id, address)
    {
        if monitor.has_listeners() {
            announce_free(&mut monitor, address, block);
        }
    } else {
        free_in_general(&mut monitor, pool(), address);
    }
}

#[inline(never)]
fn announce_free(monitor: &mut Monitor, address: Address, block: Block) {
    caught(
        #[inline(always)]
        || monitor.views.deliver(&monitor.ledger, block.freed(address)),
    );
}

#[inline(always)]
fn free_in_a_crowd<'a>(pool: impl Fn() -> PoolArgument<'a> + Copy, address: Address) {
    entering::run(
        pool,
        #[inline(always)]
        |share| parallel::free(share, pool, address),
        |monitor| free_in_general(monitor, pool(), address),
    );
}

#[inline(never)]
fn free_in_general(monitor: &mut Monitor, pool: PoolArgument, address: Address) {
    guarded(|| {
        if let Some(id) = monitor.find_pool(pool)
            && !monitor.free(id, address)
        {
            monitor.unmatched_free(pool, id, address);
        }
    });
}

pub fn evict<'a>(pool: impl Into<PoolArgument<'a>>, ptr: *const c_void, bytes: i64, copied: bool) {
    let (pool, address) = (pool.into(), Address(ptr.addr() as u64));
    if bytes < 0 || matches!(pool, PoolArgument::Missing) {
        return reject(bytes);
    }
    let count = || {
        counters::add(Counter::Evictions, 1);
        counters::add(Counter::EvictedFromRemote, bytes as u64);
        if copied {
            counters::add(Counter::CopiedFromRemote, bytes as u64);
        }
    };
    guarded(|| match runtime::enter() {
        None => count(),
        Some(mut monitor) => {
            let Some(id) = monitor.find_pool(pool) else {
                return;
            };
            count();
            if !monitor.evict(id, address, bytes as u64, copied) {
                monitor.unmatched_free(pool, id, address);
            }
        }
    });
}

/// Adds to a counter, taking the lock only if a view wants the event.
pub fn count(counter: Counter, amount: i64) {
    let Ok(amount) = u64::try_from(amount) else {
        return reject(amount);
    };
    caught(|| {
        let monitor = runtime::timeline_is_on().then(runtime::enter).flatten();
        counters::add(counter, amount);
        if let Some(mut monitor) = monitor {
            monitor.emit(Event::Count { counter, amount });
        }
    });
}

/// For a call about no pool, which would otherwise end every phase.
#[inline(always)]
fn sparing_the_phase<T: Default>(
    in_parallel: impl Fn(&Monitor) -> Option<T>,
    alone: impl FnOnce(&mut Monitor) -> T,
) -> T {
    if let Some(mut monitor) = runtime::enter_quickly() {
        return caught(|| alone(&mut monitor));
    }
    caught(|| {
        entering::run(
            || PoolArgument::Missing,
            |share| in_parallel(share.parts().0),
            alone,
        )
    })
    .unwrap_or_default()
}

/// Handles to the label and site of a green thread's scope.
pub fn task_origin(task: u64) -> Origin {
    let none = Origin::default();
    sparing_the_phase(
        |monitor| Some(monitor.handles(monitor.scopes.complete_in_parallel(task, none)?)),
        |monitor| {
            let scope = monitor.scopes.complete(task, none);
            monitor.handles(scope)
        },
    )
}

/// Sets a green thread's scope, and returns handles to what it was.
pub fn set_task_origin(task: u64, origin: Origin) -> Origin {
    sparing_the_phase(
        |monitor| monitor.set_scope_in_parallel(task, origin),
        |monitor| monitor.set_scope(task, origin),
    )
}

pub fn label_handle(text: &[u8]) -> TextId {
    sparing_the_phase(
        |Monitor { ledger, .. }| ledger.names.find(text).filter(|&id| ledger.names.lasts(id)),
        |monitor| monitor.label_handle(text),
    )
}

/// Whether this thread is in a part of the monitor that may call an allocator.
#[inline(always)]
pub fn is_inside() -> bool {
    MONITOR.is_owned() || entering::is_at_chores()
}

impl Monitor {
    /// `None`, and counted, for a bad handle. A name that is not known gives `PoolId::NONE`.
    fn find_pool(&mut self, pool: PoolArgument) -> Option<PoolId> {
        match (self.lookup().pool(pool), pool) {
            (None, PoolArgument::Handle(_)) => self.accepted(Err(Refusal::Handle)),
            (id, _) => Some(id.unwrap_or_default()),
        }
    }
}
