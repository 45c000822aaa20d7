//! The part of CUPTI's profiler host and PM sampling APIs that is used, as of CUDA 12.6.

use std::ffi::{c_char, c_int};

use crate::gpu::loader::vendor_text;
use crate::gpu::{Failure, Result};

const HARDWARE_BUSY: c_int = 26;
const NOT_SUPPORTED: c_int = 27;
const INSUFFICIENT_PRIVILEGES: c_int = 35;
const MULTIPLE_SUBSCRIBERS: c_int = 39;
const VIRTUAL_INSUFFICIENT_PRIVILEGES: c_int = 40;

pub const PROFILER_PM_SAMPLING: c_int = 1;
pub const METRIC_COUNTER: c_int = 0;
pub const TRIGGER_BY_CLOCK_CYCLES: c_int = 0;
pub const TRIGGER_BY_TIME: c_int = 1;
pub const KEEP_OLDEST: c_int = 0;
pub const STOPPED_AS_IMAGE_IS_FULL: c_int = 1;

/// A host object or a sampler.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Object(usize);

/// Each call takes one struct, which starts with the offset of the end of its last field.
macro_rules! calls {
    ($($function:ident($params:ident { $($field:ident: $type:ty),* $(,)? });)*) => {
        $(
            #[repr(C)]
            pub struct $params {
                pub struct_size: usize,
                pub private: usize,
                $(pub $field: $type,)*
            }

            impl $params {
                pub fn new() -> Self {
                    let ends = [2 * size_of::<usize>(), $(std::mem::offset_of!(Self, $field) + size_of::<$type>()),*];
                    // SAFETY: every field is an integer or a raw pointer.
                    Self { struct_size: ends[ends.len() - 1], ..unsafe { std::mem::zeroed() } }
                }

                /// # Safety
                /// The objects are live, and each pointer is valid for the size given beside it.
                pub unsafe fn call(mut self, api: &PmFunctions) -> Result<Self, PmError> {
                    // SAFETY: the caller vouches for the fields.
                    match unsafe { (api.$function)(&mut self) } {
                        0 => Ok(self),
                        status => Err(PmError { call: stringify!($function), status }),
                    }
                }
            }
        )*

        vendor_functions! {
    PmFunctions:
            cuptiGetResultString: extern "C" fn(c_int, &mut *const c_char) -> c_int,
            $($function: unsafe extern "C" fn(&mut $params) -> c_int,)*
        }
    };
}

type MetricNames = *const *const c_char;

calls! {
    cuptiProfilerInitialize(Initialise {});
    cuptiDeviceGetChipName(GetChipName { device: usize, chip: *const c_char });
    cuptiPmSamplingGetCounterAvailability(GetAvailability { device: usize, size: usize, image: *mut u8 });
    cuptiProfilerHostInitialize(HostInitialise {
        profiler: c_int, chip: *const c_char, availability: *const u8, host: Object,
    });
    cuptiProfilerHostDeinitialize(HostDeinitialise { host: Object });
    cuptiProfilerHostGetBaseMetrics(GetBaseMetrics { host: Object, kind: c_int, names: MetricNames, count: usize });
    cuptiProfilerHostGetMetricProperties(GetProperties {
        host: Object, name: *const c_char, description: *const c_char, hardware_unit: *const c_char,
        dimension: *const c_char, kind: c_int,
    });
    cuptiProfilerHostConfigAddMetrics(AddMetrics { host: Object, names: MetricNames, count: usize });
    cuptiProfilerHostGetConfigImageSize(GetConfigSize { host: Object, size: usize });
    cuptiProfilerHostGetConfigImage(GetConfig { host: Object, size: usize, config: *mut u8 });
    cuptiProfilerHostGetNumOfPasses(GetPasses { size: usize, config: *mut u8, passes: usize });
    cuptiProfilerHostEvaluateToGpuValues(Evaluate {
        host: Object, image: *const u8, size: usize, sample: usize, names: MetricNames, count: usize,
        values: *mut f64,
    });
    cuptiPmSamplingEnable(Enable { device: usize, sampler: Object });
    cuptiPmSamplingDisable(Disable { sampler: Object });
    cuptiPmSamplingSetConfig(SetConfig {
        sampler: Object, size: usize, config: *const u8, buffer_bytes: usize, interval: u64,
        trigger: c_int, append: c_int,
    });
    cuptiPmSamplingGetCounterDataSize(GetImageSize {
        sampler: Object, names: MetricNames, count: usize, most_samples: u32, size: usize,
    });
    cuptiPmSamplingCounterDataImageInitialize(InitialiseImage { sampler: Object, size: usize, image: *mut u8 });
    cuptiPmSamplingStart(Start { sampler: Object });
    cuptiPmSamplingStop(Stop { sampler: Object });
    cuptiPmSamplingDecodeData(Decode {
        sampler: Object, image: *mut u8, size: usize, stop_reason: c_int, overflow: u8,
    });
    cuptiPmSamplingGetCounterDataInfo(GetImageInfo {
        image: *const u8, size: usize, total: usize, populated: usize, completed: usize,
    });
}

/// Makes a call, with the fields that are not named left zero.
macro_rules! call {
    ($api:expr, $params:ident { $($fields:tt)* }) => {
        pm_api::$params { $($fields)*, ..pm_api::$params::new() }.call($api)
    };
}
pub(super) use call;

#[derive(Clone, Copy)]
pub struct PmError {
    call: &'static str,
    pub status: c_int,
}

impl PmError {
    pub fn explain(self, api: &PmFunctions) -> Failure {
        let cure = match self.status {
            INSUFFICIENT_PRIVILEGES | VIRTUAL_INSUFFICIENT_PRIVILEGES => Some(
                "permission denied: run as root or with CAP_SYS_ADMIN, or load the nvidia module \
                 with NVreg_RestrictProfilingToAdminUsers=0",
            ),
            HARDWARE_BUSY | MULTIPLE_SUBSCRIBERS => {
                Some("another profiler has the counters: stop Nsight, DCGM or the other sampler")
            }
            NOT_SUPPORTED | 41..=45 => {
                Some("this device, or the mode that it is in, has no PM sampling")
            }
            _ => None,
        };
        let mut meaning = std::ptr::null();
        (api.cuptiGetResultString)(self.status, &mut meaning);
        // SAFETY: it is still null, or a static string.
        Failure::of_vendor(
            self.call,
            self.status,
            &unsafe { vendor_text(meaning) },
            cure,
        )
    }
}
