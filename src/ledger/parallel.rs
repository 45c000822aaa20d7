//! Allocations and frees by many threads at once.
//!
//! During a *phase* the ledger is shared and keeps its shape. A thread locks only the table of
//! its block, and notes what it does to totals in its core's [`Changes`], which are merged when the
//! phase ends. Anything unusual is declined, with the ledger unchanged, and ends the phase.

use portable_atomic::{AtomicU64, Ordering::*};

use super::blocks::{HUGE, Shard};
use super::credit::{Account, draw};
use super::{Block, Ledger};
use crate::model::{Address, HolderId, PoolId};
use crate::os::lock::{CORES, Padded, SpinGuard, SpinLock, members};
use crate::os::memory::try_push;

/// Pools that threads can share at once.
pub(super) const POOLS: usize = 32;
pub(super) const HOLDERS: usize = 64;
/// Holds the credit when a phase begins.
const FIRST_ACCOUNT: usize = CORES;
/// Far enough below the limit on live bytes that no phase can pass it.
const MOST_SHARED_BYTES: u64 = 1 << 62;
/// Hooks that a core makes before the phase ends, so that how it counts is thought over.
const PHASE_WITH_CREDIT: u32 = 1 << 16;
const PHASE_WITH_ONE_TOTAL: u32 = 1 << 12;
/// Credit pays if a core makes this many hooks between two peaks, each of which ends a phase.
const CALM: u32 = 1 << 10;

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
    /// That of the latest change. Only a recording needs it, to have the same order and so the same peak.
    time: SpinLock<u64>,
}

struct SharedPool {
    id: PoolId,
    counting: Counting,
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
    is_timed: bool,
}

impl Sharing {
    pub const fn new() -> Self {
        Self {
            pools: Vec::new(),
            replaced: 0,
            is_timed: false,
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
    /// The most live bytes that an allocation left in the pool, if that is known.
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
    lender: u8,
    pub hooks: u32,
    /// Hooks that found their table locked.
    pub collisions: u32,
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
            lender: 0,
            hooks: 0,
            collisions: 0,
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

/// The locks that a change needs.
struct Held<'a> {
    shard: SpinGuard<'a, Shard>,
    total_time: Option<SpinGuard<'a, u64>>,
}

impl Held<'_> {
    /// Has `announce` give the event a time later than all that it depends on.
    #[inline(always)]
    fn announce(&mut self, after: u64, announce: impl FnOnce(u64) -> u64) -> u64 {
        let total_time = self.total_time.as_deref().copied().unwrap_or(0);
        let time = announce(after.max(self.shard.time).max(total_time));
        self.shard.time = time;
        if let Some(total_time) = &mut self.total_time {
            **total_time = time;
        }
        time
    }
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
            ceiling: 0,
            limit: 0,
            calm_for: 0,
            total: Padded(Total {
                live_bytes: zero(),
                time: SpinLock::new(0),
            }),
            accounts: std::array::from_fn(|_| {
                let (bytes, time) = (zero(), zero());
                Padded(Account { bytes, time })
            }),
        };
        try_push(pools, shared).map(|()| pools.len() - 1)
    }

    /// If `is_timed`, every change will be announced.
    pub fn begin_phase(&mut self, is_timed: bool) {
        self.sharing.is_timed = is_timed;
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
            *shared.total.0.live_bytes.get_mut() = pool.live_bytes;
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
                *self.sharing.pools[place].accounts[core].0.bytes.get_mut() = 0;
            }
            used |= std::mem::take(&mut changes.pools_used);
            dry |= std::mem::take(&mut changes.pools_dry);
            most_hooks = most_hooks.max(std::mem::take(&mut changes.hooks));
            (changes.collisions, changes.ends_phase) = (0, false);
        }
        for place in members(used | dry) {
            let (shared, sum) = (&mut self.sharing.pools[place], sums[place]);
            shared.calm_for = shared.calm_for.saturating_add(most_hooks);
            if dry & 1 << place != 0 || sum.highest > shared.ceiling {
                if std::mem::take(&mut shared.calm_for) < CALM {
                    shared.counting = Counting::WithOneTotal;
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

/// During a phase. `announce` gets a time that its event must come after, and gives the event's own.
impl Ledger {
    #[inline(always)]
    fn shared(&self, id: PoolId) -> Option<(usize, &SharedPool)> {
        let place = usize::from(self.pools.get(id.0)?.value.shared_as?) % POOLS;
        let shared = self.sharing.pools.get(place)?;
        (shared.counting != Counting::NotAtAll).then_some((place, shared))
    }

    #[inline(always)]
    fn hold<'a>(
        &'a self,
        shared: &'a SharedPool,
        address: Address,
        changes: &mut Changes,
    ) -> Option<Held<'a>> {
        let shard = self.pools.get(shared.id.0)?.value.blocks.shard_for(address);
        let shard = shard.try_lock().or_else(|| {
            changes.collisions += 1;
            shard.lock_soon()
        })?;
        let time = &shared.total.0.time;
        let total_time = match self.sharing.is_timed && shared.counting == Counting::WithOneTotal {
            true => Some(time.try_lock().or_else(|| time.lock_soon())?),
            false => None,
        };
        Some(Held { shard, total_time })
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
        changes.ends_phase |= match shared.counting {
            Counting::WithCredit => changes.hooks >= PHASE_WITH_CREDIT,
            _ => changes.hooks >= PHASE_WITH_ONE_TOTAL,
        };
    }

    /// `None` if it is declined.
    #[inline(always)]
    pub fn admit_in_parallel(
        &self,
        at: Place,
        pool: PoolId,
        address: Address,
        block: Block,
        announce: impl FnOnce(u64) -> u64,
    ) -> Option<()> {
        let (place, shared) = self.shared(pool)?;
        let changes = at.changes;
        if block.bytes >= HUGE || !self.may_change(block.holder) {
            return None;
        }
        changes.pools_used |= 1 << place;
        let mut after = 0;
        if shared.counting == Counting::WithCredit {
            let others = at.cores_in_use | 1 << FIRST_ACCOUNT;
            let lender = &mut changes.lender;
            let drawn = draw(&shared.accounts, at.core, others, lender, block.bytes);
            changes.pools_dry |= u64::from(drawn.is_none()) << place;
            after = drawn?;
        }
        let mut held = self.hold(shared, address, changes)?;
        held.shard.insert(address, block).then_some(())?;
        let change = &mut changes.pools[place];
        if shared.counting == Counting::WithOneTotal {
            let live = shared.total.0.live_bytes.fetch_add(block.bytes, Relaxed) + block.bytes;
            change.highest = change.highest.max(live);
            changes.ends_phase |= live > shared.limit;
        }
        if self.sharing.is_timed {
            held.announce(after, announce);
        }
        drop(held);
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
        announce: impl FnOnce(Block, u64) -> u64,
    ) -> Option<Block> {
        let (place, shared) = self.shared(pool)?;
        let mut held = self.hold(shared, address, at.changes)?;
        let block = held
            .shard
            .remove(address, |holder| self.may_change(holder))?;
        at.changes.pools_used |= 1 << place;
        let time = match self.sharing.is_timed {
            true => held.announce(0, |after| announce(block, after)),
            false => 0,
        };
        // Before the table is let go, so that the address cannot be counted twice.
        match shared.counting {
            Counting::WithCredit => shared.accounts[at.core].0.pay_in(block.bytes, time),
            _ => shared.total.0.live_bytes.sub(block.bytes, Relaxed),
        }
        drop(held);
        let bytes = block.bytes.wrapping_neg();
        self.note(at.changes, place, block.holder, bytes, u64::MAX);
        Some(block)
    }
}
