//! Each owner's own peak, and what grows.

use std::cmp::Reverse;

use accmon::internal::model::HolderId;
use rustc_hash::FxHashMap;
use serde_derive::Serialize;

use super::holdings::OwnerName;
use super::pools::PoolAnswers;
use crate::analysis::Analysis;
use crate::analysis::growth::Rise;
use crate::analysis::joint::{JointPool, Member};
use crate::analysis::owners::Trend;
use crate::analysis::process::Process;

#[derive(Serialize)]
pub struct HolderPeak<'a> {
    #[serde(flatten)]
    pub owner: OwnerName<'a>,
    pub process: u32,
    pub peak_bytes: i64,
    pub peak_time_ns: u64,
    pub live_bytes: i64,
    pub total_bytes: i64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Gain {
    pub gained_bytes: i64,
    /// The blocks that were gained.
    pub steps: i64,
    pub from_ns: u64,
    pub to_ns: u64,
    pub bytes_per_second: Option<f64>,
}

#[derive(Serialize)]
pub struct Growth<'a> {
    #[serde(flatten)]
    pub owner: OwnerName<'a>,
    pub process: u32,
    pub highest_bytes: i64,
    pub live_bytes: i64,
    /// Evicted, and not seen since.
    pub evicted_bytes: i64,
    #[serde(flatten)]
    pub gain: Gain,
}

/// All of a pool's growth, trifles included.
#[derive(Clone, Copy, Default, Serialize)]
pub struct PoolGrowth {
    #[serde(flatten)]
    pub gain: Gain,
    /// Gained in too few steps to tell whether it would go on.
    pub unjudged_bytes: i64,
}

impl Gain {
    fn of(rise: &Rise, process: &Process) -> Self {
        Self {
            gained_bytes: rise.gained_bytes,
            steps: rise.gained_blocks.max(0),
            from_ns: process.offset_ns.saturating_add(rise.from_ns),
            to_ns: process.offset_ns.saturating_add(rise.to_ns),
            bytes_per_second: rise.bytes_per_second(),
        }
    }

    fn plus(self, other: Self) -> Self {
        let rates = [self.bytes_per_second, other.bytes_per_second];
        match (self.gained_bytes, other.gained_bytes) {
            (0, _) => other,
            (_, 0) => self,
            _ => Self {
                gained_bytes: self.gained_bytes.saturating_add(other.gained_bytes),
                steps: self.steps.saturating_add(other.steps),
                from_ns: self.from_ns.min(other.from_ns),
                to_ns: self.to_ns.max(other.to_ns),
                bytes_per_second: rates.into_iter().sum(),
            },
        }
    }
}

/// For each owner in the pool, the holder of its that had most.
fn representatives(
    process: &Process,
    member: &Member,
) -> impl Iterator<Item = (usize, HolderId)> + use<> {
    let highest = |id: HolderId| process.replay.holders[id.index()].level.highest;
    let mut chosen = FxHashMap::default();
    for &id in &process.replay.pools[member.pool.index()].holders {
        let best = chosen.entry(process.trends.owners.number(id)).or_insert(id);
        if highest(id) > highest(*best) {
            *best = id;
        }
    }
    chosen.retain(|_, id| highest(*id) > 0);
    chosen.into_iter()
}

/// Whether the whole pool gained most of what one of its owners did.
fn shows_in(pool: &Trend, rise: &Rise) -> bool {
    let gain = pool.history.as_ref().map_or(0, |it| {
        it.low_at(rise.to_ns)
            .saturating_sub(it.low_at(rise.from_ns))
    });
    gain >= rise.gained_bytes / 3
}

/// Whether it was filled in one go and emptied again. For a pool that is one step of work, and for
/// an owner it is too if other work came first, as when results are exported at the end.
fn is_one_step(level: &Trend, rise: &Rise) -> bool {
    rise.is_unbroken && level.live.bytes.saturating_add(level.away.bytes) < rise.gained_bytes / 2
}

impl Analysis {
    pub(super) fn describe_trends<'a>(&'a self, joint: &JointPool, answers: &mut PoolAnswers<'a>) {
        for member in &joint.members {
            self.add_trends(member, answers);
        }
        answers
            .growth
            .sort_by_key(|growth| (Reverse(growth.gain.gained_bytes), growth.owner.key()));
        answers
            .holder_peaks
            .sort_by_key(|peak| (Reverse(peak.peak_bytes), peak.owner.key()));
    }

    fn add_trends<'a>(&'a self, member: &Member, answers: &mut PoolAnswers<'a>) {
        let (process, outcome) = (
            &self.processes[member.process],
            &self.recordings[member.process].outcome,
        );
        let (trends, pool, end) = (&process.trends, member.pool, outcome.duration_ns);
        let highest = process.replay.pools[pool.index()].level.highest;
        // Filling an arena that then turns out to be in pieces is no leak.
        let is_fragmented = process.is_fragmented;
        let rise_of = |trend| {
            (trends.rise(pool, trend, end)).filter(|rise| !(rise.is_unbroken && is_fragmented))
        };
        let unjudged_of = |trend| trends.unjudged_gain(pool, trend, end).unwrap_or(0);
        let (whole, mut of_owners, mut unjudged) = (trends.of_pool(pool), Gain::default(), 0_i64);
        for (number, id) in representatives(process, member) {
            let own = &trends.owners.list[number];
            let owner = OwnerName::of(&outcome.names, id);
            answers.holder_peaks.push(HolderPeak {
                owner,
                process: outcome.header.process,
                peak_bytes: own.peak_bytes,
                peak_time_ns: process.offset_ns.saturating_add(own.peak_time),
                live_bytes: own.trend.live.bytes,
                total_bytes: own.total_bytes,
            });
            let is_last_step = |rise: &Rise| rise.follows_work && is_one_step(&own.trend, rise);
            let Some(rise) = rise_of(&own.trend).filter(|rise| !is_last_step(rise)) else {
                unjudged = unjudged.saturating_add(unjudged_of(&own.trend));
                continue;
            };
            of_owners = of_owners.plus(Gain::of(&rise, process));
            if !rise.is_trifle(highest) {
                answers.grows |= shows_in(whole, &rise);
                answers.growth.push(Growth {
                    owner,
                    process: outcome.header.process,
                    highest_bytes: own.peak_bytes,
                    live_bytes: own.trend.live.bytes,
                    evicted_bytes: own.trend.away.bytes,
                    gain: Gain::of(&rise, process),
                });
            }
        }

        let rise = rise_of(whole).filter(|rise| !is_one_step(whole, rise));
        answers.grows |= rise.is_some_and(|rise| !rise.is_trifle(highest));
        // An unbroken rise of the whole pool may begin with a load, which its owners tell apart.
        let is_unexplained = |rise: &Rise| match rise.is_unbroken {
            true => answers.growth.is_empty() && rise.gained_bytes > of_owners.gained_bytes,
            false => rise.gained_bytes / 3 * 2 > of_owners.gained_bytes,
        };
        let gain = rise
            .filter(is_unexplained)
            .map_or(of_owners, |rise| Gain::of(&rise, process));
        let sum = &mut answers.pool_growth;
        sum.gain = sum.gain.plus(gain);
        sum.unjudged_bytes = sum
            .unjudged_bytes
            .saturating_add(unjudged.max(unjudged_of(whole)));
    }
}
