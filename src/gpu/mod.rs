//! GPU back ends. `timing` and `counters` hold no vendor's code: each vendor's folder implements
//! their traits, and is listed in `vendors`.

#[macro_use]
mod functions;

mod exit_hook;
mod failure;
mod loader;
mod privilege;
mod sink;
pub(crate) mod thread_label;

pub mod counters;
pub(crate) mod timing;

mod vendor;

mod amd;
pub(crate) mod intel;
pub(crate) mod nvidia;

pub(crate) mod vendors;

pub(crate) use exit_hook::ExitHook;
pub(crate) use failure::{Failure, Problem, Result};
pub use nvidia::trace::TraceMode;
pub(crate) use sink::{Interned, Sink};
pub use vendor::Diagnosis;
pub use vendors::diagnose;
