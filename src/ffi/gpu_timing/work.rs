//! Timed launches and zones.

use std::ffi::c_void;

use super::results::{accmon_gpu_timing_t, request};
use super::{ACCMON_GPU_LEVEL_ZERO, accmon_gpu_api_t, answer, read, vendor};
use crate::ffi::error::{accmon_error_t, accmon_status_t};
use crate::gpu::intel::{self, Append};
use crate::gpu::timing::{Arguments, GpuQueue, Handle, KernelLaunch};
use crate::gpu::{Failure, Result, vendors};
use crate::runtime::services::gpus::timer;

/// A stream or command list.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_gpu_queue_t {
    pub size: usize,
    pub api: accmon_gpu_api_t,
    /// A `CUstream`, `hipStream_t` or `ze_command_list_handle_t`.
    pub handle: *mut c_void,
    /// Level Zero only: the list's context and device.
    pub context: *mut c_void,
    pub device: *mut c_void,
}

/// A CUDA or HIP kernel launch. Give its arguments in one of the two ways, or in neither.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_gpu_launch_t {
    pub size: usize,
    /// A `CUfunction` or `hipFunction_t`.
    pub function: *mut c_void,
    /// In blocks.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: usize,
    /// The arguments, laid out as the kernel expects them.
    pub arguments: *const c_void,
    pub argument_bytes: usize,
    /// A pointer to each argument.
    pub parameters: *mut *mut c_void,
}

/// A Level Zero kernel launch, as `zeCommandListAppendLaunchKernel` takes it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct accmon_gpu_append_t {
    pub size: usize,
    pub kernel: *mut c_void,
    pub groups: [u32; 3],
    pub wait_event_count: u32,
    pub wait_events: *mut *mut c_void,
    /// May be null. After a timed launch it is signalled by a barrier.
    pub signal_event: *mut c_void,
}

/// An open zone on a GPU queue; 0 if it is not being timed.
pub type accmon_gpu_zone_t = u64;

/// # Safety
/// `queue` is null or valid, and so are its handles.
#[inline(always)]
pub(super) unsafe fn read_queue(
    queue: *const accmon_gpu_queue_t,
) -> Result<(accmon_gpu_api_t, GpuQueue)> {
    // SAFETY: zero is valid for every field, and the caller vouches for the rest.
    let (api, queue) = unsafe {
        let mut spare = None;
        let given = read(queue, &mut spare);
        let [handle, context, device] =
            [given.handle, given.context, given.device].map(|pointer| Handle::new(pointer));
        (
            given.api,
            GpuQueue {
                handle,
                context,
                device,
            },
        )
    };
    let Some(vendor) = vendors::with_api(api) else {
        return Err(Failure::bad_argument(
            "the queue is null, or its `size` or `api` is wrong",
        ));
    };
    vendor.check_queue.map_or(Ok(()), |check| check(queue))?;
    Ok((api, queue))
}

/// # Safety
/// What `launch` points to is valid.
#[inline(always)]
pub(super) unsafe fn read_kernel(
    launch: &accmon_gpu_launch_t,
    stream: Handle,
) -> Result<KernelLaunch<'_>> {
    // SAFETY: the caller vouches for the handles.
    unsafe {
        let refuse = |cause| Err(Failure::bad_argument(cause));
        let arguments = match launch.argument_bytes {
            _ if launch.function.is_null() => {
                return refuse("the launch has no `function`, or no `size`");
            }
            0 => Arguments::Pointers(Handle::new(launch.parameters.cast())),
            _ if launch.arguments.is_null() => return refuse("`arguments` is null, but has bytes"),
            _ if !launch.parameters.is_null() => {
                return refuse("give `arguments` or `parameters`, not both");
            }
            bytes => Arguments::Buffer {
                start: Handle::new(launch.arguments),
                bytes,
            },
        };
        let Ok(shared_bytes) = launch.shared_bytes.try_into() else {
            return refuse("`shared_bytes` is over 4 GiB");
        };
        Ok(KernelLaunch {
            function: Handle::new(launch.function),
            grid: &launch.grid,
            block: &launch.block,
            shared_bytes,
            stream,
            arguments,
        })
    }
}

/// Launches a CUDA or HIP kernel and times it. `timing` may be null. If only the timing fails, the
/// kernel still runs and the call succeeds. After `ACCMON_ERROR_TIMEOUT` the kernel is still running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_launch(
    queue: *const accmon_gpu_queue_t,
    launch: *const accmon_gpu_launch_t,
    timing: *const accmon_gpu_timing_t,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        answer(error, || {
            let mut request = request(timing, c"(unnamed kernel)");
            let timer = request.unless_refused(timer())?;
            let (api, queue) = request.unless_refused(read_queue(queue))?;
            let mut spare = None;
            let launch = read(launch, &mut spare);
            let kernel = request.unless_refused(read_kernel(launch, queue.handle))?;
            vendors::launch(api, timer, &kernel, &mut request)
        })
    }
}

/// Appends a Level Zero kernel launch and times it, as `accmon_gpu_launch` does. A list that holds
/// timed work must be executed once, and reset before it is executed again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_append(
    queue: *const accmon_gpu_queue_t,
    append: *const accmon_gpu_append_t,
    timing: *const accmon_gpu_timing_t,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract; zero is valid for every field.
    unsafe {
        answer(error, || {
            let request = request(timing, c"(unnamed kernel)");
            let timer = request.unless_refused(timer())?;
            let (api, list) = request.unless_refused(read_queue(queue))?;
            let mut spare = None;
            let given = read(append, &mut spare);
            let level_zero = request.unless_refused(if api != ACCMON_GPU_LEVEL_ZERO {
                Err(Failure::bad_argument(
                    "CUDA and HIP kernels go through accmon_gpu_launch",
                ))
            } else if given.kernel.is_null() {
                Err(Failure::bad_argument(
                    "the append has no `kernel`, or no `size`",
                ))
            } else if given.wait_event_count > 0 && given.wait_events.is_null() {
                Err(Failure::bad_argument(
                    "`wait_events` is null, but has a count",
                ))
            } else {
                intel::EVENTS.get(timer)
            })?;
            let append = Append {
                list,
                kernel: Handle::new(given.kernel),
                groups: given.groups,
                signal_event: Handle::new(given.signal_event),
                wait_events: Handle::new(given.wait_events.cast()),
                wait_event_count: given.wait_event_count,
            };
            level_zero.append(timer, &append, &request)
        })
    }
}

/// Begins to time whatever is put on `queue` until `accmon_gpu_zone_end`. Zones may nest or overlap.
/// `zone` is always set, so the end may be called even if this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_zone_begin(
    queue: *const accmon_gpu_queue_t,
    timing: *const accmon_gpu_timing_t,
    zone: *mut accmon_gpu_zone_t,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    // SAFETY: the ABI's contract.
    unsafe {
        answer(error, || {
            let request = request(timing, c"(unnamed zone)");
            let zone = request
                .unless_refused(zone.as_mut().ok_or(Failure::bad_argument("`zone` is null")))?;
            *zone = 0;
            let timer = request.unless_refused(timer())?;
            let (api, queue) = request.unless_refused(read_queue(queue))?;
            if request.is_wanted || request.listener.is_some() {
                *zone = timer.begin_zone(request.unless_refused(vendor(api))?, queue, &request)?;
            }
            Ok(())
        })
    }
}

/// Ends a zone, from any thread. This is the call that waits, if the zone's timing asked for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_gpu_zone_end(
    zone: accmon_gpu_zone_t,
    error: *mut accmon_error_t,
) -> accmon_status_t {
    let end = || match zone {
        0 => Ok(()),
        _ => timer()?.end_zone(zone),
    };
    // SAFETY: the ABI's contract.
    unsafe { answer(error, end) }
}
