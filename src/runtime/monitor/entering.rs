//! The way in for a call that did not find the lock free: it joins a phase, or ends one, or waits.

use portable_atomic::{AtomicUsize, Ordering::Relaxed};

use super::arguments::PoolArgument;
use super::{Monitor, crowding};
use crate::model::Anomaly;
use crate::os::lock::{Denial, Share};
use crate::os::{SavedErrno, clock, thread};
use crate::runtime::boundary::{caught, guarded};
use crate::runtime::{self, Entered, MONITOR, note_unseen};

/// The thread that is doing the views' chores while it shares the monitor, or 0.
static AT_CHORES: AtomicUsize = AtomicUsize::new(0);

/// Chores may allocate, and so come back through a hook of the host's allocator.
#[inline(always)]
pub(super) fn is_at_chores() -> bool {
    AT_CHORES.load(Relaxed) == thread::token()
}

/// Runs a call `in_parallel` if it can be, and else `alone`.
/// `None`, and counted, if it could not get in. A phase that it begins is for `pool`.
///
/// Neither may panic: a panic boundary here would keep `in_parallel` from being compiled in line.
#[inline(always)]
pub(super) fn run<'a, T>(
    pool: impl Fn() -> PoolArgument<'a>,
    in_parallel: impl FnOnce(&mut Share<Monitor>) -> Option<T>,
    alone: impl FnOnce(&mut Monitor) -> T,
) -> Option<T> {
    let mut monitor = 'alone: {
        let mut share = if runtime::is_running()
            && !is_at_chores()
            && let Some(share) = MONITOR.share()
        {
            share
        } else {
            match wait_to_enter() {
                Entry::Shared(share) => share,
                Entry::Alone(monitor) => break 'alone monitor,
                Entry::Refused => return None,
            }
        };
        share.parts().1.pace.enter();
        let Some(result) = in_parallel(&mut share) else {
            drop(share);
            break 'alone end_phase()?;
        };
        let core = share.parts().1;
        core.pace.leave();
        let ends_phase = core.ends_phase();
        drop(share);
        if ends_phase {
            renew_phase(pool());
        }
        return Some(result);
    };
    let result = alone(&mut monitor);
    open_if_crowded(monitor, pool());
    Some(result)
}

#[derive(Default)]
enum Entry {
    Shared(Share<'static, Monitor>),
    Alone(Entered),
    /// It has been counted.
    #[default]
    Refused,
}

#[cold]
#[inline(never)]
fn wait_to_enter() -> Entry {
    caught(|| {
        runtime::ensure_started();
        while !is_at_chores() {
            if let Some(share) = MONITOR.share() {
                return Entry::Shared(share);
            }
            match MONITOR.lock_unless_open(crowding::way_to_wait()) {
                Ok(monitor) => return Entry::Alone(monitor),
                Err(Denial::IsOpen) if MONITOR.has_a_free_core() => {}
                Err(Denial::IsOpen) => return end_phase().map_or(Entry::Refused, Entry::Alone),
                Err(Denial::Unavailable) => break,
            }
        }
        note_unseen(Anomaly::DroppedEvent);
        Entry::Refused
    })
}

/// `None`, and counted, if this thread cannot.
#[cold]
#[inline(never)]
fn end_phase() -> Option<Entered> {
    caught(runtime::enter)
}

#[cold]
#[inline(never)]
fn renew_phase(pool: PoolArgument) {
    if let Some(monitor) = caught(|| MONITOR.lock()) {
        open_if_crowded(monitor, pool);
    }
}

#[inline(never)]
fn open_if_crowded(mut monitor: Entered, pool: PoolArgument) {
    caught(|| {
        let is_ready = monitor.crowding.note_meeting(clock::now())
            && guarded(|| {
                let pool = monitor.lookup().pool(pool);
                pool.is_some_and(|pool| monitor.ledger.share_pool(pool))
                    && monitor.views.begin_phase()
            });
        if is_ready {
            monitor.ledger.begin_phase();
            monitor.crowding.begin_phase();
            monitor.open();
            do_chores();
        }
    });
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
