//! Allocating and freeing during a phase.

use portable_atomic::{AtomicU64, Ordering::Relaxed};

use super::changes::Changes;
use super::credit::{Account, borrow};
use super::{Counting, FIRST_ACCOUNT, POOLS, SharedPool};
use crate::ledger::blocks::Blocks;
use crate::ledger::shard::{HUGE, Shard};
use crate::ledger::{Block, Ledger};
use crate::model::{Address, HolderId, PoolId};
use crate::os::lock::SpinLock;
use crate::os::memory::prefetch_to_write;

/// Tells the views of one change.
pub trait Announce {
    /// The present time, made later than `after`.
    fn time_after(&mut self, after: u64) -> u64;
    /// `time` is no earlier than that.
    fn announce(self, time: u64, block: Block);
}

/// Where a thread is.
pub struct OnCore<'a> {
    pub core: usize,
    /// A bit for each.
    pub cores_in_use: u64,
    pub changes: &'a mut Changes,
}

/// What one allocation or free will work on.
pub struct Target<'a> {
    at: OnCore<'a>,
    address: Address,
    /// Of the pool, among the shared ones.
    place: usize,
    shared: &'a SharedPool,
    blocks: &'a Blocks,
    shard: &'a SpinLock<Shard>,
    account: &'a Account<AtomicU64>,
}

impl Ledger {
    /// Also starts to fetch the pool's credit, which other cores may have. `None` if it is not shared.
    #[inline(always)]
    pub fn aim<'a>(&'a self, at: OnCore<'a>, id: PoolId, address: Address) -> Option<Target<'a>> {
        let pool = &self.pools.get(id.0)?.value;
        let place = usize::from(pool.shared_as?) % POOLS;
        let shared = self.sharing.pools.get(place)?;
        let account = &shared.accounts.get(at.core)?.0;
        match shared.counting {
            Counting::WithCredit => prefetch_to_write(account),
            Counting::WithOneTotal => {}
            Counting::NotAtAll => return None,
        }
        at.changes.begin_pool(place, id);
        Some(Target {
            at,
            address,
            place,
            shared,
            blocks: &pool.blocks,
            shard: pool.blocks.shard_for(address),
            account,
        })
    }

    /// Gives the holder its place in `changes`. False if a census must list it before it changes.
    #[inline(always)]
    fn may_change(&self, changes: &mut Changes, id: HolderId) -> bool {
        changes.of_holder(id).id == u64::from(id.0) || self.begin_holder(changes, id)
    }

    #[inline(never)]
    fn begin_holder(&self, changes: &mut Changes, id: HolderId) -> bool {
        let Some(holder) = self.holders.get(id.0) else {
            return false;
        };
        if holder.used_in.load(Relaxed) != self.era {
            if self.census.is_some() {
                return false;
            }
            holder.used_in.store(self.era, Relaxed);
        }
        let change = changes.begin_holder(id);
        if let Some(displaced) = self.holders.get(change.id as u32) {
            displaced.value.live_bytes.add(change.bytes, Relaxed);
            displaced.value.live_blocks.add(change.blocks, Relaxed);
        }
        true
    }

    /// `None` if it is declined. It calls `count` once it cannot be.
    #[inline(always)]
    pub fn admit_in_parallel(
        &self,
        target: Target,
        block: Block,
        count: impl FnOnce(),
        mut views: Option<impl Announce>,
    ) -> Option<()> {
        let Target {
            at,
            address,
            place,
            shared,
            ..
        } = target;
        let changes = at.changes;
        if block.bytes >= HUGE || !self.may_change(changes, block.holder) {
            return None;
        }
        let mut shard = target.shard.lock_soon()?;
        shard.insert(address, block).then_some(())?;
        (target.blocks).fetch_next(&mut changes.strides[0], address, &shard);
        // Shared lines come last here and first in a free, which may then find them still on this core.
        let mut after = 0;
        if shared.counting == Counting::WithCredit {
            let (others, lender) = (at.cores_in_use | 1 << FIRST_ACCOUNT, &mut changes.lender);
            let borrow = move |missing| borrow(&shared.accounts, at.core, others, lender, missing);
            let drawn = target.account.draw(block.bytes, borrow);
            if drawn.is_none() {
                shard.remove(address, |_| true);
                changes.pools_dry |= 1 << place;
            }
            after = drawn?;
        }
        count();
        changes.note(place, block.holder, block.bytes, 1);
        let change = &mut changes.pools[place];
        change.total_bytes = change.total_bytes.saturating_add(block.bytes);
        let mut time = views
            .as_mut()
            .map(|views| views.time_after(after.max(shard.time)));
        if shared.counting == Counting::WithOneTotal {
            let (live, in_order) = shared.total.0.add(block.bytes, time);
            if live > change.highest.max(shared.ceiling) {
                (change.highest, changes.hooks_at_peak) = (live, changes.hooks);
            }
            changes.ends_phase |= live > shared.limit || changes.is_calm();
            time = time.and(Some(in_order));
        }
        // With the table locked, so that no free of the block is written before this.
        if let Some((views, time)) = views.zip(time) {
            shard.time = time;
            views.announce(time, block);
        }
        Some(())
    }

    /// `None` if it is declined.
    #[inline(always)]
    pub fn release_in_parallel(
        &self,
        target: Target,
        mut views: Option<impl Announce>,
    ) -> Option<Block> {
        let Target {
            address,
            place,
            shared,
            ..
        } = target;
        let changes = target.at.changes;
        let mut shard = target.shard.lock_soon()?;
        let block = shard.remove(
            address,
            #[inline(always)]
            |holder| self.may_change(changes, holder),
        )?;
        let bytes = block.bytes.wrapping_neg();
        let mut time = views.as_mut().map(|views| views.time_after(shard.time));
        if shared.counting == Counting::WithOneTotal {
            time = time.and(Some(shared.total.0.add(bytes, time).1));
            changes.ends_phase |= changes.is_calm();
        }
        if let Some((views, time)) = views.zip(time) {
            shard.time = time;
            views.announce(time, block);
        }
        // After the event is written, and before the address can be counted again.
        if shared.counting == Counting::WithCredit {
            target.account.pay_in(block.bytes, time.unwrap_or(0));
        }
        (target.blocks).fetch_next(&mut changes.strides[1], address, &shard);
        drop(shard);
        changes.note(place, block.holder, bytes, u64::MAX);
        Some(block)
    }
}
