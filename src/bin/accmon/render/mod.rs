//! Answers as text, JSON, HTML and Chrome traces.

pub mod html;
pub mod json;
mod tables;
pub mod text;
pub mod trace;
