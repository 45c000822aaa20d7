//! The recording: every event, in a file that is whole at every moment.
//!
//! docs/recording-format.md has the layout.

pub mod codec;
pub mod decoder;
pub mod defined;
mod family;
mod file;
pub mod header;
pub mod layout;
pub mod predecessors;
pub mod sections;
mod slots;
mod summary;
mod window;
mod writer;

pub(crate) use family::FamilyLink;
pub use file::Occupant;
pub use writer::Recorder;
