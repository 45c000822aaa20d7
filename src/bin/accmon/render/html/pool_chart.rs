//! One pool of one file for the page: which holders get a layer or are followed, and where its peaks are.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde_derive::Serialize;

use super::catalogue::HolderIdentity;
use super::history::{Allowance, Need, PageHistory, Points, Position};
use super::spans::{Occurrence, Span, Spans};
use super::track::Samples;
use crate::analysis::replay::{Amount, ReplayedPool};

/// Labels with a colour of their own.
const MOST_LAYERS: usize = 12;
/// Of holders, and of branches.
const MOST_FOLLOWED: usize = 24;

/// Where the changes of one `HolderId` go.
#[derive(Clone, Copy)]
pub struct Route {
    /// In `PoolSketch::holders`.
    holder: u32,
    tracks: [u32; 3],
    track_count: u8,
}

struct HolderTally {
    identity: HolderIdentity,
    track: u32,
    layer: Option<usize>,
    allocated: u64,
    allocations: u64,
    evictions: u64,
}

/// A state that must become a whole point.
enum Due {
    /// The first from a time on with this level.
    Peak { from: u64, bytes: i64 },
    /// The last up to a time.
    Time(u64),
}

/// What is known of a pool before its history is read.
#[derive(Serialize)]
pub struct PoolFacts {
    pub name: u32,
    pub file: usize,
    /// Remote GCs are marked only on such pools.
    pub is_device: bool,
    pub is_estimate: bool,
    /// Whether it has a chart before the reader asks for one.
    pub is_charted: bool,
    /// Of the pools of its name in all files, on their joint axis.
    pub joint_peak_time: u64,
    pub joint_peak_bytes: i64,
}

/// Its holder, layer, whether it is followed, peak, time of that, bytes allocated, allocations and evictions.
#[derive(Serialize)]
struct HolderRow(u32, Option<usize>, u8, i64, u64, u64, u64, u64, Samples);

/// Its branch, whether it is followed, and its peak.
#[derive(Serialize)]
struct BranchRow(u32, u8, i64, Samples);

#[derive(Serialize)]
pub struct PoolChart {
    #[serde(flatten)]
    pub facts: PoolFacts,
    #[serde(flatten)]
    points: Points,
    changes: u64,
    is_thinned: bool,
    /// The first point at which it is highest.
    peak: u32,
    /// Weightiest first.
    layers: Vec<(u32, Samples)>,
    tracks: Vec<HolderRow>,
    branches: Vec<BranchRow>,
    evictions: Vec<Span>,
    failures: Vec<Span>,
}

pub struct PoolSketch {
    pub facts: PoolFacts,
    pub history: PageHistory,
    /// When it was highest, and when it peaked after a reset. The order is that of the change that made the peak.
    pub peaks: Vec<(u64, Option<u64>)>,
    highest: i64,
    peak: u32,
    dues: Vec<Due>,
    /// The name and track of each.
    layers: Vec<(u32, u32)>,
    holders: Vec<HolderTally>,
    holder_places: FxHashMap<u32, u32>,
    branch_tracks: FxHashMap<u32, u32>,
    evictions: Spans,
    failures: Spans,
}

/// The keys whose weights add up to most.
fn weightiest(weights: impl Iterator<Item = (u32, i64)>, most: usize) -> Vec<u32> {
    let mut sums = FxHashMap::<u32, i64>::default();
    for (key, weight) in weights.filter(|&(_, weight)| weight > 0) {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by_key(|&(key, sum)| (Reverse(sum), key));
    sums.into_iter().take(most).map(|(key, _)| key).collect()
}

impl PoolSketch {
    /// `times` are those that the report speaks of.
    pub fn new(
        facts: PoolFacts,
        totals: &ReplayedPool,
        allowance: Allowance,
        times: &[u64],
    ) -> Self {
        let highest = totals.level.highest;
        let mut dues: Vec<_> = times.iter().map(|&time| Due::Time(time)).collect();
        let after_reset = totals.peak_time.filter(|_| totals.peak_bytes < highest);
        let peaks = after_reset
            .map(|from| (from, totals.peak_bytes))
            .into_iter();
        let peaks = peaks.chain([(0, highest)]).filter(|&(_, bytes)| bytes > 0);
        dues.extend(peaks.map(|(from, bytes)| Due::Peak { from, bytes }));
        let spans = |count| Spans::new(count, allowance.duration_ns, allowance.shares.min(2000));
        Self {
            facts,
            peaks: Vec::new(),
            highest,
            peak: 0,
            dues,
            layers: Vec::new(),
            holders: Vec::new(),
            holder_places: FxHashMap::default(),
            branch_tracks: FxHashMap::default(),
            evictions: spans(totals.evictions as u64),
            failures: spans(u64::MAX),
            history: PageHistory::new(allowance),
        }
    }

    /// Gives layers to the `culprits` and the weightiest labels, and follows the weightiest holders.
    /// It comes before any `route`.
    pub fn favour(&mut self, weights: &[(HolderIdentity, i64)], culprits: &[u32]) {
        let top = |key: fn(&HolderIdentity) -> Option<u32>, most| {
            let keyed = weights.iter();
            let keyed = keyed.filter_map(|(identity, weight)| Some((key(identity)?, *weight)));
            weightiest(keyed, most)
        };
        let mut layers = top(|identity| Some(identity.layer), usize::MAX);
        layers.sort_by_key(|name| !culprits.contains(name));
        for name in layers.into_iter().take(MOST_LAYERS) {
            self.layers.push((name, self.history.add_track(true)));
        }
        let holders = top(|identity| Some(identity.holder), MOST_FOLLOWED);
        let branches = top(|identity| identity.branch, MOST_FOLLOWED);
        for &(identity, _) in weights {
            let route = self.route(identity);
            let tracks = &mut self.history.tracks;
            tracks[route.tracks[0] as usize].is_followed = holders.contains(&identity.holder);
            if let Some(branch) = identity.branch {
                tracks[route.tracks[1] as usize].is_followed = branches.contains(&branch);
            }
        }
    }

    pub fn route(&mut self, identity: HolderIdentity) -> Route {
        let layer = (self.layers.iter()).position(|&(name, _)| name == identity.layer);
        let holder = *self
            .holder_places
            .entry(identity.holder)
            .or_insert_with(|| {
                self.holders.push(HolderTally {
                    identity,
                    track: self.history.add_track(false),
                    layer,
                    allocated: 0,
                    allocations: 0,
                    evictions: 0,
                });
                self.holders.len() as u32 - 1
            });
        let branch = identity.branch.map(|branch| {
            *(self.branch_tracks.entry(branch)).or_insert_with(|| self.history.add_track(false))
        });
        let mut route = Route {
            holder,
            tracks: [self.holders[holder as usize].track; 3],
            track_count: 1,
        };
        for track in branch.into_iter().chain(layer.map(|at| self.layers[at].1)) {
            route.tracks[usize::from(route.track_count)] = track;
            route.track_count += 1;
        }
        route
    }

    #[inline(always)]
    pub fn change(&mut self, at: Position, route: &Route, change: Amount) {
        self.meet_dues(at.time);
        let tracks = &route.tracks[..route.track_count.into()];
        self.history.change(at, tracks, change);
    }

    pub fn clear(&mut self, at: Position) {
        self.history.settle();
        self.meet_dues(at.time);
        self.history.clear(at);
    }

    /// Looks at the present state, which ends at `time`.
    #[inline(always)]
    pub fn meet_dues(&mut self, time: u64) {
        let level = self.history.level;
        let is_met = |due: &Due| match *due {
            Due::Peak { from, bytes } => level == bytes && time >= from,
            Due::Time(last) => time > last,
        };
        while let Some(index) = self.dues.iter().position(is_met) {
            if !self.history.is_settled() {
                return;
            }
            self.meet_due(index);
        }
    }

    #[cold]
    fn meet_due(&mut self, index: usize) {
        self.history.cut(Need::Always);
        if let Due::Peak { from, bytes } = self.dues.swap_remove(index) {
            let Position { time, order } = self.history.kept;
            self.peaks
                .push((time.max(from), (time >= from).then_some(order)));
            if bytes == self.highest {
                self.peak = self.history.latest_point();
            }
        }
    }

    #[inline(always)]
    pub fn allocated(&mut self, route: &Route, bytes: u64) {
        let tally = &mut self.holders[route.holder as usize];
        tally.allocated = tally.allocated.saturating_add(bytes);
        tally.allocations += 1;
    }

    pub fn evicted(&mut self, time: u64, route: &Route, bytes: u64) {
        let tally = &mut self.holders[route.holder as usize];
        tally.evictions += 1;
        self.evictions
            .add(Occurrence::at(time, bytes, tally.identity.layer));
    }

    pub fn ran_out(&mut self, time: u64, bytes: u64) {
        self.failures.add(Occurrence::at(time, bytes, 0));
    }

    pub fn finish(self) -> PoolChart {
        let (changes, is_thinned) = (self.history.changes, self.history.is_thinned());
        let (points, mut tracks) = self.history.finish();
        let mut take = |number: u32| std::mem::take(&mut tracks[number as usize]);
        let layers = self.layers.iter();
        let layers = layers.map(|&(name, track)| (name, take(track).samples));
        let layers = layers.collect();
        let mut branches: Vec<_> = self.branch_tracks.into_iter().collect();
        branches.sort_unstable();
        let branches = branches.into_iter().map(|(branch, track)| {
            let track = take(track);
            BranchRow(branch, track.is_followed.into(), track.peak, track.samples)
        });
        let branches = branches.collect();
        let holders = self.holders.iter().map(|tally| {
            let track = take(tally.track);
            HolderRow(
                tally.identity.holder,
                tally.layer,
                track.is_followed.into(),
                track.peak,
                track.peak_time,
                tally.allocated,
                tally.allocations,
                tally.evictions,
                track.samples,
            )
        });
        PoolChart {
            facts: self.facts,
            points,
            changes,
            is_thinned,
            peak: self.peak,
            layers,
            tracks: holders.collect(),
            branches,
            evictions: self.evictions.finish(|name| name),
            failures: self.failures.finish(|name| name),
        }
    }
}
