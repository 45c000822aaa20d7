//! What the memory hooks do during a parallel phase. `None` means that nothing has changed.

use super::Monitor;
use super::arguments::{Lookup, PoolArgument};
use super::hooks::AllocCall;
use super::outputs::CoreWriter;
use crate::ledger::{Block, Changes, Guesses, Place};
use crate::model::Address;
use crate::os::lock::Share;

/// All zeros at first, so that unused cores take no memory.
pub struct PerCore {
    pub(super) changes: Changes,
    pub(super) writer: CoreWriter,
    guesses: Guesses,
}

impl PerCore {
    pub const CHANGES_AT: u64 = std::mem::offset_of!(Self, changes) as u64;

    pub const fn new() -> Self {
        Self {
            changes: Changes::new(),
            writer: CoreWriter::new(),
            guesses: Guesses::new(),
        }
    }

    /// Threads that keep meeting at one table do better in turns.
    #[inline(always)]
    pub(super) fn is_jammed(&self) -> bool {
        self.changes.collisions > 64 + self.changes.hooks / 8
    }

    #[inline(always)]
    pub(super) fn ends_phase(&self) -> bool {
        self.changes.ends_phase || self.is_jammed()
    }
}

#[inline(always)]
fn parts<'a>(
    share: &'a mut Share<Monitor>,
) -> (&'a Monitor, Lookup<'a>, Place<'a>, &'a mut CoreWriter) {
    let (core, cores_in_use) = (share.core, share.cores_in_use);
    let (monitor, own) = share.parts();
    let lookup = Lookup {
        ledger: &monitor.ledger,
        scopes: &monitor.task_scopes,
        local_pool: monitor.local_pool,
        guesses: &mut own.guesses,
    };
    let place = Place {
        core,
        cores_in_use,
        changes: &mut own.changes,
    };
    (monitor, lookup, place, &mut own.writer)
}

pub(super) fn alloc(share: &mut Share<Monitor>, call: &AllocCall) -> Option<()> {
    let (Monitor { ledger, views, .. }, mut lookup, place, writer) = parts(share);
    let pool = lookup.pool(call.pool)?;
    let holder = lookup.holder(pool, call.from)?;
    let announcer = views.prepare(writer, Some(holder))?;
    let bytes = call.bytes;
    ledger.admit_in_parallel(
        place,
        pool,
        call.address,
        Block { holder, bytes },
        |after| announcer.announce(after, call.event(holder)),
    )?;
    call.count();
    Some(())
}

pub(super) fn free(share: &mut Share<Monitor>, pool: PoolArgument, address: Address) -> Option<()> {
    let (Monitor { ledger, views, .. }, mut lookup, place, writer) = parts(share);
    let pool = lookup.pool(pool)?;
    let announcer = views.prepare(writer, None)?;
    ledger
        .release_in_parallel(place, pool, address, |block, after| {
            announcer.announce(after, block.freed(address))
        })
        .map(drop)
}
