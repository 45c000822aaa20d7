//! Hearing each tensor that libtorch makes, on the host and on devices.
//!
//! Its allocators tell its profiler through three functions of libc10's. The profiler's own hook is
//! thread-local, which suits neither green threads nor finalizers, so we stand in for the functions
//! and pass each call on.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::sync::OnceLock;

use portable_atomic::{AtomicUsize, Ordering};

use super::heap::redirect::redirect_while_loading;
use crate::os::image;

const LIBRARY: &CStr = c"libc10.so";

/// As of libtorch 2.0, and as in 1.13, whose totals were signed.
const USAGE: [&CStr; 2] = [
    c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
    c"_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE",
];
const OUT_OF_MEMORY: [&CStr; 2] = [
    c"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
    c"_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE",
];
const IS_PROFILING: [&CStr; 1] = [c"_ZN3c1022memoryProfilingEnabledEv"];

/// `c10::Device`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TorchDevice {
    kind: i8,
    index: i8,
}

impl TorchDevice {
    pub fn is_host(self) -> bool {
        self.kind == 0
    }
}

/// The name of its pool.
impl fmt::Display for TorchDevice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let index = self.index.max(0);
        match self.kind {
            0 => f.write_str("local"),
            1 => write!(f, "cuda{index}"),
            6 => write!(f, "hip{index}"),
            12 => write!(f, "xpu{index}"),
            kind => write!(f, "torch-device-{kind}:{index}"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum TensorChange {
    Made { ptr: *const c_void, bytes: i64 },
    Freed { ptr: *const c_void },
    Refused { bytes: u64 },
}

#[derive(Clone, Copy)]
pub struct TensorEvent {
    pub device: TorchDevice,
    pub change: TensorChange,
    /// What the device's allocator holds for reuse afterwards. The host's holds nothing.
    pub cached_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everything,
    /// For a libtorch that has made tensors already: it would complain of each one that it frees.
    Devices,
}

static LISTENER: OnceLock<(Reach, fn(TensorEvent))> = OnceLock::new();
static REAL_USAGE: AtomicUsize = AtomicUsize::new(0);
static REAL_OUT_OF_MEMORY: AtomicUsize = AtomicUsize::new(0);
static REAL_IS_PROFILING: AtomicUsize = AtomicUsize::new(0);

pub fn is_loaded() -> bool {
    image::is_loaded(LIBRARY)
}

/// Call it once, after [`is_loaded`]. The error names the function that this libtorch lacks.
pub fn listen(reach: Reach, listener: fn(TensorEvent)) -> Result<(), &'static str> {
    let replace = |names: &[&CStr], ours: *const (), real, missing| {
        let found =
            (names.iter()).any(|&name| redirect_while_loading(LIBRARY, (name, ours.addr(), real)));
        if found { Ok(()) } else { Err(missing) }
    };
    replace(
        &USAGE,
        on_usage as _,
        &REAL_USAGE,
        "reportMemoryUsageToProfiler",
    )?;
    replace(
        &OUT_OF_MEMORY,
        on_out_of_memory as _,
        &REAL_OUT_OF_MEMORY,
        "reportOutOfMemoryToProfiler",
    )?;
    if reach == Reach::Everything {
        replace(
            &IS_PROFILING,
            is_profiling as _,
            &REAL_IS_PROFILING,
            "memoryProfilingEnabled",
        )?;
    }
    _ = LISTENER.set((reach, listener));
    Ok(())
}

fn tell(device: TorchDevice, change: TensorChange, in_use: usize, reserved: usize) {
    if let Some(&(reach, listener)) = LISTENER.get()
        && (reach == Reach::Everything || !device.is_host())
    {
        let cached_bytes = (!device.is_host()).then(|| reserved.saturating_sub(in_use) as u64);
        listener(TensorEvent {
            device,
            change,
            cached_bytes,
        });
    }
}

/// The host's allocator reports only if this is true. The profiler checks its own settings again.
extern "C" fn is_profiling() -> bool {
    true
}

// "C-unwind", so that an exception from the profiler reaches libtorch as it would without us.
type Usage = extern "C-unwind" fn(*const c_void, i64, usize, usize, TorchDevice);
type OutOfMemory = extern "C-unwind" fn(i64, usize, usize, TorchDevice);

extern "C-unwind" fn on_usage(
    ptr: *const c_void,
    bytes: i64,
    in_use: usize,
    reserved: usize,
    device: TorchDevice,
) {
    // Only a mapped file has a reserve on the host, and not all of those report their end.
    let is_mapped_file = device.is_host() && reserved != 0;
    match bytes {
        1.. if !is_mapped_file => tell(device, TensorChange::Made { ptr, bytes }, in_use, reserved),
        ..=-1 => tell(device, TensorChange::Freed { ptr }, in_use, reserved),
        _ => {}
    }
    // SAFETY: the mangled name spells out this type, and the address was stored before any call.
    let real = unsafe { std::mem::transmute::<usize, Usage>(REAL_USAGE.load(Ordering::Acquire)) };
    real(ptr, bytes, in_use, reserved, device);
}

extern "C-unwind" fn on_out_of_memory(
    bytes: i64,
    in_use: usize,
    reserved: usize,
    device: TorchDevice,
) {
    tell(
        device,
        TensorChange::Refused {
            bytes: bytes.max(0) as u64,
        },
        in_use,
        reserved,
    );
    let real = REAL_OUT_OF_MEMORY.load(Ordering::Acquire);
    // SAFETY: as in `on_usage`.
    let real = unsafe { std::mem::transmute::<usize, OutOfMemory>(real) };
    real(bytes, in_use, reserved, device);
}
