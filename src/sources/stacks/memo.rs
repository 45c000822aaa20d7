//! A table from words to words that any thread reads without a lock.

use portable_atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::os::memory::Pages;

/// Zeroed words that last as long as the process, and cost memory only once they are touched.
pub fn lasting_words(count: usize) -> Option<&'static [AtomicU64]> {
    let mut pages = std::mem::ManuallyDrop::new(Pages::<u8>::lazily_zeroed(count * 8)?);
    // SAFETY: the pages are aligned, zeroed and never unmapped, and nothing else refers to them.
    Some(unsafe { std::slice::from_raw_parts(pages.as_mut_ptr().cast(), count) })
}

/// The key is stored xor the value, so a reader that sees half of a change sees no match.
type Slot = [AtomicU64; 2];

/// One thread at a time may change it. No key or value is 0.
///
/// It starts small and grows to `SLOTS`, since a few entries in a large table would each have a
/// page to themselves.
pub struct Memo<const SLOTS: usize> {
    /// Room for a table of each size: that of `n` slots begins at slot `n`.
    tables: &'static [Slot],
    /// The slots of the one in use, a power of two.
    size: AtomicUsize,
    len: AtomicUsize,
}

impl<const SLOTS: usize> Memo<SLOTS> {
    /// Half of the slots stay empty, which ends every search.
    pub const CAPACITY: usize = SLOTS / 2;
    const FIRST_SIZE: usize = if SLOTS < 256 { SLOTS } else { 256 };

    pub fn new() -> Option<Self> {
        Some(Self {
            tables: lasting_words(4 * SLOTS)?.as_chunks().0,
            size: AtomicUsize::new(Self::FIRST_SIZE),
            len: AtomicUsize::new(0),
        })
    }

    /// The key's slot and value in the table of that size, or an empty slot and 0.
    #[inline(always)]
    fn search(&self, size: usize, key: u64) -> (&Slot, u64) {
        let mut index = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
        loop {
            let slot = &self.tables[size + (index & (size - 1))];
            let value = slot[1].load(Ordering::Acquire);
            if slot[0].load(Ordering::Relaxed) ^ value == key || value == 0 {
                return (slot, value);
            }
            index += 1;
        }
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<u64> {
        let size = self.size.load(Ordering::Acquire);
        Some(self.search(size, key).1).filter(|&value| value != 0)
    }

    /// A full table starts again.
    pub fn insert(&self, key: u64, value: u64) {
        let size = self.size.load(Ordering::Relaxed);
        if self.len() >= Self::CAPACITY {
            self.clear();
        } else if size < SLOTS && self.len() >= size / 4 {
            self.grow(size);
        }
        let is_new = self.store(self.size.load(Ordering::Relaxed), key, value);
        self.len.add(usize::from(is_new), Ordering::Relaxed);
    }

    fn store(&self, size: usize, key: u64, value: u64) -> bool {
        let (slot, old) = self.search(size, key);
        slot[0].store(key ^ value, Ordering::Relaxed);
        slot[1].store(value, Ordering::Release);
        old == 0
    }

    /// The old table stays as it is, for any thread that is reading it.
    fn grow(&self, size: usize) {
        // A page that is read before it is written faults twice.
        self.empty(2 * size);
        for slot in &self.tables[size..2 * size] {
            let [mixed, value] = slot.each_ref().map(|it| it.load(Ordering::Relaxed));
            if value != 0 {
                self.store(2 * size, mixed ^ value, value);
            }
        }
        self.size.store(2 * size, Ordering::Release);
    }

    fn empty(&self, size: usize) {
        (self.tables[size..2 * size].iter()).for_each(|slot| slot[1].store(0, Ordering::Relaxed));
    }

    pub fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        if self.len.swap(0, Ordering::Relaxed) != 0 {
            self.empty(self.size.load(Ordering::Relaxed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_fits_and_then_starts_again() {
        let memo = Memo::<4096>::new().unwrap();
        (1..=2048).for_each(|key| memo.insert(key * 8, key));
        assert!((1..=2048).all(|key| memo.get(key * 8) == Some(key)));
        assert_eq!(memo.get(4), None);
        memo.insert(4, 4);
        assert_eq!((memo.get(4), memo.get(8), memo.len()), (Some(4), None, 1));
    }
}
