//! The device counting service: one implementation over a back end for each vendor library.
//!
//! A `Set` is compiled against a `Device`, and a `Run` reads it. The `Service` drives runs for
//! callers, and the `Sampler` drives its own on a timer. Both report to a `Sink`.

pub(super) mod back_end;
pub(super) mod device;
mod expression;
mod failure;
mod run;
mod sample_setting;
mod sampler;
mod service;
mod set;
pub(super) mod waitable;

pub(crate) use super::vendors::{all_devices, device_named};
pub(crate) use back_end::{Cause, Counter, Kind};
pub(crate) use failure::{Failure, Problem};
pub(crate) use run::{Name, Record, Sink};
pub(crate) use sample_setting::Request;
pub(crate) use sampler::Sampler;
pub(crate) use service::{Service, Shared, State};
pub(crate) use waitable::Signalled;

/// Parses a set of counters, and the same text as `ACCMON_SAMPLE`. The error is the byte offset
/// and the message of the set's first mistake. For the fuzzer.
#[doc(hidden)]
pub fn parse(text: &str) -> Result<usize, (usize, String)> {
    _ = Request::parse(text);
    (expression::parse_set(text).map(|items| items.len()))
        .map_err(|failure| (failure.offset.unwrap_or(0), failure.message.into_owned()))
}
