//! The addresses of the blocks that were reported, so that `free` can tell them in a few instructions.

use portable_atomic::{AtomicU64, Ordering};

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
}

impl FollowedBlocks {
    pub fn new() -> Option<Self> {
        lasting_words(REGIONS).map(|regions| Self { regions })
    }

    #[inline(always)]
    fn bit(&self, address: usize) -> Option<(&AtomicU64, u64)> {
        let words = self.regions.get(address / REGION)?.load(Ordering::Acquire) as *const AtomicU64;
        let index = address % REGION / GRAIN;
        // SAFETY: a region that is there has `WORDS_IN_REGION` words, which last.
        (!words.is_null()).then(|| (unsafe { &*words.add(index / 64) }, 1 << (index % 64)))
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        (self.bit(address)).is_some_and(|(word, bit)| word.load(Ordering::Relaxed) & bit != 0)
    }

    /// Whether it was there already. `None` if there is no memory to note it in.
    #[inline(always)]
    pub fn insert(&self, address: usize) -> Option<bool> {
        let (word, bit) = self.bit(address).or_else(|| self.add_region(address))?;
        Some(word.fetch_or(bit, Ordering::Relaxed) & bit != 0)
    }

    /// Whether it was there.
    #[inline(always)]
    pub fn remove(&self, address: usize) -> bool {
        let clear = |(word, bit): (&AtomicU64, u64)| word.fetch_and(!bit, Ordering::Relaxed) & bit;
        address.is_multiple_of(GRAIN) && self.bit(address).is_some_and(|it| clear(it) != 0)
    }

    /// The loser of a race leaves its untouched pages unused.
    #[cold]
    fn add_region(&self, address: usize) -> Option<(&AtomicU64, u64)> {
        let region = self.regions.get(address / REGION)?;
        let words = lasting_words(WORDS_IN_REGION)?.as_ptr() as u64;
        _ = region.compare_exchange(0, words, Ordering::Release, Ordering::Relaxed);
        self.bit(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_address_is_followed() {
        let blocks = FollowedBlocks::new().unwrap();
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
