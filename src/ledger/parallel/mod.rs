//! Allocations and frees by many threads at once.
//!
//! During a *phase* the ledger is shared and keeps its shape. A thread locks only the table of
//! its block, and notes what it does to totals in its core's [`Changes`], which are merged when the
//! phase ends. Anything unusual is declined, with the ledger unchanged, and ends the phase.

mod changes;
mod credit;
mod total;
mod working;

use portable_atomic::{AtomicU64, AtomicU128};

use super::Ledger;
use crate::model::{HolderId, PoolId};
use crate::os::lock::{CORES, Padded, members};
use crate::os::memory::try_push;
pub use changes::Changes;
pub(super) use changes::Delta;
use credit::Account;
use total::SharedTotal;
pub use working::{Announce, OnCore};

/// Pools that threads can share at once.
pub(super) const POOLS: usize = 32;
pub(super) const HOLDERS: usize = 64;
/// Holds the credit when a phase begins.
const FIRST_ACCOUNT: usize = CORES;
/// Far enough below the limit on live bytes that no phase can pass it.
const MOST_SHARED_BYTES: u64 = 1 << 62;
/// Hooks that a core makes before the phase ends, so that its tables can be split.
const LONGEST_PHASE: u32 = 1 << 16;
/// Credit pays once a core has made this many hooks with no new peak.
const CALM: u32 = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Counting {
    /// The pool stays below its peak.
    WithCredit,
    /// It is making new peaks, so all threads add to one total.
    WithOneTotal,
    NotAtAll,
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
    total: Padded<SharedTotal>,
    accounts: [Padded<Account<AtomicU64>>; CORES + 1],
}

pub(super) struct SharedPools {
    pools: Vec<SharedPool>,
    replaced: usize,
}

impl SharedPools {
    pub const fn new() -> Self {
        Self {
            pools: Vec::new(),
            replaced: 0,
        }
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
        let SharedPools {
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
            total: Padded(SharedTotal {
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
            *shared.total.0.live_bytes.get_mut() = pool.live_bytes;
            *shared.total.0.timed.get_mut() = pool.live_bytes.into();
            *shared.accounts[FIRST_ACCOUNT].0.bytes.get_mut() = credit.unwrap_or(0);
        }
    }

    /// Merges every core's changes, and gives `fire` the signal of each watermark that was passed.
    /// Says whether any pool passed its peak.
    pub fn end_phase<'a>(
        &mut self,
        cores: impl Iterator<Item = (usize, &'a mut Changes)>,
        mut fire: impl FnMut(i32),
    ) -> bool {
        let mut sums = [Delta::NONE; POOLS];
        let (mut used, mut dry, mut most_hooks) = (0, 0, 0);
        for (core, changes) in cores {
            for index in members(std::mem::take(&mut changes.holders_used)) {
                let change = std::mem::replace(&mut changes.holders[index], Delta::NONE);
                self.adjust(HolderId(change.id as u32), change.bytes, change.blocks);
            }
            for place in members(changes.pools_used) {
                let change = std::mem::replace(&mut changes.pools[place], Delta::NONE);
                let sum = &mut sums[place];
                sum.add(change.bytes, change.blocks);
                sum.total_bytes = sum.total_bytes.saturating_add(change.total_bytes);
                sum.highest = sum.highest.max(change.highest);
                let shared = &mut self.sharing.pools[place];
                *shared.accounts[core].0.bytes.get_mut() = 0;
            }
            used |= std::mem::take(&mut changes.pools_used);
            dry |= std::mem::take(&mut changes.pools_dry);
            most_hooks = most_hooks.max(std::mem::take(&mut changes.hooks));
            (changes.hooks_at_peak, changes.ends_phase) = (0, false);
        }
        let mut made_a_peak = false;
        for place in members(used) {
            let (shared, sum) = (&mut self.sharing.pools[place], sums[place]);
            shared.calm_for = shared.calm_for.saturating_add(most_hooks);
            if dry & 1 << place != 0 || sum.highest > shared.ceiling {
                (shared.counting, shared.calm_for) = (Counting::WithOneTotal, 0);
            } else if shared.calm_for >= CALM {
                shared.counting = Counting::WithCredit;
            }
            if let Some(pool) = self.pools.get_mut(shared.id.0).map(|pool| &mut pool.value) {
                pool.live_bytes = pool.live_bytes.wrapping_add(sum.bytes);
                pool.total_bytes = pool.total_bytes.saturating_add(sum.total_bytes);
                made_a_peak |= sum.highest > pool.peak_bytes;
                pool.peak_bytes = pool.peak_bytes.max(sum.highest);
                pool.blocks.add_to_length(sum.blocks);
                if sum.highest > pool.alarm {
                    pool.reached(sum.highest, &mut fire);
                }
            }
        }
        made_a_peak
    }
}
