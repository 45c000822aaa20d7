//! The live blocks of one pool, by address.
//!
//! They are spread over many small tables by linear hashing, so growing or shrinking moves a few
//! thousand blocks at a time however many there are.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::shard::{
    Block, HOLDER_BITS, HUGE, LockedShard, Shard, holder_in, is_plain, pack, plain_block,
};
use super::table::{BlockTable, Fit, Slot, mix};
use crate::model::Address;
use crate::os::lock::SpinLock;
use crate::os::memory::prefetch_to_write;

const REGION_BITS: u32 = 13;
const SPLIT_AT: usize = 4096;
const MERGE_AT: usize = 1536;
/// Blocks that come or go before a split or merge that found no memory is tried again.
const RETRY_AFTER: usize = 4096;

/// Allocators tend to hand out addresses, and programs to free them, in even steps. In a pool too
/// large for the cache, fetching the slot a few steps ahead hides the miss.
pub(super) struct Stride {
    address: u64,
    step: u64,
}

impl Stride {
    pub const NONE: Self = Self {
        address: 0,
        step: 0,
    };

    /// The step to `address`, if it is the same as the one before.
    #[inline(always)]
    fn even_step_to(&mut self, address: u64) -> Option<u64> {
        let step = address.wrapping_sub(self.address);
        (std::mem::replace(self, Self { address, step }).step == step).then_some(step)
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
    (mix(address >> REGION_BITS) >> 32) as u32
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
    first: LockedShard,
    others: Vec<LockedShard>,
    /// Covers the highest table number.
    mask: usize,
    pub(super) len: usize,
    /// From this many blocks up a split is owed, and below the next, a merge.
    split_from: usize,
    merge_below: usize,
    fewest_tables: usize,
    strides: [Stride; 2],
    huge_sizes: FxHashMap<u64, u64>,
}

impl Blocks {
    pub const fn new() -> Self {
        Self {
            first: LockedShard::new(BlockTable::new()),
            others: Vec::new(),
            mask: 0,
            len: 0,
            split_from: 2 * SPLIT_AT,
            merge_below: 0,
            fewest_tables: 1,
            strides: [Stride::NONE; 2],
            huge_sizes: FxHashMap::with_hasher(FxBuildHasher),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub(super) fn add_to_length(&mut self, wrapping: u64) {
        self.len = self.len.wrapping_add(wrapping as usize);
    }

    /// Asks for at least `tables`, so that threads rarely meet in one. Says whether no split is owed.
    pub(super) fn spread_over(&mut self, tables: usize) -> bool {
        if std::mem::replace(&mut self.fewest_tables, tables) != tables {
            self.set_thresholds();
        }
        !self.owes_a_split()
    }

    fn set_thresholds(&mut self) {
        let tables = self.others.len() + 1;
        self.mask = Self::mask(tables - 1);
        self.split_from = usize::from(tables >= self.fewest_tables) * (tables + 1) * SPLIT_AT;
        self.merge_below = usize::from(tables > self.fewest_tables) * (tables - 1) * MERGE_AT;
    }

    fn mask(last: usize) -> usize {
        usize::MAX.unbounded_shr(last.leading_zeros())
    }

    #[inline(always)]
    fn table_number(&self, region: u32) -> usize {
        let (last, mask) = (self.others.len(), self.mask);
        let number = region as usize & mask;
        std::hint::select_unpredictable(number > last, number & mask >> 1, number)
    }

    #[inline(always)]
    fn shard(&self, number: usize) -> &SpinLock<Shard> {
        &(self
            .others
            .get(number.wrapping_sub(1))
            .unwrap_or(&self.first))
        .0
    }

    #[inline(always)]
    pub(super) fn shard_for(&self, Address(address): Address) -> &SpinLock<Shard> {
        self.shard(self.table_number(region(address)))
    }

    #[inline(always)]
    fn table_mut(&mut self, number: usize) -> &mut BlockTable {
        let other = self.others.get_mut(number.wrapping_sub(1));
        other.unwrap_or(&mut self.first).table()
    }

    #[inline(always)]
    fn table_for(&mut self, address: u64) -> &mut BlockTable {
        self.table_mut(self.table_number(region(address)))
    }

    #[inline(always)]
    pub fn prefetch(&mut self, Address(address): Address) {
        self.table_for(address).prefetch(address);
    }

    /// [`Self::table_for`], which also prefetches if the pool is large.
    #[inline(always)]
    fn approach(&mut self, address: u64, direction: Direction) -> &mut BlockTable {
        if self.others.is_empty() {
            self.first.table()
        } else {
            self.approach_among_many(address, direction)
        }
    }

    #[inline(never)]
    fn approach_among_many(&mut self, address: u64, direction: Direction) -> &mut BlockTable {
        const STEPS_AHEAD: u64 = 8;
        if let Some(step) = self.strides[direction as usize].even_step_to(address) {
            let upcoming = address.wrapping_add(step.wrapping_mul(STEPS_AHEAD));
            self.table_for(upcoming).prefetch(upcoming);
        }
        self.table_for(address)
    }

    /// In a parallel phase, another core has probably used the next block's table since we did.
    /// `held` is the shard of `address`.
    #[inline(always)]
    pub(super) fn fetch_next(&self, stride: &mut Stride, Address(address): Address, held: &Shard) {
        let Some(step) = stride.even_step_to(address) else {
            return;
        };
        let next = address.wrapping_add(step);
        let is_near = |one: u64, other: u64| (one ^ other) >> REGION_BITS == 0;
        if is_near(address, next) {
            held.table.prefetch_to_write(next);
        } else if let Some(shard) = self.shard_for(Address(next)).try_lock() {
            shard.table.prefetch_to_write(next);
        }
        if !is_near(next, next.wrapping_add(step)) {
            prefetch_to_write(self.shard_for(Address(next.wrapping_add(step))));
        }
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
            && !self.owes_a_split()
            && self
                .approach(address, Direction::In)
                .insert(pack(address, block));
        self.len += usize::from(inserted);
        inserted
    }

    /// Removes a block if that takes nothing but emptying a slot.
    #[inline(always)]
    pub fn remove_quickly(&mut self, Address(address): Address) -> Option<Block> {
        if self.len <= self.merge_below {
            return None;
        }
        let table = self.approach(address, Direction::Out);
        if table.is_about_to_be_wasteful() {
            return None;
        }
        let value = table.remove(address, is_plain)?;
        self.len -= 1;
        Some(plain_block(value))
    }

    /// Adds a block, and returns the one that it replaces. The outer `None` means no memory.
    pub fn insert(&mut self, Address(address): Address, block: Block) -> Option<Option<Block>> {
        if block.bytes >= HUGE {
            self.huge_sizes.try_reserve(1).ok()?;
        }
        if self.owes_a_split() && self.split().is_none() {
            self.split_from = self.len + RETRY_AFTER;
        }
        let fit = self.fit();
        let table = self.table_for(address);
        if table.is_full() {
            table.refit(fit)?;
        }
        let replaced = self.table_for(address).remove(address, |_| true);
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
        let value = table.remove(address, |_| true)?;
        if shrinks {
            table.refit(fit);
        }
        let block = self.take(Slot { address, value });
        if self.len < self.merge_below && self.merge().is_none() {
            self.merge_below = self.len.saturating_sub(RETRY_AFTER);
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
        self.len >= self.split_from
    }

    #[cold]
    fn split(&mut self) -> Option<()> {
        self.others.try_reserve(1).ok()?;
        let new = self.others.len() + 1;
        let mask = Self::mask(new);
        let old = self.table_mut(new & mask >> 1);
        let moves = |slot: &Slot| region(slot.address) as usize & mask == new;
        let moving = old.iter().filter(moves).count();
        let mut moved = BlockTable::new();
        if moving > 0 {
            moved = BlockTable::holding(moving, old.iter().filter(moves), Fit::Snug)?;
            let staying = old.iter().filter(|slot| !moves(slot));
            *old = BlockTable::holding(old.len() - moving, staying, Fit::Snug)?;
        }
        self.others.push(LockedShard::new(moved));
        self.set_thresholds();
        Some(())
    }

    #[cold]
    fn merge(&mut self) -> Option<()> {
        let last = self.others.len();
        let into = last & self.mask >> 1;
        let merged = {
            let (kept, leaving) = (self.shard(into).try_lock()?, self.shard(last).try_lock()?);
            let blocks = kept.table.iter().chain(leaving.table.iter());
            BlockTable::holding(kept.table.len() + leaving.table.len(), blocks, Fit::Snug)?
        };
        *self.table_mut(into) = merged;
        self.others.pop();
        self.set_thresholds();
        Some(())
    }

    /// Between parallel phases, no table is locked.
    fn visit(&self, number: usize, mut visit: impl FnMut(Address, Block)) {
        if let Some(shard) = self.shard(number).try_lock() {
            (shard.table.iter()).for_each(|slot| visit(Address(slot.address), self.unpack(slot)));
        }
    }

    pub fn get(&self, address: Address) -> Option<Block> {
        let value = self.shard_for(address).try_lock()?.table.get(address.0)?;
        let address = address.0;
        Some(self.unpack(Slot { address, value }))
    }

    /// Visits every block that begins from `first` to `last`.
    pub fn visit_range(&self, first: u64, last: u64, mut visit: impl FnMut(Address)) {
        let mut visit_part = |number, first, last| {
            self.visit(number, |address, _| {
                if (first..=last).contains(&address.0) {
                    visit(address);
                }
            });
        };
        let runs = first >> REGION_BITS..=last >> REGION_BITS;
        if runs.end() - runs.start() >= self.others.len() as u64 {
            return (0..=self.others.len()).for_each(|number| visit_part(number, first, last));
        }
        for start in runs.map(|run| run << REGION_BITS) {
            let end = start | ((1 << REGION_BITS) - 1);
            visit_part(
                self.table_number(region(start)),
                first.max(start),
                last.min(end),
            );
        }
    }

    /// Visits one table's worth of the blocks that `cursor` has not passed, and moves it on.
    pub fn walk(&self, cursor: &mut Cursor, mut visit: impl FnMut(Address, Block)) {
        let position = (cursor.0 as u32).reverse_bits();
        let number = self.table_number(position);
        self.visit(number, |address, block| {
            if !cursor.has_passed(address) {
                visit(address, block);
            }
        });
        let mask = self.mask;
        let is_split = number | (mask ^ mask >> 1) <= self.others.len();
        let significant = if is_split { mask } else { mask >> 1 } as u32;
        cursor.0 = u64::from((position | !significant).reverse_bits()) + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HolderId;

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
