//! What every API with streams has in common, down to the codes.

use crate::gpu::Result;

const ERROR_NOT_READY: i32 = 600;
const ERROR_STREAM_CAPTURE_IMPLICIT: i32 = 906;
const STREAM_CAPTURE_STATUS_NONE: i32 = 0;
pub const STREAM_CAPTURE_MODE_RELAXED: i32 = 2;

/// `ask` is the vendor's `StreamIsCapturing`. A default stream is as good as captured while a stream
/// that synchronises with it is.
#[inline(always)]
pub fn is_captured(ask: impl FnOnce(&mut i32) -> Result<()>) -> Result<bool> {
    let mut status = STREAM_CAPTURE_STATUS_NONE;
    match ask(&mut status) {
        Err(failure) if failure.has_code(ERROR_STREAM_CAPTURE_IMPLICIT) => Ok(true),
        outcome => outcome.map(|()| status != STREAM_CAPTURE_STATUS_NONE),
    }
}

/// `ask` is the vendor's `EventElapsedTime`. `None` until both events have happened.
pub fn elapsed_nanoseconds(ask: impl FnOnce(&mut f32) -> Result<()>) -> Result<Option<f64>> {
    let mut milliseconds = 0.0;
    match ask(&mut milliseconds) {
        Err(failure) if failure.has_code(ERROR_NOT_READY) => Ok(None),
        outcome => outcome.map(|()| Some(f64::from(milliseconds) * 1e6)),
    }
}
