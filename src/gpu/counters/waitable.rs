//! A value that threads change under a lock and wait on.

use std::ops::DerefMut;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// loom supplies its own.
pub trait Waitable<T> {
    type Guard<'a>: DerefMut<Target = T>
    where
        Self: 'a;

    fn lock(&self) -> Self::Guard<'_>;

    /// Unlocks until woken, or for at most `patience`.
    fn wait<'a>(&'a self, guard: Self::Guard<'a>, patience: Option<Duration>) -> Self::Guard<'a>;

    fn wake_all(&self);

    /// Waits for `condition`, or for at most `patience`.
    fn wait_until<'a>(
        &'a self,
        mut guard: Self::Guard<'a>,
        patience: Option<Duration>,
        condition: fn(&T) -> bool,
    ) -> Self::Guard<'a> {
        let start = Instant::now();
        while !condition(&guard) {
            match patience.map(|patience| patience.saturating_sub(start.elapsed())) {
                Some(Duration::ZERO) => break,
                left => guard = self.wait(guard, left),
            }
        }
        guard
    }
}

pub struct Signalled<T>(Mutex<T>, Condvar);

impl<T> Signalled<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value), Condvar::new())
    }
}

impl<T> Waitable<T> for Signalled<T> {
    type Guard<'a>
        = MutexGuard<'a, T>
    where
        T: 'a;

    fn lock(&self) -> Self::Guard<'_> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&'a self, guard: Self::Guard<'a>, patience: Option<Duration>) -> Self::Guard<'a> {
        let woken = self
            .1
            .wait_timeout(guard, patience.unwrap_or(Duration::MAX));
        woken.unwrap_or_else(PoisonError::into_inner).0
    }

    fn wake_all(&self) {
        self.1.notify_all();
    }
}
