//! A digest as records, a part at a time.
//!
//! The records are a short history that leaves a reader where the real one would have. Each pool is
//! filled and emptied again at the moments that matter, and at the end it is filled for good.

use std::rc::Rc;

use super::definition::{KeptRecord, entry};
use super::digest::{Balance, Digest, PoolDigest, PoolMoment};
use crate::model::{Event, Id, PoolId};
use crate::views::recording::codec::{Codec, MAX_PLAIN_RECORD};

/// A holder's size class is the number of bits in its bytes.
pub const SIZE_CLASSES: usize = 64;

fn size_class(balance: Balance) -> usize {
    (u64::BITS - balance.bytes.leading_zeros()).min(63) as usize
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DraftStage {
    Definition,
    EarlierPeak,
    Peak,
    OutOfMemory,
    /// Says which pools the holders are in that are live and not named.
    Others,
    Live,
}

pub struct Draft {
    /// Holders of a smaller size class are added up.
    pub smallest_named: usize,
    /// That sum, so far in the present stage.
    others: Balance,
    /// What is left to write, last first.
    stages: Vec<((u8, u64), DraftStage, PoolId)>,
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

fn moment(pool: &PoolDigest, stage: DraftStage) -> Option<&PoolMoment> {
    match stage {
        DraftStage::EarlierPeak => Some(&pool.earlier_peak),
        DraftStage::Peak => Some(&pool.peak),
        DraftStage::OutOfMemory => Some(&pool.out_of_memory),
        DraftStage::Definition | DraftStage::Others | DraftStage::Live => None,
    }
}

impl Draft {
    pub fn new(digest: &Digest, smallest_named: usize) -> Option<Self> {
        let mut stages = Vec::new();
        stages.try_reserve(5 * digest.pools.len() + 1).ok()?;
        for (number, pool) in (0..)
            .zip(&digest.pools)
            .filter(|(_, pool)| pool.defined != 0)
        {
            let id = PoolId(number);
            stages.push(((0, pool.defined), DraftStage::Definition, id));
            for stage in [
                DraftStage::EarlierPeak,
                DraftStage::Peak,
                DraftStage::OutOfMemory,
            ] {
                let serial = moment(pool, stage)?.serial;
                let is_beaten =
                    stage == DraftStage::EarlierPeak && pool.earlier_peak.bytes < pool.peak.bytes;
                if serial > digest.gap_serial && !is_beaten {
                    stages.push(((1, serial), stage, id));
                }
            }
            stages.push(((2, pool.defined), DraftStage::Live, id));
        }
        if smallest_named > 0 {
            stages.push(((2, 0), DraftStage::Others, PoolId::NONE));
        }
        stages.sort_unstable_by(|a, b| b.cmp(a));
        let mut draft = Self {
            smallest_named,
            others: Balance::default(),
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
            self.step(digest)?;
        }
        self.taken = room.min(self.bytes.len());
        let is_last = self.is_finished && self.taken == self.bytes.len();
        Some((&self.bytes[..self.taken], is_last))
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Forgets the bytes so far, and returns how many there were.
    pub fn discard(&mut self) -> usize {
        self.bytes.drain(..).len()
    }

    /// Writes a little more. Returns the size class of the holder that it named, or `SIZE_CLASSES`.
    pub fn step(&mut self, digest: &Digest) -> Option<usize> {
        match self.stages.last() {
            None => self.finish(digest)?,
            Some(&(_, DraftStage::Definition, pool)) => {
                self.stages.pop();
                self.define(digest.gap_start, digest.dictionary.get(Id::Pool(pool))?)?;
            }
            Some((_, DraftStage::Others, _)) => self.place_next_other(digest)?,
            Some(&(_, stage, pool)) => return self.list_next_holder(digest, stage, pool),
        }
        Some(SIZE_CLASSES)
    }

    fn place_next_other(&mut self, digest: &Digest) -> Option<()> {
        let first = self.visited as u32;
        let Some(holder) = digest.holders.get(self.visited) else {
            self.visited = 0;
            return self.stages.pop().map(|_| ());
        };
        self.visited += 1;
        let (pool, (_, _, pool_of_run)) = (holder.pool, self.stages.last_mut()?);
        let is_other =
            holder.balance.blocks != 0 && size_class(holder.balance) < self.smallest_named;
        if is_other && std::mem::replace(pool_of_run, pool) != pool {
            self.put(digest.time, Event::OthersFrom { first, pool })?;
        }
        Some(())
    }

    /// Or ends the stage.
    fn list_next_holder(
        &mut self,
        digest: &Digest,
        stage: DraftStage,
        id: PoolId,
    ) -> Option<usize> {
        let pool = digest.pools.get(id.0 as usize)?;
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
            return match holder.changed <= serial {
                true => self.put_held(
                    time,
                    digest.dictionary.get(Id::Holder(member))?,
                    holder.balance,
                ),
                false => Some(SIZE_CLASSES),
            };
        }
        self.end_stage(time, stage, id, pool).map(|()| SIZE_CLASSES)
    }

    fn end_stage(
        &mut self,
        time: u64,
        stage: DraftStage,
        id: PoolId,
        pool: &PoolDigest,
    ) -> Option<()> {
        self.stages.pop();
        self.visited = 0;
        if let Balance {
            bytes,
            blocks: blocks @ 1..,
        } = std::mem::take(&mut self.others)
        {
            self.put(
                time,
                Event::HeldByOthers {
                    pool: id,
                    bytes,
                    blocks,
                },
            )?;
        }
        match stage {
            DraftStage::Live => return self.put_totals(time, id, pool),
            DraftStage::Peak if pool.was_reset => self.put(time, Event::ResetPeak { pool: id })?,
            DraftStage::OutOfMemory => {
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

    fn put_held(
        &mut self,
        time: u64,
        definition: &Rc<KeptRecord>,
        balance: Balance,
    ) -> Option<usize> {
        if size_class(balance) < self.smallest_named {
            self.others.bytes += balance.bytes;
            self.others.blocks += balance.blocks;
            return Some(SIZE_CLASSES);
        }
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
        self.put(time, held).map(|()| size_class(balance))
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
