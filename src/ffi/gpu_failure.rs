//! Telling the caller why a GPU call failed.

use super::device_counters::*;
use super::error::*;
use super::gpu_timing::*;
use super::gpu_trace::*;
use crate::gpu::{Failure, Problem};

pub(super) fn status_of(problem: Problem) -> accmon_status_t {
    match problem {
        Problem::BadArgument => ACCMON_ERROR_BAD_ARGUMENT,
        Problem::Unavailable => ACCMON_ERROR_UNAVAILABLE,
        Problem::Vendor => ACCMON_ERROR_VENDOR,
        Problem::OverLimit => ACCMON_ERROR_OVER_LIMIT,
        Problem::NoMemory => ACCMON_ERROR_NO_MEMORY,
        Problem::Timeout => ACCMON_ERROR_TIMEOUT,
        Problem::ForeignEvent => ACCMON_ERROR_FOREIGN_EVENT,
        Problem::EventReleased => ACCMON_ERROR_EVENT_RELEASED,
        Problem::StillSignalled => ACCMON_ERROR_EVENT_SIGNALLED,
        Problem::EventsOut => ACCMON_ERROR_EVENTS_OUT,
        Problem::ContextGone => ACCMON_ERROR_CONTEXT_GONE,
        Problem::NotTimed => ACCMON_ERROR_NOT_TIMED,
        Problem::InvalidInterval => ACCMON_ERROR_INVALID_INTERVAL,
        Problem::Disabled => ACCMON_ERROR_COUNTERS_DISABLED,
        Problem::Enabled => ACCMON_ERROR_COUNTERS_ENABLED,
        Problem::Locked => ACCMON_ERROR_COUNTERS_LOCKED,
        Problem::Exited => ACCMON_ERROR_COUNTERS_EXITED,
        Problem::UnknownDevice => ACCMON_ERROR_UNKNOWN_DEVICE,
        Problem::UnknownCounter => ACCMON_ERROR_UNKNOWN_COUNTER,
        Problem::BadExpression => ACCMON_ERROR_BAD_EXPRESSION,
        Problem::ShortArray => ACCMON_ERROR_SHORT_ARRAY,
        Problem::BufferFull => ACCMON_ERROR_BUFFER_FULL,
        Problem::AnotherProfiler => ACCMON_ERROR_TRACE_BUSY,
        Problem::UnknownVersion => ACCMON_ERROR_TRACE_VERSION,
        Problem::WrongTraceMode => ACCMON_ERROR_TRACE_MODE,
    }
}

/// Runs `call` behind the panic boundary, and tells the caller how it went.
///
/// # Safety
/// `error` is null, or valid for the size that it states.
#[inline(always)]
pub(super) unsafe fn answer(
    error: *mut accmon_error_t,
    call: impl FnOnce() -> Result<(), Failure>,
) -> accmon_status_t {
    match super::boundary::guarded_or(Err(None), || call().map_err(Some)) {
        Ok(()) => ACCMON_OK,
        // SAFETY: the caller vouches for `error`.
        Err(failure) => unsafe { refuse(error, failure) },
    }
}

/// # Safety
/// As for `answer`. No failure means a panic.
#[cold]
unsafe fn refuse(error: *mut accmon_error_t, failure: Option<Failure>) -> accmon_status_t {
    // SAFETY: the caller vouches for `error`.
    super::boundary::guarded_or(ACCMON_ERROR_INTERNAL, || unsafe {
        match failure {
            Some(it) => fail(error, status_of(it.problem), it.vendor_code, it),
            None => fail(error, ACCMON_ERROR_INTERNAL, 0, "a fault in the monitor"),
        }
    })
}
