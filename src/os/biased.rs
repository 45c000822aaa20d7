//! A lock that costs one busy thread no atomic instruction.
//!
//! Most programs allocate from one thread at a time. After a long streak, that thread is
//! *favoured*: it enters by marking its seat and checking that it is still favoured. Any other
//! thread takes the ordinary lock, withdraws the favour, has the kernel put a memory barrier on
//! every core (`membarrier`), and waits for the seat to empty. That is Dekker's algorithm, with the
//! whole cost of the fence moved to the rare side.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::compiler_fence;
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicUsize, Ordering};

use super::lock::{self, Word};
use super::{SavedErrno, thread};

const NOBODY: usize = 0;
/// Set in a seat, beside its owner's token, while the owner is inside.
const INSIDE: usize = 1;
const SEATS: usize = 256;
/// Withdrawing a favour takes microseconds and interrupts other cores, so it must be well earned.
const STREAK: u32 = 8192;

static BARRIER_IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    let _errno = SavedErrno::save();
    // SAFETY: takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Without this call, or if the kernel refuses it, no thread is ever favoured. It is instant only
/// while the process has one thread.
pub fn enable() {
    let registered = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    BARRIER_IS_AVAILABLE.store(registered, Ordering::Relaxed);
}

/// The two halves of the fence; loom models both as full fences.
trait Fences {
    fn light();
    fn heavy();
}

impl Fences for AtomicUsize {
    #[inline(always)]
    fn light() {
        compiler_fence(Ordering::SeqCst);
    }

    fn heavy() {
        if !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
            // The host has since forbidden the call. No store stays buffered for this long.
            BARRIER_IS_AVAILABLE.store(false, Ordering::Relaxed);
            let _errno = SavedErrno::save();
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

#[inline(always)]
fn enter_seat<W: Word + Fences>(favoured: &W, seat: &W, me: usize) -> bool {
    if seat.load(Ordering::Relaxed) != me {
        return false;
    }
    seat.store(me | INSIDE, Ordering::Relaxed);
    W::light();
    let entered = favoured.load(Ordering::Acquire) == me;
    if !entered {
        seat.store(me, Ordering::Release);
    }
    entered
}

/// With the ordinary lock held and nobody favoured, no seat is occupied.
#[inline(always)]
fn enter_unfavoured<W: Word>(favoured: &W, ordinary: &W, me: usize) -> bool {
    if !ordinary.claim(me, Ordering::Acquire) {
        return false;
    }
    let entered = favoured.load(Ordering::Relaxed) == NOBODY;
    if !entered {
        lock::release(ordinary);
    }
    entered
}

/// The caller holds the ordinary lock. False, with the favour put back, if patience runs out.
#[cold]
fn withdraw<W: Word + Fences>(
    favoured: &W,
    seat: &W,
    owner: usize,
    patience: Option<Duration>,
) -> bool {
    favoured.store(NOBODY, Ordering::Relaxed);
    W::heavy();
    let is_empty = || (seat.load(Ordering::Acquire) == owner).then_some(true);
    let emptied = is_empty().is_some() || lock::retry::<W>(patience, is_empty);
    if !emptied {
        favoured.store(owner, Ordering::Release);
    }
    emptied
}

#[repr(C)]
pub struct BiasedLock<T> {
    ordinary: lock::Padded<AtomicUsize>,
    favoured: AtomicUsize,
    /// The latest thread to take the ordinary lock, and how many times in a row. Under that lock.
    streak: UnsafeCell<(usize, u32)>,
    value: UnsafeCell<T>,
    /// A seat keeps its first owner for good, so a thread that has lost the favour without noticing
    /// can write only to its own. A thread whose seat is taken is never favoured.
    seats: [AtomicUsize; SEATS],
}

// SAFETY: the value is reached only through a guard, and one guard exists at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            ordinary: lock::Padded(AtomicUsize::new(lock::FREE)),
            favoured: AtomicUsize::new(NOBODY),
            streak: UnsafeCell::new((NOBODY, 0)),
            value: UnsafeCell::new(value),
            seats: [const { AtomicUsize::new(NOBODY) }; SEATS],
        }
    }

    #[inline(always)]
    fn seat(&self, thread: usize) -> &AtomicUsize {
        &self.seats[((thread >> 8) as u32).wrapping_mul(0x9e37_79b9) as usize >> 24]
    }

    #[inline(always)]
    fn guard<'a>(&'a self, word: &'a AtomicUsize, released: usize) -> Guard<'a, T> {
        Guard {
            value: &self.value,
            word,
            released,
        }
    }

    /// Succeeds only on the favoured thread.
    #[inline(always)]
    pub fn lock_if_favoured(&self) -> Option<Guard<'_, T>> {
        let me = thread::token();
        let seat = self.seat(me);
        enter_seat(&self.favoured, seat, me).then(|| self.guard(seat, me))
    }

    /// The usual case of [`Self::lock_and_earn_favour`], which neither waits nor panics.
    #[inline(always)]
    pub fn lock_if_free(&self) -> Option<Guard<'_, T>> {
        let me = thread::token();
        let ordinary = enter_unfavoured(&self.favoured, &self.ordinary.0, me)
            .then(|| self.guard(&self.ordinary.0, lock::FREE))?;
        // SAFETY: the ordinary lock is held.
        unsafe { !self.extend_streak(me) }.then_some(ordinary)
    }

    /// Says whether `thread` has now earned the favour.
    ///
    /// # Safety
    /// The ordinary lock is held.
    #[inline(always)]
    unsafe fn extend_streak(&self, thread: usize) -> bool {
        // SAFETY: that lock guards the streak.
        let (latest, length) = unsafe { &mut *self.streak.get() };
        *length = if *latest == thread { *length + 1 } else { 0 };
        *latest = thread;
        *length >= STREAK
    }

    /// Counts towards being favoured. `None` if this thread is inside already.
    pub fn lock_and_earn_favour(&self) -> Option<Guard<'_, T>> {
        let ordinary = self.lock_ordinarily(None)?;
        let me = thread::token();
        // SAFETY: the ordinary lock is held.
        unsafe {
            if !self.extend_streak(me) {
                return Some(ordinary);
            }
            *self.streak.get() = (me, 0);
        }
        let seat = self.seat(me);
        if !BARRIER_IS_AVAILABLE.load(Ordering::Relaxed)
            || ![NOBODY, me].contains(&seat.load(Ordering::Relaxed))
        {
            return Some(ordinary);
        }
        seat.store(me | INSIDE, Ordering::Relaxed);
        self.favoured.store(me, Ordering::Release);
        Some(self.guard(seat, me))
    }

    /// `None` if this thread is inside already, or if the lock was abandoned.
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        self.lock_ordinarily(None)
    }

    /// Like [`Self::lock`], but also gives up after about `patience`.
    pub fn lock_within(&self, patience: Duration) -> Option<Guard<'_, T>> {
        self.lock_ordinarily(Some(patience))
    }

    #[inline(always)]
    fn lock_ordinarily(&self, patience: Option<Duration>) -> Option<Guard<'_, T>> {
        let me = thread::token();
        if self.seat(me).load(Ordering::Relaxed) == me | INSIDE
            || !lock::acquire(&self.ordinary.0, me, patience)
        {
            return None;
        }
        let guard = self.guard(&self.ordinary.0, lock::FREE);
        match self.favoured.load(Ordering::Relaxed) {
            NOBODY => Some(guard),
            owner => withdraw(&self.favoured, self.seat(owner), owner, patience).then_some(guard),
        }
    }

    /// Takes back a guard that was forgotten, to hold the lock from one callback to another.
    ///
    /// # Safety
    /// This thread forgot a guard from [`Self::lock_within`], and has not resumed it yet.
    pub unsafe fn resume(&self) -> Guard<'_, T> {
        self.guard(&self.ordinary.0, lock::FREE)
    }

    /// In a forked child, where the seats' owners are gone. If the forking thread did not get the
    /// lock, the value may be half-changed, and every later attempt fails at once.
    pub fn forked(&self, is_held: bool) {
        self.favoured.store(NOBODY, Ordering::Relaxed);
        self.seats
            .iter()
            .for_each(|seat| seat.store(NOBODY, Ordering::Relaxed));
        if !is_held {
            self.ordinary.0.store(lock::ABANDONED, Ordering::Relaxed);
        }
    }
}

pub struct Guard<'a, T> {
    value: &'a UnsafeCell<T>,
    /// The seat or the ordinary lock, and what to store there to leave.
    word: &'a AtomicUsize,
    released: usize,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed mutably.
        unsafe { &mut *self.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.word.store(self.released, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use loom::sync::atomic::{AtomicUsize as Modelled, fence};
    use std::rc::Rc;

    impl Fences for Modelled {
        fn light() {
            fence(Ordering::SeqCst);
        }
        fn heavy() {
            fence(Ordering::SeqCst);
        }
    }

    #[test]
    fn loom_finds_no_race_between_the_three_ways_in() {
        const ME: usize = 8;
        loom::model(|| {
            let shared = Rc::new((
                [ME, ME, lock::FREE].map(Modelled::new),
                loom::cell::UnsafeCell::new(0),
            ));
            let add = |sum: &loom::cell::UnsafeCell<i32>| {
                // SAFETY: loom fails the test if the protocol lets two threads in at once.
                sum.with_mut(|sum| unsafe { *sum += 1 });
            };
            let theirs = shared.clone();
            let withdrawing = loom::thread::spawn(move || {
                let ([favoured, seat, ordinary], sum) = &*theirs;
                assert!(lock::acquire(ordinary, 16, None) && withdraw(favoured, seat, ME, None));
                add(sum);
                lock::release(ordinary);
            });
            let theirs = shared.clone();
            let passing = loom::thread::spawn(move || {
                let ([favoured, _, ordinary], sum) = &*theirs;
                let entered = enter_unfavoured(favoured, ordinary, 24);
                if entered {
                    add(sum);
                    lock::release(ordinary);
                }
                i32::from(entered)
            });
            let ([favoured, seat, _], sum) = &*shared;
            let mut entries = 0;
            while entries < 2 && enter_seat(favoured, seat, ME) {
                add(sum);
                entries += 1;
                Word::store(seat, ME, Ordering::Release);
            }
            withdrawing.join().unwrap();
            entries += 1 + passing.join().unwrap();
            // SAFETY: the other threads have ended.
            assert_eq!(sum.with(|sum| unsafe { *sum }), entries);
        });
    }

    #[test]
    fn no_update_is_lost_while_the_favour_is_won_and_withdrawn() {
        enable();
        let lock = BiasedLock::new(0u64);
        let mut favoured_entries = 0;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..200 {
                    *lock.lock_if_free().or_else(|| lock.lock()).unwrap() += 1;
                    std::thread::sleep(Duration::from_micros(500));
                }
            });
            for _ in 0..2_000_000 {
                let favoured = lock.lock_if_favoured().inspect(|_| favoured_entries += 1);
                let quick = favoured.or_else(|| lock.lock_if_free());
                let mut inside = quick.or_else(|| lock.lock_and_earn_favour()).unwrap();
                *inside += 1;
                if inside.is_multiple_of(1000) {
                    assert!(lock.lock_if_favoured().is_none() && lock.lock_if_free().is_none());
                    assert!(lock.lock().is_none());
                }
            }
        });
        assert_eq!(*lock.lock().unwrap(), 2_000_200);
        assert_eq!(
            favoured_entries > 0,
            BARRIER_IS_AVAILABLE.load(Ordering::Relaxed)
        );
    }
}
