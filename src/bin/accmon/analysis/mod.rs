//! From recordings to answers, in one pass and in memory that does not follow the files' size.

pub mod findings;
pub mod gpu;
mod growth;
pub mod process;
pub mod replay;
pub mod summary;
pub mod thinning;
mod thrash;
mod timings;
pub mod zones;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Read;

use accmon::internal::model::{Event, PoolId, PoolRole};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::read::{Names, Outcome, Reader};
use process::Process;
use replay::{Change, Moment};
use timings::Timings;

/// With more pools than this, their levels are not copied at each new peak.
const MOST_POOLS_BESIDE_A_PEAK: usize = 64;

/// One process's share of a pool.
struct Member {
    process: usize,
    pool: PoolId,
    was_at_highest: bool,
}

/// The latest time that a pool ran out.
struct Exhaustion {
    count: u64,
    time: u64,
    wanted: u64,
    process: usize,
    pool: PoolId,
    levels: Vec<i64>,
}

/// The pools of one name, in every process.
#[derive(Default)]
struct JointPool {
    name: Box<str>,
    members: Vec<Member>,
    highest: i64,
    highest_time: u64,
    /// Every pool's live bytes at that time, if a driver's figure was among them.
    levels_at_highest: Vec<i64>,
    exhaustion: Option<Exhaustion>,
}

pub struct Recording {
    /// The file's name, for people.
    pub name: String,
    pub outcome: Outcome,
}

/// One or more processes, on one time axis.
#[derive(Default)]
pub struct Analysis {
    pub recordings: Vec<Recording>,
    pub processes: Vec<Process>,
    has_ended: Vec<bool>,
    pools: Vec<JointPool>,
    /// The live bytes of each of `pools`, in the processes that have not ended.
    levels: Vec<i64>,
    pool_numbers: FxHashMap<Box<str>, usize>,
    /// For each process and each of its pools, the place in `pools`.
    joint_numbers: Vec<Vec<usize>>,
    has_driver: bool,
    kernels: Timings,
    zones: Timings,
}

impl Analysis {
    /// Reads the named recordings side by side, in order of wall-clock time.
    pub fn of<R: Read>(mut readers: Vec<(String, Reader<R>)>) -> Result<Self> {
        let starts = || readers.iter().map(|(_, reader)| reader.header().unix_start);
        let origin = starts().min().unwrap_or(0);
        let process = |start: u64| Process {
            offset_ns: start - origin,
            ..Process::default()
        };
        let mut analysis = Self {
            processes: starts().map(process).collect(),
            has_ended: vec![false; readers.len()],
            joint_numbers: vec![Vec::new(); readers.len()],
            ..Self::default()
        };
        let offsets = analysis.processes.iter().map(|process| process.offset_ns);
        let mut waiting: BinaryHeap<_> = offsets.zip(0..).map(Reverse).collect();
        while let Some(Reverse((due, index))) = waiting.pop() {
            let offset = analysis.processes[index].offset_ns;
            let deadline = match waiting.peek() {
                Some(&Reverse((next, _))) if due.max(next) < u64::MAX => next - offset,
                _ => u64::MAX,
            };
            let (name, reader): &mut (String, Reader<R>) = &mut readers[index];
            let start = reader.header().start;
            let next = reader.read_until(deadline, |names, time, event| {
                analysis.apply(index, names, start, time, &event)
            });
            match next.with_context(|| name.clone())? {
                Some(time) => waiting.push(Reverse((offset.saturating_add(time), index))),
                None => analysis.end(index),
            }
        }
        for ((name, reader), process) in readers.into_iter().zip(&mut analysis.processes) {
            let outcome = reader.finish();
            process.end_ns = process.end_ns.max(outcome.duration_ns);
            analysis.recordings.push(Recording { name, outcome });
        }
        Ok(analysis)
    }

    #[inline(always)]
    fn apply(
        &mut self,
        index: usize,
        names: &Names,
        origin: u64,
        time: u64,
        event: &Event,
    ) -> Result<()> {
        let process = &mut self.processes[index];
        let joint_time = process.offset_ns.saturating_add(time);
        if let Some(change) = process.apply(names, time, event)? {
            self.change(index, joint_time, change);
            return Ok(());
        }
        if let Some(zone) = process.zones.apply(time, event) {
            self.zones.add(zone.name(names), time - zone.begin, 1);
        }
        match *event {
            Event::Pool { name, .. } => self.join(index, names.text(name)),
            Event::GpuWork {
                name,
                start,
                duration,
                weight,
                ..
            } => {
                let end = start.saturating_add(duration).saturating_sub(origin);
                process.end_ns = process.end_ns.max(end);
                self.kernels.add(names.text(name), duration, weight);
            }
            Event::OutOfMemory { pool, bytes } => {
                let exhaustion =
                    &mut self.pools[self.joint_numbers[index][pool.index()]].exhaustion;
                *exhaustion = Some(Exhaustion {
                    count: exhaustion.as_ref().map_or(0, |earlier| earlier.count) + 1,
                    time: joint_time,
                    wanted: bytes,
                    process: index,
                    pool,
                    levels: self.levels.clone(),
                });
            }
            _ => {}
        }
        Ok(())
    }

    fn join(&mut self, process: usize, name: &str) {
        let number = *self
            .pool_numbers
            .entry(name.into())
            .or_insert(self.pools.len());
        if number == self.pools.len() {
            self.pools.push(JointPool {
                name: name.into(),
                ..JointPool::default()
            });
            self.levels.push(0);
            self.has_driver |= matches!(PoolRole::of(name), PoolRole::Driver(_));
        }
        let pool = PoolId::at(self.joint_numbers[process].len());
        self.joint_numbers[process].push(number);
        self.pools[number].members.push(Member {
            process,
            pool,
            was_at_highest: false,
        });
    }

    #[inline(always)]
    fn change(&mut self, process: usize, time: u64, change: Change) {
        let number = self.joint_numbers[process][change.pool.index()];
        let level = self.levels[number].saturating_add(change.bytes);
        self.levels[number] = level;
        let joint = &mut self.pools[number];
        if level <= joint.highest {
            return;
        }
        (joint.highest, joint.highest_time) = (level, time);
        for member in &mut joint.members {
            member.was_at_highest = !self.has_ended[member.process];
            self.processes[member.process].replay.pools[member.pool.index()].note(Moment::Highest);
        }
        joint.levels_at_highest.clear();
        if self.has_driver && self.levels.len() <= MOST_POOLS_BESIDE_A_PEAK {
            joint.levels_at_highest.extend(&self.levels);
        }
    }

    /// A process's memory goes with it.
    fn end(&mut self, index: usize) {
        self.has_ended[index] = true;
        let pools = self.processes[index].replay.pools.iter();
        for (pool, &number) in pools.zip(&self.joint_numbers[index]) {
            self.levels[number] = self.levels[number].saturating_sub(pool.level.now.bytes);
        }
    }

    pub fn duration_ns(&self) -> u64 {
        let end = |process: &Process| process.offset_ns.saturating_add(process.end_ns);
        self.processes.iter().map(end).max().unwrap_or(0)
    }

    pub fn each(&self) -> impl Iterator<Item = (&Recording, &Process)> {
        self.recordings.iter().zip(&self.processes)
    }
}
