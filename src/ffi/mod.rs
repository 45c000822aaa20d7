//! The C ABI: thin functions behind one panic boundary.
//!
//! # Safety
//! The `unsafe` functions here share one contract, which the header states: a pointer is null, or
//! valid for what its type says, for the length of the call. Block addresses are never dereferenced.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

pub mod accelerate;
mod boundary;
pub mod device_counters;
pub mod ending;
pub mod error;
mod gpu_failure;
pub mod gpu_timing;
pub mod gpu_trace;
pub mod hooks;
pub mod labels;
pub mod pools;
pub mod resident;
pub mod snapshot;
pub mod timeline;
pub mod watches;
pub mod zones;

use std::ffi::c_char;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn accmon_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
