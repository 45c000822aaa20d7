//! The CUDA driver's library, and what several back ends ask of it.

use std::ffi::{c_char, c_int};
use std::fmt::Write;

use crate::gpu::Result;
use crate::gpu::loader::{Loader, text_in, vendor_text};
use crate::gpu::timing::streams::STREAM_CAPTURE_MODE_RELAXED;
use crate::os::library::Library;

pub const LIBCUDA: Loader = Loader {
    setting: "ACCMON_CUDA_LIBRARY",
    names: &["libcuda.so.1"],
};

// A question that the driver has no function for has no answer, and the others still do.
vendor_functions! {
    Driver:
    ; optional
    cuInit: extern "C" fn(u32) -> c_int,
    cuDriverGetVersion: extern "C" fn(&mut c_int) -> c_int,
    cuGetErrorName: extern "C" fn(c_int, &mut *const c_char) -> c_int,
    cuDeviceGetCount: extern "C" fn(&mut c_int) -> c_int,
    cuDeviceGet: extern "C" fn(&mut c_int, c_int) -> c_int,
    cuDeviceGetUuid: extern "C" fn(&mut [u8; 16], c_int) -> c_int,
    cuDeviceGetName: unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int,
    cuDeviceGetAttribute: extern "C" fn(&mut c_int, c_int, c_int) -> c_int,
    cuPointerGetAttributes: unsafe extern "C" fn(u32, *const u32, *const *mut usize, u64) -> c_int,
    cuMemPoolGetAttribute: extern "C" fn(usize, u32, &mut u64) -> c_int,
    cuDeviceGetGraphMemAttribute: extern "C" fn(c_int, u32, &mut u64) -> c_int,
    cuThreadExchangeStreamCaptureMode: extern "C" fn(&mut c_int) -> c_int,
}

pub struct CudaIdentity {
    /// As NVML writes it.
    pub uuid: String,
    pub model: String,
    pub sm_count: Option<u32>,
}

/// The value that `ask` fills in, if it succeeds.
fn answer<T>(mut value: T, ask: impl FnOnce(&mut T) -> c_int) -> Option<T> {
    (ask(&mut value) == 0).then_some(value)
}

impl Driver {
    pub fn open() -> Result<Self> {
        Self::load(&LIBCUDA.open()?)
    }

    /// The driver, if the program has loaded it.
    pub fn loaded() -> Option<Self> {
        LIBCUDA
            .loaded()
            .and_then(|it: Library| Self::load(&it).ok())
    }

    /// For `accmon doctor` alone: a program may yet fork, or set `CUDA_VISIBLE_DEVICES`.
    pub fn initialise(&self) -> Result<()> {
        let code = self.cuInit.map_or(0, |initialise| initialise(0));
        crate::gpu::failure::check("cuInit", code).map_err(|failure| {
            let name = self
                .cuGetErrorName
                .and_then(|get| answer(std::ptr::null(), |name| get(code, name)));
            match name {
                Some(name) => {
                    // SAFETY: the driver gives a static string.
                    let name = unsafe { vendor_text(name) };
                    failure.reworded(|it| format!("{it} ({name})"))
                }
                None => failure,
            }
        })
    }

    /// Such as 12080 for CUDA 12.8.
    pub fn version(&self) -> Option<c_int> {
        let get = self.cuDriverGetVersion?;
        answer(0, |version| get(version))
    }

    /// Whether the program has initialised CUDA.
    pub fn has_started(&self) -> bool {
        const NOT_INITIALIZED: c_int = 3;
        (self.cuDeviceGetCount).is_some_and(|count| count(&mut 0) != NOT_INITIALIZED)
    }

    /// Asks about each device, in CUDA's order. `None` before CUDA is initialised.
    fn for_each_device<T>(&self, ask: impl Fn(c_int) -> Option<T>) -> Option<Vec<T>> {
        let (count, get) = (self.cuDeviceGetCount?, self.cuDeviceGet?);
        (0..answer(0, |it| count(it))?)
            .map(|ordinal| ask(answer(0, |device| get(device, ordinal))?))
            .collect()
    }

    fn model(&self, device: c_int) -> Option<String> {
        let get = self.cuDeviceGetName?;
        // SAFETY: the buffer has the stated length.
        answer([0; 256], |name| unsafe {
            get(name.as_mut_ptr(), 256, device)
        })
        .map(|name| text_in(&name))
    }

    pub fn models(&self) -> Option<Vec<String>> {
        self.for_each_device(|device| self.model(device))
    }

    pub fn identities(&self) -> Option<Vec<CudaIdentity>> {
        const MULTIPROCESSOR_COUNT: c_int = 16;
        let (get_uuid, get_attribute) = (self.cuDeviceGetUuid?, self.cuDeviceGetAttribute?);
        self.for_each_device(|device| {
            let mut uuid = String::from("GPU");
            for (at, byte) in answer([0; 16], |it| get_uuid(it, device))?
                .iter()
                .enumerate()
            {
                let dash = if matches!(at, 0 | 4 | 6 | 8 | 10) {
                    "-"
                } else {
                    ""
                };
                write!(uuid, "{dash}{byte:02x}").ok()?;
            }
            let sm_count = answer(0, |it| get_attribute(it, MULTIPROCESSOR_COUNT, device))?;
            Some(CudaIdentity {
                uuid,
                model: self.model(device)?,
                sm_count: sm_count.try_into().ok(),
            })
        })
    }

    /// An attribute of at most one word. The driver gives 0 for an address that it does not know.
    fn attribute_of(&self, address: u64, attribute: u32) -> Option<usize> {
        let get = self.cuPointerGetAttributes?;
        // SAFETY: one attribute and one place for it. The address is only looked up.
        answer(0, |value| unsafe {
            get(1, &attribute, &std::ptr::from_mut(value), address)
        })
    }

    /// The stream-ordered pool that a block is from, if it is from one.
    pub fn pool_of(&self, address: u64) -> Option<usize> {
        const MEMPOOL_HANDLE: u32 = 17;
        self.attribute_of(address, MEMPOOL_HANDLE)
            .filter(|&pool| pool != 0)
    }

    /// `None` for the host's memory.
    pub fn device_of(&self, address: u64) -> Option<u32> {
        const MEMORY_TYPE: u32 = 2;
        const DEVICE_ORDINAL: u32 = 9;
        const ON_DEVICE: usize = 2;
        self.attribute_of(address, MEMORY_TYPE)
            .filter(|&it| it == ON_DEVICE)?;
        Some(self.attribute_of(address, DEVICE_ORDINAL)? as u32)
    }

    /// Asks for a size in a way that disturbs no stream capture.
    fn beside_captures(&self, ask: impl FnOnce(&mut u64) -> c_int) -> Option<u64> {
        let exchange = self.cuThreadExchangeStreamCaptureMode?;
        let mut mode = answer(STREAM_CAPTURE_MODE_RELAXED, |mode| exchange(mode))?;
        let bytes = answer(0, ask);
        exchange(&mut mode);
        bytes
    }

    /// What a stream-ordered pool has taken from the device.
    pub fn pool_bytes(&self, pool: usize) -> Option<u64> {
        const RESERVED_MEM_CURRENT: u32 = 5;
        let get = self.cuMemPoolGetAttribute?;
        self.beside_captures(|bytes| get(pool, RESERVED_MEM_CURRENT, bytes))
    }

    /// What the driver has taken from the device for graphs' allocation nodes.
    pub fn graph_bytes(&self, device: u32) -> Option<u64> {
        const RESERVED_MEM_CURRENT: u32 = 2;
        let get = self.cuDeviceGetGraphMemAttribute?;
        self.beside_captures(|bytes| get(device as c_int, RESERVED_MEM_CURRENT, bytes))
    }
}

/// The devices in CUDA's order, if the program has initialised it.
pub fn running_devices() -> Option<Vec<CudaIdentity>> {
    Driver::loaded()?.identities()
}
