//! Allocating and freeing during a phase.

use portable_atomic::Ordering::Relaxed;

use super::changes::{Changes, Delta};
use super::credit::draw;
use super::{CALM, Counting, FIRST_ACCOUNT, HOLDERS, LONGEST_PHASE, POOLS, SharedPool};
use crate::ledger::blocks::Blocks;
use crate::ledger::shard::{HUGE, Shard};
use crate::ledger::{Block, Ledger};
use crate::model::{Address, HolderId, PoolId};
use crate::os::lock::SpinLock;
use crate::os::memory::prefetch_to_write;

/// Tells the views of one change.
pub trait Announce {
    /// The present time, made later than `after`; `None` if no view is listening.
    fn time_after(&mut self, after: u64) -> Option<u64>;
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
    account: usize,
}

impl Ledger {
    /// Also starts to fetch the lines that other cores may have. `None` if the pool is not shared.
    #[inline(always)]
    pub fn aim<'a>(&'a self, at: OnCore<'a>, pool: PoolId, address: Address) -> Option<Target<'a>> {
        let pool = &self.pools.get(pool.0)?.value;
        let place = usize::from(pool.shared_as?) % POOLS;
        let shared = self.sharing.pools.get(place)?;
        let account = shared.grouping.account_of(at.core);
        match shared.counting {
            Counting::WithCredit => prefetch_to_write(shared.accounts.get(account)?),
            Counting::WithOneTotal => {}
            Counting::NotAtAll => return None,
        }
        let shard = pool.blocks.shard_for(address);
        prefetch_to_write(shard);
        Some(Target {
            at,
            address,
            place,
            shared,
            blocks: &pool.blocks,
            shard,
            account,
        })
    }

    /// False if a census must list the holder before it changes.
    #[inline(always)]
    fn may_change(&self, id: HolderId) -> bool {
        self.holders.get(id.0).is_some_and(|holder| {
            let is_first_in_era = holder.used_in.load(Relaxed) != self.era;
            if is_first_in_era && self.census.is_none() {
                holder.used_in.store(self.era, Relaxed);
            }
            !is_first_in_era || self.census.is_none()
        })
    }

    #[inline(always)]
    fn note(&self, target: Target, id: HolderId, bytes: u64, blocks: u64) {
        let Target {
            at, place, shared, ..
        } = target;
        let (changes, index) = (at.changes, id.0 as usize % HOLDERS);
        let change = &mut changes.holders[index];
        if change.id != u64::from(id.0)
            && let Some(displaced) = self.holders.get(change.id as u32)
        {
            displaced.value.live_bytes.add(change.bytes, Relaxed);
            displaced.value.live_blocks.add(change.blocks, Relaxed);
            *change = Delta::NONE;
        }
        change.add(id.0, bytes, blocks);
        changes.holders_used |= 1 << index;
        changes.pools[place].add(shared.id.0, bytes, blocks);
        changes.hooks += 1;
        changes.ends_phase |= changes.hooks >= LONGEST_PHASE
            || shared.counting == Counting::WithOneTotal
                && changes.hooks - changes.hooks_at_peak >= 2 * CALM;
    }

    /// `None` if it is declined.
    #[inline(always)]
    pub fn admit_in_parallel(
        &self,
        target: Target,
        block: Block,
        mut views: impl Announce,
    ) -> Option<()> {
        let Target {
            address,
            place,
            shared,
            blocks,
            ..
        } = target;
        let changes = &mut *target.at.changes;
        if block.bytes >= HUGE || !self.may_change(block.holder) {
            return None;
        }
        changes.pools_used |= 1 << place;
        let mut shard = target.shard.lock_soon()?;
        shard.insert(address, block).then_some(())?;
        blocks.fetch_next(&mut changes.strides[0], address, &shard);
        // Shared lines come last here and first in a free, which may then find them still on this core.
        let mut after = 0;
        if shared.counting == Counting::WithCredit {
            let others = shared.grouping.accounts_of(target.at.cores_in_use) | 1 << FIRST_ACCOUNT;
            let drawn = draw(
                &shared.accounts,
                target.account,
                others,
                &mut changes.borrowing,
                block.bytes,
            );
            if drawn.is_none() {
                shard.remove(address, |_| true);
                changes.pools_dry |= 1 << place;
            }
            after = drawn?;
        }
        let change = &mut changes.pools[place];
        let mut time = views.time_after(after.max(shard.time));
        if shared.counting == Counting::WithOneTotal {
            let (live, in_order) = shared.total.0.add(block.bytes, time);
            if live > change.highest.max(shared.ceiling) {
                (change.highest, changes.hooks_at_peak) = (live, changes.hooks);
            }
            changes.ends_phase |= live > shared.limit;
            time = time.and(Some(in_order));
        }
        // With the table locked, so that no free of the block is written before this.
        if let Some(time) = time {
            shard.time = time;
            views.announce(time, block);
        }
        drop(shard);
        change.total_bytes = change.total_bytes.saturating_add(block.bytes);
        self.note(target, block.holder, block.bytes, 1);
        Some(())
    }

    /// `None` if it is declined.
    #[inline(always)]
    pub fn release_in_parallel(&self, target: Target, mut views: impl Announce) -> Option<Block> {
        let Target {
            address,
            place,
            shared,
            blocks,
            ..
        } = target;
        let changes = &mut *target.at.changes;
        let mut shard = target.shard.lock_soon()?;
        let block = shard.remove(address, |holder| self.may_change(holder))?;
        let mut time = views.time_after(shard.time);
        if shared.counting == Counting::WithOneTotal {
            time = time.and(Some(shared.total.0.add(block.bytes.wrapping_neg(), time).1));
        }
        if let Some(time) = time {
            shard.time = time;
            views.announce(time, block);
        }
        // After the event is written, and before the address can be counted again.
        if shared.counting == Counting::WithCredit {
            shared.accounts[target.account]
                .0
                .pay_in(block.bytes, time.unwrap_or(0));
        }
        blocks.fetch_next(&mut changes.strides[1], address, &shard);
        drop(shard);
        changes.pools_used |= 1 << place;
        let bytes = block.bytes.wrapping_neg();
        self.note(target, block.holder, bytes, u64::MAX);
        Some(block)
    }
}
