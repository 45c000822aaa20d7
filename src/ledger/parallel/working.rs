//! Allocating and freeing during a phase.

use portable_atomic::Ordering::Relaxed;

use super::changes::{Changes, Delta};
use super::credit::draw;
use super::{CALM, Counting, FIRST_ACCOUNT, HOLDERS, LONGEST_PHASE, POOLS, SharedPool};
use crate::ledger::blocks::Blocks;
use crate::ledger::shard::HUGE;
use crate::ledger::{Block, Ledger};
use crate::model::{Address, HolderId, PoolId};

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

impl Ledger {
    #[inline(always)]
    fn shared(&self, id: PoolId) -> Option<(usize, &SharedPool)> {
        let place = usize::from(self.pools.get(id.0)?.value.shared_as?) % POOLS;
        let shared = self.sharing.pools.get(place)?;
        (shared.counting != Counting::NotAtAll).then_some((place, shared))
    }

    #[inline(always)]
    fn blocks_of(&self, shared: &SharedPool) -> Option<&Blocks> {
        Some(&self.pools.get(shared.id.0)?.value.blocks)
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
    fn note(&self, changes: &mut Changes, place: usize, id: HolderId, bytes: u64, blocks: u64) {
        let (shared, index) = (&self.sharing.pools[place], id.0 as usize % HOLDERS);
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
        at: OnCore,
        pool: PoolId,
        address: Address,
        block: Block,
        mut views: impl Announce,
    ) -> Option<()> {
        let (place, shared) = self.shared(pool)?;
        let changes = at.changes;
        if block.bytes >= HUGE || !self.may_change(block.holder) {
            return None;
        }
        changes.pools_used |= 1 << place;
        let mut after = 0;
        if shared.counting == Counting::WithCredit {
            let own = shared.grouping.account_of(at.core);
            let others = shared.grouping.accounts_of(at.cores_in_use) | 1 << FIRST_ACCOUNT;
            let drawn = draw(
                &shared.accounts,
                own,
                others,
                &mut changes.borrowing,
                block.bytes,
            );
            changes.pools_dry |= u64::from(drawn.is_none()) << place;
            after = drawn?;
        }
        let blocks = self.blocks_of(shared)?;
        let mut shard = blocks.shard_for(address).lock_soon()?;
        shard.insert(address, block).then_some(())?;
        blocks.fetch_next(&mut changes.strides[0], address, &shard);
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
        self.note(changes, place, block.holder, block.bytes, 1);
        Some(())
    }

    /// `None` if it is declined.
    #[inline(always)]
    pub fn release_in_parallel(
        &self,
        at: OnCore,
        pool: PoolId,
        address: Address,
        mut views: impl Announce,
    ) -> Option<Block> {
        let (place, shared) = self.shared(pool)?;
        let blocks = self.blocks_of(shared)?;
        let mut shard = blocks.shard_for(address).lock_soon()?;
        let block = shard.remove(address, |holder| self.may_change(holder))?;
        blocks.fetch_next(&mut at.changes.strides[1], address, &shard);
        at.changes.pools_used |= 1 << place;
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
            shared.accounts[shared.grouping.account_of(at.core)]
                .0
                .pay_in(block.bytes, time.unwrap_or(0));
        }
        drop(shard);
        let bytes = block.bytes.wrapping_neg();
        self.note(at.changes, place, block.holder, bytes, u64::MAX);
        Some(block)
    }
}
