//! The CUPTI functions that tracing uses, loaded fallibly.

use std::ffi::{c_char, c_int, c_void};
use std::{fmt, ptr};

use crate::gpu::loader::{file_of, vendor_text};
use crate::gpu::nvidia::cupti_search::open_cupti;
use crate::gpu::nvidia::driver::Driver;
use crate::gpu::{Failure, Problem, Result};
use crate::os::clock;
use crate::os::library::Library;

/// A handle that only CUDA dereferences.
pub(super) type CuptiHandle = usize;

const SUCCESS: c_int = 0;
const MAX_LIMIT_REACHED: c_int = 12;
const MULTIPLE_SUBSCRIBERS: c_int = 39;

pub(super) const ANOTHER_PROFILER: Failure = Failure::plain(
    Problem::AnotherProfiler,
    "another profiler holds CUPTI (Nsight, torch.profiler or a debugger, perhaps)",
);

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
pub(super) struct CuptiVersion(pub u32);

impl CuptiVersion {
    /// Within these, a new version of a record only appends to the fields that we read.
    fn is_understood(&self) -> bool {
        matches!(self.0, 18..=28 | 130_000..=139_999)
    }
}

impl fmt::Display for CuptiVersion {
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
    ActivityFunctions:
    cuptiGetResultString: extern "C" fn(c_int, &mut *const c_char) -> c_int,
    cuptiSubscribe: extern "C" fn(&mut CuptiHandle, Notify, *mut c_void) -> c_int,
    cuptiUnsubscribe: extern "C" fn(CuptiHandle) -> c_int,
    cuptiEnableCallback: extern "C" fn(u32, CuptiHandle, u32, u32) -> c_int,
    cuptiActivityRegisterCallbacks: extern "C" fn(RequestBuffer, CompleteBuffer) -> c_int,
    cuptiActivityRegisterTimestampCallback: extern "C" fn(extern "C" fn() -> u64) -> c_int,
    cuptiActivityEnable: extern "C" fn(u32) -> c_int,
    cuptiActivityDisable: extern "C" fn(u32) -> c_int,
    cuptiActivityFlushAll: extern "C" fn(u32) -> c_int,
    cuptiActivityGetNextRecord: unsafe extern "C" fn(*mut u8, usize, &mut *const u8) -> c_int,
    cuptiActivityGetNumDroppedRecords: extern "C" fn(CuptiHandle, u32, &mut usize) -> c_int,
    cuptiGetContextId: extern "C" fn(CuptiHandle, &mut u32) -> c_int,
    ; optional
    cuptiGetDeviceId: extern "C" fn(CuptiHandle, &mut u32) -> c_int,
    cuptiGetCallbackName: extern "C" fn(u32, u32, &mut *const c_char) -> c_int,
    // Absent from the first releases of CUDA 12.
    cuptiGetGraphExecId: extern "C" fn(CuptiHandle, &mut u32) -> c_int,
}

pub(super) struct Cupti {
    pub driver: Driver,
    library: Library,
    version: CuptiVersion,
    api: ActivityFunctions,
}

impl Cupti {
    pub fn load() -> Result<Self> {
        let library = open_cupti()?;
        // Without a driver, CUPTI gives errors that do not say so.
        let driver = Driver::open()
            .map_err(|cause| Failure::unavailable(format!("no CUDA driver: {cause}")))?;
        // SAFETY: this is the function's type in every cupti_version.h.
        let get_version = unsafe { library.function("cuptiGetVersion") };
        let get_version: extern "C" fn(&mut u32) -> c_int =
            get_version.map_err(Failure::unavailable)?;
        let mut version = CuptiVersion(0);
        let code = get_version(&mut version.0);
        if code != SUCCESS {
            let meaning = "the driver may be too old for this CUPTI";
            return Err(Failure::of_vendor("cuptiGetVersion", code, meaning, None));
        }
        if !version.is_understood() {
            let message =
                format!("this is {version}, and only the records of CUDA 12 and 13 are understood");
            return Err(Failure::new(Problem::UnknownVersion, message));
        }
        Ok(Self {
            api: ActivityFunctions::load(&library)?,
            driver,
            library,
            version,
        })
    }

    fn check(&self, call: &'static str, code: c_int) -> Result<()> {
        match code {
            SUCCESS => return Ok(()),
            MULTIPLE_SUBSCRIBERS => return Err(ANOTHER_PROFILER),
            _ => {}
        }
        let mut text = ptr::null();
        let meaning =
            if (self.api.cuptiGetResultString)(code, &mut text) == SUCCESS && !text.is_null() {
                // SAFETY: CUPTI gave a static C string.
                unsafe { vendor_text(text) }
            } else {
                "an unknown error".into()
            };
        Err(Failure::of_vendor(call, code, &meaning, None))
    }

    /// Claims CUPTI. Without this, two profilers silently take each other's buffers.
    pub fn subscribe(&self, callbacks: Callbacks) -> Result<CuptiHandle> {
        let mut subscriber = 0;
        let status = (self.api.cuptiSubscribe)(&mut subscriber, callbacks.notify, ptr::null_mut());
        self.check("cuptiSubscribe", status).map(|()| subscriber)
    }

    pub fn unsubscribe(&self, subscriber: CuptiHandle) {
        (self.api.cuptiUnsubscribe)(subscriber);
    }

    pub fn watch(&self, subscriber: CuptiHandle, domain: u32, id: u32) -> Result<()> {
        let status = (self.api.cuptiEnableCallback)(1, subscriber, domain, id);
        self.check("cuptiEnableCallback", status)
    }

    /// Also puts the records on our clock, which must be done before any kind is enabled.
    pub fn register(&self, callbacks: Callbacks) -> Result<()> {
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
    pub fn enable(&self, kinds: &[u32]) -> Result<()> {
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

    pub fn context_id(&self, context: CuptiHandle) -> Option<u32> {
        let mut id = 0;
        ((self.api.cuptiGetContextId)(context, &mut id) == SUCCESS).then_some(id)
    }

    pub fn device_of(&self, context: CuptiHandle) -> Option<u32> {
        let mut id = 0;
        ((self.api.cuptiGetDeviceId?)(context, &mut id) == SUCCESS).then_some(id)
    }

    /// The callbacks of the functions whose names start with one of `prefixes`. Each release adds some.
    pub fn callbacks_named(&self, domain: u32, prefixes: &[&str]) -> Vec<u32> {
        const MOST_IDS: u32 = 2048;
        let is_wanted = |&id: &u32| {
            let mut name = ptr::null();
            let found = (self.api.cuptiGetCallbackName).map(|get| get(domain, id, &mut name));
            found == Some(SUCCESS) && {
                // SAFETY: CUPTI gave a static C string.
                let name = unsafe { vendor_text(name) };
                prefixes.iter().any(|prefix| name.starts_with(prefix))
            }
        };
        (1..MOST_IDS).filter(is_wanted).collect()
    }

    pub fn graph_id(&self, executable: CuptiHandle) -> Option<u32> {
        let mut id = 0;
        ((self.api.cuptiGetGraphExecId?)(executable, &mut id) == SUCCESS).then_some(id)
    }
}

pub(in crate::gpu::nvidia) fn diagnose() -> Result<String> {
    extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
    let cupti = Cupti::load()?;
    let mut subscriber = 0;
    let status = (cupti.api.cuptiSubscribe)(&mut subscriber, ignore, ptr::null_mut());
    cupti.check("cuptiSubscribe", status)?;
    cupti.unsubscribe(subscriber);
    let file = file_of(cupti.api.cuptiSubscribe as *const c_void);
    let file = file.map_or_else(
        || cupti.library.name().into(),
        |file| file.to_string_lossy(),
    );
    Ok(format!("{}, in {file}", cupti.version))
}
