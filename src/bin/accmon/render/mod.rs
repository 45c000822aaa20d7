//! Answers as text, JSON, HTML, Chrome traces and pprof profiles.

pub mod html;
pub mod json;
pub mod pprof;
mod tables;
pub mod text;
pub mod trace;
