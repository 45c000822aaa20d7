//! How a part of the GPU code ends: at exit before the vendor's library does, and never in a forked
//! child.
//!
//! Vendors shut down in exit handlers, which run newest first and before the monitor's own exit. So
//! a part registers a handler again whenever a vendor may have added one.

use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU32, Ordering};

use crate::os::{SavedErrno, thread};

const MOST_HANDLERS: u32 = 256;

unsafe extern "C" {
    /// `atexit`, for a handler with an argument.
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        hook: *mut c_void,
        image: *mut c_void,
    ) -> c_int;
}

pub struct ExitHook {
    /// It may run several times.
    finish: fn(),
    /// The process whose threads and vendor state the part uses, or 0.
    owner: AtomicU32,
    is_inherited: AtomicBool,
    handlers: AtomicU32,
    is_exiting: AtomicBool,
    set_ups: AtomicU32,
}

impl ExitHook {
    pub const fn new(finish: fn()) -> Self {
        Self {
            finish,
            owner: AtomicU32::new(0),
            is_inherited: AtomicBool::new(false),
            handlers: AtomicU32::new(0),
            is_exiting: AtomicBool::new(false),
            set_ups: AtomicU32::new(0),
        }
    }

    /// From now on the part has state that a forked child must not touch.
    pub fn claim(&self) {
        if self.owner.load(Ordering::SeqCst) == 0 {
            self.owner.store(std::process::id(), Ordering::SeqCst);
        }
    }

    /// Also false in a child that was made without the fork handlers.
    pub fn is_claimed_here(&self) -> bool {
        self.owner.load(Ordering::SeqCst) == std::process::id()
    }

    /// In the child. If the parent had not used the part, the child is free to.
    pub fn forked(&self) {
        (self.is_inherited).store(self.owner.load(Ordering::SeqCst) != 0, Ordering::Relaxed);
    }

    /// Whether the part belongs to the parent of this forked process.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.is_inherited.load(Ordering::Relaxed)
    }

    /// Has the part finish before every exit handler that is registered now.
    pub fn run_before_present_handlers(&'static self) {
        extern "C" fn at_exit(hook: *mut c_void) {
            // SAFETY: it was registered below, with a static hook.
            let hook = unsafe { &*hook.cast::<ExitHook>() };
            let _errno = SavedErrno::save();
            if hook.is_claimed_here() {
                _ = catch_unwind(hook.finish);
            }
        }
        self.claim();
        if self.handlers.load(Ordering::Relaxed) < MOST_HANDLERS {
            self.handlers.add(1, Ordering::Relaxed);
            let hook = std::ptr::from_ref(self).cast_mut().cast();
            // SAFETY: the hook is static, and the handler stays loaded because the image is pinned.
            unsafe { __cxa_atexit(at_exit, hook, std::ptr::null_mut()) };
        }
    }

    /// Runs a step that makes a vendor register exit handlers, unless the program is exiting.
    pub fn set_up(&'static self, step: impl FnOnce()) {
        self.set_ups.add(1, Ordering::SeqCst);
        if !self.is_exiting.load(Ordering::SeqCst) {
            self.run_before_present_handlers();
            step();
            self.run_before_present_handlers();
        }
        self.set_ups.sub(1, Ordering::SeqCst);
    }

    /// Lets no more steps of [`Self::set_up`] begin, and waits for those that have.
    pub fn end_set_ups(&self, patience: Duration) {
        self.is_exiting.store(true, Ordering::SeqCst);
        if self.is_claimed_here() {
            thread::wait_until(patience, || self.set_ups.load(Ordering::SeqCst) == 0);
        }
    }
}
