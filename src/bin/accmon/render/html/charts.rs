//! All that the page draws, gathered in one more reading of each recording.

use std::io::Read;

use accmon::internal::model::Event;
use anyhow::Result;
use serde_derive::Serialize;

use super::catalogue::Catalogue;
use super::memory::{Happenings, MemorySketch};
use super::plan::Plan;
use super::pool_chart::PoolChart;
use super::resident::ResidentChart;
use super::work::WorkCharts;
use crate::analysis::Analysis;
use crate::analysis::arrays::Arrays;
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
    resident: Option<ResidentChart>,
    major_gcs: &'a [u64],
    are_major_gcs_thinned: bool,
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
            let mut arrays = (process.arrays.renamed > 0).then(Arrays::default);
            reread(file)?.read_all(
                #[inline(always)]
                |names, time, mut event| {
                    if let Some(arrays) = &mut arrays {
                        event = arrays.rename(names, time, event);
                    }
                    if memory.apply_block(names, time, &event) {
                        return Ok(());
                    }
                    match event {
                        Event::IdleHolder { holder }
                            if arrays.as_ref().is_some_and(|it| it.needs(holder)) => {}
                        Event::IdleHolder { holder } => names.release_holder(holder),
                        Event::IdlePool { pool } => names.release_pool(pool),
                        event => {
                            memory.apply_other(names, time, &event, &mut catalogue);
                            work_sketch.apply(names, time, &event);
                        }
                    }
                    Ok(())
                },
            )?;
            work.add((file, recording), work_sketch, &mut catalogue);
            let (happenings, own_pools) = memory.finish();
            pools.push(own_pools);
            files.push(FileChart {
                name: &recording.name,
                process: outcome.header.process,
                offset: process.offset_ns,
                end: process.end_ns,
                gaps: Vec::from_iter(outcome.gap.map(|gap| (gap.from_ns, gap.to_ns))),
                resident: ResidentChart::of(&process.resident),
                major_gcs: process.resident.major_gcs(),
                are_major_gcs_thinned: process.resident.survival.major_gcs()
                    > process.resident.major_gcs().len() as u64 + 1,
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
