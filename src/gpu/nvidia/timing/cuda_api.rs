//! The CUDA driver's functions and constants.

use crate::gpu::timing::Handle;

/// The null, legacy and per-thread streams come first, and mean those of the current context.
pub const STREAM_PER_THREAD: Handle = Handle(2);
pub const LAUNCH_PARAM_END: usize = 0;

status_functions! {
    CudaFunctions:
    cuCtxGetCurrent(*mut Handle);
    cuCtxGetDevice(*mut i32);
    cuCtxGetId(Handle, *mut u64);
    cuCtxPushCurrent(Handle) = "cuCtxPushCurrent_v2";
    cuCtxPopCurrent(*mut Handle) = "cuCtxPopCurrent_v2";
    cuStreamGetCtx(Handle, *mut Handle);
    cuStreamGetId(Handle, *mut u64);
    cuStreamIsCapturing(Handle, *mut i32);
    cuThreadExchangeStreamCaptureMode(*mut i32);
    cuEventCreate(*mut Handle, u32);
    cuEventDestroy(Handle) = "cuEventDestroy_v2";
    cuEventRecord(Handle, Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle) = "cuEventElapsedTime_v2" | "cuEventElapsedTime";
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, Handle, *const usize);
}
