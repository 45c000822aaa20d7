//! When threads work in parallel, and when one at a time.
//!
//! One lock is cheapest while threads seldom meet at it. Once they keep meeting, it is thrown open
//! for a parallel phase. If phases turn out too short to pay, ever more meetings are needed first.

use super::arguments::PoolArgument;
use super::parallel::PerCore;
use super::{Monitor, watermarks};
use crate::model::Anomaly;
use crate::os::clock;
use crate::os::lock::{CORES, Denial, Phased, Share};
use crate::runtime::boundary::{caught, guarded};
use crate::runtime::{self, Entered, MONITOR, note_unseen};

/// Meetings are counted over this long, and what is needed halves as often.
const INTERVAL_NS: u64 = 10_000_000;
const USUALLY_NEEDED: u32 = 16;
const MOST_NEEDED: u32 = 1 << 14;
/// A phase pays if cores other than its busiest made this many hooks.
const WORTHWHILE_HOOKS: u32 = 128;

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
        let (mut hooks, mut most_hooks, mut is_jammed) = (0, 0, false);
        let mut changes = [const { None }; CORES];
        for (index, core) in cores {
            hooks += core.changes.hooks;
            most_hooks = most_hooks.max(core.changes.hooks);
            is_jammed |= core.is_jammed();
            // SAFETY: the sections are closed only below.
            unsafe { self.views.take_in(&mut core.writer) };
            changes[index] = Some((index, &mut core.changes));
        }
        self.views.end_phase();
        (self.ledger).end_phase(changes.into_iter().flatten(), watermarks::fire);
        (self.crowding).judge_phase(hooks - most_hooks >= WORTHWHILE_HOOKS && !is_jammed);
    }
}

/// Runs a hook that did not find the lock free: `in_parallel` if it can be, and else `alone`.
/// `None`, and counted, if it could not get in.
#[inline(always)]
pub(super) fn run(
    pool: PoolArgument,
    in_parallel: impl Fn(&mut Share<Monitor>) -> Option<()>,
    alone: impl FnOnce(&mut Monitor),
) -> Option<()> {
    caught(|| {
        runtime::ensure_started();
        let (monitor, has_met) = loop {
            if let Some(mut share) = MONITOR.share() {
                let done = in_parallel(&mut share);
                let ends_phase = share.parts().1.ends_phase();
                drop(share);
                match done {
                    Some(_) if ends_phase => drop(MONITOR.lock()),
                    Some(_) => {}
                    None => break (MONITOR.lock(), false),
                }
                return done;
            }
            match MONITOR.lock_unless_open() {
                Ok(monitor) => break (Some(monitor), true),
                Err(Denial::IsOpen) if MONITOR.has_a_free_core() => {}
                Err(Denial::IsOpen) => break (MONITOR.lock(), false),
                Err(Denial::Unavailable) => break (None, false),
            }
        };
        let Some(mut monitor) = monitor else {
            note_unseen(Anomaly::DroppedEvent);
            return None;
        };
        alone(&mut monitor);
        if has_met {
            open_if_crowded(monitor, pool);
        }
        Some(())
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
        let is_timed = monitor.has_listeners();
        monitor.ledger.begin_phase(is_timed);
        monitor.open();
    }
}
