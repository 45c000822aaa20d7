//! The device counting service: one implementation over a back end for each vendor library.
//!
//! A `Set` is compiled against a `Device`, and a `Run` reads it. The `Service` drives runs for
//! callers, and the `Sampler` drives its own on a timer. Both report to a `Sink`.

mod amd_sysfs;
mod back_end;
mod device;
mod expression;
mod failure;
mod nvidia;
mod nvml;
mod pm_sampling;
mod rocprofiler;
mod run;
mod sample_setting;
mod sampler;
mod service;
mod set;
mod sysman;
mod vendors;
mod waitable;

pub(crate) use back_end::{Cause, Counter, Kind};
pub(crate) use failure::{Failure, Problem};
pub(crate) use run::{Name, Record, Sink};
pub(crate) use sample_setting::Request;
pub(crate) use sampler::Sampler;
pub(crate) use service::{Service, Shared, State};
pub(crate) use vendors::{all_devices, device_named};
pub(crate) use waitable::Signalled;

use super::Diagnosis;

/// Parses a set of counters, and the same text as `ACCMON_SAMPLE`. The error is the byte offset
/// and the message of the set's first mistake. For the fuzzer.
#[doc(hidden)]
pub fn parse(text: &str) -> Result<usize, (usize, String)> {
    _ = Request::parse(text);
    (expression::parse_set(text).map(|items| items.len()))
        .map_err(|failure| (failure.offset.unwrap_or(0), failure.message.into_owned()))
}

pub(super) fn diagnose() -> Vec<Diagnosis> {
    let findings = [
        (nvml::NAME, nvml::diagnose()),
        (pm_sampling::NAME, pm_sampling::diagnose()),
        (rocprofiler::NAME, rocprofiler::diagnose()),
        (amd_sysfs::NAME, amd_sysfs::diagnose()),
        (sysman::NAME, sysman::diagnose()),
    ];
    let diagnosis = |(name, finding): (&'static std::ffi::CStr, _)| Diagnosis {
        back_end: name.to_str().unwrap_or_default(),
        finding,
    };
    findings.into_iter().map(diagnosis).collect()
}
