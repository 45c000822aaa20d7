//! Who holds a pool that has run out.

use std::io::{self, Write};

use super::exit_report::write_device_memory;
use super::number::{Grouped, Size};
use crate::model::text::Printable;
use crate::model::{DeviceMemory, Holding, PoolSnapshot};

pub const MOST_HOLDERS: usize = 12;

pub struct OutOfMemoryReport<'a> {
    pub pool: PoolSnapshot<'a>,
    pub wanted: i64,
    pub memory: Option<DeviceMemory<'a>>,
    pub largest: [Option<Holding<'a>>; MOST_HOLDERS],
    /// How many there are in all.
    pub holders: usize,
}

impl OutOfMemoryReport<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (pool, live) = (Printable(self.pool.name), Size(self.pool.live_bytes));
        write!(out, "accmon: out of memory in {pool}: ")?;
        // GHC does not say how much it wanted.
        if let wanted @ 1.. = self.wanted {
            write!(out, "{} ({} bytes) wanted, ", Size(wanted), Grouped(wanted))?;
        }
        let estimate = if self.pool.is_estimated {
            " (an estimate)"
        } else {
            ""
        };
        writeln!(out, "{live} live{estimate}")?;
        if let Some(memory) = &self.memory {
            write!(out, "  ")?;
            write_device_memory(out, memory)?;
        }
        let mut rest = self.pool.live_bytes;
        for holding in self.largest.iter().flatten() {
            rest -= holding.bytes;
            let (bytes, blocks) = (Size(holding.bytes), Grouped(holding.blocks));
            let noun = if holding.blocks == 1 {
                "block "
            } else {
                "blocks"
            };
            write!(
                out,
                "  {bytes:>10} {blocks:>9} {noun}  {}",
                Printable(holding.label)
            )?;
            match holding.site {
                Some(site) => writeln!(out, " at {site}")?,
                None => writeln!(out)?,
            }
        }
        match self.holders.saturating_sub(MOST_HOLDERS) {
            0 => Ok(()),
            others => writeln!(out, "  {:>10} with {others} smaller holders", Size(rest)),
        }
    }
}
