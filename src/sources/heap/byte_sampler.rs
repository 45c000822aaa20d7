//! Choosing blocks at random, so that their weights add up to the true total on average.
//!
//! The bytes of a thread's small blocks are cut into stretches of one length, and one byte of each
//! is chosen, to stand for it. Each choice is made afresh, so no rhythm in a program can hide. This
//! errs less than choosing each byte independently, and far less for whoever allocates the most.

use std::cell::Cell;

use crate::model::limits::HEAP_SAMPLE_BYTES as STRETCH;
use crate::os::{clock, thread};

/// One thread's.
pub struct ByteSampler {
    /// The bytes up to and including the next chosen one. At 0, every block needs a closer look.
    gap: Cell<usize>,
    /// The bytes of its stretch that follow that one.
    rest: Cell<usize>,
    random: Cell<u64>,
}

impl ByteSampler {
    pub const fn new() -> Self {
        Self {
            gap: Cell::new(0),
            rest: Cell::new(0),
            random: Cell::new(0),
        }
    }

    /// For code that does the work of [`Self::passes`] itself.
    #[cfg(target_arch = "x86_64")]
    pub fn gap_address(&self) -> usize {
        self.gap.as_ptr().addr()
    }

    /// True if the block is not chosen. Otherwise [`Self::weigh`] decides.
    #[inline(always)]
    pub fn passes(&self, bytes: usize) -> bool {
        let gap = self.gap.get();
        bytes < gap.min(STRETCH) && (self.gap.set(gap - bytes), true).1
    }

    /// The bytes that a block which did not pass stands for, if it is chosen.
    pub fn weigh(&self, mut bytes: usize) -> Option<usize> {
        if bytes >= STRETCH {
            return Some(bytes);
        }
        if self.gap.get() == 0 {
            self.seed(clock::now() ^ thread::token() as u64);
        }
        let mut weight = 0;
        while !self.passes(bytes) {
            bytes -= self.gap.get();
            weight += STRETCH;
            self.choose_in_next_stretch();
        }
        (weight > 0).then_some(weight)
    }

    fn seed(&self, seed: u64) {
        self.random.set(seed);
        self.choose_in_next_stretch();
    }

    /// SplitMix64.
    fn choose_in_next_stretch(&self) {
        let state = self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random.set(state);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        let place = 1 + (mixed ^ mixed >> 31) as usize % STRETCH;
        self.gap.set(self.rest.replace(STRETCH - place) + place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(sampler: &ByteSampler, bytes: usize) -> usize {
        match sampler.passes(bytes) {
            true => 0,
            false => sampler.weigh(bytes).unwrap(),
        }
    }

    fn seeded(seed: u64) -> ByteSampler {
        let sampler = ByteSampler::new();
        sampler.seed(seed);
        sampler
    }

    #[test]
    fn each_size_in_a_fixed_rhythm_is_estimated_without_bias() {
        const ROUNDS: usize = 200_000;
        // The small ones make one stretch, which a fixed stride would always hit at the same place.
        let sizes = [4096, STRETCH - 4096 - 30_000, 30_000, 0, STRETCH];
        let (sampler, mut estimates) = (seeded(7), [0; 5]);
        for _ in 0..ROUNDS {
            for (sum, bytes) in estimates.iter_mut().zip(sizes) {
                *sum += estimate(&sampler, bytes);
            }
        }
        for (estimate, truth) in estimates.into_iter().zip(sizes.map(|it| it * ROUNDS)) {
            assert!(estimate.abs_diff(truth) <= truth / 20, "{estimate} {truth}");
        }
        assert_eq!(estimates[4], sizes[4] * ROUNDS);
    }

    #[test]
    fn a_threads_total_is_within_one_stretch() {
        let (sampler, mut sum, mut truth) = (seeded(7), 0, 0);
        for bytes in (0..2 * STRETCH).step_by(37) {
            (sum, truth) = (sum + estimate(&sampler, bytes), truth + bytes);
            assert!(sum.abs_diff(truth) < STRETCH, "{sum} {truth}");
        }
    }

    #[test]
    fn threads_that_allocate_little_are_estimated_without_bias() {
        let (threads, bytes) = (100_000, STRETCH / 10);
        let first = |seed| estimate(&seeded(seed as u64), bytes);
        let (sum, truth) = ((0..threads).map(first).sum::<usize>(), threads * bytes);
        assert!(sum.abs_diff(truth) <= truth / 20, "{sum} {truth}");
    }
}
