//! What must outlast the events themselves: totals, what is live, and who held each pool when.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::definition::{Dictionary, KeptRecord, entry};
use crate::model::{Anomalies, Counters, Event, HolderId, Id, PoolId, limits};
use crate::os::memory::try_push;
use crate::views::recording::sections::SectionReader;

#[derive(Clone, Copy, Default)]
pub struct Balance {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Copy, Default)]
pub struct HolderDigest {
    pub balance: Balance,
    pub pool: PoolId,
    /// Where it is among its pool's members, while it has blocks.
    place: u32,
    /// The serial number of the event that last changed it.
    pub changed: u64,
}

/// An instant whose holders can be listed later: those that have not changed since, and `changed`.
#[derive(Default)]
pub struct PoolMoment {
    /// Of the event that it follows, or 0 if there has been no such instant.
    pub serial: u64,
    pub time: u64,
    pub bytes: u64,
    pub changed: Vec<(Rc<KeptRecord>, Balance)>,
}

impl PoolMoment {
    #[inline(always)]
    fn set(&mut self, serial: u64, time: u64, bytes: u64) {
        (self.serial, self.time, self.bytes) = (serial, time, bytes);
        self.changed.clear();
    }
}

#[derive(Default)]
pub struct PoolDigest {
    /// The serial number of its definition, or 0 if it has none.
    pub defined: u64,
    /// The holders that have blocks.
    pub members: Vec<HolderId>,
    live_bytes: u64,
    pub total_bytes: u64,
    pub evictions: u64,
    pub evicted_bytes: u64,
    pub is_estimated: bool,
    pub was_reset: bool,
    pub peak: PoolMoment,
    /// The highest of the peaks that have been reset.
    pub earlier_peak: PoolMoment,
    /// The latest. Its `bytes` were asked for.
    pub out_of_memory: PoolMoment,
}

/// What only the gap has; a reader sees the rest for itself.
#[derive(Default)]
pub struct LeftOut {
    pub events: u64,
    pub out_of_memory: u64,
    pub pools: u64,
    pub anomalies: Anomalies,
    /// Records that still hold later, each with its serial number.
    pub lasting: FxHashMap<(u8, u64), (u64, Rc<KeptRecord>)>,
}

#[derive(Default)]
pub struct Digest {
    pub dictionary: Dictionary,
    /// These two are indexed by id.
    pub pools: Vec<PoolDigest>,
    pub holders: Vec<HolderDigest>,
    pub counters: Counters,
    pub thread: u32,
    pub time: u64,
    /// Counts the events.
    serial: u64,
    /// The time and the serial number of the last event before the gap.
    pub gap_start: u64,
    pub gap_serial: u64,
    pub left_out: LeftOut,
    /// Kept for its capacity.
    frees: Vec<(HolderId, u64)>,
}

impl Digest {
    /// About how many steps a draft takes.
    pub fn size(&self) -> usize {
        let of_pool = |pool: &PoolDigest| 2 * pool.members.len() + pool.peak.changed.len();
        self.pools.iter().map(of_pool).sum::<usize>() + self.holders.len()
    }

    pub fn begin_gap(&mut self) {
        (self.gap_start, self.gap_serial) = (self.time, self.serial);
        self.left_out = LeftOut::default();
    }

    /// `None` if there is no memory, or the event is not one that the runtime writes.
    #[inline(always)]
    pub fn apply(&mut self, time: u64, event: Event) -> Option<()> {
        self.count_event(time, event);
        match event {
            Event::Alloc { holder, bytes, .. } => {
                let (serial, time) = (self.serial, self.time);
                let pool = self.admit(holder, bytes)?;
                if pool.live_bytes > pool.peak.bytes {
                    pool.peak.set(serial, time, pool.live_bytes);
                }
                Some(())
            }
            Event::Free { holder, bytes, .. } => self.release(holder, bytes, 1).map(|_| ()),
            Event::Thread { id } => {
                self.thread = id;
                Some(())
            }
            _ => self.apply_rarer(event),
        }
    }

    /// Applies a section in which no pool passed its peak, so that the order does not matter.
    pub fn apply_below_peaks(&mut self, section: &mut SectionReader, window: &[u8]) -> Option<()> {
        let mut frees = std::mem::take(&mut self.frees);
        section.visit_out_of_order(
            window,
            #[inline(always)]
            |time, event| {
                self.count_event(time, event);
                match event {
                    Event::Alloc { holder, bytes, .. } => self.admit(holder, bytes).map(drop),
                    // Its allocation may be in a later piece.
                    Event::Free { holder, bytes, .. } => try_push(&mut frees, (holder, bytes)),
                    _ => None,
                }
            },
        )?;
        for (holder, bytes) in frees.drain(..) {
            self.release(holder, bytes, 1)?;
        }
        self.frees = frees;
        Some(())
    }

    #[inline(always)]
    fn count_event(&mut self, time: u64, event: Event) {
        self.time = self.time.max(time);
        self.serial += 1;
        self.left_out.events += u64::from(!event.is_bookkeeping());
        self.counters.follow(&event);
    }

    #[inline(never)]
    fn apply_rarer(&mut self, event: Event) -> Option<()> {
        let (serial, time) = (self.serial, self.time);
        match event {
            Event::Evict { holder, bytes, .. } if holder != HolderId::NONE => {
                let pool = self.release(holder, bytes, 1)?;
                pool.evictions += 1;
                pool.evicted_bytes = pool.evicted_bytes.saturating_add(bytes);
            }
            Event::Clear { pool } => {
                while let Some(&holder) = self.pool(pool)?.members.last() {
                    let Balance { bytes, blocks } = self.holders.get(holder.0 as usize)?.balance;
                    self.release(holder, bytes, blocks)?;
                }
            }
            Event::ResetPeak { pool } => {
                let pool = self.pool(pool)?;
                if pool.peak.bytes > pool.earlier_peak.bytes {
                    std::mem::swap(&mut pool.peak, &mut pool.earlier_peak);
                }
                pool.peak.set(serial, time, pool.live_bytes);
                pool.was_reset = true;
            }
            Event::OutOfMemory { pool, bytes } => {
                let gap_serial = self.gap_serial;
                let moment = &mut self.pool(pool)?.out_of_memory;
                let replaces_one_in_gap = moment.serial > gap_serial;
                moment.set(serial, time, bytes);
                self.left_out.out_of_memory += u64::from(replaces_one_in_gap);
            }
            Event::Inherited {
                pool,
                peak_bytes,
                total_bytes,
                evictions,
                evicted_bytes,
            } => {
                let pool = self.pool(pool)?;
                pool.peak.bytes = pool.peak.bytes.max(peak_bytes);
                pool.total_bytes = total_bytes;
                (pool.evictions, pool.evicted_bytes) = (evictions, evicted_bytes);
            }
            Event::Estimated { pool } => self.pool(pool)?.is_estimated = true,
            Event::Anomaly { kind, count } => {
                let sum = &mut self.left_out.anomalies[kind];
                *sum = sum.saturating_add_unsigned(count);
            }
            Event::AppInfo { .. } => self.keep((0, serial), event)?,
            Event::Unavailable { device, what, .. } => {
                self.keep((1, u64::from(device.0) << 32 | u64::from(what.0)), event)?
            }
            _ => {
                if let Some(id) = event.defines() {
                    self.define(id, event)?;
                }
            }
        }
        Some(())
    }

    fn define(&mut self, id: Id, event: Event) -> Option<()> {
        if !self.dictionary.define(id, event)? {
            return Some(());
        }
        match event {
            Event::Pool { id, .. } => {
                let pool = entry(&mut self.pools, id.0).filter(|pool| pool.members.is_empty())?;
                self.left_out.pools += u64::from(pool.defined != 0);
                *pool = PoolDigest {
                    defined: self.serial,
                    ..PoolDigest::default()
                };
            }
            Event::Holder { id, pool, .. } => {
                let holder = entry(&mut self.holders, id.0)?;
                if holder.balance.blocks == 0 {
                    holder.pool = pool;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn keep(&mut self, key: (u8, u64), event: Event) -> Option<()> {
        let lasting = &mut self.left_out.lasting;
        if lasting.len() < limits::GAUGES || lasting.contains_key(&key) {
            lasting.insert(key, (self.serial, self.dictionary.keep(event)?));
        }
        Some(())
    }

    fn pool(&mut self, id: PoolId) -> Option<&mut PoolDigest> {
        self.pools.get_mut(id.0 as usize)
    }

    /// Readies a holder for a change, by telling its pool's moments what it held then.
    #[inline(always)]
    fn touch(&mut self, id: HolderId) -> Option<(&mut HolderDigest, &mut PoolDigest)> {
        let holder = self.holders.get_mut(id.0 as usize)?;
        let pool = self.pools.get_mut(holder.pool.0 as usize)?;
        if holder.balance.blocks != 0 {
            let moments = [
                &mut pool.peak,
                &mut pool.earlier_peak,
                &mut pool.out_of_memory,
            ];
            for moment in moments {
                if holder.changed <= moment.serial {
                    let definition = self.dictionary.get(Id::Holder(id))?.clone();
                    try_push(&mut moment.changed, (definition, holder.balance))?;
                }
            }
        }
        holder.changed = self.serial;
        Some((holder, pool))
    }

    #[inline(always)]
    fn admit(&mut self, id: HolderId, bytes: u64) -> Option<&mut PoolDigest> {
        let (holder, pool) = self.touch(id)?;
        if holder.balance.blocks == 0 {
            holder.place = pool.members.len() as u32;
            try_push(&mut pool.members, id)?;
        }
        pool.live_bytes = pool.live_bytes.checked_add(bytes)?;
        pool.total_bytes = pool.total_bytes.saturating_add(bytes);
        holder.balance.bytes += bytes;
        holder.balance.blocks += 1;
        Some(pool)
    }

    #[inline(always)]
    fn release(&mut self, id: HolderId, bytes: u64, blocks: u64) -> Option<&mut PoolDigest> {
        let (holder, pool) = self.touch(id)?;
        holder.balance = Balance {
            bytes: holder.balance.bytes.checked_sub(bytes)?,
            blocks: holder.balance.blocks.checked_sub(blocks)?,
        };
        pool.live_bytes = pool.live_bytes.checked_sub(bytes)?;
        let (pool_id, place) = (holder.pool, holder.place);
        if holder.balance.blocks == 0 {
            let last = pool.members.pop()?;
            if let Some(member) = pool.members.get_mut(place as usize) {
                *member = last;
                self.holders.get_mut(last.0 as usize)?.place = place;
            }
        }
        self.pool(pool_id)
    }
}
