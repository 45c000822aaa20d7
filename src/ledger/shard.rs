//! How a block is packed into a slot, and one table of them as threads share it.

use super::table::{BlockTable, Fit, Slot};
use crate::model::{Address, HolderId, limits};
use crate::os::lock::SpinLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub holder: HolderId,
    pub bytes: u64,
}

pub(super) const HOLDER_BITS: u32 = 20;
const _: () = assert!(limits::HOLDERS + limits::POOLS < 1 << HOLDER_BITS);
/// Sizes from here up (16 TiB) do not fit beside the holder in a slot.
pub(super) const HUGE: u64 = u64::MAX >> HOLDER_BITS;

#[inline(always)]
pub(super) fn pack(address: u64, block: Block) -> Slot {
    let value = block.bytes.min(HUGE) << HOLDER_BITS | u64::from(block.holder.0);
    Slot { address, value }
}

#[inline(always)]
pub(super) fn holder_in(value: u64) -> HolderId {
    HolderId(value as u32 & ((1 << HOLDER_BITS) - 1))
}

/// A table, with what threads need to share it.
pub(super) struct Shard {
    pub table: BlockTable,
    /// That of the latest event about one of its blocks in a parallel phase.
    pub time: u64,
}

/// A block that is not huge.
#[inline(always)]
pub(super) fn plain_block(value: u64) -> Block {
    Block {
        holder: holder_in(value),
        bytes: value >> HOLDER_BITS,
    }
}

#[inline(always)]
pub(super) fn is_plain(value: u64) -> bool {
    value >> HOLDER_BITS < HUGE
}

/// For parallel phases, which keep the pool's count of blocks themselves.
impl Shard {
    /// False if the address is taken, or there is no memory. The block is not huge.
    #[inline(always)]
    pub fn insert(&mut self, Address(address): Address, block: Block) -> bool {
        if self.table.is_full() {
            self.table.refit(Fit::Snug);
        }
        self.table.insert(pack(address, block))
    }

    /// Removes a block that is not huge, if it `accepts` its holder.
    #[inline(always)]
    pub fn remove(
        &mut self,
        Address(address): Address,
        accepts: impl FnOnce(HolderId) -> bool,
    ) -> Option<Block> {
        let shrinks = self.table.is_about_to_be_wasteful();
        let value = self.table.remove(
            address,
            #[inline(always)]
            |value| is_plain(value) && accepts(holder_in(value)),
        )?;
        if shrinks {
            self.table.refit(Fit::Snug);
        }
        Some(plain_block(value))
    }
}

/// One cache line.
#[repr(align(64))]
pub(super) struct LockedShard(pub SpinLock<Shard>);

impl LockedShard {
    pub const fn new(table: BlockTable) -> Self {
        Self(SpinLock::new(Shard { table, time: 0 }))
    }

    #[inline(always)]
    pub fn table(&mut self) -> &mut BlockTable {
        &mut self.0.get_mut().table
    }
}
