//! The part of zes_api.h that is used.

use std::ffi::c_int;

use crate::gpu::counters::back_end::{Missing, MissingCause};
use crate::gpu::{Failure, Result};

const DEVICE_LOST: c_int = 0x7000_0001;
const INSUFFICIENT_PERMISSIONS: c_int = 0x7001_0000;
const NOT_AVAILABLE: c_int = 0x7001_0001;
const UNINITIALISED: c_int = 0x7800_0001;
const UNSUPPORTED_FEATURE: c_int = 0x7800_0003;

pub const LOCATED_ON_DEVICE: u32 = 1;

#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct SysmanHandle(usize);

/// What every extensible struct starts with.
#[repr(C)]
pub struct StructHeader<const TYPE: u32> {
    structure_type: u32,
    next: usize,
}

impl<const TYPE: u32> Default for StructHeader<TYPE> {
    fn default() -> Self {
        Self {
            structure_type: TYPE,
            next: 0,
        }
    }
}

#[repr(C)]
pub struct DeviceProperties {
    header: StructHeader<0x1>,
    core_header: StructHeader<0x3>,
    unused: [u32; 24],
    pub name: [u8; 256],
    subdevices: u32,
    texts: [[u8; 64]; 6],
}

impl Default for DeviceProperties {
    fn default() -> Self {
        Self {
            header: StructHeader::default(),
            core_header: StructHeader::default(),
            unused: [0; 24],
            name: [0; 256],
            subdevices: 0,
            texts: [[0; 64]; 6],
        }
    }
}

#[repr(C)]
#[derive(Default)]
pub struct MemoryProperties {
    header: StructHeader<0xb>,
    kind: u32,
    on_subdevice: u8,
    subdevice: u32,
    pub location: u32,
    physical_size: u64,
    bus_width: i32,
    channels: i32,
}

#[repr(C)]
#[derive(Default)]
pub struct MemoryState {
    header: StructHeader<0x1e>,
    health: u32,
    pub free: u64,
    pub size: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct Bandwidth {
    pub read: u64,
    pub written: u64,
    most: u64,
    timestamp: u64,
}

pub type Initialise = extern "C" fn(u32) -> c_int;
pub type ListDrivers = unsafe extern "C" fn(&mut u32, *mut SysmanHandle) -> c_int;
pub type ListChildren = unsafe extern "C" fn(SysmanHandle, &mut u32, *mut SysmanHandle) -> c_int;
pub type SysmanGet<T> = extern "C" fn(SysmanHandle, &mut T) -> c_int;

vendor_functions! {
    ZesFunctions:
    zesDeviceGetProperties: SysmanGet<DeviceProperties>,
    zesDeviceEnumMemoryModules: ListChildren,
    zesMemoryGetProperties: SysmanGet<MemoryProperties>,
    zesMemoryGetState: SysmanGet<MemoryState>,
    zesMemoryGetBandwidth: SysmanGet<Bandwidth>,
    ; optional
    zesInit: Initialise,
    zesDriverGet: ListDrivers,
    zesDeviceGet: ListChildren,
    zeInit: Initialise,
    zeDriverGet: ListDrivers,
    zeDeviceGet: ListChildren,
}

pub fn get<T: Default>(function: SysmanGet<T>, handle: SysmanHandle) -> Result<T, Missing> {
    let mut value = T::default();
    let status = function(handle, &mut value);
    let cause = match status {
        0 => return Ok(value),
        DEVICE_LOST => MissingCause::DeviceLost,
        INSUFFICIENT_PERMISSIONS => MissingCause::NoPermission,
        NOT_AVAILABLE | UNSUPPORTED_FEATURE => MissingCause::NotSupported,
        _ => MissingCause::Failed,
    };
    Err(cause.with_code(status))
}

pub fn check(call: &str, status: c_int) -> Result<()> {
    let meaning = match status {
        0 => return Ok(()),
        UNINITIALISED => "no Level Zero driver has a device",
        INSUFFICIENT_PERMISSIONS => "permission denied: join the render group",
        _ => "Sysman is not usable",
    };
    Err(Failure::unavailable(format!(
        "{meaning} ({call} gave {status:#x})"
    )))
}

/// Asks for the number of handles, and then for them.
pub fn list(
    call: &str,
    ask: &dyn Fn(&mut u32, *mut SysmanHandle) -> c_int,
) -> Result<Vec<SysmanHandle>> {
    let mut count = 0;
    check(call, ask(&mut count, std::ptr::null_mut()))?;
    let mut handles = vec![SysmanHandle::default(); count as usize];
    if count > 0 {
        check(call, ask(&mut count, handles.as_mut_ptr()))?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}
