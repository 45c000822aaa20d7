//! A lock that its owner can throw open to every core at once.
//!
//! While it is *closed* it is an ordinary lock. While it is *open*, threads share the value, and
//! each has the state of one core to itself, so they touch no common cache line. Whoever next needs
//! the value alone closes the lock, waits for the sharers to leave, and merges the cores' states in.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use portable_atomic::{AtomicU64, Ordering::*};

use super::raw::{RawLock, Waiting};
use super::{Padded, Word, me};
use crate::os::thread;

/// One bit of a word each, beside `OPEN`. On a larger machine, processors share them.
pub const CORES: usize = 63;
const OPEN: u64 = 1 << CORES;

/// The positions of the bits that are set.
#[inline(always)]
pub fn members(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

pub trait Phased {
    type PerCore;

    /// Takes in the state of each core that was used, with its number.
    fn merge<'a>(&mut self, cores: impl Iterator<Item = (usize, &'a mut Self::PerCore)>)
    where
        Self::PerCore: 'a;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// Share it instead.
    IsOpen,
    /// This thread is inside already, or an owner has gone, or patience ran out.
    Unavailable,
}

/// The protocol, apart from the data, so that loom can run it.
#[repr(C)]
struct Gate<W> {
    main: RawLock<W>,
    /// 0 while closed; else `OPEN`, and a bit for each core that has been used.
    state: W,
}

impl<W: Word> Gate<W> {
    /// The caller holds the lock of `core`. Gives the cores in use, if the gate is open.
    #[inline(always)]
    fn join(&self, core: usize) -> Option<u64> {
        let mut state = self.state.load(Acquire);
        while state != 0 && state & 1 << core == 0 {
            let joined = state | 1 << core;
            state = (self.state.replace(state, joined, AcqRel)).map_or_else(|now| now, |_| joined);
        }
        (state != 0).then_some(state & !OPEN)
    }

    /// The caller holds `main`. Gives the cores that were used, once their threads have left.
    /// Whoever takes a core's lock after us will see the gate closed.
    fn close<'a>(
        &self,
        lock_of: impl Fn(usize) -> &'a RawLock<W>,
        me: u64,
        patience: Option<Duration>,
    ) -> Option<u64>
    where
        W: 'a,
    {
        let state = self.state.swap(0, AcqRel);
        for lock in members(state & !OPEN).map(lock_of) {
            if !lock.acquire(me, patience, |_| false) {
                self.state.store(state, Release);
                return None;
            }
            lock.release();
        }
        Some(state & !OPEN)
    }

    /// The caller holds `main`, and gives it up.
    fn open(&self) {
        self.state.store(OPEN, Release);
        self.main.release();
        self.main.wake_sleepers();
    }
}

#[repr(C, align(128))]
pub struct Core<C> {
    lock: RawLock,
    state: UnsafeCell<C>,
}

// SAFETY: the state is reached only by the core's one sharer, or while the lock is closed, by its owner.
unsafe impl<C: Send> Sync for Core<C> {}

impl<C> Core<C> {
    pub const fn new(state: C) -> Self {
        Self {
            lock: RawLock::new(AtomicU64::new(0)),
            state: UnsafeCell::new(state),
        }
    }

    /// For another process to read.
    pub const fn state_address(&self) -> *const C {
        self.state.get()
    }
}

#[repr(C)]
pub struct PhasedLock<T: Phased<PerCore: 'static>> {
    gate: Padded<Gate<AtomicU64>>,
    /// Apart, so that they are zeros that cost nothing until a core is used.
    cores: &'static [Core<T::PerCore>; CORES],
    value: UnsafeCell<T>,
}

// SAFETY: the value has one owner while the lock is closed, and only sharers while it is open.
unsafe impl<T: Phased<PerCore: Send> + Send + Sync> Sync for PhasedLock<T> {}

impl<T: Phased> PhasedLock<T> {
    /// # Safety
    /// No other lock is given the same cores.
    pub const unsafe fn new(value: T, cores: &'static [Core<T::PerCore>; CORES]) -> Self {
        Self {
            gate: Padded(Gate {
                main: RawLock::new(AtomicU64::new(0)),
                state: AtomicU64::new(0),
            }),
            cores,
            value: UnsafeCell::new(value),
        }
    }

    /// For another process to read: the owner's word, the word of used cores, and the value.
    pub const fn addresses(&self) -> (*const u64, *const u64, *const T) {
        let gate = &self.gate.0;
        let (owner, state) = (&raw const gate.main, &raw const gate.state);
        (owner.cast(), state.cast(), self.value.get())
    }

    #[inline(always)]
    fn is_open(&self) -> bool {
        self.gate.0.state.load(Relaxed) != 0
    }

    /// Whether this thread has the value to itself.
    #[inline(always)]
    pub fn is_owned(&self) -> bool {
        self.gate.0.main.is_held_by(me())
    }

    /// Succeeds only if the lock is closed and free. It neither waits nor panics.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<Exclusive<'_, T>> {
        if self.is_open() || !self.gate.0.main.try_acquire(me()) {
            return None;
        }
        let owned = Exclusive(self, PhantomData);
        (!self.is_open()).then_some(owned)
    }

    /// The owner may be waiting for this very thread, if a signal handler called us while it shared.
    fn would_deadlock(&self, waiting: Waiting) -> bool {
        waiting == Waiting::Sleeping && self.cores.iter().any(|core| core.lock.is_held_by(me()))
    }

    /// Waits for the lock, but leaves it open if it is or becomes so.
    pub fn lock_unless_open(&self, first: Waiting) -> Result<Exclusive<'_, T>, Denial> {
        let gives_up = |waiting| self.is_open() || self.would_deadlock(waiting);
        let acquired = self.gate.0.main.wait(me(), None, first, &gives_up);
        match acquired.then(|| Exclusive(self, PhantomData)) {
            _ if self.is_open() => Err(Denial::IsOpen),
            Some(owned) => Ok(owned),
            // It may have opened and closed again.
            None => self.lock().ok_or(Denial::Unavailable),
        }
    }

    /// Closes the lock if need be. `None` if this thread is inside already, or an owner has gone.
    #[inline]
    pub fn lock(&self) -> Option<Exclusive<'_, T>> {
        self.try_lock().or_else(|| self.close_and_lock(None))
    }

    /// Like [`Self::lock`], but also gives up after about `patience`.
    pub fn lock_within(&self, patience: Duration) -> Option<Exclusive<'_, T>> {
        self.close_and_lock(Some(patience))
    }

    #[inline(never)]
    fn close_and_lock(&self, patience: Option<Duration>) -> Option<Exclusive<'_, T>> {
        let gate = &self.gate.0;
        let acquired = (gate.main).acquire(me(), patience, |waiting| self.would_deadlock(waiting));
        let mut owned = acquired.then(|| Exclusive(self, PhantomData))?;
        if self.is_open() {
            let used = gate.close(|core| &self.cores[core].lock, me(), patience)?;
            // SAFETY: the gate is closed and its sharers have left, and each core comes once.
            let state = |core: usize| (core, unsafe { &mut *self.cores[core].state.get() });
            owned.merge(members(used).map(state));
        }
        Some(owned)
    }

    /// `None` if the lock is closed, or every core is taken.
    #[inline(always)]
    pub fn share(&self) -> Option<Share<'_, T>> {
        if !self.is_open() {
            return None;
        }
        let processor = thread::processor() as usize;
        let core = match self.cores.get(processor) {
            Some(own) if own.lock.try_acquire(me()) => processor,
            _ => self.take_another_core(processor)?,
        };
        let mut share = Share {
            lock: self,
            own: self.cores.get(core)?,
            core,
            cores_in_use: 0,
            marker: PhantomData,
        };
        share.cores_in_use = self.gate.0.join(core)?;
        Some(share)
    }

    /// A core is taken if its thread lost the processor in the middle of a hook.
    #[inline(never)]
    fn take_another_core(&self, processor: usize) -> Option<usize> {
        let mut cores = std::iter::once(processor % CORES).chain((0..CORES).rev());
        cores.find(|&core| {
            let lock = &self.cores[core].lock;
            lock.is_free() && lock.try_acquire(me())
        })
    }

    pub fn has_a_free_core(&self) -> bool {
        self.cores.iter().any(|core| core.lock.is_free())
    }

    /// Takes back a guard that was forgotten, to hold the lock from one callback to another.
    ///
    /// # Safety
    /// This thread forgot a guard from [`Self::lock_within`], and has not resumed it yet.
    pub unsafe fn resume(&self) -> Exclusive<'_, T> {
        Exclusive(self, PhantomData)
    }

    /// In a forked child, where the other threads are gone. Unless this thread had the value to
    /// itself, the value may be half-changed, and every later attempt fails at once.
    pub fn forked(&self) {
        self.gate.0.main.forget_sleepers();
        if self.is_owned() && !self.is_open() {
            let taken = self.cores.iter().filter(|core| !core.lock.is_free());
            taken.for_each(|core| core.lock.release());
        } else {
            self.gate.0.main.abandon();
            self.gate.0.state.store(0, Relaxed);
        }
    }
}

pub struct Exclusive<'a, T: Phased<PerCore: 'static>>(&'a PhasedLock<T>, PhantomData<&'a mut T>);

impl<T: Phased> Exclusive<'_, T> {
    /// Lets every thread share the value.
    pub fn open(self) {
        std::mem::ManuallyDrop::new(self).0.gate.0.open();
    }

    /// Lets go between the steps of a long job. The lock is not fair, so waiters get a moment.
    pub fn let_others_in(self) {
        let main = &self.0.gate.0.main;
        drop(self);
        main.wake_sleepers();
        std::thread::sleep(Duration::from_micros(50));
    }
}

impl<T: Phased> Deref for Exclusive<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a guard is handed out only with the gate closed, and is the only one.
        unsafe { &*self.0.value.get() }
    }
}

impl<T: Phased> DerefMut for Exclusive<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and the guard is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T: Phased> Drop for Exclusive<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.gate.0.main.release();
    }
}

pub struct Share<'a, T: Phased<PerCore: 'static>> {
    lock: &'a PhasedLock<T>,
    own: &'a Core<T::PerCore>,
    pub core: usize,
    /// A bit for each.
    pub cores_in_use: u64,
    marker: PhantomData<&'a mut T::PerCore>,
}

impl<T: Phased> Share<'_, T> {
    #[inline(always)]
    pub fn parts(&mut self) -> (&T, &mut T::PerCore) {
        let state = self.own.state.get();
        // SAFETY: the gate cannot finish closing while we hold a core that has joined, and that
        // core's state is its holder's alone.
        unsafe { (&*self.lock.value.get(), &mut *state) }
    }
}

impl<T: Phased> Drop for Share<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.own.lock.release();
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use loom::cell::UnsafeCell;
    use loom::sync::atomic::AtomicU64 as Modelled;

    use super::*;

    struct Model {
        gate: Gate<Modelled>,
        cores: [(RawLock<Modelled>, UnsafeCell<u32>); 2],
        value: UnsafeCell<u32>,
    }

    // loom fails the test if any access below races with another.
    impl Model {
        /// Reads the value and changes the core's state. Says whether it got in.
        fn share(&self, core: usize, me: u64) -> bool {
            let (lock, state) = &self.cores[core];
            if !lock.try_acquire(me) {
                return false;
            }
            let joined = self.gate.join(core).is_some();
            if joined {
                self.value.with(|_| ());
                // SAFETY: checked by loom.
                state.with_mut(|state| unsafe { *state += 1 });
            }
            lock.release();
            joined
        }

        /// Closes, merges and opens again. Gives the merged value.
        fn merge(&self) -> u32 {
            assert!(self.gate.main.acquire(4, None, |_| false));
            let used = self.gate.close(|core| &self.cores[core].0, 4, None);
            // SAFETY: checked by loom.
            let take = |core: usize| self.cores[core].1.with_mut(|it| unsafe { it.replace(0) });
            let merged: u32 = members(used.unwrap()).map(take).sum();
            // SAFETY: checked by loom.
            let sum = self.value.with_mut(|value| unsafe {
                *value += merged;
                *value
            });
            self.gate.open();
            sum
        }
    }

    #[test]
    fn loom_finds_no_race_or_loss_between_sharers_and_an_owner() {
        for second_core in [0, 1] {
            let mut model = loom::model::Builder::new();
            model.preemption_bound = Some(3);
            model.check(move || {
                let lock = || RawLock::new(Modelled::new(0));
                let model = Rc::new(Model {
                    gate: Gate {
                        main: lock(),
                        state: Modelled::new(OPEN),
                    },
                    cores: [(); 2].map(|()| (lock(), UnsafeCell::new(0))),
                    value: UnsafeCell::new(0),
                });
                let sharers = [(0, 8), (second_core, 16)].map(|(core, me)| {
                    let model = model.clone();
                    loom::thread::spawn(move || u32::from(model.share(core, me)))
                });
                model.merge();
                let shares: u32 = sharers.map(|sharer| sharer.join().unwrap()).iter().sum();
                assert_eq!(model.merge(), shares);
            });
        }
    }
}
