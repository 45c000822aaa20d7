//! Reading a recording: checked events, in bounded memory. docs/recording-format.md has the layout.

mod names;
mod reader;
#[allow(dead_code, unused_imports)]
pub mod symbols;

use std::fmt;

pub use names::Names;
pub use reader::{Ending, Outcome, Reader};

/// Something that the runtime never writes. The reader adds where in the file it is.
#[derive(Debug)]
pub struct Damage(pub &'static str);

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Damage {}
