//! The Level Zero loader's functions.

use super::ze_layout::*;
use crate::gpu::timing::Handle;

status_functions! {
    ZeFunctions:
    zeInit(u32);
    zeDriverGet(*mut u32, *mut Handle);
    zeDeviceGet(Handle, *mut u32, *mut Handle);
    zeDeviceGetProperties(Handle, *mut ze_device_properties_t);
    zeDeviceGetGlobalTimestamps(Handle, *mut u64, *mut u64);
    zeEventPoolCreate(Handle, *const ze_event_pool_desc_t, u32, *mut Handle, *mut Handle);
    zeEventPoolDestroy(Handle);
    zeEventCreate(Handle, *const ze_event_desc_t, *mut Handle);
    zeEventDestroy(Handle);
    zeEventHostReset(Handle);
    zeEventQueryStatus(Handle);
    zeEventQueryKernelTimestamp(Handle, *mut ze_kernel_timestamp_result_t);
    zeCommandListAppendBarrier(Handle, Handle, u32, Handle);
    zeCommandListAppendLaunchKernel(Handle, Handle, *const ze_group_count_t, Handle, u32, Handle);
    { optional
        zeInitDrivers: unsafe extern "C" fn(*mut u32, *mut Handle, &ze_init_driver_type_desc_t) -> i32,
    }
}
