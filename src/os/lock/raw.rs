//! The waiting that all our locks share.
//!
//! It differs from a standard mutex in three ways. Release has no atomic instruction, which halves
//! the uncontended cost. The lock knows its owner, so a hook that interrupts another on the same
//! thread is refused instead of deadlocking. And nobody waits for ever for an owner that has gone,
//! as one that left by `longjmp` has.

use std::time::Duration;

use portable_atomic::{AtomicU32, AtomicU64, Ordering::*};

use super::word::Word;
use crate::os::clock;

const FREE: u64 = 0;
/// Set beside the owner by a waiter, to see whether the lock is ever released.
const WATCHED: u64 = 1;
/// The owner seems to have gone, so others are refused at once. A release clears it.
const STUCK: u64 = 2;
const MARKS: u64 = WATCHED | STUCK;

const LONGEST_HOLD: Duration = Duration::from_secs(3);
/// A release can miss a waiter that is just falling asleep, so no sleep is long.
const FIRST_SLEEP: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(64);

#[repr(C)]
pub struct RawLock<W = AtomicU64> {
    /// The owner's token, which is a multiple of 4, with the marks.
    word: W,
    has_sleepers: AtomicU32,
    /// Tells one watched hold from the next.
    holds_watched: AtomicU32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    Spinning,
    Sleeping,
}

impl<W> RawLock<W> {
    /// `word` holds 0.
    pub const fn new(word: W) -> Self {
        Self {
            word,
            has_sleepers: AtomicU32::new(0),
            holds_watched: AtomicU32::new(0),
        }
    }
}

impl<W: Word> RawLock<W> {
    #[inline(always)]
    pub fn try_acquire(&self, me: u64) -> bool {
        self.word.replace(FREE, me, Acquire).is_ok()
    }

    /// False if `me` holds it already, its owner has gone, `patience` runs out or `gives_up` says so.
    #[inline(always)]
    pub fn acquire(
        &self,
        me: u64,
        patience: Option<Duration>,
        gives_up: impl Fn(Waiting) -> bool,
    ) -> bool {
        self.try_acquire(me) || self.wait(me, patience, &gives_up)
    }

    #[cold]
    fn wait(
        &self,
        me: u64,
        patience: Option<Duration>,
        gives_up: &dyn Fn(Waiting) -> bool,
    ) -> bool {
        let deadline = patience.map(|patience| clock::now() + patience.as_nanos() as u64);
        // Time is added up from sleeps, so that a process that was stopped does not count it.
        let (mut hold, mut held_for, mut sleep) = (None, Duration::ZERO, FIRST_SLEEP);
        let mut spins = 0;
        loop {
            let waiting = if spins < W::SPINS {
                Waiting::Spinning
            } else {
                self.has_sleepers.swap(1, SeqCst);
                Waiting::Sleeping
            };
            W::pause(spins.min(W::SPINS - 1));
            spins = W::SPINS.min(spins + 1);
            let seen = self.word.load(Relaxed);
            if seen == FREE && self.try_acquire(me) {
                return true;
            }
            if seen & !MARKS == me
                || seen & STUCK != 0
                || gives_up(waiting)
                || deadline.is_some_and(|deadline| clock::now() > deadline)
            {
                return false;
            }
            if waiting == Waiting::Spinning || seen == FREE {
                continue;
            }
            if seen & WATCHED == 0 {
                self.holds_watched.add(1, SeqCst);
                _ = self.word.replace(seen, seen | WATCHED, AcqRel);
            }
            let watched = Some(self.holds_watched.load(SeqCst));
            if std::mem::replace(&mut hold, watched) != watched {
                held_for = Duration::ZERO;
            }
            if held_for >= LONGEST_HOLD {
                _ = self.word.replace(seen, seen | STUCK, AcqRel);
            } else if W::sleep(&self.has_sleepers, sleep) {
                held_for += sleep;
                sleep = LONGEST_SLEEP.min(2 * sleep);
            }
        }
    }

    #[inline(always)]
    pub fn release(&self) {
        self.release_to(1);
    }

    /// Releases the lock, and wakes up to `threads` sleepers.
    #[inline(always)]
    pub fn release_to(&self, threads: i32) {
        self.word.store(FREE, Release);
        if threads > 1 || self.has_sleepers.load(Relaxed) != 0 {
            self.wake(threads);
        }
    }

    #[cold]
    fn wake(&self, threads: i32) {
        self.has_sleepers.store(0, Relaxed);
        W::wake(&self.has_sleepers, threads);
    }

    #[inline(always)]
    pub fn is_held_by(&self, thread: u64) -> bool {
        self.word.load(Relaxed) & !MARKS == thread
    }

    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.word.load(Relaxed) == FREE
    }

    /// Refuses everyone from now on, unless the owner releases it.
    pub fn abandon(&self) {
        self.word.store(STUCK, Relaxed);
    }
}
