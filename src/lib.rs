//! An always-on monitor of foreign and device memory and of GPU kernels.
//!
//! The interface is the C ABI in [`ffi`], from which `include/accmon.h` is generated.
//! Each layer below imports only those listed before it.

#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod os;

mod config;

mod model;

mod ledger;

mod sources;

mod gpu;

mod views;

mod runtime;

pub mod ffi;

/// What the `accmon` command shares with the library. It is not an API.
#[doc(hidden)]
pub mod internal {
    pub mod inspect {
        pub use crate::ledger::inspect::{Inspection, ReadMemory};
        pub use crate::runtime::DIRECTORY_AT;
    }
    pub mod os {
        pub use crate::os::*;
    }
    pub mod config {
        pub use crate::config::*;
    }
    pub mod model {
        pub use crate::model::*;
    }
    pub mod gpu {
        pub use crate::gpu::*;
    }
    pub mod views {
        pub use crate::views::*;
    }
}
