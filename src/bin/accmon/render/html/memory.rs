//! One file's pools, marks and out-of-memory, while it is read a second time.

use accmon::internal::model::{Address, Counter, Event, HolderId, PoolId};
use serde_derive::Serialize;

use super::catalogue::{Catalogue, EMPTY};
use super::history::{Need, Position};
use super::plan::Plan;
use super::pool_chart::{PoolChart, PoolSketch, Route};
use super::spans::{Occurrence, Span, Spans};
use crate::analysis::process::Process;
use crate::analysis::replay::{Amount, is_half_of_a_level, saturated, slot};
use crate::read::Names;

/// Of marks, and of out-of-memory, this many are landmarks before any is left out.
const FIRST_LANDMARKS: u64 = 500;
const MOST_LATER_MARKS: u64 = 2000;
/// A landmark can add points to every pool.
const MARKS_TIMES_POOLS: u64 = 100_000;
/// Holders that the first reading forgot get rows of their own until the page has this many.
const MOST_ROWS: usize = 200_000;
const SPAN_SHARES: u64 = 2500;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum LandmarkKind {
    Mark,
    OutOfMemory,
    Peak,
}

/// A moment whose figures are exact: its kind, time and order, the name of the mark or pool, and the bytes wanted.
#[derive(Serialize)]
struct Landmark(LandmarkKind, u64, Option<u64>, u32, u64);

#[derive(Serialize)]
pub struct Happenings {
    landmarks: Vec<Landmark>,
    marks: Vec<Span>,
    collections: Vec<Span>,
}

pub struct MemorySketch<'a> {
    plan: &'a Plan<'a>,
    /// Those of the first reading.
    earlier: &'a Names,
    offset_ns: u64,
    /// By `PoolId`.
    pools: Vec<Option<PoolSketch>>,
    /// By `HolderId`.
    routes: Vec<Option<(PoolId, Route)>>,
    order: u64,
    landmarks: Vec<Landmark>,
    marks: Spans,
    marks_seen: u64,
    mark_stride: u64,
    failures_seen: u64,
    collections: Spans,
}

impl<'a> MemorySketch<'a> {
    pub fn new(
        plan: &'a Plan,
        file: usize,
        (names, process): (&'a Names, &Process),
        catalogue: &mut Catalogue,
    ) -> Self {
        let marks = process.marks.len() as u64 + process.omitted_marks;
        let most_marks = MARKS_TIMES_POOLS / (process.replay.pools.len() as u64 + 1) + 1;
        let collections = process.replay.counters[Counter::RemoteGcs] as u64;
        let mut sketch = Self {
            plan,
            earlier: names,
            offset_ns: process.offset_ns,
            pools: process.replay.pools.iter().map(|_| None).collect(),
            routes: vec![None; process.replay.holders.len()],
            order: 0,
            landmarks: Vec::new(),
            marks: Spans::new(marks, process.end_ns, SPAN_SHARES),
            marks_seen: 0,
            mark_stride: marks.div_ceil(most_marks.min(MOST_LATER_MARKS)).max(1),
            failures_seen: 0,
            collections: Spans::new(collections, process.end_ns, SPAN_SHARES),
        };
        for (pool, mut pool_sketch) in plan.sketches(file, catalogue) {
            let holders = &process.replay.pools[pool.index()].holders;
            let weigh = |&id: &HolderId| {
                let identity = catalogue.identify(pool_sketch.facts.name, names, id);
                (identity, process.replay.holders[id.index()].level.highest)
            };
            let weights: Vec<_> = holders.iter().map(weigh).collect();
            let culprits = plan.culprits_in(names.pool(pool)).iter();
            let culprits: Vec<_> = culprits.map(|label| catalogue.text(label)).collect();
            pool_sketch.favour(&weights, &culprits);
            for (id, (identity, _)) in holders.iter().zip(weights) {
                sketch.routes[id.index()] = Some((pool, pool_sketch.route(identity)));
            }
            sketch.pools[pool.index()] = Some(pool_sketch);
        }
        sketch
    }

    /// Says whether the event was a block's, and so concerns nothing else.
    #[inline(always)]
    pub fn apply_block(&mut self, names: &Names, time: u64, event: &Event) -> bool {
        let (holder, bytes, change) = match *event {
            Event::Alloc { holder, bytes, .. } => (holder, bytes, Amount::block(saturated(bytes))),
            Event::Free { holder, bytes, .. } | Event::Evict { holder, bytes, .. } => {
                (holder, bytes, -Amount::block(saturated(bytes)))
            }
            _ => return false,
        };
        let at = self.advance(time);
        let Some(Some((pool, route))) = self.routes.get(holder.index()) else {
            return true;
        };
        if let Some(pool) = &mut self.pools[pool.index()] {
            // A level is set by a free and an allocation at address 0, with nothing between them.
            if !pool.history.is_settled()
                && !matches!(
                    event,
                    Event::Alloc {
                        address: Address(0),
                        ..
                    }
                )
            {
                pool.history.settle();
            }
            pool.change(at, route, change);
            match event {
                Event::Alloc { .. } => pool.allocated(route, bytes),
                Event::Evict { .. } => pool.evicted(time, route, bytes),
                _ => {}
            }
            if !is_half_of_a_level(names, event) {
                pool.history.settle();
            }
        }
        true
    }

    #[inline(always)]
    fn advance(&mut self, time: u64) -> Position {
        self.order += 1;
        let order = self.order;
        Position { time, order }
    }

    fn pool(&mut self, pool: PoolId) -> Option<&mut PoolSketch> {
        self.pools.get_mut(pool.index())?.as_mut()
    }

    pub fn apply_other(
        &mut self,
        names: &Names,
        time: u64,
        event: &Event,
        catalogue: &mut Catalogue,
    ) -> Option<()> {
        match *event {
            Event::Clear { pool } => {
                let at = self.advance(time);
                self.pool(pool)?.clear(at);
            }
            Event::Held {
                holder,
                bytes,
                blocks,
            } => {
                let (pool, route) = (*self.routes.get(holder.index())?)?;
                let (at, [bytes, blocks]) = (self.advance(time), [bytes, blocks].map(saturated));
                // The blocks of one summary arrive together, so this is not settled yet.
                self.pool(pool)?
                    .change(at, &route, Amount { bytes, blocks });
            }
            Event::Gap { .. } | Event::GapEnd {} => self.cut_all(),
            Event::Holder { id, pool, .. } if !self.earlier.has_holder(id) => {
                *slot(&mut self.routes, id.index()) = None;
                let sketch = self.pool(pool)?;
                let identity = match catalogue.rows() < MOST_ROWS {
                    true => catalogue.identify(sketch.facts.name, names, id),
                    false => catalogue.remainder(sketch.facts.name),
                };
                let route = sketch.route(identity);
                self.routes[id.index()] = Some((pool, route));
            }
            Event::Mark { name } => self.mark(time, name, catalogue),
            Event::OutOfMemory { pool, bytes } => self.run_out(time, pool, bytes)?,
            Event::Count {
                counter: Counter::RemoteGcs,
                ..
            } => self.collections.add(Occurrence::at(time, 0, EMPTY)),
            _ => {}
        }
        Some(())
    }

    fn cut_all(&mut self) {
        for pool in self.pools.iter_mut().flatten() {
            pool.history.cut(Need::Landmark);
        }
    }

    fn add_landmark(&mut self, kind: LandmarkKind, time: u64, name: u32, bytes: u64) {
        self.cut_all();
        self.landmarks
            .push(Landmark(kind, time, Some(self.order), name, bytes));
    }

    fn mark(&mut self, time: u64, name: &str, catalogue: &mut Catalogue) {
        let is_landmark =
            self.marks_seen < FIRST_LANDMARKS || self.marks_seen.is_multiple_of(self.mark_stride);
        self.marks_seen += 1;
        if !is_landmark {
            return self.marks.add(Occurrence::at(time, 0, EMPTY));
        }
        let name = catalogue.text(name);
        self.marks.add(Occurrence::at(time, 1, name));
        self.add_landmark(LandmarkKind::Mark, time, name, 0);
    }

    fn run_out(&mut self, time: u64, id: PoolId, bytes: u64) -> Option<()> {
        let is_reported = self.plan.speaks_of(self.offset_ns.saturating_add(time));
        let pool = self.pool(id)?;
        let name = pool.facts.name;
        pool.ran_out(time, bytes);
        if is_reported {
            pool.history.cut(Need::Always);
        }
        self.failures_seen += 1;
        if is_reported || self.failures_seen <= FIRST_LANDMARKS {
            self.add_landmark(LandmarkKind::OutOfMemory, time, name, bytes);
        }
        Some(())
    }

    /// The charts are by `PoolId`.
    pub fn finish(mut self) -> (Happenings, Vec<Option<PoolChart>>) {
        for pool in self.pools.iter_mut().flatten() {
            pool.history.cut(Need::Always);
            pool.meet_dues(u64::MAX);
            let name = pool.facts.name;
            let peak = |&(time, order)| Landmark(LandmarkKind::Peak, time, order, name, 0);
            self.landmarks.extend(pool.peaks.iter().map(peak));
        }
        (self.landmarks).sort_by_key(|&Landmark(_, time, order, ..)| (time, order));
        let happenings = Happenings {
            landmarks: self.landmarks,
            marks: self.marks.finish(|name| name),
            collections: self.collections.finish(|name| name),
        };
        let pools = self.pools.into_iter();
        let charts = pools.map(|pool| pool.map(PoolSketch::finish));
        (happenings, charts.collect())
    }
}
