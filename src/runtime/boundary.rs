//! The panic boundary, which every call from the host goes through.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Monitor, enter, note_unseen};
use crate::model::Anomaly;
use crate::os::cancellation::Uncancellable;

#[inline(always)]
fn caught_or<T>(fallback: T, call: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| {
        note_unseen(Anomaly::InternalError);
        fallback
    })
}

/// [`guarded`] for paths that are too hot to put off cancellation. Their rare system calls do so.
#[inline(always)]
pub fn caught<T: Default>(call: impl FnOnce() -> T) -> T {
    caught_or(T::default(), call)
}

/// Runs `call`. A panic is counted and gives `fallback`, instead of unwinding into the host; and
/// the thread cannot be cancelled meanwhile, which would unwind through us.
#[inline(always)]
pub fn guarded_or<T>(fallback: T, call: impl FnOnce() -> T) -> T {
    let _uncancellable = Uncancellable::begin();
    caught_or(fallback, call)
}

#[inline(always)]
pub fn guarded<T: Default>(call: impl FnOnce() -> T) -> T {
    guarded_or(T::default(), call)
}

/// Runs `call` with the monitor locked. If it cannot be, the result is zero.
#[inline(always)]
pub fn with_monitor<T: Default>(call: impl FnOnce(&mut Monitor) -> T) -> T {
    guarded(|| enter().map_or_else(T::default, |mut monitor| call(&mut monitor)))
}
