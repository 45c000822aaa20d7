//! Who held each pool and when, what thrashes in it, and what grows.

use std::cmp::Reverse;

use accmon::internal::model::{
    CallSite, DeviceMemory, Holding, PoolRole, PoolSnapshot, device_memory,
};
use serde_derive::Serialize;

use crate::analysis::replay::{Moment, ranked, saturated};
use crate::analysis::{Analysis, Exhaustion, JointPool, Member};

/// Stands for the holders of a peak that only the parent's recording knows.
const BEFORE_THE_FORK: &str = "(before the fork)";

#[derive(Serialize)]
pub struct Thrash<'a> {
    pub label: &'a str,
    pub evictions: u64,
    pub returns: u64,
    pub resent_bytes: u64,
    pub site: Option<CallSite<'a>>,
    /// In hexadecimal, since many JSON readers round large numbers.
    pub key: Option<String>,
}

#[derive(Serialize)]
pub struct Growth<'a> {
    pub label: &'a str,
    pub site: Option<CallSite<'a>>,
    pub highest_bytes: i64,
    pub live_bytes: i64,
}

#[derive(Serialize)]
pub struct OutOfMemory<'a> {
    /// How often the pool ran out. The other fields are of the last time.
    pub count: u64,
    pub time_ns: u64,
    pub process: u32,
    pub wanted_bytes: i64,
    pub holders: Vec<Holding<'a>>,
    pub device: Option<DeviceMemory<'a>>,
}

/// A level above the pool's peak, from before the program reset that.
#[derive(Serialize)]
pub struct Highest<'a> {
    pub bytes: i64,
    pub time_ns: u64,
    pub holders: Vec<Holding<'a>>,
}

#[derive(Default, Serialize)]
pub struct PoolAnswers<'a> {
    pub peak_time_ns: Option<u64>,
    pub at_peak: Vec<Holding<'a>>,
    pub at_exit: Vec<Holding<'a>>,
    pub thrash: Vec<Thrash<'a>>,
    pub grows: bool,
    pub growth: Vec<Growth<'a>>,
    pub out_of_memory: Option<OutOfMemory<'a>>,
    pub before_reset: Option<Highest<'a>>,
    pub anonymous_evictions: u64,
    pub forgotten_arrays: u64,
}

impl PoolAnswers<'_> {
    /// The most that the pool ever held, whether or not its peak was reset.
    pub fn highest_bytes(&self, pool: &PoolSnapshot) -> i64 {
        (self.before_reset.as_ref()).map_or(pool.peak_bytes, |highest| highest.bytes)
    }
}

#[derive(Serialize)]
pub struct DeviceSplit<'a> {
    /// The pool at whose peak this was; none for the end of the recording.
    pub at_peak_of: Option<&'a str>,
    #[serde(flatten)]
    pub memory: DeviceMemory<'a>,
}

impl Analysis {
    pub(super) fn describe_pool<'a>(
        &'a self,
        joint: &'a JointPool,
    ) -> (PoolSnapshot<'a>, PoolAnswers<'a>) {
        let mut pool = PoolSnapshot {
            name: &joint.name,
            ..PoolSnapshot::default()
        };
        let mut answers = PoolAnswers::default();
        for member in &joint.members {
            self.add_totals(member, &mut pool);
            self.add_behaviour(member, &mut answers);
        }
        let holdings = |member: &Member, moment| {
            let names = &self.recordings[member.process].outcome.names;
            self.processes[member.process]
                .replay
                .holdings(names, member.pool, moment)
        };
        pool.holders = ranked(
            joint
                .members
                .iter()
                .flat_map(|member| holdings(member, None)),
        );
        answers.at_exit = pool.holders.clone();

        let present = joint.members.iter().filter(|member| member.was_at_highest);
        let highest = Highest {
            bytes: joint.highest,
            time_ns: joint.highest_time,
            holders: ranked(present.flat_map(|member| holdings(member, Some(Moment::Highest)))),
        };
        if let ([process], [member]) = (&self.processes[..], &joint.members[..]) {
            let own = &process.replay.pools[member.pool.index()];
            (pool.peak_bytes, answers.peak_time_ns) = (own.peak_bytes, own.peak_time);
            answers.at_peak = match own.peak_time {
                Some(_) => ranked(holdings(member, Some(Moment::Peak))),
                None => vec![Holding {
                    label: BEFORE_THE_FORK,
                    site: None,
                    bytes: own.peak_bytes,
                    blocks: 0,
                }],
            };
            answers.before_reset = Some(highest).filter(|highest| highest.bytes > own.peak_bytes);
        } else {
            (pool.peak_bytes, answers.peak_time_ns) = (highest.bytes, Some(highest.time_ns));
            answers.at_peak = highest.holders;
        }

        answers.thrash.sort_by(|a, b| {
            let rank =
                |array: &Thrash<'a>| (Reverse((array.evictions, array.resent_bytes)), array.label);
            rank(a).cmp(&rank(b)).then_with(|| a.key.cmp(&b.key))
        });
        answers
            .growth
            .sort_by_key(|growth| (Reverse(growth.highest_bytes), growth.label));
        answers.out_of_memory =
            (joint.exhaustion.as_ref()).map(|last| self.describe_exhaustion(&joint.name, last));
        (pool, answers)
    }

    fn add_totals(&self, member: &Member, sum: &mut PoolSnapshot) {
        let own = &self.processes[member.process].replay.pools[member.pool.index()];
        let inherited = self.double_counted(member.process);
        let inherited = inherited.and_then(|inherited| inherited.pools.get(member.pool.index()));
        let [total_bytes, evictions, evicted_bytes] = inherited.copied().unwrap_or_default();
        for (sum, value) in [
            (&mut sum.live_bytes, own.level.now.bytes),
            (&mut sum.live_blocks, own.level.now.blocks),
            (&mut sum.total_bytes, own.total_bytes - total_bytes),
            (&mut sum.evictions, own.evictions - evictions),
            (&mut sum.evicted_bytes, own.evicted_bytes - evicted_bytes),
        ] {
            *sum = sum.saturating_add(value);
        }
    }

    fn add_behaviour<'a>(&'a self, member: &Member, answers: &mut PoolAnswers<'a>) {
        let process = &self.processes[member.process];
        let names = &self.recordings[member.process].outcome.names;
        let arrays = &process.arrays[member.pool.index()];
        answers.anonymous_evictions += arrays.anonymous_evictions;
        answers.forgotten_arrays += arrays.forgotten;
        answers
            .thrash
            .extend(arrays.thrashing().map(|(key, history)| {
                let Holding { label, site, .. } = names.holding(history.holder, 0, 0);
                Thrash {
                    label,
                    evictions: history.evictions,
                    returns: history.returns,
                    resent_bytes: history.resent_bytes,
                    site,
                    key: key.map(|key| format!("{key:#x}")),
                }
            }));
        answers.grows |= process.trends.pool_grows(member.pool);
        let holders = process.replay.pools[member.pool.index()].holders.iter();
        for &id in holders.filter(|&&id| process.trends.holder_grows(id)) {
            let Holding { label, site, .. } = names.holding(id, 0, 0);
            let level = &process.replay.holders[id.index()].level;
            let (highest_bytes, live_bytes) = (level.highest, level.now.bytes);
            answers.growth.push(Growth {
                label,
                site,
                highest_bytes,
                live_bytes,
            });
        }
    }

    fn describe_exhaustion(&self, name: &str, last: &Exhaustion) -> OutOfMemory<'_> {
        let outcome = &self.recordings[last.process].outcome;
        let replay = &self.processes[last.process].replay;
        OutOfMemory {
            count: last.count,
            time_ns: last.time,
            process: outcome.header.process,
            wanted_bytes: saturated(last.wanted),
            holders: ranked(replay.holdings(&outcome.names, last.pool, Some(Moment::OutOfMemory))),
            device: self.device_of(name, &last.levels),
        }
    }

    /// Where the memory of a pool's device was when the pools had these levels.
    fn device_of(&self, name: &str, levels: &[i64]) -> Option<DeviceMemory<'_>> {
        let pools = self.pools.iter().zip(levels);
        let pools: Vec<_> = pools
            .map(|(pool, &live_bytes)| PoolSnapshot {
                name: &pool.name,
                live_bytes,
                ..PoolSnapshot::default()
            })
            .collect();
        let device = match PoolRole::of(name) {
            PoolRole::Local => return None,
            PoolRole::Nursery(Some(device)) | PoolRole::Driver(device) => device,
            _ => name,
        };
        match &device_memory(&pools).collect::<Vec<_>>()[..] {
            [only] => Some(*only),
            devices => devices
                .iter()
                .find(|memory| memory.device == device)
                .copied(),
        }
    }

    /// For the devices of which more is known than what is in use.
    pub(super) fn device_splits<'a>(&'a self, at_end: &[PoolSnapshot<'a>]) -> Vec<DeviceSplit<'a>> {
        let peaks = self.pools.iter().filter_map(|pool| {
            let is_nursery = matches!(PoolRole::of(&pool.name), PoolRole::Nursery(_));
            let memory = self
                .device_of(&pool.name, &pool.levels_at_highest)
                .filter(|_| !is_nursery)?;
            Some(DeviceSplit {
                at_peak_of: Some(&pool.name),
                memory,
            })
        });
        let ends = device_memory(at_end).map(|memory| DeviceSplit {
            at_peak_of: None,
            memory,
        });
        let is_telling =
            |split: &DeviceSplit| split.memory.driver.is_some() || split.memory.cached != 0;
        peaks.chain(ends).filter(is_telling).collect()
    }
}
