//! One open-addressed table of blocks.
//!
//! A general hash map would do the job, but hashbrown takes two cache misses a look-up instead of
//! one, which made a pair half as slow again in a large pool.

use crate::os::memory::{Pages, Plain, prefetch, prefetch_to_write};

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

#[derive(Clone, Copy)]
pub enum Fit {
    /// For a pool's only table. A collision costs a mispredicted branch, which is a third of a
    /// hook; a small table can afford to have almost none.
    Sparse,
    /// From 28 to 64 bytes a block.
    Snug,
}

pub struct BlockTable {
    /// A power of two of them, or none; at least one is vacant.
    slots: Pages<Slot>,
    mask: usize,
    len: usize,
    most: usize,
    fewest: usize,
}

impl BlockTable {
    const SMALLEST: usize = 256;
    /// A sparse table stops being so at this many slots (256 KiB), and never shrinks below it.
    const LARGEST_SPARSE: usize = 16384;

    pub const fn new() -> Self {
        Self {
            slots: Pages::empty(),
            mask: 0,
            len: 0,
            most: 0,
            fewest: 0,
        }
    }

    /// A table of `count` distinct `blocks`, with room for one more.
    pub fn holding(count: usize, blocks: impl Iterator<Item = Slot>, fit: Fit) -> Option<Self> {
        let smallest_snug = match fit {
            Fit::Sparse => Self::LARGEST_SPARSE,
            Fit::Snug => Self::SMALLEST,
        };
        let most = |size: usize| size / 16 * if size < smallest_snug { 1 } else { 9 };
        let mut size = Self::SMALLEST;
        while most(size) <= count {
            size *= 2;
        }
        let mut table = Self {
            slots: Pages::zeroed(size)?,
            mask: size - 1,
            len: 0,
            most: most(size),
            fewest: if size > smallest_snug { size / 4 } else { 0 },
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
    pub fn is_about_to_be_wasteful(&self) -> bool {
        self.len <= self.fewest
    }

    /// Moves to a table of the right size. Fails, and changes nothing, if there is no memory.
    #[cold]
    pub fn refit(&mut self, fit: Fit) -> Option<()> {
        *self = Self::holding(self.len, self.iter(), fit)?;
        Some(())
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> + Clone {
        self.slots.iter().copied().filter(|slot| slot.value != 0)
    }

    /// The slot at `index`, wrapped round.
    ///
    /// # Safety
    /// The table has slots.
    #[inline(always)]
    unsafe fn slot(&mut self, index: usize) -> &mut Slot {
        let index = index & self.mask;
        // SAFETY: `mask` is one less than the number of slots.
        unsafe { self.slots.get_unchecked_mut(index) }
    }

    /// Where `address` is, or the vacancy where it belongs.
    ///
    /// # Safety
    /// The table has slots.
    #[inline(always)]
    unsafe fn probe(&mut self, address: u64) -> (usize, u64) {
        let mut index = mix(address) as usize;
        loop {
            // SAFETY: the caller vouches for it.
            let slot = *unsafe { self.slot(index) };
            if slot.value == 0 || slot.address == address {
                return (index, slot.value);
            }
            index = index.wrapping_add(1);
        }
    }

    pub fn get(&mut self, address: u64) -> Option<u64> {
        // SAFETY: a table that is not empty has slots.
        let found = (self.len > 0).then(|| unsafe { self.probe(address) }.1);
        found.filter(|&value| value != 0)
    }

    /// False, with nothing changed, if the table is full or the address is taken.
    #[inline(always)]
    pub fn insert(&mut self, block: Slot) -> bool {
        if self.is_full() {
            return false;
        }
        // SAFETY: a table without slots is full.
        unsafe {
            let (index, 0) = self.probe(block.address) else {
                return false;
            };
            *self.slot(index) = block;
        }
        self.len += 1;
        true
    }

    /// Removes `address` if it is there and `accepts` its value.
    #[inline(always)]
    pub fn remove(&mut self, address: u64, accepts: impl FnOnce(u64) -> bool) -> Option<u64> {
        let len = self.len.checked_sub(1)?;
        // SAFETY: a table that is not empty has slots.
        unsafe {
            let (mut hole, value) = self.probe(address);
            if value == 0 || !accepts(value) {
                return None;
            }
            // Later members of the run move back, so there are no tombstones to clean up.
            let mut index = hole.wrapping_add(1);
            while let slot @ Slot { value: 1.., .. } = *self.slot(index) {
                let displacement = index.wrapping_sub(mix(slot.address) as usize) & self.mask;
                if displacement >= index.wrapping_sub(hole) {
                    *self.slot(hole) = slot;
                    hole = index;
                }
                index = index.wrapping_add(1);
            }
            self.slot(hole).value = 0;
            self.len = len;
            Some(value)
        }
    }

    #[inline(always)]
    pub fn prefetch_to_write(&self, address: u64) {
        let slot = (self.slots.as_ptr()).wrapping_add(mix(address) as usize & self.mask);
        prefetch_to_write(slot);
        prefetch(slot.wrapping_add(1));
    }

    /// Starts fetching the place of `address` into the cache.
    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        let slot = self
            .slots
            .as_ptr()
            .wrapping_add(mix(address) as usize & self.mask);
        prefetch(slot);
        // Its run often goes on in the next line.
        prefetch(slot.wrapping_add(3));
    }
}
