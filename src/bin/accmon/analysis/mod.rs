//! From recordings to answers, in memory that does not follow the files' size.

pub mod arrays;
mod blocks;
pub mod findings;
mod fragmentation;
pub mod gpu;
mod growth;
mod inspection;
mod joint;
mod misuse;
mod owners;
mod peaks;
pub mod process;
pub mod replay;
pub mod resident;
mod room;
mod sharing;
pub mod summary;
pub mod thinning;
mod thrash;
mod timings;
mod trends;
pub mod zones;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::Read;

use accmon::internal::model::{Event, GpuWorkKind};
use accmon::internal::views::recording::header::Header;
use anyhow::{Context, Result};

use crate::read::{Ending, Names, Outcome, Reader};
use joint::JointPools;
use misuse::Misuse;
use process::Process;
use sharing::{Place, Sharing};
use timings::Timings;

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
    /// For each process, the one among these that it was forked from.
    parents: Vec<Option<usize>>,
    pools: JointPools,
    sharing: Sharing,
    misuses: Vec<Misuse>,
    kernels: Timings,
    /// For each process. Reports of version 1 have always listed copies among the kernels.
    is_version_1: Vec<bool>,
    zones: Timings,
}

/// Ids are reused, so it is the latest process of that id to have begun earlier.
fn parent_of(child: &Header, all: &[Header]) -> Option<usize> {
    let is_candidate = |(_, other): &(usize, &Header)| {
        other.process == child.parent && other.unix_start < child.unix_start
    };
    let candidates = all.iter().enumerate().filter(is_candidate);
    candidates
        .max_by_key(|(_, other)| other.unix_start)
        .map(|(index, _)| index)
}

/// When a process that did not exit was gone, on its own clock, if anything says so.
fn time_of_death(outcome: &Outcome, all: &[Header]) -> Option<u64> {
    let header = &outcome.header;
    let later = all.iter().filter(|other| header.is_succeeded_by(other));
    let succeeded = later
        .map(|other| other.unix_start - header.unix_start)
        .min();
    // Each later program looks into the file, so `accmon run` may have seen it closed too late.
    let earliest = [outcome.died_ns, succeeded].into_iter().flatten().min()?;
    Some(earliest.max(outcome.duration_ns))
}

impl Analysis {
    /// Reads the named recordings side by side, in order of wall-clock time.
    pub fn of<R: Read>(readers: Vec<(String, Reader<R>)>) -> Result<Self> {
        let headers: Vec<_> = readers.iter().map(|(_, reader)| *reader.header()).collect();
        let mut analysis = Self::before_reading(&headers);
        let offsets = analysis.processes.iter().map(|process| process.offset_ns);
        let mut waiting: BinaryHeap<_> = offsets.zip(0..).map(Reverse).collect();
        let mut unread: Vec<_> = readers.into_iter().map(Some).collect();
        let mut recordings = BTreeMap::new();
        while let Some(Reverse((due, index))) = waiting.pop() {
            let Some((name, reader)) = &mut unread[index] else {
                analysis.end(index, true);
                continue;
            };
            let (offset, start) = (analysis.processes[index].offset_ns, headers[index].start);
            let deadline = match waiting.peek() {
                Some(&Reverse((next, _))) if due.max(next) < u64::MAX => next - offset,
                _ => u64::MAX,
            };
            let next = reader.read_until(
                deadline,
                #[inline(always)]
                |names, time, event| analysis.apply(index, names, start, time, event),
            );
            let next = match next.with_context(|| name.clone())? {
                Some(time) => Some(time),
                None => unread[index].take().and_then(|(name, reader)| {
                    let outcome = reader.finish();
                    let death = analysis.close(index, &outcome, &headers);
                    recordings.insert(index, Recording { name, outcome });
                    death
                }),
            };
            waiting.extend(next.map(|time| Reverse((offset.saturating_add(time), index))));
        }
        analysis.recordings = recordings.into_values().collect();
        Ok(analysis)
    }

    /// The process has no more events. If it held its memory until a later time, that is returned.
    fn close(&mut self, index: usize, outcome: &Outcome, headers: &[Header]) -> Option<u64> {
        let process = &mut self.processes[index];
        process.end_ns =
            (process.end_ns.max(outcome.duration_ns)).max(outcome.died_ns.unwrap_or(0));
        let has_exited = outcome.ending == Ending::Exited;
        let death = time_of_death(outcome, headers).filter(|_| !has_exited);
        if death.is_none() {
            self.end(index, has_exited);
        }
        death
    }

    fn before_reading(headers: &[Header]) -> Self {
        let starts = || headers.iter().map(|header| header.unix_start);
        let origin = starts().min().unwrap_or(0);
        let parents: Vec<_> = headers
            .iter()
            .map(|header| parent_of(header, headers))
            .collect();
        Self {
            processes: starts()
                .map(|start| Process::starting_at(start - origin))
                .collect(),
            pools: JointPools::of_processes(headers.len()),
            sharing: Sharing::among(&parents),
            parents,
            is_version_1: headers.iter().map(|it| it.layout.is_none()).collect(),
            ..Self::default()
        }
    }

    #[inline(always)]
    fn apply(
        &mut self,
        index: usize,
        names: &Names,
        origin: u64,
        time: u64,
        event: Event,
    ) -> Result<()> {
        let process = &mut self.processes[index];
        // Threads that work in parallel change places at nearly every event.
        if let (Event::Thread { id }, Some(_)) = (event, &process.inheritance) {
            process.zones.thread = id;
            return Ok(());
        }
        let event = &process.arrays.rename(names, time, event);
        let Some(change) = process.apply(names, time, event)? else {
            self.note(index, names, origin, time, &{ *event });
            return Ok(());
        };
        let joint_time = process.offset_ns.saturating_add(time);
        let pool = self.pools.number(index, change.pool);
        let place = Place {
            process: index,
            pool,
            peaks: self.pools.list[pool].peaks,
        };
        let shared = self
            .sharing
            .apply(place, event, change, process.inheritance.is_none());
        let by = (index, change.holder);
        self.pools.change(
            pool,
            joint_time,
            change.bytes - shared,
            by,
            &mut self.processes,
        );
        Ok(())
    }

    /// For the events that change no level.
    fn note(&mut self, index: usize, names: &Names, origin: u64, time: u64, event: &Event) {
        let process = &mut self.processes[index];
        if let Some(zone) = process.zones.apply(time, event) {
            self.zones.add(zone.name(names), time - zone.begin, 1);
            process.peaks.zone_ended(names, &zone);
        }
        match *event {
            Event::Pool { id, name } => self.pools.join(index, id, names.text(name)),
            Event::GpuWork {
                name,
                kind,
                start,
                duration,
                weight,
                ..
            } => {
                let end = start.saturating_add(duration).saturating_sub(origin);
                process.end_ns = process.end_ns.max(end);
                if kind != GpuWorkKind::Copy || self.is_version_1[index] {
                    self.kernels.add(names.text(name), duration, weight);
                }
            }
            Event::OutOfMemory { pool, bytes } => {
                let time = process.offset_ns.saturating_add(time);
                self.pools.run_out((index, process), pool, time, bytes);
            }
            Event::IdleHolder { holder }
                if !self.sharing.excess.contains_key(&(index, holder))
                    && process.try_forget_holder(holder, time) =>
            {
                names.release_holder(holder);
            }
            Event::IdlePool { pool }
                if process.can_forget_pool(pool) && self.pools.try_forget(index, pool) =>
            {
                process.forget_pool(pool);
                names.release_pool(pool);
            }
            _ => {}
        }
    }

    fn end(&mut self, index: usize, is_time_known: bool) {
        let living_on = self.sharing.end(index, |pool| self.pools.list[pool].peaks);
        self.pools
            .end((index, &self.processes[index]), &living_on, is_time_known);
    }

    pub fn duration_ns(&self) -> u64 {
        let end = |process: &Process| process.offset_ns.saturating_add(process.end_ns);
        self.processes.iter().map(end).max().unwrap_or(0)
    }

    pub fn each(&self) -> impl Iterator<Item = (&Recording, &Process)> {
        self.recordings.iter().zip(&self.processes)
    }
}
