//! A second reading, for the answers that need addresses: fragmentation, and whose block was misused.

use std::io::Read;

use accmon::internal::model::{Event, PoolId, PoolRole};
use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Analysis;
use super::arrays::Arrays;
use super::blocks::LiveBlocks;
use super::fragmentation::{Bounds, diagnose};
use super::misuse::Misuses;
use crate::read::Reader;

/// A pool's last failure, which the reading has to wait for.
struct Awaited {
    /// The place of the joint pool, and of the member in it.
    place: (usize, usize),
    failures_left: u64,
    bounds: Bounds,
}

impl Analysis {
    /// Reads only the recordings that need it, and those only as far as they do.
    pub fn inspect<R: Read>(
        &mut self,
        reread: impl Fn(&Self, usize) -> Result<Reader<R>>,
    ) -> Result<()> {
        for index in 0..self.processes.len() {
            let process = &self.processes[index];
            let (awaited, last_failure) = self.failures_of(index);
            if let Some(until) = last_failure.max(process.last_misuse) {
                self.inspect_process(index, reread(self, index)?, awaited, until)?;
            }
        }
        Ok(())
    }

    /// With the time of the last, on the process's own clock.
    fn failures_of(&self, index: usize) -> (FxHashMap<PoolId, Awaited>, Option<u64>) {
        let (process, mut awaited, mut last) = (&self.processes[index], FxHashMap::default(), None);
        for (number, joint) in self.pools.list.iter().enumerate() {
            for (place, member) in joint.members.iter().enumerate() {
                let Some(failure) = member
                    .exhaustion
                    .as_ref()
                    .filter(|_| member.process == index)
                else {
                    continue;
                };
                let driver = self
                    .device_of(&joint.name, &failure.levels)
                    .and_then(|memory| memory.driver);
                let bounds = Bounds {
                    driver_bytes: driver
                        .filter(|_| PoolRole::of(&joint.name) == PoolRole::Device)
                        .map(|bytes| bytes as u64),
                    peak_bytes: process.replay.pools[member.pool.index()].level.highest as u64,
                    total_bytes: failure.total_bytes as u64,
                };
                awaited.insert(
                    member.pool,
                    Awaited {
                        place: (number, place),
                        failures_left: failure.count,
                        bounds,
                    },
                );
                last = last.max(Some(failure.time.saturating_sub(process.offset_ns)));
            }
        }
        (awaited, last)
    }

    fn inspect_process<R: Read>(
        &mut self,
        index: usize,
        mut reader: Reader<R>,
        mut awaited: FxHashMap<PoolId, Awaited>,
        until: u64,
    ) -> Result<()> {
        let (process, earlier) = (&self.processes[index], &self.recordings[index].outcome);
        let (mut arrays, mut live) = (Arrays::default(), LiveBlocks::default());
        let mut misuses = Misuses::of_process(earlier.header.process);
        let mut is_fragmented = false;
        // The block that overwrites another comes a moment after the anomaly.
        let until = until.saturating_add(1_000_000_000);
        reader.read_until(until, |names, time, mut event| {
            if process.arrays.renamed > 0 {
                event = arrays.rename(names, time, event);
            }
            if process.last_misuse.is_some() {
                misuses.apply(names, process.offset_ns.saturating_add(time), &event, &live);
            }
            live.apply(names, &event);
            match event {
                Event::IdleHolder { holder } if !arrays.needs(holder) => {
                    names.release_holder(holder)
                }
                Event::IdlePool { pool } => names.release_pool(pool),
                Event::OutOfMemory { pool, bytes } => {
                    if let Some(last) = awaited.get_mut(&pool) {
                        last.failures_left = last.failures_left.wrapping_sub(1);
                        let member = &mut self.pools.list[last.place.0].members[last.place.1];
                        if let (0, Some(failure)) = (last.failures_left, &mut member.exhaustion) {
                            let blocks = live.extents(pool);
                            failure.fragmentation =
                                blocks.and_then(|blocks| diagnose(blocks, bytes, &last.bounds));
                            is_fragmented |= failure.fragmentation.is_some();
                        }
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        self.processes[index].is_fragmented = is_fragmented;
        self.misuses.append(&mut misuses.list);
        Ok(())
    }
}
