//! Start-up, `fork` and exit, and other copies of this library in the process.

pub(super) mod copies;
pub(super) mod exit;
mod fork;
pub(super) mod start;
