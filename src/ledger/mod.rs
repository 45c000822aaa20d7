//! The ledger of live blocks: the one source of truth. It does no I/O and has no global state.

mod blocks;
mod names;
mod reading;
mod registry;
mod table;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::TryReserveError;
use std::ffi::CStr;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{Address, HolderId, PoolId, SiteId, TextId};
pub use blocks::{Block, Blocks};
use names::{Guesses, Names};
pub use reading::{Defined, Walk};
use watch::Watch;
pub use watch::{Usage, WatchId};

/// Why the ledger did not take a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The limit on these things has been reached.
    Limit(&'static str),
    NoMemory,
    /// An id that the ledger never gave out.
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
    blocks: Blocks,
    live_bytes: u64,
    peak_bytes: u64,
    total_bytes: u64,
    /// Above this many live bytes, some watch needs attention. At most `MOST_LIVE_BYTES`.
    alarm: u64,
    unlabelled: HolderId,
    is_estimated: bool,
    evictions: u64,
    evicted_bytes: u64,
    watches: Vec<(WatchId, Watch)>,
}

struct Holder {
    pool: PoolId,
    origin: Origin,
    live_bytes: u64,
    live_blocks: u64,
}

pub struct Admission {
    /// The block that was live at the same address.
    pub replaced: Option<Block>,
    /// The caller must call [`Ledger::answer_alarm`].
    pub alarm: bool,
}

pub struct Ledger {
    pub names: Names,
    pools: Vec<Pool>,
    pool_ids: FxHashMap<TextId, PoolId>,
    pool_guesses: Guesses,
    holders: Vec<Holder>,
    holder_ids: FxHashMap<(PoolId, Origin), HolderId>,
    holder_guesses: Guesses,
    open_watches: usize,
    watches_made: u64,
}

const MOST_LIVE_BYTES: u64 = i64::MAX as u64;

fn saturated(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Ledger {
    pub const fn new() -> Self {
        Self {
            names: Names::new(),
            pools: Vec::new(),
            pool_ids: FxHashMap::with_hasher(FxBuildHasher),
            pool_guesses: Guesses::new(),
            holders: Vec::new(),
            holder_ids: FxHashMap::with_hasher(FxBuildHasher),
            holder_guesses: Guesses::new(),
            open_watches: 0,
            watches_made: 0,
        }
    }

    /// `block.holder` must be one of `pool`'s, and `block.bytes` at most `i64::MAX`.
    pub fn admit(
        &mut self,
        pool: PoolId,
        address: Address,
        block: Block,
    ) -> Result<Admission, Refusal> {
        let pool = self.pools.get_mut(pool.index()).ok_or(Refusal::Handle)?;
        if pool.live_bytes + block.bytes > MOST_LIVE_BYTES {
            return Err(Refusal::Limit("live bytes in a pool"));
        }
        let replaced = (pool.blocks.insert(address, block)).ok_or(Refusal::NoMemory)?;
        if let Some(replaced) = replaced {
            Self::discharge(pool, &mut self.holders, replaced);
        }
        Self::charge(pool, &mut self.holders, block);
        let alarm = pool.live_bytes > pool.alarm;
        Ok(Admission { replaced, alarm })
    }

    /// The usual case of [`Self::admit`], with nothing that can fail or panic. False,
    /// with nothing changed, in any other case.
    #[inline(always)]
    pub fn admit_quickly(&mut self, pool: PoolId, address: Address, block: Block) -> bool {
        let Some(pool) = self.pools.get_mut(pool.index()) else {
            return false;
        };
        let admitted = pool.live_bytes + block.bytes <= pool.alarm
            && pool.blocks.insert_quickly(address, block);
        if admitted {
            Self::charge(pool, &mut self.holders, block);
        }
        admitted
    }

    /// Likewise for [`Self::release`].
    #[inline(always)]
    pub fn release_quickly(&mut self, pool: PoolId, address: Address) -> Option<Block> {
        let pool = self.pools.get_mut(pool.index())?;
        let block = pool.blocks.remove_quickly(address)?;
        Self::discharge(pool, &mut self.holders, block);
        Some(block)
    }

    #[inline(always)]
    fn charge(pool: &mut Pool, holders: &mut [Holder], block: Block) {
        pool.live_bytes += block.bytes;
        pool.peak_bytes = pool.peak_bytes.max(pool.live_bytes);
        pool.total_bytes = pool.total_bytes.saturating_add(block.bytes);
        if let Some(holder) = holders.get_mut(block.holder.index()) {
            holder.live_bytes += block.bytes;
            holder.live_blocks += 1;
        }
    }

    /// `None` if the block is not live in that pool.
    pub fn release(&mut self, pool: PoolId, address: Address) -> Option<Block> {
        let pool = self.pools.get_mut(pool.index())?;
        let block = pool.blocks.remove(address)?;
        Self::discharge(pool, &mut self.holders, block);
        Some(block)
    }

    #[inline(always)]
    fn discharge(pool: &mut Pool, holders: &mut [Holder], block: Block) {
        pool.live_bytes -= block.bytes;
        if let Some(holder) = holders.get_mut(block.holder.index()) {
            holder.live_bytes -= block.bytes;
            holder.live_blocks -= 1;
        }
    }

    pub fn evict(&mut self, pool: PoolId, address: Address) -> Option<Block> {
        let block = self.release(pool, address)?;
        let pool = &mut self.pools[pool.index()];
        pool.evictions += 1;
        pool.evicted_bytes = pool.evicted_bytes.saturating_add(block.bytes);
        Some(block)
    }

    /// Returns the old tables, so that the caller can unmap them after letting go of the lock.
    pub fn clear(&mut self, id: PoolId) -> Result<Blocks, Refusal> {
        let pool = self.pools.get_mut(id.index()).ok_or(Refusal::Handle)?;
        pool.live_bytes = 0;
        for holder in self.holders.iter_mut().filter(|holder| holder.pool == id) {
            (holder.live_bytes, holder.live_blocks) = (0, 0);
        }
        Ok(std::mem::replace(&mut pool.blocks, Blocks::new()))
    }

    pub fn mark_estimated(&mut self, pool: PoolId) -> Result<(), Refusal> {
        self.pools
            .get_mut(pool.index())
            .ok_or(Refusal::Handle)?
            .is_estimated = true;
        Ok(())
    }

    pub fn reset_peak(&mut self, pool: PoolId) -> Result<(), Refusal> {
        let pool = self.pools.get_mut(pool.index()).ok_or(Refusal::Handle)?;
        pool.peak_bytes = pool.live_bytes;
        Ok(())
    }
}
