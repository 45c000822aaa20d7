//! The pools of one name in every process, as one pool.

use accmon::internal::model::{HolderId, PoolId, PoolRole};
use rustc_hash::FxHashMap;

use super::fragmentation::Fragmentation;
use super::process::Process;
use super::replay::{Moment, slot};

/// With more pools than this, their levels are not copied at each new peak.
const MOST_POOLS_BESIDE_A_PEAK: usize = 64;

/// One process's share of a pool.
pub struct Member {
    pub process: usize,
    pub pool: PoolId,
    pub was_at_highest: bool,
    pub exhaustion: Option<Exhaustion>,
}

/// The latest time that a pool ran out in one process.
pub struct Exhaustion {
    pub count: u64,
    pub time: u64,
    pub wanted: u64,
    /// What the pool had allocated by then.
    pub total_bytes: i64,
    pub levels: Vec<i64>,
    pub fragmentation: Option<Fragmentation>,
}

#[derive(Default)]
pub struct JointPool {
    pub name: Box<str>,
    /// Empty if the pool has been forgotten.
    pub members: Vec<Member>,
    pub highest: i64,
    pub highest_time: u64,
    /// How often it has reached a new highest level.
    pub peaks: u64,
    /// Every pool's live bytes at that time, if a driver's figure was among them.
    pub levels_at_highest: Vec<i64>,
    /// What processes held that died at an unknown time.
    lingering: i64,
    /// The highest level if those lived to the end.
    pub highest_possible: i64,
}

#[derive(Default)]
pub struct JointPools {
    pub list: Vec<JointPool>,
    /// The live bytes of each, in the processes that have not ended.
    levels: Vec<i64>,
    by_name: FxHashMap<Box<str>, usize>,
    vacant: Vec<usize>,
    /// For each process and each of its pools, the place in `list`.
    numbers: Vec<Vec<usize>>,
    has_ended: Vec<bool>,
    has_driver: bool,
    /// A driver's pool and the size of the block that made its peak, until a hook reports that block.
    unclaimed: Option<(usize, i64)>,
}

impl JointPools {
    pub fn of_processes(count: usize) -> Self {
        Self {
            numbers: vec![Vec::new(); count],
            has_ended: vec![false; count],
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn number(&self, process: usize, pool: PoolId) -> usize {
        self.numbers[process][pool.index()]
    }

    pub fn join(&mut self, process: usize, pool: PoolId, name: &str) {
        let number = *self.by_name.entry(name.into()).or_insert_with(|| {
            let number = self.vacant.pop().unwrap_or(self.list.len());
            slot(&mut self.list, number).name = name.into();
            *slot(&mut self.levels, number) = 0;
            number
        });
        self.has_driver |= matches!(PoolRole::of(name), PoolRole::Driver(_));
        *slot(&mut self.numbers[process], pool.index()) = number;
        let member = Member {
            process,
            pool,
            was_at_highest: false,
            exhaustion: None,
        };
        self.list[number].members.push(member);
    }

    /// Says whether it did: a pool that another process has too is kept.
    pub fn try_forget(&mut self, process: usize, pool: PoolId) -> bool {
        let number = self.number(process, pool);
        let is_alone = self.list[number].members.len() == 1;
        if is_alone {
            self.by_name
                .remove(&std::mem::take(&mut self.list[number]).name);
            self.vacant.push(number);
        }
        is_alone
    }

    /// `by` is the process and the holder whose bytes they are.
    #[inline(always)]
    pub fn change(
        &mut self,
        number: usize,
        time: u64,
        bytes: i64,
        by: (usize, HolderId),
        processes: &mut [Process],
    ) {
        let level = self.levels[number].saturating_add(bytes);
        self.levels[number] = level;
        if let Some((driver, _)) = self.unclaimed.filter(|&(_, size)| size == bytes) {
            self.claim(driver, number);
        }
        let joint = &mut self.list[number];
        joint.highest_possible = joint
            .highest_possible
            .max(level.saturating_add(joint.lingering));
        if level <= joint.highest {
            return;
        }
        (joint.highest, joint.highest_time, joint.peaks) = (level, time, joint.peaks + 1);
        for member in &mut joint.members {
            member.was_at_highest = !self.has_ended[member.process];
            let process = &mut processes[member.process];
            process.replay.pools[member.pool.index()].note(Moment::Highest);
            let is_own = member.process == by.0 && !process.is_in_gap;
            let holder = if is_own { by.1 } else { HolderId::NONE };
            process.peaks.reached(member.pool, holder, &process.zones);
        }
        joint.levels_at_highest.clear();
        if self.has_driver
            && self.levels.len() <= MOST_POOLS_BESIDE_A_PEAK
            && !processes[by.0].is_in_gap
        {
            joint.levels_at_highest.extend(&self.levels);
            if matches!(PoolRole::of(&joint.name), PoolRole::Driver(_)) {
                self.unclaimed = Some((number, bytes));
            }
        }
    }

    /// A hook reports a block only after the driver has, and it should not read as unaccounted.
    #[cold]
    fn claim(&mut self, driver: usize, claimant: usize) {
        if PoolRole::of(&self.list[claimant].name) != PoolRole::Device {
            return;
        }
        self.unclaimed = None;
        let peak = &mut self.list[driver];
        if self.levels[driver] == peak.highest && !peak.levels_at_highest.is_empty() {
            peak.levels_at_highest.clone_from(&self.levels);
        }
    }

    pub fn run_out(
        &mut self,
        (index, process): (usize, &Process),
        pool: PoolId,
        time: u64,
        wanted: u64,
    ) {
        let number = self.number(index, pool);
        let mut members = self.list[number].members.iter_mut();
        if let Some(member) = members.find(|member| (member.process, member.pool) == (index, pool))
        {
            member.exhaustion = Some(Exhaustion {
                count: member
                    .exhaustion
                    .as_ref()
                    .map_or(0, |earlier| earlier.count)
                    + 1,
                time,
                wanted,
                total_bytes: process.replay.pools[pool.index()].total_bytes,
                // A gap's summary has one pool's level at a time.
                levels: if process.is_in_gap {
                    Vec::new()
                } else {
                    self.levels.clone()
                },
                fragmentation: None,
            });
        }
    }

    /// A process's memory goes with it, but for what is `living_on` in others.
    pub fn end(
        &mut self,
        (index, process): (usize, &Process),
        living_on: &[(usize, i64)],
        is_time_known: bool,
    ) {
        self.has_ended[index] = true;
        let pools = process.replay.defined_pools();
        let held = pools.map(|(id, pool)| (self.numbers[index][id.index()], pool.level.now.bytes));
        for (number, bytes) in held.chain(living_on.iter().map(|&(number, bytes)| (number, -bytes)))
        {
            self.levels[number] = self.levels[number].saturating_sub(bytes);
            if !is_time_known {
                let lingering = &mut self.list[number].lingering;
                *lingering = lingering.saturating_add(bytes);
            }
        }
    }
}
