//! Each pool's totals, who held it and when, and what thrashes in it.

use std::cmp::Reverse;

use accmon::internal::model::PoolSnapshot;
use serde_derive::Serialize;

use super::failures::OutOfMemory;
use super::haskell::LeftToGhc;
use super::holdings::{HolderShare, OwnerName, merged};
use super::trends::{Growth, HolderPeak, PoolGrowth};
use crate::analysis::Analysis;
use crate::analysis::joint::{JointPool, Member};
use crate::analysis::replay::{Amount, Moment};
use crate::analysis::sharing::Excess;
use crate::analysis::thrash::Identity;

/// Stands for the holders of a peak that only the parent's recording knows.
const BEFORE_THE_FORK: &str = "(before the fork)";

#[derive(Serialize)]
pub struct Thrash<'a> {
    #[serde(flatten)]
    pub owner: OwnerName<'a>,
    pub evictions: u64,
    pub returns: u64,
    pub resent_bytes: u64,
    /// In hexadecimal, since many JSON readers round large numbers.
    pub key: Option<String>,
}

/// A level above the pool's peak, from before the program reset that.
#[derive(Serialize)]
pub struct Highest<'a> {
    pub bytes: i64,
    pub time_ns: u64,
    pub holders: Vec<HolderShare<'a>>,
}

#[derive(Default, Serialize)]
pub struct PoolAnswers<'a> {
    pub peak_time_ns: Option<u64>,
    /// If the processes' memory may have overlapped unseen, the most that the peak can have been.
    pub peak_bytes_at_most: Option<i64>,
    pub at_peak: Vec<HolderShare<'a>>,
    /// Of the highest level: the zones that were open, outermost first, and what rose to make it.
    pub zones_at_peak: Vec<&'a str>,
    pub rose_to_peak: Vec<HolderShare<'a>>,
    #[serde(skip)]
    pub last_to_rise: Option<OwnerName<'a>>,
    pub holder_peaks: Vec<HolderPeak<'a>>,
    pub at_exit: Vec<HolderShare<'a>>,
    pub left_to_ghc: LeftToGhc<'a>,
    pub thrash: Vec<Thrash<'a>>,
    /// The size of a pool that could have kept every array that came back.
    pub bytes_to_avoid_thrash: Option<i64>,
    pub returns: u64,
    pub resent_bytes: u64,
    pub grows: bool,
    pub growth: Vec<Growth<'a>>,
    pub pool_growth: PoolGrowth,
    pub out_of_memory: Option<OutOfMemory<'a>>,
    pub before_reset: Option<Highest<'a>>,
    pub anonymous_evictions: u64,
    pub ambiguous_evictions: u64,
    pub forgotten_arrays: u64,
}

impl<'a> PoolAnswers<'a> {
    /// The most that the pool ever held, whether or not its peak was reset.
    pub fn highest_bytes(&self, pool: &PoolSnapshot) -> i64 {
        (self.before_reset.as_ref()).map_or(pool.peak_bytes, |highest| highest.bytes)
    }

    /// What was live at the end, with the finalizers that GHC does or does not run at exit undone.
    pub fn kept_to_the_end(&self) -> Vec<HolderShare<'a>> {
        let LeftToGhc {
            kept,
            never_finalized,
            ..
        } = &self.left_to_ghc;
        let dropped = never_finalized.iter().map(|&share| HolderShare {
            bytes: -share.bytes,
            blocks: -share.blocks,
            ..share
        });
        merged(self.at_exit.iter().chain(kept).copied().chain(dropped))
    }

    pub fn at_highest(&self) -> &[HolderShare<'a>] {
        (self.before_reset.as_ref()).map_or(&self.at_peak, |highest| &highest.holders)
    }
}

impl Analysis {
    pub(super) fn describe_pool<'a>(
        &'a self,
        number: usize,
        joint: &'a JointPool,
    ) -> (PoolSnapshot<'a>, PoolAnswers<'a>) {
        let mut pool = PoolSnapshot {
            name: &joint.name,
            ..PoolSnapshot::default()
        };
        let mut answers = PoolAnswers::default();
        for member in &joint.members {
            self.add_totals(member, &mut pool);
            self.add_evictions(member, &mut answers);
        }
        let live = joint
            .members
            .iter()
            .flat_map(|member| self.shares(member, None));
        answers.at_exit = merged(live.chain(self.less_excess(number, |excess| excess.at_end)));
        for share in &answers.at_exit {
            pool.live_bytes = pool.live_bytes.saturating_add(share.bytes);
            pool.live_blocks = pool.live_blocks.saturating_add(share.blocks);
            pool.holders.push(share.holding());
        }
        answers.left_to_ghc = self.left_to_ghc(joint);
        pool.peak_bytes = self.describe_peak(number, joint, &mut answers);
        self.describe_rise(joint, &mut answers);
        self.describe_trends(joint, &mut answers);
        answers.thrash.sort_by(|a, b| {
            let rank = |array: &Thrash<'a>| {
                (
                    Reverse((array.resent_bytes, array.evictions)),
                    array.owner.label,
                )
            };
            rank(a).cmp(&rank(b)).then_with(|| a.key.cmp(&b.key))
        });
        answers.out_of_memory = self.describe_failure(joint);
        (pool, answers)
    }

    pub(super) fn shares(
        &self,
        member: &Member,
        moment: Option<Moment>,
    ) -> impl Iterator<Item = HolderShare<'_>> {
        let (process, replay) = (member.process, &self.processes[member.process].replay);
        (replay.amounts(member.pool, moment))
            .map(move |(id, amount)| self.share(process, id, amount))
    }

    /// What to add to the processes' shares so that a block that several have counts once.
    fn less_excess(
        &self,
        pool: usize,
        amount: impl Fn(&Excess) -> Amount,
    ) -> impl Iterator<Item = HolderShare<'_>> {
        let excess = self
            .sharing
            .excess
            .iter()
            .filter(move |(_, excess)| excess.pool == pool);
        excess.map(move |(&(process, id), excess)| self.share(process, id, -amount(excess)))
    }

    /// Returns the peak's bytes.
    fn describe_peak<'a>(
        &'a self,
        number: usize,
        joint: &JointPool,
        answers: &mut PoolAnswers<'a>,
    ) -> i64 {
        let present = joint.members.iter().filter(|member| member.was_at_highest);
        let held = present.flat_map(|member| self.shares(member, Some(Moment::Highest)));
        let highest = Highest {
            bytes: joint.highest,
            time_ns: joint.highest_time,
            holders: merged(
                held.chain(self.less_excess(number, |excess| excess.at_highest(joint.peaks))),
            ),
        };
        let ([process], [member]) = (&self.processes[..], &joint.members[..]) else {
            answers.peak_bytes_at_most =
                Some(self.highest_possible(joint)).filter(|&most| most > joint.highest);
            (answers.peak_time_ns, answers.at_peak) = (Some(highest.time_ns), highest.holders);
            return highest.bytes;
        };
        let own = &process.replay.pools[member.pool.index()];
        answers.peak_time_ns = own.peak_time;
        answers.at_peak = match own.peak_time {
            Some(_) => merged(self.shares(member, Some(Moment::Peak))),
            None => {
                let owner = OwnerName {
                    label: BEFORE_THE_FORK,
                    site: None,
                    stack: None,
                };
                vec![HolderShare {
                    owner,
                    bytes: own.peak_bytes,
                    blocks: 0,
                }]
            }
        };
        answers.before_reset = Some(highest).filter(|highest| highest.bytes > own.peak_bytes);
        own.peak_bytes
    }

    /// In a gap, only each process's own peak is known.
    fn highest_possible(&self, joint: &JointPool) -> i64 {
        let has_gap = |member: &Member| self.recordings[member.process].outcome.gap.is_some();
        let own = |member: &Member| {
            self.processes[member.process].replay.pools[member.pool.index()]
                .level
                .highest
        };
        match joint.members.iter().any(has_gap) {
            true => joint.members.iter().map(own).fold(0, i64::saturating_add),
            false => joint.highest_possible,
        }
    }

    /// In the process that took the pool to its highest.
    fn describe_rise<'a>(&'a self, joint: &JointPool, answers: &mut PoolAnswers<'a>) {
        for member in joint.members.iter().filter(|member| member.was_at_highest) {
            let (process, names) = (&self.processes[member.process], self.names(member.process));
            let approach = process.peaks.of(member.pool);
            if approach.last_holder == Default::default() {
                continue;
            }
            answers.zones_at_peak = approach.zones(names, &process.zones.unfinished());
            answers.last_to_rise = Some(OwnerName::of(names, approach.last_holder));
            let at_peak = process.replay.amounts(member.pool, Some(Moment::Highest));
            answers.rose_to_peak = merged(at_peak.map(|(id, mut amount)| {
                amount += -process.replay.amount(id, Some(approach.trough()));
                self.share(member.process, id, amount)
            }));
            answers.rose_to_peak.retain(|share| share.bytes > 0);
        }
    }

    fn add_totals(&self, member: &Member, sum: &mut PoolSnapshot) {
        let own = &self.processes[member.process].replay.pools[member.pool.index()];
        let inherited = self.double_counted(member.process);
        let inherited = inherited.and_then(|inherited| inherited.pools.get(member.pool.index()));
        let [total_bytes, evictions, evicted_bytes] = inherited.copied().unwrap_or_default();
        sum.is_estimated |= own.is_estimated;
        for (sum, value) in [
            (&mut sum.total_bytes, own.total_bytes - total_bytes),
            (&mut sum.evictions, own.evictions - evictions),
            (&mut sum.evicted_bytes, own.evicted_bytes - evicted_bytes),
        ] {
            *sum = sum.saturating_add(value);
        }
    }

    fn add_evictions<'a>(&'a self, member: &Member, answers: &mut PoolAnswers<'a>) {
        let evictions = &self.processes[member.process].evictions[member.pool.index()];
        answers.anonymous_evictions += evictions.anonymous;
        answers.ambiguous_evictions += evictions.ambiguous;
        answers.forgotten_arrays += evictions.forgotten;
        answers.returns += evictions.returns;
        answers.resent_bytes = answers.resent_bytes.saturating_add(evictions.resent_bytes);
        let earlier = answers.thrash.len();
        answers
            .thrash
            .extend(evictions.thrashing().map(|(identity, array)| Thrash {
                owner: OwnerName::of(self.names(member.process), array.holder),
                evictions: array.evictions,
                returns: array.returns,
                resent_bytes: array.resent_bytes,
                key: match identity {
                    Identity::Key(key) => Some(format!("{key:#x}")),
                    Identity::LabelAndSize(..) => None,
                },
            }));
        if answers.thrash.len() > earlier {
            answers.bytes_to_avoid_thrash = answers
                .bytes_to_avoid_thrash
                .max(Some(evictions.room_needed()));
        }
    }
}
