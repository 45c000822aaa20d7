//! What CUPTI calls, on its own threads and on the program's.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::control::{SETTING, TRACER, close, open_tracer, report_unavailable};
use super::cupti::Callbacks;
use super::flusher;
use super::tracer::{Notice, Tracer};
use crate::model::Anomaly;
use crate::model::text::Printable;
use crate::os::SavedErrno;
use crate::os::output::say;

pub(super) const CALLBACKS: Callbacks = Callbacks {
    request_buffer,
    complete_buffer,
    notify,
};

/// Runs `call` unless tracing has ended. A panic is counted instead of unwinding into CUPTI.
pub(super) fn with_tracer<T>(call: impl FnOnce(&Tracer) -> Option<T>) -> Option<T> {
    let _errno = SavedErrno::save();
    let tracer = open_tracer()?;
    catch_unwind(AssertUnwindSafe(|| call(tracer))).unwrap_or_else(|_| {
        tracer.sink.count_unseen(Anomaly::InternalError);
        None
    })
}

unsafe extern "C" fn request_buffer(buffer: *mut *mut u8, size: *mut usize, most: *mut usize) {
    const AS_MANY_AS_FIT: usize = 0;
    // A forked child has nobody to ask CUPTI what it dropped.
    if let (None, Some(closed)) = (open_tracer(), TRACER.get()) {
        closed.sink.count_unseen(Anomaly::LostGpuTiming);
    }
    let lent = with_tracer(Tracer::lend_buffer).unwrap_or((std::ptr::null_mut(), 0));
    // SAFETY: CUPTI passes three places to write to.
    unsafe { (*buffer, *size, *most) = (lent.0, lent.1, AS_MANY_AS_FIT) };
}

unsafe extern "C" fn complete_buffer(_: *mut c_void, _: u32, at: *mut u8, _: usize, valid: usize) {
    with_tracer(|tracer| {
        // SAFETY: CUPTI is returning this buffer.
        unsafe { tracer.take_buffer(at, valid) };
        Some(())
    });
}

unsafe extern "C" fn notify(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    with_tracer(|tracer| {
        // SAFETY: these are CUPTI's arguments, and the notice is not kept.
        match unsafe { tracer.follow(domain, id, data) }? {
            Notice::ContextCreated => flusher::flush_before_cuda_exits(),
            Notice::GaveUp(message) => {
                close().then(|| tracer.finish())?;
                let message = Printable(message.to_str().unwrap_or_default());
                let cause = format!("CUPTI stopped after a fatal error: {message}");
                say(format_args!("{SETTING}: {cause}"));
                report_unavailable(tracer.sink, &cause);
            }
        }
        Some(())
    });
}
