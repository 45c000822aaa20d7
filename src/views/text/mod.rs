//! A snapshot as text or JSON. Nothing here needs memory, so it works when that has run out.

pub mod exit_report;
mod json;
pub mod number;
pub mod out_of_memory;

pub use json::write_json;
