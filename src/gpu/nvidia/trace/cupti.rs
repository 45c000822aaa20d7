//! The CUPTI functions that tracing uses, loaded fallibly.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{fmt, ptr};

use super::Failure;
use crate::gpu::nvidia::driver::{loaded_driver, open_cupti, open_driver};
use crate::os::clock;
use crate::os::library::Library;

type Status = c_int;
/// A handle that only CUDA dereferences.
pub(super) type Handle = usize;

const SUCCESS: Status = 0;
const MAX_LIMIT_REACHED: Status = 12;
const MULTIPLE_SUBSCRIBERS: Status = 39;
const CUDA_NOT_INITIALIZED: c_int = 3;

type RequestBuffer = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type CompleteBuffer = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);
type Notify = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

/// CUPTI's buffer callbacks take no context, so they belong to whoever holds the global state.
#[derive(Clone, Copy)]
pub(crate) struct Callbacks {
    pub request_buffer: RequestBuffer,
    pub complete_buffer: CompleteBuffer,
    pub notify: Notify,
}

/// What `cuptiGetVersion` gives.
pub(super) struct Version(pub u32);

impl Version {
    /// Within these, a new version of a record only appends to the fields that we read.
    fn is_understood(&self) -> bool {
        matches!(self.0, 18..=28 | 130_000..=139_999)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let version = self.0;
        write!(f, "CUPTI API version {version}")?;
        match version {
            ..=12 => f.write_str(" of CUDA 10 or older"),
            13..=17 => f.write_str(" of CUDA 11"),
            18..=28 => f.write_str(" of CUDA 12"),
            130_000.. => write!(f, " of CUDA {}.{}", version / 10_000, version / 100 % 100),
            _ => Ok(()),
        }
    }
}

// The types are the same in CUDA 12 and 13.
vendor_functions! {
    cuptiGetResultString: extern "C" fn(Status, &mut *const c_char) -> Status,
    cuptiSubscribe: extern "C" fn(&mut Handle, Notify, *mut c_void) -> Status,
    cuptiUnsubscribe: extern "C" fn(Handle) -> Status,
    cuptiEnableCallback: extern "C" fn(u32, Handle, u32, u32) -> Status,
    cuptiActivityRegisterCallbacks: extern "C" fn(RequestBuffer, CompleteBuffer) -> Status,
    cuptiActivityRegisterTimestampCallback: extern "C" fn(extern "C" fn() -> u64) -> Status,
    cuptiActivityEnable: extern "C" fn(u32) -> Status,
    cuptiActivityDisable: extern "C" fn(u32) -> Status,
    cuptiActivityFlushAll: extern "C" fn(u32) -> Status,
    cuptiActivityGetNextRecord: unsafe extern "C" fn(*mut u8, usize, &mut *const u8) -> Status,
    cuptiActivityGetNumDroppedRecords: extern "C" fn(Handle, u32, &mut usize) -> Status,
    cuptiGetContextId: extern "C" fn(Handle, &mut u32) -> Status,
    ; optional
    // Absent from the first releases of CUDA 12.
    cuptiGetGraphExecId: extern "C" fn(Handle, &mut u32) -> Status,
}

pub(super) struct Cupti {
    library: Library,
    version: Version,
    api: Api,
}

impl Cupti {
    pub fn load() -> Result<Self, Failure> {
        let library = open_cupti().map_err(Failure::Unavailable)?;
        // Without a driver, CUPTI gives errors that do not say so.
        open_driver().map_err(|cause| Failure::Unavailable(format!("no CUDA driver: {cause}")))?;
        // SAFETY: this is the function's type in every cupti_version.h.
        let get_version = unsafe { library.function("cuptiGetVersion") };
        let get_version: extern "C" fn(&mut u32) -> Status =
            get_version.map_err(Failure::Unavailable)?;
        let mut version = Version(0);
        let code = get_version(&mut version.0);
        if code != SUCCESS {
            return Err(Failure::Vendor {
                call: "cuptiGetVersion",
                code,
                meaning: "the driver may be too old for this CUPTI".into(),
            });
        }
        if !version.is_understood() {
            return Err(Failure::UnknownVersion(version.0));
        }
        Ok(Self {
            api: Api::load(&library).map_err(Failure::Unavailable)?,
            library,
            version,
        })
    }

    fn check(&self, call: &'static str, code: Status) -> Result<(), Failure> {
        match code {
            SUCCESS => return Ok(()),
            MULTIPLE_SUBSCRIBERS => return Err(Failure::AnotherProfiler),
            _ => {}
        }
        let mut text = ptr::null();
        let meaning =
            if (self.api.cuptiGetResultString)(code, &mut text) == SUCCESS && !text.is_null() {
                // SAFETY: CUPTI gave a static C string.
                unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
            } else {
                "an unknown error".into()
            };
        Err(Failure::Vendor {
            call,
            code,
            meaning,
        })
    }

    /// Claims CUPTI. Without this, two profilers silently take each other's buffers.
    pub fn subscribe(&self, callbacks: Callbacks) -> Result<Handle, Failure> {
        let mut subscriber = 0;
        let status = (self.api.cuptiSubscribe)(&mut subscriber, callbacks.notify, ptr::null_mut());
        self.check("cuptiSubscribe", status).map(|()| subscriber)
    }

    pub fn unsubscribe(&self, subscriber: Handle) {
        (self.api.cuptiUnsubscribe)(subscriber);
    }

    pub fn watch(&self, subscriber: Handle, domain: u32, id: u32) -> Result<(), Failure> {
        let status = (self.api.cuptiEnableCallback)(1, subscriber, domain, id);
        self.check("cuptiEnableCallback", status)
    }

    /// Also puts the records on our clock, which must be done before any kind is enabled.
    pub fn register(&self, callbacks: Callbacks) -> Result<(), Failure> {
        extern "C" fn now() -> u64 {
            clock::now()
        }
        let status = (self.api.cuptiActivityRegisterTimestampCallback)(now);
        self.check("cuptiActivityRegisterTimestampCallback", status)?;
        let status = (self.api.cuptiActivityRegisterCallbacks)(
            callbacks.request_buffer,
            callbacks.complete_buffer,
        );
        self.check("cuptiActivityRegisterCallbacks", status)
    }

    /// Enables all of `kinds`, or none.
    pub fn enable(&self, kinds: &[u32]) -> Result<(), Failure> {
        for (done, &kind) in kinds.iter().enumerate() {
            (self.check("cuptiActivityEnable", (self.api.cuptiActivityEnable)(kind)))
                .inspect_err(|_| self.disable(&kinds[..done]))?;
        }
        Ok(())
    }

    pub fn disable(&self, kinds: &[u32]) {
        for &kind in kinds {
            (self.api.cuptiActivityDisable)(kind);
        }
    }

    /// Unless `forced`, CUPTI keeps back any buffer that holds unfinished work.
    pub fn flush(&self, forced: bool) {
        (self.api.cuptiActivityFlushAll)(forced.into());
    }

    /// The records dropped since the last call.
    pub fn take_dropped(&self) -> u64 {
        let mut dropped = 0;
        (self.api.cuptiActivityGetNumDroppedRecords)(0, 0, &mut dropped);
        dropped as u64
    }

    /// Calls `visit` with each record. False if CUPTI could not read to the end.
    ///
    /// # Safety
    /// CUPTI has just returned `buffer`, with `valid` bytes of records.
    pub unsafe fn for_each_record(
        &self,
        buffer: *mut u8,
        valid: usize,
        mut visit: impl FnMut(*const u8),
    ) -> bool {
        let mut record = ptr::null();
        loop {
            // SAFETY: the caller vouches for the buffer, and `record` is CUPTI's last answer.
            match unsafe { (self.api.cuptiActivityGetNextRecord)(buffer, valid, &mut record) } {
                SUCCESS => visit(record),
                status => return status == MAX_LIMIT_REACHED,
            }
        }
    }

    pub fn context_id(&self, context: Handle) -> Option<u32> {
        let mut id = 0;
        ((self.api.cuptiGetContextId)(context, &mut id) == SUCCESS).then_some(id)
    }

    pub fn graph_id(&self, executable: Handle) -> Option<u32> {
        let mut id = 0;
        ((self.api.cuptiGetGraphExecId?)(executable, &mut id) == SUCCESS).then_some(id)
    }
}

/// Whether the program has initialised CUDA, and so may have graphs already.
pub(super) fn cuda_has_started() -> bool {
    loaded_driver().is_some_and(|driver| {
        // SAFETY: this is the function's type in cuda.h.
        let count = unsafe { driver.function("cuDeviceGetCount") };
        count.is_ok_and(|count: extern "C" fn(&mut c_int) -> c_int| {
            count(&mut 0) != CUDA_NOT_INITIALIZED
        })
    })
}

pub(super) fn diagnose() -> Result<String, Failure> {
    extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
    let cupti = Cupti::load()?;
    let mut subscriber = 0;
    let status = (cupti.api.cuptiSubscribe)(&mut subscriber, ignore, ptr::null_mut());
    cupti.check("cuptiSubscribe", status)?;
    cupti.unsubscribe(subscriber);
    let file = file_of(cupti.api.cuptiSubscribe as *const c_void);
    let file = file.unwrap_or_else(|| cupti.library.name().into());
    Ok(format!("{}, in {file}", cupti.version))
}

fn file_of(function: *const c_void) -> Option<String> {
    let mut found = std::mem::MaybeUninit::uninit();
    // SAFETY: on success dladdr fills `found`, with the name of a library that stays loaded.
    unsafe {
        (libc::dladdr(function, found.as_mut_ptr()) != 0).then(|| {
            CStr::from_ptr(found.assume_init().dli_fname)
                .to_string_lossy()
                .into()
        })
    }
}
