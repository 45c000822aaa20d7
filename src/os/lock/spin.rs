//! A lock of one word, which is never waited for long.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use portable_atomic::{AtomicU64, Ordering::*};

use super::Word;

#[repr(C)]
pub struct SpinLock<T> {
    is_held: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard or an exclusive borrow.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            is_held: AtomicU64::new(0),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<SpinGuard<'_, T>> {
        (self.is_held.swap(1, Acquire) == 0).then(|| SpinGuard(self, PhantomData))
    }

    /// Gives up after some tens of microseconds, since the owner may have lost its processor.
    #[inline(always)]
    pub fn lock_soon(&self) -> Option<SpinGuard<'_, T>> {
        match self.try_lock() {
            None => self.spin(),
            held => held,
        }
    }

    #[cold]
    fn spin(&self) -> Option<SpinGuard<'_, T>> {
        const ATTEMPTS: u32 = 128;
        const LONGEST_PAUSE: u32 = 4;
        (0..ATTEMPTS).find_map(|attempt| {
            AtomicU64::pause(attempt.min(LONGEST_PAUSE));
            (self.is_held.load(Relaxed) == 0).then(|| self.try_lock())?
        })
    }
}

pub struct SpinGuard<'a, T>(&'a SpinLock<T>, PhantomData<&'a mut T>);

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_held.store(0, Release);
    }
}
