//! The HIP runtime's functions and constants.

use std::ffi::c_char;

use crate::gpu::timing::Handle;

pub const STREAM_PER_THREAD: Handle = Handle(2);
pub const LAUNCH_PARAM_END: usize = 3;

status_functions! {
    HipFunctions:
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
    { optional
        hipGetErrorName: extern "C" fn(i32) -> *const c_char,
        // Before ROCm 6 its name is mangled.
        hipExtModuleLaunchKernel = "hipExtModuleLaunchKernel"
            | "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j": ExtLaunch,
    }
}

/// Takes work-items where `hipModuleLaunchKernel` takes blocks, and stamps two events itself.
#[rustfmt::skip]
pub type ExtLaunch = unsafe extern "C" fn(
    Handle, u32, u32, u32, u32, u32, u32, usize, Handle, Handle, *const usize, Handle, Handle, u32,
) -> i32;
