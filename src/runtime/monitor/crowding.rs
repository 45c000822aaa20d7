//! When threads work in parallel, and when one at a time.
//!
//! One lock is cheapest while threads seldom meet at it. Once they keep meeting, it is thrown open
//! for a parallel phase. If phases turn out too short to pay, ever more meetings are needed first.
//! Threads that do nothing but call hooks get no more done in parallel, so they take long turns.

use portable_atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::arguments::PoolArgument;
use super::parallel::PerCore;
use super::{Monitor, watermarks};
use crate::model::Anomaly;
use crate::os::lock::{CORES, Denial, Phased, Share, Waiting};
use crate::os::{SavedErrno, clock, thread};
use crate::runtime::boundary::{caught, guarded};
use crate::runtime::{self, Entered, MONITOR, note_unseen};

/// Meetings are counted over this long, and what is needed halves as often.
const INTERVAL_NS: u64 = 10_000_000;
const USUALLY_NEEDED: u32 = 16;
const MOST_NEEDED: u32 = 1 << 14;
/// A phase pays if cores other than its busiest made this many hooks.
const WORTHWHILE_HOOKS: u32 = 128;

/// Until this time, a thread that finds the lock taken sleeps at once.
static LONG_TURNS_UNTIL: AtomicU64 = AtomicU64::new(0);
const LONG_TURNS_NS: u64 = 20 * INTERVAL_NS;

/// The thread that is doing the views' chores while it shares the monitor, or 0.
static AT_CHORES: AtomicUsize = AtomicUsize::new(0);

/// Chores may allocate, and so come back through a hook of the host's allocator.
#[inline(always)]
pub(super) fn is_at_chores() -> bool {
    AT_CHORES.load(Relaxed) == thread::token()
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
    fn enter(&mut self) {
        if self.left_at != 0 {
            let gap = clock::now() - std::mem::take(&mut self.left_at);
            self.short_gaps = u32::from(gap < Self::SHORT_GAP_NS) * (self.short_gaps + 1);
        }
    }

    #[inline(always)]
    fn leave(&mut self) {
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
}

impl Crowding {
    pub const fn new() -> Self {
        Self {
            since: 0,
            meetings: 0,
            needed: USUALLY_NEEDED,
        }
    }

    /// Says whether it is time for a phase.
    fn note_meeting(&mut self, now: u64) -> bool {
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

/// Runs a call that did not find the lock free: `in_parallel` if it can be, and else `alone`.
/// `None`, and counted, if it could not get in. A phase that it begins is for `pool`.
#[inline(always)]
pub(super) fn run<T>(
    pool: PoolArgument,
    in_parallel: impl Fn(&mut Share<Monitor>) -> Option<T>,
    alone: impl FnOnce(&mut Monitor) -> T,
) -> Option<T> {
    caught(|| {
        runtime::ensure_started();
        let monitor = loop {
            if is_at_chores() {
                break None;
            }
            if let Some(mut share) = MONITOR.share() {
                share.parts().1.pace.enter();
                let Some(result) = in_parallel(&mut share) else {
                    drop(share);
                    break MONITOR.lock();
                };
                let core = share.parts().1;
                core.pace.leave();
                let ends_phase = core.ends_phase();
                drop(share);
                if let Some(monitor) = ends_phase.then(|| MONITOR.lock()).flatten() {
                    open_if_crowded(monitor, pool);
                }
                return Some(result);
            }
            let first = match clock::now() < LONG_TURNS_UNTIL.load(Relaxed) {
                true => Waiting::Sleeping,
                false => Waiting::Spinning,
            };
            match MONITOR.lock_unless_open(first) {
                Ok(monitor) => break Some(monitor),
                Err(Denial::IsOpen) if MONITOR.has_a_free_core() => {}
                Err(Denial::IsOpen) => break MONITOR.lock(),
                Err(Denial::Unavailable) => break None,
            }
        };
        let Some(mut monitor) = monitor else {
            note_unseen(Anomaly::DroppedEvent);
            return None;
        };
        let result = alone(&mut monitor);
        open_if_crowded(monitor, pool);
        Some(result)
    })
}

#[inline(never)]
fn open_if_crowded(mut monitor: Entered, pool: PoolArgument) {
    let is_ready = monitor.crowding.note_meeting(clock::now())
        && guarded(|| {
            let pool = monitor.lookup().pool(pool);
            pool.is_some_and(|pool| monitor.ledger.share_pool(pool)) && monitor.views.begin_phase()
        });
    if is_ready {
        monitor.ledger.begin_phase();
        monitor.open();
        do_chores();
    }
}

fn do_chores() {
    if let Some(mut share) = MONITOR.share()
        && share.parts().0.views.have_chores()
        && (AT_CHORES.compare_exchange(0, thread::token(), Relaxed, Relaxed)).is_ok()
    {
        let _errno = SavedErrno::save();
        guarded(|| share.parts().0.views.do_chores());
        AT_CHORES.store(0, Relaxed);
    }
}
