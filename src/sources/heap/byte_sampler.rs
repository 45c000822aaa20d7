//! Choosing blocks at random, so that their weights add up to the true total on average.
//!
//! Each byte is chosen with the same chance, and a block is chosen if any of its bytes is. The gaps
//! between chosen bytes are drawn afresh, so no rhythm in a program can hide from them.

use std::cell::Cell;

use crate::model::limits::HEAP_SAMPLE_BYTES;
use crate::os::{clock, thread};

const MEAN_GAP: f64 = HEAP_SAMPLE_BYTES as f64;

/// One thread's.
pub struct ByteSampler {
    /// The bytes up to and including the next chosen one. At 0, every block needs a closer look.
    gap: Cell<usize>,
    /// 0 until the first gap is drawn.
    random: Cell<u64>,
}

impl ByteSampler {
    pub const fn new() -> Self {
        Self {
            gap: Cell::new(0),
            random: Cell::new(0),
        }
    }

    /// True if the block is not chosen. Otherwise [`Self::weigh`] decides.
    #[inline(always)]
    pub fn passes(&self, bytes: usize) -> bool {
        let gap = self.gap.get();
        bytes < gap && (self.gap.set(gap - bytes), true).1
    }

    /// The bytes that a block which did not pass stands for, if it is chosen.
    pub fn weigh(&self, bytes: usize) -> Option<usize> {
        if self.random.get() == 0 {
            self.seed(clock::now() ^ thread::token() as u64);
            if self.passes(bytes) {
                return None;
            }
        }
        self.draw_gap();
        let chance = -(-(bytes as f64) / MEAN_GAP).exp_m1();
        Some((bytes as f64 / chance).round() as usize)
    }

    fn seed(&self, seed: u64) {
        self.random.set(seed | 1);
        self.draw_gap();
    }

    /// SplitMix64.
    fn draw_gap(&self) {
        let state = self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random.set(state);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        let uniform = (((mixed ^ mixed >> 31) >> 11) + 1) as f64 / (1u64 << 53) as f64;
        self.gap.set((-uniform.ln() * MEAN_GAP) as usize + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_in_a_fixed_rhythm_is_estimated_without_bias() {
        const ROUNDS: usize = 100_000;
        // Together they are one mean gap, which a fixed stride would always hit at the same place.
        let sizes = [4096, HEAP_SAMPLE_BYTES - 4096 - 30_000, 30_000, 0, 16 << 20];
        let (sampler, mut estimates) = (ByteSampler::new(), [0; 5]);
        sampler.seed(7);
        for _ in 0..ROUNDS {
            for (estimate, bytes) in estimates.iter_mut().zip(sizes) {
                if !sampler.passes(bytes) {
                    *estimate += sampler.weigh(bytes).unwrap();
                }
            }
        }
        for (estimate, truth) in estimates.into_iter().zip(sizes.map(|it| it * ROUNDS)) {
            assert!(estimate.abs_diff(truth) <= truth / 20, "{estimate} {truth}");
        }
        assert_eq!(estimates[4], sizes[4] * ROUNDS);
    }
}
