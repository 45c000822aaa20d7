//! All that the page draws, gathered in one more reading of each recording.

use std::io::Read;

use anyhow::Result;
use serde_derive::Serialize;

use super::catalogue::Catalogue;
use super::memory::{Happenings, MemorySketch};
use super::plan::Plan;
use super::pool_chart::PoolChart;
use super::work::WorkCharts;
use crate::analysis::Analysis;
use crate::analysis::findings::Finding;
use crate::analysis::summary::Summary;
use crate::read::Reader;

/// Times in a file count from its own start, which is `offset` after that of the earliest.
#[derive(Serialize)]
struct FileChart<'a> {
    name: &'a str,
    process: u32,
    offset: u64,
    end: u64,
    /// The begin and end of what the recording leaves out.
    gaps: Vec<(u64, u64)>,
    #[serde(flatten)]
    happenings: Happenings,
}

#[derive(Serialize)]
pub struct Charts<'a> {
    files: Vec<FileChart<'a>>,
    pools: Vec<PoolChart>,
    #[serde(flatten)]
    work: WorkCharts<'a>,
    #[serde(flatten)]
    catalogue: Catalogue,
}

impl<'a> Charts<'a> {
    pub fn of<R: Read>(
        analysis: &'a Analysis,
        summary: &'a Summary,
        findings: &[Finding],
        reread: impl Fn(usize) -> Result<Reader<R>>,
    ) -> Result<Self> {
        let plan = Plan::new(analysis, summary, findings);
        let mut catalogue = Catalogue::new();
        let mut work = WorkCharts::new(analysis, &summary.zones);
        let (mut files, mut pools) = (Vec::new(), Vec::new());
        for (file, (recording, process)) in analysis.each().enumerate() {
            let outcome = &recording.outcome;
            let mut memory =
                MemorySketch::new(&plan, file, (&outcome.names, process), &mut catalogue);
            let mut work_sketch = work.sketch(analysis, file);
            reread(file)?.read_all(|names, time, event| {
                if !memory.apply_block(names, time, &event) {
                    memory.apply_other(time, &event, &mut catalogue);
                    work_sketch.apply(names, time, &event);
                }
                Ok(())
            })?;
            work.add((file, recording), work_sketch, &mut catalogue);
            let (happenings, own_pools) = memory.finish();
            pools.push(own_pools);
            files.push(FileChart {
                name: &recording.name,
                process: outcome.header.process,
                offset: process.offset_ns,
                end: process.end_ns,
                gaps: Vec::new(),
                happenings,
            });
        }
        let in_order = plan.pools.iter();
        let in_order = in_order.filter_map(|share| pools[share.file][share.pool.index()].take());
        Ok(Self {
            files,
            pools: in_order.collect(),
            work,
            catalogue,
        })
    }
}
