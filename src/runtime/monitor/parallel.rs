//! What the memory hooks do during a parallel phase. `None` means that the ledger has not changed.

use super::arguments::{Lookup, PoolArgument, Provenance};
use super::crowding::HookPace;
use super::hooks::AllocCall;
use super::outputs::CoreWriter;
use super::{Monitor, counters};
use crate::ledger::{Block, Changes, Guesses, OnCore};
use crate::model::Address;
use crate::os::lock::Share;
use crate::os::memory::prefetch_to_write;
use crate::runtime::boundary::caught;

/// All zeros at first, so that unused cores take no memory.
pub struct PerCore {
    pub(super) changes: Changes,
    pub(super) writer: CoreWriter,
    pub(super) pace: HookPace,
    guesses: Guesses,
}

impl PerCore {
    pub const CHANGES_AT: u64 = std::mem::offset_of!(Self, changes) as u64;

    pub const fn new() -> Self {
        Self {
            changes: Changes::new(),
            writer: CoreWriter::new(),
            pace: HookPace::UNKNOWN,
            guesses: Guesses::new(),
        }
    }

    #[inline(always)]
    pub(super) fn ends_phase(&self) -> bool {
        self.changes.ends_phase || self.pace.is_flat_out()
    }
}

/// What a thread has while it shares the monitor.
struct Sharer<'a> {
    monitor: &'a Monitor,
    lookup: Lookup<'a>,
    place: OnCore<'a>,
    writer: &'a mut CoreWriter,
}

/// With no view listening, this is compiled into each hook, where most of `call` is constant.
#[inline(always)]
pub(super) fn alloc<'a>(
    share: &mut Share<Monitor>,
    call: impl Fn() -> AllocCall<'a>,
) -> Option<()> {
    match share.parts().0.has_listeners() {
        true => Sharer::of(share).admit_and_announce(&call()),
        false => Sharer::of(share).admit(&call(), false),
    }
}

#[inline(always)]
pub(super) fn free<'a>(
    share: &mut Share<Monitor>,
    pool: impl Fn() -> PoolArgument<'a>,
    address: Address,
) -> Option<()> {
    share.parts().0.crowding.let_allocations_go_first();
    match share.parts().0.has_listeners() {
        true => Sharer::of(share).release_and_announce(pool(), address),
        false => Sharer::of(share).release(pool(), address, false),
    }
}

impl<'a> Sharer<'a> {
    #[inline(always)]
    fn of(share: &'a mut Share<Monitor>) -> Self {
        let (core, cores_in_use) = (share.core, share.cores_in_use);
        let (monitor, own) = share.parts();
        Self {
            monitor,
            lookup: Lookup {
                ledger: &monitor.ledger,
                local_pool: monitor.local_pool,
                guesses: &mut own.guesses,
            },
            place: OnCore {
                core,
                cores_in_use,
                changes: &mut own.changes,
            },
            writer: &mut own.writer,
        }
    }

    #[inline(never)]
    fn admit_and_announce(self, call: &AllocCall) -> Option<()> {
        caught(
            #[inline(always)]
            || self.admit(call, true),
        )
    }

    #[inline(never)]
    fn release_and_announce(self, pool: PoolArgument, address: Address) -> Option<()> {
        caught(
            #[inline(always)]
            || self.release(pool, address, true),
        )
    }

    #[inline(always)]
    fn admit(mut self, call: &AllocCall, is_heard: bool) -> Option<()> {
        let Monitor {
            ledger,
            views,
            scopes,
            ..
        } = self.monitor;
        let Provenance { label, known } = call.from;
        let pool = self.lookup.pool(call.pool)?;
        let origin = scopes.complete_in_parallel(known.task, known.origin)?;
        let holder = self.lookup.holder(pool, label, origin)?;
        let announcer = match is_heard {
            true => Some(views.prepare(self.writer, Some(holder), |_| call.event(holder))?),
            false => None,
        };
        let target = ledger.aim(self.place, pool, call.address)?;
        // Every core adds to the counter. Its line is on its way while the block is entered.
        if let Some(counter) = call.counted {
            prefetch_to_write(counters::cell(counter));
        }
        let bytes = call.bytes;
        ledger.admit_in_parallel(
            target,
            Block { holder, bytes },
            #[inline(always)]
            || call.count(),
            announcer,
        )
    }

    #[inline(always)]
    fn release(mut self, pool: PoolArgument, address: Address, is_heard: bool) -> Option<()> {
        let Monitor { ledger, views, .. } = self.monitor;
        let pool = self.lookup.pool(pool)?;
        let announcer = match is_heard {
            true => Some(views.prepare(self.writer, None, |block: Block| block.freed(address))?),
            false => None,
        };
        (ledger.release_in_parallel(ledger.aim(self.place, pool, address)?, announcer)).map(drop)
    }
}
