//! The live bytes of a pool that is making new peaks, to which every core adds.

use portable_atomic::{AtomicU64, AtomicU128, Ordering::Relaxed};

use crate::os::memory::prefetch_to_write;

pub(super) struct SharedTotal {
    pub live_bytes: AtomicU64,
    /// In its place if changes are announced: the same, under the time of the latest change. So a
    /// recording has them in the same order, and so has the same peak.
    pub timed: AtomicU128,
}

impl SharedTotal {
    /// Gives the live bytes after the change, and its time, which is `earliest` or later.
    #[inline(always)]
    pub fn add(&self, wrapping: u64, earliest: Option<u64>) -> (u64, u64) {
        let Some(earliest) = earliest else {
            let before = self.live_bytes.fetch_add(wrapping, Relaxed);
            return (before.wrapping_add(wrapping), 0);
        };
        // A load alone would fetch the line once to read and again to write.
        prefetch_to_write(self);
        let mut seen = self.timed.load(Relaxed);
        loop {
            let live = (seen as u64).wrapping_add(wrapping);
            let time = earliest.max((seen >> 64) as u64 + 1);
            let changed = u128::from(time) << 64 | u128::from(live);
            match self.timed.compare_exchange(seen, changed, Relaxed, Relaxed) {
                Ok(_) => return (live, time),
                Err(now) => seen = now,
            }
        }
    }
}
