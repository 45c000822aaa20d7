//! One pool over time: its level, stacked by label, and its largest holders at each point.

use std::cmp::Reverse;

use accmon::internal::model::{HolderId, PoolId, PoolRole, SiteId, TextId};
use rustc_hash::FxHashMap;
use serde_derive::Serialize;

use super::charts::Strings;
use super::spans::{Occurrence, Span, Spans};
use crate::analysis::findings::owner;
use crate::analysis::process::Process;
use crate::analysis::replay::{Moment, Replay};
use crate::analysis::thinning::{Bucket, Point, Thinner};
use crate::read::Names;

/// Labels with a layer of their own. The rest share the top one.
const MOST_LAYERS: usize = 9;
const MOST_HOLDERS: usize = 8;
/// Each point looks at every holder, so a pool with very many gets fewer points.
const HOLDER_VISITS: u64 = 10_000_000;

#[derive(Serialize)]
struct State {
    time: u64,
    total: i64,
    layers: Vec<i64>,
    /// The name, layer, bytes and blocks of the largest.
    holders: Vec<(usize, usize, i64, i64)>,
}

#[derive(Serialize)]
pub struct PoolChart {
    title: String,
    process: usize,
    is_thinned: bool,
    /// Remote GCs are marked only on such pools.
    is_device: bool,
    layers: Vec<usize>,
    states: Vec<State>,
    evictions: Vec<Span>,
    failures: Vec<Span>,
}

pub struct PoolSketch<'a> {
    pool: PoolId,
    names: &'a Names,
    offset_ns: u64,
    layer_names: Vec<usize>,
    layer_of: FxHashMap<HolderId, usize>,
    thinner: Thinner<i64>,
    is_half_changed: bool,
    states: Vec<State>,
    evictions: Spans,
    failures: Spans,
}

impl<'a> PoolSketch<'a> {
    pub fn new(
        pool: PoolId,
        process: &Process,
        names: &'a Names,
        shares: u64,
        strings: &mut Strings,
    ) -> Self {
        let totals = &process.replay.pools[pool.index()];
        // Blocks with no label are told apart by their site.
        let key = |id| match names.holder(id) {
            holder if holder.label == TextId::NONE => (TextId::NONE, holder.site),
            holder => (holder.label, SiteId::NONE),
        };
        let mut weights: FxHashMap<_, (i64, HolderId)> = FxHashMap::default();
        for &id in &totals.holders {
            let (weight, _) = weights.entry(key(id)).or_insert((0, id));
            *weight = weight.saturating_add(process.replay.holders[id.index()].level.highest);
        }
        let mut layers: Vec<_> = weights
            .into_values()
            .filter(|&(weight, _)| weight > 0)
            .collect();
        layers.sort_unstable_by_key(|&(weight, first)| (Reverse(weight), first));
        layers.truncate(MOST_LAYERS);
        // What came first usually stays longest, and makes the steadiest base.
        layers.sort_unstable_by_key(|&(_, first)| first);
        let name = |&(_, first): &(i64, HolderId)| {
            let label = names.holding(first, 0, 0).label;
            strings.number(owner(label, names.call_site(key(first).1)))
        };
        let layer = |&id: &HolderId| {
            Some((
                id,
                layers
                    .iter()
                    .position(|&(_, first)| key(first) == key(id))?,
            ))
        };
        let state_shares = (HOLDER_VISITS / (totals.holders.len() as u64 + 1)).clamp(1, shares);
        Self {
            pool,
            names,
            offset_ns: process.offset_ns,
            layer_names: layers.iter().map(name).collect(),
            layer_of: totals.holders.iter().filter_map(layer).collect(),
            thinner: Thinner::new(totals.changes, process.end_ns, state_shares),
            is_half_changed: false,
            states: Vec::new(),
            evictions: Spans::new(totals.evictions as u64, process.end_ns, shares),
            failures: Spans::new(u64::MAX, process.end_ns, shares),
        }
    }

    /// `is_half` says that the level after this change is not real, and the next change completes it.
    #[inline(always)]
    pub fn before_change(
        &mut self,
        time: u64,
        replay: &Replay,
        strings: &mut Strings,
        is_half: bool,
    ) {
        if !std::mem::replace(&mut self.is_half_changed, is_half)
            && let Some(bucket) = self.thinner.close_before(time)
        {
            self.keep(&bucket, replay, strings);
        }
    }

    #[inline(always)]
    pub fn after_change(&mut self, time: u64, replay: &mut Replay) {
        let pool = &mut replay.pools[self.pool.index()];
        if self.thinner.push(time, pool.level.now.bytes) {
            pool.note(Moment::Highest);
        }
    }

    pub fn evicted(&mut self, time: u64, bytes: u64, label: TextId) {
        self.evictions.add(Occurrence {
            begin: time,
            end: time,
            amount: bytes,
            name: label,
            ..Default::default()
        });
    }

    pub fn ran_out(&mut self, time: u64, bytes: u64) {
        self.failures.add(Occurrence {
            begin: time,
            end: time,
            amount: bytes,
            ..Default::default()
        });
    }

    fn keep(&mut self, bucket: &Bucket<i64>, replay: &Replay, strings: &mut Strings) {
        if bucket.highest != bucket.last {
            self.add_state(bucket.highest, replay, Some(Moment::Highest), strings);
        }
        self.add_state(bucket.last, replay, None, strings);
    }

    fn add_state(
        &mut self,
        point: Point<i64>,
        replay: &Replay,
        moment: Option<Moment>,
        strings: &mut Strings,
    ) {
        let others = self.layer_names.len();
        let layer = |id| self.layer_of.get(&id).copied().unwrap_or(others);
        let mut amounts: Vec<_> = replay.amounts(self.pool, moment).collect();
        let mut layers = vec![0_i64; others + 1];
        for &(id, amount) in &amounts {
            layers[layer(id)] += amount.bytes;
        }
        if amounts.len() > MOST_HOLDERS {
            amounts.select_nth_unstable_by_key(MOST_HOLDERS, |&(id, amount)| {
                (Reverse(amount.bytes), id)
            });
            amounts.truncate(MOST_HOLDERS);
        }
        amounts.sort_unstable_by_key(|&(id, amount)| (Reverse(amount.bytes), id));
        let holders = amounts.into_iter().map(|(id, amount)| {
            let holding = self.names.holding(id, 0, 0);
            (
                strings.number(owner(holding.label, holding.site)),
                layer(id),
                amount.bytes,
                amount.blocks,
            )
        });
        let time = self.offset_ns.saturating_add(point.time);
        self.states.push(State {
            time,
            total: point.value,
            layers,
            holders: holders.collect(),
        });
    }

    pub fn finish(
        mut self,
        title: String,
        process: usize,
        replay: &Replay,
        strings: &mut Strings,
    ) -> PoolChart {
        if let Some(bucket) = self.thinner.close() {
            self.keep(&bucket, replay, strings);
        }
        let mut number = |id| strings.number_of_text(self.names.text(id));
        PoolChart {
            title,
            process,
            is_device: PoolRole::of(self.names.pool(self.pool)) == PoolRole::Device,
            is_thinned: !self.thinner.keeps_every_point(),
            layers: self.layer_names,
            states: self.states,
            evictions: self.evictions.finish(self.offset_ns, &mut number),
            failures: self.failures.finish(self.offset_ns, &mut number),
        }
    }
}
