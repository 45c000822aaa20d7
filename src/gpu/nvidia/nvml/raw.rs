//! The part of nvml.h that is used.

use std::ffi::{c_char, c_int, c_uint};

use crate::gpu::counters::Failure;
use crate::gpu::counters::back_end::{Cause, Missing, vendor_text};

pub type Status = c_int;

const NOT_SUPPORTED: Status = 3;
pub const NO_PERMISSION: Status = 4;
const DRIVER_NOT_LOADED: Status = 9;
const FUNCTION_NOT_FOUND: Status = 13;
const GPU_IS_LOST: Status = 15;
const VERSION_MISMATCH: Status = 18;

pub const CLOCK_SM: c_uint = 1;
pub const CLOCK_MEMORY: c_uint = 2;
pub const SENSOR_GPU: c_uint = 0;
pub const PCIE_SENT: c_uint = 0;
pub const PCIE_RECEIVED: c_uint = 1;
pub const GPM_VERSION: c_uint = 1;

#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Handle(usize);

#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct GpmSample(usize);

#[repr(C)]
#[derive(Default)]
pub struct Utilisation {
    pub gpu: c_uint,
    pub memory: c_uint,
}

#[repr(C)]
pub struct Memory {
    version: c_uint,
    pub total: u64,
    reserved: u64,
    pub free: u64,
    pub used: u64,
}

impl Default for Memory {
    fn default() -> Self {
        let version = size_of::<Self>() as c_uint | 2 << 24;
        Self {
            version,
            total: 0,
            reserved: 0,
            free: 0,
            used: 0,
        }
    }
}

#[repr(C)]
pub struct GpmSupport {
    pub version: c_uint,
    pub is_supported: c_uint,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct GpmMetric {
    pub id: c_uint,
    pub status: Status,
    pub value: f64,
    names: [usize; 3],
}

#[repr(C)]
pub struct GpmMetrics {
    pub version: c_uint,
    pub count: c_uint,
    pub samples: [GpmSample; 2],
    /// The array grows from driver to driver while `version` stays 1. It is 210 in CUDA 13.0.
    pub metrics: [GpmMetric; 512],
}

pub type Get<T> = extern "C" fn(Handle, &mut T) -> Status;
pub type GetOneOf = extern "C" fn(Handle, c_uint, &mut c_uint) -> Status;
pub type GetText = unsafe extern "C" fn(Handle, *mut u8, c_uint) -> Status;

vendor_functions! {
    nvmlInit_v2: extern "C" fn() -> Status,
    nvmlErrorString: extern "C" fn(Status) -> *const c_char,
    nvmlDeviceGetCount_v2: extern "C" fn(&mut c_uint) -> Status,
    nvmlDeviceGetHandleByIndex_v2: extern "C" fn(c_uint, &mut Handle) -> Status,
    nvmlDeviceGetName: GetText,
    nvmlDeviceGetUUID: GetText,
    ; optional
    nvmlDeviceGetUtilizationRates: Get<Utilisation>,
    nvmlDeviceGetMemoryInfo_v2: Get<Memory>,
    nvmlDeviceGetPowerUsage: Get<c_uint>,
    nvmlDeviceGetTotalEnergyConsumption: Get<u64>,
    nvmlDeviceGetNumGpuCores: Get<c_uint>,
    nvmlDeviceGetMemoryBusWidth: Get<c_uint>,
    nvmlDeviceGetClockInfo: GetOneOf,
    nvmlDeviceGetMaxClockInfo: GetOneOf,
    nvmlDeviceGetTemperature: GetOneOf,
    nvmlDeviceGetPcieThroughput: GetOneOf,
    nvmlDeviceGetCudaComputeCapability: extern "C" fn(Handle, &mut c_int, &mut c_int) -> Status,
    nvmlGpmQueryDeviceSupport: Get<GpmSupport>,
    nvmlGpmSampleAlloc: extern "C" fn(&mut GpmSample) -> Status,
    nvmlGpmSampleFree: unsafe extern "C" fn(GpmSample) -> Status,
    nvmlGpmSampleGet: unsafe extern "C" fn(Handle, GpmSample) -> Status,
    nvmlGpmMetricsGet: unsafe extern "C" fn(&mut GpmMetrics) -> Status,
}

impl Api {
    pub fn check(&self, call: &str, status: Status) -> Result<(), Failure> {
        let cure = match status {
            0 => return Ok(()),
            NO_PERMISSION => Some("permission denied: this user needs access to /dev/nvidia*"),
            DRIVER_NOT_LOADED => Some("NVIDIA's kernel driver is not loaded"),
            VERSION_MISMATCH => Some("the driver was upgraded: reload it or reboot"),
            _ => None,
        };
        // SAFETY: NVML gives a static string for any status.
        let meaning = unsafe { vendor_text((self.nvmlErrorString)(status)) };
        Err(Failure::of_vendor(call, status, &meaning, cure))
    }
}

/// The outcome of a read by a function that an old driver may lack.
pub fn outcome(status: Option<Status>) -> Result<(), Missing> {
    let status = status.unwrap_or(FUNCTION_NOT_FOUND);
    let cause = match status {
        0 => return Ok(()),
        NOT_SUPPORTED | FUNCTION_NOT_FOUND => Cause::NotSupported,
        NO_PERMISSION => Cause::NoPermission,
        GPU_IS_LOST => Cause::DeviceLost,
        _ => Cause::Failed,
    };
    Err(cause.with_code(status))
}
