//! What a vendor's folder gives to the rest of the library.

use super::counters::CounterSource;
use super::timing::GpuQueue;
use super::{Result, Sink};

pub struct Vendor {
    /// Its `accmon_gpu_api_t`.
    pub api: u32,
    /// Refuses a queue that lacks what this vendor needs, if it needs more than the handle.
    pub check_queue: Option<fn(GpuQueue) -> Result<()>>,
    pub counters: CounterSource,
    /// Tries each back end. It may initialise the vendor's runtime, which only `accmon doctor` may do.
    pub diagnose: fn() -> Vec<Diagnosis>,
    pub tracing: Option<Tracing>,
}

/// A way to follow all that the vendor's devices do, with no call by the program.
pub struct Tracing {
    /// Reads its own setting, and does nothing unless that asks for it.
    pub start_if_asked: fn(&'static dyn Sink),
    /// The program has set its first thread label.
    pub labels_are_used: fn(),
    /// After the exit handlers, when the vendor's library may be gone.
    pub stop: fn(),
    pub forked: fn(),
}

/// What `accmon doctor` says of one back end.
pub struct Diagnosis {
    pub back_end: &'static str,
    /// What was found, or why the back end is unavailable.
    pub finding: Result<String, String>,
}

impl Diagnosis {
    pub(super) fn new(back_end: &'static std::ffi::CStr, finding: Result<String>) -> Self {
        Self {
            back_end: back_end.to_str().unwrap_or_default(),
            finding: finding.map_err(|failure| failure.to_string()),
        }
    }
}
