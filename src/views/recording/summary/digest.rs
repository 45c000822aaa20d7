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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, Counter, SiteId, TextId};
    use crate::views::recording::codec::Codec;
    use crate::views::recording::decoder::WindowDecoder;
    use crate::views::recording::sections::{Piece, Section};

    const POOL: PoolId = PoolId(1);

    fn alloc(holder: u32, bytes: u64) -> Event<'static> {
        Event::Alloc {
            holder: HolderId(holder),
            address: Address(bytes),
            bytes,
            key: 0,
            counted: Some(Counter::AllocatedRemote),
        }
    }

    fn free(holder: u32, bytes: u64) -> Event<'static> {
        Event::Free {
            holder: HolderId(holder),
            address: Address(bytes),
            bytes,
        }
    }

    /// Holder 1 has 1,000 bytes, which is the peak.
    fn at_its_peak() -> Digest {
        let (mut digest, none) = (Digest::default(), TextId::NONE);
        let holders = [1, 2].map(|id| Event::Holder {
            id: HolderId(id),
            pool: POOL,
            label: none,
            site: SiteId::NONE,
            stack: none,
        });
        let (id, name) = (POOL, none);
        let events = [&[Event::Pool { id, name }][..], &holders, &[alloc(1, 1000)]];
        (events.concat().into_iter()).for_each(|event| digest.apply(1, event).unwrap());
        digest
    }

    #[test]
    fn a_section_below_the_peak_is_folded_whatever_the_order_of_its_pieces() {
        let (mut window, mut pieces) = (vec![0; 4096], [Piece::NONE; 2]);
        // SAFETY: the window is left alone while the section is written.
        let section = unsafe { Section::open(&mut window, 1) }.unwrap();
        // The first piece frees what the second allocates, and the allocations add up to over the peak.
        let events = [
            (0, free(1, 1000)),
            (1, alloc(2, 900)),
            (0, free(2, 900)),
            (1, alloc(2, 800)),
        ];
        for (time, (core, event)) in (2..).zip(events) {
            assert!(pieces[core].make_room(&section));
            // SAFETY: there is room, and the section is open.
            unsafe { pieces[core].write(time, 7, event) };
        }
        let (mut digest, mut decoder) = (at_its_peak(), WindowDecoder::new(Codec::starting_at(1)));
        let section = decoder.section(&window).unwrap();
        digest.apply_below_peaks(section, &window).unwrap();
        assert!(decoder.decode(&window).is_none() && decoder.position() == window.len());

        let pool = &digest.pools[1];
        assert_eq!((pool.live_bytes, pool.total_bytes), (800, 2700));
        assert_eq!(pool.members, [HolderId(2)]);
        let at_peak = Vec::from_iter(pool.peak.changed.iter().map(|(_, held)| held.bytes));
        assert_eq!((pool.peak.bytes, at_peak), (1000, vec![1000]));
        assert_eq!(digest.counters[Counter::AllocatedRemote], 2700);
        assert_eq!((digest.time, digest.left_out.events), (5, 5));
    }
}
