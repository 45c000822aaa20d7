//! The live blocks of one pool, by address.
//!
//! They are spread over many small tables by linear hashing, so growing or shrinking moves a few
//! thousand blocks at a time however many there are.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::table::{Fit, Slot, Table, mix};
use crate::model::{Address, HolderId, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub holder: HolderId,
    pub bytes: u64,
}

const HOLDER_BITS: u32 = 20;
const _: () = assert!(limits::HOLDERS + limits::POOLS < 1 << HOLDER_BITS);
/// Sizes from here up (16 TiB) do not fit beside the holder in a slot.
const HUGE: u64 = u64::MAX >> HOLDER_BITS;

const SPLIT_AT: usize = 4096;
const MERGE_AT: usize = 1536;

#[inline(always)]
fn pack(address: u64, block: Block) -> Slot {
    let value = block.bytes.min(HUGE) << HOLDER_BITS | u64::from(block.holder.0);
    Slot { address, value }
}

#[inline(always)]
fn holder_in(value: u64) -> HolderId {
    HolderId(value as u32 & ((1 << HOLDER_BITS) - 1))
}

/// Allocators tend to hand out addresses, and programs to free them, in even steps. In a pool too
/// large for the cache, fetching the slot a few steps ahead hides the miss.
struct Stride {
    address: u64,
    step: u64,
}

impl Stride {
    const NONE: Self = Self {
        address: 0,
        step: 0,
    };

    /// An address that will come soon, if the last two steps were equal.
    #[inline(always)]
    fn next_after(&mut self, address: u64) -> Option<u64> {
        const STEPS_AHEAD: u64 = 8;
        let step = address.wrapping_sub(self.address);
        let is_even = std::mem::replace(self, Self { address, step }).step == step;
        is_even.then(|| address.wrapping_add(step.wrapping_mul(STEPS_AHEAD)))
    }
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

/// Neighbouring addresses share a table, which spares the cache and the TLB.
#[inline(always)]
fn region(address: u64) -> u32 {
    (mix(address >> 13) >> 32) as u32
}

/// How far a walk over a pool has come.
///
/// It counts in bit-reversed region order, in which each table is one range however tables have
/// split or merged. So a walk can be paused, and "has it passed this address?" stays well defined.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor(u64);

impl Cursor {
    pub fn has_passed(self, address: Address) -> bool {
        u64::from(region(address.0).reverse_bits()) < self.0
    }

    pub fn is_at_end(self) -> bool {
        self.0 > u32::MAX.into()
    }
}

pub struct Blocks {
    /// Table 0 is inline: most pools never need another.
    first: Table,
    others: Vec<Table>,
    len: usize,
    strides: [Stride; 2],
    huge_sizes: FxHashMap<u64, u64>,
}

impl Blocks {
    pub const fn new() -> Self {
        Self {
            first: Table::new(),
            others: Vec::new(),
            len: 0,
            strides: [Stride::NONE; 2],
            huge_sizes: FxHashMap::with_hasher(FxBuildHasher),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Covers the highest table number.
    #[inline(always)]
    fn mask(last: usize) -> usize {
        usize::MAX.unbounded_shr(last.leading_zeros())
    }

    #[inline(always)]
    fn table_number(&self, region: u32) -> usize {
        let (last, mask) = (self.others.len(), Self::mask(self.others.len()));
        let number = region as usize & mask;
        std::hint::select_unpredictable(number > last, number & mask >> 1, number)
    }

    fn table(&self, number: usize) -> &Table {
        self.others
            .get(number.wrapping_sub(1))
            .unwrap_or(&self.first)
    }

    #[inline(always)]
    fn table_mut(&mut self, number: usize) -> &mut Table {
        let other = self.others.get_mut(number.wrapping_sub(1));
        other.unwrap_or(&mut self.first)
    }

    #[inline(always)]
    fn table_for(&mut self, address: u64) -> &mut Table {
        self.table_mut(self.table_number(region(address)))
    }

    /// [`Self::table_for`], which also prefetches if the pool is large.
    #[inline(always)]
    fn approach(&mut self, address: u64, direction: Direction) -> &mut Table {
        if self.others.is_empty() {
            &mut self.first
        } else {
            self.approach_among_many(address, direction)
        }
    }

    #[inline(never)]
    fn approach_among_many(&mut self, address: u64, direction: Direction) -> &mut Table {
        if let Some(upcoming) = self.strides[direction as usize].next_after(address) {
            self.table_for(upcoming).prefetch(upcoming);
        }
        self.table_for(address)
    }

    fn fit(&self) -> Fit {
        if self.others.is_empty() {
            Fit::Sparse
        } else {
            Fit::Snug
        }
    }

    /// Adds a block if that takes nothing but a free slot.
    #[inline(always)]
    pub fn insert_quickly(&mut self, Address(address): Address, block: Block) -> bool {
        let inserted = block.bytes < HUGE
            && (self.others.is_empty() || !self.owes_a_split())
            && self
                .approach(address, Direction::In)
                .insert(pack(address, block));
        self.len += usize::from(inserted);
        inserted
    }

    /// Removes a block if that takes nothing but emptying a slot.
    #[inline(always)]
    pub fn remove_quickly(&mut self, Address(address): Address) -> Option<Block> {
        if self.len <= self.others.len() * MERGE_AT {
            return None;
        }
        let table = self.approach(address, Direction::Out);
        if table.is_about_to_be_wasteful() {
            return None;
        }
        let value = table.remove(address, (HUGE << HOLDER_BITS) - 1)?;
        self.len -= 1;
        Some(Block {
            holder: holder_in(value),
            bytes: value >> HOLDER_BITS,
        })
    }

    /// Adds a block, and returns the one that it replaces. The outer `None` means no memory.
    pub fn insert(&mut self, Address(address): Address, block: Block) -> Option<Option<Block>> {
        if block.bytes >= HUGE {
            self.huge_sizes.try_reserve(1).ok()?;
        }
        if self.owes_a_split() {
            _ = self.split();
        }
        let fit = self.fit();
        let table = self.table_for(address);
        if table.is_full() {
            table.refit(fit)?;
        }
        let replaced = self.table_for(address).remove(address, u64::MAX);
        let replaced = replaced.map(|value| self.take(Slot { address, value }));
        self.table_for(address).insert(pack(address, block));
        if block.bytes >= HUGE {
            self.huge_sizes.insert(address, block.bytes);
        }
        self.len += 1;
        Some(replaced)
    }

    pub fn remove(&mut self, Address(address): Address) -> Option<Block> {
        let fit = self.fit();
        let table = self.table_for(address);
        let shrinks = table.is_about_to_be_wasteful();
        let value = table.remove(address, u64::MAX)?;
        if shrinks {
            table.refit(fit);
        }
        let block = self.take(Slot { address, value });
        if self.len < self.others.len() * MERGE_AT {
            self.merge();
        }
        Some(block)
    }

    #[inline(always)]
    fn unpack(&self, slot: Slot) -> Block {
        let holder = holder_in(slot.value);
        let bytes = match slot.value >> HOLDER_BITS {
            HUGE => self.huge_size(slot.address),
            bytes => bytes,
        };
        Block { holder, bytes }
    }

    /// Accounts for a slot that has left its table.
    #[inline(always)]
    fn take(&mut self, slot: Slot) -> Block {
        let block = self.unpack(slot);
        if block.bytes >= HUGE {
            self.forget_huge(slot.address);
        }
        self.len -= 1;
        block
    }

    #[cold]
    fn huge_size(&self, address: u64) -> u64 {
        self.huge_sizes.get(&address).copied().unwrap_or(HUGE)
    }

    #[cold]
    fn forget_huge(&mut self, address: u64) {
        self.huge_sizes.remove(&address);
    }

    /// A split has a hook to itself, rather than waiting for a table to fill: they fill in waves,
    /// and new pages can cost a virtual machine 50 µs each.
    #[inline(always)]
    fn owes_a_split(&self) -> bool {
        self.len >= (self.others.len() + 2) * SPLIT_AT
    }

    #[cold]
    fn split(&mut self) -> Option<()> {
        self.others.try_reserve(1).ok()?;
        let new = self.others.len() + 1;
        let mask = Self::mask(new);
        let old = self.table_mut(new & mask >> 1);
        let moves = |slot: &Slot| region(slot.address) as usize & mask == new;
        let moving = old.iter().filter(moves).count();
        let moved = Table::holding(moving, old.iter().filter(moves), Fit::Snug)?;
        *old = Table::holding(
            old.len() - moving,
            old.iter().filter(|slot| !moves(slot)),
            Fit::Snug,
        )?;
        self.others.push(moved);
        Some(())
    }

    #[cold]
    fn merge(&mut self) -> Option<()> {
        let last = self.others.len();
        let into = last & Self::mask(last) >> 1;
        let (kept, leaving) = (self.table(into), self.table(last));
        let blocks = kept.iter().chain(leaving.iter());
        *self.table_mut(into) = Table::holding(kept.len() + leaving.len(), blocks, Fit::Snug)?;
        self.others.pop();
        Some(())
    }

    /// Visits one table's worth of the blocks that `cursor` has not passed, and moves it on.
    pub fn walk(&self, cursor: &mut Cursor, mut visit: impl FnMut(Address, Block)) {
        let position = (cursor.0 as u32).reverse_bits();
        let number = self.table_number(position);
        for slot in self.table(number).iter() {
            if !cursor.has_passed(Address(slot.address)) {
                visit(Address(slot.address), self.unpack(slot));
            }
        }
        let mask = Self::mask(self.others.len());
        let is_split = number | (mask ^ mask >> 1) <= self.others.len();
        let significant = if is_split { mask } else { mask >> 1 } as u32;
        cursor.0 = u64::from((position | !significant).reverse_bits()) + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_keep_pace_with_growth_one_at_a_time() {
        let mut blocks = Blocks::new();
        let block = Block {
            holder: HolderId(1),
            bytes: 256,
        };
        for address in (0..40 * SPLIT_AT as u64).map(|n| Address(n * 256)) {
            let tables = blocks.others.len();
            if !blocks.insert_quickly(address, block) {
                assert_eq!(blocks.insert(address, block), Some(None));
            }
            assert!(blocks.others.len() <= tables + 1);
            assert!(tables == 0 || blocks.len() <= (blocks.others.len() + 2) * SPLIT_AT);
        }
        assert_eq!(blocks.others.len(), 38);
    }
}
