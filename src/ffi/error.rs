//! How calls that can fail say why. The error is an argument rather than a thread-local, because a
//! green thread may move between two calls.

use std::ffi::c_char;
use std::fmt::Display;

use super::boundary::write_sized;
use crate::model::text::format_into;

/// `ACCMON_OK`, or one of the `ACCMON_ERROR_` values. Timed GPU work has its own from 100, device
/// counters from 200, and tracing from 300.
pub type accmon_status_t = i32;

pub const ACCMON_OK: accmon_status_t = 0;
pub const ACCMON_ERROR_BAD_ARGUMENT: accmon_status_t = 1;
/// A vendor library, symbol, device or permission is missing.
pub const ACCMON_ERROR_UNAVAILABLE: accmon_status_t = 2;
/// The vendor's library returned the error in `vendor_code`.
pub const ACCMON_ERROR_VENDOR: accmon_status_t = 3;
pub const ACCMON_ERROR_OVER_LIMIT: accmon_status_t = 4;
pub const ACCMON_ERROR_NO_MEMORY: accmon_status_t = 5;
pub const ACCMON_ERROR_TIMEOUT: accmon_status_t = 6;
/// A fault in the monitor.
pub const ACCMON_ERROR_INTERNAL: accmon_status_t = 7;

/// Filled in by a call that fails. Set `size` first; pass null if the status is enough.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_error_t {
    pub size: usize,
    pub status: accmon_status_t,
    /// The vendor's own error code, or 0.
    pub vendor_code: i32,
    pub message: [c_char; 496],
}

/// Describes a failure to the caller without allocating, and returns `status`.
///
/// # Safety
/// `error` is null, or valid for the size that it states.
pub(super) unsafe fn fail(
    error: *mut accmon_error_t,
    status: accmon_status_t,
    vendor_code: i32,
    cause: impl Display,
) -> accmon_status_t {
    let mut described = accmon_error_t {
        size: 0,
        status,
        vendor_code,
        message: [0; 496],
    };
    let mut buffer = [0; 495];
    let message = format_into(&mut buffer, format_args!("{cause}"));
    for (to, byte) in described.message.iter_mut().zip(message.bytes()) {
        *to = byte as c_char;
    }
    // SAFETY: the caller vouches for `error`.
    unsafe { write_sized(error, described) };
    status
}
