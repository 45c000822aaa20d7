//! Locks for short sections that run inside the host's calls.

mod phased;
mod raw;
mod spin;
mod word;

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use portable_atomic::AtomicU64;

use super::thread;
pub use phased::{CORES, Core, Denial, Exclusive, Phased, PhasedLock, Share, members};
use raw::RawLock;
pub use raw::Waiting;
pub use spin::SpinLock;
pub use word::Word;

#[inline(always)]
fn me() -> u64 {
    thread::token() as u64
}

/// A value that has its cache lines to itself.
#[repr(C, align(128))]
pub struct Padded<T>(pub T);

pub struct Lock<T> {
    /// Padded, since waiters poll it.
    raw: Padded<RawLock>,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and one guard exists at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            raw: Padded(RawLock::new(AtomicU64::new(0))),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    fn guard_if(&self, acquired: bool) -> Option<Guard<'_, T>> {
        acquired.then(|| Guard(self, PhantomData))
    }

    /// `None` if this thread holds the lock already, or if its owner has gone.
    #[inline(always)]
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        self.guard_if(self.raw.0.acquire(me(), None, |_| false))
    }

    /// `None` unless the lock is free.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.guard_if(self.raw.0.try_acquire(me()))
    }

    /// Like [`Self::lock`], but also gives up after `patience`.
    pub fn lock_within(&self, patience: Duration) -> Option<Guard<'_, T>> {
        self.guard_if(self.raw.0.acquire(me(), Some(patience), |_| false))
    }

    /// Makes every later attempt fail at once. For a forked child that did not get the lock.
    pub fn abandon(&self) {
        self.raw.0.abandon();
    }
}

/// The marker makes it `Sync` only if `T` is.
pub struct Guard<'a, T>(&'a Lock<T>, PhantomData<&'a mut T>);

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
        self.0.raw.0.release();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn loom_finds_no_race_between_owners() {
        loom::model(|| {
            let lock = RawLock::new(loom::sync::atomic::AtomicU64::new(0));
            let shared = std::rc::Rc::new((lock, loom::cell::UnsafeCell::new(0)));
            let add = move |owner| {
                let (lock, sum) = &*shared;
                assert!(lock.acquire(owner, None, |_| false));
                // SAFETY: the lock is held; loom fails the test if that does not exclude others.
                let seen = sum.with_mut(|sum| unsafe {
                    *sum += 1;
                    *sum
                });
                lock.release();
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

    #[test]
    fn an_owner_that_has_gone_is_given_up_on_until_it_comes_back() {
        let lock = Lock::new(());
        let held = lock.lock().unwrap();
        let gets_it = || std::thread::scope(|it| it.spawn(|| lock.lock().is_some()).join());
        assert!(!gets_it().unwrap());
        drop(held);
        assert!(gets_it().unwrap());
    }

    #[test]
    fn a_guard_is_not_sync_unless_its_value_is() {
        trait AmbiguousIfSync<Which> {
            const IS_SYNC: bool = false;
        }
        impl<T> AmbiguousIfSync<()> for T {}
        impl<T: Sync> AmbiguousIfSync<u8> for T {}
        // This compiles only while exactly one of the two applies.
        const { assert!(!<Guard<'static, Cell<u8>> as AmbiguousIfSync<_>>::IS_SYNC) };
    }
}
