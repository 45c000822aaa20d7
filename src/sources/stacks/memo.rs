//! A table from words to words that any thread reads without a lock.

use portable_atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::os::memory::Pages;

/// Zeroed words that last as long as the process, and cost memory only once they are touched.
pub fn lasting_words(count: usize) -> Option<&'static [AtomicU64]> {
    let mut pages = std::mem::ManuallyDrop::new(Pages::<u8>::lazily_zeroed(count * 8)?);
    // SAFETY: the pages are aligned, zeroed and never unmapped, and nothing else refers to them.
    Some(unsafe { std::slice::from_raw_parts(pages.as_mut_ptr().cast(), count) })
}

/// One thread at a time may change it. No key or value is 0.
pub struct Memo<const SLOTS: usize> {
    /// The key is stored xor the value, so a reader that sees half of a change sees no match.
    slots: &'static [[AtomicU64; 2]; SLOTS],
    len: AtomicUsize,
}

impl<const SLOTS: usize> Memo<SLOTS> {
    /// Half of the slots stay empty, which keeps searches short and ends them.
    pub const CAPACITY: usize = SLOTS / 2;

    pub fn new() -> Option<Self> {
        Some(Self {
            slots: lasting_words(2 * SLOTS)?.as_chunks().0.try_into().ok()?,
            len: AtomicUsize::new(0),
        })
    }

    /// The key's slot and value, or an empty slot and 0.
    #[inline(always)]
    fn search(&self, key: u64) -> (&[AtomicU64; 2], u64) {
        let mut index = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
        loop {
            let slot = &self.slots[index % SLOTS];
            let value = slot[1].load(Ordering::Acquire);
            if slot[0].load(Ordering::Relaxed) ^ value == key || value == 0 {
                return (slot, value);
            }
            index += 1;
        }
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<u64> {
        Some(self.search(key).1).filter(|&value| value != 0)
    }

    /// A full table starts again.
    pub fn insert(&self, key: u64, value: u64) {
        if self.len() >= Self::CAPACITY {
            self.clear();
        }
        let (slot, old) = self.search(key);
        slot[0].store(key ^ value, Ordering::Relaxed);
        slot[1].store(value, Ordering::Release);
        self.len.add(usize::from(old == 0), Ordering::Relaxed);
    }

    pub fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        if self.len.swap(0, Ordering::Relaxed) != 0 {
            (self.slots.iter()).for_each(|slot| slot[1].store(0, Ordering::Relaxed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_fits_and_then_starts_again() {
        let memo = Memo::<64>::new().unwrap();
        (1..=32).for_each(|key| memo.insert(key * 8, key));
        assert!((1..=32).all(|key| memo.get(key * 8) == Some(key)));
        assert_eq!(memo.get(4), None);
        memo.insert(4, 4);
        assert_eq!((memo.get(4), memo.get(8), memo.len()), (Some(4), None, 1));
    }
}
