//! All that is learnt from one recording.

use accmon::internal::model::{Anomalies, Counter, Counters, Event, HolderId, PoolId};

use super::arrays::Arrays;
use super::gpu::Gpu;
use super::peaks::Peaks;
use super::replay::{Amount, Change, Moment, Replay, slot};
use super::resident::Resident;
use super::thrash::Evictions;
use super::trends::Trends;
use super::zones::OpenZones;
use crate::read::{Damage, Names};

const MOST_MARKS: usize = 2000;
/// Holders with higher ids are forgotten once they are idle, unless an answer names them.
const HOLDERS_KEPT: usize = 20_000;
/// Likewise for pools, and what they held at their peaks.
const POOLS_KEPT: usize = 8192;

/// The totals that a forked child begins with, which its parent's recording has too.
#[derive(Default)]
pub struct Inheritance {
    pub counters: Counters,
    pub anomalies: Anomalies,
    /// For each pool: total bytes, evictions and evicted bytes.
    pub pools: Vec<[i64; 3]>,
}

/// What was let go of to bound memory.
#[derive(Clone, Copy, Default)]
pub struct Forgotten {
    pub holders: u64,
    pub pools: u64,
    /// The highest peak among those pools.
    pub peak_bytes: i64,
}

#[derive(Default)]
pub struct Process {
    /// When it began, after the earliest process did.
    pub offset_ns: u64,
    pub replay: Replay,
    /// `None` until the process's own first call.
    pub inheritance: Option<Inheritance>,
    pub arrays: Arrays,
    /// By pool.
    pub evictions: Vec<Evictions>,
    pub trends: Trends,
    pub peaks: Peaks,
    pub zones: OpenZones,
    pub gpu: Gpu,
    pub resident: Resident,
    pub marks: Vec<(u64, Box<str>)>,
    pub omitted_marks: u64,
    /// The latest moment of any event or GPU work.
    pub end_ns: u64,
    /// The time of the latest bad free or double allocation.
    pub last_misuse: Option<u64>,
    /// Whether an allocation moved a counter and entered no pool.
    pub has_unplaced_allocations: bool,
    pub forgotten: Forgotten,
    pub is_in_gap: bool,
    /// Whether one of its pools ran out for that reason.
    pub is_fragmented: bool,
}

impl Process {
    pub fn starting_at(offset_ns: u64) -> Self {
        let mut process = Self {
            offset_ns,
            ..Self::default()
        };
        process.trends.is_paused = true;
        process
    }

    /// The event has been through `arrays`.
    #[inline(always)]
    pub fn apply(
        &mut self,
        names: &Names,
        time: u64,
        event: &Event,
    ) -> Result<Option<Change>, Damage> {
        match *event {
            Event::Alloc { holder, .. } => {
                let pool = self.replay.holders[holder.index()].pool;
                self.peaks
                    .before_rise(pool, &mut self.replay.pools[pool.index()]);
            }
            Event::Clear { pool } => self.before_clearing(pool),
            _ => {}
        }
        let change = self.replay.apply(time, event)?;
        if change.is_none() || self.resident.survival.is_haskell() {
            // A copy, so that the common path need not keep the event in memory.
            self.resident.apply(names, time, &{ *event });
        }
        let Some(change) = change else {
            self.note(names, time, &{ *event });
            return Ok(None);
        };
        self.peaks.after_change(change);
        if change.holder != HolderId::NONE {
            let evictions = &mut self.evictions[change.pool.index()];
            let returned = evictions.apply(names, &self.replay, event, change, self.arrays.key);
            self.trends.apply(names, time, event, change, returned);
        }
        Ok(Some(change))
    }

    fn before_clearing(&mut self, pool: PoolId) {
        let mut touched = self.replay.touched(pool).to_vec();
        touched.sort_unstable();
        touched.dedup();
        for id in touched {
            let holder = &self.replay.holders[id.index()];
            if holder.pool == pool && holder.level.now.blocks > 0 {
                self.trends.clear(pool, id, holder.level.now);
            }
        }
    }

    /// For the events that change no level.
    fn note(&mut self, names: &Names, time: u64, event: &Event) {
        use accmon::internal::model::Anomaly::{DoubleAlloc, UnmatchedFree};
        self.trends.activities += u64::from(matches!(
            event,
            Event::GpuWork { .. }
                | Event::ZoneEnd { .. }
                | Event::Mark { .. }
                | Event::Frame { .. }
        ));
        match *event {
            Event::Pool { id, name } => {
                *slot(&mut self.evictions, id.index()) = Evictions::default();
                self.trends.define_pool(id, names.text(name));
                self.peaks.define_pool(id);
            }
            Event::Holder { id, pool, .. } => self.trends.owners.define(names, id, pool),
            Event::Thread { .. } if self.inheritance.is_none() => self.begin_own_events(),
            Event::Gap { .. } => {
                (self.is_in_gap, self.trends.is_paused) = (true, true);
                for zone in self.zones.abandon() {
                    self.peaks.zone_ended(names, &zone);
                }
            }
            Event::GapEnd {} => (self.is_in_gap, self.trends.is_paused) = (false, false),
            Event::Anomaly {
                kind: UnmatchedFree | DoubleAlloc,
                ..
            } if !self.trends.is_paused => {
                self.last_misuse = Some(time);
            }
            Event::Count {
                counter: Counter::AllocatedLocal | Counter::AllocatedRemote,
                ..
            } => {
                self.has_unplaced_allocations = true;
            }
            Event::Mark { name } if self.marks.len() < MOST_MARKS => {
                self.marks.push((time, name.into()))
            }
            Event::Mark { .. } => self.omitted_marks += 1,
            _ => self.gpu.apply(event),
        }
    }

    fn begin_own_events(&mut self) {
        let pools = self.replay.pools.iter();
        self.inheritance = Some(Inheritance {
            counters: self.replay.counters,
            anomalies: self.replay.anomalies,
            pools: pools
                .map(|pool| [pool.total_bytes, pool.evictions, pool.evicted_bytes])
                .collect(),
        });
        self.trends.is_paused = self.is_in_gap;
        // What was inherited did not rise here.
        for (index, pool) in self.replay.pools.iter_mut().enumerate() {
            if pool.is_defined {
                self.peaks.note_trough(PoolId::at(index), pool);
            }
        }
    }

    /// Whether the pool is one of very many, and has nothing to tell but its peak.
    pub fn can_forget_pool(&self, id: PoolId) -> bool {
        let pool = &self.replay.pools[id.index()];
        id.index() >= POOLS_KEPT
            && pool.level.now.blocks == 0
            && pool.evictions == 0
            && !pool.has_run_out()
    }

    /// Forgets an idle holder, unless an answer may name it. Says whether it did.
    pub fn try_forget_holder(&mut self, id: HolderId, time: u64) -> bool {
        let pool = self.replay.holders[id.index()].pool;
        let held = |moment| self.replay.amount(id, moment) != Amount::default();
        let owner = &self.trends.owners.list[self.trends.owners.number(id)];
        let highest = self.replay.pools[pool.index()].level.highest;
        let is_named = || {
            [Moment::Peak, Moment::Highest, Moment::OutOfMemory]
                .map(Some)
                .into_iter()
                .any(held)
                || self.peaks.of(pool).last_holder == id
                || owner.members == 1
                    && (self.trends.rise(pool, &owner.trend, time))
                        .is_some_and(|rise| !rise.is_trifle(highest))
        };
        let is_needed = id.index() < HOLDERS_KEPT && !self.can_forget_pool(pool)
            || held(None)
            || self.arrays.needs(id)
            || self.resident.survival.needs(id)
            || self.evictions[pool.index()].needs(id)
            || !self.can_forget_pool(pool) && is_named();
        if !is_needed {
            self.trends.owners.forget(id);
            self.replay.forget(id);
            self.forgotten.holders += 1;
        }
        !is_needed
    }

    pub fn forget_pool(&mut self, id: PoolId) {
        let pool = std::mem::take(&mut self.replay.pools[id.index()]);
        self.forgotten.pools += 1;
        self.forgotten.peak_bytes = self.forgotten.peak_bytes.max(pool.level.highest);
    }
}
