//! A digest as records, a part at a time.
//!
//! The records are a short history that leaves a reader where the real one would have. Each pool is
//! filled and emptied again at the moments that matter, and at the end it is filled for good.

use std::rc::Rc;

use super::definition::{KeptRecord, entry};
use super::digest::{Balance, Digest, PoolDigest, PoolMoment};
use crate::model::{Event, Id, PoolId};
use crate::views::recording::codec::{Codec, MAX_PLAIN_RECORD};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Definition,
    EarlierPeak,
    Peak,
    OutOfMemory,
    Live,
}

pub struct Draft {
    /// What is left to write, last first.
    stages: Vec<((u8, u64), Stage, PoolId)>,
    /// How many holders of the present stage have been looked at.
    visited: usize,
    is_finished: bool,
    codec: Codec,
    /// The address of the definition that each id has, for a reader of the records so far.
    meanings: [Vec<usize>; Id::KINDS],
    bytes: Vec<u8>,
    /// How many of `bytes` were in the previous part.
    taken: usize,
}

fn moment(pool: &PoolDigest, stage: Stage) -> Option<&PoolMoment> {
    match stage {
        Stage::EarlierPeak => Some(&pool.earlier_peak),
        Stage::Peak => Some(&pool.peak),
        Stage::OutOfMemory => Some(&pool.out_of_memory),
        Stage::Definition | Stage::Live => None,
    }
}

impl Draft {
    pub fn new(digest: &Digest) -> Option<Self> {
        let mut stages = Vec::new();
        stages.try_reserve(5 * digest.pools.len()).ok()?;
        for (number, pool) in (0..)
            .zip(&digest.pools)
            .filter(|(_, pool)| pool.defined != 0)
        {
            let id = PoolId(number);
            stages.push(((0, pool.defined), Stage::Definition, id));
            for stage in [Stage::EarlierPeak, Stage::Peak, Stage::OutOfMemory] {
                let serial = moment(pool, stage)?.serial;
                let is_beaten =
                    stage == Stage::EarlierPeak && pool.earlier_peak.bytes < pool.peak.bytes;
                if serial > digest.gap_serial && !is_beaten {
                    stages.push(((1, serial), stage, id));
                }
            }
            stages.push(((2, pool.defined), Stage::Live, id));
        }
        stages.sort_unstable_by(|a, b| b.cmp(a));
        let mut draft = Self {
            stages,
            visited: 0,
            is_finished: false,
            codec: Codec::starting_at(digest.gap_start),
            meanings: Default::default(),
            bytes: Vec::new(),
            taken: 0,
        };
        let gap = Event::Gap {
            events: digest.left_out.events,
            out_of_memory: digest.left_out.out_of_memory,
            pools: digest.left_out.pools,
        };
        draft.put(digest.gap_start, gap)?;
        Some(draft)
    }

    /// At most `room` more bytes, which may end inside a record, and whether they are the last.
    pub fn next_part(&mut self, digest: &Digest, room: usize) -> Option<(&[u8], bool)> {
        self.bytes.drain(..self.taken);
        while self.bytes.len() < room && !self.is_finished {
            match self.stages.last() {
                Some(&(_, stage, pool)) => self.step(digest, stage, pool)?,
                None => self.finish(digest)?,
            }
        }
        self.taken = room.min(self.bytes.len());
        let is_last = self.is_finished && self.taken == self.bytes.len();
        Some((&self.bytes[..self.taken], is_last))
    }

    /// Writes one holder of the stage, or ends the stage.
    fn step(&mut self, digest: &Digest, stage: Stage, id: PoolId) -> Option<()> {
        let pool = digest.pools.get(id.0 as usize)?;
        if stage == Stage::Definition {
            self.stages.pop();
            return self.define(digest.gap_start, digest.dictionary.get(Id::Pool(id))?);
        }
        let (serial, time, changed) = match moment(pool, stage) {
            Some(moment) => (moment.serial, moment.time, &moment.changed[..]),
            None => (u64::MAX, digest.time, &[][..]),
        };
        let index = self.visited;
        self.visited += 1;
        if let Some((definition, balance)) = changed.get(index) {
            return self.put_held(time, definition, *balance);
        }
        if let Some(&member) = pool.members.get(index - changed.len()) {
            let holder = digest.holders.get(member.0 as usize)?;
            if holder.changed <= serial {
                let definition = digest.dictionary.get(Id::Holder(member))?;
                self.put_held(time, definition, holder.balance)?;
            }
            return Some(());
        }
        self.stages.pop();
        self.visited = 0;
        match stage {
            Stage::Live => return self.put_totals(time, id, pool),
            Stage::Peak if pool.was_reset => self.put(time, Event::ResetPeak { pool: id })?,
            Stage::OutOfMemory => {
                let bytes = pool.out_of_memory.bytes;
                self.put(time, Event::OutOfMemory { pool: id, bytes })?;
            }
            _ => {}
        }
        self.put(time, Event::Clear { pool: id })
    }

    fn put_totals(&mut self, time: u64, id: PoolId, pool: &PoolDigest) -> Option<()> {
        if pool.is_estimated {
            self.put(time, Event::Estimated { pool: id })?;
        }
        let totals = Event::Inherited {
            pool: id,
            peak_bytes: pool.peak.bytes,
            total_bytes: pool.total_bytes,
            evictions: pool.evictions,
            evicted_bytes: pool.evicted_bytes,
        };
        self.put(time, totals)
    }

    fn finish(&mut self, digest: &Digest) -> Option<()> {
        let (time, left_out) = (digest.time, &digest.left_out);
        let mut lasting: Vec<_> = left_out.lasting.values().collect();
        lasting.sort_unstable_by_key(|(serial, _)| serial);
        for (_, record) in lasting {
            self.put_kept(time, record)?;
        }
        for (counter, value) in digest.counters.iter() {
            self.put(time, Event::CounterIs { counter, value })?;
        }
        for (kind, count) in left_out.anomalies.iter().filter(|&(_, count)| count != 0) {
            let count = count as u64;
            self.put(time, Event::Anomaly { kind, count })?;
        }
        if digest.thread != 0 {
            self.put(time, Event::Thread { id: digest.thread })?;
        }
        self.is_finished = true;
        self.put(time, Event::GapEnd {})
    }

    fn put_held(&mut self, time: u64, definition: &Rc<KeptRecord>, balance: Balance) -> Option<()> {
        let Id::Holder(holder) = definition.event()?.defines()? else {
            return None;
        };
        self.define(time, definition)?;
        let Balance { bytes, blocks } = balance;
        let held = Event::Held {
            holder,
            bytes,
            blocks,
        };
        self.put(time, held)
    }

    /// A holder at a peak may have had an id that means something else by now.
    fn define(&mut self, time: u64, definition: &Rc<KeptRecord>) -> Option<()> {
        let (kind, number) = definition.event()?.defines()?.split();
        let address = Rc::as_ptr(definition).addr();
        if std::mem::replace(entry(&mut self.meanings[kind], number)?, address) != address {
            self.put_kept(time, definition)?;
        }
        Some(())
    }

    fn put_kept(&mut self, time: u64, record: &KeptRecord) -> Option<()> {
        record.uses().try_for_each(|used| self.define(time, used))?;
        self.put(time, record.event()?)
    }

    #[inline(never)]
    fn put(&mut self, time: u64, event: Event) -> Option<()> {
        let (start, room) = (self.bytes.len(), MAX_PLAIN_RECORD + event.text_length());
        self.bytes.try_reserve(room).ok()?;
        self.bytes.resize(start + room, 0);
        let length = self.codec.encode(time, event, &mut self.bytes[start..]);
        self.bytes.truncate(start + length);
        Some(())
    }
}
