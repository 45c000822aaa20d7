//! Tracing all that a CUDA device does, through CUPTI's activity records.
//!
//! CUPTI fills [`buffers`] with [`records`] and tells us of some driver [`calls`]. The
//! [`collector`] turns both into events for a [`Sink`], the [`tracer`] joins them, and
//! [`control`] starts and stops it all.

mod allocation_calls;
mod async_free;
mod buffers;
mod callbacks;
mod calls;
mod collector;
mod control;
mod cupti;
mod driver_memory;
mod driver_pool;
mod flusher;
mod graph_memory;
mod graphs;
mod launch_labels;
mod modules;
mod records;
mod stream_pools;
mod tracer;
mod virtual_memory;
mod work_names;

pub(super) use control::{TRACING, reports_kernels};
pub(crate) use control::{end, flush, start, start_as_injection};
pub(super) use cupti::diagnose;
pub(crate) use driver_pool::expect_failures;

use crate::config::parse_switch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceMode {
    /// Every kernel, those inside graphs too.
    Kernels,
    /// One record for each launch of a graph.
    WholeGraphs,
}

impl TraceMode {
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
