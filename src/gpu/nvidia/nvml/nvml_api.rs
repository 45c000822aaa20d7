//! The part of nvml.h that is used.

use std::ffi::{c_char, c_int, c_uint};

use crate::gpu::counters::back_end::{Missing, MissingCause};
use crate::gpu::loader::vendor_text;
use crate::gpu::{Failure, Result};

const NOT_SUPPORTED: c_int = 3;
pub const NO_PERMISSION: c_int = 4;
const DRIVER_NOT_LOADED: c_int = 9;
const FUNCTION_NOT_FOUND: c_int = 13;
const GPU_IS_LOST: c_int = 15;
const VERSION_MISMATCH: c_int = 18;

pub const CLOCK_SM: c_uint = 1;
pub const CLOCK_MEMORY: c_uint = 2;
pub const SENSOR_GPU: c_uint = 0;
pub const PCIE_SENT: c_uint = 0;
pub const PCIE_RECEIVED: c_uint = 1;
pub const GPM_VERSION: c_uint = 1;

#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct NvmlHandle(usize);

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
pub struct NvmlMemory {
    version: c_uint,
    pub total: u64,
    reserved: u64,
    pub free: u64,
    pub used: u64,
}

impl Default for NvmlMemory {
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
    pub status: c_int,
    pub value: f64,
    names: [usize; 3],
}

#[repr(C)]
pub struct GpmMetrics {
    pub version: c_uint,
    pub count: c_uint,
    pub samples: [GpmSample; 2],
    pub metrics: [GpmMetric; GPM_METRICS],
}

/// The array grows from release to release while `version` stays 1: from 210 in CUDA 13.0 to 477 in
/// 13.5. A driver may use all of its own size, so this leaves room for years of that.
const GPM_METRICS: usize = 4096;

impl GpmMetrics {
    /// Made on the heap, since it is too large for some threads' stacks.
    pub fn new(ids: &[c_uint]) -> Box<Self> {
        let mut query = Box::<Self>::new_uninit();
        // SAFETY: zero is valid for every field.
        let mut query = unsafe {
            query.as_mut_ptr().write_bytes(0, 1);
            query.assume_init()
        };
        (query.version, query.count) = (GPM_VERSION, ids.len() as c_uint);
        for (metric, &id) in query.metrics.iter_mut().zip(ids) {
            metric.id = id;
        }
        query
    }
}

pub type NvmlGet<T> = extern "C" fn(NvmlHandle, &mut T) -> c_int;
pub type GetOneOf = extern "C" fn(NvmlHandle, c_uint, &mut c_uint) -> c_int;
pub type GetText = unsafe extern "C" fn(NvmlHandle, *mut u8, c_uint) -> c_int;

vendor_functions! {
    NvmlFunctions:
    nvmlInit_v2: extern "C" fn() -> c_int,
    nvmlErrorString: extern "C" fn(c_int) -> *const c_char,
    nvmlDeviceGetCount_v2: extern "C" fn(&mut c_uint) -> c_int,
    nvmlDeviceGetHandleByIndex_v2: extern "C" fn(c_uint, &mut NvmlHandle) -> c_int,
    nvmlDeviceGetName: GetText,
    nvmlDeviceGetUUID: GetText,
    ; optional
    nvmlDeviceGetUtilizationRates: NvmlGet<Utilisation>,
    nvmlDeviceGetMemoryInfo_v2: NvmlGet<NvmlMemory>,
    nvmlDeviceGetPowerUsage: NvmlGet<c_uint>,
    nvmlDeviceGetTotalEnergyConsumption: NvmlGet<u64>,
    nvmlDeviceGetNumGpuCores: NvmlGet<c_uint>,
    nvmlDeviceGetMemoryBusWidth: NvmlGet<c_uint>,
    nvmlDeviceGetClockInfo: GetOneOf,
    nvmlDeviceGetMaxClockInfo: GetOneOf,
    nvmlDeviceGetTemperature: GetOneOf,
    nvmlDeviceGetPcieThroughput: GetOneOf,
    nvmlDeviceGetCudaComputeCapability: extern "C" fn(NvmlHandle, &mut c_int, &mut c_int) -> c_int,
    nvmlGpmQueryDeviceSupport: NvmlGet<GpmSupport>,
    nvmlGpmSampleAlloc: extern "C" fn(&mut GpmSample) -> c_int,
    nvmlGpmSampleFree: unsafe extern "C" fn(GpmSample) -> c_int,
    nvmlGpmSampleGet: unsafe extern "C" fn(NvmlHandle, GpmSample) -> c_int,
    nvmlGpmMetricsGet: unsafe extern "C" fn(&mut GpmMetrics) -> c_int,
}

impl NvmlFunctions {
    pub fn check(&self, call: &str, status: c_int) -> Result<()> {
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
pub fn outcome(status: Option<c_int>) -> Result<(), Missing> {
    let status = status.unwrap_or(FUNCTION_NOT_FOUND);
    let cause = match status {
        0 => return Ok(()),
        NOT_SUPPORTED | FUNCTION_NOT_FOUND => MissingCause::NotSupported,
        NO_PERMISSION => MissingCause::NoPermission,
        GPU_IS_LOST => MissingCause::DeviceLost,
        _ => MissingCause::Failed,
    };
    Err(cause.with_code(status))
}
