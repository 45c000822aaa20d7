//! The recording: every event, in a file that is whole at every moment.

pub mod codec;
mod file;
pub mod header;
mod writer;

pub(crate) use writer::Recorder;
