//! Reading a recording: checked events, in bounded memory. docs/recording-format.md has the layout.

mod appendix;
mod framing;
mod id_table;
mod live;
mod names;
mod reader;
pub mod symbols;
mod unnamed;
mod version_1;
mod version_2;

use std::fmt;

pub use appendix::append;
use live::who_runs;
pub use live::{stamp_death, steady};
pub use names::{Names, named_by_stack};
pub use reader::{Ending, Gap, Outcome, Reader, Running, parse_header};

/// Something that the runtime never writes. The reader adds where in the file it is.
#[derive(Debug)]
pub struct Damage(pub &'static str);

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Damage {}
