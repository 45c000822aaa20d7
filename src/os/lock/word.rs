//! The atomic word under every lock and shared balance, which loom replaces with its own.

use std::time::Duration;

use portable_atomic::{AtomicU32, AtomicU64, Ordering};

use crate::os::SavedErrno;

pub trait Word {
    /// How often a waiter looks again before it sleeps. The pauses double.
    const SPINS: u32;

    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn swap(&self, value: u64, order: Ordering) -> u64;
    fn fetch_add(&self, value: u64, order: Ordering) -> u64;
    fn fetch_max(&self, value: u64, order: Ordering) -> u64;
    /// Compare and exchange. On failure it gives the value that it found, with acquire ordering.
    fn replace(&self, old: u64, new: u64, order: Ordering) -> Result<u64, u64>;
    fn pause(attempt: u32);
    /// Sleeps while `flag` is `seen`, for `longest` at most. True if that time ran out.
    fn sleep(flag: &AtomicU32, seen: u32, longest: Duration) -> bool;
    fn wake(flag: &AtomicU32);
}

fn futex(flag: &AtomicU32, call: i32, value: i32, timeout: Option<&libc::timespec>) -> bool {
    let _errno = SavedErrno::save();
    let (call, timeout) = (
        call | libc::FUTEX_PRIVATE_FLAG,
        timeout.map_or(std::ptr::null(), std::ptr::from_ref),
    );
    // SAFETY: the flag is a live 32-bit word, and the timeout is null or valid.
    let result = unsafe { libc::syscall(libc::SYS_futex, flag.as_ptr(), call, value, timeout) };
    result < 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ETIMEDOUT)
}

impl Word for AtomicU64 {
    const SPINS: u32 = 8;

    #[inline(always)]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    #[inline(always)]
    fn swap(&self, value: u64, order: Ordering) -> u64 {
        self.swap(value, order)
    }

    #[inline(always)]
    fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        self.fetch_add(value, order)
    }

    #[inline(always)]
    fn fetch_max(&self, value: u64, order: Ordering) -> u64 {
        self.fetch_max(value, order)
    }

    #[inline(always)]
    fn replace(&self, old: u64, new: u64, order: Ordering) -> Result<u64, u64> {
        self.compare_exchange(old, new, order, Ordering::Acquire)
    }

    fn pause(attempt: u32) {
        (0..1 << attempt).for_each(|_| std::hint::spin_loop());
    }

    fn sleep(flag: &AtomicU32, seen: u32, longest: Duration) -> bool {
        let timeout = libc::timespec {
            tv_sec: longest.as_secs() as _,
            tv_nsec: longest.subsec_nanos().into(),
        };
        futex(flag, libc::FUTEX_WAIT, seen as i32, Some(&timeout))
    }

    fn wake(flag: &AtomicU32) {
        futex(flag, libc::FUTEX_WAKE, i32::MAX, None);
    }
}

#[cfg(test)]
impl Word for loom::sync::atomic::AtomicU64 {
    const SPINS: u32 = 1;

    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn store(&self, value: u64, order: Ordering) {
        // A swap, because loom lets a later compare-exchange miss a plain store for ever.
        self.swap(value, order);
    }

    fn swap(&self, value: u64, order: Ordering) -> u64 {
        self.swap(value, order)
    }

    fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        self.fetch_add(value, order)
    }

    fn fetch_max(&self, value: u64, order: Ordering) -> u64 {
        self.fetch_max(value, order)
    }

    fn replace(&self, old: u64, new: u64, order: Ordering) -> Result<u64, u64> {
        self.compare_exchange(old, new, order, Ordering::Acquire)
    }

    fn pause(_: u32) {
        loom::thread::yield_now();
    }

    fn sleep(_: &AtomicU32, _: u32, _: Duration) -> bool {
        loom::thread::yield_now();
        false
    }

    fn wake(_: &AtomicU32) {}
}
