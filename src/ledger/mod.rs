//! The ledger of live blocks: the one source of truth. It does no I/O and has no global state.

mod blocks;
mod census;
mod giving_way;
pub mod inspect;
mod lookup;
mod names;
mod parallel;
mod reading;
mod registry;
mod shard;
mod slots;
mod table;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::TryReserveError;
use std::ffi::CStr;

use portable_atomic::{AtomicU64, AtomicUsize};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{Address, HolderId, PoolId, SiteId, TextId, limits};
pub use blocks::Blocks;
pub use census::{Census, Loan};
use giving_way::Upkeep;
pub use lookup::Guesses;
use names::InternedNames;
use parallel::SharedPools;
pub use parallel::{Announce, Changes, OnCore};
pub use reading::Walk;
pub use shard::Block;
use slots::Slots;
pub use slots::{ID_BITS, Tenure};
use watch::Watch;
pub use watch::{Usage, WatchId};

/// Why the ledger did not take a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The limit on these things has been reached.
    Limit(&'static str),
    NoMemory,
    /// An id that the ledger never gave out, or that has given way.
    Handle,
}

impl From<TryReserveError> for Refusal {
    fn from(_: TryReserveError) -> Self {
        Self::NoMemory
    }
}

/// A label, a call site and a stack; any may be none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub label: TextId,
    pub site: SiteId,
    pub stack: TextId,
}

struct Pool {
    name: TextId,
    raw_name: &'static CStr,
    /// The address of a string literal that spells it, or 0. A caller who gives that is spared a comparison.
    literal: AtomicUsize,
    blocks: Blocks,
    live_bytes: u64,
    peak_bytes: u64,
    total_bytes: u64,
    /// Above this many live bytes, some watch needs attention. At most `MOST_LIVE_BYTES`.
    alarm: u64,
    unlabelled: HolderId,
    is_estimated: bool,
    /// Its place among the pools that threads share, if it has one.
    shared_as: Option<u8>,
    evictions: u64,
    evicted_bytes: u64,
    watches: Vec<(WatchId, Watch)>,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            name: TextId::NONE,
            raw_name: c"",
            literal: AtomicUsize::new(0),
            blocks: Blocks::new(),
            live_bytes: 0,
            peak_bytes: 0,
            total_bytes: 0,
            alarm: MOST_LIVE_BYTES,
            unlabelled: HolderId::NONE,
            is_estimated: false,
            shared_as: None,
            evictions: 0,
            evicted_bytes: 0,
            watches: Vec::new(),
        }
    }
}

#[derive(Default)]
struct HolderBalance {
    pool: PoolId,
    origin: Origin,
    live_bytes: AtomicU64,
    live_blocks: AtomicU64,
}

impl HolderBalance {
    fn empty(pool: PoolId, origin: Origin) -> Self {
        Self {
            pool,
            origin,
            ..Self::default()
        }
    }

    /// Amounts wrap, so that they can be negative.
    #[inline(always)]
    fn add(&mut self, bytes: u64, blocks: u64) {
        let (live_bytes, live_blocks) = (self.live_bytes.get_mut(), self.live_blocks.get_mut());
        *live_bytes = live_bytes.wrapping_add(bytes);
        *live_blocks = live_blocks.wrapping_add(blocks);
    }
}

pub struct Admission {
    /// The block that was live at the same address.
    pub replaced: Option<Block>,
    /// The caller must call [`Ledger::answer_alarm`].
    pub alarm: bool,
}

pub struct Ledger {
    pub names: InternedNames,
    pools: Slots<Pool>,
    pool_ids: FxHashMap<TextId, PoolId>,
    holders: Slots<HolderBalance>,
    /// Without each pool's unlabelled one.
    holder_ids: FxHashMap<(PoolId, Origin), HolderId>,
    /// Moves on as things are made, and when a census begins. Each thing knows that of its latest use.
    era: u32,
    upkeep: Upkeep,
    /// The one that is paused between two of its steps.
    census: Option<Census>,
    sharing: SharedPools,
    open_watches: usize,
    watches_made: u64,
}

const MOST_LIVE_BYTES: u64 = i64::MAX as u64;

fn saturated(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Pool {
    #[inline(always)]
    fn charge(&mut self, bytes: u64) {
        self.live_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        self.total_bytes = self.total_bytes.saturating_add(bytes);
    }
}

/// Pools are given by their bare ids.
impl Ledger {
    pub const fn new() -> Self {
        Self {
            names: InternedNames::new(),
            pools: Slots::new(limits::POOLS),
            pool_ids: FxHashMap::with_hasher(FxBuildHasher),
            holders: Slots::new(limits::HOLDERS),
            holder_ids: FxHashMap::with_hasher(FxBuildHasher),
            era: 0,
            upkeep: Upkeep::new(),
            census: None,
            sharing: SharedPools::new(),
            open_watches: 0,
            watches_made: 0,
        }
    }

    #[inline(always)]
    fn pool_mut(&mut self, id: PoolId) -> Result<&mut Pool, Refusal> {
        Ok(&mut self.pools.get_mut(id.0).ok_or(Refusal::Handle)?.value)
    }

    #[inline(always)]
    fn adjust(&mut self, id: HolderId, bytes: u64, blocks: u64) {
        let era = self.era;
        if let Some(holder) = self.holders.used(id.0) {
            if *holder.used_in.get_mut() == era {
                holder.value.add(bytes, blocks);
            } else {
                self.adjust_first_in_era(id, bytes, blocks);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn adjust_first_in_era(&mut self, id: HolderId, bytes: u64, blocks: u64) {
        self.count_before_change(id);
        if let Some(holder) = self.holders.used(id.0) {
            *holder.used_in.get_mut() = self.era;
            holder.value.add(bytes, blocks);
        }
    }

    #[inline(always)]
    fn discharge(&mut self, block: Block) {
        self.adjust(block.holder, block.bytes.wrapping_neg(), u64::MAX);
    }

    /// `block.holder` must be one of `pool`'s, and `block.bytes` at most `i64::MAX`.
    pub fn admit(
        &mut self,
        pool: PoolId,
        address: Address,
        block: Block,
    ) -> Result<Admission, Refusal> {
        let pool = self.pool_mut(pool)?;
        if pool.live_bytes + block.bytes > MOST_LIVE_BYTES {
            return Err(Refusal::Limit("live bytes in a pool"));
        }
        let replaced = (pool.blocks.insert(address, block)).ok_or(Refusal::NoMemory)?;
        pool.live_bytes -= replaced.map_or(0, |replaced| replaced.bytes);
        pool.charge(block.bytes);
        let alarm = pool.live_bytes > pool.alarm;
        replaced.inspect(|&replaced| self.discharge(replaced));
        self.adjust(block.holder, block.bytes, 1);
        Ok(Admission { replaced, alarm })
    }

    /// Starts fetching what an admission at `address` will need.
    #[inline(always)]
    pub fn expect(&mut self, pool: PoolId, address: Address) {
        if let Some(pool) = self.pools.used(pool.0) {
            pool.value.blocks.prefetch(address);
        }
    }

    /// The usual case of [`Self::admit`], with nothing that can fail or panic. False,
    /// with nothing changed, in any other case.
    #[inline(always)]
    pub fn admit_quickly(&mut self, pool: PoolId, address: Address, block: Block) -> bool {
        let Some(pool) = self.pools.used(pool.0).map(|pool| &mut pool.value) else {
            return false;
        };
        let admitted = pool.live_bytes + block.bytes <= pool.alarm
            && pool.blocks.insert_quickly(address, block);
        if admitted {
            pool.charge(block.bytes);
            self.adjust(block.holder, block.bytes, 1);
        }
        admitted
    }

    /// Likewise for [`Self::release`].
    #[inline(always)]
    pub fn release_quickly(&mut self, pool: PoolId, address: Address) -> Option<Block> {
        let pool = &mut self.pools.used(pool.0)?.value;
        let block = pool.blocks.remove_quickly(address)?;
        pool.live_bytes -= block.bytes;
        self.discharge(block);
        Some(block)
    }

    /// `None` if the block is not live in that pool.
    pub fn release(&mut self, pool: PoolId, address: Address) -> Option<Block> {
        let pool = self.pool_mut(pool).ok()?;
        let block = pool.blocks.remove(address)?;
        pool.live_bytes -= block.bytes;
        self.discharge(block);
        Some(block)
    }

    pub fn evict(&mut self, pool: PoolId, address: Address) -> Option<Block> {
        let block = self.release(pool, address)?;
        let pool = self.pool_mut(pool).ok()?;
        pool.evictions += 1;
        pool.evicted_bytes = pool.evicted_bytes.saturating_add(block.bytes);
        Some(block)
    }

    /// Returns the old tables, so that the caller can unmap them after letting go of the lock.
    pub fn clear(&mut self, id: PoolId) -> Result<Blocks, Refusal> {
        let pool = self.pool_mut(id)?;
        pool.live_bytes = 0;
        let blocks = std::mem::replace(&mut pool.blocks, Blocks::new());
        for holder_id in 1..=self.holders.highest() {
            if let Some(holder) = self.holders.used(holder_id).map(|it| &mut it.value)
                && holder.pool == id
                && let blocks @ 1.. = *holder.live_blocks.get_mut()
            {
                let bytes = holder.live_bytes.get_mut().wrapping_neg();
                self.adjust(HolderId(holder_id), bytes, blocks.wrapping_neg());
            }
        }
        Ok(blocks)
    }

    pub fn mark_estimated(&mut self, pool: PoolId) -> Result<(), Refusal> {
        self.pool_mut(pool)?.is_estimated = true;
        Ok(())
    }

    pub fn reset_peak(&mut self, pool: PoolId) -> Result<(), Refusal> {
        let pool = self.pool_mut(pool)?;
        pool.peak_bytes = pool.live_bytes;
        Ok(())
    }
}
