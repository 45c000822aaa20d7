//! What one holder, branch or layer holds, sampled at the points of its pool's history.

use serde::{Serialize, Serializer};

use crate::analysis::replay::Amount;

#[derive(Default)]
pub struct HolderTrack {
    pub now: Amount,
    pub peak: i64,
    pub peak_time: u64,
    /// Whether it is sampled at every point, and not only at whole ones.
    pub is_followed: bool,
    /// Whether it has changed since it was last sampled.
    pub is_pending: bool,
    /// Whether it has changed since its pool was last cleared.
    pub is_touched: bool,
    /// `at_highest` is what it held when its pool's epoch became this.
    epoch: u64,
    at_highest: Amount,
    pub samples: Samples,
}

/// A point, bytes and blocks for each point where it differs from the sample before.
#[derive(Default)]
pub struct Samples(Vec<(u32, Amount)>);

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let fields = |&(point, held): &(u32, Amount)| [point.into(), held.bytes, held.blocks];
        to.collect_seq(self.0.iter().flat_map(fields))
    }
}

impl HolderTrack {
    /// The pool's `epoch` moves on whenever the pool is at the highest of its step.
    #[inline(always)]
    pub fn add(&mut self, epoch: u64, time: u64, change: Amount) {
        if self.epoch != epoch {
            (self.epoch, self.at_highest) = (epoch, self.now);
        }
        self.now.bytes = self.now.bytes.wrapping_add(change.bytes);
        self.now.blocks = self.now.blocks.wrapping_add(change.blocks);
        if self.now.bytes > self.peak {
            (self.peak, self.peak_time) = (self.now.bytes, time);
        }
    }

    /// Keeps what it held as the given epoch began or, without one, now. Says whether that took a sample.
    pub fn sample(&mut self, point: u32, epoch: Option<u64>) -> bool {
        let held = match epoch == Some(self.epoch) {
            true => self.at_highest,
            false => self.now,
        };
        let samples = &mut self.samples.0;
        let is_new = held != samples.last().map_or(Amount::default(), |&(_, last)| last);
        if is_new {
            // Most tracks of a pool with very many have one sample or two.
            samples.reserve_exact(if samples.len() < 2 { 1 } else { 0 });
            samples.push((point, held));
        }
        is_new
    }
}
