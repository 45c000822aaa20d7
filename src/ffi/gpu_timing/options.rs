//! The further forms of a timed launch: sized in work-items, and with a callback that gets the events.

use std::ffi::c_void;

use super::results::{accmon_gpu_result_t, accmon_gpu_timing_t, described, request};
use super::work::{accmon_gpu_launch_t, accmon_gpu_queue_t, read_kernel, read_queue};
use super::{answer, read, vendor};
use crate::ffi::error::{accmon_error_t, accmon_status_t};
use crate::gpu::Failure;
use crate::gpu::timing::{GpuSpan, Handle, ResultListener};
use crate::runtime::services::gpus::timer;

/// Like `accmon_gpu_callback_t`, with the two `CUevent`s or `hipEvent_t`s around the kernel. They are
/// null unless the status is `ACCMON_OK`. Both have completed, and may be queried until it returns.
pub type accmon_gpu_events_callback_t = Option<
    unsafe extern "C" fn(result: *const accmon_gpu_result_t, start: *mut c_void, stop: *mut c_void),
>;

/// Zero is the default of every field but `size`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_gpu_launch_options_t {
    pub size: usize,
    /// Unless all are 0, the launch's size in work-items; its `grid` is then not read. On HIP the
    /// last block may be partial, if the kernel was compiled to allow it. CUDA needs whole blocks.
    pub work_items: [u32; 3],
    /// Takes the place of the timing's `callback`, and gets its `user_data`.
    pub on_events: accmon_gpu_events_callback_t,
}

fn relay_with_events(listener: ResultListener, outcome: Result<GpuSpan, &Failure>) {
    let [start, stop] = outcome.unwrap_or_default().events.map(Handle::pointer);
    type EventsCallback =
        unsafe extern "C" fn(*const accmon_gpu_result_t, *mut c_void, *mut c_void);
    // SAFETY: the listener was made from such a function.
    unsafe {
        let callback =
            std::mem::transmute::<*mut c_void, EventsCallback>(listener.function.pointer());
        callback(&described(listener, outcome), start, stop);
    }
}

/// `accmon_gpu_launch`, with options, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_launch_with(
    queue: *const accmon_gpu_queue_t,
    launch: *const accmon_gpu_launch_t,
    options: *const accmon_gpu_launch_options_t,
    timing: *const accmon_gpu_timing_t,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract; zero is valid for every field.
    unsafe {
        answer(error, || {
            let options = *read(options, &mut None);
            let mut request = request(timing, c"(unnamed kernel)");
            if let Some(callback) = options.on_events {
                let both = Failure::bad_argument("give `callback` or `on_events`, not both");
                let checked =
                    request.unless_refused(request.listener.map_or(Ok(()), |_| Err(both)));
                request.lends_events = true;
                request.listener = Some(ResultListener {
                    relay: relay_with_events,
                    function: Handle::new(callback as *const c_void),
                    data: Handle::new(read(timing, &mut None).user_data),
                });
                request.unless_refused(checked)?;
            }
            let timer = request.unless_refused(timer())?;
            let (api, queue) = request.unless_refused(read_queue(queue))?;
            let launch = *read(launch, &mut None);
            let kernel = request.unless_refused(read_kernel(&launch, queue.handle))?;
            let vendor = request.unless_refused(vendor(api))?;
            match options.work_items {
                [0, 0, 0] => vendor.launch(timer, &kernel, &mut request),
                items => vendor.launch_items(timer, &kernel, items, &mut request),
            }
        })
    }
}
