//! The device counting service: one implementation over a back end for each vendor library.
//!
//! A `Set` is compiled against a `Device`, and a `SetRun` reads it. The `Service` drives runs for
//! callers, and the `Sampler` drives its own on a timer. Both report to the sink.

pub(super) mod back_end;
pub(super) mod device;
pub(super) mod device_list;
mod expression;
mod sample_setting;
mod sampler;
mod service;
mod set;
mod set_run;
pub(super) mod waitable;

pub(crate) use back_end::{CounterKind, DeviceCounter, MissingCause};
pub(crate) use device_list::{CounterSource, DeviceList};
pub(crate) use sample_setting::SampleRequest;
pub(crate) use sampler::Sampler;
pub(crate) use service::{Service, ServiceData, ServiceState};
pub(crate) use set_run::CounterRecord;
pub(crate) use waitable::Signalled;

/// Parses a set of counters, and the same text as `ACCMON_SAMPLE`. The error is the byte offset
/// and the message of the set's first mistake. For the fuzzer.
#[doc(hidden)]
pub fn parse(text: &str) -> Result<usize, (usize, String)> {
    _ = SampleRequest::parse(text);
    (expression::parse_set(text).map(|items| items.len()))
        .map_err(|failure| (failure.offset.unwrap_or(0).into(), failure.to_string()))
}
