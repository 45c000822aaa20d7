//! What a caller asks of a timing, and how it hears the result.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::Duration;

use super::{answer, read};
use crate::ffi::boundary::{guarded, guarded_or, write_sized};
use crate::ffi::error::{ACCMON_OK, accmon_error_t, accmon_status_t};
use crate::ffi::gpu_failure::status_of;
use crate::gpu::Failure;
use crate::gpu::timing::{GpuSpan, Handle, ResultListener, TimingRequest};
use crate::os::c_text::CText;
use crate::runtime::any_view_is_on;
use crate::runtime::services::gpus::kept_results::KeptResults;
use crate::runtime::services::gpus::{default_one_in, timer};

/// What became of one launch or zone. The times are 0 unless `status` is `ACCMON_OK`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_gpu_result_t {
    pub size: usize,
    pub user_data: *mut c_void,
    pub status: accmon_status_t,
    pub vendor_code: i32,
    /// On the host's `CLOCK_MONOTONIC`.
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The launches that this one stands for.
    pub weight: u64,
}

// SAFETY: `user_data` is only handed back.
unsafe impl Send for accmon_gpu_result_t {}

/// Called exactly once for each call that was given it, even one that fails, unless the program
/// exits first. It runs on the library's thread or inside one of your calls, under no lock.
pub type accmon_gpu_callback_t = Option<unsafe extern "C" fn(result: *const accmon_gpu_result_t)>;

/// How to time one launch or zone. Zero is the default of every field but `size`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_gpu_timing_t {
    pub size: usize,
    pub name: *const c_char,
    /// With no callback and no view on, nothing is timed.
    pub callback: accmon_gpu_callback_t,
    pub user_data: *mut c_void,
    /// Unless 0, timed work is waited for this long, and the callback runs before the call returns.
    pub wait_ns: u64,
    /// Times one call in this many. 0 leaves it to `ACCMON_GPU_ONE_IN`, or else times them all.
    pub one_in: u64,
}

/// # Safety
/// `timing` is null or valid, and its name lives for `'a`.
#[inline(always)]
pub(super) unsafe fn request<'a>(
    timing: *const accmon_gpu_timing_t,
    unnamed: &'static CStr,
) -> TimingRequest<'a> {
    // SAFETY: zero is valid for every field, and the caller vouches for the rest.
    unsafe {
        let mut spare = None;
        let timing = read(timing, &mut spare);
        TimingRequest {
            name: CText::new(timing.name)
                .filter(|_| timing.name.read() != 0)
                .unwrap_or(unnamed.into()),
            listener: timing.callback.map(|callback| ResultListener {
                relay,
                function: Handle::new(callback as *const c_void),
                data: Handle::new(timing.user_data),
            }),
            is_wanted: any_view_is_on(),
            is_reported: true,
            lends_events: false,
            one_in: match timing.one_in {
                0 if timer().is_ok() => default_one_in(),
                chosen => chosen.try_into().unwrap_or(u32::MAX),
            },
            patience: (timing.wait_ns > 0).then(|| Duration::from_nanos(timing.wait_ns)),
        }
    }
}

pub(super) fn described(
    listener: ResultListener,
    outcome: Result<GpuSpan, &Failure>,
) -> accmon_gpu_result_t {
    let (status, vendor_code) = outcome
        .err()
        .map_or((ACCMON_OK, 0), |it| (status_of(it.problem), it.vendor_code));
    let span = outcome.unwrap_or_default();
    accmon_gpu_result_t {
        size: size_of::<accmon_gpu_result_t>(),
        user_data: listener.data.pointer(),
        status,
        vendor_code,
        start_ns: span.start,
        duration_ns: span.duration,
        weight: span.weight.into(),
    }
}

fn relay(listener: ResultListener, outcome: Result<GpuSpan, &Failure>) {
    let result = described(listener, outcome);
    type Callback = unsafe extern "C" fn(*const accmon_gpu_result_t);
    // SAFETY: `request` made the listener from such a function.
    unsafe { std::mem::transmute::<*mut c_void, Callback>(listener.function.pointer())(&result) }
}

/// Waits until all the timed work submitted so far has finished and been delivered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_flush(
    timeout_ns: u64,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe { answer(error, || timer()?.flush(Duration::from_nanos(timeout_ns))) }
}

static KEPT: KeptResults<accmon_gpu_result_t> = KeptResults::new();

/// A ready-made callback, for hosts that must not be called from another thread: it keeps the result
/// for `accmon_gpu_result_take`. Past 131,072 kept results, more count as lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_result_keep(result: *const accmon_gpu_result_t) {
    guarded(|| {
        if !result.is_null() && timer().is_ok() {
            // SAFETY: the ABI's contract; zero is valid for every field.
            KEPT.keep(unsafe { *read(result, &mut None) });
        }
    });
}

/// Removes the oldest kept result, and says whether there was one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_result_take(result: *mut accmon_gpu_result_t) -> bool {
    guarded(|| {
        // SAFETY: the ABI's contract.
        let has_room = unsafe { result.cast::<usize>().as_ref() }
            .is_some_and(|&size| size > size_of::<usize>());
        let taken = (has_room && timer().is_ok()).then(|| KEPT.take()).flatten();
        // SAFETY: the ABI's contract.
        taken.is_some_and(|taken| unsafe { write_sized(result, taken) })
    })
}

/// A descriptor that is readable while results are kept, or -1. Poll it; do not read or close it.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_gpu_result_descriptor() -> c_int {
    guarded_or(None, || timer().ok().and_then(|_| KEPT.descriptor())).unwrap_or(-1)
}
