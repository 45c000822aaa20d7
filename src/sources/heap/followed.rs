//! The addresses of the blocks that were reported, so that `free` can tell them in a few instructions.

use portable_atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering, Ordering::Relaxed};

use crate::sources::stacks::lasting_words;

/// glibc aligns every block to this.
const GRAIN: usize = 16;
const REGION: usize = 1 << 29;
const REGIONS: usize = (1 << 48) / REGION;
const WORDS_IN_REGION: usize = REGION / GRAIN / 64;

/// A bit for each address that a block could have. Only the pages of it that are touched exist.
pub struct FollowedBlocks {
    /// The address of each region's bits, or 0.
    regions: &'static [AtomicU64],
    sieve: Option<&'static Sieve>,
}

impl FollowedBlocks {
    /// An empty `sieve` is for when few of the blocks will be followed.
    pub fn new(sieve: Option<&'static Sieve>) -> Option<Self> {
        lasting_words(REGIONS).map(|regions| Self { regions, sieve })
    }

    #[inline(always)]
    fn bit(&self, address: usize) -> Option<(&AtomicU64, u32)> {
        let words = self.regions.get(address / REGION)?.load(Ordering::Acquire) as *const AtomicU64;
        let index = address % REGION / GRAIN;
        // SAFETY: a region that is there has `WORDS_IN_REGION` words, which last.
        (!words.is_null()).then(|| (unsafe { &*words.add(index / 64) }, index as u32 % 64))
    }

    #[inline(always)]
    fn has_bit(&self, address: usize) -> bool {
        (self.bit(address)).is_some_and(|(word, bit)| word.load(Relaxed) >> bit & 1 != 0)
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        match self.sieve {
            Some(it) => it.may_have(address) && (it.is_seated(address) || self.has_bit(address)),
            None => self.has_bit(address),
        }
    }

    /// Whether it was there already. `None` if there is no memory to note it in.
    #[inline(always)]
    pub fn insert(&self, address: usize) -> Option<bool> {
        let set_bit = || {
            let (word, bit) = self.bit(address).or_else(|| self.add_region(address))?;
            Some(word.bit_set(bit, Relaxed))
        };
        let Some(sieve) = self.sieve else {
            return set_bit();
        };
        let was_there = self.contains(address);
        if !was_there {
            if !sieve.replace_seated(address, 0, address) {
                set_bit()?;
            }
            sieve.change(address, 1);
        }
        Some(was_there)
    }

    /// Whether it was there.
    #[inline(always)]
    pub fn remove(&self, address: usize) -> bool {
        let clear = |(word, bit): (&AtomicU64, u32)| word.bit_clear(bit, Relaxed);
        let clear_bit = || address.is_multiple_of(GRAIN) && self.bit(address).is_some_and(clear);
        let Some(sieve) = self.sieve else {
            return clear_bit();
        };
        let was_there =
            sieve.is_seated(address) && sieve.replace_seated(address, address, 0) || clear_bit();
        if was_there {
            sieve.change(address, -1);
        }
        was_there
    }

    /// The loser of a race leaves its untouched pages unused.
    #[cold]
    fn add_region(&self, address: usize) -> Option<(&AtomicU64, u32)> {
        let region = self.regions.get(address / REGION)?;
        let words = lasting_words(WORDS_IN_REGION)?.as_ptr() as u64;
        _ = region.compare_exchange(0, words, Ordering::Release, Relaxed);
        self.bit(address)
    }
}

/// Tells most addresses from those of a few sampled blocks. It is small enough to stay in the
/// processor's cache, which [`FollowedBlocks`] is not.
#[repr(C)]
pub struct Sieve {
    counts: [AtomicU8; Sieve::COUNTS],
    /// A block whose seat was vacant is noted here, since its bit would have a page to itself.
    seats: [AtomicUsize; Sieve::SEATS],
}

impl Sieve {
    pub const COUNTS: usize = 1 << 14;
    const SEATS: usize = 1 << 12;
    /// So many of an address's low bits do not choose its count.
    pub const SHIFT: u32 = 9;

    pub const fn new() -> Self {
        Self {
            counts: [const { AtomicU8::new(0) }; Self::COUNTS],
            seats: [const { AtomicUsize::new(0) }; Self::SEATS],
        }
    }

    #[inline(always)]
    fn seat(&self, address: usize) -> &AtomicUsize {
        &self.seats[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % self.seats.len()]
    }

    #[inline(always)]
    fn is_seated(&self, address: usize) -> bool {
        address != 0 && self.seat(address).load(Relaxed) == address
    }

    fn replace_seated(&self, address: usize, old: usize, new: usize) -> bool {
        (self
            .seat(address)
            .compare_exchange(old, new, Relaxed, Relaxed))
        .is_ok()
    }

    /// How many blocks begin near this address, or near another that shares its count. At its
    /// limit it sticks. Blocks that are freed together are often neighbours, so there is no hash.
    #[inline(always)]
    fn count(&self, address: usize) -> &AtomicU8 {
        &self.counts[(address >> Self::SHIFT) % Self::COUNTS]
    }

    #[inline(always)]
    fn may_have(&self, address: usize) -> bool {
        self.count(address).load(Relaxed) != 0
    }

    fn change(&self, address: usize, by: i8) {
        let changed = |count: u8| (count != u8::MAX).then(|| count.wrapping_add_signed(by));
        _ = (self.count(address)).fetch_update(Relaxed, Relaxed, changed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_address_is_followed() {
        static SIEVE: Sieve = Sieve::new();
        for sieve in [None, Some(&SIEVE)] {
            let blocks = FollowedBlocks::new(sieve).unwrap();
            let address = 0x7f00_2000_0000 - 16;
            assert_eq!(blocks.insert(address), Some(false));
            assert_eq!(blocks.insert(address), Some(true));
            for other in [0, address - 16, address + 16, address + REGION, usize::MAX] {
                assert!(!blocks.contains(other) && !blocks.remove(other));
            }
            assert!(!blocks.remove(address + 8));
            assert!(blocks.remove(address) && !blocks.contains(address));
        }
    }

    #[test]
    fn blocks_that_share_a_seat_are_each_followed_once() {
        static SIEVE: Sieve = Sieve::new();
        let blocks = FollowedBlocks::new(Some(&SIEVE)).unwrap();
        let mut others = (2..).map(|it| it * GRAIN);
        let twin = others
            .find(|&it| std::ptr::eq(SIEVE.seat(it), SIEVE.seat(GRAIN)))
            .unwrap();
        assert_eq!([GRAIN, twin].map(|it| blocks.insert(it)), [Some(false); 2]);
        assert!(blocks.remove(GRAIN));
        assert_eq!(blocks.insert(twin), Some(true));
        assert!(blocks.remove(twin) && !blocks.contains(twin) && !blocks.remove(twin));
    }

    #[test]
    fn a_crowded_sieve_loses_no_block() {
        static SIEVE: Sieve = Sieve::new();
        let blocks = FollowedBlocks::new(Some(&SIEVE)).unwrap();
        let twins = (1..).map(|it| it * GRAIN);
        let twins = twins.filter(|&it| std::ptr::eq(SIEVE.count(it), SIEVE.count(GRAIN)));
        let twins: Vec<_> = twins.take(300).collect();
        for (count, is_stuck) in [(3, false), (300, true)] {
            twins[..count].iter().for_each(|&it| _ = blocks.insert(it));
            assert!((twins[..count].iter()).all(|&it| blocks.contains(it) && blocks.remove(it)));
            assert_eq!(SIEVE.may_have(GRAIN), is_stuck);
        }
    }
}
