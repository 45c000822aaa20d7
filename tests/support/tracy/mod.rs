//! Runs Tracy's real capture tool against a program and reads back the file that it saves.
//!
//! ```ignore
//! let port = free_port();
//! let viewer = Viewer::attach(port);
//! // Run a program with ACCMON_TRACY=wait and TRACY_PORT=port, then:
//! assert_eq!(viewer.finish().pool("gpu0").live_bytes(), 4096);
//! ```

// Each test crate uses a different part of this.
#![allow(unused_imports)]

mod capture;
mod port;
mod viewer;

pub use capture::*;
pub use port::free_port;
pub use viewer::Viewer;
