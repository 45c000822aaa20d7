//! One open-addressed table of blocks.
//!
//! A general hash map would do the job, but with two cache misses a look-up instead of one, half as
//! much again in memory, and its storage in the host's heap.

use crate::os::memory::{Pages, Plain};

/// `value` is 0 in a vacant slot, so fresh pages are an empty table and any address is a valid key.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot {
    pub address: u64,
    pub value: u64,
}

// SAFETY: two integers.
unsafe impl Plain for Slot {}

#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

pub struct Table {
    /// A power of two of them, or none; at least one is vacant.
    slots: Pages<Slot>,
    len: usize,
    most: usize,
    fewest: usize,
}

impl Table {
    const SMALLEST: usize = 256;
    /// Below this many slots a table is kept sparse and never shrinks: it is 64 KiB at most.
    const SMALL: usize = 4096;

    pub const fn new() -> Self {
        Self {
            slots: Pages::empty(),
            len: 0,
            most: 0,
            fewest: 0,
        }
    }

    /// A table of `count` distinct `blocks`, with room for one more.
    pub fn holding(count: usize, blocks: impl Iterator<Item = Slot>) -> Option<Self> {
        let most = |size: usize| size / 8 * if size < Self::SMALL { 2 } else { 5 };
        let mut size = Self::SMALLEST;
        while most(size) <= count {
            size *= 2;
        }
        let mut table = Self {
            slots: Pages::zeroed(size)?,
            len: 0,
            most: most(size),
            fewest: if size > Self::SMALL { size / 4 } else { 0 },
        };
        blocks.for_each(|block| _ = table.insert(block));
        Some(table)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len >= self.most
    }

    #[inline(always)]
    pub fn is_wasteful(&self) -> bool {
        self.len < self.fewest
    }

    /// Moves to a table of the right size. Fails, and changes nothing, if there is no memory.
    #[cold]
    pub fn refit(&mut self) -> Option<()> {
        *self = Self::holding(self.len, self.iter())?;
        Some(())
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> + Clone {
        self.slots.iter().copied().filter(|slot| slot.value != 0)
    }

    /// The slot that holds `address`, or the vacant one where it belongs.
    #[inline(always)]
    fn probe(&mut self, address: u64) -> Option<(usize, &mut Slot)> {
        let mask = self.slots.len().checked_sub(1)?;
        let mut index = mix(address) as usize;
        loop {
            index &= mask;
            let slot = self.slots[index];
            if slot.value == 0 || slot.address == address {
                return Some((index, &mut self.slots[index]));
            }
            index += 1;
        }
    }

    /// Returns the value that was replaced, or 0. The table must not be full.
    #[inline(always)]
    pub fn insert(&mut self, block: Slot) -> u64 {
        let Some((_, slot)) = self.probe(block.address) else {
            return 0;
        };
        let replaced = std::mem::replace(slot, block).value;
        self.len += usize::from(replaced == 0);
        replaced
    }

    /// Returns the value that was removed, or 0.
    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> u64 {
        let Some((mut hole, &mut Slot { value, .. })) = self.probe(address) else {
            return 0;
        };
        if value == 0 {
            return 0;
        }
        // Later members of the run move back, so there are no tombstones to clean up.
        let mask = self.slots.len() - 1;
        let mut index = hole;
        loop {
            index = (index + 1) & mask;
            let slot = self.slots[index];
            if slot.value == 0 {
                break;
            }
            let displacement = index.wrapping_sub(mix(slot.address) as usize) & mask;
            if displacement >= index.wrapping_sub(hole) & mask {
                self.slots[hole & mask] = slot;
                hole = index;
            }
        }
        self.slots[hole & mask].value = 0;
        self.len -= 1;
        value
    }
}
