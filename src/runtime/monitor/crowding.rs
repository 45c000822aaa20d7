//! When threads work in parallel, and when one at a time.
//!
//! One lock is cheapest while threads seldom meet at it. Once they keep meeting, it is thrown open
//! for a parallel phase. If phases turn out too short to pay, ever more meetings are needed first.
//! Threads that do nothing but call hooks get no more done in parallel, so they take long turns.

use portable_atomic::{AtomicU64, Ordering::Relaxed};

use super::parallel::PerCore;
use super::{Monitor, watermarks};
use crate::os::clock;
use crate::os::lock::{CORES, Phased, Waiting};

/// Meetings are counted over this long, and what is needed halves as often.
const INTERVAL_NS: u64 = 10_000_000;
const USUALLY_NEEDED: u32 = 16;
const MOST_NEEDED: u32 = 1 << 14;
/// A phase pays if cores other than its busiest made this many hooks.
const WORTHWHILE_HOOKS: u32 = 128;

/// Long enough for a spinning waiter to see that a phase has begun.
const ALLOCATIONS_FIRST_NS: u64 = 20_000;

/// Until this time, a thread that finds the lock taken sleeps at once.
static LONG_TURNS_UNTIL: AtomicU64 = AtomicU64::new(0);
const LONG_TURNS_NS: u64 = 20 * INTERVAL_NS;

/// How to begin waiting for the lock.
pub(super) fn way_to_wait() -> Waiting {
    match clock::now() < LONG_TURNS_UNTIL.load(Relaxed) {
        true => Waiting::Sleeping,
        false => Waiting::Spinning,
    }
}

/// Samples how long a core's threads work between two hooks.
pub(super) struct HookPace {
    hooks: u32,
    left_at: u64,
    short_gaps: u32,
}

impl HookPace {
    pub const UNKNOWN: Self = Self {
        hooks: 0,
        left_at: 0,
        short_gaps: 0,
    };
    /// Prime, so that samples fall on every part of a loop.
    const ONE_IN: u32 = 31;
    /// It includes leaving, entering, and reading the clock.
    const SHORT_GAP_NS: u64 = 120;
    const SHORT_GAPS_IN_A_ROW: u32 = 32;

    #[inline(always)]
    pub fn enter(&mut self) {
        if self.left_at != 0 {
            self.end_gap();
        }
    }

    #[cold]
    fn end_gap(&mut self) {
        let gap = clock::now() - std::mem::take(&mut self.left_at);
        self.short_gaps = u32::from(gap < Self::SHORT_GAP_NS) * (self.short_gaps + 1);
    }

    #[inline(always)]
    pub fn leave(&mut self) {
        self.hooks += 1;
        if self.hooks == Self::ONE_IN {
            (self.hooks, self.left_at) = (0, clock::now());
        }
    }

    #[inline(always)]
    pub fn is_flat_out(&self) -> bool {
        self.short_gaps >= Self::SHORT_GAPS_IN_A_ROW
    }
}

pub(super) struct Crowding {
    since: u64,
    meetings: u32,
    needed: u32,
    has_lacked_credit: bool,
    /// 0 once that time has passed.
    frees_wait_until: AtomicU64,
}

impl Crowding {
    pub const fn new() -> Self {
        Self {
            since: 0,
            meetings: 0,
            needed: USUALLY_NEEDED,
            has_lacked_credit: false,
            frees_wait_until: AtomicU64::new(0),
        }
    }

    /// Allocations that waited for the last phase to end had all been made, so their blocks were
    /// really live together. Counting them before any free puts that in the peak, which then has
    /// credit enough for each of their threads.
    #[inline(always)]
    pub fn let_allocations_go_first(&self) {
        if self.frees_wait_until.load(Relaxed) != 0 {
            self.wait_for_allocations();
        }
    }

    #[cold]
    fn wait_for_allocations(&self) {
        // Counted as well, since a tool such as faketime can stop the clock.
        (0..ALLOCATIONS_FIRST_NS)
            .take_while(|_| clock::now() < self.frees_wait_until.load(Relaxed))
            .for_each(|_| std::hint::spin_loop());
        self.frees_wait_until.store(0, Relaxed);
    }

    pub fn begin_phase(&mut self) {
        if std::mem::take(&mut self.has_lacked_credit) {
            *self.frees_wait_until.get_mut() = clock::now() + ALLOCATIONS_FIRST_NS;
        }
    }

    /// Says whether it is time for a phase.
    pub fn note_meeting(&mut self, now: u64) -> bool {
        if now - self.since > INTERVAL_NS {
            (self.since, self.meetings) = (now, 0);
            if self.needed > USUALLY_NEEDED {
                self.needed /= 2;
            }
        }
        self.meetings += 1;
        self.meetings >= self.needed
    }

    fn judge_phase(&mut self, has_paid: bool) {
        self.meetings = 0;
        self.needed = match has_paid {
            true => 1,
            false => MOST_NEEDED.min(4 * self.needed),
        };
    }
}

impl Phased for Monitor {
    type PerCore = PerCore;

    fn merge<'a>(&mut self, cores: impl Iterator<Item = (usize, &'a mut PerCore)>) {
        let (mut hooks, mut most_hooks, mut is_flat_out) = (0, 0, false);
        let mut changes = [const { None }; CORES];
        for (index, core) in cores {
            hooks += core.changes.hooks;
            self.crowding.has_lacked_credit |= core.changes.has_lacked_credit();
            most_hooks = most_hooks.max(core.changes.hooks);
            is_flat_out |= std::mem::replace(&mut core.pace, HookPace::UNKNOWN).is_flat_out();
            // SAFETY: the sections are closed only below.
            unsafe { self.views.take_in(&mut core.writer) };
            changes[index] = Some((index, &mut core.changes));
        }
        let made_a_peak = (self.ledger).end_phase(changes.into_iter().flatten(), watermarks::fire);
        self.views.end_phase(made_a_peak);
        (self.crowding).judge_phase(hooks - most_hooks >= WORTHWHILE_HOOKS && !is_flat_out);
        if is_flat_out {
            self.crowding.needed = MOST_NEEDED;
            LONG_TURNS_UNTIL.store(clock::now() + LONG_TURNS_NS, Relaxed);
        } else if self.crowding.needed == 1 {
            LONG_TURNS_UNTIL.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frees_wait_only_in_the_phase_after_credit_ran_out() {
        let mut crowding = Crowding::new();
        for has_lacked_credit in [false, true, false] {
            crowding.has_lacked_credit |= has_lacked_credit;
            let before = clock::now();
            crowding.begin_phase();
            let until = *crowding.frees_wait_until.get_mut();
            assert_eq!(until > before, has_lacked_credit);
            crowding.let_allocations_go_first();
            assert!(clock::now() >= until);
            assert_eq!(*crowding.frees_wait_until.get_mut(), 0);
        }
    }

    #[test]
    fn a_free_goes_on_though_its_time_never_comes() {
        let mut crowding = Crowding::new();
        *crowding.frees_wait_until.get_mut() = u64::MAX;
        crowding.let_allocations_go_first();
        assert_eq!(*crowding.frees_wait_until.get_mut(), 0);
    }
}
