//! A lock for short sections that run inside the host's calls.
//!
//! It differs from a standard mutex in three ways. Release is a plain store, which halves the
//! uncontended cost. Waiters back off rather than queue, so under contention one thread runs a
//! burst on warm cache lines. And it knows its owner, so a hook that interrupts another on the same
//! thread (from a signal handler or an allocator) is refused instead of deadlocking.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use portable_atomic::{AtomicUsize, Ordering};

use super::{SavedErrno, clock, thread};

pub(super) const FREE: usize = 0;
/// Held by a thread that did not survive `fork`: the value may be half-changed.
pub(super) const ABANDONED: usize = 1;

/// The atomic under the lock; loom supplies its own.
pub(super) trait Word {
    fn load(&self, order: Ordering) -> usize;
    fn store(&self, value: usize, order: Ordering);
    fn claim(&self, owner: usize, order: Ordering) -> bool;
    fn back_off(attempt: u32);
}

impl Word for AtomicUsize {
    #[inline(always)]
    fn load(&self, order: Ordering) -> usize {
        self.load(order)
    }

    #[inline(always)]
    fn store(&self, value: usize, order: Ordering) {
        self.store(value, order);
    }

    #[inline(always)]
    fn claim(&self, owner: usize, order: Ordering) -> bool {
        self.compare_exchange(FREE, owner, order, Ordering::Relaxed)
            .is_ok()
    }

    fn back_off(attempt: u32) {
        // Passing the lock to another core costs up to a microsecond of cache misses, so the owner
        // is left alone for longer. This is timed, since a pause's length varies tenfold by processor.
        const SPIN_NANOSECONDS: u64 = 3000;
        if attempt < 3 {
            let until = clock::now() + SPIN_NANOSECONDS;
            while clock::now() < until {
                (0..32).for_each(|_| std::hint::spin_loop());
            }
        } else {
            // Not a yield, which would not let an owner of lower priority run, and can cost a time slice.
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

#[inline(always)]
pub(super) fn acquire(word: &impl Word, owner: usize, patience: Option<Duration>) -> bool {
    word.claim(owner, Ordering::Acquire) || contend(word, owner, patience)
}

#[cold]
fn contend<W: Word>(word: &W, owner: usize, patience: Option<Duration>) -> bool {
    // Looking first would lose the race to a busy owner nearly every time.
    retry::<W>(patience, || match word.claim(owner, Ordering::Acquire) {
        true => Some(true),
        false => [owner, ABANDONED]
            .contains(&word.load(Ordering::Relaxed))
            .then_some(false),
    })
}

/// Backs off and asks again until there is a verdict. False if patience runs out.
pub(super) fn retry<W: Word>(
    patience: Option<Duration>,
    verdict: impl Fn() -> Option<bool>,
) -> bool {
    let _errno = SavedErrno::save();
    let deadline = patience.map(|patience| clock::now() + patience.as_nanos() as u64);
    let mut attempt = 0;
    loop {
        W::back_off(attempt);
        match verdict() {
            Some(verdict) => return verdict,
            None if deadline.is_some_and(|deadline| clock::now() > deadline) => return false,
            None => attempt = attempt.saturating_add(1),
        }
    }
}

#[inline(always)]
pub(super) fn release(word: &impl Word) {
    word.store(FREE, Ordering::Release);
}

/// A value that has its cache lines to itself.
#[repr(align(128))]
pub struct Padded<T>(pub T);

pub struct Lock<T> {
    /// Padded, since waiters poll it.
    word: Padded<AtomicUsize>,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and one guard exists at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            word: Padded(AtomicUsize::new(FREE)),
            value: UnsafeCell::new(value),
        }
    }

    /// `None` if this thread holds the lock already, or if it was abandoned.
    #[inline(always)]
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        acquire(&self.word.0, thread::token(), None).then(|| Guard(self))
    }

    /// `None` unless the lock is free.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        (self.word.0.claim(thread::token(), Ordering::Acquire)).then(|| Guard(self))
    }

    /// Like [`Self::lock`], but also gives up after `patience`.
    pub fn lock_within(&self, patience: Duration) -> Option<Guard<'_, T>> {
        acquire(&self.word.0, thread::token(), Some(patience)).then(|| Guard(self))
    }

    /// Makes every later attempt fail at once. For a forked child that did not get the lock.
    pub fn abandon(&self) {
        self.word.0.store(ABANDONED, Ordering::Relaxed);
    }
}

pub struct Guard<'a, T>(&'a Lock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        release(&self.0.word.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use loom::sync::Arc;

    impl Word for loom::sync::atomic::AtomicUsize {
        fn load(&self, order: Ordering) -> usize {
            self.load(order)
        }
        fn store(&self, value: usize, order: Ordering) {
            // A swap, because loom lets a later compare-exchange miss a plain store for ever.
            self.swap(value, order);
        }
        fn claim(&self, owner: usize, order: Ordering) -> bool {
            self.compare_exchange(FREE, owner, order, Ordering::Relaxed)
                .is_ok()
        }
        fn back_off(_: u32) {
            loom::thread::yield_now();
        }
    }

    #[test]
    fn loom_finds_no_race_between_owners() {
        loom::model(|| {
            let word = Arc::new(loom::sync::atomic::AtomicUsize::new(FREE));
            let sum = std::rc::Rc::new(loom::cell::UnsafeCell::new(0));
            let add = move |owner| {
                assert!(acquire(&*word, owner, None));
                // SAFETY: the lock is held; loom fails the test if that does not exclude others.
                let seen = sum.with_mut(|sum| unsafe {
                    *sum += 1;
                    *sum
                });
                release(&*word);
                seen
            };
            let other = add.clone();
            let other = loom::thread::spawn(move || other(16));
            assert_eq!(add(8) + other.join().unwrap(), 1 + 2);
        });
    }

    #[test]
    fn a_second_attempt_by_the_owner_is_refused_and_leaves_it_locked() {
        let lock = Lock::new(());
        let _held = lock.lock().unwrap();
        assert!(lock.lock().is_none());
        let patience = Duration::from_millis(5);
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(lock.lock_within(patience).is_none()));
        });
    }

    #[test]
    fn an_abandoned_lock_refuses_at_once() {
        let lock = Lock::new(());
        lock.abandon();
        assert!(lock.lock().is_none());
    }
}
