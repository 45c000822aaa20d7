//! AMD: HIP events, rocprofiler's counters, and the kernel driver's files.

pub(crate) mod hip;
pub(super) mod rocprofiler;
pub(super) mod sysfs;
