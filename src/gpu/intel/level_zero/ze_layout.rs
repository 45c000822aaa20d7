//! Level Zero's structs and constants, under its own names. A test compares them with `ze_api.h`.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::c_void;

pub const ZE_RESULT_NOT_READY: i32 = 1;
pub const ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES: u32 = 0x3;
pub const ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2: u32 = 0x0002_0006;
pub const ZE_STRUCTURE_TYPE_EVENT_POOL_DESC: u32 = 0x10;
pub const ZE_STRUCTURE_TYPE_EVENT_DESC: u32 = 0x11;
pub const ZE_EVENT_POOL_FLAG_HOST_VISIBLE: u32 = 1;
pub const ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP: u32 = 4;
pub const ZE_EVENT_SCOPE_FLAG_HOST: u32 = 4;

/// From version 1.10 of the API.
#[repr(C)]
pub struct ze_init_driver_type_desc_t {
    pub stype: u32,
    pub pNext: *const c_void,
    pub flags: u32,
}

impl ze_init_driver_type_desc_t {
    pub const GPUS: Self = Self {
        stype: 0x0002_0021,
        pNext: std::ptr::null(),
        flags: 1,
    };
}

#[repr(C)]
pub struct ze_event_pool_desc_t {
    pub stype: u32,
    pub pNext: *const c_void,
    pub flags: u32,
    pub count: u32,
}

#[repr(C)]
pub struct ze_event_desc_t {
    pub stype: u32,
    pub pNext: *const c_void,
    pub index: u32,
    pub signal: u32,
    pub wait: u32,
}

#[repr(C)]
pub struct ze_group_count_t {
    pub groupCountX: u32,
    pub groupCountY: u32,
    pub groupCountZ: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct ze_kernel_timestamp_data_t {
    pub kernelStart: u64,
    pub kernelEnd: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct ze_kernel_timestamp_result_t {
    pub global: ze_kernel_timestamp_data_t,
    pub context: ze_kernel_timestamp_data_t,
}

#[repr(C)]
pub struct ze_device_properties_t {
    pub stype: u32,
    pub pNext: *mut c_void,
    /// From `type` to `numSlices`.
    pub unused: [u64; 8],
    pub timerResolution: u64,
    pub timestampValidBits: u32,
    pub kernelTimestampValidBits: u32,
    pub uuid: [u8; 16],
    pub name: [u8; 256],
}
