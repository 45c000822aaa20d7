//! Allocations and frees by many threads at once.
//!
//! During a *phase* the ledger is shared and keeps its shape. A thread locks only the table of
//! its block, and notes what it does to totals in its core's [`Changes`], which are merged when the
//! phase ends. Anything unusual is declined, with the ledger unchanged, and ends the phase.

use portable_atomic::{AtomicU64, AtomicU128, Ordering::*};

use super::blocks::{Blocks, HUGE, Stride};
use super::credit::{Account, Borrowing, Grouping, draw};
use super::{Block, Ledger};
use crate::model::{Address, HolderId, PoolId};
use crate::os::lock::{CORES, Padded, members};
use crate::os::memory::try_push;

/// Pools that threads can share at once.
pub(super) const POOLS: usize = 32;
pub(super) const HOLDERS: usize = 64;
/// Holds the credit when a phase begins.
const FIRST_ACCOUNT: usize = CORES;
/// Far enough below the limit on live bytes that no phase can pass it.
const MOST_SHARED_BYTES: u64 = 1 << 62;
/// Hooks that a core makes before the phase ends, so that its tables can be split.
const LONGEST_PHASE: u32 = 1 << 16;
/// Credit pays if a core makes this many hooks between two peaks, each of which ends a phase.
const CALM: u32 = 1 << 10;
/// Blocks' worth of credit that is enough for every core to have its own.
const PLENTY: u64 = CORES as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Counting {
    /// The pool stays below its peak.
    WithCredit,
    /// It is making new peaks, so all threads add to one total.
    WithOneTotal,
    NotAtAll,
}

struct Total {
    live_bytes: AtomicU64,
    /// In its place if changes are announced: the same, under the time of the latest change. So a
    /// recording has them in the same order, and so has the same peak.
    timed: AtomicU128,
}

impl Total {
    /// Gives the live bytes after the change, and its time, which is `earliest` or later.
    #[inline(always)]
    fn add(&self, wrapping: u64, earliest: Option<u64>) -> (u64, u64) {
        let Some(earliest) = earliest else {
            let before = self.live_bytes.fetch_add(wrapping, Relaxed);
            return (before.wrapping_add(wrapping), 0);
        };
        // A wrong guess costs less than a load, which would fetch the line twice.
        let mut seen = 0;
        loop {
            let live = (seen as u64).wrapping_add(wrapping);
            let time = earliest.max((seen >> 64) as u64 + 1);
            let changed = u128::from(time) << 64 | u128::from(live);
            match self.timed.compare_exchange(seen, changed, Relaxed, Relaxed) {
                Ok(_) => return (live, time),
                Err(now) => seen = now,
            }
        }
    }
}

/// Tells the views of one change.
pub trait Announce {
    /// The present time, made later than `after`; `None` if no view is listening.
    fn time_after(&mut self, after: u64) -> Option<u64>;
    /// `time` is no earlier than that.
    fn announce(self, time: u64, block: Block);
}

struct SharedPool {
    id: PoolId,
    counting: Counting,
    grouping: Grouping,
    /// Above this is a new peak, of the pool or of a scope, or a watermark.
    ceiling: u64,
    /// Above this, the phase must end.
    limit: u64,
    /// Hooks on the busiest core since it was last at its ceiling.
    calm_for: u32,
    total: Padded<Total>,
    accounts: [Padded<Account<AtomicU64>>; CORES + 1],
}

pub(super) struct Sharing {
    pools: Vec<SharedPool>,
    replaced: usize,
}

impl Sharing {
    pub const fn new() -> Self {
        Self {
            pools: Vec::new(),
            replaced: 0,
        }
    }
}

/// Sums wrap, so that they can be negative.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Change {
    /// Of the pool or holder; 0 if there is no change.
    pub id: u64,
    pub bytes: u64,
    pub blocks: u64,
    pub total_bytes: u64,
    /// The most live bytes that an allocation left in the pool, if that was above its ceiling.
    pub highest: u64,
}

impl Change {
    const NONE: Self = Self {
        id: 0,
        bytes: 0,
        blocks: 0,
        total_bytes: 0,
        highest: 0,
    };

    #[inline(always)]
    fn add(&mut self, id: u32, bytes: u64, blocks: u64) {
        self.id = id.into();
        self.bytes = self.bytes.wrapping_add(bytes);
        self.blocks = self.blocks.wrapping_add(blocks);
    }
}

/// What one core has done in a phase.
pub struct Changes {
    pub(super) pools: [Change; POOLS],
    /// Each at its id modulo the length. One that is displaced goes straight to its holder.
    pub(super) holders: [Change; HOLDERS],
    /// A bit for each of the above that is in use, or for each pool that lacked credit.
    pools_used: u64,
    holders_used: u64,
    pools_dry: u64,
    borrowing: Borrowing,
    /// Of allocations, and of frees.
    strides: [Stride; 2],
    pub hooks: u32,
    /// The same, when it last saw a new peak.
    hooks_at_peak: u32,
    /// The caller must end the phase before its hook returns.
    pub ends_phase: bool,
}

impl Changes {
    pub const fn new() -> Self {
        Self {
            pools: [Change::NONE; POOLS],
            holders: [Change::NONE; HOLDERS],
            pools_used: 0,
            holders_used: 0,
            pools_dry: 0,
            borrowing: Borrowing::NONE,
            strides: [Stride::NONE; 2],
            hooks: 0,
            hooks_at_peak: 0,
            ends_phase: false,
        }
    }
}

/// Where a thread is.
pub struct Place<'a> {
    pub core: usize,
    /// A bit for each.
    pub cores_in_use: u64,
    pub changes: &'a mut Changes,
}

/// Between phases.
impl Ledger {
    /// Prepares a pool for sharing, and says whether it is ready. Until then its allocations
    /// spread it over more tables, one at a time.
    pub fn share_pool(&mut self, id: PoolId) -> bool {
        let Some(place) = self.place_among_shared(id) else {
            return false;
        };
        let Ok(pool) = self.pool_mut(id) else {
            return false;
        };
        pool.shared_as = Some(place as u8);
        // A table that has been used costs a page.
        pool.blocks.spread_over(if place < 4 { 1024 } else { 64 })
    }

    fn place_among_shared(&mut self, id: PoolId) -> Option<usize> {
        let Sharing {
            pools, replaced, ..
        } = &mut self.sharing;
        if let Some(place) = pools.iter().position(|shared| shared.id == id) {
            return Some(place);
        }
        if pools.len() == POOLS {
            *replaced = (*replaced + 1) % POOLS;
            let old = std::mem::replace(&mut pools[*replaced].id, id);
            if let Some(old) = self.pools.get_mut(old.0) {
                old.value.shared_as = None;
                old.value.blocks.spread_over(1);
            }
            return Some(*replaced);
        }
        let zero = || AtomicU64::new(0);
        let shared = SharedPool {
            id,
            counting: Counting::WithOneTotal,
            grouping: Grouping::OneEach,
            ceiling: 0,
            limit: 0,
            calm_for: 0,
            total: Padded(Total {
                live_bytes: zero(),
                timed: AtomicU128::new(0),
            }),
            accounts: std::array::from_fn(|_| {
                let (bytes, time) = (zero(), zero());
                Padded(Account { bytes, time })
            }),
        };
        try_push(pools, shared).map(|()| pools.len() - 1)
    }

    pub fn begin_phase(&mut self) {
        for shared in &mut self.sharing.pools {
            let Some(pool) = self.pools.get(shared.id.0).map(|pool| &pool.value) else {
                continue;
            };
            shared.ceiling = pool.peak_bytes.min(pool.alarm).min(MOST_SHARED_BYTES);
            shared.limit = pool.lowest_watermark().min(MOST_SHARED_BYTES);
            let credit = shared.ceiling.checked_sub(pool.live_bytes);
            shared.counting = match shared.counting {
                _ if pool.live_bytes > MOST_SHARED_BYTES => Counting::NotAtAll,
                Counting::WithCredit if credit.is_some() => Counting::WithCredit,
                _ => Counting::WithOneTotal,
            };
            let usual_block = pool.live_bytes / pool.blocks.len().max(1) as u64;
            if credit.is_some_and(|credit| credit / PLENTY > usual_block) {
                shared.grouping = Grouping::OneEach;
            }
            *shared.total.0.live_bytes.get_mut() = pool.live_bytes;
            *shared.total.0.timed.get_mut() = pool.live_bytes.into();
            *shared.accounts[FIRST_ACCOUNT].0.bytes.get_mut() = credit.unwrap_or(0);
        }
    }

    /// Merges every core's changes, and gives `fire` the signal of each watermark that was passed.
    pub fn end_phase<'a>(
        &mut self,
        cores: impl Iterator<Item = (usize, &'a mut Changes)>,
        mut fire: impl FnMut(i32),
    ) {
        let mut sums = [Change::NONE; POOLS];
        let (mut used, mut dry, mut most_hooks) = (0, 0, 0);
        let (mut hooks, mut borrowings) = (0, 0);
        for (core, changes) in cores {
            for index in members(std::mem::take(&mut changes.holders_used)) {
                let change = std::mem::replace(&mut changes.holders[index], Change::NONE);
                self.adjust(HolderId(change.id as u32), change.bytes, change.blocks);
            }
            for place in members(changes.pools_used | changes.pools_dry) {
                let change = std::mem::replace(&mut changes.pools[place], Change::NONE);
                let sum = &mut sums[place];
                sum.add(0, change.bytes, change.blocks);
                sum.total_bytes = sum.total_bytes.saturating_add(change.total_bytes);
                sum.highest = sum.highest.max(change.highest);
                let shared = &mut self.sharing.pools[place];
                *shared.accounts[shared.grouping.account_of(core)]
                    .0
                    .bytes
                    .get_mut() = 0;
            }
            used |= std::mem::take(&mut changes.pools_used);
            dry |= std::mem::take(&mut changes.pools_dry);
            hooks += changes.hooks;
            borrowings += std::mem::take(&mut changes.borrowing.count);
            most_hooks = most_hooks.max(std::mem::take(&mut changes.hooks));
            (changes.hooks_at_peak, changes.ends_phase) = (0, false);
        }
        for place in members(used | dry) {
            let (shared, sum) = (&mut self.sharing.pools[place], sums[place]);
            if most_hooks >= CALM && borrowings > hooks / 32 {
                shared.grouping = Grouping::InFours;
            }
            shared.calm_for = shared.calm_for.saturating_add(most_hooks);
            if dry & 1 << place != 0 || sum.highest > shared.ceiling {
                if std::mem::take(&mut shared.calm_for) < CALM {
                    (shared.counting, shared.grouping) =
                        (Counting::WithOneTotal, Grouping::OneEach);
                }
            } else if shared.calm_for >= CALM {
                shared.counting = Counting::WithCredit;
            }
            if let Some(pool) = self.pools.get_mut(shared.id.0).map(|pool| &mut pool.value) {
                pool.live_bytes = pool.live_bytes.wrapping_add(sum.bytes);
                pool.total_bytes = pool.total_bytes.saturating_add(sum.total_bytes);
                pool.peak_bytes = pool.peak_bytes.max(sum.highest);
                pool.blocks.add_to_length(sum.blocks);
                if sum.highest > pool.alarm {
                    pool.reached(sum.highest, &mut fire);
                }
            }
        }
    }
}

/// During a phase.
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
            *change = Change::NONE;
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
        at: Place,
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
        at: Place,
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
