//! The panic boundary, which every call from the host goes through.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Monitor, enter, note_unseen};
use crate::model::Anomaly;

/// Runs `call`. A panic is counted and gives `fallback`, instead of unwinding into the host.
#[inline(always)]
pub fn guarded_or<T>(fallback: T, call: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| {
        note_unseen(Anomaly::InternalError);
        fallback
    })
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
