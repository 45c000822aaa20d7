//! The HIP runtime's functions and constants.

use std::ffi::c_char;

use crate::gpu::timing::Handle;
use crate::os::library::Library;

pub const STREAM_PER_THREAD: Handle = Handle(2);
pub const LAUNCH_PARAM_END: usize = 3;

status_functions! {
    hipInit(u32);
    hipRuntimeGetVersion(*mut i32);
    hipPeekAtLastError();
    hipGetLastError();
    hipGetDeviceCount(*mut i32);
    hipDeviceGetName(*mut u8, i32, i32);
    hipGetDevice(*mut i32);
    hipSetDevice(i32);
    // Returns the ordinal, not a status.
    hipGetStreamDeviceId(Handle);
    hipStreamIsCapturing(Handle, *mut i32);
    hipThreadExchangeStreamCaptureMode(*mut i32);
    hipEventCreateWithFlags(*mut Handle, u32);
    hipEventDestroy(Handle);
    hipEventRecord(Handle, Handle);
    hipEventElapsedTime(*mut f32, Handle, Handle);
    hipModuleLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, Handle, *const usize);
}

/// Takes work-items where `hipModuleLaunchKernel` takes blocks, and stamps two events itself.
#[rustfmt::skip]
pub type ExtLaunch = unsafe extern "C" fn(
    Handle, u32, u32, u32, u32, u32, u32, usize, Handle, Handle, *const usize, Handle, Handle, u32,
) -> i32;

pub fn ext_launch(library: &Library) -> Option<ExtLaunch> {
    const BEFORE_ROCM_6: &str = "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";
    (["hipExtModuleLaunchKernel", BEFORE_ROCM_6].iter())
        // SAFETY: this is its type in hip_ext.h.
        .find_map(|symbol| unsafe { library.function(symbol) }.ok())
}

pub type ErrorName = unsafe extern "C" fn(i32) -> *const c_char;

pub fn error_name(library: &Library) -> Result<ErrorName, String> {
    // SAFETY: this is its type in hip_runtime_api.h.
    unsafe { library.function("hipGetErrorName") }
}
