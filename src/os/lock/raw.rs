//! The waiting that all our locks share.
//!
//! It differs from a standard mutex in three ways. Release is a plain store and wakes nobody, which
//! halves the uncontended cost, and lets a busy owner run on warm cache lines while others sleep.
//! The lock knows its owner, so a hook that interrupts another on the same thread is refused instead
//! of deadlocking. And nobody waits for ever for an owner that has gone, as by `longjmp`.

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
/// For each sleeper, so that between them they wake no more often however many they are.
const SLEEP: Duration = Duration::from_micros(40);
const LONGEST_SLEEP: Duration = Duration::from_millis(30);

#[repr(C)]
pub struct RawLock<W = AtomicU64> {
    /// The owner's token, which is a multiple of 4, with the marks.
    word: W,
    sleepers: AtomicU32,
    /// Changes when they are woken.
    wakings: AtomicU32,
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
            sleepers: AtomicU32::new(0),
            wakings: AtomicU32::new(0),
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
        self.try_acquire(me) || self.wait(me, patience, Waiting::Spinning, &gives_up)
    }

    /// [`Self::acquire`] after a first attempt, beginning in the way of waiting that is given.
    #[cold]
    pub fn wait(
        &self,
        me: u64,
        patience: Option<Duration>,
        first: Waiting,
        gives_up: &dyn Fn(Waiting) -> bool,
    ) -> bool {
        let deadline = patience.map(|patience| clock::now() + patience.as_nanos() as u64);
        // Time is added up from sleeps, so that a process that was stopped does not count it.
        let (mut hold, mut held_for) = (None, Duration::ZERO);
        let mut spins = u32::from(first == Waiting::Sleeping) * W::SPINS;
        loop {
            let wakings = self.wakings.load(Acquire);
            let mut waiting = Waiting::Sleeping;
            if spins < W::SPINS {
                W::pause(spins);
                (spins, waiting) = (spins + 1, Waiting::Spinning);
            }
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
                continue;
            }
            let sleepers = self.sleepers.fetch_add(1, Relaxed) + 1;
            let sleep = (SLEEP * sleepers).max(held_for / 8).min(LONGEST_SLEEP);
            if W::sleep(&self.wakings, wakings, sleep) {
                held_for += sleep;
            }
            self.sleepers.sub(1, Relaxed);
        }
    }

    #[inline(always)]
    pub fn release(&self) {
        self.word.store(FREE, Release);
    }

    /// One that is only just falling asleep may be missed, and then sleeps out its time.
    pub fn wake_sleepers(&self) {
        self.wakings.add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            W::wake(&self.wakings);
        }
    }

    /// For a forked child.
    pub fn forget_sleepers(&self) {
        self.sleepers.store(0, Relaxed);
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
