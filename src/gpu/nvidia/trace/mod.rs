//! Tracing all that a CUDA device does, through CUPTI's activity records.
//!
//! CUPTI fills [`buffers`] with [`records`] and tells us of a few driver [`calls`]. The
//! [`collector`] turns both into events for a [`Sink`], and the [`tracer`] drives it all.

mod async_free;
mod buffers;
mod calls;
mod collector;
mod cupti;
mod driver_memory;
mod graphs;
mod names;
mod records;
mod tracer;
mod virtual_memory;

use std::fmt;

pub(crate) use cupti::Callbacks;
pub(crate) use tracer::{Notice, Tracer};

use crate::config::parse_switch;
use crate::gpu::Diagnosis;
use crate::model::{Address, Anomaly, Event, TextId};

pub(crate) const BACK_END: &str = "CUPTI";

/// Where traced activity goes. No method calls CUDA.
pub(crate) trait Sink: Sync {
    fn intern(&self, text: &[u8]) -> TextId;
    fn report(&self, event: Event);
    fn count(&self, kind: Anomaly, count: u64);
    /// A block enters the device's driver-level pool.
    fn allocate(&self, device: u32, address: Address, bytes: u64, label: &str);
    fn free(&self, device: u32, address: Address);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Every kernel, those inside graphs too.
    Kernels,
    /// One record for each launch of a graph.
    WholeGraphs,
}

impl Mode {
    /// Reads `ACCMON_CUDA`. `None` is off.
    pub fn parse(text: &str) -> Result<Option<Self>, &'static str> {
        let word = text.to_ascii_lowercase().replace(['_', ' '], "-");
        match word.as_str() {
            "kernels" => Ok(Some(Self::Kernels)),
            "whole-graphs" | "whole-graph" => Ok(Some(Self::WholeGraphs)),
            _ => (parse_switch(text).map(|on| on.then_some(Self::Kernels)))
                .map_err(|_| "expected 1, whole-graphs or 0"),
        }
    }
}

pub(crate) enum Failure {
    Unavailable(String),
    UnknownVersion(u32),
    AnotherProfiler,
    /// Whole-graph mode was asked for after CUDA had started.
    TooLate,
    OtherMode,
    Vendor {
        call: &'static str,
        code: i32,
        meaning: String,
    },
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unavailable(cause) => f.write_str(cause),
            Self::UnknownVersion(version) => write!(
                f,
                "this is {}, and only the records of CUDA 12 and 13 are understood",
                cupti::Version(*version)
            ),
            Self::AnotherProfiler => f.write_str(
                "another profiler holds CUPTI (Nsight, torch.profiler or a debugger, perhaps)",
            ),
            Self::TooLate => f.write_str(
                "whole-graph mode must start before CUDA does: CUPTI crashes on graphs older than it",
            ),
            Self::OtherMode => f.write_str("tracing has already started in the other mode"),
            Self::Vendor {
                call,
                code,
                meaning,
            } => write!(f, "{call} failed: {meaning} ({code})"),
        }
    }
}

pub(in crate::gpu) fn diagnose() -> Vec<Diagnosis> {
    vec![Diagnosis {
        back_end: BACK_END,
        finding: cupti::diagnose().map_err(|failure| failure.to_string()),
    }]
}
