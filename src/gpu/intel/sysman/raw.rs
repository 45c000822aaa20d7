//! The part of zes_api.h that is used.

use std::ffi::c_int;

use crate::gpu::counters::back_end::{Cause, Missing};

pub type Status = c_int;

const DEVICE_LOST: Status = 0x7000_0001;
const INSUFFICIENT_PERMISSIONS: Status = 0x7001_0000;
const NOT_AVAILABLE: Status = 0x7001_0001;
const UNINITIALISED: Status = 0x7800_0001;
const UNSUPPORTED_FEATURE: Status = 0x7800_0003;

pub const LOCATED_ON_DEVICE: u32 = 1;

#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Handle(usize);

/// What every extensible struct starts with.
#[repr(C)]
pub struct Header<const TYPE: u32> {
    structure_type: u32,
    next: usize,
}

impl<const TYPE: u32> Default for Header<TYPE> {
    fn default() -> Self {
        Self {
            structure_type: TYPE,
            next: 0,
        }
    }
}

#[repr(C)]
pub struct DeviceProperties {
    header: Header<0x1>,
    core_header: Header<0x3>,
    unused: [u32; 24],
    pub name: [u8; 256],
    subdevices: u32,
    texts: [[u8; 64]; 6],
}

impl Default for DeviceProperties {
    fn default() -> Self {
        Self {
            header: Header::default(),
            core_header: Header::default(),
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
    header: Header<0xb>,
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
    header: Header<0x1e>,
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

pub type Initialise = extern "C" fn(u32) -> Status;
pub type ListDrivers = unsafe extern "C" fn(&mut u32, *mut Handle) -> Status;
pub type ListChildren = unsafe extern "C" fn(Handle, &mut u32, *mut Handle) -> Status;
pub type Get<T> = extern "C" fn(Handle, &mut T) -> Status;

vendor_functions! {
    zesDeviceGetProperties: Get<DeviceProperties>,
    zesDeviceEnumMemoryModules: ListChildren,
    zesMemoryGetProperties: Get<MemoryProperties>,
    zesMemoryGetState: Get<MemoryState>,
    zesMemoryGetBandwidth: Get<Bandwidth>,
    ; optional
    zesInit: Initialise,
    zesDriverGet: ListDrivers,
    zesDeviceGet: ListChildren,
    zeInit: Initialise,
    zeDriverGet: ListDrivers,
    zeDeviceGet: ListChildren,
}

pub fn get<T: Default>(function: Get<T>, handle: Handle) -> Result<T, Missing> {
    let mut value = T::default();
    let status = function(handle, &mut value);
    let cause = match status {
        0 => return Ok(value),
        DEVICE_LOST => Cause::DeviceLost,
        INSUFFICIENT_PERMISSIONS => Cause::NoPermission,
        NOT_AVAILABLE | UNSUPPORTED_FEATURE => Cause::NotSupported,
        _ => Cause::Failed,
    };
    Err(cause.with_code(status))
}

pub fn check(call: &str, status: Status) -> Result<(), String> {
    let meaning = match status {
        0 => return Ok(()),
        UNINITIALISED => "no Level Zero driver has a device",
        INSUFFICIENT_PERMISSIONS => "permission denied: join the render group",
        _ => "Sysman is not usable",
    };
    Err(format!("{meaning} ({call} gave {status:#x})"))
}

/// Asks for the number of handles, and then for them.
pub fn list(
    call: &str,
    ask: &dyn Fn(&mut u32, *mut Handle) -> Status,
) -> Result<Vec<Handle>, String> {
    let mut count = 0;
    check(call, ask(&mut count, std::ptr::null_mut()))?;
    let mut handles = vec![Handle::default(); count as usize];
    if count > 0 {
        check(call, ask(&mut count, handles.as_mut_ptr()))?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}
