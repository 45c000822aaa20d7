//! A snapshot as text or JSON. Nothing here needs memory, so it works when that has run out.

mod json;
pub mod number;
pub mod out_of_memory;
pub mod text;

pub use json::write_json;
