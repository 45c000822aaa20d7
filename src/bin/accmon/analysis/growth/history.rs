//! One level's past, in bounded memory.
//!
//! It is sampled only at its own allocations, so freeing everything at shutdown leaves no trace. A
//! stretch ends after a share of the allocations or of their bytes, whichever comes first, so that
//! neither a burst of small blocks nor a few huge ones squeeze the rest out.

use super::work::WorkStamp;

const MOST_STRETCHES: usize = 64;
/// In a stretch of so many allocations, the end need not be stamped at each.
const LONG_STRETCH: u64 = 512;
/// An allocation of so many stretches' bytes begins one, or the small ones before it would pass for its parts.
const OUTSIZE: u64 = 2;
const MOST_AFTER_MERGING: usize = 48;

/// One allocation.
#[derive(Clone, Copy)]
pub struct HistoryStep {
    pub bytes: i64,
    /// The level that it was added to.
    pub bytes_before: i64,
    pub blocks_before: i64,
}

#[derive(Clone, Copy)]
pub struct Stretch {
    /// The lowest level before an allocation, and the blocks that made it up.
    pub low: i64,
    pub blocks_at_low: i64,
    /// The highest level after one.
    pub high: i64,
    pub blocks_at_high: i64,
    pub allocations: u64,
    pub bytes: u64,
    /// The time of its first allocation, and the moment of its last.
    pub begin_ns: u64,
    pub end: WorkStamp,
}

impl Stretch {
    /// Nearly everything was freed between the two. Joining them would hide how high this stayed.
    #[inline(always)]
    fn collapses_to(&self, later_high: i64) -> bool {
        later_high < self.low / 16
    }

    /// Its allocations, less those that were freed again.
    pub fn blocks_gained(&self) -> u64 {
        let gained = self.blocks_at_high.saturating_sub(self.blocks_at_low);
        self.allocations.min(gained.max(1) as u64)
    }

    fn absorb(&mut self, later: &Self) {
        if later.low < self.low {
            (self.low, self.blocks_at_low) = (later.low, later.blocks_at_low);
        }
        if later.high > self.high {
            (self.high, self.blocks_at_high) = (later.high, later.blocks_at_high);
        }
        self.allocations += later.allocations;
        self.bytes = self.bytes.saturating_add(later.bytes);
        self.end = later.end;
    }
}

pub struct History {
    pub(super) start: WorkStamp,
    stretches: Vec<Stretch>,
    /// A stretch is full at this many allocations, or bytes.
    full: (u64, u64),
}

impl History {
    pub fn new(start: WorkStamp) -> Self {
        Self {
            start,
            stretches: Vec::new(),
            full: (1, 0),
        }
    }

    pub(super) fn stretches(&self) -> &[Stretch] {
        &self.stretches
    }

    #[inline(always)]
    pub fn add(&mut self, step: HistoryStep, now: impl Fn() -> WorkStamp) {
        let high = step.bytes_before.saturating_add(step.bytes);
        let open = match self.stretches.last_mut() {
            Some(open)
                if open.allocations < self.full.0
                    && open.bytes.max(step.bytes as u64 / OUTSIZE) < self.full.1
                    && !open.collapses_to(high) =>
            {
                open
            }
            _ => return self.push(step, &now()),
        };
        if step.bytes_before < open.low {
            (open.low, open.blocks_at_low) = (step.bytes_before, step.blocks_before);
        }
        open.allocations += 1;
        open.bytes = open.bytes.saturating_add(step.bytes as u64);
        if high > open.high {
            (open.high, open.blocks_at_high) = (high, step.blocks_before.saturating_add(1));
            open.end = now();
        } else if self.full.0 < LONG_STRETCH || open.allocations % 16 == 0 {
            open.end = now();
        }
    }

    #[cold]
    fn push(&mut self, step: HistoryStep, now: &WorkStamp) {
        let stretch = Stretch {
            low: step.bytes_before,
            blocks_at_low: step.blocks_before,
            high: step.bytes_before.saturating_add(step.bytes),
            blocks_at_high: step.blocks_before.saturating_add(1),
            allocations: 1,
            bytes: step.bytes as u64,
            begin_ns: now.time,
            end: *now,
        };
        if self.stretches.len() == MOST_STRETCHES {
            self.merge();
        }
        self.stretches.push(stretch);
    }

    fn merge(&mut self) {
        let (allocations, bytes) = (self.stretches.iter()).fold((0, 0_u64), |sum, stretch| {
            let bytes = sum.1.saturating_add(stretch.bytes);
            (sum.0 + stretch.allocations, bytes)
        });
        self.full = (allocations / 32, (bytes / 32).max(1));
        let mut shares = 24;
        while self.stretches.len() > MOST_AFTER_MERGING {
            self.stretches.dedup_by(|later, kept| {
                let fits = kept.allocations + later.allocations <= allocations / shares
                    && kept.bytes.saturating_add(later.bytes) <= bytes / shares
                    && (shares < 8 || !kept.collapses_to(later.high));
                if fits {
                    kept.absorb(later);
                }
                fits
            });
            shares = (shares * 2 / 3).max(1);
        }
    }

    /// The least that was held around the time.
    pub fn low_at(&self, time: u64) -> i64 {
        let begun = (self.stretches).partition_point(|stretch| stretch.begin_ns <= time);
        (self.stretches.get(begun.saturating_sub(1))).map_or(0, |stretch| stretch.low)
    }

    /// How far the level was rising when the recording ended, if that was too soon to tell a trend.
    pub fn unjudged_gain(&self, end: &WorkStamp) -> Option<i64> {
        let [first, .., last] = &self.stretches[..] else {
            return None;
        };
        let allocated =
            |from: &WorkStamp, to: &WorkStamp| to.pool.allocated.since(&from.pool.allocated).bytes;
        let step = allocated(&first.end, &last.end) / (self.stretches.len() - 1) as f64;
        let is_unjudged = self.stretches.len() < super::climb::FEWEST_UNBROKEN as usize
            && self
                .stretches
                .is_sorted_by(|earlier, later| earlier.low < later.low)
            && allocated(&last.end, end) <= 1.5 * step;
        is_unjudged.then_some(last.low - first.low)
    }
}
