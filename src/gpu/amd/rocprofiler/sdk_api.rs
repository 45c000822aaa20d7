//! The part of rocprofiler-sdk 1.0 that is used. Its handles are structs of one 64-bit integer.

use std::ffi::{c_char, c_int, c_void};

use crate::gpu::loader::vendor_text;
use crate::gpu::{Failure, Result};

pub const CONTEXT_ERROR: c_int = 9;
pub const CONFIGURATION_LOCKED: c_int = 16;
pub const HSA_NOT_LOADED: c_int = 22;
const NO_PROFILE_QUEUE: c_int = 34;
const EXCEEDS_HARDWARE_LIMIT: c_int = 38;
const ARCHITECTURE_NOT_SUPPORTED: c_int = 39;
pub const PERMISSION_DENIED: c_int = 40;

pub const AGENT_INFO_VERSION_0: c_int = 1;
pub const AGENT_GPU: c_int = 2;
pub const COUNTER_INFO_VERSION_0: c_int = 1;
pub const SYNCHRONOUS: c_int = 0;

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct SdkId(pub u64);

#[repr(C)]
pub struct ClientId {
    pub size: usize,
    pub name: *const c_char,
    pub handle: u32,
}

#[repr(C)]
pub struct Tool {
    pub size: usize,
    pub initialise: extern "C" fn(finalise_early: *const c_void, data: usize) -> c_int,
    pub finalise: extern "C" fn(data: usize),
    pub data: usize,
}

/// The start of `rocprofiler_agent_v0_t`.
#[repr(C)]
pub struct AgentInfo {
    pub size: u64,
    pub id: SdkId,
    pub kind: c_int,
    unused: [u32; 24],
    pub render_minor: u32,
}

#[repr(C)]
pub struct CounterInfo {
    pub id: SdkId,
    pub name: *const c_char,
    pub description: *const c_char,
    pub block: *const c_char,
    pub expression: *const c_char,
    /// Bit 0 marks a constant, and bit 1 a derived counter.
    pub flags: u8,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct InstanceRecord {
    pub instance: u64,
    pub value: f64,
    dispatch: u64,
    user_data: u64,
    agent: SdkId,
}

pub type Configure = extern "C" fn(u32, *const c_char, u32, Option<&mut ClientId>) -> &'static Tool;
pub type SetConfig = extern "C" fn(context: SdkId, config: SdkId) -> c_int;
pub type OnStart = extern "C" fn(context: SdkId, agent: SdkId, SetConfig, data: usize);
pub type OnAgents =
    unsafe extern "C" fn(c_int, *const &AgentInfo, usize, &mut Vec<(SdkId, u32)>) -> c_int;
pub type OnCounters = unsafe extern "C" fn(SdkId, *const SdkId, usize, &mut Vec<SdkId>) -> c_int;

vendor_functions! {
    SdkFunctions:
    rocprofiler_force_configure: extern "C" fn(Configure) -> c_int,
    rocprofiler_get_status_string: extern "C" fn(c_int) -> *const c_char,
    rocprofiler_query_available_agents: extern "C" fn(c_int, OnAgents, usize, &mut Vec<(SdkId, u32)>) -> c_int,
    rocprofiler_iterate_agent_supported_counters: extern "C" fn(SdkId, OnCounters, &mut Vec<SdkId>) -> c_int,
    rocprofiler_query_counter_info: extern "C" fn(SdkId, c_int, *mut CounterInfo) -> c_int,
    rocprofiler_query_record_counter_id: extern "C" fn(u64, &mut SdkId) -> c_int,
    rocprofiler_create_context: extern "C" fn(&mut SdkId) -> c_int,
    rocprofiler_configure_device_counting_service: extern "C" fn(SdkId, SdkId, SdkId, OnStart, usize) -> c_int,
    rocprofiler_create_counter_config: unsafe extern "C" fn(SdkId, *mut SdkId, usize, &mut SdkId) -> c_int,
    rocprofiler_destroy_counter_config: extern "C" fn(SdkId) -> c_int,
    rocprofiler_start_context: extern "C" fn(SdkId) -> c_int,
    rocprofiler_stop_context: extern "C" fn(SdkId) -> c_int,
    rocprofiler_sample_device_counting_service: unsafe extern "C" fn(SdkId, u64, c_int, *mut InstanceRecord, &mut usize) -> c_int,
}

impl SdkFunctions {
    pub fn check(&self, call: &str, status: c_int) -> Result<()> {
        let cure = match status {
            0 => return Ok(()),
            CONFIGURATION_LOCKED => Some(
                "ROCm or another tool started first: list or choose counters before the first HIP call",
            ),
            PERMISSION_DENIED => Some("permission denied: run as root or with CAP_PERFMON"),
            EXCEEDS_HARDWARE_LIMIT => {
                Some("the hardware cannot count all of these at once: choose fewer")
            }
            NO_PROFILE_QUEUE | ARCHITECTURE_NOT_SUPPORTED => {
                Some("rocprofiler cannot count on this device")
            }
            _ => None,
        };
        // SAFETY: it gives null or a static string.
        let meaning = unsafe { vendor_text((self.rocprofiler_get_status_string)(status)) };
        Err(Failure::of_vendor(call, status, &meaning, cure))
    }
}
