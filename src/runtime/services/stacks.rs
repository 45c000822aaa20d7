//! The present stack, as an id, for whoever reports a block.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use crate::ledger::Origin;
use crate::os::ErrnoAlone;
use crate::os::cancellation::Uncancellable;
use crate::os::lock::Guard;
use crate::runtime;
use crate::runtime::monitor::hooks;
use crate::sources::stacks::{Captured, Learning, Purpose, Registers, ThreadMemory, Walker};

static WALKER: OnceLock<Option<Walker>> = OnceLock::new();

thread_local! {
    // None has a destructor, since `malloc` is called while a thread's locals are destroyed.
    static MEMORY: ThreadMemory = const { ThreadMemory::new() };
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
    static FORKING: Cell<Option<ManuallyDrop<Guard<'static, Learning>>>> = const { Cell::new(None) };
}

/// While this exists, what the thread allocates is the monitor's own, and is not followed.
pub(super) struct OwnWork {
    _errno: ErrnoAlone,
}

impl OwnWork {
    /// `None` if the thread is at work for the monitor already.
    #[inline(always)]
    pub(super) fn begin() -> Option<Self> {
        (!hooks::is_inside() && !IS_BUSY.replace(true)).then(|| Self {
            _errno: ErrnoAlone::save(),
        })
    }

    /// The callers of the function that took `registers`.
    #[inline(always)]
    pub(super) fn capture(&self, registers: &Registers, purpose: Purpose) -> Captured {
        let intern = |text: &str| {
            runtime::enter().map_or_else(Default::default, |mut it| it.intern(text.as_bytes()))
        };
        let capture =
            |walker: &Walker| MEMORY.with(|it| walker.capture(registers, purpose, it, intern));
        walker().map(capture).unwrap_or_default()
    }

    /// To be called between the unloading of a library and the next capture.
    pub(super) fn check_loader(&self) {
        if walker().is_some_and(Walker::check_loader) {
            let _uncancellable = Uncancellable::begin();
            super::libtorch::images_changed();
        }
    }
}

impl Drop for OwnWork {
    #[inline(always)]
    fn drop(&mut self) {
        IS_BUSY.set(false);
    }
}

#[inline(always)]
fn walker() -> Option<&'static Walker> {
    let start = || {
        // SAFETY: the handlers stay loaded, because the image is pinned.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) };
        Walker::new()
    };
    WALKER.get_or_init(start).as_ref()
}

/// Runs before the monitor's own handler, which was installed earlier: the locks nest that way.
extern "C" fn before_fork() {
    let walker = WALKER.get().and_then(Option::as_ref);
    FORKING.set(walker.and_then(Walker::lock).map(ManuallyDrop::new));
}

extern "C" fn after_fork() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

/// The present stack, with the label and site of the green thread that made the foreign call.
/// Call it with no lock held.
#[inline(never)]
pub fn origin_here() -> Origin {
    let registers = Registers::here();
    let Some(work) = OwnWork::begin() else {
        return Origin::default();
    };
    work.check_loader();
    let Captured { stack, task } = work.capture(&registers, Purpose::Reported);
    let scope = (task != 0).then(|| hooks::task_origin(task));
    Origin {
        stack,
        ..scope.unwrap_or_default()
    }
}
