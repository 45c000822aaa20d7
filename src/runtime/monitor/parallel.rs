//! What the memory hooks do during a parallel phase. `None` means that the ledger has not changed.

use super::{Monitor, counters};
use std::cell::Cell;

use super::arguments::{Lookup, PoolArgument, Provenance};
use super::crowding::HookPace;
use super::hooks::AllocCall;
use super::outputs::CoreWriter;
use crate::ledger::{Block, Changes, Guesses, OnCore};
use crate::model::Address;
use crate::os::lock::Share;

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

#[inline(always)]
fn parts<'a>(
    share: &'a mut Share<Monitor>,
) -> (&'a Monitor, Lookup<'a>, OnCore<'a>, &'a mut CoreWriter) {
    let (core, cores_in_use) = (share.core, share.cores_in_use);
    let (monitor, own) = share.parts();
    let lookup = Lookup {
        ledger: &monitor.ledger,
        local_pool: monitor.local_pool,
        guesses: &mut own.guesses,
    };
    let place = OnCore {
        core,
        cores_in_use,
        changes: &mut own.changes,
    };
    (monitor, lookup, place, &mut own.writer)
}

/// If it gives `None` after all, having added to the counter, it sets `is_ahead`.
#[inline(always)]
pub(super) fn alloc(
    share: &mut Share<Monitor>,
    call: &AllocCall,
    is_ahead: &Cell<bool>,
) -> Option<()> {
    let (
        Monitor {
            ledger,
            views,
            scopes,
            ..
        },
        mut lookup,
        place,
        writer,
    ) = parts(share);
    let Provenance { label, known } = call.from;
    let pool = lookup.pool(call.pool)?;
    let holder = lookup.holder(
        pool,
        label,
        scopes.complete_in_parallel(known.task, known.origin)?,
    )?;
    let announcer = views.prepare(writer, Some(holder), |_| call.event(holder))?;
    let (address, bytes) = (call.address, call.bytes);
    let target = ledger.aim(place, pool, address)?;
    // Every core adds to the counter, and the wait for it hides the wait for the target's lines.
    call.count();
    let admitted = ledger.admit_in_parallel(target, Block { holder, bytes }, announcer);
    if let (None, Some(counter)) = (admitted, call.counted) {
        counters::hold_back(counter, bytes as i64);
        is_ahead.set(true);
    }
    admitted
}

#[inline(always)]
pub(super) fn free(share: &mut Share<Monitor>, pool: PoolArgument, address: Address) -> Option<()> {
    let (Monitor { ledger, views, .. }, mut lookup, place, writer) = parts(share);
    let pool = lookup.pool(pool)?;
    let announcer = views.prepare(writer, None, |block: Block| block.freed(address))?;
    (ledger.release_in_parallel(ledger.aim(place, pool, address)?, announcer)).map(drop)
}
