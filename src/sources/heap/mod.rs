//! What following the C heap takes: getting between a program and its allocator, choosing which
//! blocks to report, and remembering which those were.

pub mod byte_sampler;
pub mod followed;
pub mod mappings;
pub mod redirect;
