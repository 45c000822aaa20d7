//! An always-on monitor of foreign and device memory and of GPU kernels.
//!
//! The interface is the C ABI in [`ffi`], from which `include/accmon.h` is generated. The other
//! modules are visible only so that the `accmon` command can share them; they are not an API.
//! Each layer below imports only those listed before it.

#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

#[doc(hidden)]
pub mod os;

#[doc(hidden)]
pub mod config;

#[doc(hidden)]
pub mod model;

mod ledger;

#[doc(hidden)]
pub mod gpu;

#[doc(hidden)]
pub mod record;

#[doc(hidden)]
pub mod report;

mod metrics;

mod tracy;

mod runtime;

pub mod ffi;
