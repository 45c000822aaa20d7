//! All that is learnt from one recording.

use accmon::internal::model::{Anomalies, Counters, Event};

use super::gpu::Gpu;
use super::growth::Trends;
use super::replay::{Change, Replay};
use super::thrash::Arrays;
use super::zones::OpenZones;
use crate::read::{Damage, Names};

const MOST_MARKS: usize = 2000;

/// The totals that a forked child begins with, which its parent's recording has too.
#[derive(Default)]
pub struct Inheritance {
    pub counters: Counters,
    pub anomalies: Anomalies,
    /// For each pool: total bytes, evictions and evicted bytes.
    pub pools: Vec<[i64; 3]>,
}

#[derive(Default)]
pub struct Process {
    /// When it began, after the earliest process did.
    pub offset_ns: u64,
    pub replay: Replay,
    /// `None` until the process's own first call.
    pub inheritance: Option<Inheritance>,
    /// By pool.
    pub arrays: Vec<Arrays>,
    pub trends: Trends,
    pub zones: OpenZones,
    pub gpu: Gpu,
    pub marks: Vec<(u64, Box<str>)>,
    pub omitted_marks: u64,
    /// The latest moment of any event or GPU work.
    pub end_ns: u64,
}

impl Process {
    #[inline(always)]
    pub fn apply(
        &mut self,
        names: &Names,
        time: u64,
        event: &Event,
    ) -> Result<Option<Change>, Damage> {
        let change = self.replay.apply(time, event)?;
        if let Some(change) = change {
            self.arrays[change.pool.index()].apply(names, time, event);
            self.trends.step(&mut self.replay);
            return Ok(Some(change));
        }
        match *event {
            Event::Pool { .. } => self.arrays.push(Arrays::default()),
            Event::Thread { .. } if self.inheritance.is_none() => {
                let pools = self.replay.pools.iter();
                self.inheritance = Some(Inheritance {
                    counters: self.replay.counters,
                    anomalies: self.replay.anomalies,
                    pools: pools
                        .map(|pool| [pool.total_bytes, pool.evictions, pool.evicted_bytes])
                        .collect(),
                });
            }
            Event::Mark { name } if self.marks.len() < MOST_MARKS => {
                self.marks.push((time, name.into()))
            }
            Event::Mark { .. } => self.omitted_marks += 1,
            _ => self.gpu.apply(event),
        }
        Ok(None)
    }
}
